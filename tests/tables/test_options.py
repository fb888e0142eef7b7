import numpy as np
import pandas as pd
import pytest

from mfcd import Fidelity, InputError
from mfcd.options import StudyOptions, read_config

CONFIG = """\
budget = 500
log = ["A"]
edge_priors = [["A", "17", 0.9]]

[[fidelities]]
name = "screen"
cost = 2
noise_std = { A = 0.04 }

[[fidelities]]
name = "exact"

[bounds]
A = [1, 2.5]
"""


def configured(tmp_path, content):
    (tmp_path / "study.toml").write_text(content, "utf-8-sig")
    return StudyOptions.check(read_config(tmp_path / "study.toml"))


def test_toml_and_python_give_the_same_options(tmp_path):
    python = {
        "budget": np.int64(500),
        "log": pd.Index(["A"]),
        "edge_priors": {("A", np.int64(17)): np.float32(0.5) + np.float64(0.4)},
        "fidelities": (Fidelity("screen", 2, {"A": 0.04}), Fidelity("exact")),
        "bounds": {"A": np.array([1, 2.5])},
    }
    options = StudyOptions.check(python)
    assert configured(tmp_path, CONFIG) == options
    assert StudyOptions.check(options.model_dump(mode="json")) == options


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget", "buget", "study.toml: unknown option 'buget'; the nearest is 'budget'"),
        ("noise_std", "noise", "fidelities, entry 1: unknown option 'noise'.*'noise_std'"),
        ("[[fidelities]]", "[[fidelity]]", "'fidelity'; the nearest is 'fidelities'"),
        ("500", "-5", "budget: should be greater than 0, not -5"),
        ("500", "true", "budget: should be a valid number, not True"),
        ("500", "5,5", "line 1"),
        ("cost = 2", "cost = 0", "cost of fidelity 'screen' must be a positive"),
        ("0.04", "nan", "fidelities, entry 1, noise_std, A: should be a finite number"),
        ('"exact"', '"Screen"', "'screen' is used twice"),
        ('name = "exact"', "", "fidelities, entry 2, name is missing"),
        ("[1, 2.5]", "[1]", "bounds, A, entry 2 is missing"),
        ('["A"]', '"A"', "log: should be true, false or a list"),
        ("A = [1, 2.5]", "samples = 3", "bounds, samples: .*above the first"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        configured(tmp_path, CONFIG.replace(old, new))
