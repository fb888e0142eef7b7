from pathlib import Path
from typing import Annotated, Any

import typer

from mfcd.cli.fit import describe_data
from mfcd.cli.fit_flags import with_fit_flags
from mfcd.cli.output import count, hint, number, out, working
from mfcd.cli.study_flags import with_study_flags


@with_fit_flags
@with_study_flags
def init(
    path: Annotated[Path, typer.Argument(metavar="STUDY", help="The study file to create.")],
    data: Annotated[Path, typer.Option(metavar="FILE", help="The measurements so far.")],
    options: dict[str, Any],
) -> None:
    """Start a study file from a table of measurements."""
    import mfcd
    from mfcd.posterior.base import likely_graph
    from mfcd.study.study import space_of
    from mfcd.study.uncertainty import open_pairs

    with working("Fitting"):
        study = mfcd.Study(data, path=path, **options)
    posterior = study.posterior
    fidelities = posterior.data.fidelities
    costs = ", ".join(f"{each.name} (cost {number(each.cost)})" for each in fidelities)
    out.print(f"Created {path}", style="bold")
    out.print(f"  data        {describe_data(posterior)}")
    out.print(f"  can be set  {count(len(space_of(study).variables), 'variable')}")
    out.print(f"  fidelities  {costs}")
    out.print(
        f"  graph       {count(likely_graph(posterior).number_of_edges(), 'likely edge')}, "
        f"{count(len(open_pairs(posterior)), 'pair')} still uncertain"
    )
    budget = min(3 * fidelities[-1].cost, study.budget or float("inf"))
    hint(
        "\nNext, plan experiments:", "ask", path, "--budget", f"{budget:g}", "--output", "plan.csv"
    )
