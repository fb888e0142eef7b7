"""The value and gradient of `batch_information` in JAX, as fast as we could make them.

It is laid out as peers.py is. `jax.value_and_grad` is taken block by block, so that what the
backward pass needs stays in cache, and is then pulled back through the simulation.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.kernels import peers
from bench.kernels.work import SEED, Work
from mfcd.kernels import noise


def jax_gradient(
    work: Work, design: np.ndarray, block: int, recompute: bool, together: int | None = None
) -> Callable[[], list[np.ndarray]]:
    """For the mask and values in `design` (2, C, B, d), on `block` outcomes at a time.

    With `recompute`, the backward pass evaluates the networks again instead of storing them. With
    `together`, it runs on a GPU, that many candidates and all variables at a time.
    """
    import jax
    import jax.numpy as jnp

    (count, d), samples, size = work.order.shape, work.samples, design.shape[2]
    owners = np.arange(count).repeat(samples).reshape(-1, block)
    remember = jax.checkpoint if recompute else lambda function: function

    def simulate(a: dict[str, Any], mask: Any, values: Any) -> Any:
        """(P, d, C · B · S)"""

        def draw(x: Any, step: tuple[Any, ...]) -> tuple[Any, None]:
            variable, w1, b1, w2, b2, noises = step
            hidden = jax.nn.relu(w1 @ x + b1[..., None])
            value = b2[:, None] + jnp.tile(noises, len(mask))
            for unit, outer in zip(jnp.unstack(hidden, axis=1), w2.T, strict=True):
                value += unit * outer[:, None]
            value = pushed[variable] + free[variable] * value
            return x.at[np.arange(count), variable].set(value, unique_indices=True), None

        free, pushed = (z.reshape(-1, d).T.repeat(samples, 1) for z in (1 - mask, mask * values))
        steps = [a[f"step_{name}"] for name in peers._STEP]
        return jax.lax.scan(draw, jnp.zeros((count, *free.shape)), steps)[0]

    def gain(a: dict[str, Any], x: Any, mask: Any, owner: Any) -> Any:
        """Of outcomes x (d, B · block)."""

        @remember
        def squares(x: Any, own: Any, w1: Any, b1: Any, w2: Any, b2: Any, weight: Any) -> Any:
            residual, inputs = own - b2, (w1 @ x).reshape(-1, count, size * block)
            # Indexing the units instead would make the backward pass nearly twice as slow.
            for z, bias, outer in zip(jnp.unstack(inputs), b1, w2, strict=True):
                residual -= jax.nn.relu(z + bias) * outer
            return residual**2 * weight

        def add_variable(total: Any, variable: tuple[Any, ...]) -> tuple[Any, None]:
            *layers, precision, own_free = variable
            return total + squares(x, *layers, precision * own_free.repeat(block)), None

        free, layers = 1 - mask.T, (x, a["w1"], a["b1"], a["w2"], a["b2"])
        if together:
            weight = a["precision"] * free.repeat(block, 1)[:, None]
            total = jax.vmap(squares, (None, *[0] * 6))(x, *layers, weight).sum(0)
        else:
            start = jnp.zeros((count, size * block))
            total = jax.lax.scan(add_variable, start, (*layers, a["precision"], free))[0]
        total = total.reshape(count, size, block).sum(1)
        log_p = -0.5 * total - (free.sum(1) @ a["log_std"])[:, None]
        own = jnp.where(np.arange(count)[:, None] == owner, log_p, 0).sum(0)
        return (own - jax.nn.logsumexp(log_p, 0)).sum() / (count * samples)

    @jax.jit
    def estimate(a: dict[str, Any], mask: Any, values: Any) -> Any:
        def blocks(mask: Any, values: Any) -> Any:
            x = simulate(a, mask, values).reshape(count, d, -1, size, samples)
            x = x.transpose(2, 1, 3, 0, 4).reshape(-1, d, size, len(owners), block)
            return x.transpose(0, 3, 1, 2, 4).reshape(-1, len(owners), d, size * block)

        def score(candidate: tuple[Any, Any]) -> Any:
            x, mask = candidate
            both = jax.value_and_grad(gain, (1, 2))
            return jax.lax.map(lambda rows: both(a, rows[0], mask, rows[1]), (x, owners))

        x, pull_back = jax.vjp(blocks, mask, values)
        gains, (by_x, direct) = jax.lax.map(score, (x, mask), batch_size=together)
        by_mask, by_values = pull_back(by_x)
        return gains.sum(1) + np.log(count), by_mask + direct.sum(1), by_values

    def run() -> list[np.ndarray]:
        with jax.default_matmul_precision("highest"):  # on a GPU the default is not float32
            return list(map(np.asarray, estimate(*arguments)))

    draws = np.concatenate([noise.normals(SEED, (count, samples, d), b)[0] for b in range(size)], 1)
    draws = draws.transpose(0, 2, 1) * work.arrays["noise_std"][..., None]
    step_noise = draws[np.arange(count), work.order.T].astype(np.float32)
    arrays = peers._arranged(work) | {"step_noise": step_noise}
    arguments = jax.device_put((arrays, *design), jax.devices("gpu" if together else "cpu")[0])
    return run
