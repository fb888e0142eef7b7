"""CBED's soft strategy on a stand-in for its nonlinear DiBS model, beside a dense grid of values.

python examples/cbed_batches.py
"""

from types import SimpleNamespace

import numpy as np

from mfcd.cbed import SoftCBEDStrategy
from mfcd.cbed.strategies import Constant

NODES, PARTICLES, WIDTH = 8, 20, 5
ARGS = SimpleNamespace(  # CBED's defaults, but for the sizes
    num_nodes=NODES,
    batch_size=4,
    num_samples=100,
    value_strategy="gp-ucb",
    node_range=(-10, 10),
    num_intervention_values=5,
    exploration_steps=3,
    bald_temperature=2.0,
)


def stand_in(seed):
    """Similar networks on similar graphs, under the names that CBED's model gives them."""
    random = np.random.default_rng(seed)

    def similar(*shape):
        return random.normal(size=shape) + 0.03 * random.normal(size=(PARTICLES, *shape))

    shared = random.random((NODES, NODES)) < 0.35
    dags = np.triu(shared ^ (random.random((PARTICLES, NODES, NODES)) < 0.01), 1)
    hidden = 0.3 * similar(NODES, NODES, WIDTH), similar(NODES, WIDTH)
    theta = [hidden, (), (0.5 * similar(NODES, WIDTH, 1), similar(NODES, 1))]
    return SimpleNamespace(
        dags=dags,
        posterior=(dags, theta, np.zeros(PARTICLES)),
        inference_model=SimpleNamespace(obs_noise=[0.5] * NODES),
    )


def picks(model):
    """Each pick's node, value and nats, and the most nats of 201 values for that node."""
    strategy = SoftCBEDStrategy(model, None, ARGS)
    grid = list(map(Constant, np.linspace(*ARGS.node_range, 201)))
    for node, samplers in strategy.acquire(range(NODES), 0).items():
        for sampler in samplers:
            nats, _ = strategy._score_for_value([node] * (1 + len(grid)), [sampler, *grid])
            yield node, sampler.value, nats[0], nats[1:].max()


if __name__ == "__main__":
    for pick in picks(stand_in(seed=0)):
        print("set node {} to {:g}: {:.3f} nats; the grid's best has {:.3f}".format(*pick))
