"""A user's own strategy: a function of the request, or an object with one called `choose`."""

from collections.abc import Callable, Iterable
from functools import cached_property
from numbers import Real
from typing import Protocol

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, position
from mfcd.design.gain import padded
from mfcd.design.local import LocalGain
from mfcd.design.problem import Problem
from mfcd.design.space import Basket, Choice, Experiment
from mfcd.design.treatments import ByLabel
from mfcd.posterior.treated import LabelledPosterior

Value = float | str  # a number or a label
# (variable, value, fidelity), or with a tuple of variables and one of their values
Named = tuple[str | tuple[str, ...], Value | tuple[Value, ...], str]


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
        self.max_targets = basket.max_targets
        self.pending = list(map(self._named, problem.pending))
        self.random = problem.random

    def information(self, experiments: Iterable[Named], given: Iterable[Named] = ()) -> np.ndarray:
        """The nats that each experiment would add to the pending ones and those `given`."""
        candidates = [self._experiment(each) for each in experiments]
        if not candidates:
            return np.zeros(0)
        earlier = [*self._problem.pending, *map(self._experiment, given)]
        gain, translate = self._gain
        gain.condition(list(map(translate, earlier)))
        return gain(*padded(list(map(translate, candidates))))

    @cached_property
    def _gain(self) -> tuple[LocalGain, Callable[[Experiment], Experiment]]:
        """The default strategy's estimate, and an experiment as that takes it."""
        if not isinstance(self.posterior, LabelledPosterior):
            return self._problem.gain, lambda experiment: experiment
        labels = ByLabel(self.posterior)
        return labels.problem(self._problem).gain, labels.experiment

    def _named(self, experiment: Experiment) -> Named:
        data, fidelity = self.posterior.data, self._fidelities[experiment.level]
        names = tuple(data.variables[at] for at in experiment.variables)
        settings = zip(experiment.variables, experiment.values, strict=True)
        values = tuple(data.domains[at].decode(value) for at, value in settings)
        return (names[0], values[0], fidelity) if len(names) == 1 else (names, values, fidelity)

    def _experiment(self, named: Named) -> Experiment:
        return self._choice(named).on(self._problem.space.variables)

    def _choice(self, named: Named) -> Choice:
        if not isinstance(named, tuple | list) or len(named) != 3:
            raise InputError(
                f"strategy: an experiment is (variable, value, fidelity), not {named!r}"
            )
        names, values = (x if isinstance(x, tuple | list) else (x,) for x in named[:2])
        if not 0 < len(values) == len(names) == len(set(map(str, names))):
            raise InputError(f"strategy: {named!r} needs distinct variables, and a value for each")
        if len(names) > self.max_targets:
            raise InputError(
                f"strategy: {named!r} sets {len(names)} variables, but max_targets is "
                f"{self.max_targets}"
            )
        level = position("fidelity in the strategy's choice:", named[2], self._fidelities)
        rows, numbers = zip(*map(self._locate, map(str, names), values), strict=True)
        return Choice(rows, numbers, level)

    def _locate(self, name: str, value: Value) -> tuple[int, float]:
        row = position("settable variable in the strategy's choice:", name, self._settable)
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
        return row, float(space.nearest(row, np.array(float(number))))


class Chooser(Protocol):
    def choose(self, request: Request) -> Iterable[Named]:
        """Experiments, most wanted first. The plan ends before the first that does not fit."""


Strategy = Chooser | Callable[[Request], Iterable[Named]]


def follow(strategy: Strategy, problem: Problem, basket: Basket) -> None:
    """Fill the basket with the strategy's choices, checking each."""
    request = Request(problem, basket)
    choices = (strategy.choose if hasattr(strategy, "choose") else strategy)(request)
    if not isinstance(choices, Iterable):
        raise InputError(f"strategy: choose() must return experiments, not {choices!r}")
    for named in choices:
        choice = request._choice(named)
        if not basket.affordable(choice.rows[1:])[choice.rows[0], choice.level]:
            return
        basket.add(choice)
