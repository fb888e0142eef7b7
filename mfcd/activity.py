"""What each thread is doing, and a line on the terminal that shows it."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

Item = TypeVar("Item")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.steps: list[str] = []  # the innermost last
        self.counts: dict[object, str] = {}  # of the loops under way, the innermost last
        self.is_shown = False


_thread = _Thread()


@contextmanager
def doing(name: str) -> Iterator[None]:
    _thread.steps.append(name)
    try:
        yield
    finally:
        _thread.steps.pop()


def counted(noun: str, items: Collection[Item]) -> Iterator[Item]:
    """The items. While each is worked on, progress says "noun 2 of 5"."""
    counts, key = _thread.counts, object()
    try:
        for number, item in enumerate(items, 1):
            counts[key] = f"{noun} {number:,} of {len(items):,}"
            yield item
    finally:
        counts.pop(key, None)


def progress(title: str = "Working") -> AbstractContextManager[None]:
    """Show what mfcd is doing on standard error, if that is a terminal.

    >>> with mfcd.progress():
    ...     posterior = mfcd.fit(table)
    """
    from rich.console import Console

    return shown(title, Console(stderr=True))


@contextmanager
def shown(title: str, console: Console) -> Iterator[None]:
    """One line, which another thread redraws and which is gone at the end."""
    if not console.is_terminal or _thread.is_shown:
        yield
        return
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    from mfcd import _native

    steps, counts, start, spinner = _thread.steps, _thread.counts, monotonic(), Spinner("dots")

    def line() -> Spinner:
        native = _native.counters()
        done, planned = native["shares_done"], native["shares_planned"]
        share = f" {100 * done // planned}%" if done < planned else ""
        parts = [*counts.values(), *(name + share for name in steps[-1:])]
        elapsed = timedelta(seconds=int(monotonic() - start))
        words = (title, "bold"), f" {elapsed} ", (", ".join(parts), "dim")
        spinner.update(text=Text.assemble(*words, no_wrap=True))
        return spinner

    _thread.is_shown = True
    try:
        # Standard output may be a file, so it is left alone.
        with Live(console=console, get_renderable=line, transient=True, redirect_stdout=False):
            yield
    finally:
        _thread.is_shown = False
