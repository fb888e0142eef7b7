"""The default strategy: fill a batch with the most information per cost."""

from collections.abc import Sequence

import numpy as np

from mfcd.design.gain import NEGLIGIBLE
from mfcd.design.greedy import SetGreedy
from mfcd.design.problem import Problem
from mfcd.design.space import Basket, Choice

# With no budget and no `n`, a batch ends when a pick gives less than this share of the first one's
# information per cost: the rest is better planned once these results are in.
OPEN_ENDED_SHARE = 0.1


def information_per_cost(problem: Problem, basket: Basket) -> None:
    """Buy what is worth its cost; if that leaves money and room, check the model with the rest."""
    cost, trusted = problem.space.cost, problem.posterior.trusted
    offered = basket.affordable() & trusted
    if not offered.any():
        return
    problem.gain.condition(problem.pending)
    greedy = SetGreedy(problem.gain, problem.useful_arms, offered / cost, floor=NEGLIGIBLE)
    while (affordable := basket.affordable() & trusted).any():
        choice, gain = _best(problem, greedy, basket, affordable)
        rate = gain / problem.space.price(choice.rows)[choice.level]
        dwindled = (
            basket.costs and rate < OPEN_ENDED_SHARE * basket.information[0] / basket.costs[0]
        )
        if not gain or (basket.open_ended and dwindled):
            break
        _buy(problem, greedy, basket, choice, gain)

    if basket.n is None and basket.costs:
        _prefer_single(problem, greedy, basket, offered)
    if not (basket.open_ended and basket.costs):
        level = basket.experiments[0].level if basket.costs else offered.nonzero()[1].max()
        _add_checks(problem, basket, level)


def _best(
    problem: Problem, greedy: SetGreedy, basket: Basket, offered: np.ndarray
) -> tuple[Choice, float]:
    """The experiment with the most gain per cost. Each level's set of targets is built apart."""
    space = problem.space
    worth = offered / space.cost
    if basket.max_targets == 1:
        return greedy.propose(worth)
    found = []
    for level in np.flatnonzero(offered.any(axis=0)):
        choice, gain = greedy.propose(worth * (np.arange(worth.shape[1]) == level))
        found.append(_filled(problem, greedy, basket, offered, choice, gain))
    return max(found, key=lambda each: each[1] / space.price(each[0].rows)[each[0].level])


def _filled(
    problem: Problem,
    greedy: SetGreedy,
    basket: Basket,
    offered: np.ndarray,
    choice: Choice,
    gain: float,
) -> tuple[Choice, float]:
    """`choice` with the further targets that are `offered`, affordable and worth their cost."""
    space, level = problem.space, choice.level

    def price(rows: Sequence[int]) -> tuple[float, np.ndarray]:
        allowed = (basket.affordable(rows) & offered)[:, level]
        return space.price(rows)[level], np.where(allowed, space.price_with(rows)[:, level], np.inf)

    return greedy.extend(choice, gain, price)


def _buy(problem: Problem, greedy: SetGreedy, basket: Basket, choice: Choice, gain: float) -> None:
    greedy.accept(choice, gain)
    basket.add(choice, gain, problem.gain.last_settled())


def _prefer_single(
    problem: Problem, greedy: SetGreedy, basket: Basket, offered: np.ndarray
) -> None:
    """Cheap picks can leave too little for one dear experiment that is worth more than them all."""
    to_beat = sum(basket.information) + NEGLIGIBLE
    if basket.max_targets * (greedy.survey()[1].max() + NEGLIGIBLE) <= to_beat:
        return
    problem.gain.condition(problem.pending)
    greedy.restart()
    empty = Basket(problem.space, basket.budget, 1, basket.max_targets)
    choice, gain = _filled(problem, greedy, empty, offered, *greedy.propose(offered.astype(float)))
    if gain > to_beat:
        basket.clear()
        _buy(problem, greedy, basket, choice, gain)
    else:
        problem.gain.condition([*problem.pending, *basket.experiments])


def _add_checks(problem: Problem, basket: Basket, level: int) -> None:
    """Add experiments from which little is expected, but which would expose the posterior if it is
    wrongly certain. Their information is mostly about edges that it may have missed.

    Unless `n` asks for more, no variable that is already in the plan gets one.
    """
    greedy = None
    while True:
        offered = basket.affordable() & (np.arange(problem.space.cost.shape[1]) == level)
        if basket.n is None:
            planned = [variable for each in basket.experiments for variable in each.variables]
            offered[np.isin(problem.variables, planned)] = False
        if not offered.any():
            return
        greedy = greedy or SetGreedy(
            problem.gain, problem.useful_arms, offered / problem.space.cost
        )
        choice, gain = _best(problem, greedy, basket, offered)
        _buy(problem, greedy, basket, choice, gain)
        basket.checks += 1
