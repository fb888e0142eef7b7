import itertools
import subprocess
import sys

import pytest

import mfcd
from mfcd import profiling
from mfcd.profiling import stage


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
