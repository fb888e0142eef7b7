"""The same estimator in JAX and in PyTorch, as fast as we could make them.

Both simulate all candidates in one pass over the variables. Both then evaluate a block of outcomes
under all particles by matrix products, a variable at a time so that it all stays in cache. Their
noise is drawn, and their weights are masked and rearranged, before the clock starts.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.kernels.work import Work

_STEP = ("variable", "w1", "b1", "w2", "b2", "noise")


def _arranged(work: Work) -> dict[str, np.ndarray]:
    arrays, (count, d) = work.arrays, work.order.shape
    w1 = arrays["w1"] * arrays["adjacency"].transpose(0, 2, 1)[..., None]
    std = arrays["noise_std"]
    in_order = np.arange(count), work.order.T  # picks (step, P, ...)
    return {
        "step_variable": work.order.T,
        "step_w1": w1[in_order].swapaxes(2, 3),
        **{f"step_{name}": arrays[name][in_order] for name in ("b1", "w2", "b2")},
        "step_noise": (work.noise().transpose(0, 2, 1) * std[..., None])[in_order],
        # By variable, then unit and particle. Outcomes vary fastest, so sums add whole vectors.
        "w1": w1.transpose(1, 3, 0, 2).reshape(d, -1, d),
        "b1": arrays["b1"].transpose(1, 2, 0)[..., None],
        "w2": arrays["w2"].transpose(1, 2, 0)[..., None],
        "b2": arrays["b2"].T[..., None],
        "precision": std.T[..., None] ** -2,
        "log_std": np.log(std.T),
        "is_set": np.eye(d, dtype=bool)[work.targets],
        "values": work.values,
    }


def jax_estimator(work: Work, block: int, device: str = "cpu") -> Callable[[], np.ndarray]:
    """`block` outcomes at a time, which must divide P · S."""
    import jax
    import jax.numpy as jnp

    (count, d), samples = work.order.shape, work.samples
    owners = np.arange(count).repeat(samples).reshape(-1, block)

    @jax.jit
    def estimate(a: dict[str, Any]) -> Any:
        def draw(x: Any, step: tuple[Any, ...]) -> tuple[Any, None]:
            variable, w1, b1, w2, b2, noise = step
            hidden = jnp.maximum(w1 @ x + b1[..., None], 0)  # (P, H, C · S)
            value = b2[:, None] + jnp.tile(noise, len(a["values"]))
            for unit in range(hidden.shape[1]):
                value += hidden[:, unit] * w2[:, unit, None]
            value = jnp.where(is_set[variable], a["values"].repeat(samples), value)
            return x.at[np.arange(count), variable].set(value, unique_indices=True), None

        def score(candidate: tuple[Any, Any]) -> Any:
            outcomes, free = candidate
            weights = a["w1"], a["b1"], a["w2"], a["b2"], a["precision"] * free[:, None, None]

            def score_block(rows: tuple[Any, Any]) -> Any:
                x, owner = rows  # (d, block), (block,)

                def add_variable(total: Any, variable: tuple[Any, ...]) -> tuple[Any, None]:
                    own, w1, b1, w2, b2, precision = variable
                    z, residual = (w1 @ x).reshape(-1, count, block), own - b2
                    for unit in range(len(z)):
                        residual -= jnp.maximum(z[unit] + b1[unit], 0) * w2[unit]
                    return total + residual**2 * precision, None

                squares = jax.lax.scan(add_variable, jnp.zeros((count, block)), (x, *weights))[0]
                log_p = -0.5 * squares - (free @ a["log_std"])[:, None]
                return (log_p[owner, np.arange(block)] - jax.nn.logsumexp(log_p, 0)).sum()

            blocks = outcomes.transpose(1, 0, 2).reshape(d, -1, block).swapaxes(0, 1)
            return jax.lax.map(score_block, (blocks, owners)).sum()

        is_set = a["is_set"].T.repeat(samples, 1)  # (d, C · S)
        start = jnp.broadcast_to(is_set * a["values"].repeat(samples), (count, *is_set.shape))
        steps = [a[f"step_{name}"] for name in _STEP]
        x = jax.lax.scan(draw, start, steps)[0].reshape(count, d, -1, samples)
        candidates = x.transpose(2, 0, 1, 3), 1 - a["is_set"].astype(x.dtype)
        totals = jax.lax.map(score, candidates, batch_size=None if device == "cpu" else 32)
        return totals / (count * samples) + np.log(count)

    def run() -> np.ndarray:
        with jax.default_matmul_precision("highest"):  # on a GPU the default is not float32
            return np.asarray(estimate(arrays))

    arrays = jax.device_put(_arranged(work), jax.devices(device)[0])
    return run


def torch_estimator(
    work: Work, block: int, device: str = "cpu", compiled: bool = False
) -> Callable[[], np.ndarray]:
    """`block` outcomes at a time."""
    import torch

    (count, d), samples = work.order.shape, work.samples
    a = {
        name: torch.tensor(array, device=device).contiguous()
        for name, array in _arranged(work).items()
    }
    particles = torch.arange(count, device=device)
    owners = particles.repeat_interleave(samples).repeat(len(work.values))
    frees = (~a["is_set"].T).float().repeat_interleave(count * samples, 1)

    # Reused from block to block, because fresh memory costs page faults.
    hidden = torch.empty(len(a["w1"][0]), block, device=device)
    residual = torch.empty(count, block, device=device)
    units = hidden.split(count)
    layers = torch.cat([a["w1"], a["b1"].view(d, -1, 1)], 2).unbind()
    outer = [(-weights).unbind() for weights in a["w2"]]

    def score_block(x: Any, free: Any, owner: Any) -> Any:
        squares = 2 * a["log_std"].T @ free  # (P, block)
        inputs = torch.nn.functional.pad(x, (0, 0, 0, 1), value=1.0)
        for j in range(d):
            torch.mm(layers[j], inputs, out=hidden).relu_()
            torch.sub(x[j], a["b2"][j], out=residual)
            for unit, weight in zip(units, outer[j], strict=True):
                residual.addcmul_(unit, weight)
            squares.addcmul_(residual.square_().mul_(free[j]), a["precision"][j])
        log_p = -0.5 * squares
        return log_p.gather(0, owner[None])[0] - log_p.logsumexp(0)

    def score_large_block(x: Any, free: Any, owner: Any) -> Any:
        """All variables at once: a GPU wants few, large launches."""
        z = (a["w1"].view(-1, d) @ x).view(d, -1, count, x.shape[1])
        residual = x[:, None] - a["b2"] - ((z + a["b1"]).relu() * a["w2"]).sum(1)
        squares = (residual.square() * a["precision"] * free[:, None]).sum(0)
        log_p = -0.5 * squares - a["log_std"].T @ free
        return log_p.gather(0, owner[None])[0] - log_p.logsumexp(0)

    score = score_block if device == "cpu" and not compiled else score_large_block
    if compiled:
        score = torch.compile(score, dynamic=False)

    @torch.no_grad()
    def estimate() -> np.ndarray:
        is_set = a["is_set"].T.repeat_interleave(samples, 1)  # (d, C · S)
        values = a["values"].repeat_interleave(samples)
        x = (is_set * values).repeat(count, 1, 1)
        for variable, w1, b1, w2, b2, noise in zip(*(a[f"step_{n}"] for n in _STEP), strict=True):
            hidden = torch.baddbmm(b1[..., None], w1, x).relu_()
            value = (w2[:, None] @ hidden)[:, 0] + b2[:, None] + noise.tile(len(work.values))
            x[particles, variable] = torch.where(is_set[variable], values, value)
        x = x.view(count, d, -1, samples).permute(1, 2, 0, 3).reshape(d, -1)
        blocks = zip(x.split(block, 1), frees.split(block, 1), owners.split(block), strict=True)
        gains = torch.cat([score(*rows) for rows in blocks])
        return gains.view(len(work.values), -1).mean(1).cpu().numpy() + np.log(count)

    return estimate
