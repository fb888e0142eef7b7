from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from mfcd.cli import parameters as given
from mfcd.cli.experiments import open_file
from mfcd.cli.output import err, working

if TYPE_CHECKING:
    from mfcd.study import Study

_FORMATS = (
    "The graph as edges (the default), graphml, gml, dot or dagitty; every edge's probability as "
    "a matrix; every pair's confounding; or the stored data or experiments."
)
_OUTPUT = (
    "Where to write, instead of standard output. Its extension can stand for a graph's format. "
    "A table may be .csv, .tsv, .xlsx or .parquet."
)


def export(
    path: given.StudyFile,
    format: Annotated[str | None, typer.Option("--format", metavar="NAME", help=_FORMATS)] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help=_OUTPUT)
    ] = None,
    hidden: Annotated[
        bool, typer.Option("--hidden", help="Add hidden causes to the graph, as variables.")
    ] = False,
    method: given.OwnMethod = None,
) -> None:
    """Write the graph or the data for other programs."""
    import mfcd
    from mfcd.report.export import as_text, choose_format, write_export

    format = choose_format(format, output)
    # An optimisation has its experiments to give, and nothing else.
    study = (
        cast("Study", open_file(path))
        if format == "experiments"
        else mfcd.load(path, method=method)
    )
    if output:
        with working("Exporting"):
            write_export(study, format, output, hidden)
        err.print(f"Wrote {output} ({format})")
    else:
        with working("Exporting"):
            text = as_text(study, format, hidden)
        print(text, end="")
