"""Plots of a posterior and of a study. Each draws on `ax` or a new figure, and returns the axes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import PercentFormatter

from mfcd.core.errors import InputError, position
from mfcd.core.graphs import ordered_nodes
from mfcd.posterior.base import likely_graph
from mfcd.posterior.confounding import confounded_groups, confounded_pairs
from mfcd.report.arguments import check_errors, check_posterior, check_study
from mfcd.report.drawing import Arrow, Drawing, Stroke
from mfcd.report.labels import percent, strengths
from mfcd.report.style import BLUE, INK, MUTED, ORANGE, PURPLE, RULE, VERBATIM, axes_or_new
from mfcd.study.uncertainty import SETTLED, contradicting_warnings

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior
    from mfcd.study import Study

# With more edges than this, none is labelled with its strength.
MAX_LABELLED = 24
# A confounded group with more pairs than this is marked on its variables, without arrows.
MAX_HIDDEN_PAIRS = 3

SURE = Stroke(f"settled ({SETTLED:.0%} or more)", BLUE)
UNCHECKED = Stroke(f"{SETTLED:.0%} or more, if the model applies", BLUE)
DOUBTFUL = Stroke("in doubt", ORANGE, "dashed")
ASSUMED = Stroke("assumed", INK)
CORRECT = Stroke("correct", BLUE)
REVERSED = Stroke("reversed", ORANGE, "dashed")
FALSE = Stroke("false", PURPLE, "dashdot")
MISSED = Stroke("missed", MUTED, "dotted")
STROKES = [SURE, UNCHECKED, ASSUMED, DOUBTFUL, CORRECT, REVERSED, FALSE, MISSED]

SHADES = LinearSegmentedColormap.from_list("mfcd", ["#f8fafc", "#86b6e2", "#123f6b"])

Truth: TypeAlias = nx.DiGraph | pd.DataFrame | np.ndarray


def plot_graph(
    posterior: Posterior,
    ax: Axes | None = None,
    truth: Truth | None = None,
    *,
    variables: Sequence[str] | None = None,
    assumed: Iterable[tuple[str, str]] = (),
) -> Axes:
    """`posterior.graph()`, with causes to the left of their effects, or its part on `variables`.

    An edge's width shows its strength, and a bar in place of its head that it lowers its effect.
    A diamond ends an edge to or from unordered categories, which has no sign.
    With `truth` (a DiGraph or an adjacency matrix), edges are coloured by whether they are right.
    `assumed` lists the edges that were required rather than found.
    """
    check_posterior(posterior)
    names = _chosen(posterior, variables)
    drawing = graph_drawing(posterior, names, truth, assumed=_edges(posterior, assumed))
    width, height = drawing.size / 72
    ax = axes_or_new(ax, max(width, 5), height + 0.9)
    drawing.draw(ax)
    drawing.add_legend(ax)
    return ax


def plot_probabilities(
    posterior: Posterior,
    ax: Axes | None = None,
    *,
    variables: Sequence[str] | None = None,
    assumed: Iterable[tuple[str, str]] = (),
) -> Axes:
    """A heat map of the probability that the row's variable causes the column's.

    Causes come before their effects, unless `variables` gives another order. The cells of the
    `assumed` edges hold a cross.
    """
    check_posterior(posterior)
    names = _chosen(posterior, variables)
    given = [edge for edge in sorted(_edges(posterior, assumed)) if {*edge} <= {*names}]
    if variables is None:
        names = ordered_nodes(likely_graph(posterior), names)
    p = posterior.edge_probabilities().loc[names, names].to_numpy()
    side, d = heat_map_side(len(names)), len(names)
    ax = axes_or_new(ax, side + 2, side + 1)
    image = ax.imshow(p, cmap=SHADES, vmin=0, vmax=1, interpolation="none", gid="heat-map")
    size = float(np.clip(0.85 * 72 * min(ax.bbox.size) / ax.figure.dpi / d, 2, 10))
    labels = [name if len(name) <= 20 else f"{name[:10]}…{name[-9:]}" for name in names]
    upright: dict[str, Any] = dict(rotation=90, rotation_mode="anchor", ha="right", va="center")
    ax.set_xticks(range(d), labels, fontsize=size, color=INK, **upright, **VERBATIM)
    ax.set_yticks(range(d), labels, fontsize=size, color=INK, **VERBATIM)
    ax.tick_params(length=0)
    ax.set_xlabel("effect", color=MUTED)
    ax.set_ylabel("cause", color=MUTED)
    ax.spines[:].set_visible(False)
    small = d <= 25
    rules = np.arange(0, d + 1, 1 if small else 5) - 0.5
    for rule in ax.hlines, ax.vlines:
        rule(rules, -0.5, d - 0.5, color="white" if small else RULE, linewidth=1 if small else 0.6)
    ax.plot([-0.5, d - 0.5], [-0.5, d - 0.5], color=RULE, linewidth=0.8)
    found = p >= 0.05
    for cause, effect in given:
        i, j = names.index(cause), names.index(effect)
        found[i, j] = False
        for slope in (-0.25, 0.25):
            ax.plot([j - 0.25, j + 0.25], [i - slope, i + slope], color="white", linewidth=1)
    if d <= 12:
        for i, j in np.argwhere(found):
            colour, label = "white" if p[i, j] > 0.65 else INK, percent(p[i, j])
            fitting = 0.8 * size * min(d * len(label), 40) / (d * len(label))
            ax.text(j, i, label, ha="center", va="center", color=colour, size=fitting)
    bar = ax.figure.colorbar(image, ax=ax, shrink=min(0.6, 2.5 / side), aspect=18, pad=0.02)
    bar.ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    bar.set_label("probability", color=MUTED)
    bar.ax.tick_params(length=0, colors=MUTED, labelsize=9)
    bar.ax.spines[:].set_visible(False)
    return ax


def plot_uncertainty(study: Study, ax: Axes | None = None) -> Axes:
    """What is left to learn against what has been spent, with a point for each fit.

    Uncertainty is the entropy of each pair's three states (→, ←, no edge), summed over pairs.
    """
    check_study(study)
    history = study.history
    return _plot_against_cost(history["cost"], history["uncertainty"], "uncertainty (nats)", ax)


def plot_forecast(forecast: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The table of `Study.forecast`: the expected uncertainty, within the rehearsals' range.

    For a question about an effect, it is the width of the effect's interval.
    """
    if not isinstance(forecast, pd.DataFrame) or not {"cost", "least", "most"} <= {*forecast}:
        raise InputError("forecast must be the table that `Study.forecast` returns")
    if "width" in forecast:
        return _plot_against_cost(forecast["cost"], forecast["width"], "90% interval's width", ax)
    cost = forecast["cost"]
    ax = _plot_against_cost(cost, forecast["uncertainty"], "expected uncertainty (nats)", ax)
    ax.vlines(cost, forecast["least"], forecast["most"], color=BLUE, linewidth=1, clip_on=False)
    ax.set_ylim(0, 1.1 * forecast["most"].max() or 1)
    ax.set_xlabel("further cost", color=MUTED)
    return ax


