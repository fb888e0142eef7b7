"""Finding where the chains should start: the likeliest model, and its likeliest graph."""

from copy import copy
from dataclasses import replace

import numpy as np

from mfcd.core.blocks import MOST_LOOKED_AT, at_most
from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError
from mfcd.model import columns, scales
from mfcd.model.cells import first_cells, first_values
from mfcd.model.model import Graph, Model, graph_of
from mfcd.model.prior import graph_prior
from mfcd.model.samples import Samples
from mfcd.model.variables import Columns
from mfcd.posterior.base import State
from mfcd.posterior.collapsed import choices, fidelities, latents, trust
from mfcd.posterior.collapsed.choices import likeliest
from mfcd.posterior.collapsed.explore import Explorer
from mfcd.posterior.collapsed.plain import looks_plain
from mfcd.posterior.knowledge import Knowledge
from mfcd.profiling import step

SWITCHES = {
    "auto": [(False, False), (False, True), (True, False), (True, True)],
    "linear": [(False, False)],
    "nonlinear": [(True, False), (True, True)],
}
FEWEST_ROWS = 4
MOST_SEARCHED_ROWS = 1500  # a first search over rows needs no more; later steps use them all
ROUNDS = 4  # of any step that alternates with a search
MOST_REGAINED = 0.3  # nats a cell; about what exponential noise gains from the right directions

Guess = tuple[Model, Graph]


