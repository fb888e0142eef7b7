"""Planning over treatments. Each label is an experiment of its own, with its own open edges."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mfcd.design.problem import Problem
from mfcd.design.question import Question
from mfcd.design.space import Basket, Experiment, Pick, Space, single
from mfcd.posterior.treated import DosedPosterior, LabelledPosterior


class ByLabel:
    """Translates between a posterior's variables and its columns, of which each label has one."""

    def __init__(self, posterior: LabelledPosterior) -> None:
        self.posterior = posterior.inner
        self._indicators = posterior.indicators
        self._rest = posterior.data.rest

    def problem(self, problem: Problem) -> Problem:
        return replace(
            problem,
            posterior=self.posterior,
            space=self._space(problem.space),
            pending=tuple(map(self.experiment, problem.pending)),
            question=self._question(problem.question),
        )

    def _space(self, space: Space) -> Space:
        variables: list[int] = []
        rows, low, high, doses = [], [], [], []
        for row, variable in enumerate(space.variables):
            allowed = space.doses[row]
            offers = {}
            for column in np.flatnonzero(self._indicators.variable == variable).tolist():
                if self._indicators.plain[column]:
                    offers[column] = space.low[row], space.high[row], allowed
                    continue
                assert allowed is not None
                settings = [0.0] * (self._rest[variable] in allowed and not offers)
                settings += [1.0] * (self._indicators.level[column] in allowed)
                if settings:
                    offers[column] = settings[0], settings[-1], np.array(settings)
            for column, (lowest, highest, values) in offers.items():
                variables.append(column)
                rows.append(row)
                low.append(lowest)
                high.append(highest)
                doses.append(values)
        return Space(
            tuple(variables),
            np.array(low),
            np.array(high),
            tuple(doses),
            space.cost[rows],
            space.repeats,
            frozenset(at for at, row in enumerate(rows) if row in space.counts),
            frozenset(at for at, row in enumerate(rows) if row in space.inferred),
            space.extra_target_cost,
            tuple(rows),
        )

    def experiment(self, experiment: Experiment) -> Experiment:
        """A control is any of its treatment's labels not applied."""
        settings = {}
        for variable, value in zip(experiment.variables, experiment.values, strict=True):
            own = np.flatnonzero(self._indicators.variable == variable)
            if len(own) and self._indicators.plain[own[0]]:
                settings[int(own[0])] = value
            elif len(own):
                applied = self._indicators.level[own] == value
                settings[int(own[applied.argmax()])] = float(applied.any())
        return Experiment(tuple(settings), tuple(settings.values()), experiment.level)

    def _question(self, question: Question) -> Question:
        """A question about a treatment is one about each of its labels."""
        owner = self._indicators.variable
        return replace(
            question,
            edges=question.edges[np.ix_(owner, owner)],
            settings=tuple(map(self.experiment, question.settings)),
            outcome=int((owner == question.outcome).argmax()),
        )

    def pick(self, pick: Pick) -> Pick:
        """A pick among the columns, as one among the variables."""
        owner, settings = self._indicators.variable.tolist(), {}
        for column, value in zip(pick.variables, pick.values, strict=True):
            if not self._indicators.plain[column]:
                value = self._indicators.level[column] if value else self._rest[owner[column]]
            settings[owner[column]] = float(value)
        variables, values = zip(*sorted(settings.items()), strict=True)
        settles = dict.fromkeys((owner[cause], owner[effect]) for cause, effect in pick.settles)
        return replace(pick, variables=variables, values=values, settles=tuple(settles))


def first_trials(
    posterior: DosedPosterior, basket: Basket, pending: Iterable[Experiment], question: Question
) -> list[Pick]:
    """The largest dose of each treatment that was never applied, or only ever with another.

    No sampled model says what these do, so their information has no estimate.
    """
    aliases, space = posterior.aliases, basket.space
    unknown = {*aliases.unused, *aliases.together}.union(*aliases.together.values())
    unknown &= set(np.flatnonzero(question.edges.any(axis=1)).tolist())
    for each in pending:
        unknown -= {v for v, dose in zip(each.variables, each.values, strict=True) if dose}
    picks = []
    for row, variable in enumerate(space.variables):
        levels = np.flatnonzero(basket.affordable()[row] & posterior.trusted)
        dose = max(space.nearest(row, np.array([space.low[row], space.high[row]])), key=abs)
        if variable in unknown and len(levels) and dose:
            trial = basket.add(single(row, dose, levels[-1]))
            picks.append(Pick(*trial, basket.costs[-1], math.nan, ()))
    return picks
