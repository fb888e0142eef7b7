"""Posteriors of data with treatments. Any method fits them as variables that were always set.

the user's variables     LabelledPosterior   a treatment is one variable, whatever its labels
a column for each label  DosedPosterior      every treatment is a number, 0 at rest
the columns that enter   the method's own    doses are on their scales
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mfcd.core.dataset import Dataset
from mfcd.core.errors import MfcdWarning, position
from mfcd.core.kinds import MOST_INFERRED_LEVELS, Domain
from mfcd.core.scaling import Scaling
from mfcd.model.scales import Scale
from mfcd.posterior.aliases import Aliases, missing_controls
from mfcd.posterior.base import About, Posterior, Simulator, State
from mfcd.posterior.doses import DoseScales, dose_scales
from mfcd.posterior.indicators import Indicators
from mfcd.posterior.knowledge import Knowledge
from mfcd.posterior.rewiring import Fixed, joined, rewired, rows_of

if TYPE_CHECKING:
    from mfcd.kernels import Particles

# Also gets, for each column, the variable that it belongs to.
Method = Callable[[Dataset, Knowledge, np.ndarray], Posterior]
_COLUMNS = "treated_columns"


def treated(data: Dataset, knowledge: Knowledge, method: Method, warn: bool) -> Posterior:
    """The posterior of `data`, around the one that `method` gives for the columns that enter."""
    indicators = Indicators.of(data)
    dosed = indicators.data(data)
    aliases = Aliases.of(dosed)
    remarks = [*missing_controls(data), *aliases.remarks(dosed)]
    for remark in remarks if warn else ():
        warnings.warn(remark, MfcdWarning, stacklevel=4)
    kept = np.setdiff1d(np.arange(len(dosed.variables)), aliases.left_out)
    entering = _always_set(dosed, kept)
    scales = dose_scales(entering)
    entering = replace(entering, values=_on_scales(entering.values, scales.fitted))
    inner = method(entering, indicators.knowledge(knowledge).take(kept), indicators.variable[kept])
    by_label = DosedPosterior(dosed, inner, kept, scales, aliases, remarks)
    return LabelledPosterior(data, by_label, indicators)


def has_columns(state: State, data: Dataset) -> bool:
    """Whether a state is of these columns. New labels and new combinations change them."""
    return np.ravel(state.get(_COLUMNS, [])).tolist() == list(data.variables)


def _always_set(data: Dataset, kept: np.ndarray) -> Dataset:
    """A variable that is set in every row has no likelihood of its own, and costs no time."""
    return replace(
        data,
        variables=tuple(data.variables[v] for v in kept),
        values=data.values.take(kept, axis=1),
        hard=(data.hard | data.treatments).take(kept, axis=1),
        soft=data.soft.take(kept, axis=1),
        log=data.log[kept],
        domains=tuple(Domain() if data.treatments[v] else data.domains[v] for v in kept),
        treatments=data.treatments[kept],
    )


def _on_scales(values: np.ndarray, scales: dict[int, Scale]) -> np.ndarray:
    scaled = values.copy()
    for column, scale in scales.items():
        scaled[:, column] = scale(values[:, column])
    return scaled


def _after_scales(scaling: Scaling, scales: dict[int, Scale]) -> Scaling:
    """The maps that take doses through their scales first."""
    if not scales:
        return scaling
    columns, rows = np.array(list(scales)), np.arange(len(scaling.log))
    knots = np.array([each.knots for each in scales.values()])
    images = scaling.to_model(np.array([each.images for each in scales.values()]), columns[:, None])
    rows[columns] = len(rows) + np.arange(len(columns))
    return rows_of(joined(scaling, Scaling(scaling.log[columns], knots, images)), rows)


class _Wrapper(Posterior):
    """Another posterior, whose column c belongs to this one's variable `_owner[c]`."""

    inner: Posterior
    _owner: np.ndarray

    @property
    def trusted(self) -> np.ndarray:
        return self.inner.trusted

    def fidelities(self) -> pd.DataFrame:
        return self.inner.fidelities()

    def _confounded(self) -> np.ndarray:
        read = np.flatnonzero(~self.inner.data.treatments)
        own, shared = self._owner[read], super()._confounded()
        shared[np.ix_(own, own)] = self.inner._confounded()[np.ix_(read, read)]
        return shared

    def _outcomes(self, drawn: np.ndarray, settings: np.ndarray) -> np.ndarray:
        """The inner posterior's outcomes in this one's columns, with treatments as set."""
        outcomes = np.empty((*drawn.shape[:-1], len(self.variables)))
        outcomes[:] = np.where(np.isnan(settings), self.data.rest, settings)[:, None, None]
        read = np.flatnonzero(~self.inner.data.treatments)
        outcomes[..., self._owner[read]] = drawn[..., read]
        return outcomes


