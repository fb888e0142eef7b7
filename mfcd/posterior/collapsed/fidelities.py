"""What each fidelity is worth: the cascade's likeliest values, and draws around them."""

from dataclasses import replace

import numpy as np

from mfcd.core.fidelity import declared_noise
from mfcd.model.model import Cascade, Graph, Model
from mfcd.model.samples import Samples

# The values that each may have, on the scale of standardised variables. The first says that the
# fidelity is faithful in that respect, and its prior is FAITHFUL nats above each other's.
GRIDS = {
    "departure": (0, 0.004, 0.012, 0.035, 0.1, 0.25, 0.6),
    "offset": (0, 0.02, 0.1, 0.4, 1.5, 6),
    "noise_ratio": (1, 0.01, 0.1, 0.4, 2, 5, 20),
    "reading_std": (0, 0.015, 0.04, 0.1, 0.2, 0.4, 0.8, 1.6, 4),
}
FAITHFUL = 3.0
LOOSE = 8.0  # prior log odds against a mechanism that is not the real system's at all
UNTRIED_STD = 0.1  # the reading noise assumed of a fidelity until it has data
BIAS_STD = 3.0  # the prior on a reading's bias
PRIOR_READINGS = 10  # the weight, in samples, of a fidelity's common noise on each variable's


def declared(samples: Samples) -> np.ndarray:
    """(M, d) declared reading noise on the model's scale: NaN if undeclared, inf if unmeasured."""
    data = samples.whole
    noise = np.array([declared_noise(each, data.variables) for each in data.fidelities])
    noise[-1] = np.where(np.isnan(noise[-1]), 0, noise[-1])
    # A discrete reading has no added noise: its errors are a departure of the mechanism.
    exact = samples.cells.columns.discrete & ~np.isinf(noise)
    stated = (np.isfinite(noise) & (noise > 0)).any()
    return np.where(exact, 0, noise * model_units(samples) if stated else noise)


def model_units(samples: Samples) -> np.ndarray:
    """(d,) the typical length, on the model's scale, of one of a variable's own (log) units."""
    values = samples.data.values
    cells = samples.cells.columns.typical[samples.rows]
    slope = samples.cells.scaling.slope(np.where(cells, values, 1)) * np.where(
        samples.data.log, values, 1
    )
    slope = np.sqrt((slope**2).sum(axis=0, where=cells) / np.maximum(cells.sum(axis=0), 1))
    return np.where(slope > 0, slope, 1)


def first_guess(samples: Samples) -> Cascade:
    """Every fidelity faithful."""
    noise = np.nan_to_num(declared(samples), nan=UNTRIED_STD, posinf=0)
    none = np.zeros(len(noise))
    return Cascade(none, none, none + 1, noise, np.zeros(noise.shape, bool))


def affordable(model: Model) -> Model:
    """The model without reading noise at the levels that have too much data to treat it exactly.
    There it counts as structural noise."""
    cascade = model.cascade
    for level in np.flatnonzero(cascade.noisy).tolist():
        if not model.samples.can_treat_exactly(level, model.curves):
            cascade = cascade.at(level, reading_std=0)
    return model if cascade is model.cascade else replace(model, cascade=cascade)


def log_prior(model: Model) -> float:
    """Of the flaws of the levels that have data. Learned reading noise counts as one value."""
    total = 0.0
    for level in learnable(model):
        cascade, unknown = model.cascade, np.isnan(declared(model.samples)[level])
        for name, grid in GRIDS.items():
            values = getattr(cascade, name)[level]
            values = values[unknown] if name == "reading_std" else np.array([values])
            if len(values):
                faithful = FAITHFUL * (values == grid[0]).all()
                total += faithful - np.log(np.exp(FAITHFUL) + len(grid) - 1)
        total -= LOOSE * cascade.loose[level].sum()
    return float(total)


def learnable(model: Model) -> list[int]:
    """The levels that have data, and higher levels' data to be compared with. Highest first."""
    return model.samples.levels[-2::-1].tolist()


def learn(model: Model, graph: Graph) -> Model:
    """The model with the cascade that best explains the data under `graph`."""
    trial = model.for_graph(graph)
    for level in learnable(model):
        unknown = np.isnan(declared(model.samples)[level])
        unknown &= model.samples.can_treat_exactly(level, model.curves)
        for _ in range(2):
            before = trial
            if unknown.any():
                trial = _learn_reading_noise(trial, graph, level, unknown)
            trial = _learn_bias(_learn_links(trial, graph, level), graph, level)
            if not differs(trial, before):
                break
    return replace(trial, networks=model.networks) if differs(trial, model) else model


def differs(one: Model, other: Model) -> bool:
    mine, theirs = ({"bias": each.samples.bias, **vars(each.cascade)} for each in (one, other))
    return not all(np.allclose(mine[name], theirs[name], rtol=0.05) for name in mine)


def redrawn(model: Model, graph: Graph, random: np.random.Generator) -> Model:
    """The model after Metropolis moves of the cascade: each value to a neighbour on its grid, and
    one mechanism to or from loose."""
    if not learnable(model):
        return model
    current = first = model.for_graph(graph)
    score = current.score(graph)
    for level in learnable(model):
        for name in ("offset", "departure", "noise_ratio", "loose"):
            old = getattr(current.cascade, name)[level]
            if name == "loose":
                new = old ^ (np.arange(len(graph)) == random.integers(len(graph)))
                prior = LOOSE * (int(old.sum()) - int(new.sum()))
            else:
                grid = sorted(GRIDS[name])
                place = grid.index(old) + random.choice([-1, 1])
                if not 0 <= place < len(grid):
                    continue
                new = grid[place]
                prior = FAITHFUL * (int(new == GRIDS[name][0]) - int(old == GRIDS[name][0]))
            trial = replace(current, cascade=current.cascade.at(level, **{name: new}))
            if (proposed := trial.score(graph)) + prior - score > -random.exponential():
                current, score = trial, proposed
    return model if current is first else replace(model, cascade=current.cascade)


