"""How commands speak: results on standard output; progress, hints and errors on standard error."""

from __future__ import annotations

import math
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from numbers import Integral, Real
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from mfcd.activity import shown

if TYPE_CHECKING:
    import pandas as pd

# Without markup, a variable called [red] stays text. Messages are wrapped by the terminal alone.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

PROBABILITY = "probability"  # a format: two decimals, or three rather than round onto a threshold
_UNWRAPPED = 10_000  # columns; in a file or a pipe, each row of a table keeps to one line


def show(frame: pd.DataFrame, title: str = "", formats: Mapping[str, str] | None = None) -> None:
    """Print a frame as a table. `formats` gives columns a format, such as ".2f"."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="bold", border_style="dim")
    for name, column in frame.items():
        numeric = column.dtype.kind in "iuf"
        justify: JustifyMethod = "right" if numeric else "left"
        table.add_column(Text(str(name)), justify=justify, overflow="fold", no_wrap=numeric)
    specs = [(formats or {}).get(name, "") for name in frame.columns]
    for row in frame.itertuples(index=False):
        table.add_row(*(_cell(cell, spec) for cell, spec in zip(row, specs, strict=True)))
    if title:
        out.print(f"\n{title}", style="bold cyan")
    console = out if out.is_terminal else Console(width=_UNWRAPPED)
    console.print(table, soft_wrap=False)


def number(value: float | str) -> str:
    """Four significant digits or all the whole ones, with an exponent only where it is tiny.

    A label, which may stand in a number's place, stays as it is.
    """
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def count(amount: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{amount:,} {noun if amount == 1 else plural}"


@contextmanager
def working(doing: str) -> Iterator[None]:
    """A line of progress, for as long as the block runs. What a user's code prints is no result."""
    with shown(doing, err), redirect_stdout(sys.stderr):
        yield


def hint(advice: str, *command: object) -> None:
    """Suggest the next step, and the command that takes it."""
    words = shlex.join(["mfcd", *map(str, command)]) if command else ""
    err.print(Text.assemble((advice, "dim"), " " if words else "", (words, "cyan")))


def show_error(error: Exception) -> None:
    err.print(Text.assemble(("error: ", "bold red"), str(error)))


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    err.print(Text.assemble(("warning: ", "bold yellow"), str(message)))


def _cell(cell: object, spec: str) -> Text:
    if isinstance(cell, Text):
        return cell
    if isinstance(cell, Real) and not isinstance(cell, Integral):
        value = float(cell)
        if spec == PROBABILITY:
            near = round(value, 2) in (0.05, 0.5, 0.95) and round(value, 2) != round(value, 3)
            spec = ".3f" if near else ".2f"
        return Text("" if math.isnan(value) else format(value, spec) if spec else number(value))
    return Text("" if cell is None else str(cell))