def plot_error(errors: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A simulation's `expected_shd` against its `cost`."""
    check_errors(errors)
    return _plot_against_cost(errors["cost"], errors["expected_shd"], "expected SHD", ax)


def graph_drawing(
    posterior: Posterior,
    names: list[str],
    truth: Truth | None,
    upright: bool = False,
    assumed: Collection[tuple[str, str]] = (),
) -> Drawing:
    """Lay out the part on `names` of the graph, and its hidden causes."""
    graph, sure = posterior.graph(), UNCHECKED if contradicting_warnings(posterior) else SURE
    true = None if truth is None else _as_graph(truth, list(graph))
    index = {name: number for number, name in enumerate(names)}
    edges = graph.subgraph(names).edges(data=True)
    label_all = true is None and len(edges) <= MAX_LABELLED
    arrows, sizes = [], strengths(posterior)
    for cause, effect, own in edges:
        p, strength = own["probability"], sizes[cause, effect]
        if (cause, effect) in assumed and (true is None or true.has_edge(cause, effect)):
            stroke = ASSUMED
        elif true is None:
            stroke = sure if p >= SETTLED else DOUBTFUL
        elif true.has_edge(cause, effect):
            stroke = CORRECT
        else:
            stroke = REVERSED if true.has_edge(effect, cause) else FALSE
        label = [str(strength)] * label_all + [percent(p)] * (p < SETTLED)
        label += [ASSUMED.meaning] * (stroke is ASSUMED and p >= SETTLED)
        arrows.append(Arrow(index[cause], index[effect], stroke, "\n".join(label), strength))
    for cause, effect in [] if true is None else true.subgraph(names).edges:
        if cause != effect and not (graph.has_edge(cause, effect) or graph.has_edge(effect, cause)):
            arrows.append(Arrow(index[cause], index[effect], MISSED))
    # A subgraph's order varies between runs, and the layout would vary with it.
    arrows.sort(key=lambda arrow: (STROKES.index(arrow.stroke), arrow.cause, arrow.effect))
    return Drawing(names, arrows, *_hidden_marks(posterior.confounding(), index), upright)


def _hidden_marks(
    confounding: pd.DataFrame, index: dict[str, int]
) -> tuple[list[tuple[int, int]], dict[int, int]]:
    """The pairs to draw a hidden cause for, and the group's number for each other variable."""
    pairs = confounded_pairs(confounding)
    drawn: list[tuple[int, int]] = []
    badges: dict[int, int] = {}
    for number, group in enumerate(confounded_groups(confounding), 1):
        shown = [name for name in group if name in index]
        if len(pairs.edges(group)) > MAX_HIDDEN_PAIRS:
            badges |= {index[name]: number for name in shown}
        else:
            drawn += [(index[a], index[b]) for a, b in pairs.edges(shown) if b in index]
    return drawn, badges


def heat_map_side(variables: int) -> float:
    """The side in inches, without margins, at which the names can be read."""
    return float(np.clip(0.125 * variables, 4, 20))


def _plot_against_cost(cost: pd.Series, values: pd.Series, label: str, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax, 5.5, 3.6)
    ax.plot(cost, values, "o-", color=BLUE, markersize=4.5, linewidth=1.8, clip_on=False, zorder=3)
    ax.fill_between(cost, values, color=BLUE, alpha=0.08, linewidth=0)
    ax.set_xlim(0, 1.02 * cost.max() or 1)
    ax.set_ylim(0, 1.1 * values.max() or 1)
    ax.set_xlabel("cost", color=MUTED)
    ax.set_ylabel(label, color=MUTED)
    ax.grid(axis="y", color=RULE)
    ax.tick_params(length=0, colors=MUTED, pad=6)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(MUTED)
    return ax


def _chosen(posterior: Posterior, variables: Sequence[str] | None) -> list[str]:
    known = posterior.variables
    if variables is None:
        return known
    if isinstance(variables, str) or not isinstance(variables, Collection) or not len(variables):
        raise InputError(f"variables must be a list of names, not {variables!r}")
    return list(dict.fromkeys(known[position("variable", name, known)] for name in variables))


def _edges(posterior: Posterior, assumed: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
    known, edges = posterior.variables, set()
    for edge in assumed if isinstance(assumed, Iterable) else [assumed]:
        if not isinstance(edge, tuple | list) or len(edge) != 2:
            raise InputError(f"assumed must list pairs (cause, effect), not {edge!r:.80}")
        cause, effect = (known[position("variable in assumed:", name, known)] for name in edge)
        edges.add((cause, effect))
    return edges


def _as_graph(truth: Truth, names: list[str]) -> nx.DiGraph:
    if isinstance(truth, nx.DiGraph):
        edges = list(truth.edges)
    elif isinstance(truth, pd.DataFrame):
        edges = [(truth.index[i], truth.columns[j]) for i, j in np.argwhere(truth.to_numpy())]
    elif (shape := np.asarray(truth, object).shape) == (len(names), len(names)):
        edges = [(names[i], names[j]) for i, j in np.argwhere(np.asarray(truth))]
    else:
        raise InputError(
            f"truth must be a DiGraph or a {len(names)} × {len(names)} matrix, not of shape {shape}"
        )
    return nx.DiGraph(
        [[names[position("variable in truth:", name, names)] for name in edge] for edge in edges]
    )
