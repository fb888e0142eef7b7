"""The progress bar of the commands that run for long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from mfcd.cli.output import err


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that takes how much is done, and a note. A log gets a line for each call."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=err,
        disable=not err.is_terminal,
        redirect_stdout=False,
    )
    task = bar.add_task(title, total=total, note="")

    def advance(done: float, note: str) -> None:
        bar.update(task, completed=done, note=note)
        if bar.disable:
            err.print(f"{title}: {note}")

    with bar, redirect_stdout(sys.stderr):  # what a user's code prints is no result
        yield advance


@contextmanager
def spending(title: str, budget: float) -> Iterator[Callable[[dict[str, float]], None]]:
    """The same for the rounds of a simulated study."""
    with progress(title, budget) as advance:
        yield lambda row: advance(
            row["cost"],
            f"cost {row['cost']:g} of {budget:g}, expected SHD {row['expected_shd']:.1f}",
        )
