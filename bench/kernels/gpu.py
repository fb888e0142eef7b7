"""The CUDA backend beside PyTorch, torch.compile and JAX on the same card.

Every contestant ends by copying its estimate to the host, so the clock covers all queued work.
"""

import numpy as np
import pytest
import torch

from bench.kernels import peers
from bench.kernels.conftest import Measure
from bench.kernels.work import mlp_work

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
# The last is large enough to fill a card.
SIZES = [(20, 160, 64), (50, 100, 64), (50, 100, 256)]
HIDDEN_NUMBERS = 1 << 28  # that torch holds at a time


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


@pytest.mark.parametrize("contestant", ["mfcd", "torch", "torch.compile", "jax"])
@pytest.mark.parametrize("d, candidates, count", SIZES)
def test_card(measure: Measure, d: int, candidates: int, count: int, contestant: str) -> None:
    work = mlp_work(d, candidates, count)
    outcomes = count * work.samples
    estimator = work.estimator("cuda")
    facts: dict[str, object] = {} if contestant == "mfcd" else {"rivals": {"mfcd": estimator}}
    if contestant == "mfcd":
        per_outcome = int(work.particles()._layout.multiply_adds[0])
        facts["multiply_adds"] = per_outcome * outcomes * candidates
    elif contestant == "jax":
        if pytest.importorskip("jax").default_backend() != "gpu":
            pytest.skip("JAX sees no GPU")
        estimator = peers.jax_estimator(work, outcomes, "gpu")
    else:
        # Equal blocks, so that torch.compile compiles once.
        most = max(HIDDEN_NUMBERS // (work.arrays["b1"].size * outcomes), 1)
        together = max(n for n in range(1, most + 1) if candidates % n == 0)
        estimator = peers.torch_estimator(work, together * outcomes, "cuda", contestant != "torch")
    case = f"GPU: MLP, d = {d}, P = {count}, C = {candidates}"
    estimate = measure(estimator, case, contestant, device="gpu", **facts)
    np.testing.assert_allclose(estimate, work.estimator("cpu")(), atol=2e-4, equal_nan=False)
