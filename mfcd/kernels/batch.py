"""The information of batches with relaxed masks, and its gradients, as NumPy arrays in the user's
units. torch's operators and mfcd.jax are built on this.

Its backends are the modules `batch_*`, each with one function that works in model scale:

    information(layout, mask, values, samples, seed, differentiate) -> (C,), (2, C, B, d) or empty
"""

from typing import Any, NamedTuple

import numpy as np

from mfcd.core.errors import InputError
from mfcd.kernels import backends, checks, noise
from mfcd.kernels.particles import Particles
from mfcd.profiling import stage

_LARGEST = 1e18  # in model scale; its square must fit float32
_GRADIENT_WORK = 2  # times that of the value


class Scored(NamedTuple):
    information: np.ndarray  # (C,)
    by_mask: np.ndarray  # (C, B, d), or empty if it was not asked for
    by_values: np.ndarray


def evaluate(
    particles: Particles,
    mask: Any,
    values: Any,
    samples: int,
    seed: int,
    backend: str,
    by_mask: bool = False,
    by_values: bool = False,
) -> Scored:
    layout, scaling = particles._layout, particles._scaling
    _, count, d = layout.index.shape
    mask = checks.array("mask", mask, ("C", "B", d))
    values = checks.array("values", values, mask.shape, finite=False)
    checks.whole("the number of experiments in a batch", mask.shape[1], 1, noise.MAX_SLOTS - 1)
    draws = backends.draws(samples, seed)
    backends.check(backend)
    if (
        layout.group_size > 1
        or layout.reading_std[-1].any()
        or layout.families["spread"].max() >= 0
    ):
        raise InputError(
            "batches and gradients are not offered for particles with groups, reading noise or "
            "uncertain coefficients"
        )
    checks.require("mask", mask, (mask >= 0) & (mask <= 1), "must lie between 0 and 1")
    # Where the mask is 0, a value matters only to the mask's gradient.
    used = (mask > 0) | by_mask
    values = np.where(used, values, 1.0)
    checks.require("values", values, np.isfinite(values), "must be finite")
    checks.require("values", values, (values > 0) | ~scaling.log, "must be positive on a log scale")
    scaled = np.where(used, scaling.to_model(values), 0)
    checks.require("values", values, np.abs(scaled) < _LARGEST, "must fit float32")

    if not len(mask):
        return Scored(
            np.zeros(0), *(np.zeros(mask.shape if on else 0) for on in (by_mask, by_values))
        )

    differentiate = by_mask or by_values
    arrays = [np.ascontiguousarray(each, np.float32) for each in (mask, scaled)]
    work = mask.size // d * count * draws[0] * int(layout.multiply_adds[-1])
    work *= _GRADIENT_WORK if differentiate else 1
    with stage("kernel", operations=work):
        information, gradients = backends.run(
            backend,
            work,
            lambda each: each.information(layout, *arrays, *draws, differentiate),
            prefix="batch_",
        )
    result = Scored(
        np.minimum(information, particles._ceiling()),  # only rounding can exceed it
        gradients[0] if by_mask else np.zeros(0),
        gradients[1] * scaling.slope(values) if by_values else np.zeros(0),
    )
    for part in (information, *result[1:]):
        checks.no_overflow(part)
    return result
