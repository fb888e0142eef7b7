"""What a fit should tell its user about the data and about itself."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mfcd.core.dataset import Dataset
from mfcd.model.model import Graph, Model
from mfcd.posterior.assumptions import broken_assumptions
from mfcd.posterior.collapsed import misfit as signs
from mfcd.posterior.collapsed.explore import Draws
from mfcd.posterior.collapsed.fidelities import declared
from mfcd.posterior.collapsed.redundancy import determined
from mfcd.profiling import step

# Chains that differ by more than this on some edge's probability have not mixed.
MOST_DISAGREEMENT = 0.5
DECISIVE = 20.0  # nats
MOST_NAMED = 4
MOST_PAIRS = 24  # of more, a warning names the worst, and then the variables of all the others


def convergence(draws: Draws, names: Sequence[str], notes: list[str]) -> dict[str, float]:
    """How well the chains agree on the edges' probabilities."""
    chains, length = draws.scores.shape
    draw, cause, effect = draws.edges.astype(np.int64).T
    edge, distinct = pd.factorize(cause << 32 | effect, sort=True)
    counts = np.bincount(edge * chains + draw // length, minlength=len(distinct) * chains)
    probability = counts.reshape(-1, chains) / length
    spread = np.ptp(probability, axis=1)
    union = probability.max(axis=1).sum()
    if rough := distinct[spread > MOST_DISAGREEMENT].tolist():
        edges = (f"{names[code >> 32]!r} -> {names[code & 0xFFFFFFFF]!r}" for code in rough)
        notes.append(
            f"the chains disagree about {len(rough)} {'edges' if rough[1:] else 'edge'}, whose "
            "probabilities are therefore rough; raise the method option `effort`. "
            f"In question: {'; '.join(edges)}"
        )
    return {
        "draws": chains * length,
        "chains": chains,
        "chain_agreement": float(1 - spread.sum() / union) if union else 1.0,
        "largest_disagreement": float(spread.max(initial=0)),
    }


@step("checks")
def misfit(
    model: Model, whole: tuple[Model, Graph], trusted: np.ndarray, notes: list[str]
) -> dict[str, float]:
    """Say where the data are not as the model has them. None of this changes the posterior.

    The `whole` model and its graph have any hidden causes as further variables.
    """
    samples, d = model.samples, model.samples.x.shape[1]
    kept, rows = signs.checked_rows(samples), samples.rows.copy()
    residuals, strays = signs.residuals_and_outliers(*whole, kept, d)
    strays, rows[samples.rows] = np.flatnonzero(samples.rows)[strays], kept
    wild = model.cells.wild.any(axis=1) | model.cells.columns.wild_rows
    strays = np.union1d(strays, np.flatnonzero(wild))
    notes += determined(model.cells.columns, rows | ~samples.rows)
    notes += _fidelities(model, trusted)
    notes += _rows(model.on_rows(rows), residuals[:, :d], strays)
    tame = ~model.cells.columns.wild_rows
    entered = trusted[model.samples.whole.level[tame]].sum() / model.samples.rows[tame].sum()
    if entered > 1:
        notes.append(f"the rows are repeated, so {entered:.1f} of them count as one")
    notes += _residuals(whole[0].on_rows(rows), whole[1], residuals)
    return {"outliers": len(strays), "temperature": float(entered)}


def untrusted(model: Model, trusted: np.ndarray) -> Iterator[str]:
    names = [each.name for each in model.samples.whole.fidelities]
    for level in np.flatnonzero(~trusted):
        yield (
            f"fidelity {names[level]!r} follows another graph than the real system, "
            "so its data are left out and it will not be suggested"
        )


def _fidelities(model: Model, trusted: np.ndarray) -> Iterator[str]:
    names = [each.name for each in model.samples.whole.fidelities]
    yield from untrusted(model, trusted)
    folded = np.nan_to_num(declared(model.samples), posinf=0).any(axis=1)
    for level in np.flatnonzero(folded & ~model.cascade.noisy):
        yield (
            f"fidelity {names[level]!r} has too many rows to treat its reading "
            "noise exactly, so that counts as noise of the system, which can add false edges"
        )


def _rows(model: Model, residuals: np.ndarray, strays: np.ndarray) -> Iterator[str]:
    data = model.samples.whole
    if len(strays):
        yield (
            f"{len(strays)} of {len(data.values)} rows hold outliers, far from what the rest "
            f"foretells: {_listed(list(map(str, strays + 1)))}. Check them for errors"
        )
    yield from broken_assumptions(model.samples.data, residuals)


def _residuals(model: Model, graph: Graph, residuals: np.ndarray) -> Iterator[str]:
    samples, data = model.samples, model.samples.whole
    if apart := signs.unlike_between_batches(model, graph):
        yield (
            "noise or slopes differ between batches, not only offsets, for "
            f"{_listed([repr(data.variables[v]) for v in apart])}. The graph allows for that, "
            "but predictions and plans take one mechanism for all batches"
        )
    elif data.batch.any() and signs.batch_slopes_gain(samples, graph, residuals) > DECISIVE:
        yield "the model does not fit: slopes differ between batches, not only offsets"
    if effects := signs.unexplained_effects(samples, residuals):
        yield (
            "the model does not fit: some experiments had effects that no acyclic graph found "
            f"explains ({_pairs(data, effects, 'on')}). Feedback, a hidden cause or an "
            "intervention with side effects would do that"
        )
    if pairs := signs.dependent_residuals(samples, residuals):
        yield (
            f"the model does not fit: some residuals depend on each other ({_pairs(data, pairs)}). "
            "A hidden cause, feedback or wild readings would do that"
        )


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + ", …" * (len(names) > MOST_NAMED)


def _pairs(data: Dataset, pairs: list[tuple[int, int]], word: str = "and") -> str:
    names, rest = data.variables, pairs[MOST_PAIRS:]
    named = [f"{names[i]!r} {word} {names[j]!r}" for i, j in pairs[:MOST_PAIRS]]
    if rest:
        among = ", ".join(repr(names[v]) for v in np.unique(rest))
        named.append(f"{len(rest)} more among {among}")
    return "; ".join(named)
