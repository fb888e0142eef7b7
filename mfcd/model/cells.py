"""Every cell of a data set with a value, read or latent, and each variable with a scale."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from mfcd._native import sampler
from mfcd.core.blocks import part
from mfcd.core.scaling import Scaling
from mfcd.model.columns import is_constant
from mfcd.model.imputation import impute
from mfcd.model.scales import PLAIN, Scale, scaling_of
from mfcd.model.variables import Columns

JITTER = 1e-3  # the spread given to a variable that has none, so that it has a density
WILD_PRIOR = 10_000  # the share of wild readings is Beta(1, this)
WILD_SPREAD = 10  # they have a Cauchy distribution of this scale, in working units
SEED = 0x6D666364  # unusual, so that these draws do not repeat the noise of simulated data


@dataclass(frozen=True, eq=False)
class Cells:
    columns: Columns
    values: np.ndarray  # (n, d) working units; a blank, or a cell at a limit, holds a latent value
    scales: tuple[Scale, ...]
    passes_cut: np.ndarray  # (d,) bool: children see the value held within its limits
    wild: np.ndarray  # (n, d) bool: the reading has nothing to do with the value, which is latent

    @cached_property
    def scaling(self) -> Scaling:
        return scaling_of(self.columns, self.scales)

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        """(n, d): what each variable's children see, in the rows of a mask. Do not write to it."""
        values = part(self.values, rows)
        mapped = np.flatnonzero(self.passes_cut | [scale is not PLAIN for scale in self.scales])
        inputs = values.copy("F") if len(mapped) else values
        for v in mapped.tolist():
            inputs[:, v] = self.input(v, values[:, v])
            if self.passes_cut[v]:  # a setting is not cut
                hard = self.columns.data.hard[rows, v]
                inputs[hard, v] = self.scales[v](values[hard, v])
        return inputs

    def outcomes(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        """What the mechanisms drew, for the variables whose input is something else."""
        apart = np.flatnonzero(self.columns.discrete | self.passes_cut).tolist()
        return {v: self.outcome(v, self.values[rows, v]) for v in apart}

    def input(self, v: int, values: np.ndarray) -> np.ndarray:
        variable = self.columns.variables[v]
        cut = values.clip(variable.floor, variable.ceiling) if self.passes_cut[v] else values
        return self.scales[v](cut)

    def outcome(self, v: int, values: np.ndarray) -> np.ndarray:
        return (
            self.columns.outcomes(v, values) if self.columns.discrete[v] else self.scales[v](values)
        )

    def value(self, v: int, outcomes: np.ndarray) -> np.ndarray:
        """The inverse of `outcome`."""
        if self.columns.discrete[v]:
            return self.columns.values_of(v, outcomes)
        return self.scales[v].inverse(outcomes)

    def log_wild_odds(self, others: np.ndarray) -> np.ndarray:
        """Of a reading being wild, in rows that have so many `others` that are. In a row with any,
        each further number of them is half as likely."""
        further = (others + 1) / (len(self.scales) - others) / 2
        return np.asarray(np.log(np.where(others > 0, further, self._first_wild_odds)))

    @cached_property
    def _first_wild_odds(self) -> float:
        fallible = np.count_nonzero(self.columns.fallible)
        return float((1 + self.wild.any(axis=1).sum()) / (WILD_PRIOR + fallible))

    def log_wild_terms(self) -> float:
        """About the log prior and log density of the wild readings."""
        wild = self.wild[self.wild.any(axis=1)]
        odds = self.log_wild_odds(wild.cumsum(axis=1)[wild] - 1)
        return float((log_wild_density(self.columns.values[self.wild]) + odds).sum())

    def with_scales(self, changes: dict[int, Scale]) -> "Cells":
        return replace(self, scales=tuple(changes.get(v, old) for v, old in enumerate(self.scales)))

    @cached_property
    def native_variables(self) -> list[sampler.Variable]:
        return [self._native_variable(v) for v in range(len(self.scales))]

    def _native_variable(self, v: int) -> sampler.Variable:
        variable, scale, native = self.columns.variables[v], self.scales[v], sampler.Variable()
        native.kind = getattr(sampler.Kind, variable.kind)
        if variable.kind == "count":
            native.outcomes = self.columns.center[v] + self.columns.unit[v] * scale.knots
        elif variable.discrete:
            native.outcomes = variable.cuts[:-1]
        if variable.discrete:
            native.cuts, native.inputs = variable.cuts, scale.images
        native.set_off_levels, native.blur = variable.set_off_levels, variable.blur
        if self.columns.censored[v]:
            native.floor, native.ceiling = scale(np.array([variable.floor, variable.ceiling]))
            native.passes_cut = bool(self.passes_cut[v])
        return native


def log_wild_density(values: np.ndarray) -> np.ndarray:
    return np.asarray(-np.log(np.pi * WILD_SPREAD) - 2 * np.log(np.hypot(1, values / WILD_SPREAD)))


def first_values(columns: Columns) -> np.ndarray:
    """The working values, with those at a limit spread beyond it as a Gaussian's tail would be."""
    still = is_constant(columns.values, columns.typical & columns.own) & ~columns.discrete
    if not (still.any() or columns.censored.any()):
        return columns.values
    random, values = np.random.default_rng(SEED), columns.values.copy("F")
    values[:, still] += JITTER * random.standard_normal((len(values), still.sum()))
    for v in np.flatnonzero(columns.censored):
        for sign, cut in ((1, columns.below[:, v]), (-1, columns.above[:, v])):
            if not cut.any():
                continue
            ranked, count = np.sort(sign * columns.values[columns.own[:, v], v]), cut.sum()
            scores = ndtri((np.arange(len(ranked)) + 0.5) / len(ranked))
            limit = sign * values[cut, v][0]
            first = np.searchsorted(ranked, limit, side="right").clip(max=len(ranked) - 1)
            near = first + (len(ranked) - first) // 3
            edge = ndtri(first / len(ranked))
            slope = max((ranked[near] - limit) / (scores[near] - edge), 0.01)
            tail = ndtri(random.uniform(0, first / len(ranked), count))
            values[cut, v] = sign * (limit + slope * (tail - edge))
    return values


def first_cells(columns: Columns, values: np.ndarray, scales: tuple[Scale, ...]) -> Cells:
    """Cells whose blanks are drawn as if the variables were jointly Gaussian on these scales."""
    blank = columns.blank | columns.far
    cells = Cells(columns, values, scales, np.zeros(len(scales), bool), columns.far)
    if not blank.any():
        return cells
    x = np.where(blank, 0, cells.inputs(np.ones(len(values), bool)))
    values = values.copy("F")
    impute(x, blank, np.random.default_rng(SEED))
    for v in np.flatnonzero(blank.any(axis=0)).tolist():
        drawn = scales[v].inverse(x[blank[:, v], v])
        values[blank[:, v], v] = cells.value(v, cells.outcome(v, drawn))
    return replace(cells, values=values)
