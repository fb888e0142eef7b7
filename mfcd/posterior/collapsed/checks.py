"""What a fit should tell its user about the data and about itself."""

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.posterior.collapsed import misfit
from mfcd.posterior.collapsed.columns import is_constant, typical_cells
from mfcd.posterior.collapsed.explore import Draws
from mfcd.posterior.collapsed.fidelities import declared
from mfcd.posterior.collapsed.model import Graph, Model
from mfcd.posterior.collapsed.samples import Samples

# Chains that differ by more than this on some edge's probability have not mixed.
MOST_DISAGREEMENT = 0.5
NOTABLE_TEMPERATURE = 1.2
MOST_NAMED = 4


def inert_variables(data: Dataset, notes: list[str]) -> np.ndarray:
    """(cause, effect) bool: edges that cannot show, because a variable never varies by itself."""
    measured = ~np.isnan(data.values)
    dead = is_constant(data.values, measured)
    free = typical_cells(data) & ~data.hard
    unmoved = is_constant(data.values, measured & ~data.hard) & (free.sum(axis=0) > 1)
    for v in np.flatnonzero(dead):
        state = "is constant" if measured[:, v].any() else "has no values"
        notes.append(f"column {data.variables[v]!r} {state}, so it gets no edges")
    return dead[:, None] | (dead | unmoved)[None, :]


def near_copies(samples: Samples, notes: list[str]) -> None:
    """Name columns that differ by no more than the rounding of their last digits."""
    values, names = samples.data.values[~samples.incomplete], samples.data.variables
    if len(values) < 10:
        return
    x = samples.x[~samples.incomplete]
    with np.errstate(invalid="ignore", divide="ignore"):
        unexplained = 1 - np.atleast_2d(np.corrcoef(x, rowvar=False)) ** 2
    for pair in np.argwhere(np.triu(unexplained < 1e-3, 1)):
        # Rounding to a step adds a twelfth of its square to a variance.
        steps = [np.diff(np.unique(values[:, v])).min(initial=np.inf) for v in pair]
        if unexplained[tuple(pair)] < 2 * np.sum(np.square(steps) / values[:, pair].var(0)) / 12:
            notes.append(
                f"columns {names[pair[0]]!r} and {names[pair[1]]!r} are the same but for units and "
                "rounding, so no data can tell their effects apart; leave one of them out"
            )


def convergence(draws: Draws, notes: list[str]) -> dict[str, float]:
    """How well the chains agree on the edges' probabilities."""
    chains, length = draws.scores.shape
    draw, cause, effect = draws.edges.astype(np.int64).T
    distinct, edge = np.unique(cause << 32 | effect, return_inverse=True)
    counts = np.bincount(edge * chains + draw // length, minlength=len(distinct) * chains)
    probability = counts.reshape(-1, chains) / length
    spread = np.ptp(probability, axis=1)
    union = probability.max(axis=1).sum()
    if (spread > MOST_DISAGREEMENT).any():
        notes.append(
            f"the chains disagree about {(spread > MOST_DISAGREEMENT).sum()} edges, whose "
            "probabilities are therefore rough; raise the method option `effort`"
        )
    return {
        "draws": chains * length,
        "chains": chains,
        "chain_agreement": float(1 - spread.sum() / union) if union else 1.0,
        "largest_disagreement": float(spread.max(initial=0)),
    }


def treatment(model: Model, trusted: np.ndarray, notes: list[str]) -> dict[str, float]:
    """Count whatever was left out, filled in or weighed down."""
    samples, data = model.samples, model.samples.whole
    for level in np.flatnonzero(~trusted):
        notes.append(
            f"fidelity {data.fidelities[level].name!r} follows another graph than the real system, "
            "so its data are left out and it will not be suggested"
        )
    strays = np.flatnonzero(~samples.rows & trusted[data.level])
    if len(strays):
        listed = ", ".join(map(str, strays[:MOST_NAMED] + 1)) + ", …" * (len(strays) > MOST_NAMED)
        notes.append(
            f"{len(strays)} of {len(data.values)} rows were left out as outliers: {listed}"
        )
    if samples.imputed_rows:
        notes.append(
            f"{samples.imputed_rows} incomplete rows are more than can be treated exactly, so "
            "their missing cells were filled in at random from the other columns"
        )
    folded = np.nan_to_num(declared(samples), posinf=0).any(axis=1)
    for level in np.flatnonzero(folded & ~model.cascade.noisy):
        notes.append(
            f"fidelity {data.fidelities[level].name!r} has too many rows to treat its reading "
            "noise exactly, so that counts as noise of the system, which can add false edges"
        )
    if model.temperature > NOTABLE_TEMPERATURE:
        notes.append(
            "the rows are repeated, or depend on each other or on hidden causes, so "
            f"{model.temperature:.1f} of them count as one"
        )
    return {
        "outliers": len(strays),
        "temperature": model.temperature,
        "nonlinear": float(model.nonlinear),
    }


def residuals(model: Model, graph: Graph, notes: list[str]) -> None:
    """Say where the best graph's residuals are not the independent noise that they should be."""
    data = model.samples.whole
    if data.batch.any() and misfit.batch_slopes_gain(model, graph) > misfit.DECISIVE:
        notes.append("the model does not fit: slopes differ between batches, not only offsets")
    if effects := misfit.unexplained_effects(model, graph):
        notes.append(
            "the model does not fit: some experiments had effects that no acyclic graph found "
            f"explains ({_pairs(data, effects, 'on')}). Feedback, a hidden cause or an "
            "intervention with side effects would do that"
        )
    if pairs := misfit.dependent_residuals(model, graph):
        notes.append(
            f"the model does not fit: some residuals depend on each other ({_pairs(data, pairs)}). "
            "A hidden cause, feedback or noise that varies with a parent would do that"
        )


def hidden_causes(data: Dataset, barred: list[tuple[int, int]]) -> str:
    pairs = list(dict.fromkeys((min(edge), max(edge)) for edge in barred))
    return (
        "some variables go together although setting one leaves the other as it was "
        f"({_pairs(data, pairs)}). That is put down to hidden causes, and those edges are ruled out"
    )


def _pairs(data: Dataset, pairs: list[tuple[int, int]], word: str = "and") -> str:
    named = [f"{data.variables[i]!r} {word} {data.variables[j]!r}" for i, j in pairs[:MOST_NAMED]]
    return "; ".join(named) + f"; {len(pairs) - MOST_NAMED} more" * (len(pairs) > MOST_NAMED)
