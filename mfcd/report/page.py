"""A study as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import datetime
import hashlib
import os
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd
from markupsafe import Markup

from mfcd import __version__, design
from mfcd.core.imports import is_reference, reference
from mfcd.journal import journal_of
from mfcd.journal.store import as_path
from mfcd.journal.views import planned_row, soft_note
from mfcd.report import labels, plots, prose, tables, terms
from mfcd.report.arguments import check_errors, check_study
from mfcd.report.assumptions import Assumptions
from mfcd.report.effects import effect_rows
from mfcd.report.export import refuse_table_name
from mfcd.report.figures import plot_svg
from mfcd.report.headline import headline
from mfcd.report.neighbours import neighbours
from mfcd.report.pictures import pictures, plotted_variables
from mfcd.study.study import proposal
from mfcd.study.uncertainty import SETTLED, uncertainty
from mfcd.tables.writing import write_file

if TYPE_CHECKING:
    from mfcd.study import Study

PROPOSED = 5


def write_report(
    study: Study,
    path: str | os.PathLike[str],
    *,
    truth: plots.Truth | None = None,
    errors: pd.DataFrame | None = None,
) -> None:
    """Write the report. It proposes experiments, but reserves none.

    For a simulation, `truth` marks the edges as in `plot_graph`, and `errors` (with the columns
    `cost` and `expected_shd`) adds a plot of error against cost.
    """
    check_study(study)
    if errors is not None:
        check_errors(errors)
    refuse_table_name(as_path(path), "a report")
    title = (study.path or Path(path)).stem
    write_file(path, render(study, title, _next_experiments(study), truth, errors).encode())


def render(
    study: Study,
    title: str,
    proposed: dict[str, Any],
    truth: plots.Truth | None = None,
    errors: pd.DataFrame | None = None,
) -> str:
    """The page, with the experiments that are `proposed` next."""
    posterior, experiments = study.posterior, study.experiments
    assumptions = Assumptions.of(study.options, study.amendments)
    assumed, about = assumptions.required, study.options["about"]
    method = study.options["method"]
    method = reference(method) if callable(method) else method
    plotted = plotted_variables(posterior)
    drawn = pictures(posterior, plotted, truth, assumed)
    progress = partial(plots.plot_uncertainty, study)
    script = files("mfcd.report").joinpath("templates/report.js").read_text("utf-8")
    return _template().render(
        title=title,
        variables=posterior.variables,
        own_method=is_reference(method) and method[1:-1],
        samples=len(posterior.data.values),
        spent=study.spent,
        budget=study.budget,
        done=experiments["state"].isin(tables.RUN).sum(),
        threshold=SETTLED,
        headline=headline(posterior, assumed),
        question=design.progress(posterior, about) if isinstance(about, dict) else None,
        assumptions=assumptions,
        warnings=posterior.diagnostics.warnings,
        warning_terms=terms.used_in(posterior.diagnostics.warnings),
        pictures=drawn,
        edges=tables.edges(posterior, assumed),
        doubts=tables.doubts(posterior),
        effects=effect_rows(posterior),
        graph=posterior.graph(),
        hidden=tables.hidden_groups(posterior),
        experiments=experiments.to_dict("records"),
        next=proposed,
        fidelities=tables.fidelities(posterior, experiments),
        diagnostics=tables.diagnostics(posterior),
        terms=terms.TERMS,
        uncertainty=uncertainty(posterior),
        progress=len(study.history) > 1 and plot_svg("uncertainty", progress, 4.6, 2.7),
        error=errors is not None and plot_svg("error", partial(plots.plot_error, errors), 4.6, 2.7),
        data=neighbours(posterior, plotted, assumed) | {"heatMap": drawn.cells},
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        date=datetime.date.today(),
    )


def _next_experiments(study: Study) -> dict[str, Any]:
    strategy = study.options["strategy"]
    if strategy is None:  # the user's own, which a study file does not hold
        return {"rows": [], "strategy": "", "saturated": False, "exhausted": False}
    (requests, plan), journal = proposal(study, None, PROPOSED), journal_of(study)
    return {
        "rows": [planned_row(request, journal.terms) for request in requests],
        "soft": soft_note([*journal.sync().pending, *requests], journal.terms.layout),
        "strategy": strategy if isinstance(strategy, str) else "your own",
        "saturated": plan.saturated,
        "exhausted": plan.exhausted,
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mfcd.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": labels.figure,
        "percent": labels.percent,
        "count": labels.count,
        "marked_up": prose.marked_up,
        "folded": prose.folded,
    }
    return environment.get_template("report.html")
