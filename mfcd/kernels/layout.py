"""Particles and designs as flat arrays in model scale. csrc/common/layout.h is the twin."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mfcd import _native
from mfcd.core.errors import InputError
from mfcd.core.graphs import depth_orders
from mfcd.kernels import checks, noise

SMOOTH, RELU = 0, 1
UNMEASURED_STD = 1e3
FAMILY = np.dtype(
    [
        ("activation", np.int32),
        ("parent_count", np.int32),
        ("unit_count", np.int32),
        ("noise_std", np.float32),
        ("parents", np.int64),
        ("units", np.int64),
        ("coefficients", np.int64),
        ("spread", np.int64),
    ]
)
# A variance and its inverse must both be normal float32 numbers.
_NOISE_RANGE = (1e-18, 1e18)


@dataclass(frozen=True, eq=False)
class Layout:
    """P particles of d variables at M levels, as indices into a table of F families.

    Immutable and hashed by identity, so a backend may keep what it derives in a WeakKeyDictionary.
    """

    families: np.ndarray  # (F,) FAMILY
    parents: np.ndarray  # flat int32
    numbers: np.ndarray  # flat float32
    index: np.ndarray  # (M, P, d) int32
    order: np.ndarray  # (M, P, d) int32, parents before children
    weights: np.ndarray  # (P,) float64, positive, summing to one
    reading_std: np.ndarray  # (M, d) float32
    group_size: int

    @cached_property
    def probes(self) -> np.ndarray:
        return noise.probes(self.index.shape[2])

    @cached_property
    def multiply_adds(self) -> np.ndarray:
        """(M,) the work of evaluating one outcome under each level's distinct families."""
        k, units = (self.families[name].astype(np.int64) for name in ("parent_count", "unit_count"))
        width = 1 + k + units
        work = k * units + units + 2 + k * (self.families["activation"] == SMOOTH)
        work += width * (width + 1) // 2 * (self.families["spread"] >= 0)
        return np.array([work[np.unique(level)].sum() for level in self.index])


@dataclass(frozen=True, eq=False)
class Designs:
    """C experiments, each of which sets up to K variables."""

    targets: np.ndarray  # (C, K) int32, padded with -1
    values: np.ndarray  # (C, K) float32, in model scale
    level: np.ndarray  # (C,) int32

    def __len__(self) -> int:
        return len(self.level)

    def __getitem__(self, rows: slice | np.ndarray) -> Designs:
        return Designs(self.targets[rows], self.values[rows], self.level[rows])


def checked_designs(designs: Designs, layout: Layout) -> Designs:
    """`designs` as the kernels need them: in range, contiguous, and of the stated types."""
    levels, _, d = layout.index.shape
    targets = checks.array("targets", designs.targets, ("C", "K"))
    values = checks.array("values", designs.values, targets.shape, finite=False)
    level = checks.array("level", designs.level, targets.shape[:1])
    checks.require("targets", targets, checks.among(targets, -1, d), f"must be indices below {d}")
    checks.require(
        "level", level, checks.among(level, 0, levels), f"must be indices below {levels}"
    )
    values = np.where(targets >= 0, values, 0)
    checks.require("values", values, np.abs(values) < _NOISE_RANGE[1], "must fit float32")
    if targets.shape[1] > 1:
        ordered = np.sort(targets, axis=1)
        twice = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)
        checks.require("targets", targets, ~twice.any(axis=1), "must set a variable only once")
    return Designs(
        np.ascontiguousarray(targets, np.int32),
        np.ascontiguousarray(values, np.float32),
        np.ascontiguousarray(level, np.int32),
    )


def starts(counts: np.ndarray) -> np.ndarray:
    """Where each of consecutive runs of these lengths begins."""
    return np.cumsum(counts, dtype=np.int64) - counts


