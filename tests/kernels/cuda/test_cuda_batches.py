"""Every path through the CUDA kernels for batches gives the reference's values and gradients."""

import numpy as np
import pytest
import torch

import mfcd
from mfcd.kernels import Particles, cuda_device, cuda_model

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("form", ["linear", "weighted", "wide", "distant", "curved", "shared"])
def test_each_form(make, batches, form):
    particles = {
        "linear": lambda: make.linear(5, 10),
        "weighted": lambda: Particles.mlp(**make.mlp_arrays(9, 4), particle_weights=range(9)),
        "wide": lambda: make.mlp(3, 4, hidden=12, strength=0.1),
        "distant": lambda: make.mlp(12, 5, strength=1.5, hidden=5),
        "curved": lambda: make.basis(4, 6, uncertain=False),
        "shared": lambda: make.basis(60, 6, choices=2, uncertain=False),
    }[form]()
    layout = particles._layout
    design = batches.design(2, 2, layout.index.shape[2])
    batches.check(particles, *design, "cuda", samples=3, seed=2**63 + 5)
    if form == "shared":
        assert cuda_model.resident(layout, 0, cuda_device.Gpu()).method == cuda_model.SUMMED


@pytest.mark.parametrize("room", [1, 60_000])
def test_chunks_of_outcomes_and_of_candidates(make, batches, monkeypatch, room):
    monkeypatch.setattr(cuda_device.Gpu, "scratch_bytes", lambda self, wanted: room)
    batches.check(make.mlp(3, 4), *batches.design(3, 2, 4), "cuda", samples=50)


@pytest.mark.parametrize("shared_bytes", [100, 14_000])
def test_little_shared_memory(make, batches, monkeypatch, shared_bytes):
    monkeypatch.setattr(cuda_device.native().Queue, "shared_bytes", shared_bytes)
    batches.check(make.mlp(3, 5), *batches.design(2, 2, 5), "cuda", samples=50)


def test_many_variables_agree_with_the_cpu(make, batches):
    """They need more shared memory than a kernel has unasked."""
    case = make.mlp(3, 35, strength=0.05), *batches.design(1, 1, 35)
    found, expected = (batches.differentiated(*case, backend=name) for name in ("cuda", "cpu"))
    for own, right in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, right, atol=1e-3 * abs(right).max())


def test_one_particle_tells_nothing_and_overflow_is_refused(make, batches):
    results = batches.differentiated(make.mlp(1, 3), *batches.design(1, 2, 3), backend="cuda")
    assert not any(each.any() for each in results)
    weights = np.diag(np.full(7, 1e8), 1) * np.array([1, 2])[:, None, None]
    particles, mask = Particles.linear(weights, np.ones((2, 8))), np.eye(8)[None, :1]
    with pytest.raises(mfcd.InputError, match="overflow float32"):
        mfcd.batch_information(particles, mask, mask, backend="cuda")


def test_gradients_are_on_the_device_of_the_values(make):
    particles, gradients = make.mlp(3, 4), []
    for backend, place in [("cuda", cuda_device.current_device()), ("cpu", "cpu")]:
        values = torch.tensor([1.0, -2.0], device=place, requires_grad=True)
        nats = mfcd.mutual_information(particles, [0, 2], values, backend=backend)
        assert nats.device == values.device
        nats.sum().backward()
        gradients.append(values.grad.cpu())
    torch.testing.assert_close(*gradients)
    assert gradients[0].all()
