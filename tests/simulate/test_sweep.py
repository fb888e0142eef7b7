import json
import multiprocessing
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from scipy import stats

from mfcd.cli import main
from mfcd.simulate import random_model, run
from mfcd.simulate.sweep.spec import read_spec
from mfcd.simulate.sweep.workers import run_locally

SPEC = """
seeds = 3
nodes = 4
edges_per_variable = 1
observations = 100
budget = [2, 4]
mode = "batch"

[[grid]]
strategy = ["information-per-cost", "none"]

[[grid]]
method = "empty"

[[grid]]
label = "=broken"
options = {no_such_option = 1}
seeds = 1
budget = 2
"""
DISTINCT = 3 * (2 + 1 + 1) + 1
PATIENCE = 300  # seconds


def sweep(*arguments):
    with pytest.raises(SystemExit) as exit:
        main(["sweep", *map(str, arguments)])
    return exit.value.code


def start(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def outcomes(folder):
    return pd.read_csv(folder / "results.csv").drop(columns="seconds")


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*.json")}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep") / "spec.toml"
    path.write_text(SPEC)
    return path


@pytest.fixture(scope="module")
def local(spec):
    assert sweep(spec, "--output", spec.parent / "local", "--workers", 2) == 0
    return spec.parent / "local"


def test_each_row_is_the_run_that_it_names(local):
    results = outcomes(local)
    assert len(results) == 3 * 2 * 3 + 1
    row = results.query("label == 'information-per-cost' and budget == 4 and seed == 2").squeeze()
    model = random_model(4, edges_per_variable=1, seed=2)
    alone = run(model, budget=4, batch_budget=4, observations=100, seed=2).metrics
    del alone["seconds"]
    assert row[list(alone)].to_dict() == pytest.approx(alone)
    empty = results.query("method == 'empty'")
    assert empty["expected_shd"].tolist() == empty["edges"].tolist()


def test_methods_start_from_the_same_model_and_data(local):
    starts = pd.read_csv(local / "curves.csv").query("cost == 0 and method != 'empty'")
    assert starts.groupby("seed")["expected_shd"].nunique().tolist() == [1, 1, 1]
    assert starts["expected_shd"].nunique() == 3


def test_a_failed_run_is_recorded(local):
    failed = outcomes(local).dropna(subset="error").squeeze()
    assert failed["label"] == "'=broken"
    assert "no_such_option" in failed["error"]
    assert pd.read_csv(local / "summary.csv")["failed"].sum() == 1


def test_the_summary_has_student_intervals_and_a_plot(local):
    cell = "label == 'no experiments' and budget == 2"
    interval = stats.ttest_1samp(
        outcomes(local).query(cell)["expected_shd"], 0
    ).confidence_interval()
    row = pd.read_csv(local / "summary.csv").query(cell).squeeze()
    mean, half = row["expected_shd"], row["expected_shd_ci95"]
    assert (mean - half, mean + half) == pytest.approx(interval)
    [plot] = local.glob("*.png")
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_an_interrupted_sweep_resumes(spec, local, tmp_path):
    # A background job ignores Ctrl-C, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start("mfcd", "sweep", spec, "--output", tmp_path, "--workers", 1)
    signal.signal(signal.SIGINT, before)
    try:
        wait_for(lambda: len(stamps(tmp_path)) >= 2)
    finally:
        process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 130
    finished = {
        p: at for p, at in stamps(tmp_path).items() if "metrics" in json.loads(p.read_text())
    }
    assert len(finished) < DISTINCT - 1
    finished.popitem()[0].write_text('{"metr')  # as a power cut might leave it

    assert sweep(spec, "--output", tmp_path, "--workers", 1) == 0
    assert finished.items() <= stamps(tmp_path).items()
    pd.testing.assert_frame_equal(outcomes(tmp_path), outcomes(local))


def test_a_dead_process_fails_one_run_only(spec):
    runs = [each for each in read_spec(spec) if each.settings["method"] == "empty"][:3]
    others = set(multiprocessing.active_children())
    ending = run_locally(runs, workers=1)
    assert "metrics" in next(ending)[1]
    [worker] = set(multiprocessing.active_children()) - others
    worker.kill()
    assert [record.get("error") for _, record in ending] == [
        "the worker died with exit code -9",
        None,
    ]


def test_a_process_that_cannot_start_shows_its_own_error(spec, monkeypatch):
    def refuse(process):
        raise OSError("no more processes")

    monkeypatch.setattr(multiprocessing.get_context("spawn").Process, "start", refuse)
    with pytest.raises(OSError, match="no more processes"):
        next(run_locally(read_spec(spec), workers=1))


def test_dask_loses_nothing_with_a_killed_worker(spec, local, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with distributed.LocalCluster(n_workers=0, **loopback) as cluster:
        address, connected = cluster.scheduler_address, cluster.scheduler.workers
        flags = ["--host", "127.0.0.1", "--nthreads", 1, "--no-nanny", "--no-dashboard"]
        flags += ["--dashboard-address", "127.0.0.1:0"]
        processes = [start("dask", "worker", address, "--name", name, *flags) for name in "ab"]
        try:
            wait_for(lambda: len(connected) == 2)
            [victim] = [each for each in connected.values() if each.name == "a"]
            processes.append(
                start("mfcd", "sweep", spec, "--output", tmp_path, "--scheduler", address)
            )
            wait_for(lambda: stamps(tmp_path) and victim.processing)
            processes[0].kill()
            assert processes[-1].wait(PATIENCE) == 0
            assert len(connected) == 1
        finally:
            for process in processes:
                process.kill()
                process.wait()
    assert len(stamps(tmp_path)) == DISTINCT
    pd.testing.assert_frame_equal(outcomes(tmp_path), outcomes(local))


def test_a_dry_run_counts_and_writes_nothing(spec, tmp_path, capsys):
    assert sweep(spec, "--output", tmp_path / "new", "--dry-run") == 0
    assert f"19 runs: {DISTINCT} distinct, {DISTINCT} still to do" in capsys.readouterr().out
    assert not (tmp_path / "new").exists()
