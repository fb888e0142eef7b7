"""From the dense arrays that users hold to sparse families in model scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mfcd.core.errors import InputError
from mfcd.core.graphs import depth_orders
from mfcd.kernels import checks, layout

_TYPICAL = 8  # particles that decide where the model scale is centred


@dataclass(frozen=True, eq=False)
class Table:
    """P · d families in the user's units, particle by particle. Linear ones have no `outer`."""

    family: np.ndarray  # (E,) increasing: particle · d + effect, for each edge
    cause: np.ndarray  # (E,)
    slope: np.ndarray  # (E, H); H = 1 if linear
    offset: np.ndarray  # (P, d, H)
    outer: np.ndarray | None  # (P, d, 1 + H): the output's bias, then the units' weights
    noise_std: np.ndarray  # (P, d)

    def frame(self) -> tuple[np.ndarray, np.ndarray]:
        """A centre and a scale per variable: where particles settle without noise, and that noise.

        Working in this frame keeps small noise on a large value visible in float32.
        """
        x = np.zeros_like(self.noise_std[:_TYPICAL])
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(x.shape[1]):
                previous, inner = x, self.inner(x)
                if self.outer is None:
                    x = inner[..., 0]
                else:
                    outer = self.outer[: len(x)]
                    x = outer[..., 0] + (outer[..., 1:] * np.maximum(inner, 0)).sum(axis=2)
                if np.array_equal(x, previous):
                    break
        center, scale = np.median(x, axis=0), np.exp(np.log(self.noise_std).mean(axis=0))
        # The floor keeps center + scale apart from center; a power of two rescales exactly.
        return center, np.exp2(np.round(np.log2(np.maximum(scale, 1e-6 * np.abs(center)))))

    def inner(self, x: np.ndarray) -> np.ndarray:
        """(p, d, H) the units' inputs for the first p particles, each at its own row of `x`."""
        edges = slice(np.searchsorted(self.family, x.size))
        family = self.family[edges]
        inner = self.offset[: len(x)].reshape(x.size, -1).copy()
        np.add.at(
            inner, family, self.slope[edges] * x[family // x.shape[1], self.cause[edges], None]
        )
        return inner.reshape(*x.shape, -1)


def linear(weights: Any, noise_std: Any, bias: Any) -> Table:
    weights = checks.array("weights", weights, ("P", "d", "d"))
    shape = count, d = weights.shape[:2]
    noise_std = _noise(noise_std, shape)
    bias = np.zeros(shape) if bias is None else checks.array("bias", bias, shape)
    particle, effect, cause = _edges(weights)
    slope = weights[particle, cause, effect, None].astype(np.float64)
    offset = bias[..., None].astype(np.float64)
    return Table(particle * d + effect, cause, slope, offset, None, noise_std)


def mlp(adjacency: Any, w1: Any, b1: Any, w2: Any, b2: Any, noise_std: Any) -> Table:
    adjacency = checks.mask("adjacency", adjacency, ("P", "d", "d"))
    shape = count, d = adjacency.shape[:2]
    noise_std = _noise(noise_std, shape)
    w1 = checks.array("w1", w1, (count, d, d, "H"))
    if not w1.size:
        raise InputError("w1 must have at least one hidden unit")
    b1 = checks.array("b1", b1, (count, d, w1.shape[3])).astype(np.float64)
    w2 = checks.array("w2", w2, b1.shape)
    outer = np.concatenate([checks.array("b2", b2, shape)[..., None], w2], 2, dtype=np.float64)
    particle, effect, cause = _edges(adjacency)
    slope = w1[particle, effect, cause].astype(np.float64)
    return Table(particle * d + effect, cause, slope, b1, outer, noise_std)


def pack(
    levels: Sequence[Table], center: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A layout's families, parents, numbers and index, for (x − center) / scale."""
    columns = zip(*(_columns(table, center, scale) for table in levels), strict=True)
    activation, k, hidden, units, coefficients, noise_std = map(np.concatenate, columns)
    families, numbers = layout.pack(activation, k, hidden, units, coefficients, noise_std, None)
    index = np.arange(len(families)).reshape(len(levels), -1, len(center))
    return families, np.concatenate([table.cause for table in levels]), numbers, index


def _columns(table: Table, center: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, ...]:
    """The arguments of `layout.pack` for one table."""
    count, d, hidden = table.offset.shape
    k = np.bincount(table.family, minlength=count * d)
    noise_std = (table.noise_std / scale).ravel()
    offset = table.inner(np.broadcast_to(center, (count, d)))
    slope = table.slope * scale[table.cause, None]
    if table.outer is None:
        intercept = ((offset[..., 0] - center) / scale).ravel()
        coefficients = np.insert(slope[:, 0] / scale[table.family % d], layout.starts(k), intercept)
        return np.full_like(k, layout.SMOOTH), k, 0 * k, np.zeros(0), coefficients, noise_std

    # A family's rows [offset, slopes] are (1 + k, H), and its block of units is their transpose.
    rows = np.insert(slope, layout.starts(k), offset.reshape(-1, hidden), axis=0)
    first = layout.runs(hidden * layout.starts(1 + k), 1 + k)
    units = np.empty(rows.size, np.float32)
    units[first[:, None] + np.repeat(1 + k, 1 + k)[:, None] * np.arange(hidden)] = rows
    outer = table.outer / scale[:, None]
    outer[..., 0] -= center / scale
    coefficients = np.insert(outer.ravel(), table.family * (1 + hidden) + 1, 0.0)
    return np.full_like(k, layout.RELU), k, np.full_like(k, hidden), units, coefficients, noise_std


def _noise(noise_std: Any, shape: tuple[int, ...]) -> np.ndarray:
    if 0 in shape:
        raise InputError("there must be at least one particle and one variable")
    noise_std = checks.array("noise_std", noise_std, shape).astype(np.float64)
    checks.require("noise_std", noise_std, noise_std > 0, "must be positive")
    return noise_std


def _edges(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The particle, effect and cause of each edge, sorted in that order. Refuses cycles."""
    count, d, _ = matrices.shape
    particle, effect, cause = np.nonzero(matrices.transpose(0, 2, 1))
    depth_orders(particle * d + cause, particle * d + effect, (count, d))
    return particle, effect, cause
