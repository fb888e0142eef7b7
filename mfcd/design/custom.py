"""A user's own strategy: any object with a method `choose(request)`."""

from collections.abc import Iterable
from numbers import Real
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, position
from mfcd.design.problem import Problem
from mfcd.design.space import Basket, Experiment

Named = tuple[str, float | str, str]  # (variable, value or label, fidelity)


class Request:
    """What a strategy is told, by name and in the user's units."""

    def __init__(self, problem: Problem, basket: Basket) -> None:
        space, names = problem.space, problem.posterior.variables
        self._problem = problem
        self._settable = [names[variable] for variable in space.variables]
        self._fidelities = [each.name for each in problem.posterior.data.fidelities]
        self.posterior = problem.posterior
        domains = problem.posterior.data.domains
        self.bounds: dict[str, tuple[float | str, ...]] = {}
        for row, at in enumerate(space.variables):
            ends = np.array([space.low[row], space.high[row]])
            ends = space.nearest(row, ends) if domains[at].declared else ends
            self.bounds[names[at]] = tuple(map(domains[at].decode, ends))
        self.doses = {
            names[at]: list(map(domains[at].decode, np.unique(doses)))
            for at, doses in zip(space.variables, space.doses, strict=True)
            if doses is not None
        }
        self.counts = [self._settable[row] for row in sorted(space.counts)]
        self.costs = pd.DataFrame(space.cost, self._settable, self._fidelities, copy=True)
        self.budget = basket.budget
        self.n = basket.n
        self.pending = [
            (names[at], domains[at].decode(value), self._fidelities[level])
            for at, value, level in problem.pending
        ]
        self.random = problem.random

    def information(self, experiments: Iterable[Named], given: Iterable[Named] = ()) -> np.ndarray:
        """The nats that each experiment would add to the pending ones and those `given`."""
        candidates = [self._experiment(each) for each in experiments]
        if not candidates:
            return np.zeros(0)
        gain = self._problem.gain
        gain.condition([*self._problem.pending, *map(self._experiment, given)])
        return gain(*map(np.array, zip(*candidates, strict=True)))

    def _experiment(self, named: Named) -> Experiment:
        row, value, level = self._locate(named)
        return Experiment(self._problem.space.variables[row], value, level)

    def _locate(self, named: Named) -> tuple[int, float, int]:
        if not isinstance(named, tuple | list) or len(named) != 3:
            raise InputError(
                f"strategy: an experiment is (variable, value, fidelity), not {named!r}"
            )
        name, value, fidelity = named
        row = position("settable variable in the strategy's choice:", name, self._settable)
        level = position("fidelity in the strategy's choice:", fidelity, self._fidelities)
        space = self._problem.space
        domain = self.posterior.data.domains[space.variables[row]]
        try:
            number = domain.encode(name, value) if domain.declared else value
        except InputError as error:
            raise InputError(f"strategy: {error}") from None
        doses = None if row in space.inferred else space.doses[row]
        if doses is not None and not (isinstance(number, Real) and number in doses):
            raise InputError(f"strategy: {value!r} is not one of the doses of {name!r}")
        if doses is None and not (
            isinstance(number, Real) and space.low[row] <= number <= space.high[row]
        ):
            raise InputError(
                f"strategy: {name!r} can be set from {space.low[row]:g} to {space.high[row]:g}, "
                f"not to {value!r}"
            )
        return row, float(space.nearest(row, np.array(float(number)))), level


@runtime_checkable
class Strategy(Protocol):
    def choose(self, request: Request) -> Iterable[Named]:
        """Experiments, most wanted first. The plan ends before the first that does not fit."""


def follow(strategy: Strategy, problem: Problem, basket: Basket) -> None:
    """Fill the basket with the strategy's choices, checking each."""
    request = Request(problem, basket)
    choices = strategy.choose(request)
    if not isinstance(choices, Iterable):
        raise InputError(f"strategy: choose() must return experiments, not {choices!r}")
    for named in choices:
        row, value, level = request._locate(named)
        if not basket.affordable()[row, level]:
            return
        basket.add(row, value, level)
