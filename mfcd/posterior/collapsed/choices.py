"""Moves among a model's scales and switches, given the graph.

Each takes a `pick`, which turns log probabilities into a choice: the likeliest while a start is
sought, and a draw within a chain.
"""

from collections.abc import Callable, Iterable

import numpy as np

from mfcd.model.model import Graph, Model, children_of
from mfcd.model.scales import Scale, fitted_scale

Pick = Callable[[np.ndarray], int]
Dictionary = list[list[Scale]]  # per variable, the scales that it may have
Switches = list[tuple[bool, bool]]  # the (curves, shapes) that a model may have

NEGLIGIBLE = 12.0  # nats below the best, where an option leaves the dictionary
HOPELESS = 100.0  # nats that no redrawing of cells, scales or edges makes up


def likeliest(log_weights: np.ndarray) -> int:
    return int(np.nanargmax(log_weights))


def drawing(random: np.random.Generator) -> Pick:
    return lambda log_weights: likeliest(log_weights + random.gumbel(size=len(log_weights)))


def apart(graph: Graph, variables: Iterable[int]) -> list[list[int]]:
    """The variables, in sets of which no two share a family, and which so can move together."""
    children = children_of(graph)
    sets: list[tuple[list[int], set[int]]] = []
    for v in variables:
        families = {v, *children[v]}
        free = next((each for each in sets if not each[1] & families), None)
        if free is None:
            sets.append(free := ([], set()))
        free[0].append(v)
        free[1].update(families)
    return [members for members, _ in sets]


def pick_scales(
    model: Model, graph: Graph, dictionary: Dictionary, pick: Pick
) -> tuple[dict[int, Scale], Dictionary]:
    """The scales that change, and the dictionary without those that are out of the question."""
    children, kept = children_of(graph), list(dictionary)
    changes: dict[int, Scale] = {}
    model = model.for_graph(graph)

    def worth(trial: Model, members: list[int]) -> list[float]:
        scores = iter(trial.family_scores(graph, [u for v in members for u in (v, *children[v])]))
        return [
            sum(next(scores) for _ in range(1 + len(children[v])))
            + trial.cells.scales[v].log_prior
            + trial.samples.log_jacobian(v)
            for v in members
        ]

    for members in apart(graph, [v for v, scales in enumerate(dictionary) if len(scales) > 1]):
        now = model.cells.scales
        options = {v: sorted(dictionary[v], key=lambda s: s is not now[v]) for v in members}  # noqa: B023
        scores: dict[int, list[float]] = {v: [] for v in members}
        for place in range(max(map(len, options.values()))):
            tried = {v: options[v][place] for v in members if place < len(options[v])}
            trial = model.on_cells(model.cells.with_scales(tried)) if place else model
            for v, score in zip(tried, worth(trial, list(tried)), strict=True):
                scores[v].append(score)
        moved = {}
        for v in members:
            weights = np.array(scores[v]) - max(scores[v])
            kept[v] = [s for s, w in zip(options[v], weights, strict=True) if w > -NEGLIGIBLE]
            if place := pick(weights):
                moved[v] = options[v][place]
        if moved:
            model = model.on_cells(model.cells.with_scales(moved))
            changes |= moved
    return changes, kept


def splines_for(model: Model, child: int, parents: list[int]) -> list[Scale]:
    """The splines that suit a continuous variable's own mechanism, and beat a straight scale: that
    of all its cells, and that of the cells above any floor."""
    samples, data = model.samples, model.samples.data
    rows = ~(data.hard | data.soft)[:, child] & samples.guides & (data.level == data.level.max())
    below = model.cells.columns.below[samples.rows, child]
    parts = [rows, rows & ~below] if below.any() and model.shapes else [rows]
    return [spline for part in parts if (spline := _spline_for(model, child, parents, part))]


def _spline_for(model: Model, child: int, parents: list[int], rows: np.ndarray) -> Scale | None:
    samples, data = model.samples, model.samples.data
    features = np.column_stack([np.ones(rows.sum()), samples.x[:, parents][rows]])
    if model.curves and parents and len(units := model.scorer.units(child, parents)):
        slopes = features @ units.T
        features = np.column_stack([features, np.hypot(slopes, 1)])
    batches = np.unique(data.batch[rows])
    features = np.column_stack([features, data.batch[rows, None] == batches[1:]])
    if rows.sum() < 4 * features.shape[1]:
        return None
    span = np.linalg.qr(features)[0]
    values = model.cells.values[samples.rows, child][rows]
    spline = fitted_scale(values, span)

    def fit(scale: Scale) -> float:
        images = scale(values)
        spread = np.log((images - span @ (span.T @ images)).std() + 1e-300)
        return float(scale.log_prior + (scale.log_slopes(values) - spread).sum())

    return spline if spline and fit(spline) > fit(Scale()) - NEGLIGIBLE else None


def open_switches(model: Model, graph: Graph, switches: Switches) -> Switches:
    """The switches that a chain near this graph could come to."""
    own = model.family_scores(graph).sum()
    return [s for s in switches if model.switched(*s).family_scores(graph).sum() > own - HOPELESS]


def pick_switches(
    model: Model, switches: Switches, score: Callable[[Model], float], pick: Pick
) -> Model:
    options = [model.switched(*each) for each in switches]
    if len(options) == 1:
        return options[0]
    return options[pick(np.array([score(each) + each.log_switch_prior for each in options]))]
