"""Around the kernels: choosing the GPU, its memory, its stream, and its errors."""

import gc
import itertools
import os
import signal
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import mfcd
from mfcd.kernels import Designs, backends, cpu, cuda, cuda_check, cuda_device, cuda_model
from mfcd.kernels import information as joint_information


@pytest.fixture
def particles(make):
    return make.mlp(4, 3)


def estimate(particles, backend="cuda"):
    return mfcd.mutual_information(particles, [0, 1], [2.0, -1.0], samples=4, backend=backend)


@pytest.fixture
def allocations(monkeypatch):
    """The bytes of each working array."""
    sizes, empty = [], cuda_device.Gpu.empty

    def counted(*arguments):
        tensor = empty(*arguments)
        sizes.append(tensor.nbytes)
        return tensor

    monkeypatch.setattr(cuda_device.Gpu, "empty", counted)
    return sizes


def test_auto_takes_a_gpu_that_passes_its_check(device):
    assert cuda_check.fault() is None
    assert backends.choose("auto") is cuda


def test_the_check_runs_once_and_takes_every_method(host):
    backends.choose("auto")
    launches = host.launches
    backends.choose("auto")
    assert host.launches == launches > 0
    methods = cuda_model.resident(cuda_check._particles(), cuda_device.Gpu()).methods
    assert sorted(methods) == [cuda_model.DIRECT, cuda_model.SUMMED, cuda_model.WHITENED]


@pytest.mark.parametrize("error", [0.01, np.nan])
def test_auto_leaves_a_gpu_that_is_wrong(host, monkeypatch, particles, error):
    right = cuda.information
    monkeypatch.setattr(cuda, "information", lambda *arguments: right(*arguments) + error)
    with pytest.warns(mfcd.MfcdWarning, match="differ from the CPU") as caught:
        results = [estimate(particles, "auto") for _ in range(2)]
    assert len(caught) == 1
    assert torch.equal(results[1], estimate(particles, "cpu"))


def test_auto_leaves_a_gpu_that_fails(host):
    host.failing_launch = 0
    with pytest.warns(mfcd.MfcdWarning, match="launch failure"):
        assert backends.choose("auto") is cpu


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("nvcc", "built without CUDA"),
        ("driver", "no NVIDIA GPU"),
        ("torch", "CUDA build of torch"),
        ("parent", "fork"),
    ],
)
def test_what_is_missing_is_named(host, monkeypatch, particles, missing, message):
    host.present = missing != "driver"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: missing != "torch")
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: missing == "parent")
    if missing == "nvcc":
        monkeypatch.setattr(cuda_device, "native", lambda: None)
    with pytest.raises(mfcd.InputError, match=message):
        estimate(particles)
    assert backends.choose("auto") is cpu


def test_every_launch_is_checked(host, make):
    particles = make.basis(4, 3, reading_std=np.full((1, 3), 0.5))

    def run():
        mfcd.log_likelihood(particles, np.zeros((1, 3)), backend="cuda")
        return estimate(particles)

    expected = run()
    kernels = "likelihood probe linearise factor simulate tabulate evaluate finish".split()
    assert host.launches == len(kernels)
    for position, kernel in enumerate(kernels):
        host.failing_launch = host.launches + position
        with pytest.raises(RuntimeError, match=f"CUDA failed in {kernel}"):
            run()
    assert torch.equal(run(), expected)


def test_particles_stay_on_the_device_while_they_live(device, make):
    particles = make.linear(4, 3)
    first = estimate(particles)
    model = cuda_model.resident(particles._layout, cuda_device.Gpu())
    assert torch.equal(estimate(particles), first)
    assert cuda_model.resident(particles._layout, cuda_device.Gpu()) is model
    del particles
    gc.collect()
    assert not any(model in copies.values() for copies in cuda_model._resident.values())


@pytest.mark.parametrize("multiprocessors", [1, 132])
def test_any_number_of_multiprocessors(host, make, multiprocessors):
    host.multiprocessors = multiprocessors
    particles = make.linear(70, 3)
    torch.testing.assert_close(estimate(particles), estimate(particles, "torch"))


