import subprocess
import sys

import numpy as np
import pytest

from mfcd import InputError

jax = pytest.importorskip("jax")
batch_information = pytest.importorskip("mfcd.jax").batch_information


@pytest.fixture(scope="module")
def case(make, batches):
    return make.mlp(5, 4), *(each.astype(np.float32) for each in batches.design(3, 2, 4))


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_values_and_gradients_are_torchs(case, batches, wrap):
    particles, mask, values = case
    nats, *gradients = batches.differentiated(*case, samples=5, seed=2**63)
    factors = np.float32([1, -2, 3])

    def loss(mask, values):
        return batch_information(particles, mask, values, 5, 2**63) @ factors

    value, found = wrap(jax.value_and_grad(loss, (0, 1)))(mask, values)
    np.testing.assert_allclose([value, wrap(loss)(mask, values)], nats @ factors, rtol=1e-5)
    expected = np.array(gradients) * factors[:, None, None]
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    hard = mask > 0.5
    expected = batches.differentiated(particles, 1.0 * hard, values, samples=5, seed=2**63)[2]
    found = wrap(jax.grad(loss, 1))(hard, values)
    np.testing.assert_allclose(found, expected * factors[:, None, None], rtol=1e-5)


def test_vmap_over_designs_and_seeds(case, batches):
    particles, mask, values = case
    seeds = np.array([4, 7, 4])

    def nats(values, seed):
        return batch_information(particles, mask[:1], values[None], seed=seed)[0]

    found = jax.jit(jax.vmap(jax.value_and_grad(nats)))(values, seeds)
    outside = jax.grad(lambda values: jax.vmap(nats)(values, seeds).sum())(values)
    for c, seed in enumerate(seeds):
        value, _, gradient = batches.differentiated(particles, mask[:1], values[[c]], seed=seed)
        np.testing.assert_allclose(found[0][c], value[0], rtol=1e-6)
        np.testing.assert_allclose([found[1][c], outside[c]], [gradient[0]] * 2, rtol=1e-6)


def test_bad_input_and_second_derivatives_raise(case):
    particles, mask, values = case

    def nats(mask):
        return batch_information(particles, mask, values).sum()

    with pytest.raises(InputError, match="mask must have shape"):
        jax.jit(nats)(mask[0])
    with pytest.raises(InputError, match="between 0 and 1"):
        jax.grad(nats)(mask + 1)
    with pytest.raises(InputError, match="second derivatives"):
        jax.hessian(nats)(mask)


def test_the_kernels_import_neither_jax_nor_torch():
    script = (
        "import sys, mfcd; mfcd.batch_information; assert not {'jax', 'torch'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_random_key_is_no_seed(case):
    key = jax.random.key(0)
    with pytest.raises(InputError, match="jax.random.bits"):
        batch_information(*case, seed=key)
    assert np.isfinite(batch_information(*case, seed=jax.random.bits(key))).all()
