import itertools
import json
import multiprocessing
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest

import mfcd
from mfcd import profiling
from mfcd.profiling import stage, step


@pytest.fixture
def ticking_clock(monkeypatch):
    """Every reading of the clock is one second after the last."""
    monkeypatch.setattr(profiling, "perf_counter", itertools.count().__next__)


def test_nested_time_counts_once(ticking_clock):
    with mfcd.profile() as timings, stage("gp-ucb"):
        for _ in range(2):
            with stage("kernel", operations=3e9):
                pass
    assert timings.stages["kernel"] == profiling.Stage(calls=2, seconds=2, operations=6e9)
    assert timings.stages["gp-ucb"].seconds == 3
    assert [line.split() for line in str(timings).splitlines()[1:]] == [
        ["gp-ucb", "1", "3.000", "43%"],
        ["kernel", "2", "2.000", "29%", "3", "G", "multiply-adds/s"],
        ["other", "2.000", "29%"],
        ["total", "7.000", "100%"],
    ]


def test_profiles_nest_and_close_on_an_error():
    with mfcd.profile() as outer:
        with pytest.raises(KeyError), mfcd.profile() as inner, stage("fit"):
            raise KeyError
        with stage("sample"):
            pass
    assert (set(inner.stages), set(outer.stages)) == ({"fit"}, {"fit", "sample"})
    assert not profiling.recording()


def test_stages_are_ranges_in_the_torch_profiler():
    import torch

    with torch.profiler.profile() as trace, stage("kernel"):
        pass
    assert "mfcd.kernel" in {event.name for event in trace.events()}


def test_stages_are_nvtx_ranges_under_nsight(monkeypatch):
    import torch

    calls = []
    monkeypatch.setenv("NVTX_INJECTION64_PATH", "libToolsInjection64.so")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda.nvtx, "range_push", calls.append)
    monkeypatch.setattr(torch.cuda.nvtx, "range_pop", lambda: calls.append("end"))
    with stage("fit"), stage("sample"):
        pass
    assert calls == ["mfcd.fit", "mfcd.sample", "end", "end"]


def test_profiling_does_not_import_torch():
    code = "import sys, mfcd.profiling as p\nwith p.profile(), p.stage('fit'): pass\n"
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)


def test_a_nested_step_counts_once_and_lies_inside_on_the_time_line(ticking_clock, tmp_path):
    with mfcd.profile() as timings, stage("fit"), step("mechanisms"), step("search"):
        pass
    assert {name: each.seconds for name, each in timings.steps.items()} == {
        "search": 1,
        "mechanisms": 2,
    }
    assert timings.stages["fit"].seconds == 5
    timings.write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert all({"name", "ph", "ts", "pid", "tid"} <= set(each) for each in events)
    spans = {each["name"]: (each["ts"], each["dur"]) for each in events if each["ph"] == "X"}
    assert spans == {"fit": (1e6, 5e6), "mechanisms": (2e6, 3e6), "search": (3e6, 1e6)}


def test_steps_count_scores_and_cache_hits():
    table = np.random.default_rng(0).normal(size=(50, 3)).cumsum(axis=1)
    with mfcd.profile() as timings:
        posterior = mfcd.fit(table, variables=list("ABC"), method_options={"mechanism": "linear"})
    assert {"prepare", "search", "chains", "hidden causes", "checks"} <= set(timings.steps)
    assert timings.steps["chains"].hit_rate > 0.99  # three variables have twelve families
    model = replace(posterior._model)  # with an empty cache
    with mfcd.profile() as timings, step("twice"):
        for _ in range(2):
            model.family_scores([[], [0], [1]])
    assert (timings.steps["twice"].scored, timings.steps["twice"].cached) == (3, 3)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no count of peak memory")
def test_memory_counts_for_the_step_that_raised_the_peak():
    def measure():
        with mfcd.profile() as timings, step("outer"), step("inner"):
            np.ones(80_000_000, np.uint8)
        sending.send({name: each.memory / 1e6 for name, each in timings.steps.items()})

    receiving, sending = multiprocessing.Pipe()
    # A forked child's peak starts from the memory in use.
    with warnings.catch_warnings(action="ignore"):
        child = multiprocessing.get_context("fork").Process(target=measure)
        child.start()
    assert receiving.poll(60)
    assert receiving.recv() == pytest.approx({"inner": 80, "outer": 0}, abs=10)
    child.join()
