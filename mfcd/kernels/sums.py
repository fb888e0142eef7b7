"""Keeping the log densities of a batch's earlier experiments, for when the batch grows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from mfcd.kernels.layout import Designs, Layout

# For each layout, the last call's settings and experiments, and their sums.
_last: WeakKeyDictionary[Layout, tuple[list[tuple], Any]] = WeakKeyDictionary()


@contextmanager
def kept(
    layout: Layout, settings: tuple, given: Designs, allocate: Callable[[], Any]
) -> Iterator[tuple[Any, int]]:
    """Room for the sums of `given`, and how many of its experiments an earlier call put there.

    The caller adds the rest. Meanwhile the sums are out of the store, so that no other thread sees
    them and an interrupted call loses them.
    """
    columns = given.targets.tolist(), given.values.tolist(), given.level.tolist()
    steps = [settings, *zip(*columns, strict=True)]
    before, sums = _last.pop(layout, ([()], None))
    if before != steps[: len(before)]:
        before, sums = [settings], allocate()
    yield sums, len(before) - 1
    _last[layout] = steps, sums
