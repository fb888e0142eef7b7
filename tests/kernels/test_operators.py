"""The kernels inside torch: autograd, operators, torch.compile and torch.func."""

import copy
import gc
import pickle
import warnings

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, grad
from torch.testing import assert_close

import mfcd
import mfcd.kernels.operators
from mfcd import InputError, Particles

TARGETS = [[0, 2], [3, -1]]


@pytest.fixture
def particles(make):
    return make.mlp(5, 4)


@pytest.fixture
def design(batches):
    return [torch.tensor(each, requires_grad=True) for each in batches.design(2, 2, 4)]


@pytest.fixture
def values():
    return torch.tensor([[1.0, -0.5], [2.0, np.nan]], requires_grad=True)


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_mutual_information_has_the_gradient_of_its_differences(make, values, backend):
    particles = make.linear(5, 4)

    def nats(values):
        return mfcd.mutual_information(particles, TARGETS, values, backend=backend)

    (found,) = grad(nats(values), values, torch.tensor([1.0, -2.0]))
    differences = [(nats(values + step) - nats(values - step)) / 0.04 for step in torch.eye(2) / 50]
    expected = torch.stack(differences, 1) * torch.tensor([[1.0], [-2.0]])
    assert_close(found, expected, rtol=0.01, atol=1e-5)
    assert found[0].abs().min() > 1e-3 and found[1, 1] == 0
    (single,) = grad(mfcd.mutual_information(particles, [3], values[1, :1]), values)
    assert_close(single[1], found[1] / -2)


def test_the_operators_pass_opcheck(particles, design, values):
    call, ops = (4, -1, "cpu"), torch.ops.mfcd
    torch.library.opcheck(ops.batch_information, (particles._key, *design, *call, True, True))
    values = values.detach().nan_to_num().requires_grad_()
    torch.library.opcheck(
        ops.mutual_information, (particles._key, torch.tensor(TARGETS), values, *call)
    )


def test_a_compiled_loss_is_one_graph_for_any_particles_and_seed(make, design, values):
    def loss(particles, mask, settings, values, seed):
        nats = mfcd.batch_information(particles, mask, 2 * settings, 2, seed, "torch")
        return (nats * mfcd.mutual_information(particles, TARGETS, values, seed=seed)).sum()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    inputs = *design, values
    for seed in range(10):  # more than it would compile again for
        particles = make.mlp(5, 4, seed=seed)
        found, expected = (each(particles, *inputs, seed) for each in (compiled, loss))
        assert_close([found, *grad(found, inputs)], [expected, *grad(expected, inputs)])


def test_log_likelihood_runs_between_compiled_graphs(particles):
    def loss(x):
        return 2 * mfcd.log_likelihood(particles, x + 1).sum()

    compiled = torch.compile(loss, backend="aot_eager")
    for x in (torch.ones(3, 4), torch.zeros(2, 4, requires_grad=True), torch.zeros(3, 4)):
        assert compiled(x).item() == pytest.approx(float(loss(x)))


def test_torch_func_takes_gradients_in_either_order_with_vmap(particles, design):
    def nats(mask, values):
        return mfcd.batch_information(particles, mask[None], values[None])[0]

    expected = grad(mfcd.batch_information(particles, *design).sum(), design)
    plain = [each.detach() for each in design]
    assert_close(torch.vmap(torch.func.grad(nats, (0, 1)))(*plain), expected)
    assert_close(grad(torch.vmap(nats)(*design).sum(), design), expected)


def test_results_with_a_gradient_read_like_those_without(make, values, tmp_path):
    arrays = {k: torch.tensor(v, requires_grad=True) for k, v in make.linear_arrays(3, 4).items()}
    x = torch.ones(2, 4, requires_grad=True)

    def results(particles, values, x):
        nats = mfcd.mutual_information(particles, TARGETS, values)
        return nats, mfcd.log_likelihood(particles, x).sum(1)

    found = results(pickle.loads(pickle.dumps(Particles.linear(**arrays))), values, x)
    found += results(Particles.linear(**arrays), values.tolist(), x.tolist())
    expected = 2 * results(make.linear(3, 4), values.tolist(), x.tolist())
    with warnings.catch_warnings(action="error"):
        for own, right in zip(found, expected, strict=True):
            assert own.requires_grad and type(right) is torch.Tensor
            assert repr(own).startswith("tensor([") and "grad_fn" in str(own)
            torch.save(own, tmp_path / "saved")
            saved = torch.load(tmp_path / "saved", weights_only=True)
            for read in (own.cpu().numpy(), own, copy.deepcopy(own), saved):
                assert (np.asarray(read) == right.numpy()).all()
            assert float(own[1]) == float(right[1]) and f"{own[1]:.3f}" == f"{right[1]:.3f}"


def test_gradients_that_are_not_offered_raise(make, particles, design, values):
    mask, settings = design
    x, targets = torch.ones(1, 4, requires_grad=True), torch.zeros(1, requires_grad=True)
    first = grad(mfcd.batch_information(particles, *design).sum(), settings, create_graph=True)
    nats = mfcd.mutual_information(particles, TARGETS, values)
    for result, wanted, message in [
        (mfcd.log_likelihood(particles, x), x, "gradient of log_likelihood"),
        (mfcd.mutual_information(particles, targets, values[0, :1]), targets, "in targets"),
        (mfcd.mutual_information(particles, targets, [1.0]), targets, "in targets"),
        (first[0], mask, "second derivatives"),
        (grad(nats.sum(), values, create_graph=True)[0], values, "second derivatives"),
    ]:
        with pytest.raises(InputError, match=message):
            grad(result.sum() + wanted.sum(), wanted)
    with forward_ad.dual_level(), pytest.raises(InputError, match="forward-mode"):
        mfcd.batch_information(particles, mask, forward_ad.make_dual(mask.detach(), mask.detach()))


def test_the_particles_parameters_refuse_their_gradient_and_allow_others(make, design):
    arrays = {k: torch.tensor(v, requires_grad=True) for k, v in make.linear_arrays(3, 4).items()}
    particles = Particles.linear(**arrays)
    nats = mfcd.batch_information(particles, *design).sum()
    expected = grad(mfcd.batch_information(make.linear(3, 4), *design).sum(), design)
    assert_close(grad(nats, design, retain_graph=True), expected)
    others = mfcd.mutual_information(particles, [0], [1]), mfcd.log_likelihood(particles, [[0] * 4])
    for result in (nats, *others):
        with pytest.raises(InputError, match="particles' parameters"):
            result.sum().backward()


def test_torch_func_is_refused_where_there_is_no_operator(particles):
    def nats(weights):
        made = Particles.linear(weights, np.ones((2, 2)))
        return mfcd.mutual_information(made, [0], [1.0]).sum()

    with pytest.raises(InputError, match="weights .* torch.func"):
        torch.func.grad(nats)(torch.zeros(2, 2, 2))
    with pytest.raises(InputError, match="x .* torch.func"):
        torch.func.grad(lambda x: mfcd.log_likelihood(particles, x).sum())(torch.ones(1, 4))


def test_a_copy_outlives_its_original_and_a_result_its_particles(make, values):
    particles = copy.copy(make.linear(3, 4))
    nats = mfcd.mutual_information(particles, TARGETS, values)
    del particles
    gc.collect()
    assert grad(nats.sum(), values)[0].any()
