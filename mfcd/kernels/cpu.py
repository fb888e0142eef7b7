"""The native CPU backend."""

import os
from contextlib import nullcontext
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from mfcd import _native
from mfcd.core.errors import InputError
from mfcd.core.threads import thread_count
from mfcd.kernels import sums
from mfcd.kernels.layout import Designs, Layout

MOST_SUM_BYTES = 16 << 20  # a batch's sums grow as P², so they are kept only up to this size


_prepared: WeakKeyDictionary[Layout, dict[tuple[int, bool], Any]] = WeakKeyDictionary()


def instruction_set() -> str:
    """`MFCD_INSTRUCTION_SET` if it is set, or else the fastest that this CPU runs."""
    supported = _native.cpu.instruction_sets()
    name = os.environ.get("MFCD_INSTRUCTION_SET") or supported[0]
    if name not in supported:
        raise InputError(
            f"MFCD_INSTRUCTION_SET is {name!r}, but this CPU runs only {', '.join(supported)}"
        )
    return name


def log_likelihood(layout: Layout, x: np.ndarray, intervened: np.ndarray) -> np.ndarray:
    (level,) = _levels(layout, np.array([len(layout.index) - 1])).values()
    return _native.cpu.log_likelihood(instruction_set(), thread_count(), level, x, intervened)


def simulate(layout: Layout, designs: Designs, samples: int, seed: int) -> np.ndarray:
    levels = _levels(layout, designs.level)
    return _native.cpu.simulate(
        instruction_set(), thread_count(), levels, layout, designs, samples, seed
    )


def information(
    layout: Layout, designs: Designs, given: Designs, samples: int, seed: int, repeats: int
) -> np.ndarray:
    return counted_information(layout, designs, given, samples, seed, repeats)[0]


def counted_information(
    layout: Layout,
    designs: Designs,
    given: Designs,
    samples: int,
    seed: int,
    repeats: int,
    share: bool = True,
) -> tuple[np.ndarray, int]:
    """The information, and the multiply-adds that it took. Benchmarks can turn sharing off."""
    levels = _levels(layout, np.concatenate([designs.level, given.level]), share)
    # A level's candidates reuse each other's work, and a target's take the same branches.
    order = np.lexsort([*designs.targets.T, designs.level])
    ordered = designs[order]
    result = np.empty(len(designs))
    instructions, draws = instruction_set(), (samples, seed, repeats)
    count, tile = layout.index.shape[1], _native.cpu.tile(instructions)
    size = -(-count * samples // tile) * tile * count
    store = sums.kept(layout, (instructions, share, *draws), given, lambda: np.empty(size, "f4"))
    with store if given and 4 * size <= MOST_SUM_BYTES else nullcontext((None, 0)) as earlier:
        job = (layout, ordered, given, *draws, *earlier)
        result[order], work = _native.cpu.information(instructions, thread_count(), levels, *job)
    return result, work


def _levels(layout: Layout, used: np.ndarray, share: bool = True) -> dict[int, Any]:
    """The native form of each level in `used`, which is built once and lives with the layout."""
    prepared, levels = _prepared.setdefault(layout, {}), set(used.tolist())
    for level in levels:
        if (level, share) not in prepared:
            prepared[level, share] = _native.cpu.Level(layout, level, share, thread_count())
    return {level: prepared[level, share] for level in levels}
