"""The kernels' entry points: validate, go to model scale, call a backend."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mfcd.core.errors import InputError
from mfcd.kernels import backends, checks, noise
from mfcd.kernels.layout import Designs, checked_designs
from mfcd.kernels.particles import Particles
from mfcd.profiling import stage

if TYPE_CHECKING:
    import torch

# Roughly, the multiply-adds on the CPU that take as long as copying a number to a GPU, as adding
# up a variable of a particle, and as whitening one.
_TRANSFER_WORK, _SUMMING_WORK, _WHITENING_WORK = 100, 1, 20
_NO_DESIGNS = Designs(
    np.zeros((0, 1), np.int32), np.zeros((0, 1), np.float32), np.zeros(0, np.int32)
)


def log_likelihood(
    particles: Particles, x: Any, intervened: Any = None, backend: str = "auto"
) -> torch.Tensor:
    """(P, n) log densities of the rows of `x` (n, d) under each particle.

    `intervened` (n, d) is true where a variable was set; its own term is then left out.
    `backend` is "auto", "cuda", "cpu", or "torch" for the readable reference.
    """
    import torch

    from mfcd.kernels import refusals

    def compute() -> torch.Tensor:
        result = _log_likelihood(particles, x, intervened, backend)
        result = refusals.refused(result, "a gradient of log_likelihood", x, intervened)
        return refusals.without_parameters(result, particles)

    if torch.compiler.is_compiling():  # which would trace the NumPy in it, and fail
        return torch.compiler.disable(compute)()
    return refusals.readable(compute())


def _log_likelihood(particles: Particles, x: Any, intervened: Any, backend: str) -> torch.Tensor:
    layout, scaling = checked(particles)._layout, particles._scaling
    rows = checks.array("x", x, ("n", layout.index.shape[2]))
    if intervened is None:
        intervened = np.zeros(rows.shape, bool)
    intervened = np.ascontiguousarray(checks.mask("intervened", intervened, rows.shape))
    checks.require("x", rows, (rows > 0) | ~scaling.log, "must be positive on a log scale")
    scaled = scaling.to_model(rows)
    checks.require(
        "x", rows, np.abs(scaled) < 1e18, "must be near enough the particles for float32"
    )
    backends.check(backend)
    arguments = layout, np.ascontiguousarray(scaled, np.float32), intervened
    work = len(rows) * int(layout.multiply_adds[-1])
    with stage("kernel", operations=work):
        # Copying the rows to a GPU and the results back takes part of what it saves.
        gain = work - _TRANSFER_WORK * len(rows) * (len(particles) + rows.shape[1])
        result = backends.run(backend, gain, lambda each: each.log_likelihood(*arguments))
    result += np.log(scaling.slope(rows)).sum(axis=1, where=~intervened)
    return _tensor(result, like=x)


def mutual_information(
    particles: Particles,
    targets: Any,
    values: Any,
    samples: int = 16,
    seed: int = 0,
    backend: str = "auto",
) -> torch.Tensor:
    """(C,) nats that setting variable `targets[c]` to `values[c]` should tell about the particle.

    Draws `samples` outcomes x from each particle and averages log p(x | own particle) −
    log mean_q p(x | q), so the result never exceeds log P. Candidates share their noise.
    To set several variables at once, pass (C, K) arrays and pad `targets` with -1.
    The result is differentiable in `values`.
    """
    import torch

    from mfcd.kernels import operators, refusals

    call = samples, seed, backend
    if isinstance(values, torch.Tensor) or torch.compiler.is_compiling():
        result = operators.mutual_information(checked(particles)._key, targets, values, *call)
    else:
        result = _tensor(targeted_information(checked(particles), targets, values, *call), values)
    result = refusals.refused(result, "a gradient in targets", targets)
    return refusals.readable(refusals.without_parameters(result, particles))


def batch_information(
    particles: Particles,
    mask: Any,
    values: Any,
    samples: int = 16,
    seed: int = 0,
    backend: str = "auto",
) -> torch.Tensor:
    """(C,) nats that each of C batches of B experiments should tell about the particle.

    `mask` and `values` are (C, B, d). A variable is mask · value + (1 − mask) · mechanism, and its
    term in the likelihood is weighed by 1 − mask, so a mask of 1 sets it. The result is
    differentiable in both.
    """
    from mfcd.kernels import operators, refusals

    key = checked(particles)._key
    result = operators.batch_information(key, mask, values, samples, seed, backend)
    return refusals.without_parameters(result, particles)


def targeted_information(
    particles: Particles, targets: Any, values: Any, samples: int, seed: int, backend: str
) -> np.ndarray:
    """`mutual_information` as an array."""
    levels, _, d = particles._layout.index.shape
    indices = checks.array("targets", targets, ("C",), ("C", "K"))
    settings = checks.array("values", values, indices.shape, finite=False)
    if indices.dtype == bool:
        raise InputError("targets must be indices of variables, not a mask")
    known = checks.among(indices, 0 if indices.ndim == 1 else -1, d)
    checks.require("targets", indices, known, f"must be indices from 0 to {d - 1}")
    settings, columns = np.where(indices < 0, 1, settings), indices.astype(np.intp)
    checks.require("values", settings, np.isfinite(settings), "must be finite")
    allowed = (settings > 0) | ~particles._scaling.log[columns]
    checks.require("values", settings, allowed, "must be positive on a log scale")
    scaled = particles._scaling.to_model(settings, columns)
    if indices.ndim == 1:
        columns, scaled = columns[:, None], scaled[:, None]
    designs = Designs(columns, scaled, np.full(len(columns), levels - 1))
    return information(particles, designs, samples=samples, seed=seed, backend=backend)


def information(
    particles: Particles,
    designs: Designs,
    *,
    given: Designs | None = None,
    samples: int,
    seed: int,
    repeats: int = 1,
    backend: str = "auto",
) -> np.ndarray:
    """(C,) the joint information of all of `given` and each design, about the particle's group.

    An experiment yields `repeats` outcomes, and its noise depends on its position in the batch, so
    a design scores the same whether it is last in `given` or the candidate. Being an estimate, a
    result near zero may fall below it.
    """
    layout = particles._layout
    designs = checked_designs(designs, layout)
    given = checked_designs(given, layout) if given else _NO_DESIGNS
    samples, seed = backends.draws(samples, seed)
    repeats = checks.whole("repeats", repeats, 1, noise.MAX_REPEATS)
    checks.whole("the number of experiments in a batch", len(given) + 1, 1, noise.MAX_SLOTS - 1)
    backends.check(backend)
    if not designs:
        return np.zeros(0)
    outcomes, arguments = len(particles) * samples * repeats, (samples, seed, repeats)
    work = outcomes * int(layout.multiply_adds[designs.level].sum())
    with stage("kernel", operations=work):
        # Beyond its families, each particle has their terms to add up, or to whiten.
        additions = np.where(layout.reading_std.any(axis=1), _WHITENING_WORK, _SUMMING_WORK)
        work += outcomes * layout.index[0].size * additions[designs.level].sum()
        result = backends.run(
            backend, work, lambda each: each.information(layout, designs, given, *arguments)
        )
    checks.no_overflow(result)
    return np.minimum(result, particles._ceiling())  # only rounding can exceed it


def checked(particles: object) -> Particles:
    if not isinstance(particles, Particles):
        raise InputError(f"particles must be mfcd.Particles, not {type(particles).__name__}")
    return particles


def _tensor(result: np.ndarray, like: Any) -> torch.Tensor:
    import torch

    device = like.device if isinstance(like, torch.Tensor) else None
    return torch.as_tensor(result, dtype=torch.float32, device=device)
