"""Arguments of the wrong kind or size are named, and so is a lack of memory."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.model import scales

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)).cumsum(1), columns=["A", "B"])


@pytest.fixture(scope="module")
def posterior():
    return mfcd.fit(TABLE, method_options={"effort": 0.1})


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: mfcd.fit(3), "a table is .* not int"),
        (lambda: mfcd.fit(None), "a table is .* not NoneType"),
        (lambda: mfcd.fit("a\0.csv"), "not the name of a file"),
        (lambda: mfcd.fit(TABLE.assign(C=pd.Series([10**400] * 30, dtype=object))), "too large"),
        (lambda: mfcd.fit(TABLE.assign(C=b"\xff")), "'C' holds text"),
        (lambda: mfcd.fit(TABLE, intervened=[[1], [0, 1]]), "intervened has rows"),
        (lambda: mfcd.fit(TABLE, method_options={"seed": 1}), "method_options: 'seed'"),
        (lambda: mfcd.fit(TABLE, missing={"A": -9}), "missing: should be a valid list"),
        (lambda: mfcd.fit(TABLE, transpose="rows"), "transpose: should be a valid boolean"),
        (lambda: mfcd.Fidelity("x", cost=1e308), "cost of fidelity 'x'"),
        (lambda: mfcd.Fidelity("x", measures=3), "measures of fidelity 'x'"),
        (lambda: mfcd.Study(TABLE, budget=1e308), "budget.*above the limit"),
        (lambda: mfcd.Study(TABLE, costs={"A": 1e308}), "costs, A.*above the limit"),
    ],
)
def test_of_a_fit(call, cause):
    with pytest.raises(mfcd.InputError, match=cause):
        call()


@pytest.mark.parametrize(
    "method, arguments, cause",
    [
        ("predict", [["A"]], "must map variables to their values"),
        ("predict", [{"A": 1e308}], "'A' cannot be set to"),
        ("predict", [None, 0.9, None], "seed must be"),
        ("effects", [["A", "B"]], "cause must be one variable"),
        ("effects", ["A", "B", 0.9, -1], "seed must be"),
        ("sample_graphs", [10**30], "count must be at most"),
        ("particles", [2, "x"], "seed must be"),
    ],
)
def test_of_a_posterior(posterior, method, arguments, cause):
    with pytest.raises(mfcd.InputError, match=cause):
        getattr(posterior, method)(*arguments)


def test_settings_may_be_a_series(posterior):
    assert posterior.predict(pd.Series({"A": 1.0})).equals(posterior.predict({"A": 1.0}))


@pytest.mark.parametrize("step", ["tables.first.to_numbers", "posterior.collapsed.infer"])
def test_a_lack_of_memory_is_one_line(monkeypatch, step):
    monkeypatch.setattr(f"mfcd.{step}", lambda *_, **__: np.empty(2**60, np.uint8))
    with pytest.raises(mfcd.InputError, match=r"^out of memory .* 60 cells need about \d+ GB.*$"):
        mfcd.fit(TABLE)


def test_a_long_column_gets_the_same_spline_without_its_basis(monkeypatch, random):
    cause = random.normal(size=2000)
    values = np.exp(cause + random.normal(size=2000)).round(2)
    span = np.linalg.qr(np.column_stack([np.ones(2000), cause]))[0]
    whole = scales.fitted_scale(values, span)
    monkeypatch.setattr(scales, "MOST_BASIS_CELLS", 0)
    monkeypatch.setattr(scales, "_squares", None)
    np.testing.assert_allclose(scales.fitted_scale(values, span).images, whole.images, atol=1e-8)
