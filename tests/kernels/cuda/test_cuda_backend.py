"""Around the kernels: choosing the GPU, its memory, its stream, and its errors."""

import gc
import itertools
import os
import signal
import threading
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import mfcd
from mfcd import design
from mfcd.kernels import Designs, cpu, cuda, cuda_auto, cuda_check, cuda_device, cuda_model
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


@pytest.fixture
def eager(monkeypatch):
    """Makes `auto` want a GPU for any work."""
    monkeypatch.setattr(cuda_auto, "CALL_WORK", 0)
    monkeypatch.setattr(cuda_auto, "START_WORK", 0)


def test_auto_takes_a_gpu_that_passes_its_check(device, eager):
    assert cuda_check.fault() is None
    assert cuda_auto.choice.takes_gpu(1)


def test_the_check_runs_once_and_takes_every_method(host, eager):
    cuda_auto.choice.takes_gpu(1)
    launches = host.launches
    cuda_auto.choice.takes_gpu(1)
    assert host.launches == launches > 0
    layout, gpu = cuda_check._particles(), cuda_device.Gpu()
    methods = {cuda_model.resident(layout, level, gpu).method for level in range(3)}
    assert methods == {cuda_model.DIRECT, cuda_model.SUMMED, cuda_model.WHITENED}


@pytest.mark.parametrize("started", [False, True])
def test_auto_starts_cuda_once_the_work_would_have_paid_for_it(host, monkeypatch, started):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: started)
    small, large = cuda_auto.CALL_WORK / 2, cuda_auto.START_WORK / 2.5
    taken = [cuda_auto.choice.takes_gpu(work) for work in (small, large, large, large, small)]
    assert taken == [False, started, started, True, False]


def test_small_work_leaves_the_gpu_alone(host, particles):
    assert torch.equal(estimate(particles, "auto"), estimate(particles, "cpu"))
    assert host.launches == 0


@pytest.mark.parametrize("error", [0.01, np.nan])
def test_auto_leaves_a_gpu_that_is_wrong(host, eager, monkeypatch, particles, error):
    right = cuda.information
    monkeypatch.setattr(cuda, "information", lambda *arguments: right(*arguments) + error)
    with pytest.warns(mfcd.MfcdWarning, match="differ from the CPU") as caught:
        results = [estimate(particles, "auto") for _ in range(2)]
    assert len(caught) == 1
    assert torch.equal(results[1], estimate(particles, "cpu"))


@pytest.mark.parametrize("calls_before", [0, 1])
def test_auto_leaves_a_gpu_that_fails(host, eager, particles, calls_before):
    for _ in range(calls_before):
        estimate(particles, "auto")
    host.failing_launch = host.launches
    with pytest.warns(mfcd.MfcdWarning, match="launch failure"):
        for _ in range(2):
            assert torch.equal(estimate(particles, "auto"), estimate(particles, "cpu"))
    assert host.launches == host.failing_launch + 1


def test_auto_comes_back_to_a_card_that_was_full(device, eager, monkeypatch, particles):
    def full(*size):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory")

    on_card = estimate(particles, "auto")
    with monkeypatch.context() as patch, pytest.warns(mfcd.MfcdWarning, match="out of memory"):
        patch.setattr(cuda_device.Gpu, "empty", full)
        assert torch.equal(estimate(particles, "auto"), estimate(particles, "cpu"))
    assert cuda_auto.choice.takes_gpu(1) and torch.equal(estimate(particles, "auto"), on_card)


@pytest.mark.parametrize(
    ("missing", "message", "warns"),
    [
        ("nvcc", "built without CUDA", False),
        ("driver", "no NVIDIA GPU driver", False),
        ("card", "no NVIDIA GPU", False),
        ("new driver", "driver runs CUDA up to 12.4, but mfcd was built with 13.0", True),
        ("torch", "CUDA build of torch", True),
        ("parent", "fork", True),
    ],
)
def test_what_is_missing_is_named(host, eager, monkeypatch, particles, missing, message, warns):
    host.count = int(missing != "card")
    host.driver = {"driver": 0, "new driver": 12040}.get(missing, host.driver)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: missing != "torch")
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: missing == "parent")
    if missing == "nvcc":
        monkeypatch.setattr(cuda_device, "native", lambda: None)
    with pytest.raises(mfcd.InputError, match=message):
        estimate(particles)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert not cuda_auto.choice.takes_gpu(1)
    assert [message in str(each.message) for each in caught] == [True] * warns


@pytest.mark.parametrize(
    ("visible", "expected"), [(None, ["0", "1", "0"]), ("5,GPU-ab", ["5", "GPU-ab", "5"])]
)
def test_sweep_workers_take_the_cards_in_turn(host, monkeypatch, visible, expected):
    from mfcd.simulate.sweep import workers

    def process(target, args):
        return SimpleNamespace(start=lambda: None, card=args[1]["CUDA_VISIBLE_DEVICES"])

    host.count, processes = 2, {}
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    monkeypatch.setattr(workers.multiprocessing.get_context("spawn"), "Process", process)
    for _ in expected:
        workers._start(processes, len(expected))
    assert [each.card for each in processes.values()] == expected