class DosedPosterior(_Wrapper):
    """Each simulated model has its own scale for a dose. Of treatments that are always given
    together, it credits one with the effects."""

    def __init__(
        self,
        data: Dataset,
        inner: Posterior,
        kept: np.ndarray,
        scales: DoseScales,
        aliases: Aliases,
        remarks: list[str],
    ) -> None:
        self.inner, self._owner, self._scales, self.aliases = inner, kept, scales, aliases
        draw, (cause, effect) = inner._edges[:, 0], kept[inner._edges[:, 1:]].T
        rows, factors = np.full(len(data.variables), -1), np.ones((len(data.variables), 1))
        rows[kept] = np.arange(len(kept))
        for first, group in aliases.together.items():
            cause = np.where(
                cause == first, np.take([first, *group], draw % (1 + len(group))), cause
            )
            rows[list(group)], factors[list(group), 0] = rows[first], list(group.values())
        scaling = rows_of(_after_scales(inner.scaling, scales.fitted), rows)
        super().__init__(
            data,
            replace(scaling, knots=scaling.knots * factors),
            np.column_stack([draw, cause, effect]),
            replace(inner.diagnostics, warnings=(*remarks, *inner.diagnostics.warnings)),
        )

    def state(self) -> State:
        return self.inner.state() | {_COLUMNS: np.array(self.inner.variables, str)}

    def planning_particles(
        self, count: int, about: About, seed: int, all_levels: bool
    ) -> Particles:
        treatments = np.flatnonzero(self.data.treatments)
        rest = self.scaling.to_model(np.zeros(len(treatments)), treatments)
        fixed = dict(zip(treatments.tolist(), map(Fixed, rest), strict=True))
        particles = self.inner.planning_particles(count, about, seed, all_levels)
        return rewired(particles, self._owner, fixed, self.scaling)

    def simulator(self, count: int, seed: int = 0) -> Simulator:
        inner = self.inner.simulator(count, seed)
        groups = [{first: 1.0} | group for first, group in self.aliases.together.items()]
        turns = min(math.lcm(*map(len, [*groups, *self._scales.drawn.values()])), count)

        def credited(settings: np.ndarray, turn: int) -> np.ndarray:
            doses = np.where(np.isnan(settings) & self.data.treatments, 0, settings)
            for group in groups:
                member, factor = list(group.items())[turn % len(group)]
                doses[:, min(group)] = doses[:, member] / factor
            scales = {v: own[turn % len(own)] for v, own in self._scales.drawn.items()}
            return _on_scales(doses[:, self._owner], scales)

        def simulate(settings: np.ndarray, samples: int, seed: int) -> np.ndarray:
            versions = [credited(settings, turn) for turn in range(turns)]
            kind = pd.factorize(pd.Series([each.tobytes() for each in versions]))[0]
            drawn = inner(versions[0], samples, seed)
            for turn in np.unique(kind, return_index=True)[1][1:]:
                models = np.resize(kind == kind[turn], count)
                drawn[:, models] = inner(versions[turn], samples, seed)[:, models]
            return self._outcomes(drawn, settings)

        return simulate


