from pathlib import Path
from typing import Annotated

import typer

from mfcd.cli import parameters as given
from mfcd.cli.output import out, working


def report(
    path: given.StudyFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.html", help="By default, beside the study."),
    ] = None,
    method: given.OwnMethod = None,
) -> None:
    """Write a report to share: one HTML file that needs nothing else."""
    import mfcd
    from mfcd.report import write_report

    study = mfcd.load(path, method=method)
    output = output or path.with_suffix(".html")
    with working("Writing the report"):
        write_report(study, output)
    out.print(f"Wrote {output}")