class Start:
    """A model and a graph that take turns to improve. None is a draw: the chains move on."""

    @step("prepare")
    def __init__(
        self,
        data: Dataset,
        knowledge: Knowledge,
        explorer: Explorer,
        mechanism: str,
        notes: list[str],
    ) -> None:
        if len(data.values) < FEWEST_ROWS:
            raise InputError(
                f"a fit needs at least {FEWEST_ROWS} rows; the table has {len(data.values)}"
            )
        self.explorer, self.mechanism, self.switches = explorer, mechanism, SWITCHES[mechanism]
        self.trust = np.ones(len(data.fidelities))  # that each follows the real system's graph
        self.model: Model
        self.graph: Graph = []
        self._plain = False  # whether the residuals show no sign of needing more than lines
        self._set_aside = 0.0  # the evidence of the untrusted levels' rows
        barred = columns.inert_variables(data, notes)
        self._columns = Columns(data)
        columns.refuse_redundant(data, ~barred.all(axis=0) & ~self._columns.discrete)
        # A copy of a row is no further sample, and a row that is wild as a whole is none at all.
        self.rows = ~columns.copies(data) & ~self._columns.wild_rows
        self._prior = graph_prior(knowledge, barred)
        self._scalable = np.asarray(~barred.all(axis=0) & (mechanism != "linear"))
        self._standing = [
            scales.standing_scales(self._columns, v)[: None if free else 1]
            for v, free in enumerate(self._scalable)
        ]
        self.dictionary = self._standing

    @step("first guess")
    def sketch(self, warm: State | None) -> None:
        """Get as far as straight mechanisms with Gaussian noise allow."""
        self._guide(self._warm_graph(warm))
        self._complete()
        faithful = self.model
        self._weigh_fidelities()
        self._prefer_curves(faithful)

    @step("mechanisms")
    def enrich(self, few: "Start | None" = None) -> None:
        """Go on to curves, shaped noise and other scales. `few` has done so on some of the rows."""
        searched: set[tuple[bool, bool]] = set()
        before: Graph = []
        if few and few.model.curves:
            searched.add(self._take_curves(few))
        for _ in range(ROUNDS // 2 if searched else ROUNDS):
            moved = bool(searched) and not self._plain and self._pick_wild(*self._now)
            moved |= bool(searched) and self._pick_scales()
            switches = self._pick_switches()
            if switches == (False, True) and searched == {switches}:
                switches = self._try_networks()
            if switches in searched and (not moved or self.graph == before):
                break
            before = self.graph if searched else []
            if switches == (True, True) and not searched:
                # What curves leave over looks like shaped noise until networks have been fitted.
                curved, shaped = self.model.switched(True, False), self.model.switched(False, True)
                if curved.climbed_score(self.graph) > shaped.climbed_score(self.graph):
                    self.model, switches = curved, (True, False)
            if self.model.rich and switches not in searched:
                self._search_afresh(share=0.3 if searched else 1)
            elif searched and not (self.model.curves and self.explorer.is_dear(self.model)):
                self._search([self.graph] * 2, share=0.15)
            searched.add(switches)
            if self.model.curves:
                self.model, self.graph = self.explorer.refine(self.model, self.graph)
            self._complete()
            if self.model.rich:
                self._weigh_fidelities()
        if self.model.cells.wild.any() and self._now != self.switches[0]:
            self._try_plain()

    def _take_curves(self, few: "Start") -> tuple[bool, bool]:
        """What few rows show, all rows show better. So these go on from there.
        Returns the switches."""
        model, self.graph = self.model, few.graph
        if few.model.cells.scales != model.cells.scales:
            model = model.on_cells(replace(model.cells, scales=few.model.cells.scales))
        model = replace(model.switched(*few._now), networks=few.model.networks)
        self.model, self.graph = self.explorer.refine(fidelities.affordable(model), self.graph)
        self._complete()
        self._weigh_fidelities()
        return self._now

    @property
    def is_large(self) -> bool:
        return bool(self.model.samples.rows.sum() > 2 * MOST_SEARCHED_ROWS)

    def on_few_rows(self) -> "Start":
        """The same sketch of some of the rows, enriched."""
        few = copy(self)
        few.rows, few.trust = self.model.samples.at_most(MOST_SEARCHED_ROWS), self.trust.copy()
        model = self.model.on_rows(few.rows)
        few.model = replace(model, gaussian=True)
        few._search([self.graph, []], share=0.3)
        few.model = model
        few.enrich()
        return few

    def shows_curves(self) -> bool:
        """Whether some of the rows gain from curves around the sketch's graph."""
        if len(self.switches) == 1:
            return False
        few = self._on_at_most(MOST_SEARCHED_ROWS)
        return choices.pick_switches(
            few, self.switches, lambda each: each.climbed_score(self.graph), likeliest
        ).curves

    def rows_trusted(self, above: float) -> np.ndarray:
        return np.asarray(self.rows & (self.trust > above)[self._columns.data.level])

    def _pick_switches(self) -> tuple[bool, bool]:
        def score(model: Model) -> float:
            if self.is_large and self.model.networks:  # all rows have had their search with curves
                return float(model.family_scores(self.graph).sum())
            return model.climbed_score(self.graph)

        self.model = fidelities.affordable(
            choices.pick_switches(self.model, self.switches, score, likeliest)
        )
        return self._now

    def _try_networks(self) -> tuple[bool, bool]:
        """Shaped noise can stand in for curves that the fixed ramps fit only in part. If those
        gain half as much as it does, fitted ramps get their turn."""
        curved = fidelities.affordable(self.model.switched(True, False))
        plain, shaped, bent = (
            each.climbed_score(self.graph)
            for each in (self.model.switched(False, False), self.model, curved)
        )
        if bent > (plain + shaped) / 2:
            everyone = list(range(len(self.graph)))
            curved = curved.with_networks(self.graph, everyone, self.explorer.seed())
            if curved.climbed_score(self.graph) > shaped:
                self.model = curved
        return self._now

    @property
    def _now(self) -> tuple[bool, bool]:
        return self.model.curves, self.model.shapes

    def _try_plain(self) -> None:
        """A wild reading that was missed can pass for a curve or a heavy tail, which then hides it.
        So the simplest switches judge the readings too, and stay if they do better."""

        def worth(model: Model, graph: Graph) -> float:
            others = model.log_switch_prior + model.log_scale_terms().sum()
            latent = latents.log_latent_density(model, graph, model.cells.wild)
            return float(model.score(graph) + others + model.cells.log_wild_terms() - latent)

        flexible = self.model, self.graph
        self.model = self.model.switched(*self.switches[0])
        for _ in range(2):
            self._pick_wild(*self._now)
            self._complete()
        if worth(self.model, self.graph) < worth(*flexible):
            self.model, self.graph = flexible

    def _pick_wild(self, curves: bool, shapes: bool) -> bool:
        """Judge the suspect readings by mechanisms with these switches. Returns whether a verdict
        changed. The worst readings hide the next worst, so it takes turns."""
        first = judge = self.model.switched(curves, shapes)
        for _ in range(ROUNDS):
            before, judge = judge, latents.pick_wild(judge, self.graph, self.explorer.random, False)
            if judge is before:
                break
        judge = latents.acquitted(judge, self.graph)
        changed = not np.array_equal(judge.cells.wild, first.cells.wild)
        if changed:
            self.model = replace(self.model, samples=judge.samples)
        return changed

    @property
    def _flexible(self) -> tuple[bool, bool]:
        return self.switches[-1]

    def _search(self, starts: list[Graph], share: float) -> None:
        self.graph = self.explorer.best(self.model, self.explorer.search(self.model, starts, share))

    def _on_at_most(self, rows: int) -> Model:
        return self.model.on_rows(self.model.samples.at_most(rows))

    def _search_afresh(self, share: float) -> None:
        few = self._on_at_most(MOST_SEARCHED_ROWS)
        starts = [self.graph] + [[]] * (self.explorer.chains - 1 if share == 1 else 1)
        self.graph = self.explorer.best(few, self.explorer.search(few, starts, share))

    def _warm_graph(self, warm: State | None) -> Graph:
        """The earlier fit's best graph, if it still obeys what is known."""
        if not warm or "best_edges" not in warm:
            return []
        _, causes, effects = warm["best_edges"].T
        odds = self._prior.log_odds
        used = odds[causes, effects]
        obeys = not np.isneginf(used).any() and np.isposinf(used).sum() == np.isposinf(odds).sum()
        return graph_of(warm["best_edges"], 0, len(odds)) if obeys else []

    def _guide(self, graph: Graph) -> None:
        """Search as if all were linear and Gaussian: on the plain scales, and on those that make
        each variable look Gaussian by itself. Go on from the one that the whole model prefers."""
        values = first_values(self._columns)
        plain = tuple(options[0] for options in self._standing)
        found = [self._guess(values, plain, graph, test=not self.switches[0][0])]
        if self._plain:
            self.switches = SWITCHES["linear"]
        else:
            marginal = tuple(self._marginal_scale(v, column) for v, column in enumerate(values.T))
            found += [self._guess(values, marginal, graph)] if marginal != plain else []
        if len(found) > 1:
            rows = self.model.samples.at_most(MOST_SEARCHED_ROWS) if self.is_large else self.rows
            prior = self._prior.expecting(found[0][1])
            found = [(replace(model, prior=prior), graph) for model, graph in found]
            few = [(model.on_rows(rows), graph) for model, graph in found]
            model, self.graph = self._likelier(*few)
            self.model = found[model is few[1][0]][0]
        if (prior := self.model.prior.expecting(self.graph)) is not self.model.prior:
            self.model = replace(self.model, prior=prior)  # which forgets its scores

    def _guess(
        self, values: np.ndarray, chosen: tuple[scales.Scale, ...], start: Graph, test: bool = False
    ) -> Guess:
        """The search on some scales. With `test`, it also finds out whether all is plain."""
        samples = Samples(first_cells(self._columns, values, chosen), self.rows)
        model = Model(samples, self._prior, fidelities.first_guess(samples))
        self.model = fidelities.affordable(replace(model, gaussian=bool(samples.y)))
        self._search([start, []], share=0.3)
        self.model = replace(self.model, gaussian=False) if samples.y else self.model
        self._plain = test and not samples.cells.wild.any() and looks_plain(self.model, self.graph)
        if not self._plain:
            if self._pick_wild(self._flexible[0], False) and not self.model.rich:
                self._search([self.graph, []], share=0.3)
            self._plain = (
                test and bool(self.model.cells.wild.any()) and looks_plain(self.model, self.graph)
            )
        return self.model, self.graph

    def _likelier(self, plain: Guess, marginal: Guess) -> Guess:
        """The scales that suit the most flexible model. Splines can stand in for skewed noise in a
        graph that points the wrong way, or for curves, so the plain scales get a second chance."""

        def worth(model: Model, graph: Graph) -> float:
            others = model.log_scale_terms().sum() + model.cells.log_wild_terms()
            return float(model.climbed_score(graph) + model.log_switch_prior + others)

        def flexible(guess: Guess) -> Guess:
            return guess[0].switched(*self._flexible), guess[1]

        to_beat = worth(*flexible(marginal))
        lead = to_beat - worth(*flexible(plain))
        if 0 < lead < MOST_REGAINED * marginal[0].samples.x.size:
            shaped = plain[0].switched(False, True)
            shaped = shaped.on_rows(shaped.samples.at_most(MOST_SEARCHED_ROWS))
            plain = plain[0], self.explorer.search(shaped, [plain[1]] * 2, share=0.1)[0].graph
            lead = to_beat - worth(*flexible(plain))
        if lead > 0 and to_beat > worth(marginal[0].switched(False, True), marginal[1]):
            everyone, seed = list(range(len(plain[1]))), self.explorer.seed()
            fitted = [
                worth(m.with_networks(g, everyone, seed), g)
                for m, g in map(flexible, (marginal, plain))
            ]
            lead = fitted[0] - fitted[1]
        return marginal if lead > 0 else plain

    def _marginal_scale(self, v: int, values: np.ndarray) -> scales.Scale:
        typical = at_most(values[self._columns.typical[:, v] & ~self._columns.far[:, v]])
        if self._columns.discrete[v] or not self._scalable[v]:
            return self._standing[v][0]
        spline = scales.fitted_scale(typical, np.full((len(typical), 1), len(typical) ** -0.5))
        options = self._standing[v] + ([spline] if spline else [])
        return max(options, key=lambda scale: scales.marginal_fit(scale, typical))

    def _complete(self) -> None:
        """Let the latent cells and the graph settle together."""
        samples = self.model.samples
        for _ in range(ROUNDS if samples.many_latents else samples.has_latents):
            for _ in range(2):
                self.model = latents.redrawn(self.model, self.graph, self.explorer.random)
            self.model = latents.pick_cuts(self.model, self.graph, likeliest)
            self.model = latents.redrawn(self.model, self.graph, self.explorer.random)
            if not self.model.rich:
                self._search([self.graph] * 2, share=0.1)

    @step("scales")
    def _pick_scales(self) -> bool:
        """Refit the splines and take the likeliest scales. Returns whether any changed."""
        model, dictionary = self._on_at_most(MOST_LOOKED_AT), []
        flexible = model.switched(*self._flexible)
        for v, now in enumerate(model.cells.scales):
            free = self._scalable[v] and not self._columns.discrete[v] and not self._plain
            splines = choices.splines_for(model, v, self.graph[v]) if free else []
            dictionary.append(list(dict.fromkeys([now, *self._standing[v], *splines])))
        changes, self.dictionary = choices.pick_scales(flexible, self.graph, dictionary, likeliest)
        if changes:
            self.model = self.model.on_cells(self.model.cells.with_scales(changes))
        return bool(changes)

    @step("fidelities")
    def _weigh_fidelities(self) -> None:
        while levels := fidelities.learnable(self.model):
            for _ in range(ROUNDS - 1):
                before, self.model = self.model, fidelities.learn(self.model, self.graph)
                if self.model is before:
                    break
                self._search([self.graph] * 2, share=0.15)
            for level in levels[::-1]:
                self.trust[level], alone = trust.weigh(self.model, self.graph, level, self.explorer)
                if self.trust[level] <= 0.5:
                    self._set_aside += alone
                    break
            else:
                return
            self.model = self.model.on_rows(self.rows_trusted(0.5))
            self._search([self.graph, []], share=0.3)

    def _prefer_curves(self, faithful: Model) -> None:
        """Experiments go where no observation has been. If only a cheap fidelity has been there, a
        curve looks like a flaw of that fidelity, so the two explanations must compete."""
        cascade = self.model.cascade
        flawed = self.trust.min() <= 0.5 or cascade.loose.any() or cascade.departure.max() >= 0.1
        if not flawed or not self._flexible[0]:
            return
        curved = fidelities.affordable(faithful.switched(True, False))
        graph = self.explorer.best(curved, self.explorer.search(curved, [self.graph] * 2, 0.2))
        if trust.evidence(curved, graph) > trust.evidence(self.model, self.graph) + self._set_aside:
            self.model, self.graph, self._set_aside = faithful, graph, 0.0
            self.trust[:] = 1
