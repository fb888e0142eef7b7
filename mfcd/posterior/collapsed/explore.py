"""How long to search for modes and to sample around them."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from mfcd._native import sampler
from mfcd.core.threads import thread_count
from mfcd.model.model import Graph, Model, graph_of
from mfcd.profiling import stage, step

NETWORK_ROUNDS = 4
EXPLORED_ROWS = 3000  # with more, a search of some of them has done most of the exploring
BRIEF = 0.2  # a search with a smaller share than this only follows a change of the model
# The chance that the shapes of mechanisms and noise say nothing about some edges' directions.
DISTRUST = 0.3
STUCK = 20.0  # nats below the best, where a chain has no mass to speak of


@dataclass(frozen=True)
class Draws:
    edges: np.ndarray  # rows (draw, cause, effect), chain after chain
    scores: np.ndarray  # (chains, draws per chain)


@dataclass(frozen=True)
class Schedule:
    warmup: int  # sweeps
    draws: int
    spacing: int  # sweeps per draw


@dataclass(frozen=True)
class Stretch:
    """Consecutive draws of one chain."""

    edges: np.ndarray
    scores: np.ndarray
    last: Graph


def joined(stretches: list[Stretch], chains: int = -1) -> Draws:
    """The draws of equally long stretches, which come chain after chain."""
    length = len(stretches[0].scores)
    edges = [each.edges + [number * length, 0, 0] for number, each in enumerate(stretches)]
    scores = np.array([each.scores for each in stretches])
    return Draws(np.concatenate(edges), scores if chains < 0 else scores.reshape(chains, -1))


def _may_guide(guide: Model, model: Model) -> bool:
    alike = (guide.curves, guide.shapes) == (model.curves, model.shapes)
    return model.rich and alike and np.array_equal(guide.samples.rows, model.samples.rows)


class Explorer:
    """Runs searches and chains. Their lengths depend on the problem, never on the clock."""

    def __init__(self, seed: int, chains: int, effort: float) -> None:
        self.chains = chains
        self.effort = effort
        self.random = np.random.default_rng(seed)

    def seed(self) -> int:
        return int(self.random.integers(2**63))

    def is_dear(self, model: Model) -> bool:
        """Whether each score takes a pass over many rows."""
        return model.rich and len(model.samples.x) > EXPLORED_ROWS * self.effort

    @step("search")
    def search(self, model: Model, starts: list[Graph], share: float = 1) -> list[sampler.Mode]:
        """A mode from each start, best first. An empty start means a fresh one."""
        d = len(model.prior.log_odds)
        patience = min(8 + d / 4, 50) if model.rich else min(4 * d, max(50, d / 2))
        patience = max(round(patience * share * self.effort), 1)
        if self.is_dear(model):
            patience = int(share >= BRIEF)
        # The search takes reading noise for the system's, so half of it goes by exact rows alone.
        guides = [model.cautious, *filter(None, [model.exact_part])]
        modes = [
            mode
            for number, guide in enumerate(guides)
            for mode in guide.scorer.search(
                starts[number :: len(guides)], patience, self.seed(), thread_count()
            )
        ]
        if not model.reading_cost:
            return sorted(modes, key=lambda mode: -mode.score)
        return self._settle(model, modes, starts)

    def _settle(
        self, model: Model, modes: list[sampler.Mode], starts: list[Graph]
    ) -> list[sampler.Mode]:
        """Move the modes by short chains to where the exact score is high, best first."""
        scores = np.array([model.score(mode.graph) for mode in modes])
        if starts[0] and model.score(starts[0]) > scores.max():
            modes[scores.argmin()].graph = starts[0]
        schedule = self.schedule(model, share=0.1)
        graphs = [mode.graph for mode in modes]
        draws = joined(self.run([model] * len(modes), graphs, modes, schedule, doubt=False))
        best = draws.scores.argmax(axis=1) + np.arange(len(modes)) * draws.scores.shape[1]
        scores = draws.scores.ravel()[best]
        best[scores < scores.max() - STUCK] = best[scores.argmax()]
        for mode, draw in zip(modes, best, strict=True):
            mode.graph = graph_of(draws.edges, draw, len(model.prior.log_odds))
        return [modes[number] for number in np.argsort(-scores, kind="stable")]

    def best(self, model: Model, modes: list[sampler.Mode]) -> Graph:
        """The best graph that the modes' parts make."""
        others = [] if model.reading_cost else [mode.graph for mode in modes[1:]]
        return list(model.scorer.recombine(modes[0].graph, others))

    @step("networks")
    def refine(self, model: Model, graph: Graph) -> tuple[Model, Graph]:
        """Alternate between fitting networks around the best graph and searching with them."""
        children = list(range(len(graph)))
        if self.is_dear(model):  # once, and by least squares, which spares the fits of the noise
            even = model.switched(True, False).with_networks(graph, children, self.seed())
            if model.shapes:
                return replace(model, networks=even.networks), graph
            return even, self.best(even, self.search(even, [graph] * 2, share=0.15))
        for _ in range(NETWORK_ROUNDS):
            model = model.with_networks(graph, children, self.seed())
            before, graph = graph, self.best(model, self.search(model, [graph] * 2, share=0.15))
            changed = [v for v in range(len(graph)) if graph[v] != before[v]]
            children = sorted({u for v in changed for u in (v, *graph[v])})
            if not children:
                break
        return model, graph

    def schedule(self, model: Model, share: float = 1) -> Schedule:
        """The length of a chain."""
        d = len(model.prior.log_odds)
        # A sweep visits every variable, and each visit weighs d parents and perhaps every reading.
        work = d * (d + 20 + 6 * model.reading_cost) * (4 if model.rich else 1)
        sweeps = np.clip(8e5 / work, 150, 1000 if d > 6 else 2000) * share * self.effort
        draws = int(np.clip(sweeps, 10, 1000 if d <= 6 else 250))
        spacing = max(round(sweeps / draws), 1)
        return Schedule(max(draws * spacing // 5, 10), draws, spacing)

    @step("chains")
    def run(
        self,
        models: list[Model],
        graphs: list[Graph],
        modes: list[sampler.Mode],
        schedule: Schedule,
        doubt: bool = True,
        guide: Model | None = None,
    ) -> list[Stretch]:
        """A stretch of graphs under each model, from its own graph. Chains jump between `modes`.

        Where scores are dear, a `guide` of the same rows and switches lends those that it has.
        """
        scorers = [model.scorer for model in models]
        guides = [(guide if guide and _may_guide(guide, each) else each).scorer for each in models]
        distrust = [DISTRUST * (doubt and model.rich) for model in models]
        with stage("sample"):
            runs = sampler.run_chains(
                scorers,
                guides,
                graphs,
                modes,
                *astuple(schedule),
                distrust,
                self.seed(),
                thread_count(),
            )
        return [Stretch(*each) for each in runs]
