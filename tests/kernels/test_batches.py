"""`batch_information` and its gradients, against closed forms, differences and the reference."""

import os
import signal
import threading
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import mfcd
from mfcd import InputError, Particles
from mfcd.core.scaling import Scaling
from mfcd.kernels import Designs, information
from mfcd.simulate import random_model


@pytest.fixture(scope="module")
def kinds(make):
    weights = np.arange(7.0)
    dense = make.mlp_arrays(3, 10, strength=0.1, hidden=14) | {
        "adjacency": np.tri(10, k=-1)[None].repeat(3, 0)
    }
    twins = {name: array[[0, 0, 1]] for name, array in make.mlp_arrays(2, 5, hidden=1).items()}
    return {
        "linear": make.linear(5, 4),
        "weighted": Particles.mlp(**make.mlp_arrays(7, 5, hidden=7), particle_weights=weights),
        "many parents": Particles.mlp(**dense),
        "distant": make.mlp(12, 6, strength=1.5, hidden=5),
        "twins": Particles.mlp(**twins),
        "curved, with shared families": make.basis(6, 6, uncertain=False),
    }


@pytest.mark.parametrize("samples, size", [(1, 1), (19, 3)])
def test_values_and_gradients_are_the_references(kinds, batches, instruction_set, samples, size):
    for particles in kinds.values():
        design = batches.design(2, size, particles._layout.index.shape[2])
        batches.check(particles, *design, "cpu", samples=samples, seed=2**63 + 5)


def test_gradients_are_finite_differences_in_the_users_units(make, batches):
    """Smooth mechanisms, and scales that are logarithmic or bent."""
    knots = np.array([[-3.0, 0.3, 2], [1, 2, 5], [-400, 0, 900]])
    scaling = Scaling(np.array([True, False, False]), knots, np.tile([-2.0, 0, 2], (3, 1)))
    particles = Particles(make.basis(6, 3, sharing=0.2, uncertain=False)._layout, scaling)
    design = np.array([[[0.3, 0.6, 0.2], [0.9, 0.1, 0.5]], [[0.4, 3, -300], [5, 1.5, 700]]])
    found = np.concatenate(batches.differentiated(particles, *design[:, None])[1:])
    steps = np.eye(12).reshape(12, 2, 2, 3) * design * 0.01
    above, below = (
        mfcd.batch_information(particles, *(design + each).swapaxes(0, 1)).numpy()
        for each in (steps, -steps)
    )
    np.testing.assert_allclose(
        (found * design).ravel(), (above - below) / 0.02, rtol=0.01, atol=2e-5
    )
    assert np.abs(found * design).min() > 1e-4


def test_two_slopes_have_the_information_of_a_shift():
    """Setting the cause puts the effect at ±v/2, so B experiments are one shift of |values| / 2."""
    weights = np.zeros((2, 2, 2))
    weights[:, 0, 1] = 0.5, -0.5
    values = torch.tensor([[[1.2, 0], [-1.6, 0]]], requires_grad=True)
    samples = 50_000
    nats = mfcd.batch_information(
        Particles.linear(weights, np.ones((2, 2))), [[[1, 0], [1, 0]]], values, samples
    )
    nats.backward()
    z, share = np.polynomial.hermite_e.hermegauss(80)
    share /= share.sum()
    gain = np.log(2) - np.logaddexp(0, -2 * (1 + z))
    # By the I-MMSE relation, the slope in the shift s is s · mmse, and here s = 1.
    slope = (1 - share @ np.tanh(1 + z)) * np.array([1.2, -1.6]) / 4
    error = 4 / np.sqrt(2 * samples)  # every term has a standard deviation below 1
    assert nats.item() == pytest.approx(share @ gain, abs=error)
    np.testing.assert_allclose(values.grad[0], np.c_[slope, [0, 0]], atol=error / 2)


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_hard_masks_give_the_information_of_targets(kinds, backend):
    particles, targets, values = kinds["weighted"], np.array([[0, 3], [4, 1]]), [[1, -2], [0.5, 3]]
    mask, settings = np.zeros((2, 5), bool), np.full((2, 5), np.nan)
    np.put_along_axis(mask, targets, True, 1)
    np.put_along_axis(settings, targets, values, 1)
    options = dict(samples=9, seed=3, backend=backend)
    np.testing.assert_allclose(
        mfcd.batch_information(particles, mask[:, None], settings[:, None], **options),
        mfcd.mutual_information(particles, targets, values, **options),
        atol=1e-5,
    )
    both = Designs(targets, particles._scaling.to_model(values, targets), np.zeros(2, int))
    np.testing.assert_allclose(
        mfcd.batch_information(particles, mask[None], settings[None], **options),
        information(particles, both[1:], given=both[:1], **options),
        atol=1e-5,
    )


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_a_curved_posteriors_particles_have_gradients(batches):
    table = random_model(3, seed=1).sample(150).iloc[:, :3]
    table.iloc[:, 2] += 3 * np.abs(table.iloc[:, 0])
    particles = mfcd.fit(table).particles(6)
    assert particles._layout.families["unit_count"].any()
    batches.check(particles, *batches.design(2, 2, 3), "cpu")


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_a_treatment_has_no_noise_and_still_a_gradient(batches):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"dose": random.choice([0, 1.0, 2.0], 60), "A": random.normal(size=60)})
    particles = mfcd.fit(table.assign(A=table.sum(axis=1)), treatments=["dose"]).particles(6)
    batches.check(particles, np.full((1, 2, 2), 0.3), np.full((1, 2, 2), 2.0), "cpu")


