from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mfcd.cli import parameters as given
from mfcd.cli.fit_flags import with_fit_flags
from mfcd.cli.output import PROBABILITY, count, hint, out, show, working
from mfcd.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from mfcd.posterior import Posterior

_SQLITE = b"SQLite format 3\0"


@with_fit_flags
def effects(
    source: Annotated[
        Path, typer.Argument(metavar="STUDY|DATA", help="A study file, or a table to fit.")
    ],
    options: dict[str, Any],
    cause: Annotated[str | None, typer.Option(metavar="A", help="Only the effects of A.")] = None,
    effect: Annotated[str | None, typer.Option(metavar="B", help="Only the effects on B.")] = None,
    level: Annotated[float, typer.Option(metavar="P", help="The intervals' probability.")] = 0.9,
    everything: Annotated[
        bool, typer.Option("--all", help="Also show the effects that are unlikely.")
    ] = False,
    as_format: given.AsFormat = given.Format.table,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write every row to a table file."),
    ] = None,
) -> None:
    """Say which way, and how far, each variable moves the others."""
    from mfcd.tables import as_csv
    from mfcd.tables.writing import write_table

    if output and output.is_file() and output.stat().st_size and not _holds_effects(output):
        raise InputError(f"--output would replace {output}; choose another name")
    with working("Estimating effects"):
        table = _posterior(source, options).effects(cause, effect, level)
    if output:
        write_table(table, output)
        hint(f"Wrote {output}")
    elif as_format == given.Format.csv:
        print(as_csv(table), end="")
    else:
        _show(table, level, everything or None not in (cause, effect))


def _posterior(source: Path, options: dict[str, Any]) -> "Posterior":
    import mfcd
    from mfcd.cli.fit import fit_table

    if not is_study(source):
        return fit_table(source, options)
    method = options.pop("method", None)
    if options:
        raise InputError(f"{source} is a study, which has its own options: {', '.join(options)}")
    return mfcd.load(source, method=method).posterior


def _holds_effects(path: Path) -> bool:
    from mfcd.posterior.effects import COLUMNS
    from mfcd.tables import read_frame

    try:
        return set(COLUMNS) <= set(read_frame(path).columns)
    except InputError:
        return False


def is_study(path: Path) -> bool:
    if not path.is_file():
        return path.suffix == ".mfcd"
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def _show(table: "pd.DataFrame", level: float, everything: bool) -> None:
    shown = table if everything else table[table["probability"] >= 0.5]
    if "category" in table:
        pairs = zip(shown["effect"], shown["category"], shown["category"].isna(), strict=True)
        named = [name if amount else f"P({name} = {label})" for name, label, amount in pairs]
        shown = shown.assign(effect=named).drop(columns="category")
    if len(shown):
        show(shown, count(len(shown), "effect"), {"probability": PROBABILITY})
        hint(
            "\nThe change in the effect's mean when the cause is set to value instead of baseline, "
            f"with its {100 * level:g}% interval. The probability is that of a directed path."
        )
    else:
        out.print("No effect is more likely than not.")
    if hidden := len(table) - len(shown):
        hint(f"Left out as less likely than not: {count(hidden, 'effect')}. --all shows them.")