@pytest.mark.parametrize(("free", "limit"), [(80 << 30, 512 << 20), (200 << 20, 100 << 20)])
@pytest.mark.parametrize("reading_std", [0, 0.5])
def test_working_memory_is_bounded(host, make, monkeypatch, allocations, free, limit, reading_std):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, 80 << 30))
    particles = make.basis(4096, 20, reading_std=np.full((1, 20), reading_std))
    designs = Designs(np.zeros((500, 1)), np.ones((500, 1)), np.zeros(500))
    host.failing_launch = 0  # By then everything is allocated.
    with pytest.raises(RuntimeError, match="launch failure"):
        joint_information(
            particles, designs, given=designs, samples=16, seed=0, repeats=2, backend="cuda"
        )
    assert limit / 2 < sum(allocations) <= limit


def test_a_wait_hears_ctrl_c(host, monkeypatch, particles):
    never = SimpleNamespace(query=lambda: False)
    monkeypatch.setattr(torch.cuda.current_stream(None), "record_event", lambda: never)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        estimate(particles)
    signal.signal(signal.SIGINT, before)


def test_only_a_few_steps_are_queued_ahead(host, monkeypatch):
    numbers, awaited = itertools.count(), []

    def record_event():
        number = next(numbers)
        return SimpleNamespace(query=lambda: awaited.append(number) or True)

    monkeypatch.setattr(torch.cuda.current_stream(None), "record_event", record_event)
    gpu = cuda_device.Gpu()
    for _ in range(5):
        gpu.end_step()
    assert awaited == [0, 1, 2]


def test_transfers_are_a_stage(device, particles):
    with mfcd.profile() as timings:
        estimate(particles)
    assert {"kernel", "transfer"} <= set(timings.stages)
    assert timings.stages["kernel"].rate > 0


def test_a_whole_suggestion_is_the_same_as_on_the_cpu(device):
    pytest.importorskip("pydantic", reason="a study needs it, and a bare GPU machine may lack it")
    x = np.random.default_rng(0).normal(0, [1, 0.1, 0.1], (200, 3)).cumsum(axis=1)
    fidelities = [mfcd.Fidelity("screen", cost=1, noise_std=0.2), mfcd.Fidelity("exact", cost=8)]
    options = dict(fidelities=fidelities, bounds={"A": (-2, 3), "B": (-2, 3)})
    found, expected = (
        mfcd.Study(pd.DataFrame(x, columns=list("ABC")), **options).ask(budget=2, backend=backend)
        for backend in ("cuda", "cpu")
    )
    assert list(expected["fidelity"]) == ["screen"] * 2
    pd.testing.assert_frame_equal(found, expected, atol=1e-3)


def test_other_streams_are_not_waited_for(gpu, particles):
    expected = estimate(particles)
    busy, ours = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(ours):
        estimate(particles)  # A stream's first allocations may wait for the whole device.
    with torch.cuda.stream(busy):
        torch.cuda._sleep(2 * 10**9)  # clock cycles
    with torch.cuda.stream(ours):
        assert torch.equal(estimate(particles), expected)
    # Without torch's cache, as under compute-sanitizer, every release waits for the device.
    assert not busy.query() or "PYTORCH_NO_CUDA_MEMORY_CACHING" in os.environ
    busy.synchronize()


def test_results_come_back_on_the_inputs_device(gpu, particles):
    values = torch.tensor([2.0, -1.0], device="cuda")
    found = mfcd.mutual_information(particles, [0, 1], values, samples=4)
    assert found.is_cuda and torch.equal(found.cpu(), estimate(particles))


@pytest.mark.parametrize("form", ["mlp", "basis"])
def test_a_size_that_fills_the_card(gpu, make, form):
    particles = getattr(make, form)(512, 50)
    targets, values = np.arange(100) % 50, np.linspace(-3, 3, 100)
    first, second, expected = (
        mfcd.mutual_information(particles, targets, values, backend=backend)
        for backend in ("cuda", "cuda", "cpu")
    )
    assert torch.equal(first, second)  # A result that moves is a race.
    torch.testing.assert_close(first, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("present", [True, False])
def test_info(host, monkeypatch, capsys, present):
    from mfcd.cli.info import info

    host.present = present
    card = SimpleNamespace(name="Card", major=8, minor=9, total_memory=24 << 30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    info()
    text = capsys.readouterr().out
    assert "built with CUDA 13.0" in text and cpu.instruction_set() in text
    assert ("Card, architecture 89, 24 GB" if present else "no NVIDIA GPU") in text
    assert text.split()[-2:] == ["auto", "cuda" if present else "cpu"]
