"""Whether the data show hidden causes, and the chains if they do."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logsumexp, softmax

from mfcd._native import sampler
from mfcd.core.threads import thread_count
from mfcd.model.hidden import Conditions, Lines, measured, revealed, without_gaps
from mfcd.model.model import Graph, Model
from mfcd.posterior.collapsed import choices, latents
from mfcd.posterior.collapsed.explore import STUCK, Draws, Stretch, joined
from mfcd.posterior.collapsed.graphs import Graphs
from mfcd.posterior.collapsed.start import Start
from mfcd.posterior.collapsed.traces import Traces, traces_in
from mfcd.profiling import stage, step

FEWEST_ROWS = 30
CANDIDATES = 16  # draws of a row's hidden causes, to integrate them out
REFILLS = 10  # sweeps over the blanks, to forget how they were filled in before
LEGS = 4  # of each chain; hidden causes come and go between them
SMALL = 2e5  # variables² × rows, up to which the searches do all that they can
AGREED = 3.0  # nats between two searches that need no more
SHARES = 16  # where hidden causes are less likely than not, they get a whole number of these
SHORT = 12  # sweeps of a share; in many more, edges take over and leave its hidden cause idle
FAINT = -np.log(2 * SHARES - 1)  # the log odds of half a share

Mode = tuple[Graph, float]  # a graph with hidden parents, and its score


@dataclass(frozen=True)
class Found:
    modes: list[Mode]  # best first
    gain: float  # in nats, over the start's graph
    model: Model  # the start's, with the switches that suit them

    @property
    def wins(self) -> bool:
        return self.gain > 0


def finish(start: Start) -> tuple["HiddenCauses", Found | None]:
    """Look for hidden causes, and enrich the start as far as is needed to judge them. They make a
    graph dense, which is slow to enrich."""
    causes, sketch = HiddenCauses(start), start.model
    early = causes.find() if start.is_large or not sketch.rich else None
    if early and early.wins and not sketch.rich and causes.leave_all_plain(early):
        if (found := causes.judged(early)) and found.wins:
            return causes, found
    rival = bool(early and early.wins)
    few = start.on_few_rows() if start.is_large and (rival or start.shows_curves()) else None
    if few and early and rival:
        clear = HiddenCauses(few).confirmed()
        if clear and clear.wins:  # what few rows show, all rows show better
            return causes, replace(
                early, model=sketch.switched(clear.model.curves, clear.model.shapes)
            )
    start.enrich(few)
    if early or sketch.rich or start.model.samples is not sketch.samples:
        causes = HiddenCauses(start)
        return causes, causes.confirmed(early)
    return causes, None


class HiddenCauses:
    """Searches with straight mechanisms and Gaussian noise. The whole model judges the result."""

    def __init__(self, start: Start) -> None:
        self._start, self._explorer, self._model = start, start.explorer, start.model
        self._conditions = Conditions(start.model)
        self._native, self._prior = self._conditions.native(), start.model.prior.native
        self._work = len(start.graph) ** 2 * self._conditions.size  # of a sweep

    @step("hidden causes")
    def find(self, earlier: Found | None = None) -> Found | None:
        """Hidden causes that rival the start's graph or beat it, if all is straight."""
        start, model = self._start, self._model
        if model.samples.guides.sum() < FEWEST_ROWS:
            return None
        if self._work > SMALL and not (earlier and earlier.wins):
            traces = traces_in(self._native, start.graph)
            if not traces.broad:
                found = self._glance(traces)
                # A cause with more children may have yet others, and needs the whole search.
                if not found or not (model.rich or _has_factor(found.modes[0][0])):
                    return found
        starts = [earlier.modes[0][0] if earlier else start.graph, start.graph]
        modes, score = _with_causes(*self._search(starts, tries=1 if model.rich else 3))
        if not modes:
            return None
        gain = score - self._native.score(self._prior, start.graph, not model.rich)
        return Found(modes, gain, model) if gain > FAINT else None

    def _glance(self, traces: Traces) -> Found | None:
        """One try wherever the start's graph has traces of hidden causes."""
        (mode, runners_up), before = self._native.glance(
            self._prior, self._start.graph, traces.clusters, traces.pairs, self._explorer.seed()
        )
        modes, score = _with_causes([mode], sorted(runners_up, key=lambda each: -each[1]))
        return Found(modes, score - before, self._model) if modes else None

    @step("hidden causes")
    def judged(self, found: Found) -> Found | None:
        """The same, if the whole model agrees."""
        if not self._outlasts_filling(found.modes[0][0]):
            return None
        if not (self._model.rich or self._model.cascade.noisy.any()):
            return found
        if self._model.rich:
            extra, switches = self._beyond_lines(found.modes[0][0])
        else:
            extra, switches = self._beyond_independence(found.modes[0]), (False, False)
        found = Found(found.modes, found.gain + extra, self._model.switched(*switches))
        return found if found.gain > FAINT else None

    def _outlasts_filling(self, graph: Graph) -> bool:
        """Blanks that were filled in freely can look like hidden causes by chance. As in a Gibbs
        step, the graph must also win when they are drawn from the start's."""
        model, rival = self._model, self._start.graph
        if model.samples.has_latents or not model.samples.incomplete[model.samples.guides].any():
            return True
        for _ in range(REFILLS):
            model = latents.refilled(model, rival, self._explorer.random)
        native = Conditions(model).native()
        return bool(
            native.score(self._prior, graph, False) > native.score(self._prior, rival, False)
        )

    def confirmed(self, earlier: Found | None = None) -> Found | None:
        found = self.find(earlier)
        return found and self.judged(found)

    def leave_all_plain(self, found: Found) -> bool:
        """Whether no mechanism needs a curve or shaped noise, with these hidden causes or without.
        They can stand in for curves, and then leave no sign of them."""
        guesses = self.revealed(found.modes[0][0]), (self._model, self._start.graph)
        return not any(self._needs_more(*guess) for guess in guesses)

    def _needs_more(self, model: Model, graph: Graph) -> bool:
        return choices.pick_switches(
            model, self._start.switches, lambda each: each.score(graph), choices.likeliest
        ).rich

    def sample(self, found: Found) -> tuple[Draws, tuple[Lines, ...], Graph]:
        """The chains' graphs, straight mechanisms for each of their legs, and the best graph."""
        chains, d, modes = self._explorer.chains, len(self._start.graph), found.modes
        for _ in range(3 if self._work < SMALL else 0):
            if len(modes) > 1 and modes[0][1] - modes[1][1] > AGREED:
                modes = self._search([graph for graph, _ in modes[:2]], tries=4)[0]
        best, top = modes[0]
        graphs = [graph for graph, score in modes if score > top - STUCK] * chains
        draws = round(np.clip(50 * SMALL / self._work, 6, 40) * self._explorer.effort)
        with stage("sample"):
            legs = sum(self._run(graphs[:chains], LEGS, max(draws, 2), roams=True), [])
        stretches = [Stretch(without_gaps(leg.edges, d), np.array(leg.scores), []) for leg in legs]
        return joined(stretches, chains), tuple(map(Lines.of, legs)), measured(best)

    def mixed(self, found: Found, plain: Draws) -> tuple[np.ndarray, int, tuple[Lines, ...]]:
        """The edges and the number of the draws, and their legs, with hidden causes that do not
        win in their share of those. The other draws are spread evenly over the plain chains."""
        d, length = len(self._start.graph), max(plain.scores.size // SHARES, 1)
        count = max(round(SHARES * expit(found.gain)), 1)
        graphs, scores = zip(*found.modes, strict=True)
        places = np.searchsorted(np.cumsum(softmax(scores)), (np.arange(count) + 0.5) / count)
        with stage("sample"):
            legs = sum(self._run([graphs[place] for place in places], 1, SHORT), [])
        parts = [(Graphs(plain.edges, plain.scores.size, d), length * (SHARES - count))]
        parts += [(Graphs(without_gaps(leg.edges, d), SHORT, d), length) for leg in legs]
        starts = np.cumsum([0, *(size for _, size in parts)])
        edges = [
            drawn.edges_of(np.arange(size) * drawn.count // size) + [first, 0, 0]
            for (drawn, size), first in zip(parts, starts, strict=False)
        ]
        none = Lines(np.empty((0, 2), np.intp), np.empty(0), np.ones(d))
        return np.vstack(edges), SHARES * length, (*[none] * (SHARES - count), *map(Lines.of, legs))

    def _search(self, starts: list[Graph], tries: float) -> tuple[list[Mode], list[Mode]]:
        """A mode from each start, and the graphs that lost narrowly with one more hidden cause.
        Both come best first. Larger problems get fewer tries."""
        tries = np.clip(SMALL * tries / self._work, 1, tries) * self._explorer.effort
        passes = 5 if self._work < SMALL else 1 if self._work < 50 * SMALL else 0
        seed = self._explorer.seed()
        found = self._native.search(self._prior, starts, tries, passes, seed, thread_count())
        found.sort(key=lambda each: -each[0][1])
        return [mode for mode, _ in found], sorted(found[0][1], key=lambda mode: -mode[1])

    @step("hidden causes")
    def _run(
        self, graphs: list[Graph], legs: int, draws: int, roams: bool = False
    ) -> list[list[sampler.Leg]]:
        seed, threads = self._explorer.seed(), thread_count()
        return list(self._native.run(self._prior, graphs, legs, draws, roams, seed, threads))

    def revealed(self, graph: Graph) -> tuple[Model, Graph]:
        """The model and the graph, with one draw of the hidden causes as further variables."""
        lines, _, values = self._drawn(graph, 1)
        return revealed(self._model, values[0]), lines.graph

    def _fitted(self, graph: Graph) -> sampler.Leg:
        return self._run([graph], 1, 0)[0][0]

    def _beyond_independence(self, mode: Mode) -> float:
        """What the covariances of reading noise add to the gain of a mode. Fitted anew, its graph
        can fall short of the search's score, and the covariances are those of the new fit."""
        graph, score = mode
        own, rival = self._fitted(graph), self._fitted(self._start.graph)
        gained, lost = (self._conditions.coupling(Lines.of(leg)) for leg in (own, rival))
        return float(own.anchor_score - score + gained - lost)

    def _drawn(self, graph: Graph, count: int) -> tuple[Lines, np.ndarray, np.ndarray]:
        """Straight mechanisms, and (count, n, k) standard Gaussians and the draws made of them."""
        lines = Lines.of(self._fitted(graph))
        shape = count, len(self._model.samples.x), lines.count
        normal = self._explorer.random.standard_normal(shape)
        return lines, normal, self._conditions.drawn(lines, normal)

    def _beyond_lines(self, graph: Graph) -> tuple[float, tuple[bool, bool]]:
        """What the whole model adds to the gain of a graph, and under which switches. It is an
        estimate by importance sampling from the straight mechanisms, and errs on the low side."""
        model, samples = self._model, self._model.samples
        lines, normal, values = self._drawn(graph, CANDIDATES)
        rows, graph = samples.rows.copy(), lines.graph
        rows[rows] = samples.guides
        shown = revealed(model, values[0]).on_rows(rows)
        few = [s for s in self._start.switches if s <= (model.curves, model.shapes)]
        shown = choices.pick_switches(shown, few, lambda each: each.score(graph), choices.likeliest)
        extra = _richness(shown, graph) - _richness(model.on_rows(rows), self._start.graph)
        normal, values = normal[:, samples.guides], values[:, samples.guides]
        weights = _explains(shown, graph, values) + (normal**2 - values**2).sum(axis=2) / 2
        extra += (logsumexp(weights, axis=0, b=1 / CANDIDATES) - weights[0]).sum()
        return extra, (shown.curves, shown.shapes)


def _with_causes(modes: list[Mode], runners_up: list[Mode]) -> tuple[list[Mode], float]:
    """The modes if the best has hidden causes, or else any runners-up that rival it; and their
    score."""
    graph, score = modes[0]
    if graph != measured(graph):
        return modes, score
    together = float(logsumexp([-np.inf, *(each for _, each in runners_up)]))
    return runners_up if together >= score + FAINT else [], min(together, score)


def _has_factor(graph: Graph) -> bool:
    """Whether a hidden cause has more than two children."""
    return bool(np.bincount([u for parents in graph for u in parents])[len(graph) :].max() > 2)


def _explains(model: Model, graph: Graph, values: np.ndarray) -> np.ndarray:
    """(count, n): the log density of the hidden causes' children, given these values."""
    samples, data = model.samples, model.samples.data
    d, total = len(graph) - values.shape[2], np.zeros(values.shape[:2])
    families = [(v, parents) for v, parents in enumerate(graph) if parents and parents[-1] >= d]
    mechanisms = model.scorer.mechanisms(families, thread_count())
    for (v, parents), mechanism in zip(families, mechanisms, strict=True):
        inputs, hidden = samples.x[:, parents], [u - d for u in parents if u >= d]
        rest = samples.y.get(v, samples.x[:, v]), data.level, data.batch, data.soft[:, v]
        for own, drawn in zip(total, values, strict=True):
            inputs[:, -len(hidden) :] = drawn[:, hidden]
            own += np.where(data.hard[:, v], 0, mechanism.log_density(sampler.Cases(inputs, *rest)))
    return total


def _richness(model: Model, graph: Graph) -> float:
    """A graph's score beyond that of straight, Gaussian and independent families."""
    plain = replace(model, gaussian=True, curves=False, shapes=False).family_scores(graph).sum()
    density = model.prior.native.density(0, model.prior.open_edges(graph))
    return float(model.score(graph) - density + model.log_switch_prior - plain)