def runs(first: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ranges from each of `first`, of lengths `counts`, one after another."""
    return np.repeat(first - starts(counts), counts) + np.arange(counts.sum())


def pack(
    activation: int | np.ndarray,
    parent_count: np.ndarray,
    unit_count: np.ndarray,
    units: np.ndarray,
    coefficients: np.ndarray,
    noise_std: np.ndarray,
    spread: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The `families` and `numbers` of a layout, from flat arrays that run family by family."""
    k, hidden = parent_count.astype(np.int64), unit_count.astype(np.int64)
    width = 1 + k + hidden
    parts = [
        checks.array("units", units, (int((hidden * (1 + k)).sum()),)),
        checks.array("coefficients", coefficients, (int(width.sum()),)),
    ]
    low, high = _NOISE_RANGE
    in_range = (noise_std > low) & (noise_std < high)
    checks.require("noise_std", noise_std, in_range, "must be positive and, scaled, fit float32")
    families = np.empty(len(k), FAMILY)
    families["activation"], families["noise_std"] = activation, noise_std
    families["parent_count"], families["unit_count"] = k, hidden
    families["parents"] = starts(k)
    families["units"] = starts(hidden * (1 + k))
    families["coefficients"] = len(units) + starts(width)
    families["spread"] = -1
    if spread is not None:
        parts.append(checks.array("spread", spread, (int((width**2).sum()),)))
        present = np.logical_or.reduceat(parts[-1] != 0, starts(width**2))
        families["spread"][present] = len(units) + len(coefficients) + starts(width**2)[present]
    with np.errstate(over="ignore"):
        numbers = np.concatenate(parts, dtype=np.float32)
    if not np.isfinite(numbers).all():
        raise InputError("the particles' weights are too large for float32, beside their noise")
    return families, numbers


def assemble(
    families: np.ndarray,
    parents: np.ndarray,
    numbers: np.ndarray,
    index: np.ndarray,
    reading_std: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    group_size: int = 1,
) -> Layout:
    """A validated layout."""
    index = checks.array("index", index, ("M", "P", "d"))
    levels, count, d = index.shape
    if not index.size:
        raise InputError("there must be at least one particle and one variable")
    checks.require("index", index, (index >= 0) & (index < len(families)), "must name a family")
    parents = checks.array("parents", parents, (int(families["parent_count"].sum()),))
    checks.require("parents", parents, (parents >= 0) & (parents < d), "must name a variable")
    if count % checks.whole("group_size", group_size, 1, count):
        raise InputError(f"group_size {group_size} does not divide the {count} particles")
    if reading_std is None:
        reading_std = np.zeros((levels, d))
    reading_std = checks.array("reading_std", reading_std, (levels, d), finite=False)
    checks.require("reading_std", reading_std, reading_std >= 0, "must be zero or more")
    index, parents = np.array(index, np.int32, order="C"), parents.astype(np.int32)
    order = _native.cpu.depth_orders(families.view(np.uint8), parents, index)
    if order is None:  # This one names the cycle.
        order = depth_orders(*edges(families, parents, index), index.shape)
    reading_std = np.array(reading_std, np.float32, order="C")
    weights = _normalised(weights, count)
    return Layout(families, parents, numbers, index, order, weights, reading_std, int(group_size))


def edges(
    families: np.ndarray, parents: np.ndarray, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cause and the effect of every edge, as positions in the flattened `index`."""
    counts = families["parent_count"][index.ravel()]
    effect = np.repeat(np.arange(index.size), counts)
    cause = parents[runs(families["parents"][index.ravel()], counts)]
    return effect - effect % index.shape[-1] + cause, effect


def _normalised(weights: np.ndarray | None, count: int) -> np.ndarray:
    if weights is None:
        return np.full(count, 1 / count)
    weights = checks.array("particle_weights", weights, (count,)).astype(np.float64)
    checks.require("particle_weights", weights, weights >= 0, "must be zero or more")
    if not weights.any():
        raise InputError("particle_weights must not all be zero")
    weights /= weights.max()
    # The floor gives a weight of zero a finite logarithm.
    return np.maximum(weights / weights.sum(), np.finfo(np.float64).tiny)
