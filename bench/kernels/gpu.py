"""The CUDA backend beside its peers on the same card, and beside the CPU on what plans run.

Every contestant ends by copying its estimate to the host, so the clock covers all queued work.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pytest
import torch

import mfcd
from bench.kernels import peers
from bench.kernels.conftest import CPUS, Measure
from bench.kernels.work import mlp_work
from bench.suggestion import CBED_DEFAULTS, dibs_model
from mfcd import cbed
from mfcd.simulate import random_model

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU"),
    pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning"),
]
# The last is large enough to fill a card.
SIZES = [(20, 160, 64), (50, 100, 64), (50, 100, 256)]
HIDDEN_NUMBERS = 1 << 28  # that torch holds at a time
BATCH = 8
Cores = Callable[[int], None]


def test_card_peak(measure: Measure) -> None:
    """The peak is 128 lanes a multiprocessor, or 64 on older cards, at the top clock."""
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    lanes = 64 if (card.major, card.minor) <= (8, 0) else 128
    peak = card.multi_processor_count * lanes * card.clock_rate * 1e3
    matrix = torch.randn(8192, 8192, device="cuda")

    def product() -> None:
        matrix @ matrix
        torch.cuda.synchronize()

    facts = {"device": "gpu", "multiply_adds": 8192**3, "peak_rate": peak}
    measure(product, f"{card.name}: float32 peak", "matrix product", **facts)


@pytest.mark.parametrize("contestant", ["mfcd", "mfcd, distant", "torch", "torch.compile", "jax"])
@pytest.mark.parametrize("d, candidates, count", SIZES)
def test_card(measure: Measure, d: int, candidates: int, count: int, contestant: str) -> None:
    """Networks that share nothing, as CBED's are. A peer's time does not depend on the weights."""
    work = mlp_work(d, candidates, count, close=contestant != "mfcd, distant")
    outcomes, estimator = count * work.samples, work.estimator("cuda")
    facts: dict[str, object] = {}
    if not contestant.startswith("mfcd"):
        distant = mlp_work(d, candidates, count, close=False).estimator("cuda")
        facts["rivals"] = {"mfcd": estimator, "mfcd, distant": distant}
    if contestant == "mfcd":
        per_outcome = int(work.particles()._layout.multiply_adds[0])
        facts["multiply_adds"] = per_outcome * outcomes * candidates
    elif contestant == "jax":
        if pytest.importorskip("jax").default_backend() != "gpu":
            pytest.skip("JAX sees no GPU")
        estimator = peers.jax_estimator(work, outcomes, "gpu")
    elif contestant.startswith("torch"):
        # Equal blocks, so that torch.compile compiles once.
        most = max(HIDDEN_NUMBERS // (work.arrays["b1"].size * outcomes), 1)
        together = max(n for n in range(1, most + 1) if candidates % n == 0)
        estimator = peers.torch_estimator(work, together * outcomes, "cuda", contestant != "torch")
    case = f"GPU: MLP, d = {d}, P = {count}, C = {candidates}"
    estimate = measure(estimator, case, contestant, device="gpu", **facts)
    np.testing.assert_allclose(estimate, work.estimator("cpu")(), atol=2e-4, equal_nan=False)


def beside_the_cpu(
    measure: Measure, cores: Cores, work: Callable[[str], Any], case: str, threads: int
) -> None:
    """Times `work(backend)` on some threads, or on the card if `threads` is 0."""
    cores(threads or len(CPUS))
    if not threads:
        measure(partial(work, "cuda"), case, "cuda")
        return
    name, rivals = f"cpu, {threads} threads", {"cuda": partial(work, "cuda")}
    measure(partial(work, "cpu"), case, name, rivals)


THREADS = pytest.mark.parametrize("threads", [0, len(CPUS)])


@cache
def fitted(d: int, noise_std: float) -> mfcd.Study:
    pytest.importorskip("pydantic", reason="a study needs it, and a bare GPU machine may lack it")
    assay = mfcd.Fidelity("assay", cost=1, noise_std=noise_std)
    table = random_model(d, noise_std=1, seed=0).sample(500)
    table += np.random.default_rng(0).normal(0, noise_std, table.shape)
    return mfcd.Study(table, [assay], strategy="cbed-real")


@THREADS
@pytest.mark.parametrize("d, noise_std", [(20, 0), (100, 0), (20, 0.2), (100, 0.2)])
def test_card_plans(measure: Measure, cores: Cores, d: int, noise_std: float, threads: int) -> None:
    """A whole `ask` of `cbed-real`: the summed method, or with noisy readings the whitened one."""
    study = fitted(d, noise_std)

    def ask(backend: str) -> None:
        study.cancel(study.ask(n=BATCH, backend=backend)["id"])

    case = f"cbed-real, batch of {BATCH}, d = {d}, {'noisy' if noise_std else 'exact'} readings"
    beside_the_cpu(measure, cores, ask, case, threads)


@THREADS
def test_card_acquires(measure: Measure, cores: Cores, threads: int) -> None:
    """A whole greedy batch of the CBED drop-in, on close particles: the direct method."""
    model = dibs_model(0, 0.0005)

    def acquire(backend: str) -> None:
        strategy = cbed.GreedyCBEDStrategy(model, None, CBED_DEFAULTS, backend=backend)
        strategy.acquire(range(CBED_DEFAULTS.num_nodes), 0)

    beside_the_cpu(measure, cores, acquire, "GreedyCBEDStrategy.acquire", threads)


@pytest.mark.parametrize("threads", sorted({0, 1, len(CPUS)}))
@pytest.mark.parametrize("candidates", [1, 16, 256])
def test_card_small_calls(measure: Measure, cores: Cores, candidates: int, threads: int) -> None:
    """Where `auto` begins to take a card that is already started."""
    work = mlp_work(10, candidates, 16)
    calls = {backend: work.estimator(backend) for backend in ("cpu", "cuda")}
    size = int(work.particles()._layout.multiply_adds[0]) * 16 * work.samples * candidates
    beside_the_cpu(measure, cores, lambda name: calls[name](), f"{size:.0e} multiply-adds", threads)


def test_card_start(benchmark: Any) -> None:
    """What a new process pays before its first call: torch, CUDA and the card's check."""
    program = (
        "import time; from mfcd.kernels import cuda_check; start = time.perf_counter(); "
        "assert not cuda_check.fault(); print(time.perf_counter() - start)"
    )
    benchmark.group = "starting CUDA"
    seconds = benchmark.pedantic(lambda: subprocess.check_output([sys.executable, "-c", program]))
    benchmark.extra_info.update(contestant="new process", ratios={}, seconds=float(seconds))
