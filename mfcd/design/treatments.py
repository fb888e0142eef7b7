"""Planning over treatments. Each label is an experiment of its own, with its own open edges."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mfcd.design.space import Basket, Experiment, Pick, Space
from mfcd.posterior.treated import DosedPosterior, LabelledPosterior


class ByLabel:
    """Translates between a posterior's variables and its columns, of which each label has one."""

    def __init__(self, posterior: LabelledPosterior) -> None:
        self.posterior = posterior.inner
        self._indicators = posterior.indicators
        self._rest = posterior.data.rest

    def space(self, space: Space) -> Space:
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
        )

    def experiments(self, experiments: Iterable[Experiment]) -> list[Experiment]:
        """A control is any of its treatment's labels not applied."""
        translated = []
        for variable, value, level in experiments:
            own = np.flatnonzero(self._indicators.variable == variable)
            if len(own) and self._indicators.plain[own[0]]:
                translated.append(Experiment(int(own[0]), value, level))
            elif len(own):
                applied = self._indicators.level[own] == value
                column = int(own[applied.argmax()])
                translated.append(Experiment(column, float(applied.any()), level))
        return translated

    def pick(self, pick: Pick) -> Pick:
        """A pick among the columns, as one among the variables."""
        owner, value = self._indicators.variable.tolist(), pick.value
        if not self._indicators.plain[pick.variable]:
            label = self._indicators.level[pick.variable]
            value = float(label if value else self._rest[owner[pick.variable]])
        settles = dict.fromkeys((owner[cause], owner[effect]) for cause, effect in pick.settles)
        return replace(pick, variable=owner[pick.variable], value=value, settles=tuple(settles))


def first_trials(
    posterior: DosedPosterior, basket: Basket, pending: Iterable[Experiment]
) -> list[Pick]:
    """The largest dose of each treatment that was never applied, or only ever with another.

    No sampled model says what these do, so their information has no estimate.
    """
    aliases, space = posterior.aliases, basket.space
    unknown = {*aliases.unused, *aliases.together}.union(*aliases.together.values())
    unknown -= {each.variable for each in pending if each.value}
    picks = []
    for row, variable in enumerate(space.variables):
        levels = np.flatnonzero(basket.affordable()[row] & posterior.trusted)
        dose = max(space.nearest(row, np.array([space.low[row], space.high[row]])), key=abs)
        if variable in unknown and len(levels) and dose:
            picks.append(Pick(*basket.add(row, dose, levels[-1]), basket.costs[-1], math.nan, ()))
    return picks
