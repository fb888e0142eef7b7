"""A fit as plain arrays."""

from dataclasses import fields

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.model.cells import Cells
from mfcd.model.hidden import Lines
from mfcd.model.model import Cascade, Graph, Model, Network, graph_of
from mfcd.model.prior import GraphPrior
from mfcd.model.samples import Samples
from mfcd.model.variables import Columns
from mfcd.posterior.base import Diagnostics, State
from mfcd.posterior.collapsed.checkpoint import Checkpoint, row_keys, scale_of

VERSION = 2


def pack(
    model: Model,
    trusted: np.ndarray,
    edges: np.ndarray,
    diagnostics: Diagnostics,
    best: Graph,
    legs: tuple[Lines, ...],
    checkpoint: Checkpoint | None,
) -> State:
    cells, networks = model.cells, model.networks
    best_edges = [(0, cause, effect) for effect, causes in enumerate(best) for cause in causes]
    shapes = [(child, *units.shape) for child, _, units in networks]
    latent = np.flatnonzero(cells.values != cells.columns.values)
    return {
        **vars(model.cascade),
        **(checkpoint.arrays() | row_keys(model.samples.whole) if checkpoint else {}),
        "version": np.array(VERSION),
        "knot_counts": np.array([len(scale.knots) for scale in cells.scales]),
        "knots": np.concatenate([scale.knots for scale in cells.scales]),
        "images": np.concatenate([scale.images for scale in cells.scales]),
        "latent_cells": latent,
        "latent_values": cells.values.flat[latent],
        "wild_cells": np.flatnonzero(cells.wild),
        "passes_cut": cells.passes_cut,
        "rows": model.samples.rows,
        "bias": model.samples.bias,
        "log_odds": model.prior.log_odds,
        "switches": np.array([model.curves, model.shapes]),
        "network_shapes": np.array(shapes, np.int32).reshape(-1, 3),
        "network_parents": np.array([u for _, some, _ in networks for u in some], np.int32),
        "network_units": np.concatenate([[], *(units.ravel() for *_, units in networks)]),
        "trusted": trusted,
        "edges": edges.astype(np.int32),
        "best_edges": np.array(best_edges, np.int32).reshape(-1, 3),
        "leg_sizes": np.array([len(leg.slopes) for leg in legs], np.int32),
        "leg_edges": np.vstack([np.empty((0, 2), np.intp), *(leg.edges for leg in legs)]),
        "leg_slopes": np.concatenate([[], *(leg.slopes for leg in legs)]),
        "leg_noise_var": np.array([leg.noise_var for leg in legs]),
        "figure_names": np.array(list(diagnostics.figures), str),
        "figures": np.array(list(diagnostics.figures.values()), float),
        "warnings": np.array(diagnostics.warnings, str),
    }


def unpack(
    data: Dataset, state: State
) -> tuple[Model, np.ndarray, np.ndarray, Diagnostics, Graph, tuple[Lines, ...], Checkpoint | None]:
    """The arguments of `pack`."""
    columns = Columns(data)
    values = columns.values
    if len(state["latent_cells"]):
        values = values.copy("F")
        values.flat[state["latent_cells"]] = state["latent_values"]
    ends = np.cumsum(state["knot_counts"])[:-1]
    scales = tuple(map(scale_of, np.split(state["knots"], ends), np.split(state["images"], ends)))
    curves, shapes = state["switches"].tolist()
    wild = np.zeros(values.shape, bool)
    wild.flat[state["wild_cells"]] = True
    model = Model(
        Samples(
            Cells(columns, values, scales, state["passes_cut"], wild), state["rows"], state["bias"]
        ),
        GraphPrior(state["log_odds"]),
        cascade_from(state),
        curves,
        shapes,
        networks_from(state),
    )
    diagnostics = diagnostics_from(state)
    best = graph_of(state["best_edges"], 0, len(data.variables))
    parts = (
        np.split(state[f"leg_{name}"], state["leg_sizes"].cumsum()) for name in ("edges", "slopes")
    )
    legs = tuple(map(Lines, *parts, state["leg_noise_var"]))
    return model, state["trusted"], state["edges"], diagnostics, best, legs, Checkpoint.of(state)


def diagnostics_from(state: State) -> Diagnostics:
    figures = dict(zip(state["figure_names"].tolist(), state["figures"].tolist(), strict=True))
    return Diagnostics(figures, tuple(state["warnings"].tolist()))


def cascade_from(state: State) -> Cascade:
    return Cascade(*(state[field.name] for field in fields(Cascade)))


def networks_from(state: State) -> tuple[Network, ...]:
    children, heights, widths = state["network_shapes"].T
    parents = np.split(state["network_parents"], np.cumsum(widths - 1))
    units = np.split(state["network_units"], np.cumsum(heights * widths))
    return tuple(
        (int(child), parents[i].tolist(), units[i].reshape(heights[i], -1))
        for i, child in enumerate(children)
    )
