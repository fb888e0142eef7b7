"""The greedy batch planner: add the experiment with the most new information per cost."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mfcd.design.gain import NEGLIGIBLE
from mfcd.design.problem import Problem
from mfcd.design.search import Optima, maximise
from mfcd.design.space import Basket, Experiment

FIRST_ROUNDS = 6  # of GP-UCB, on rough estimates, which are cheap enough for many arms a round
FIRST_WIDTH = 32
LATER_ROUNDS = 2  # on full estimates, starting from the best values found so far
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

    An arm is a (variable, fidelity) pair, numbered variable × M + level. Rough estimates bound
    every arm's gain, and only the arms that could then win get full ones.
    """

    def __init__(self, problem: Problem, worth: np.ndarray) -> None:
        self._problem = problem
        self._gain = problem.gain
        self._levels = problem.space.cost.shape[1]
        self._grid = problem.model_values.repeat(self._levels, axis=0)
        self._maximise = partial(maximise, unordered=problem.unordered.repeat(self._levels))
        self._bounds = self._screen(worth)
        self.saturated = False
        self.restart()

    def restart(self) -> None:
        """Forget the picks, and condition on the pending experiments alone."""
        pending = self._problem.pending
        self._edges = self._problem.edges
        self._retired: list[Experiment] = []
        self._retire(pending[:-LONGEST_CONDITION])
        self._gain.condition(pending[-LONGEST_CONDITION:])
        self._latest = self._bounds

    @property
    def most(self) -> float:
        """The nats that no single experiment is likely to exceed."""
        return float(self._bounds.score.max() + NEGLIGIBLE)

    def propose(self, worth: np.ndarray) -> tuple[int, float, int, float]:
        """The row, value, level and gain of the experiment with the largest gain × worth (V, M).

        The gain is 0 if no experiment has one that stands out from Monte Carlo noise.
        """
        gain, problem = self._gain, self._problem
        self.saturated |= gain.saturates(gain.known)
        if gain.saturates(gain.known) or len(gain.given) > LONGEST_CONDITION:
            self._retire(gain.given)
            gain.condition([])
            self._latest = self._bounds

        found = self._search(worth * self._novelty[:, None])
        if not gain.given and gain.saturates(found.score[found.winner]):
            self.saturated = True
            found = self._search(worth * self._edges.at_stake()[problem.variables, None])
        row, level = divmod(found.winner, self._levels)
        value = problem.values[row, found.column[found.winner]]
        self._proposed = found.score[found.winner] + NEGLIGIBLE
        if self.saturated and (problem.variables[row], value, level) in self._retired:
            value = untried_value(problem, row, [*self._retired, *gain.given])
            self._proposed = gain(problem.variables[[row]], np.array([value]), np.array([level]))[0]
        fresh = self._proposed * self._novelty[row]
        return row, value, level, fresh if fresh > NEGLIGIBLE else 0.0

    def accept(self, experiment: Experiment) -> None:
        """Condition on the latest proposal."""
        self._gain.add(experiment, self._proposed)

    def survey(self, offered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(V, M) the best value found for every arm that is `offered`, and its gain."""
        columns = self._latest.column.reshape(offered.shape)
        values = np.take_along_axis(self._problem.values, columns, axis=1)
        rows, levels = offered.nonzero()
        gains = np.zeros(offered.shape)
        gains[offered] = self._gain(self._problem.variables[rows], values[offered], levels).clip(0)
        self.saturated |= self._gain.saturates(self._gain.known + gains.max())
        return values, gains

    def _screen(self, worth: np.ndarray) -> Optima:
        """A bound on every arm's score, and its likely best value.

        Reading noise makes an estimate many times dearer, so the search runs at the top level,
        whose information bounds that of the levels that only blur it.
        """
        rough, levels = partial(self._score, self._gain.bound), self._levels
        at_top = np.zeros(worth.shape)
        at_top[:, -1] = worth.max(axis=1)
        top = self._maximise(
            rough,
            self._grid,
            at_top.ravel(),
            rounds=FIRST_ROUNDS,
            width=FIRST_WIDTH,
            ceiling=self._gain.ceiling,
        )
        score = top.score.reshape(worth.shape)[:, -1:]
        score = np.where(self._gain.blurred_levels(), score, self._gain.ceiling) * (worth > 0)
        bounds = replace(
            top, score=score.ravel(), column=top.column[levels - 1 :: levels].repeat(levels)
        )
        if len(worth) <= FIRST_WIDTH or levels == 1:
            return bounds
        return self._maximise(rough, self._grid, worth.ravel(), rounds=1, earlier=bounds)

    def _search(self, worth: np.ndarray) -> Optima:
        self._latest = self._maximise(
            partial(self._score, self._gain),
            self._grid,
            worth.ravel(),
            rounds=LATER_ROUNDS,
            earlier=self._latest,
            ceiling=max(self._gain.ceiling - self._gain.known - NEGLIGIBLE, 0),
        )
        return self._latest

    def _score(
        self, estimate: Callable[..., np.ndarray], arms: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        rows, levels = np.divmod(arms, self._levels)
        nats = estimate(self._problem.variables[rows], self._problem.values[rows, columns], levels)
        # Without the deduction, noise divided by a small cost would outbid a real gain.
        return (nats - NEGLIGIBLE).clip(0)

    def _retire(self, experiments: Sequence[Experiment]) -> None:
        for experiment in experiments:
            self._edges = self._edges.after(experiment.variable)
        self._retired += experiments
        share = self._edges.at_stake() / self._problem.edges.at_stake()
        self._novelty = share[self._problem.variables].clip(np.finfo(np.float32).tiny)


def information_per_cost(problem: Problem, basket: Basket) -> None:
    """Buy what is worth its cost; if that leaves money and room, check the model with the rest."""
    trusted = problem.posterior.trusted
    offered = basket.affordable() & trusted
    if not offered.any():
        return
    cost = problem.space.cost
    greedy = Greedy(problem, offered / cost)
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

    if basket.n is None and basket.costs and not greedy.saturated:
        _prefer_single(greedy, basket, offered)
    if not (basket.open_ended and basket.costs):
        level = basket.experiments[0].level if basket.costs else offered.nonzero()[1].max()
        add_checks(problem, basket, level)


def _prefer_single(greedy: Greedy, basket: Basket, offered: np.ndarray) -> None:
    """Cheap picks can leave too little for one dear experiment that is worth more than them all."""
    to_beat = sum(basket.information) + NEGLIGIBLE
    if greedy.most > to_beat:
        greedy.restart()
        single = greedy.propose(offered.astype(float))
        if single[-1] > to_beat:
            basket.clear()
            basket.add(*single)


def add_checks(problem: Problem, basket: Basket, level: int) -> None:
    """Add experiments that the posterior expects nothing from, but that would expose it if it is
    wrongly certain: on the least tested variables first, and of those the ones that move the most.

    Unless `n` asks for more, no variable that is already in the plan gets one.
    """
    d = len(problem.posterior.variables)
    stake = problem.edges.at_stake()[problem.variables]
    done = problem.posterior.data.hard.sum(axis=0)[problem.variables] / problem.space.repeats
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
    variable, data = problem.variables[row], problem.posterior.data
    tried = [each.value for each in planned if each.variable == variable]
    tried += np.unique(data.values[data.hard[:, variable], variable]).tolist()
    taken = np.append(problem.posterior.scaling.to_model(np.array(tried), variable), 0.0)
    distance = np.abs(problem.model_values[row][:, None] - taken).min(axis=1)
    # Rounded, so that a tie is not broken by the units' rounding errors.
    return float(problem.values[row, distance.round(9).argmax()])
