"""What the laboratory can run, and at which price."""

from collections.abc import Iterator, Sequence

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError, position
from mfcd.core.kinds import MOST_LEVELS, Domain, infer_domain
from mfcd.design import Space, check_targets, read_question
from mfcd.design.space import joint_cost
from mfcd.journal.results import some
from mfcd.options import StudyOptions
from mfcd.study.knockdowns import expected_levels, is_amount
from mfcd.tables import Layout, Samples

# A detection limit shows as a pile of equal readings at one end: at least so many, and this share.
_PILE_ROWS, _PILE_SHARE = 3, 0.02


class Laboratory:
    """The options on experiments, checked against the study's variables."""

    def __init__(self, layout: Layout, options: StudyOptions, first: Samples) -> None:
        self._layout = layout
        self._repeats = options.samples
        self._prices, self._extra = self._price_list(options), options.extra_target_cost
        self._bounds = {
            self._at("bounds", name): ends for name, ends in (options.bounds or {}).items()
        }
        self._doses = {
            self._at("doses", name): self._encoded(name, doses, first)
            for name, doses in options.doses.items()
        }
        fixed = {self._at("fixed", name) for name in options.fixed}
        self._knockdowns = self._knocked_down(options, fixed, first)
        self._knockouts = self._each("knockouts", options.knockouts, options, fixed)
        for at in self._knockouts:
            name = layout.variables[at]
            if at in self._knockdowns or self._doses.get(at, [0]) != [0]:
                raise InputError(f"knockouts: {name!r} also has other doses, or a knock-down")
            low, high = self._bounds.get(at, (0, 0))
            if not low <= 0 <= high:
                raise InputError(f"knockouts: {name!r} is set to 0, which its bounds leave out")
            self._doses[at] = self._encoded(name, [0.0], first)
        listed = {*self._bounds, *self._doses, *self._knockdowns}
        for at in sorted(listed):
            self._check(at, at in fixed, first)
        only_listed = options.bounds is not None or options.knockouts is True
        allowed = listed if only_listed else set(range(len(layout.variables)))
        if treatments := set(np.flatnonzero(layout.treatments).tolist()) - fixed:
            ever_set = np.flatnonzero((first.hard | first.soft).any(axis=0)).tolist()
            allowed = treatments.union(listed, ever_set if options.bounds is None else ())
        self._settable = sorted(allowed - fixed)
        if not self._settable:
            raise InputError("`bounds` and `fixed` leave no variable that can be set")
        check_targets(options.max_targets, len(self._settable))
        read_question(options.about, layout.variables)

    @property
    def knocked_down(self) -> np.ndarray:
        """(d,) bool: the variables that can only be lowered."""
        return np.isin(np.arange(len(self._layout.variables)), list(self._knockdowns))

    def space(self, observed: Samples, data: Dataset) -> Space:
        """The experiments on offer: the values that each variable's kind in `data` allows.

        Without bounds or doses, those are all its levels, or else lie in the range `observed`. A
        treatment's lie between the doses that were applied.
        """
        low, high = np.fmin.reduce(observed.values), np.fmax.reduce(observed.values)
        variables: list[int] = []
        doses, counts, inferred = [], set(), set()
        levels = expected_levels(data, self._knockdowns) if self._knockdowns else {}
        listed = self._doses | {at: [level] for at, level in levels.items()}
        for at in self._settable:
            domain = _settable_domain(data, at)
            if given := listed.get(at, self._bounds.get(at)):
                low[at], high[at] = min(given), max(given)
            elif data.treatments[at]:
                applied = _applied(data, at)
                if not len(applied):
                    continue
                given = applied[0], applied[-1]
                low[at], high[at] = given
            elif domain.kind in MOST_LEVELS:
                low[at] = np.fmin.reduce([low[at], *domain.choices])
                high[at] = np.fmax.reduce([high[at], *domain.choices])
            else:
                low[at], high[at] = np.clip([low[at], high[at]], *_detection_limits(data, at))
            if not (given or low[at] < high[at]):
                continue
            allowed, row = listed.get(at), len(variables)
            if allowed is None:
                allowed, is_count = domain.within(data.variables[at], low[at], high[at])
                if is_count:
                    counts.add(row)
                if not domain.declared and (allowed or is_count):
                    inferred.add(row)
            variables.append(at)
            doses.append(None if allowed is None else np.unique(allowed))
        return Space(
            tuple(variables),
            low[variables],
            high[variables],
            tuple(doses),
            self._prices[variables],
            self._repeats,
            frozenset(counts),
            frozenset(inferred),
            self._extra,
        )

    def remarks(self, data: Dataset) -> Iterator[str]:
        """Where the options may not have the effect that was meant."""
        signed = [at for at in self._knockouts if np.nanquantile(data.values[:, at], 0.25) < 0]
        if signed:
            yield (
                f"knockouts set a variable to 0, but {some([data.variables[at] for at in signed])} "
                "often read below that; give the level of a knockout under `doses` instead"
            )
        for at, (low, high) in self._bounds.items():
            remark = _settable_domain(data, at).narrowing(data.variables[at], low, high)
            if remark and at not in self._doses:
                yield remark
        for at in self._settable:
            given = at in self._doses or at in self._bounds
            if data.treatments[at] and not given and not len(_applied(data, at)):
                yield (
                    f"treatment {data.variables[at]!r} will not be suggested, as nothing says what "
                    "it can be set to; list that under `doses`"
                )

    def narrowing(self, earlier: "Laboratory") -> Iterator[str]:
        """A first `bounds` takes away every variable that it does not list."""
        lost = sorted({*earlier._settable} - {*self._settable})
        if lost and self._bounds and not earlier._bounds:
            names = some([self._layout.variables[at] for at in lost])
            yield f"`bounds` lists all the variables that can be set, so {names} no longer can"

    def price(self, samples: Samples) -> float:
        """What these rows cost: one experiment per distinct set of targets and fidelity.

        An experiment on several variables costs what the dearest of them does, plus the share
        `extra_target_cost` of what the others do.
        """
        runs = np.unique(np.column_stack([samples.hard | samples.soft, samples.level]), axis=0)
        targets, levels = runs[:, :-1].astype(bool), runs[:, -1]
        own = np.where(targets, self._prices[:, levels].T, 0)
        joint = joint_cost(own.max(axis=1), own.sum(axis=1), self._extra)
        plain = np.array([each.cost for each in self._layout.fidelities])[levels]
        return float(np.where(targets.any(axis=1), joint, plain).sum())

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

    def _each(
        self, option: str, given: object, options: StudyOptions, fixed: set[int]
    ) -> list[int]:
        """The variables that an option names. If it names none, it holds for all that can be set
        and are measured in numbers, except those with doses or an intervention of their own."""
        layout = self._layout
        if isinstance(given, list | dict):
            found = [self._at(option, name) for name in given]
            for at in found:
                if layout.treatments[at] or layout.variables[at] in layout.labels:
                    raise InputError(
                        f"{option}: {layout.variables[at]!r} is a treatment, or has labels"
                    )
            return found
        others = (
            each
            for each in (options.knockouts, options.knockdowns)
            if isinstance(each, list | dict)
        )
        own = {*options.doses, *layout.labels, *(name for each in others for name in each)}
        offered = self._bounds if options.bounds is not None else range(len(layout.variables))
        return [
            at
            for at in offered
            if given
            and at not in fixed
            and not layout.treatments[at]
            and layout.variables[at] not in own
        ]

    def _knocked_down(
        self, options: StudyOptions, fixed: set[int], first: Samples
    ) -> dict[int, float | None]:
        """The variables that can only be knocked down, each with its share if that is stated."""
        given, found = options.knockdowns, {}
        if options.knockouts and given and not isinstance(given, list | dict):
            raise InputError("with knockouts too, `knockdowns` must name its variables")
        amounts = is_amount(first.values[first.level == first.level.max()])
        for at in self._each("knockdowns", given, options, fixed):
            name = self._layout.variables[at]
            share = given[name] if isinstance(given, dict) else given
            found[at] = share if isinstance(share, float) else None
            if at in self._doses:
                raise InputError(f"knockdowns: {name!r} also has doses")
            if found[at] is not None and not amounts[at]:
                raise InputError(
                    f"knockdowns: {name!r} has negative values, so a share of it means nothing; "
                    "leave its strength unknown"
                )
        return found

    def _encoded(self, name: str, doses: Sequence[float | str], first: Samples) -> list[float]:
        domain = self._layout.domain(first, self._at("doses", name))
        try:
            return [domain.encode(name, dose) for dose in doses]
        except InputError as error:
            raise InputError(f"doses: {error}") from None

    def _check(self, at: int, is_fixed: bool, first: Samples) -> None:
        name = self._layout.variables[at]
        low, high = self._bounds.get(at, (-np.inf, np.inf))
        if is_fixed:
            raise InputError(f"{name!r} is listed under `fixed`, but also has bounds or doses")
        if low > high:
            raise InputError(
                f"bounds of {name!r}: the lower, {low:g}, is above the upper, {high:g}"
            )
        if at in self._bounds and name in self._layout.labels:
            raise InputError(f"bounds: {name!r} has labels, not a range; list them under `doses`")
        if at in self._bounds and self._layout.kinds[at]:
            self._layout.domain(first, at).within(name, low, high)
        doses = self._doses.get(at, [low])
        if not all(low <= dose <= high for dose in doses):
            raise InputError(f"doses of {name!r} must lie within its bounds, {low:g} to {high:g}")
        if self._layout.log[at] and min(doses) <= 0 and at not in self._knockdowns:
            raise InputError(
                f"{name!r} is modelled by its logarithm, so it cannot be set to {min(doses):g}; "
                "give bounds and doses in the table's own units, with a small value for a knockout"
            )

    def _at(self, option: str, name: str) -> int:
        return position(f"variable in {option}:", name, self._layout.variables)


