from pathlib import Path
from typing import Annotated

import typer

from mfcd.cli import parameters as given
from mfcd.cli.experiments import open_file, show_budget, show_outcomes
from mfcd.cli.output import count, hint, out


def tell(
    path: given.AnyFile,
    results: Annotated[
        Path, typer.Argument(metavar="RESULTS", help="A filled-in plan, or any table of new data.")
    ],
    correct: Annotated[
        bool, typer.Option("--correct", help="Replace what was told earlier under the same ids.")
    ] = False,
) -> None:
    """Record results: all of them, or on any error none."""
    study = open_file(path)
    changed = study.tell(results, correct=correct)
    if not len(changed):
        out.print("Nothing new: the study is unchanged.")
        return
    show_outcomes(changed, f"Recorded {count(int(changed['rows'].sum()), 'row')}")
    show_budget(study)
    hint("\nTo see what was learned:", "status", path)