def test_every_launch_is_checked(host, make):
    particles = make.basis(4, 3, reading_std=np.full((1, 3), 0.5))

    def run():
        mfcd.log_likelihood(particles, np.zeros((1, 3)), backend="cuda")
        return estimate(particles)

    expected = run()
    kernels = "likelihood simulate linearise factor tabulate evaluate".split()
    assert host.launches == len(kernels)
    for position, kernel in enumerate(kernels):
        host.failing_launch = host.launches + position
        with pytest.raises(RuntimeError, match=f"CUDA failed in {kernel}"):
            run()
    assert torch.equal(run(), expected)


def test_a_batch_pays_once_for_each_experiment_and_nothing_for_repeats(host, particles):
    batch = Designs(np.arange(3)[:, None], np.ones((3, 1)), np.zeros(3))
    launches = []
    for count in (0, 1, 1, 2, 2):
        before, options = host.launches, dict(samples=2, seed=0, repeats=3, backend="cuda")
        joint_information(particles, batch, given=batch[:count], **options)
        launches.append(host.launches - before)
    assert launches == [2, 4, 2, 4, 2]


def test_long_work_is_cut_into_short_launches(host, monkeypatch, make):
    particles = make.mlp(8, 3)

    def run():
        return mfcd.mutual_information(particles, [0, 1], [2.0, -1.0], 64, backend="cuda")

    expected, cost = (
        run(),
        cuda_model.resident(particles._layout, 0, cuda_device.Gpu()).outcome_cost,
    )
    monkeypatch.setattr(cuda_device, "_LAUNCH_COST", 300 * cost / host.multiprocessors)
    host.launches = 0
    torch.testing.assert_close(run(), expected)
    assert host.launches == 2 * 2 * 2  # kernels, designs, and tiles of outcomes


def test_particles_stay_on_the_device_while_they_live(device, make):
    particles = make.linear(4, 3)
    first = estimate(particles)
    model = cuda_model.resident(particles._layout, 0, cuda_device.Gpu())
    assert torch.equal(estimate(particles), first)
    assert cuda_model.resident(particles._layout, 0, cuda_device.Gpu()) is model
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
    monkeypatch.setattr(cuda_device, "_LAUNCH_COST", 1e15)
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
    for _ in range(6):
        gpu.begin_step()
    assert awaited == [0, 1, 2]


def test_transfers_are_a_stage(device, particles):
    with mfcd.profile() as timings:
        estimate(particles)
    assert {"kernel", "transfer"} <= set(timings.stages)
    assert timings.stages["kernel"].rate > 0


@pytest.fixture(scope="module")
def table():
    """A chain through a variable of each kind."""
    random = np.random.default_rng(0)
    x = random.normal(0, [1, 0.6, 0.6, 0.6, 0.6], (120, 5)).cumsum(axis=1)
    columns = {"dose": x[:, 0], "on": x[:, 1] > 0, "reads": random.poisson(np.exp(x[:, 2] / 2 + 2))}
    kinds = {
        "type": np.array([*"abc"])[np.digitize(x[:, 3], [-0.5, 0.5])],
        "floor": x[:, 4].clip(-1),
    }
    return pd.DataFrame(columns | kinds)


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
@pytest.mark.parametrize("noise_std", [0, 0.2])
def test_a_whole_plan_is_the_same_as_on_the_cpu(device, monkeypatch, table, noise_std):
    pytest.importorskip("pydantic", reason="a study needs it, and a bare GPU machine may lack it")
    from mfcd.study import planning

    monkeypatch.setattr("mfcd.design.joint.PARTICLES", 8)
    monkeypatch.setattr("mfcd.design.joint.WORK", 8 * 8 * 16)
    fidelities = [mfcd.Fidelity("assay", cost=1, noise_std=noise_std)]
    study, plans = mfcd.Study(table, fidelities, kinds={"type": "categorical"}), {}
    space = planning.space(study._journal, study.posterior)
    for backend in ("cuda", "cpu"):
        with mfcd.profile() as timings:
            options = dict(budget=2, strategy="cbed-real", backend=backend)
            plans[backend] = design.plan(study.posterior, space, **options).picks
        assert ("transfer" in timings.stages) == (backend == "cuda")
    assert len(plans["cpu"]) == 2
    for found, expected in zip(plans["cuda"], plans["cpu"], strict=True):
        assert (found.variables, found.values) == (expected.variables, expected.values)
        assert found.information == pytest.approx(expected.information, abs=1e-3)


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
    found = mfcd.mutual_information(particles, [0, 1], values, samples=4, backend="cuda")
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

    host.count = int(present)
    card = SimpleNamespace(name="Card", major=8, minor=9, total_memory=24 << 30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    info()
    text = capsys.readouterr().out
    assert "built with CUDA 13.0" in text and cpu.instruction_set() in text
    assert ("Card, architecture 89, 24 GB" if present else "no NVIDIA GPU") in text
    assert text.splitlines()[-1].endswith("cuda for large" if present else "auto   cpu")
