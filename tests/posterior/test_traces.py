"""Among many variables, hidden causes are sought where a graph bears traces of them."""

import numpy as np
import pytest

import mfcd
from mfcd.posterior.collapsed.hidden import HiddenCauses

VARIABLES = 60


def table(random, children, loading):
    """Colliders, of which the last variables of some also have one hidden cause."""
    x = random.standard_normal((1000, VARIABLES))
    x[:, 2 : 3 * children : 3] += loading * random.standard_normal((1000, 1))
    x[:, 2::3] += 0.8 * x[:, ::3] - 0.8 * x[:, 1::3]
    return x


@pytest.mark.parametrize(("children", "loading"), [(2, 1.2), (6, 0.8), (20, 0.3)])
def test_narrow_and_broad_causes_are_found(random, children, loading):
    fit = mfcd.fit(table(random, children, loading), method_options={"effort": 0.3})
    shared = fit.confounding().to_numpy()
    own = np.arange(2, 3 * children, 3)
    assert shared[np.ix_(own, own)].sum() / (children * (children - 1)) > 0.8
    assert np.delete(shared, own, axis=0).max() < 0.5


def test_without_traces_there_is_no_search(random, monkeypatch):
    monkeypatch.delattr(HiddenCauses, "_search")
    fit = mfcd.fit(table(random, 0, 0), method_options={"effort": 0.3})
    assert fit.diagnostics.figures["hidden_causes"] == 0
