"""The report's graph and heat map."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

from mfcd.core.graphs import ordered_nodes
from mfcd.report import plots
from mfcd.report.assumptions import Edges
from mfcd.report.drawing import Drawing
from mfcd.report.figures import graph_svg, plot_svg
from mfcd.report.labels import percent
from mfcd.study.uncertainty import open_pairs

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior

LARGE = 30  # beyond this many variables the plots take the page's whole width
MAX_PLOTTED = 150  # beyond this many, no screen shows the names
PHONE_WIDTH = 340  # points: a drawing up to this wide can be read on a phone


@dataclass(frozen=True)
class Pictures:
    large: bool
    drawing: Drawing
    graphs: list[tuple[Markup, float]]  # with its width; a second one is for narrow screens
    heat_map: Markup
    cells: dict[str, Any]  # for the page's script: the heat map's names, and its labels by row


def plotted_variables(posterior: Posterior) -> list[str]:
    """The variables that the plots show, in the table's order."""
    graph = posterior.graph()
    doubtful = open_pairs(posterior)[["source", "target"]].to_numpy().ravel()
    ranked = dict.fromkeys([*doubtful, *sorted(graph, key=graph.degree, reverse=True)])
    kept = set(list(ranked)[:MAX_PLOTTED])
    return [name for name in graph if name in kept]


def pictures(
    posterior: Posterior, names: list[str], truth: plots.Truth | None, assumed: Edges = frozenset()
) -> Pictures:
    large = len(names) > LARGE
    drawings = [drawing := plots.graph_drawing(posterior, names, truth, assumed=assumed)]
    if not large and drawing.size[0] > PHONE_WIDTH:
        upright = plots.graph_drawing(posterior, names, truth, upright=True, assumed=assumed)
        drawings += [upright] * bool(upright.size[0] < drawing.size[0])
    graph = posterior.graph()
    order = [name for name in ordered_nodes(graph, list(graph)) if name in names]
    p = posterior.edge_probabilities().loc[order, order].to_numpy()
    values, which = np.unique(p, return_inverse=True)
    cells = np.array(list(map(percent, values)))[which].reshape(p.shape)
    rows = cells.tolist()
    for cause, effect in assumed:
        if cause in order and effect in order:
            rows[order.index(cause)][order.index(effect)] = "assumed"
    side = plots.heat_map_side(len(names))
    heat_map = partial(plots.plot_probabilities, posterior, variables=order, assumed=assumed)
    return Pictures(
        large,
        drawing,
        [(graph_svg(each), each.size[0]) for each in drawings],
        plot_svg("heat map", heat_map, side + 1, side),
        {"names": order, "rows": [" ".join(row) for row in rows]},
    )