def _best(model: Model, graph: Graph, cascades: list[Cascade]) -> Model:
    models = [replace(model, cascade=cascade) for cascade in cascades]
    scores = np.array([each.score(graph) for each in models])
    scores[0] += FAITHFUL
    return models[int(np.nanargmax(scores))]


def _learn_links(model: Model, graph: Graph, level: int) -> Model:
    model = _find_loose(model, graph, level)
    for name in ("offset", "departure", "noise_ratio"):
        model = _best(model, graph, [model.cascade.at(level, **{name: v}) for v in GRIDS[name]])
    return model


def _learn_bias(model: Model, graph: Graph, level: int) -> Model:
    """Take a constant off the level's readings, if that beats a change in its mechanisms.

    The two differ only in experiments: a set variable is not read, so it has no bias to pass on.
    """
    samples, cascade = model.samples, model.cascade
    own = samples.data.level == level
    unfaithful = cascade.offset[level] or cascade.departure[level] or cascade.loose[level].any()
    if not unfaithful or not samples.data.hard[own].any() or own.sum() < 4:
        return model
    bias = samples.bias.copy()
    bias[level] += _remaining_bias(samples, graph, level)
    bias[:, list(samples.y)] = 0
    unbiased = replace(model, samples=Samples(samples.cells, samples.rows, bias))
    unbiased = _learn_links(unbiased, graph, level)
    cost = 0 if samples.bias[level].any() else len(graph) * np.log(own.sum()) / 2 + FAITHFUL
    return unbiased if unbiased.score(graph) > model.score(graph) + cost else model


def _remaining_bias(samples: Samples, graph: Graph, level: int) -> np.ndarray:
    """Least squares on the level's residuals from the higher levels' linear fits."""
    x, data = samples.x, samples.data
    precision, pull = np.eye(len(graph)) / BIAS_STD**2, np.zeros(len(graph))
    for child, parents in enumerate(graph):
        free = ~(data.hard | data.soft)[:, child]
        above, own = free & (data.level > level), free & (data.level == level)
        if above.sum() < len(parents) + 3 or own.sum() < 2:
            continue
        features = np.column_stack([np.ones(len(x)), x[:, parents]])
        line = np.linalg.lstsq(features[above], x[above, child], rcond=None)[0]
        residuals = x[own, child] - features[own] @ line
        loadings = np.column_stack([np.ones(own.sum()), -line[1:] * ~data.hard[own][:, parents]])
        weight, family = 1 / (residuals.var() + 1e-12), [child, *parents]
        precision[np.ix_(family, family)] += weight * loadings.T @ loadings
        pull[family] += weight * residuals @ loadings
    return np.linalg.solve(precision, pull)


def _find_loose(model: Model, graph: Graph, level: int) -> Model:
    """Set apart the mechanisms that no common departure suits, and pick that of the rest."""

    def scores(**values: object) -> np.ndarray:
        return replace(model, cascade=model.cascade.at(level, **values)).family_scores(graph)

    apart = scores(loose=True) - LOOSE
    linked = np.array([scores(loose=False, departure=each) for each in GRIDS["departure"]])
    best = int(np.maximum(linked, apart).sum(axis=1).argmax())
    if not model.cascade.noisy.any():
        values = {"loose": apart > linked[best], "departure": GRIDS["departure"][best]}
        return replace(model, cascade=model.cascade.at(level, **values))

    # Reading noise flattens slopes, which a family's own score mistakes for a departure.
    tight = [model.cascade.at(level, loose=False, departure=each) for each in GRIDS["departure"]]
    model = _best(model, graph, tight)
    score = model.score(graph)
    for child in np.flatnonzero(apart > linked[0]):
        more = model.cascade.loose[level] | (np.arange(len(graph)) == child)
        trial = replace(model, cascade=model.cascade.at(level, loose=more))
        if (better := trial.score(graph)) > score + LOOSE:
            model, score = trial, better
    return model


def _with_noise(model: Model, level: int, unknown: np.ndarray, std: float | np.ndarray) -> Cascade:
    noise = np.where(unknown, std, model.cascade.reading_std[level])
    return model.cascade.at(level, reading_std=noise)


def _learn_reading_noise(model: Model, graph: Graph, level: int, unknown: np.ndarray) -> Model:
    """One noise for all `unknown` variables, then each one's own."""
    common = [_with_noise(model, level, unknown, std) for std in GRIDS["reading_std"]]
    return each_reading_noise(_best(model, graph, common), graph, level, unknown)


def each_reading_noise(model: Model, graph: Graph, level: int, unknown: np.ndarray) -> Model:
    """MacKay's fixed point for each `unknown` variable's noise, drawn towards their common one."""
    for _ in range(6 if model.cascade.reading_std[level, unknown].any() else 0):
        squares, determined = (sums[level] for sums in model.scorer.reading_sums(graph))
        current = model.cascade.reading_std[level, unknown]
        # The pull is on logarithms, since noise in common units differs widely once standardised.
        own = np.log((squares + 1e-12) / np.maximum(determined, 1e-9))
        common = 2 * np.log(current).mean()
        weight = np.maximum(determined, 0) / (np.maximum(determined, 0) + PRIOR_READINGS)
        model = replace(
            model,
            cascade=_with_noise(
                model, level, unknown, np.exp((weight * own + (1 - weight) * common) / 2)
            ),
        )
    return model
