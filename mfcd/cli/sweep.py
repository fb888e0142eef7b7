"""`mfcd sweep`"""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from mfcd.cli.output import count, err, out, show, show_warning
from mfcd.cli.progress import progress
from mfcd.core.errors import InputError
from mfcd.core.threads import thread_count

if TYPE_CHECKING:
    import pandas as pd


def sweep(
    spec: Annotated[Path, Argument(metavar="SPEC.toml", help="The grid of runs.")],
    output: Annotated[
        Path | None, Option(metavar="FOLDER", help="Where results go; by default SPEC-results.")
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Local processes; by default one per CPU.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    seeds: Annotated[
        int | None, Option(metavar="N", help="Run seeds 0 to N-1 in place of the file's.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the file and count the runs.")
    ] = False,
) -> None:
    """Compare methods and strategies over a grid of simulated studies. Run it again to resume."""
    from mfcd.simulate.sweep.results import Records
    from mfcd.simulate.sweep.spec import read_spec
    from mfcd.simulate.sweep.workers import run_locally, run_on_dask
    from mfcd.tables.writing import make_folder

    if workers and scheduler:
        raise InputError("--workers counts local processes, so it cannot go with --scheduler")
    runs, folder = read_spec(spec, seeds), output or Path(f"{spec.stem}-results")
    records = Records(folder / "runs")
    to_do = records.unfinished(runs)
    distinct = len({run.key for run in runs})
    tally = f"{count(len(runs), 'run')}: {distinct:,} distinct, {len(to_do):,} still to do"
    (out if dry_run else err).print(tally)
    if dry_run:
        return

    make_folder(folder / "runs")
    ending = (
        run_on_dask(to_do, scheduler)
        if scheduler and to_do
        else run_locally(to_do, workers or thread_count())
    )
    try:
        with closing(ending), progress("Sweeping", distinct) as advance:
            for done, (run, record) in enumerate(ending, distinct - len(to_do) + 1):
                records.put(run, record)
                if "error" in record:
                    show_warning(f"{run} failed: {record['error']}")
                advance(done, f"{done:,} of {distinct:,} runs")
    except KeyboardInterrupt:
        err.print("Interrupted. The finished runs are kept; run the same command to resume.")
        raise Exit(130) from None
    _finish(*records.tables(runs), folder)


def _finish(results: pd.DataFrame, curves: pd.DataFrame, folder: Path) -> None:
    from mfcd.simulate.sweep.plots import write_plots
    from mfcd.simulate.sweep.results import further_metrics, summarise, varying
    from mfcd.simulate.sweep.spec import PROBLEM
    from mfcd.tables import write_table

    summary = summarise(results)
    for name, table in {"results": results, "summary": summary, "curves": curves}.items():
        write_table(table, folder / f"{name}.csv")
    plots = write_plots(results, curves, folder)

    shown = summary[[*varying(summary, PROBLEM), "label", "budget", "runs"]].copy()
    for metric in ("expected_shd", "auprc", *further_metrics(results)):
        half = summary[f"{metric}_ci95"].map(" ± {:.2f}".format, na_action="ignore")
        mean = summary[metric].map("{:.2f}".format, na_action="ignore")
        shown[metric] = mean.astype("string").fillna("") + half.astype("string").fillna("")
    show(shown)
    err.print(
        f"Wrote results.csv, summary.csv, curves.csv and {count(len(plots), 'plot')} to {folder}"
    )
    if failed := summary["failed"].sum():
        show_warning(f"{count(failed, 'run')} failed, and will be tried again by the same command")
    if not summary["runs"].any():
        raise Exit(1)