def _applied(data: Dataset, at: int) -> np.ndarray:
    """A treatment's doses or labels so far, ascending, without rest."""
    values = np.unique(data.values[:, at])
    return values[values != 0]


def _settable_domain(data: Dataset, at: int) -> Domain:
    """The variable's kind, also where it shows only in the real system or in the cells set."""
    domain, column = data.domains[at], data.values[:, at]
    if domain.declared or domain.kind != "continuous" or data.treatments[at]:
        return domain
    measured = ~np.isnan(column)
    own = measured & ~data.hard[:, at]
    if own.any() and np.ptp(column[own]) > 0:  # a noisy fidelity reads between the levels
        real = data.level == len(data.fidelities) - 1
        return domain if real.all() else infer_domain(column[own & real])
    found = infer_domain(column[measured])  # it moves only when it is set
    return found if found.levels == (0, 1) else domain


def _detection_limits(data: Dataset, at: int) -> tuple[float, float]:
    """The floor and the ceiling of the real system's readings; infinite where none shows.

    A noisy fidelity reads past them. They give way only to values that the variable was set to.
    """
    own = data.values[(data.level == len(data.fidelities) - 1) & ~data.hard[:, at], at]
    own = own[~np.isnan(own)]
    if not len(own) or own.min() == own.max():
        return -np.inf, np.inf
    pile = max(_PILE_ROWS, _PILE_SHARE * len(own))
    possible = np.append(own, data.values[data.hard[:, at], at])
    return (
        possible.min() if np.sum(own == own.min()) >= pile else -np.inf,
        possible.max() if np.sum(own == own.max()) >= pile else np.inf,
    )
