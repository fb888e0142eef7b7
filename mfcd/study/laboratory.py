"""What the laboratory can run, and at which price."""

import numpy as np

from mfcd.core.errors import InputError, position
from mfcd.design import Space
from mfcd.options import StudyOptions
from mfcd.tables import Layout, Samples


class Laboratory:
    """The options on experiments, checked against the study's variables."""

    def __init__(self, layout: Layout, options: StudyOptions) -> None:
        self._layout = layout
        self._repeats = options.samples
        self._prices = self._price_list(options)
        self._bounds = {
            self._at("bounds", name): ends for name, ends in (options.bounds or {}).items()
        }
        self._doses = {self._at("doses", name): doses for name, doses in options.doses.items()}
        fixed = {self._at("fixed", name) for name in options.fixed}
        listed = {*self._bounds, *self._doses}
        for at in sorted(listed):
            self._check(at, at in fixed)
        allowed = set(range(len(layout.variables))) if options.bounds is None else listed
        self._settable = sorted(allowed - fixed)
        if not self._settable:
            raise InputError("`bounds` and `fixed` leave no variable that can be set")

    def space(self, observed: Samples) -> Space:
        """The experiments on offer. Without bounds or doses, a range is the one `observed`."""
        low, high = np.fmin.reduce(observed.values), np.fmax.reduce(observed.values)
        usable = low < high
        for at, values in (self._bounds | self._doses).items():
            low[at], high[at], usable[at] = min(values), max(values), True
        variables = [at for at in self._settable if usable[at]]
        doses = tuple(np.unique(self._doses[at]) if at in self._doses else None for at in variables)
        prices = self._prices[variables]
        return Space(
            tuple(variables), low[variables], high[variables], doses, prices, self._repeats
        )

    def price(self, samples: Samples) -> float:
        """What these rows cost: one experiment per distinct set of targets and fidelity.

        An experiment on several variables costs what the dearest of them does.
        """
        runs = np.unique(np.column_stack([samples.hard | samples.soft, samples.level]), axis=0)
        targets, levels = runs[:, :-1].astype(bool), runs[:, -1]
        dearest = np.where(targets, self._prices[:, levels].T, 0).max(axis=1)
        plain = np.array([each.cost for each in self._layout.fidelities])[levels]
        return float(np.where(targets.any(axis=1), dearest, plain).sum())

    def _price_list(self, options: StudyOptions) -> np.ndarray:
        """(d, M): the cost of an experiment on each variable at each fidelity."""
        fidelities = self._layout.fidelities
        names = [each.name for each in fidelities]
        prices = np.outer(np.ones(len(self._layout.variables)), [each.cost for each in fidelities])
        for name, cost in options.costs.items():
            row = prices[self._at("costs", name)]
            if isinstance(cost, dict):
                row[[position("fidelity in costs:", key, names) for key in cost]] = [*cost.values()]
            else:
                row *= cost
        return prices

    def _check(self, at: int, is_fixed: bool) -> None:
        name = self._layout.variables[at]
        low, high = self._bounds.get(at, (-np.inf, np.inf))
        if is_fixed:
            raise InputError(f"{name!r} is listed under `fixed`, but also has bounds or doses")
        if low > high:
            raise InputError(
                f"bounds of {name!r}: the lower, {low:g}, is above the upper, {high:g}"
            )
        doses = self._doses.get(at, [low])
        if not all(low <= dose <= high for dose in doses):
            raise InputError(f"doses of {name!r} must lie within its bounds, {low:g} to {high:g}")
        if self._layout.log[at] and min(doses) <= 0:
            raise InputError(
                f"{name!r} is modelled by its logarithm, so it cannot be set to {min(doses):g}; "
                "give bounds and doses in the table's own units, with a small value for a knockout"
            )

    def _at(self, option: str, name: str) -> int:
        return position(f"variable in {option}:", name, self._layout.variables)
