"""GP-UCB (Srinivas et al., 2010) over the value, for many arms at once.

An arm is one kind of experiment, such as a (variable, fidelity) pair, with a grid of values and a
Gaussian process of its own. Each round scores the promising arms' next values in one call.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mfcd.profiling import stage

Score = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (arms, grid columns) -> scores >= 0

LENGTH_SCALE = 0.3  # of the range
# An arm's prior standard deviation, as a share of its best score. With EXPLORATION it says that an
# arm may be 2.5 times as good between its ends as at them.
AMPLITUDE = 0.75
EXPLORATION = 2.0
TOLERANCE = 0.02  # a value is tried only if it might beat the best by this share
ARMS_PER_ROUND = 8
# Candidates share their random numbers, so scores are smooth and need next to no noise term.
JITTER = 1e-6
SMALLEST_AMPLITUDE = 1e-9  # keeps searching while every score so far is zero


@dataclass(frozen=True)
class Optima:
    """What a search found."""

    winner: int  # the arm with the largest score × worth
    column: np.ndarray  # (N,) each arm's best value, as a column of its grid
    score: np.ndarray  # (N,) its score there; for an arm that was never tried, its bound
    seen: np.ndarray  # (N, G) every score that was computed, and −inf elsewhere


def maximise(
    score: Score,
    grid: np.ndarray,
    worth: np.ndarray,
    *,
    rounds: int,
    starts: int = 2,
    earlier: Optima | None = None,
    ceiling: float = np.inf,
    width: int = ARMS_PER_ROUND,
    unordered: np.ndarray | None = None,
    every: bool = False,
) -> Optima:
    """Find the arm and value with the largest score × worth, in `rounds` rounds or fewer.

    `grid` (N, G) holds ascending values, and arms of no `worth` (N,) are left out. Every arm begins
    with `starts` evenly spaced values, among them the ends, where linear mechanisms differ most.
    A later round tries one more value for each of at most `width` arms. The values of an
    `unordered` (N,) arm are categories, which say nothing of their neighbours: it begins with all.

    `earlier` is a search whose scores bound the present ones from above. Arms then enter best bound
    first, and only while they could still win (the lazy greedy rule of Minoux, 1978), which may
    take some rounds more. With `every`, each arm has only itself to beat, so all get their best.
    """
    count = len(grid)
    span = grid[:, -1:] - grid[:, :1]
    position = (grid - grid[:, :1]) / np.where(span > 0, span, 1)
    bound = np.full(count, ceiling) if earlier is None else earlier.score
    hint = np.zeros(count, np.intp) if earlier is None else earlier.column
    spaced = np.linspace(0, position.argmax(axis=1), starts, axis=1).round().astype(np.intp)
    start = np.zeros(grid.shape, bool)
    np.put_along_axis(start, np.column_stack([spaced, hint]), True, axis=1)
    if unordered is not None:
        start[unordered] |= np.diff(grid[unordered], prepend=np.nan) != 0  # each value once
    seen = np.full(grid.shape, -np.inf)
    waiting = worth > 0
    intake = count if earlier is None else ARMS_PER_ROUND
    to_beat = np.full(count, -1.0)

    while True:
        with stage("gp-ucb"):
            wanted = np.zeros(grid.shape, bool)
            if to_beat.min() >= 0 and rounds > 0:
                wanted[_next_values(position, seen, worth, to_beat, ceiling, width)] = True
            promise = np.where(waiting, bound, 0) * worth
            entering = _largest(np.where(waiting, promise, -np.inf), intake, above=to_beat)
            wanted[entering] |= start[entering]
            waiting[entering] = False
            arms, columns = np.nonzero(wanted)
        if not len(arms):
            break
        seen[arms, columns] = score(arms, columns)
        to_beat = seen.max(axis=1).clip(0) * worth * (1 + TOLERANCE)
        to_beat = to_beat if every else np.full(count, to_beat.max())
        rounds -= 1
        intake *= 2

    best = seen.max(axis=1)
    tried = np.isfinite(best)
    return Optima(
        winner=int(np.where(tried, best.clip(0) * worth, -1).argmax()),
        column=np.where(tried, seen.argmax(axis=1), hint),
        score=np.where(tried, best, bound),
        seen=seen,
    )


def _largest(values: np.ndarray, count: int, above: np.ndarray) -> np.ndarray:
    order = np.argsort(-values, kind="stable")[:count]
    return order[values[order] > above[order]]


def _next_values(
    position: np.ndarray,
    seen: np.ndarray,
    worth: np.ndarray,
    to_beat: np.ndarray,
    ceiling: float,
    width: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The arms whose upper confidence bound could win, and the column where it peaks."""
    best = seen.max(axis=1)
    arms = np.flatnonzero(np.isfinite(best))
    hope = best[arms] * (1 + 2 * EXPLORATION * AMPLITUDE)  # spares hopeless arms the algebra
    arms = arms[hope * worth[arms] >= to_beat[arms]]
    upper = _upper_bound(position[arms], seen[arms])
    chosen = _largest(upper.max(axis=1).clip(0, ceiling) * worth[arms], width, to_beat[arms])
    return arms[chosen], upper[chosen].argmax(axis=1)


def _upper_bound(position: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(n, G) mean + EXPLORATION × sd, and −inf at the values that were already tried."""
    tried = np.isfinite(seen)
    columns = np.argsort(~tried, axis=1, kind="stable")[:, : tried.sum(axis=1).max()]  # (n, R)
    real = np.take_along_axis(tried, columns, axis=1)  # rows with fewer points are padded
    x = np.take_along_axis(position, columns, axis=1)
    y = np.where(real, np.take_along_axis(seen, columns, axis=1), 0)
    level = y.sum(axis=1, keepdims=True) / real.sum(axis=1, keepdims=True)

    gram = _matern(x[:, :, None] - x[:, None, :]) * (real[:, :, None] & real[:, None, :])
    gram += np.eye(x.shape[1]) * np.where(real, JITTER, 1)[:, None, :]
    distance = x[:, :, None] - position[:, None, :]  # (n, R, G)
    cross = _matern(distance) * real[:, :, None]
    weights = np.linalg.inv(gram) @ cross
    mean = level + np.einsum("nr,nrg->ng", y - level, weights)
    sd = np.sqrt((1 - (weights * cross).sum(axis=1)).clip(0))
    amplitude = AMPLITUDE * y.max(axis=1, keepdims=True) + SMALLEST_AMPLITUDE
    known = ((distance == 0) & real[:, :, None]).any(axis=1)
    return np.where(known, -np.inf, mean + EXPLORATION * amplitude * sd)


def _matern(distance: np.ndarray) -> np.ndarray:
    r = np.sqrt(5) * np.abs(distance) / LENGTH_SCALE
    return (1 + r + r * r / 3) * np.exp(-r)
