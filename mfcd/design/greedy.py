"""The greedy batch planner: add the experiment with the most new information per cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mfcd.design.edges import OpenEdges
from mfcd.design.gain import NEGLIGIBLE
from mfcd.design.problem import Problem
from mfcd.design.search import Optima, maximise
from mfcd.design.space import Basket, Experiment

FIRST_ROUNDS = 7  # of GP-UCB
LATER_ROUNDS = 2  # later picks start from the best values found so far
# Every kernel call simulates the experiments that it conditions on, so they are kept few.
LONGEST_CONDITION = 24
# With no budget and no `n`, a batch ends when a pick gives less than this share of the first one's
# information per cost: the rest is better planned once these results are in.
OPEN_ENDED_SHARE = 0.1


class Greedy:
    """Proposes experiments one by one, each conditioned on the pending ones and those before it.

    P particles can tell at most log P nats apart. When the planned experiments use that up, they
    are retired: they leave the joint estimate, and from then on discount each variable by the share
    of its uncertain edges that they address. If a single experiment uses it up, information cannot
    rank the variables, and the doubt about their edges does.

    An arm is a (variable, fidelity) pair, numbered variable × M + level.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._gain = problem.gain
        self._levels = problem.space.cost.shape[1]
        self._grid = problem.model_values.repeat(self._levels, axis=0)
        self._edges = OpenEdges(problem.probability)
        self._at_first = self._edges.at_stake()[problem.variables]
        self._novelty = np.ones(len(problem.variables))
        self._retired: list[Experiment] = []
        self._latest: Optima | None = None
        self.first: Optima | None = None  # the search that was conditioned on no pick
        self.saturated = False

        self._retire(problem.pending[:-LONGEST_CONDITION])
        self._gain.condition(problem.pending[-LONGEST_CONDITION:])

    def propose(self, worth: np.ndarray) -> tuple[int, float, int, float]:
        """The row, value, level and gain of the experiment with the largest gain × worth (V, M).

        The gain is 0 if no experiment has one that stands out from Monte Carlo noise.
        """
        gain = self._gain
        self.saturated |= gain.saturates(gain.known)
        if gain.saturates(gain.known) or len(gain.given) > LONGEST_CONDITION:
            self._retire(gain.given)
            gain.condition([])
            self._latest = None if self._problem.pending else self.first

        found = self._search(worth * self._novelty[:, None])
        if not gain.given and gain.saturates(found.score[found.winner]):
            self.saturated = True
            stake = self._edges.at_stake()[self._problem.variables]
            found = replace(found, winner=int((found.score * (worth.T * stake).T.ravel()).argmax()))
        row, level = divmod(found.winner, self._levels)
        value = self._problem.values[row, found.column[found.winner]]
        self._proposed = found.score[found.winner] + NEGLIGIBLE
        if self.saturated and (self._problem.variables[row], value, level) in self._retired:
            value = untried_value(self._problem, row, [*self._retired, *gain.given])
            self._proposed = self._score(np.array([found.winner]), np.array([value]))[0]
        fresh = self._proposed * self._novelty[row]
        return row, value, level, fresh if fresh > NEGLIGIBLE else 0.0

    def accept(self, experiment: Experiment) -> None:
        """Condition on the latest proposal."""
        self._gain.add(experiment, self._proposed)

    def _search(self, worth: np.ndarray) -> Optima:
        def score(arms: np.ndarray, columns: np.ndarray) -> np.ndarray:
            # Without the deduction, noise divided by a small cost would outbid a real gain.
            values = self._problem.values[arms // self._levels, columns]
            return (self._score(arms, values) - NEGLIGIBLE).clip(0)

        self._latest = maximise(
            score,
            self._grid,
            worth.ravel(),
            rounds=FIRST_ROUNDS if self._latest is None else LATER_ROUNDS,
            earlier=self._latest,
            ceiling=max(self._gain.ceiling - self._gain.known - NEGLIGIBLE, 0),
        )
        self.first = self.first or self._latest
        return self._latest

    def _score(self, arms: np.ndarray, values: np.ndarray) -> np.ndarray:
        rows, levels = np.divmod(arms, self._levels)
        return self._gain(self._problem.variables[rows], values, levels)

    def _retire(self, experiments: Sequence[Experiment]) -> None:
        for experiment in experiments:
            self._edges.plan(experiment.variable)
        self._retired += experiments
        share = self._edges.at_stake()[self._problem.variables] / self._at_first
        self._novelty = share.clip(np.finfo(np.float32).tiny)


def information_per_cost(problem: Problem, basket: Basket) -> None:
    """Buy what is worth its cost; if that leaves money and room, check the model with the rest."""
    trusted = problem.posterior._trusted()
    offered = basket.affordable() & trusted
    if not offered.any():
        return
    greedy = Greedy(problem)
    cost = problem.space.cost
    while (affordable := basket.affordable() & trusted).any():
        row, value, level, gain = greedy.propose(affordable / cost)
        enough = (
            basket.open_ended
            and basket.costs
            and gain / cost[row, level] < OPEN_ENDED_SHARE * basket.information[0] / basket.costs[0]
        )
        if not gain or enough:
            break
        greedy.accept(basket.add(row, value, level, gain))
    basket.saturated = greedy.saturated

    if basket.n is None and basket.costs and greedy.first and not greedy.saturated:
        _prefer_single(problem, basket, greedy.first, offered)
    if not (basket.open_ended and basket.costs):
        level = basket.experiments[0].level if basket.costs else offered.nonzero()[1].max()
        add_checks(problem, basket, level)


def _prefer_single(problem: Problem, basket: Basket, first: Optima, offered: np.ndarray) -> None:
    """Cheap picks can leave too little for one dear experiment that is worth more than them all."""
    gains = np.where(offered.ravel(), first.score, 0) + NEGLIGIBLE
    row, level = divmod(int(gains.argmax()), offered.shape[1])
    if gains.max() > sum(basket.information) + NEGLIGIBLE:
        basket.clear()
        basket.add(row, problem.values[row, first.column[gains.argmax()]], level, gains.max())


def add_checks(problem: Problem, basket: Basket, level: int) -> None:
    """Add experiments that the posterior expects nothing from, but that would expose it if it is
    wrongly certain: on the least tested variables first, and of those the ones that move the most.

    Unless `n` asks for more, no variable that is already in the plan gets one.
    """
    d = len(problem.probability)
    stake = OpenEdges(problem.probability).at_stake()[problem.variables]
    done = problem.posterior._data.hard.sum(axis=0)[problem.variables] / problem.space.repeats
    while True:
        planned = [*problem.pending, *basket.experiments]
        counts = np.bincount([each.variable for each in planned], minlength=d)[problem.variables]
        allowed = basket.affordable()[:, level]
        if basket.n is None:
            allowed &= ~np.isin(problem.variables, [each.variable for each in basket.experiments])
        if not allowed.any():
            return
        merit = stake / (1 + done) / problem.space.cost[:, level]
        row = int(np.lexsort([-merit, counts, ~allowed])[0])
        basket.add(row, untried_value(problem, row, planned), level, 0.0)
        basket.checks += 1


def untried_value(problem: Problem, row: int, planned: Sequence[Experiment]) -> float:
    """The allowed value farthest from the variable's centre and from all it has been set to."""
    variable, data = problem.variables[row], problem.posterior._data
    tried = [each.value for each in planned if each.variable == variable]
    tried += np.unique(data.values[data.hard[:, variable], variable]).tolist()
    taken = np.append(problem.posterior._scaling.to_model(np.array(tried), variable), 0.0)
    distance = np.abs(problem.model_values[row][:, None] - taken).min(axis=1)
    # Rounded, so that a tie is not broken by the units' rounding errors.
    return float(problem.values[row, distance.round(9).argmax()])
