"""A study as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import datetime
import hashlib
import os
from functools import partial
from importlib.resources import files
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import networkx as nx
import numpy as np
import pandas as pd
from markupsafe import Markup

from mfcd import __version__
from mfcd.core.graphs import ordered_nodes
from mfcd.journal import journal_of
from mfcd.posterior.confounding import confounded_groups, confounded_pairs
from mfcd.report import plots
from mfcd.report.export import annotated_graph, edge_list, refuse_table_name
from mfcd.report.figures import graph_svg, plot_svg
from mfcd.report.style import signed
from mfcd.study.uncertainty import SETTLED, contradicting_warnings, open_pairs
from mfcd.tables.writing import write_file

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior
    from mfcd.study import Study

PROPOSED = 5
DOUBTS_LISTED = 10
LARGE = 30  # beyond this many variables the plots take the page's whole width
MAX_PLOTTED = 150  # beyond this many, no screen shows the names


# The columns of `posterior.fidelities()` that the page shows: their heading, and what they mean.
_WORTH = {
    "cost": ("Cost", ""),
    "experiments": ("Experiments", ""),
    "spent": ("Spent", ""),
    "rows": ("Samples", ""),
    "noise_std": ("Reading noise", "a standard deviation, averaged over the variables"),
    "offset": (
        "Offset",
        "how far its intercepts are from the next fidelity's, on a standardised scale",
    ),
    "departure": ("Departure", "the same for its slopes"),
    "departed_edges": (
        "Departed edges",
        "the share that lead into mechanisms unlike the real ones",
    ),
}
_RUN = ["done", "failed", "extra"]
_PLAN = ["intervention", "value", "fidelity", "cost", "information", "settles"]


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
    refuse_table_name(Path(path), "a report")
    title = (study.path or Path(path)).stem
    write_file(path, _render(study, title, truth, errors).encode())


def _render(
    study: Study, title: str, truth: plots.Truth | None, errors: pd.DataFrame | None
) -> str:
    posterior, experiments = study.posterior, study.experiments
    graph, doubts = annotated_graph(posterior), open_pairs(posterior)
    edges = edge_list(graph)
    script = files("mfcd.report").joinpath("templates/report.js").read_text("utf-8")
    return _template().render(
        title=title,
        variables=len(graph),
        samples=len(posterior.data.values),
        spent=study.spent,
        budget=study.budget,
        done=experiments["state"].isin(_RUN).sum(),
        edges=edges.to_dict("records"),
        threshold=SETTLED,
        settled=(edges["probability"] >= SETTLED).sum(),
        contradicted=bool(contradicting_warnings(posterior)),
        hidden=_hidden_groups(posterior.confounding()),
        doubt_count=len(doubts),
        doubts=doubts.head(DOUBTS_LISTED).to_dict("records"),
        experiments=experiments.to_dict("records"),
        pending=experiments[experiments["state"] == "pending"].to_dict("records"),
        next=_next_experiments(study),
        fidelities=_fidelities(posterior, experiments),
        diagnostics=posterior.diagnostics,
        uncertainty=plot_svg("uncertainty", partial(plots.plot_uncertainty, study), 4.6, 2.7),
        error=errors is not None and plot_svg("error", partial(plots.plot_error, errors), 4.6, 2.7),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        date=datetime.date.today(),
        **_pictures(posterior, graph, _plotted(graph, doubts), truth),
    )


def _hidden_groups(confounding: pd.DataFrame) -> list[dict[str, Any]]:
    pairs = confounded_pairs(confounding)
    groups = []
    for names in confounded_groups(confounding):
        p = [each for *_, each in pairs.edges(names, data="probability")]
        groups.append({"names": names, "pairs": len(p), "probability": float(np.mean(p))})
    return groups


def _plotted(graph: nx.DiGraph, doubts: pd.DataFrame) -> list[str]:
    """The variables that the plots show, in the table's order."""
    doubtful = doubts[["source", "target"]].to_numpy().ravel()
    ranked = dict.fromkeys([*doubtful, *sorted(graph, key=graph.degree, reverse=True)])
    kept = set(list(ranked)[:MAX_PLOTTED])
    return [name for name in graph if name in kept]


def _pictures(
    posterior: Posterior, graph: nx.DiGraph, names: list[str], truth: plots.Truth | None
) -> dict[str, Any]:
    """The graph and the heat map, and the numbers that the page's script reads off them."""
    drawing = plots.graph_drawing(posterior, names, truth)
    order = [name for name in ordered_nodes(graph, list(graph)) if name in names]
    p = posterior.edge_probabilities().round(2)
    shown = p.loc[names, names].to_numpy()
    pairs = confounded_pairs(posterior.confounding().loc[names, names].set_axis(range(len(names))))
    edges = [
        (a.cause, a.effect, shown[a.cause, a.effect], a.strength is not None and signed(a.strength))
        for a in drawing.arrows
        if a.cause < len(names)
    ]
    side = plots.heat_map_side(len(names))
    heat_map = partial(plots.plot_probabilities, posterior, variables=order)
    return {
        "large": len(names) > LARGE,
        "graph": {"svg": graph_svg(drawing), "width": drawing.size[0], "strokes": drawing.strokes},
        "badges": bool(drawing.badges),
        "heat_map": plot_svg("heat map", heat_map, side + 1, side),
        "data": {
            "names": names,
            "edges": edges,
            "confounded": [(i, j, round(p, 2)) for i, j, p in pairs.edges(data="probability")],
            "heatMap": {"names": order, "probabilities": p.loc[order, order].to_numpy().tolist()},
        },
    }


def _next_experiments(study: Study) -> dict[str, Any]:
    strategy = study.options["strategy"]
    if strategy is None:  # the user's own, which a study file does not hold
        return {"rows": [], "strategy": "", "saturated": False, "exhausted": False}
    plan, columns = study.preview(n=PROPOSED), journal_of(study).terms.columns
    rows = plan[[columns[role] for role in _PLAN]].set_axis(_PLAN, axis=1)
    return {
        "rows": rows.to_dict("records"),
        "strategy": strategy if isinstance(strategy, str) else "your own",
        **plan.attrs,
    }


def _fidelities(posterior: Posterior, experiments: pd.DataFrame) -> dict[str, Any]:
    table = posterior.fidelities()
    costs = experiments[experiments["state"].isin(_RUN)].groupby("fidelity")["cost"]
    table["experiments"] = costs.size().reindex(table.index, fill_value=0)
    table["spent"] = costs.sum().reindex(table.index, fill_value=0)
    verdicts = np.select(
        [table.index == table.index[-1], table["rows"] == 0, table["trusted"]],
        ["the real system", "not tried", "trusted"],
        "not trusted",
    )
    figures = table.reindex(columns=list(_WORTH)).dropna(axis=1, how="all")
    return {
        "columns": [_WORTH[column] for column in figures],
        "rows": list(zip(table.index, verdicts, figures.itertuples(index=False), strict=True)),
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mfcd.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = _figure
    environment.filters["signed"] = signed
    return environment.get_template("report.html")


def _figure(value: Any, digits: int = 3) -> str:
    """A cell of a table: a number to `digits` significant digits, or a dash for nothing."""
    if isinstance(value, str) or pd.isna(value):
        return value if isinstance(value, str) and value else "–"
    if isinstance(value, Integral) or 10**digits <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:,.{digits}g}"
