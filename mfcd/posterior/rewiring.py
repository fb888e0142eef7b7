"""Particles with their columns moved, and with mechanisms that are the same in every particle."""

from dataclasses import dataclass, field

import numpy as np

from mfcd.core.scaling import Scaling
from mfcd.kernels import Particles, layout

# The kernels need some noise in every mechanism. This much, on the model's scale, moves no child.
STILL = 1e-4


@dataclass(frozen=True)
class Fixed:
    """A mechanism without noise: constant + Σ weight · max(parent − knot, 0)."""

    constant: float
    parent: int | None = None
    ramps: dict[float, float] = field(default_factory=dict)  # knot: weight


def rewired(
    particles: Particles, place: np.ndarray, fixed: dict[int, Fixed], scaling: Scaling
) -> Particles:
    """Column c moves to `place[c]`, and the `fixed` columns, new or not, get these mechanisms.

    `scaling` is that of the new columns. Any columns after those of `place` stay the last.
    """
    old = particles._layout
    levels, count, width = old.index.shape
    d, extra = len(scaling.log), np.arange(len(place), width)
    place = np.append(place, d + np.arange(len(extra)))
    index = np.zeros((levels, count, d + len(extra)), np.int32)
    reading_std = np.zeros((levels, d + len(extra)))
    index[:, :, place], reading_std[:, place] = old.index, old.reading_std
    index[:, :, list(fixed)] = len(old.families) + np.arange(len(fixed))
    reading_std[:, list(fixed)] = 0

    families, parents, numbers = _pack(list(fixed.values()))
    families["parents"] += len(old.parents)
    for name in ("units", "coefficients"):
        families[name] += len(old.numbers)
    arrays = layout.assemble(
        np.concatenate([old.families, families]),
        np.concatenate([place[old.parents], parents]),
        np.concatenate([old.numbers, numbers]),
        index,
        reading_std,
        old.weights,
        old.group_size,
    )
    return Particles(arrays, joined(scaling, rows_of(particles._scaling, extra)))


def _pack(mechanisms: list[Fixed]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    parents = [[] if each.parent is None else [each.parent] for each in mechanisms]
    units, coefficients = [], []
    for each, own in zip(mechanisms, parents, strict=True):
        units += [number for knot in each.ramps for number in (-knot, 1.0)]
        coefficients += [each.constant, *[0.0] * len(own), *each.ramps.values()]
    families, numbers = layout.pack(
        np.array([layout.RELU if each.ramps else layout.SMOOTH for each in mechanisms]),
        np.array(list(map(len, parents))),
        np.array([len(each.ramps) for each in mechanisms]),
        np.array(units, float),
        np.array(coefficients, float),
        np.full(len(mechanisms), STILL),
        None,
    )
    return families, np.array([v for own in parents for v in own], np.intp), numbers


def rows_of(scaling: Scaling, rows: np.ndarray) -> Scaling:
    """The maps of some variables. The row −1 is a map that changes nothing."""
    same = np.arange(scaling.knots.shape[1], dtype=float)
    return Scaling(
        np.append(scaling.log, False)[rows],
        np.vstack([scaling.knots, same])[rows],
        np.vstack([scaling.images, same])[rows],
    )


def joined(first: Scaling, second: Scaling) -> Scaling:
    """The maps of both, one after the other."""
    width = max(first.knots.shape[1], second.knots.shape[1])

    def widened(points: np.ndarray) -> np.ndarray:  # along the last piece
        steps = np.arange(1, width - points.shape[1] + 1)
        return np.hstack([points, points[:, -1:] + np.diff(points[:, -2:]) * steps])

    return Scaling(
        np.append(first.log, second.log),
        np.vstack([widened(first.knots), widened(second.knots)]),
        np.vstack([widened(first.images), widened(second.images)]),
    )
