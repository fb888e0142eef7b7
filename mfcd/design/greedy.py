"""The batch planner: propose the experiment with the most new information for its worth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mfcd.design.gain import NEGLIGIBLE, Gain
from mfcd.design.joint import JointGain
from mfcd.design.local import LocalGain
from mfcd.design.search import Optima, Score, maximise
from mfcd.design.space import Choice, Experiment, single

FIRST_ROUNDS = 6  # of GP-UCB, which start from the ends of every range
FIRST_WIDTH = 32
LATER_ROUNDS = 2  # which start from the best values found so far


@dataclass(frozen=True, eq=False)
class Arms:
    """V variables at M levels. An arm is one at one, and has the number row × M + level."""

    variables: np.ndarray  # (V,)
    values: np.ndarray  # (V, G) ascending
    positions: np.ndarray  # (V, G) the same, on the scale on which information is smooth
    levels: int = 1
    unordered: np.ndarray | None = None  # (V,) bool: the variables whose values are categories


class Greedy:
    """Proposes experiments one by one, each conditioned on those accepted before it.

    Information has diminishing returns, so an arm's last gain stands as a bound on its next, and
    only the arms that could then win are scored again.
    """

    def __init__(
        self,
        gain: Gain,
        arms: Arms,
        worth: np.ndarray,
        first: Optima | None = None,
        floor: float = 0.0,
    ) -> None:
        """Arms of no `worth` (V, M) are never proposed. `first` holds the gains if they are known.

        `floor` is taken off every gain, so that next to nothing at next to no cost cannot win.
        """
        self._gain, self._arms, self._floor = gain, arms, floor
        unordered = None if arms.unordered is None else arms.unordered.repeat(arms.levels)
        grid = arms.positions.repeat(arms.levels, axis=0)
        self._maximise = partial(maximise, grid=grid, unordered=unordered)
        self._first = first or self._maximise(
            self._score,
            worth=worth.ravel(),
            rounds=FIRST_ROUNDS,
            width=FIRST_WIDTH,
            ceiling=gain.remaining,
        )
        self._tried = worth > 0
        self.restart()

    def restart(self) -> None:
        """Take up the first gains again, once `gain` is conditioned as it was for them."""
        self._latest, self._current = self._first, True

    def survey(self) -> tuple[np.ndarray, np.ndarray]:
        """(V, M) every arm's best value, and its gain, before any experiment was accepted."""
        columns = self._first.column.reshape(self._tried.shape)
        gains = np.where(self._tried, self._first.score.reshape(columns.shape), 0)
        return np.take_along_axis(self._arms.values, columns, axis=1), gains

    def propose(self, worth: np.ndarray) -> tuple[Choice, float]:
        """The experiment on one variable with the largest gain × worth (V, M), and its gain.

        The gain is 0 if none exceeds the floor.
        """
        worth = worth.ravel()
        if self._current:
            winner = int(np.where(worth > 0, self._latest.score * worth, -1).argmax())
        else:
            self._latest = self._search(self._score, worth, self._latest)
            winner = self._latest.winner
        row, level = divmod(winner, self._arms.levels)
        choice = single(row, self._arms.values[row, self._latest.column[winner]], level)
        score = float(self._latest.score[winner])
        return choice, score and score + self._floor

    def accept(self, choice: Choice, gain: float) -> None:
        self._gain.add(choice.on(self._arms.variables), gain)
        self._current = False

    def _search(self, score: Score, worth: np.ndarray, earlier: Optima) -> Optima:
        ceiling = max(self._gain.remaining, 0)
        return self._maximise(
            score, worth=worth, rounds=LATER_ROUNDS, earlier=earlier, ceiling=ceiling
        )

    def _score(self, arms: np.ndarray, columns: np.ndarray) -> np.ndarray:
        rows, levels = np.divmod(arms, self._arms.levels)
        gains = self._gain(self._arms.variables[rows], self._arms.values[rows, columns], levels)
        return (gains - self._floor).clip(0)


class SetGreedy(Greedy):
    """Also builds an experiment's set of targets, one by one."""

    _gain: LocalGain

    def extend(
        self,
        choice: Choice,
        gain: float,
        price: Callable[[Sequence[int]], tuple[float, np.ndarray]],
    ) -> tuple[Choice, float]:
        """`choice` with further targets, as long as one raises its gain per cost, and that gain.

        `price(rows)` is the cost of an experiment, and (V,) that with each row added: infinite
        where it cannot be.
        """
        levels, bounds = self._arms.levels, self._latest
        worth, needed = np.zeros((2, *self._tried.shape))
        while gain:
            cost, costs = price(choice.rows)
            worth[:, choice.level] = self._tried[:, choice.level] / costs
            if not worth.any():
                break
            # What a target has to add, to leave the gain per cost as it is.
            needed[:, choice.level] = gain * (np.where(np.isfinite(costs), costs, cost) / cost - 1)
            to_beat = needed.ravel() + self._floor
            score = partial(self._score_added, choice.on(self._arms.variables), to_beat)
            found = self._search(score, worth.ravel(), bounds)
            if not (surplus := found.score[found.winner]):
                break
            row = found.winner // levels
            choice = choice.with_target(row, self._arms.values[row, found.column[found.winner]])
            gain += float(surplus + to_beat[found.winner])
            scored = np.isfinite(found.seen).any(axis=1)
            bounds = replace(found, score=found.score + scored * needed.ravel())
        return choice, gain

    def _score_added(
        self, base: Experiment, to_beat: np.ndarray, arms: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        rows = arms // self._arms.levels
        added = self._gain.extending(
            base, self._arms.variables[rows], self._arms.values[rows, columns]
        )
        return np.asarray((added - to_beat[arms]).clip(0))


class JointGreedy(Greedy):
    """Once a batch tells all particles apart, or has `longest` experiments, the joint estimate
    starts afresh, on the variables that the batch has set least."""

    _gain: JointGain

    def __init__(
        self,
        gain: JointGain,
        arms: Arms,
        worth: np.ndarray,
        first: Optima | None = None,
        longest: float = np.inf,
    ) -> None:
        super().__init__(gain, arms, worth, first)
        self._longest = longest
        self._turns = np.zeros(len(arms.variables))
        self._allowed = np.ones((len(arms.variables), 1), bool)

    def expect(self, pending: Sequence[Experiment]) -> None:
        """Count these experiments as part of the batch."""
        for each in pending:
            self._turns += np.isin(self._arms.variables, each.variables)
        self._gain.condition(pending[-int(min(self._longest, len(pending))) :])
        self._current = not pending

    def propose(self, worth: np.ndarray) -> tuple[Choice, float]:
        gain = self._gain
        room = gain.remaining > NEGLIGIBLE and len(gain.given) <= self._longest
        if gain.given and room and (worth * self._allowed).any():
            choice, nats = super().propose(worth * self._allowed)
            if nats > NEGLIGIBLE:
                return choice, nats
        gain.condition([])
        self.restart()
        self._allowed = (self._turns == self._turns[worth.any(axis=1)].min())[:, None]
        return super().propose(worth * self._allowed)

    def accept(self, choice: Choice, gain: float) -> None:
        super().accept(choice, gain)
        self._turns += self._arms.variables == self._arms.variables[choice.rows[0]]
