from pathlib import Path
from typing import Annotated

import typer

from mfcd.cli import parameters as given
from mfcd.cli.output import hint, number, out, show, working

_FORMATS = dict.fromkeys(["experiments", "uncertainty", "least", "most", "open pairs"], ".1f")


def forecast(
    path: given.StudyFile,
    budget: Annotated[
        float | None, typer.Option(metavar="COST", help="By default, what the study has left.")
    ] = None,
    rounds: Annotated[int, typer.Option(metavar="N", help="The batches to spend it in.")] = 4,
    draws: Annotated[int, typer.Option(metavar="N", help="The rehearsals to average.")] = 4,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PLOT", help="By default, beside the study."),
    ] = None,
    as_format: given.AsFormat = given.Format.table,
    method: given.OwnMethod = None,
) -> None:
    """Say what a budget is expected to settle, before anything is spent."""
    from matplotlib.figure import Figure

    import mfcd
    from mfcd.design import progress
    from mfcd.report.plots import plot_forecast
    from mfcd.tables import as_csv
    from mfcd.tables.writing import check_figure_path, write_figure

    output = check_figure_path(output or path.with_name(f"{path.stem}-forecast.png"))
    study = mfcd.load(path, method=method)
    with working("Simulating the study"):
        table = study.forecast(budget, rounds=rounds, draws=draws)
    if as_format == given.Format.csv:
        print(as_csv(table), end="")
    else:
        title = "Expected uncertainty in nats, with the least and the most of the rehearsals"
        show(table.rename(columns={"open_pairs": "open pairs"}), title, _FORMATS)
        first, last = table.iloc[0], table.iloc[-1]
        about = study.options["about"]
        if isinstance(about, dict) and (answer := progress(study.posterior, about)).settled:
            out.print(f"\nThe data have already settled {answer}.")
        elif len(table) == 1:
            out.print("\nNo experiment worth running fits this budget.")
        elif "width" in table:
            out.print(
                f"\nSpending {number(last['cost'])} should take the width of the effect's 90% "
                f"interval from {first['width']:.3g} to {last['width']:.3g}."
            )
        elif round(last["uncertainty"], 1) >= round(first["uncertainty"], 1):
            out.print(f"\nSpending {number(last['cost'])} is not expected to settle anything more.")
        else:
            out.print(
                f"\nSpending {number(last['cost'])} should take the uncertainty from "
                f"{first['uncertainty']:.1f} to {last['uncertainty']:.1f} nats, and the pairs in "
                f"doubt from {first['open_pairs']:.0f} to {last['open_pairs']:.0f}."
            )
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    plot_forecast(table, figure.add_subplot())
    write_figure(figure, output)
    hint(f"Wrote {output}")
