import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mfcd.cli import parameters as given
from mfcd.cli.experiments import open_file, show_amendments, show_budget, show_outcomes, show_plan
from mfcd.cli.fit import describe_data
from mfcd.cli.optimize import show_best
from mfcd.cli.output import PROBABILITY, count, hint, number, out, show, working
from mfcd.core.errors import MfcdWarning

if TYPE_CHECKING:
    from mfcd.study import Study

_SHOWN = 10  # rows of a long list


def status(
    path: given.AnyFile,
    everything: Annotated[
        bool, typer.Option("--all", help="List every experiment and every uncertain pair.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PLAN", help="Write the pending ones as a form."),
    ] = None,
    method: given.OwnMethod = None,
) -> None:
    """Show what is spent, pending and still uncertain."""
    from mfcd.design import progress
    from mfcd.journal import journal_of
    from mfcd.study import Study

    study = open_file(path, method)
    if output:
        journal = journal_of(study)
        journal.check_form_path(output)
        journal.write_form(journal.sync().pending, output)
    if isinstance(study, Study):
        with working("Fitting"), warnings.catch_warnings(action="ignore", category=MfcdWarning):
            posterior = study.posterior
        out.print(f"{path}: {describe_data(posterior)}", style="bold")
    else:
        show_best(study)
    show_budget(study)

    closed = study.experiments.query("state != 'pending'")
    if len(closed):
        states = closed["state"].value_counts()
        title = "Experiments: " + ", ".join(f"{n} {state}" for state, n in states.items())
        cut = not everything and len(closed) > _SHOWN
        show_outcomes(closed.tail(_SHOWN) if cut else closed, title + cut * f" (the last {_SHOWN})")
    if len(pending := study.pending):
        show_plan(pending, study, "Pending")
    if len(changes := study.amendments):
        show_amendments(changes if everything else changes.tail(_SHOWN), "Amendments")
    if isinstance(study, Study):
        _show_uncertainty(study, everything)
        if isinstance(about := study.options["about"], dict):
            answer = progress(study.posterior, about)
            out.print(
                f"\n{'Answered' if answer.settled else 'Asked about'}: {answer}.", style="bold"
            )
        for message in study.posterior.diagnostics.warnings:  # also when it came from the cache
            warnings.warn(message, MfcdWarning, stacklevel=1)
    if output:
        hint(f"\nEnter the results in {output}, then:", "tell", path, output)


def _show_uncertainty(study: "Study", everything: bool) -> None:
    from mfcd.posterior.base import likely_graph
    from mfcd.study.uncertainty import SETTLED, is_settled, open_pairs, says_little

    pairs = open_pairs(study.posterior).drop(columns="entropy")
    if len(pairs):
        cut = not everything and len(pairs) > _SHOWN
        title = f"Still uncertain: {count(len(pairs), 'pair')}" + cut * f" (the first {_SHOWN})"
        show(pairs.head(_SHOWN) if cut else pairs, title, dict.fromkeys(pairs.columns, PROBABILITY))
    elif says_little(study.posterior):
        out.print(
            "\nThe data say little: edges are expected, but no pair is likely to have one yet."
        )
    elif not is_settled(study.posterior):
        out.print("\nThe model is sure of every pair, but the warnings below put that in doubt.")
    else:
        out.print(
            f"\nEvery pair is settled with a probability of {SETTLED} or more: "
            "further experiments are unlikely to be worth their cost."
        )
    first, last = study.history["uncertainty"].iloc[[0, -1]]
    edges = count(likely_graph(study.posterior).number_of_edges(), "likely edge")
    start = f", from {number(round(first, 2))} at the start" if first != last else ""
    out.print(f"\n{edges}. Uncertainty is {number(round(last, 2))} nats{start}.")
