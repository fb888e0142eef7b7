"""What the kernels accept, and what they refuse before running."""

import numpy as np
import pytest
import torch

import mfcd
from mfcd import InputError, Particles
from mfcd.kernels import backends


@pytest.fixture
def no_kernels(monkeypatch):
    monkeypatch.setattr(backends, "run", lambda *call: pytest.fail("a backend was reached"))


@pytest.mark.parametrize("kind, graph", [("linear", "weights"), ("mlp", "adjacency")])
@pytest.mark.parametrize("cycle", [[1, 1], [0, 2, 0], [0, 3, 1, 0]])
def test_a_cycle_is_named(make, kind, graph, cycle):
    arrays = getattr(make, f"{kind}_arrays")(3, 4)
    arrays[graph][2] = 0
    arrays[graph][2, cycle[:-1], cycle[1:]] = 1
    with pytest.raises(InputError, match="particle 2 has the cycle") as refusal:
        getattr(Particles, kind)(**arrays)
    assert set(str(refusal.value).split("cycle ")[1].split(" → ")) == set(map(str, cycle))


@pytest.mark.parametrize("kind", ["linear", "mlp"])
@pytest.mark.parametrize("fault", [np.nan, np.inf, "short", "flat", "text"])
def test_each_bad_array_is_named(make, kind, fault):
    arrays = getattr(make, f"{kind}_arrays")(3, 4) | {"particle_weights": np.ones(3)}
    for name, good in arrays.items():
        bad = good.astype(float)
        if isinstance(fault, float):
            bad.flat[1] = fault
        else:
            short = bad[:, 1:] if bad.ndim > 1 else bad[1:]
            bad = {"short": short, "flat": bad[0], "text": bad.astype(str)}[fault]
        with pytest.raises(InputError, match=f"^{name} must"):
            getattr(Particles, kind)(**arrays | {name: bad})


@pytest.mark.parametrize("kind", ["linear", "mlp"])
@pytest.mark.parametrize("noise_std", [0, -1])
def test_noise_must_be_positive(make, kind, noise_std):
    arrays = getattr(make, f"{kind}_arrays")(3, 4)
    arrays["noise_std"][1, 2] = noise_std
    with pytest.raises(InputError, match=r"must be positive, but noise_std\[1, 2\]"):
        getattr(Particles, kind)(**arrays)


@pytest.mark.parametrize("weights", [[0, 0, 0], [1, -1, 1]])
def test_weights_must_be_probabilities(make, weights):
    with pytest.raises(InputError, match="^particle_weights must"):
        Particles.linear(**make.linear_arrays(3, 4), particle_weights=weights)


@pytest.mark.parametrize(
    "change",
    [
        {"targets": [4]},
        {"targets": [-1]},
        {"targets": [0.5]},
        {"targets": [True]},
        {"targets": [[1, 1]], "values": [[0, 1]]},
        {"values": [np.nan]},
        {"values": [1e30]},
        {"values": [1, 2]},
        {"samples": 0},
        {"samples": 2.5},
        {"seed": -1},
        {"particles": np.zeros((3, 4, 4))},
    ],
    ids=str,
)
def test_a_bad_design_is_named(make, no_kernels, change):
    arguments = {"particles": make.linear(3, 4), "targets": [0], "values": [1.0]}
    with pytest.raises(InputError, match=f"^{next(iter(change))} must"):
        mfcd.mutual_information(**arguments | change)


@pytest.mark.parametrize(
    "change",
    [
        {"x": np.zeros((2, 3))},
        {"x": np.zeros(4)},
        {"x": [[0, 0, np.nan, 0]]},
        {"x": [[0, 0, 1e30, 0]]},
        {"intervened": np.zeros((1, 4))},
        {"intervened": np.full((2, 4), 2)},
    ],
    ids=str,
)
def test_bad_rows_are_named(make, no_kernels, change):
    with pytest.raises(InputError, match=f"^{next(iter(change))} must"):
        mfcd.log_likelihood(make.linear(3, 4), **{"x": np.zeros((2, 4))} | change)


def test_an_unknown_backend_or_instruction_set_is_named(make, monkeypatch):
    with pytest.raises(InputError, match="backend"):
        mfcd.mutual_information(make.linear(3, 4), [0], [1.0], backend="tpu")
    monkeypatch.setenv("MFCD_INSTRUCTION_SET", "mmx")
    with pytest.raises(InputError, match="MFCD_INSTRUCTION_SET is 'mmx'"):
        mfcd.mutual_information(make.linear(3, 4), [0], [1.0], backend="cpu")


def test_overflowing_outcomes_are_an_error(instruction_set):
    weights = np.diag(np.full(7, 1e8), 1) * np.array([1, 2])[:, None, None]
    particles = Particles.linear(weights, np.ones((2, 8)))
    with pytest.raises(InputError, match="overflow float32"):
        mfcd.mutual_information(particles, [0], [1.0], backend="cpu")


@pytest.mark.parametrize("library", ["torch", "torch with gradients", "jax", "strided", "lists"])
def test_arrays_of_any_library_give_the_same_tensors(make, library):
    def convert(array):
        if library == "jax":
            return pytest.importorskip("jax.numpy").asarray(array)
        if library.startswith("torch"):
            return torch.tensor(array, requires_grad=library != "torch" and array.dtype.kind == "f")
        return array.tolist() if library == "lists" else array[::-1].copy("F")[::-1]

    def results(convert):
        arrays = make.mlp_arrays(3, 4) | {"particle_weights": np.array([1, 2, 3])}
        particles = Particles.mlp(**{name: convert(each) for name, each in arrays.items()})
        x = np.linspace(-1, 1, 8).reshape(2, 4)
        return (
            mfcd.log_likelihood(particles, convert(x), convert(x > 0.5)),
            mfcd.mutual_information(particles, convert(np.arange(4)), convert(x[0])),
        )

    torch.testing.assert_close(results(convert), results(np.asarray))


def test_particles_keep_their_own_copy(make):
    arrays = make.mlp_arrays(3, 4)
    particles, expected = Particles.mlp(**arrays), make.mlp(3, 4)
    for array in arrays.values():
        array[...] = 0
    torch.testing.assert_close(
        *(mfcd.mutual_information(each, [0], [1.0]) for each in (particles, expected))
    )


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_no_rows_and_no_candidates_give_empty_results(make, backend):
    particles = make.linear(3, 4)
    assert mfcd.log_likelihood(particles, np.zeros((0, 4)), backend=backend).shape == (3, 0)
    assert mfcd.mutual_information(particles, [], [], backend=backend).shape == (0,)
