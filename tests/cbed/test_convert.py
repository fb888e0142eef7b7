import numpy as np
import pytest
import torch

import mfcd
from mfcd.cbed import from_dibs

jax = pytest.importorskip("jax")
models = pytest.importorskip("dibs.models", reason="dibs-lib is not installed")

COUNT, D = 4, 5


def acyclic_graphs(random):
    graphs = np.triu(random.random((COUNT, D, D)) < 0.6, 1).astype(np.int32)
    orders = [random.permutation(D) for _ in graphs]
    return np.array([graph[order][:, order] for graph, order in zip(graphs, orders, strict=True)])


def posterior(model):
    theta = model.sample_parameters(key=jax.random.PRNGKey(0), n_vars=D, n_particles=COUNT)
    return jax.numpy.asarray(acyclic_graphs(np.random.default_rng(0))), theta


def network(**options):
    options = {"hidden_layers": (5,), "obs_noise": 0.3, **options}
    return models.DenseNonlinearGaussian(n_vars=D, **options)


@pytest.mark.parametrize(
    "model",
    [models.LinearGaussian(n_vars=D, obs_noise=0.3), network(), network(bias=False)],
    ids=["linear", "network", "no-bias"],
)
def test_likelihood_equals_that_of_dibs(model):
    graphs, theta = posterior(model)
    random = np.random.default_rng(1)
    x, mask = random.normal(size=(7, D)), random.random((7, D)) < 0.3

    def one(g, parameters, row, targets):
        return model.log_likelihood(
            x=row[None], theta=parameters, g=g, interv_targets=targets[None]
        )

    expected = jax.vmap(jax.vmap(one, (None, None, 0, 0)), (0, 0, None, None))(
        graphs, theta, x, mask
    )
    assert np.ptp(np.asarray(expected), axis=0).max() > 5
    result = mfcd.log_likelihood(from_dibs(graphs, theta, model), x, mask)
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


def test_cyclic_graphs_are_dropped_and_the_weights_renormalised():
    graphs = acyclic_graphs(np.random.default_rng(0))
    graphs[1, [0, 1, 2], [1, 2, 0]] = 1
    theta = torch.ones(COUNT, D, D, requires_grad=True)
    with pytest.warns(mfcd.MfcdWarning, match="1 of the 4 graphs are cyclic"):
        particles = from_dibs(graphs, theta, noise_std=1, log_weights=np.log([1, 9, 2, 5]) - 900)
    np.testing.assert_allclose(particles.weights, [1 / 8, 2 / 8, 5 / 8])


def test_a_weight_that_underflows_leaves_the_other_particles():
    graphs = acyclic_graphs(np.random.default_rng(0))
    particles = from_dibs(graphs, graphs, noise_std=1, log_weights=[0, -5000, -np.inf, 0])
    assert 0 < mfcd.mutual_information(particles, [0], [3.0]).item() <= np.log(2) + 1e-6


def test_what_cannot_be_converted_is_refused():
    graphs, theta = posterior(network())
    deep = network(hidden_layers=(3, 3))
    for arguments, options, message in [
        ((graphs, theta), {}, "either"),
        ((graphs, theta, network(activation="tanh")), {}, "not 'tanh'"),
        ((*posterior(deep), deep), {}, "one hidden layer, not 2"),
        ((graphs[:2], theta, network()), {}, "first weights must have the shape"),
        ((graphs / 2, theta, network()), {}, "only 0 and 1"),
        ((np.ones((COUNT, D, D)), theta, network()), {}, "none of the 4 graphs is acyclic"),
        ((graphs, theta), {"noise_std": [1, 2]}, "one per variable"),
        ((graphs, theta, network()), {"log_weights": [0, np.nan, 0, 0]}, "log_weights"),
    ]:
        with pytest.raises(mfcd.InputError, match=message):
            from_dibs(*arguments, **options)
