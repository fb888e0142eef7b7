"""The design of the published benchmark, and the arithmetic of its tables."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

from mfcd.simulate.sweep.spec import read_spec

ROOT = Path(__file__).parents[2]
FAIR = runpy.run_path(ROOT / "bench" / "fair.py")


def test_every_contender_of_a_problem_has_the_same_terms(shared_data):
    pytest.importorskip("gadjid")
    runs = pd.DataFrame(run.settings for run in read_spec(ROOT / "bench" / "sweeps" / "fair.toml"))
    runs = FAIR["named"](runs)
    assert {20, 50, 100, 500} <= set(runs["nodes"])
    assert {name.split()[0] for name in runs["problem"]} == {"linear", "curved", "counts", "DREAM"}
    for _, own in runs.groupby("problem", observed=True):
        assert (own[["observations", "samples", "budget", "batches"]].nunique() == 1).all()
        assert own.groupby("contender")["seed"].agg(list).tolist() == [[*range(10)]] * (
            len(own) // 10
        )
        assert {"default", "round-robin", "most-doubted", "empty graph"} <= set(own["contender"])


def test_tables_pair_by_seed_and_name_the_losses():
    errors = {  # for each seed, before and after the experiments
        ("collapsed", "information-per-cost"): [(20, 10), (40, 30)],
        ("collapsed", "round-robin"): [(20, 8), (40, 26)],
        ("licence", "information-per-cost"): [(20, 15), (40, 23)],
        ("empty", "none"): [(50,), (50,)],
    }
    problem = dict(system="linear", nodes=20, oracles="exact", cpu_seconds=1.0, sid=0.0)
    curves = pd.DataFrame(
        dict(method=method, strategy=strategy, seed=seed, cost=4 * fit, expected_shd=shd) | problem
        for (method, strategy), seeds in errors.items()
        for seed, fits in enumerate(seeds)
        for fit, shd in enumerate(fits)
    )
    lines = FAIR["report"](FAIR["named"](curves)).splitlines()
    assert {"| default | 20 ± 10 |", "| no experiments | 30 ± 10 |"} <= set(lines)
    assert "| round-robin | −3.0 ± 1.0 |" in lines
    losses = "**round-robin by 3.0 ± 1.0**; Licence method by 1.0 ± 6.0"
    assert lines[-1] == f"| linear 20 | {losses} | none |"
    [drawn] = [ax for ax in FAIR["picture"](FAIR["named"](curves)).axes if ax.lines]
    assert [20, 30] in [sorted(line.get_ydata()) for line in drawn.lines]
