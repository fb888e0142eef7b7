"""A fit from start to finish: choose the model, find its modes, sample around them."""

import warnings
from dataclasses import replace
from numbers import Integral, Real

import numpy as np

from mfcd.dataset import Dataset
from mfcd.errors import InputError, MfcdWarning, position
from mfcd.posterior.base import Diagnostics, State
from mfcd.posterior.collapsed import checks, columns, fidelities, prior
from mfcd.posterior.collapsed.explore import Draws, Explorer
from mfcd.posterior.collapsed.model import Graph, Model, graph_of
from mfcd.posterior.collapsed.posterior import CollapsedPosterior
from mfcd.posterior.collapsed.samples import Samples
from mfcd.posterior.knowledge import Knowledge
from mfcd.profiling import stage
from mfcd.threads import thread_count

FEWEST_ROWS = 4
MECHANISMS = ("auto", "linear", "nonlinear")
DEFAULTS = {"mechanism": "auto", "chains": 4, "effort": 1.0}
# Nats by which a nonlinear basis must improve some family before the slower search is run.
CURVED = 8.0


def infer(
    data: Dataset, knowledge: Knowledge, seed: int, warm: State | None, **options: object
) -> CollapsedPosterior:
    mechanism, chains, effort = _read(options)
    if len(data.values) < FEWEST_ROWS:
        raise InputError(
            f"a fit needs at least {FEWEST_ROWS} rows; the table has {len(data.values)}"
        )
    with stage("fit"):
        posterior = _Fit(data, knowledge, Explorer(seed, chains, effort), warm).run(mechanism)
    for message in posterior.diagnostics.warnings:
        warnings.warn(message, MfcdWarning, stacklevel=4)
    return posterior


def _read(options: dict[str, object]) -> tuple[str, int, float]:
    for name in options:
        position("option of the collapsed method", name, list(DEFAULTS))
    mechanism, chains, effort = (DEFAULTS | options).values()
    if not isinstance(chains, Integral) or not 2 <= int(chains) <= 256:
        raise InputError(f"chains must be a whole number from 2 to 256, not {chains!r}")
    if not isinstance(effort, Real) or not 0 < float(effort) <= 1000:
        raise InputError(f"effort must be above 0 and at most 1000, not {effort!r}")
    return MECHANISMS[position("mechanism", mechanism, MECHANISMS)], int(chains), float(effort)


class _Fit:
    """The model and its best graph, as the steps of a fit improve them."""

    def __init__(
        self, data: Dataset, knowledge: Knowledge, explorer: Explorer, warm: State | None
    ) -> None:
        self.data, self.explorer, self.warm = data, explorer, warm or {}
        self.notes: list[str] = []
        self.trusted = np.ones(len(data.fidelities), bool)
        barred = checks.inert_variables(data, self.notes)
        columns.refuse_redundant(data, ~barred.all(axis=0))
        samples = Samples(data, columns.standardising(data), np.ones(len(data.values), bool))
        log_odds = prior.log_odds(knowledge, barred)
        self.model = fidelities.affordable(
            Model(samples, log_odds, fidelities.first_guess(samples))
        )
        self.graph: Graph = []

    def run(self, mechanism: str) -> CollapsedPosterior:
        self._search([self._warm_graph(), []], share=0.3)
        self._weigh_fidelities()
        if mechanism == "nonlinear" or (mechanism == "auto" and self._curved()):
            self._go_nonlinear()
            self._weigh_fidelities()
        draws = self._sample()
        figures = checks.convergence(draws, self.notes)
        diagnostics = Diagnostics(figures, tuple(self.notes))
        return CollapsedPosterior(self.model, self.trusted, draws.edges, diagnostics, self.graph)

    def _search(self, starts: list[Graph], share: float) -> None:
        self.graph = self.explorer.best(self.model, self.explorer.search(self.model, starts, share))

    def _warm_graph(self) -> Graph:
        """The earlier fit's best graph, if it still obeys what is known."""
        if "best_edges" not in self.warm:
            return []
        _, causes, effects = self.warm["best_edges"].T
        odds = self.model.log_odds
        used = odds[causes, effects]
        obeys = not np.isneginf(used).any() and np.isposinf(used).sum() == np.isposinf(odds).sum()
        return graph_of(self.warm["best_edges"], 0, len(odds)) if obeys else []

    def _weigh_fidelities(self) -> None:
        while fidelities.learnable(self.model):
            for _ in range(3):
                before, self.model = self.model, fidelities.learn(self.model, self.graph)
                if self.model is before:
                    break
                self._search([self.graph] * 2, share=0.15)
            level = fidelities.unrelated_level(self.model, self.graph, self.explorer)
            if level is None:
                return
            self.trusted[level] = False
            self.notes.append(
                f"fidelity {self.data.fidelities[level].name!r} follows another graph than the "
                "real system, so its data are left out and it will not be suggested"
            )
            self.model = self.model.on_rows(self.model.samples.rows & (self.data.level != level))
            self._search([self.graph, []], share=0.3)

    def _curved(self) -> bool:
        curved = replace(self.model, nonlinear=True)
        straight, bent = (
            each.scorer.climbed_scores(self.graph, thread_count()) for each in (self.model, curved)
        )
        return bool(np.max(np.subtract(bent, straight)) > CURVED)

    def _go_nonlinear(self) -> None:
        self.model = fidelities.affordable(replace(self.model, nonlinear=True))
        self._search([self.graph] + [[]] * (self.explorer.chains - 1), share=1)
        self.model, self.graph = self.explorer.refine(self.model, self.graph)

    def _sample(self) -> Draws:
        chains = self.explorer.chains
        if self.model.nonlinear:
            modes = self.explorer.search(self.model, [self.graph] * chains, share=0.2)
        else:
            modes = self.explorer.search(self.model, [self.graph] + [[]] * (chains - 1))
        return self.explorer.sample(self.model, modes)
