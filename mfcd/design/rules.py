"""What a good experimenter would do by hand: the rivals that planning has to beat."""

from collections.abc import Callable

import numpy as np

from mfcd.design.problem import Problem
from mfcd.design.space import Basket, Choice

# Standard deviations by which an experiment moves a variable at best. A fidelity whose average
# reading is noisier than that shows nothing.
LARGEST_MOVE = 3.0
LEFT_IN_DOUBT = 0.25  # the share of a pair's doubt that outlasts an experiment on one of its ends


def round_robin(problem: Problem, basket: Basket) -> None:
    """The variable that has been set least often, and of those the first."""
    _fill(problem, basket, lambda done, planned, cost: -(done + planned)[problem.variables])


def most_doubted(problem: Problem, basket: Basket) -> None:
    """The variable with the most doubt about its edges, for its cost.

    A pair's doubt is the chance that its likeliest state is wrong. Only the question's pairs count.
    """
    doubt = 1 - problem.question.states(problem.posterior.edge_probabilities().to_numpy()).max(0)

    def merit(done: np.ndarray, planned: np.ndarray, cost: np.ndarray) -> np.ndarray:
        left = LEFT_IN_DOUBT**planned
        return np.asarray((left * (doubt @ left))[problem.variables] / cost)

    _fill(problem, basket, merit)


def _fill(
    problem: Problem,
    basket: Basket,
    merit: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
) -> None:
    """Take targets by their `merit` (V,), given how often each variable has been set (d,), how
    often it is planned (d,), and its cost (V,). Ties go to the variable that was set least."""
    space, data, rows = problem.space, problem.posterior.data, np.arange(len(problem.variables))
    useful = _useful_levels(problem)
    if not useful.any():
        return
    levels = np.where(useful, space.cost, np.inf).argmin(axis=1)
    done = (data.hard | data.soft).sum(axis=0) / space.repeats
    planned, values = np.zeros(len(done)), _Ends(problem)
    for each in problem.pending:
        planned[list(each.variables)] += 1

    while (allowed := basket.affordable()[rows, levels]).any():
        choice = None
        while allowed.any():
            keys = merit(done, planned, space.cost[rows, levels])
            row = int(np.lexsort([(done + planned)[problem.variables], -keys, ~allowed])[0])
            choice = (choice or Choice((), (), levels[row])).with_target(row, values.take(row))
            planned[problem.variables[row]] += 1
            allowed = basket.affordable(choice.rows)[:, choice.level]
        assert choice
        basket.add(choice)


def _useful_levels(problem: Problem) -> np.ndarray:
    """(M,) bool: the trusted fidelities that can see most variables move, or else the real one."""
    posterior = problem.posterior
    reading_std = posterior.planning_particles(1, "graph", problem.seed, True)._layout.reading_std
    typical = np.median(reading_std[:, : len(posterior.variables)], axis=1)
    useful = typical < LARGEST_MOVE * np.sqrt(problem.space.repeats)
    useful[-1] = True
    return np.asarray(useful & posterior.trusted)


class _Ends:
    """Hands out each variable's ends in turn, the one farther from its centre first. Categories
    have no ends, so each has its turn. A treatment is never left at rest."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._taken: dict[int, list[float]] = {}
        for each in problem.pending:
            for variable, value in zip(each.variables, each.values, strict=True):
                self._taken.setdefault(variable, []).append(value)

    def take(self, row: int) -> float:
        problem, data = self._problem, self._problem.posterior.data
        variable = int(problem.variables[row])
        values = np.unique(problem.values[row])
        if data.treatments[variable] and values.any():
            values = values[values != 0]
        ends = values if problem.unordered[row] else values[[0, -1]]

        def to_model(x: np.ndarray) -> np.ndarray:
            return problem.posterior.scaling.to_model(x, np.array(variable))

        def turns(tried: np.ndarray) -> np.ndarray:
            nearest = np.abs(to_model(tried)[:, None] - to_model(ends)).argmin(axis=1)
            return np.bincount(nearest, minlength=len(ends))

        taken = self._taken.setdefault(variable, [])
        done = turns(data.values[data.hard[:, variable], variable]) / problem.space.repeats
        # Rounded, so that a tie is not broken by the units' rounding errors.
        reach = np.abs(to_model(ends)).round(9)
        taken.append(float(ends[np.lexsort([-reach, done + turns(np.array(taken))])[0]]))
        return taken[-1]
