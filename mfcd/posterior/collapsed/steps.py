"""A fit from start to finish: choose the model, find its modes, sample around them."""

from dataclasses import replace

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.core.threads import thread_count
from mfcd.posterior.base import Diagnostics, State
from mfcd.posterior.collapsed import checks, columns, fidelities, misfit, outliers, prior, shapes
from mfcd.posterior.collapsed.explore import Draws, Explorer
from mfcd.posterior.collapsed.model import Graph, Model, graph_of
from mfcd.posterior.collapsed.posterior import CollapsedPosterior, networks_from
from mfcd.posterior.collapsed.samples import Samples
from mfcd.posterior.knowledge import Knowledge

# Nats by which a nonlinear basis must improve some family before the slower search is run.
CURVED = 8.0
MOST_SEARCHED_ROWS = 1500  # the first nonlinear search needs no more; later steps use them all
ROUNDS = 4  # of any step that alternates with a search


class Fit:
    """The model and its best graph, as the steps of a fit improve them."""

    def __init__(
        self, data: Dataset, knowledge: Knowledge, explorer: Explorer, warm: State | None
    ) -> None:
        self.data, self.explorer, self.warm = data, explorer, warm or {}
        self.notes: list[str] = []
        self.trusted = np.ones(len(data.fidelities), bool)
        self.evidence_set_aside = 0.0  # of the untrusted fidelities' rows, under their own graphs
        self.warped = np.zeros(len(data.variables), bool)
        self.graph: Graph = []

        barred = checks.inert_variables(data, self.notes)
        samples = Samples(data, columns.standardising(data), np.ones(len(data.values), bool))
        cascade = fidelities.first_guess(samples)
        model = Model(samples, prior.log_odds(knowledge, barred), cascade)
        self.model = fidelities.affordable(replace(model, temperature=misfit.repetition(data)))
        if (wild := outliers.wild_rows(samples)).any():
            self._restandardise(~wild)
        columns.refuse_redundant(self.model.samples.data, np.asarray(~barred.all(axis=0)))
        checks.near_copies(self.model.samples, self.notes)

    def run(self, mechanism: str) -> CollapsedPosterior:
        self._search([self._warm_graph(), []], share=0.3)
        warps = self._choose_scale(mechanism)
        faithful = self.model
        self._weigh_fidelities()
        if mechanism != "linear":
            self._prefer_curves(faithful)
        if mechanism == "nonlinear" or (mechanism == "auto" and self._curved()):
            if mechanism == "nonlinear" or not misfit.batches_differ(self.model, self.graph):
                self._go_nonlinear(warps)
                self._weigh_fidelities()
        self._temper()
        self._bar_contradicted()
        draws = self._sample()
        figures = checks.convergence(draws, self.notes)
        figures |= checks.treatment(self.model, self.trusted, self.notes)
        checks.residuals(self.model, self.graph, self.notes)
        edges = fidelities.real_edges(self.model, draws, self.explorer.seed())
        diagnostics = Diagnostics(figures, tuple(self.notes))
        return CollapsedPosterior(self.model, self.trusted, edges, diagnostics, self.graph)

    def _search(self, starts: list[Graph], share: float) -> None:
        self.graph = self.explorer.best(self.model, self.explorer.search(self.model, starts, share))

    def _search_again(self) -> None:
        """Follow a change of the model."""
        self._search([self.graph] * 2, share=0.15)
        if self.model.nonlinear:
            self.model, self.graph = self.explorer.refine(self.model, self.graph)

    def _warm_graph(self) -> Graph:
        """The earlier fit's best graph, if it still obeys what is known."""
        if "best_edges" not in self.warm:
            return []
        _, causes, effects = self.warm["best_edges"].T
        odds = self.model.log_odds
        used = odds[causes, effects]
        obeys = not np.isneginf(used).any() and np.isposinf(used).sum() == np.isposinf(odds).sum()
        return graph_of(self.warm["best_edges"], 0, len(odds)) if obeys else []

    def _restandardise(self, rows: np.ndarray) -> None:
        self.model = shapes.rescaled(self.model, columns.standardising(self.data.take(rows)), rows)

    def _choose_scale(self, mechanism: str) -> shapes.Warps:
        """Tell outliers from the tails of skewed variables and of curved mechanisms."""
        whole = self.model, self.graph
        self._drop_strays()
        warps = shapes.Warps(self.model.samples)
        if self.model is not whole[0]:
            self._restandardise(self.model.samples.rows)
            if warps.candidates.any() or (mechanism != "linear" and self._curved()):
                self.model, self.graph = whole
                warps = shapes.Warps(self.model.samples)
        if mechanism == "linear" or not warps.candidates.any():
            return warps

        plain = self.model, self.graph
        self.model = shapes.rescaled(self.model, warps.scaling(warps.candidates))
        self._search([self.graph, []], share=0.3)
        if shapes.dependence(self.model, self.graph) > shapes.dependence(*plain):
            self.warped = warps.candidates
        else:
            self.model, self.graph = plain
        if not self._curved():
            self._drop_strays()
        return warps

    def _drop_strays(self) -> None:
        fewest = (1 - outliers.MOST_LEFT_OUT) * self.model.samples.rows.sum()
        for _ in range(ROUNDS):
            rows = self.model.samples.rows
            stray = outliers.stray_rows(self.model, self.graph)
            if not stray.any() or rows.sum() <= fewest + 1:
                return
            self.model = self.model.on_rows(rows & ~stray)
            if stray.sum() <= 0.005 * rows.sum() and self.model.nonlinear:
                return
            if self.model.nonlinear:  # the graph and the networks have bent towards the outliers
                self.model = replace(self.model, networks=())
                self._search([self.graph, []], share=0.7)
            self._search_again()

    def _weigh_fidelities(self) -> None:
        while fidelities.learnable(self.model):
            for _ in range(ROUNDS - 1):
                before, self.model = self.model, fidelities.learn(self.model, self.graph)
                if self.model is before:
                    break
                self._search([self.graph] * 2, share=0.15)
            unrelated = fidelities.unrelated_level(self.model, self.graph, self.explorer)
            if unrelated is None:
                return
            level, evidence = unrelated
            self.trusted[level] = False
            self.evidence_set_aside += evidence
            self.model = self.model.on_rows(self.model.samples.rows & (self.data.level != level))
            self._search([self.graph, []], share=0.3)

    def _prefer_curves(self, faithful: Model) -> None:
        """Experiments go where no observation has been. If only a cheap fidelity has been there, a
        curve looks like a flaw of that fidelity, so the two explanations must compete."""
        cascade = self.model.cascade
        if self.trusted.all() and not cascade.loose.any() and cascade.departure.max() < 0.1:
            return
        curved = fidelities.affordable(faithful.curved)
        graph = self.explorer.best(curved, self.explorer.search(curved, [self.graph] * 2, 0.2))
        flawed = fidelities.evidence(self.model, self.graph) + self.evidence_set_aside
        if fidelities.evidence(curved, graph) > flawed:
            self.model, self.graph = faithful, graph
            self.trusted[:] = True

    def _curved(self) -> bool:
        straight, bent = (
            each.scorer.climbed_scores(self.graph, thread_count())
            for each in (self.model, self.model.curved)
        )
        return bool(np.max(np.subtract(bent, straight)) > CURVED)

    def _go_nonlinear(self, warps: shapes.Warps) -> None:
        self.model = fidelities.affordable(self.model.curved)
        if not self._resume_nonlinear():
            few = self.model.on_rows(self.model.samples.at_most(MOST_SEARCHED_ROWS))
            if self.warped.any():
                few = self._reconsider_warps(few, warps)
            starts = [self.graph] + [[]] * (self.explorer.chains - 1)
            self.graph = self.explorer.best(few, self.explorer.search(few, starts))
            warped = warps.choose(few, self.graph, self.warped)
            if (warped != self.warped).any():
                self.warped, self.model = warped, shapes.rescaled(self.model, warps.scaling(warped))
                self._search([self.graph, []], share=0.5)
        self.model, self.graph = self.explorer.refine(self.model, self.graph)
        self._drop_strays()

    def _reconsider_warps(self, few: Model, warps: shapes.Warps) -> Model:
        """The warps did not make the model linear, so give both scales a short nonlinear search."""
        plain = warps.scaling(np.zeros_like(self.warped))
        models = [few, shapes.rescaled(few, plain)]
        graphs = [
            self.explorer.best(each, self.explorer.search(each, [self.graph, []], share=0.2))
            for each in models
        ]
        choice = int(np.argmax(list(map(shapes.dependence, models, graphs))))
        if choice:
            self.warped, self.model = np.zeros_like(self.warped), shapes.rescaled(self.model, plain)
        self.graph = graphs[choice]
        return models[choice]

    def _resume_nonlinear(self) -> bool:
        """Go on from the earlier fit's graph and networks, if they are on the same scale."""
        scaling, graph = self.model.samples.scaling, self._warm_graph()
        if not (
            graph and self.warm["nonlinear"] and np.array_equal(self.warm["knots"], scaling.knots)
        ):
            return False
        earlier = replace(self.model, networks=networks_from(self.warm))
        self.model = earlier.for_graph(graph)
        self._search([graph, self.graph], share=0.5)
        return True

    def _temper(self) -> None:
        """Weigh the likelihood down until chance correlations are as large as they should be."""
        for _ in range(ROUNDS):
            inflation = misfit.inflation(self.model, self.graph)
            if inflation < 1.3 * self.model.temperature:
                return
            self.model = replace(self.model, temperature=inflation)
            self._search_again()

    def _bar_contradicted(self) -> None:
        before = self.model, self.graph
        barred: list[tuple[int, int]] = []
        for _ in range(2 * ROUNDS):
            edges = misfit.contradicted(self.model, self.graph)
            if not edges:
                break
            barred += edges
            log_odds = self.model.log_odds.copy()
            log_odds[tuple(np.transpose(edges))] = -np.inf
            self.model = replace(self.model, log_odds=log_odds)
            self.graph = [
                [u for u in parents if (u, v) not in edges] for v, parents in enumerate(self.graph)
            ]
            self._search_again()
        if len(barred) < misfit.FEWEST_CONTRADICTED:
            self.model, self.graph = before
        else:
            self.notes.append(checks.hidden_causes(self.data, barred))

    def _sample(self) -> Draws:
        chains = self.explorer.chains
        if self.model.nonlinear:
            modes = self.explorer.search(self.model, [self.graph] * chains, share=0.2)
        else:
            modes = self.explorer.search(self.model, [self.graph] + [[]] * (chains - 1))
        return self.explorer.sample(self.model, modes)