def test_results_do_not_depend_on_threads_or_other_candidates(kinds, batches, monkeypatch):
    particles, design = kinds["distant"], batches.design(40, 2, 6)
    results = []
    for threads in "137":
        monkeypatch.setenv("MFCD_NUM_THREADS", threads)
        results.append(batches.differentiated(particles, *design))
    alone = batches.differentiated(particles, *(each[-1:] for each in design))
    for one, three, seven, last in zip(*results, alone, strict=True):
        assert (one == three).all() and (one == seven).all() and (one[-1:] == last).all()


def test_ctrl_c_is_heard(make, batches):
    particles, design = make.mlp(64, 10), batches.design(100, 4, 10)
    batches.differentiated(particles, *design, samples=1)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        batches.differentiated(particles, *design, samples=10**6, backend="cpu")  # takes hours
    assert time.monotonic() - start < 30


ONES = np.ones((1, 1, 4))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"particles": None}, "must be mfcd.Particles"),
        ({"mask": ONES[0]}, r"mask must have shape \(C, B, 4\)"),
        ({"values": ONES[..., :3]}, r"values must have shape \(1, 1, 4\)"),
        ({"mask": "all"}, "mask must hold real numbers"),
        ({"mask": 1.5 * ONES}, r"between 0 and 1, but mask\[0, 0, 0\] is 1.5"),
        ({"mask": np.nan * ONES}, "mask must be finite"),
        ({"values": np.inf * ONES}, "values must be finite"),
        ({"values": 1e30 * ONES}, "must fit float32"),
        ({"mask": ONES[:, :0], "values": ONES[:, :0]}, "number of experiments"),
        ({"samples": 0}, "samples must be"),
        ({"seed": 1.5}, "seed must be"),
        ({"backend": "gpu"}, "backend"),
    ],
)
def test_bad_input_is_named(kinds, change, message):
    with pytest.raises(InputError, match=message):
        mfcd.batch_information(**dict(particles=kinds["linear"], mask=ONES, values=ONES) | change)


def test_a_value_under_a_mask_of_zero_matters_only_to_the_masks_gradient(kinds, batches):
    particles = kinds["linear"]
    particles = Particles(particles._layout, replace(particles._scaling, log=np.ones(4, bool)))
    assert mfcd.batch_information(particles, 0 * ONES, 0 * ONES) > 0
    with pytest.raises(InputError, match="positive on a log scale"):
        batches.differentiated(particles, 0 * ONES, 0 * ONES)


def test_overflow_and_particles_with_uncertain_coefficients_are_refused(make, instruction_set):
    weights = np.diag(np.full(7, 1e8), 1) * np.array([1, 2])[:, None, None]
    mask = np.eye(8)[None, :1]
    with pytest.raises(InputError, match="candidate 0 overflow float32"):
        mfcd.batch_information(Particles.linear(weights, np.ones((2, 8))), mask, mask)
    with pytest.raises(InputError, match="uncertain coefficients"):
        mfcd.batch_information(make.basis(4, 8), mask, mask)


def test_no_candidates_and_one_particle(make, batches):
    nats, *gradients = batches.differentiated(make.linear(3, 4), ONES[:0], ONES[:0])
    assert nats.shape == (0,) and gradients[0].shape == gradients[1].shape == (0, 1, 4)
    assert not any(each.any() for each in batches.differentiated(make.mlp(1, 4), ONES / 2, ONES))
