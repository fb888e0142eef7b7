"""The user's own code in a sweep, the further metrics, and unequal noise."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mfcd import Fidelity, InputError
from mfcd.cli import main
from mfcd.simulate import expected_shd, ordinary_system, random_model, run, sid
from mfcd.simulate.sweep.spec import read_spec
from mfcd.simulate.sweep.workers import execute

EXAMPLES = Path(__file__).parents[2] / "examples" / "sweeps"
MY_LAB = runpy.run_path(EXAMPLES / "my_lab.py")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the examples, whose module is imported anew."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield shutil.copytree(EXAMPLES, tmp_path / "sweeps")
    sys.modules.pop("my_lab", None)


def test_the_example_runs_on_dask_workers_that_lack_its_file(folder, tmp_path):
    distributed = pytest.importorskip("distributed")
    pytest.importorskip("gadjid")
    loopback = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster:
        flags = ["--scheduler", cluster.scheduler_address, "--output", tmp_path, "--seeds", "1"]
        with pytest.raises(SystemExit, match="0"):
            main(["sweep", *map(str, [folder / "own.toml", *flags])])
    results = pd.read_csv(tmp_path / "results.csv")
    assert results["error"].isna().all()

    class UpperEnds:
        choose = staticmethod(MY_LAB["upper_ends"])

    given = dict(observations=200, samples=10, budget=2, batch_budget=2)
    given |= dict(fidelities=[Fidelity("real")], metrics=["sid", MY_LAB["true_edges_found"]])
    choices = [
        {},
        {"strategy": UpperEnds()},
        {"method": MY_LAB["sorted_regression"], "strategy": "none"},
    ]
    for row, choice in zip(results.to_dict("records"), choices, strict=False):
        alone = run(MY_LAB["Chain"](seed=0), **given, **choice).metrics
        del alone["seconds"]
        assert {key: row[key] for key in alone} == pytest.approx(alone)
    assert results["sid"].iloc[-1] == 6  # each effect's association passes for its effect
    assert "true_edges_found" in pd.read_csv(tmp_path / "curves.csv")


def test_edited_code_runs_again_and_released_runs_do_not(folder):
    def keys():
        sys.modules.pop("my_lab", None)
        return [each.key for each in read_spec(folder / "variance.toml", 1)]

    before = keys()
    (folder / "my_lab.py").write_text((folder / "my_lab.py").read_text() + "# edited\n")
    assert [a == b for a, b in zip(before, keys(), strict=True)] == [False, False, False, True] * 3
    (folder / "old.toml").write_text('seeds = 1\nmode = "batch"')
    assert read_spec(folder / "old.toml")[0].key == "cf9bf9b0080eccf9bc4f"


def test_batches_share_the_budget_and_time_adds_up(folder):
    (folder / "s.toml").write_text(
        'seeds = 1\nsystem = "linear"\nnodes = 4\nobservations = 50\noracles = "exact"\n'
        'mode = "batch"\nbatches = 2\nbudget = 4\nmax_targets = 2\nmetrics = ["cpu_seconds"]'
    )
    history = pd.DataFrame(execute(*read_spec(folder / "s.toml"))["history"])
    assert history["cost"].tolist() == [0, 2, 4]
    assert (np.diff(history["cpu_seconds"], prepend=0) > 0).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('system = "my_lab:Chian"', "system: cannot import 'my_lab:Chian'"),
        ('system = "my_lab.Chain"', "MODULE:NAME, so 'my_lab:Chain'"),
        ('system = "my_lab:Chain"\nsystem_options = {lenght = 3}', "argument 'lenght'"),
        ('system = "my_lab:Chain"\nunequal_noise = true', "unequal_noise is for random graphs"),
        ('system = "count"', "nearest is 'counts'"),
        ('strategy = "absent_module:f"', "strategy: .*No module named 'absent_module'"),
        ('method = "my_lab:np"', "should be a function"),
        ('metrics = ["sdi"]', "nearest is 'sid'"),
        ('metrics = ["mfcd.simulate:auprc"]', "already one called 'auprc'"),
        ('metrics = ["logging:error"]', "a column called 'error'"),
        ('[[grid]]\nmetrics = ["sid"]', "above the first"),
    ],
)
def test_mistakes_are_found_before_anything_runs(folder, text, message):
    (folder / "s.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_spec(folder / "s.toml")


def test_a_failing_metric_is_named():
    def broken(posterior, system):
        return "high"

    with pytest.raises(InputError, match="metric broken gave no number"):
        run(random_model(2), budget=0, observations=20, metrics=[broken])


def test_sid_counts_the_effects_that_adjustment_gets_wrong():
    """In a linear system with generic weights, regression shows which adjustments are valid."""
    pytest.importorskip("gadjid")
    random, d = np.random.default_rng(0), 6
    for seed in range(10):
        truth, guess = (
            random_model(d, edges_per_variable=1, seed=s).adjacency for s in (seed, seed + 50)
        )
        effects = np.linalg.inv(np.eye(d) - truth * random.uniform(0.5, 2, (d, d)))
        covariance = effects.T @ np.diag(random.uniform(0.5, 2, d)) @ effects
        wrong = 0
        for cause in range(d):
            inputs = [cause, *np.flatnonzero(guess[:, cause])]
            slopes = np.linalg.solve(covariance[np.ix_(inputs, inputs)], covariance[inputs])[0]
            wrong += (abs(slopes - effects[cause]) > 1e-9).sum()
        assert sid(guess, truth) == wrong
    loop = np.roll(np.eye(3), 1, axis=0)
    assert np.isnan(sid(np.zeros((3, 3)), loop))
    for graph, message in [(loop, "cycle"), (np.eye(3, k=1) / 2, "not probabilities")]:
        with pytest.raises(InputError, match=message):
            sid(graph, np.zeros((3, 3)))


@pytest.mark.parametrize("by", ["variance", "residual variance"])
def test_sorting_by_variance_wins_only_with_equal_noise(by):
    def lead_over_empty_graph(system):
        table = system.sample(1000)
        table.attrs["variables"] = system.variables
        [graph] = MY_LAB["sorted_regression"](table, by)
        return system.adjacency.sum() - expected_shd(graph, system.adjacency)

    def leads(make, **options):
        systems = (make(20, seed=seed, edges_per_variable=1.5, **options) for seed in range(10))
        return list(map(lead_over_empty_graph, systems))

    equal = leads(random_model)
    assert np.mean(equal) > 4 * stats.sem(equal)
    assert np.mean(leads(random_model, unequal_noise=True)) < 0
    assert np.mean(leads(lambda d, **given: ordinary_system("linear", d, **given))) < 0


@pytest.mark.parametrize("mechanism", ["linear", "mlp"])
def test_unequal_noise_keeps_the_graph_and_levels_the_variances(mechanism):
    model = random_model(8, mechanism=mechanism, noise_std=2, unequal_noise=True)
    assert (model.adjacency == random_model(8).adjacency).all()
    np.testing.assert_allclose(model.sample(20_000).std(), 2, rtol=0.05)