class LabelledPosterior(_Wrapper):
    """An edge from a treatment says that some label of it acts on the variable."""

    inner: DosedPosterior

    def __init__(self, data: Dataset, inner: DosedPosterior, indicators: Indicators) -> None:
        self.inner, self._owner, self.indicators = inner, indicators.variable, indicators
        d, plain = len(data.variables), indicators.plain
        draw, (cause, effect) = inner._edges[:, 0], self._owner[inner._edges[:, 1:]].T
        distinct = np.unique((draw * d + cause) * d + effect)
        edges = np.column_stack([distinct // d**2, distinct // d % d, distinct % d])
        rows = np.full(d, -1)
        rows[self._owner[plain]] = np.flatnonzero(plain)
        super().__init__(data, rows_of(inner.scaling, rows), edges, inner.diagnostics)

    def state(self) -> State:
        return self.inner.state()

    def predict(
        self,
        intervention: Mapping[str, float | str] | None = None,
        level: float = 0.9,
        seed: int = 0,
    ) -> pd.DataFrame:
        """As for any posterior. A treatment that is not named is at rest."""
        table = super().predict(intervention, level, seed)
        for name, value in (intervention or {}).items():
            v = position("variable", name, self.variables)
            number, tried = self.data.domains[v].encode(name, value), self.data.values[:, v]
            compared = self.data.domains[v].labels or not np.ptp(tried)
            if not self.data.treatments[v] or number in tried:
                continue
            if compared:
                message = f"{name!r} was never {value!r}, so this prediction leaves out its effects"
                warnings.warn(message, MfcdWarning, stacklevel=2)
            elif not tried.min() < number < tried.max():
                message = f"{name!r} was tried only from {tried.min():g} to {tried.max():g}"
                warnings.warn(
                    f"{message}, so this prediction is a guess", MfcdWarning, stacklevel=2
                )
        return table

    def _comparisons(self, cause: int) -> tuple[float, list[float]]:
        """Each label or dose that was tried, or the middle one of many doses, against rest."""
        if not self.data.treatments[cause]:
            return super()._comparisons(cause)
        doses = self.data.values[:, cause]
        baseline = float(doses[np.abs(doses).argmin()])
        applied = doses[doses != baseline]
        values = np.unique(applied)
        if len(values) > MOST_INFERRED_LEVELS and not self.data.domains[cause].labels:
            sides = (applied[applied < 0], applied[applied > 0])
            values = np.array([np.sort(side)[len(side) // 2] for side in sides if len(side)])
        return baseline, values.tolist()

    def _path_probability(self, cause: int, value: float) -> np.ndarray:
        own = (self._owner == cause) & (self.indicators.plain | (self.indicators.level == value))
        probability = np.zeros(len(self.variables))
        for column in np.flatnonzero(own).tolist():
            np.maximum.at(probability, self._owner, self.inner._descendants(column))
        return probability

    def planning_particles(
        self, count: int, about: About, seed: int, all_levels: bool
    ) -> Particles:
        """The indicators follow the variables, as columns that their treatment determines."""
        d, labels = len(self.variables), np.flatnonzero(~self.indicators.plain)
        place = self._owner.copy()
        place[labels] = d + np.arange(len(labels))
        labelled = np.setdiff1d(np.arange(d), place).tolist()
        fixed = {v: Fixed(self.data.rest[v]) for v in labelled}
        for c in labels:
            off, on = self.inner.scaling.to_model(np.array([0.0, 1.0]), np.array(c))
            peak = _peak(self.indicators.level[c], on - off)
            fixed[int(place[c])] = Fixed(off, int(self._owner[c]), peak)
        particles = self.inner.planning_particles(count, about, seed, all_levels)
        scaling = joined(self.scaling, rows_of(self.inner.scaling, labels))
        return rewired(particles, place, fixed, scaling) if fixed else particles

    def simulator(self, count: int, seed: int = 0) -> Simulator:
        inner = self.inner.simulator(count, seed)

        def simulate(settings: np.ndarray, samples: int, seed: int) -> np.ndarray:
            return self._outcomes(inner(self.indicators.values(settings), samples, seed), settings)

        return simulate


def _peak(level: float, height: float) -> dict[float, float]:
    """Ramps that add up to `height` at a whole number, and to 0 at all others."""
    return {level - 1: height, level: -2 * height, level + 1: height}
