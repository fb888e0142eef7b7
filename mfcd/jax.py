"""`batch_information` for JAX, which mfcd does not install. The kernels run in a host callback."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from mfcd.core.errors import InputError
from mfcd.kernels import backends, batch, checks
from mfcd.kernels.estimates import checked
from mfcd.kernels.particles import Particles

__all__ = ["batch_information"]


def batch_information(
    particles: Particles,
    mask: Any,
    values: Any,
    samples: int = 16,
    seed: Any = 0,
    backend: str = "auto",
) -> jax.Array:
    """`mfcd.batch_information`, under `jit`, `grad` and `vmap`.

    `mask`, `values` and `seed` may be traced. The other arguments must be static.
    """
    d = checked(particles)._layout.index.shape[2]
    mask, values = _as_array("mask", mask), _as_array("values", values)
    checks.shape("mask", mask.shape, ("C", "B", d))
    checks.shape("values", values.shape, mask.shape)
    if isinstance(seed, jax.Array) and jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
        raise InputError("seed must be a whole number, such as jax.random.bits(key), not a key")
    traced = isinstance(seed, jax.Array) and seed.shape == () and seed.dtype.kind in "iu"
    samples, fixed_seed = backends.draws(samples, 0 if traced else seed)
    backends.check(backend)

    def score(wanted: tuple[bool, bool], mask: Any, values: Any, seed: Any) -> list[np.ndarray]:
        """Under vmap every argument has the same leading axes. Equal seeds share a call."""
        shapes = _shapes(np.shape(mask), wanted)
        seeds = np.ravel(seed).repeat(np.shape(mask)[-3])
        mask, values = (np.reshape(each, (len(seeds), *each.shape[-2:])) for each in (mask, values))
        results = [np.empty(shape, np.float32) for shape in _shapes(mask.shape, wanted)]
        for each in np.unique(seeds):
            rows, own = seeds == each, int(each) if traced else fixed_seed
            value, *gradients = batch.evaluate(
                particles, mask[rows], values[rows], samples, own, backend, *wanted
            )
            for result, part in zip(results, [value, *filter(np.size, gradients)], strict=True):
                result[rows] = part
        return list(map(np.reshape, results, shapes))

    @partial(jax.custom_jvp, nondiff_argnums=(0,))
    def call(wanted: tuple[bool, bool], *arrays: Any) -> list[jax.Array]:
        if not any(isinstance(each, jax.core.Tracer) for each in arrays):
            # A callback would wrap an InputError in one of JAX's own.
            return list(map(jnp.asarray, score(wanted, *map(np.asarray, arrays))))
        shapes = [jax.ShapeDtypeStruct(each, np.float32) for each in _shapes(mask.shape, wanted)]
        return jax.pure_callback(
            lambda *arrays: score(wanted, *map(np.asarray, arrays)),
            shapes,
            *arrays,
            vmap_method="broadcast_all",
        )

    @partial(call.defjvp, symbolic_zeros=True)
    def derivative(had: tuple[bool, bool], arrays: Any, tangents: Any) -> tuple[Any, Any]:
        if any(had):
            raise InputError("mfcd does not offer second derivatives")
        wanted = tuple(not isinstance(each, SymbolicZero) for each in tangents[:2])
        value, *gradients = call(wanted, *arrays)
        moving = [each for each, want in zip(tangents, wanted, strict=False) if want]
        change = jnp.zeros_like(value)
        for gradient, tangent in zip(gradients, moving, strict=True):
            change += (gradient * tangent).sum((1, 2)).astype(np.float32)
        return [value], [change]

    return call((False, False), mask, values, seed if traced else np.int32(0))[0]


def _as_array(name: str, array: Any) -> Any:
    if any(isinstance(each, jax.Array) for each in jax.tree.leaves(array)):
        return jnp.asarray(array)
    return checks.numbers(name, array)


def _shapes(shape: tuple[int, ...], wanted: tuple[bool, bool]) -> list[tuple[int, ...]]:
    """Of the information, and of each gradient that is wanted."""
    return [shape[:-2], *[shape] * sum(wanted)]
