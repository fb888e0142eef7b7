"""From a table's variables and labels to checked samples."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from mfcd.core.blocks import part
from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError, MfcdWarning, position, unknown
from mfcd.core.fidelity import declared_noise
from mfcd.core.kinds import MOST_LEVELS, TRUTH, Domain, infer_domain
from mfcd.options import FitOptions
from mfcd.tables.categories import Labels, is_blank, new_labels, to_categorical, to_codes
from mfcd.tables.cells import MISSING, fold, place, text, to_text
from mfcd.tables.columns import find_label, label_columns
from mfcd.tables.declared import check_cells, declared_kinds
from mfcd.tables.labels import Names, parse_targets, write_targets
from mfcd.tables.missing import blanked, check_codes, clear_codes, without_codes
from mfcd.tables.numerals import to_numbers
from mfcd.tables.samples import Samples
from mfcd.tables.treatments import check_level_count, offered_labels


class Layout:
    """How the tables of one fit or study are to be read."""

    def __init__(
        self,
        variables: Sequence[str],
        options: FitOptions,
        unused: Iterable[str] = (),
        labels: Labels | None = None,
    ) -> None:
        self.variables = tuple(variables)
        self.unused = tuple(unused)  # the first table's other columns
        self.options = options
        self.fidelities = options.instruments()
        self.columns = label_columns(options, variables)
        self.kinds = declared_kinds(options, variables)  # None where it is to be inferred
        self.labels: Labels = labels or {}
        self.treatments = self._mask("treatments", options.treatments)
        self.log = self._logged()
        self.always_soft = (
            self._mask("soft or knockdowns", options.always_soft()) & ~self.treatments
        )
        self.measured = ~np.isinf([declared_noise(each, variables) for each in self.fidelities])
        self.measured |= self.treatments
        for level in np.flatnonzero((self.measured == self.treatments).all(axis=1)):
            raise InputError(f"fidelity {self.fidelities[level].name!r} measures only treatments")

    def label(self, frame: pd.DataFrame, role: str) -> pd.Series:
        """The frame's label column for this role; blank if it has none."""
        name = find_label(frame, self.columns.get(role), self.variables)
        return pd.Series(np.nan, frame.index, name=role) if name is None else frame[name]

    def numbers(self, frame: pd.DataFrame, role: str) -> np.ndarray:
        column = self.label(frame, role)
        column = (column if role == "id" else blanked(column, self.options.missing)).to_frame()
        column.attrs = frame.attrs
        return to_numbers(column)[:, 0]

    def place_values(self, frame: pd.DataFrame, hard: np.ndarray, soft: np.ndarray) -> pd.DataFrame:
        """The frame with only numbers under `value`: a label moves to its variable's own column."""
        frame = self._without_codes(frame)
        value = blanked(self.label(frame, "value"), self.options.missing)
        if value.name not in frame or (is_numeric_dtype(value) and not self.labels):
            return frame
        frame, cells = frame.copy(deep=False), value.astype(object)
        for name, labels in self.labels.items():
            at = self.variables.index(name)
            own = frame.get(name, pd.Series(np.nan, frame.index)).astype(object)
            moved = hard[:, at] & (hard.sum(axis=1) == 1) & is_blank(own, labels)
            if moved.any():
                frame[name] = np.where(moved, cells, own)
            cells = cells.mask(hard[:, at] | soft[:, at])
        truth = pd.Series(to_text(cells)).str.casefold().map(TRUTH).to_numpy(float)
        frame[value.name] = np.where(np.isnan(truth), cells, truth)
        return frame

    def with_labels_of(self, frame: pd.DataFrame) -> "Layout":
        """A layout that also knows the frame's new labels, except those of an ordinal."""
        layout, frame = copy(self), self._without_codes(frame)
        layout.labels = {
            name: [*known, *new_labels(frame[name], known)]
            if name in frame and self.kinds[self.variables.index(name)] != "ordinal"
            else known
            for name, known in self.labels.items()
        }
        return layout

    def enter_codes(self, frame: pd.DataFrame, values: np.ndarray) -> None:
        """Fill the columns of `values` (n, d) that the frame writes as labels."""
        for name, labels in self.labels.items():
            if name in frame:
                values[:, self.variables.index(name)] = to_codes(frame[name], labels)

    def values(self, frame: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
        """(n, d) the variables' cells in the `rows` of a mask; NaN in other rows and if blank."""
        present = np.isin(self.variables, frame.columns)
        chosen = self._without_codes(frame.loc[rows, np.compress(present, self.variables)])
        read = np.full((len(chosen), len(self.variables)), np.nan)
        read[:, present] = to_numbers(chosen, skip=self.labels)
        clear_codes(read, self.options.missing)
        self.enter_codes(chosen, read)
        values = np.full((len(frame), len(self.variables)), np.nan)
        values[rows] = read
        return values

    def _without_codes(self, frame: pd.DataFrame) -> pd.DataFrame:
        return without_codes(frame, self.options.missing, skip=list(self.columns.values()))

    def shown(self, at: int, value: float) -> float | str:
        """A variable's value as the user writes it."""
        labels = self.labels.get(self.variables[at])
        return labels[int(value)] if labels else value

    def targets(self, frame: pd.DataFrame, intervened: object) -> tuple[np.ndarray, np.ndarray]:
        """Masks (n, d) of the hard and of the soft interventions."""
        column = self.label(frame, "intervention")
        codes, labels = pd.factorize(to_text(column))
        masks = np.zeros((2, len(labels), len(self.variables)), bool)
        names = Names(self.variables)
        controls = [*self.options.controls, *map(text, self.options.missing)]
        for code, label in enumerate(labels):
            try:
                for at, soft in parse_targets(label, names, controls):
                    masks[int(soft), code, at] = True
            except InputError as error:
                raise InputError(
                    f"{place(frame, int(np.argmax(codes == code)))}, column {column.name!r}: "
                    f"{error}. A control is left blank, or its label is listed under `controls`"
                ) from None
        targets = np.zeros((2, len(frame), len(self.variables)), bool)
        rows = np.asarray(masks.any(axis=(0, 2)))[codes] | (intervened is not None)
        hard, soft = masks[:, codes[rows]]
        if intervened is not None:
            hard |= _check_mask(intervened, self.variables, hard.shape)
        hard, soft = hard | soft & self.treatments, soft & ~self.treatments
        targets[:, rows] = hard & ~self.always_soft, soft & ~hard | hard & self.always_soft
        return targets[0], targets[1]

    def levels(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's position among the fidelities; -1 where blank."""
        column = self.label(frame, "fidelity")
        codes, labels = pd.factorize(to_text(column))
        names = Names([text(each.name) for each in self.fidelities])
        levels = [names.find(label) for label in labels]
        blanks = {*MISSING, *map(fold, map(text, self.options.missing))}
        for code, label in enumerate(labels):
            if levels[code] is None and fold(label) not in blanks:
                error = (
                    unknown("fidelity", label, names.names)
                    if self.options.fidelities
                    else f"{label!r} is not declared; list the `fidelities`, lowest first"
                )
                row = place(frame, int(np.argmax(codes == code)))
                raise InputError(f"{row}, column {column.name!r}: {error}")
        return np.array([-1 if level is None else level for level in levels], np.intp)[codes]

    def samples(
        self,
        frame: pd.DataFrame,
        values: np.ndarray,
        targets: tuple[np.ndarray, np.ndarray],
        levels: np.ndarray,
    ) -> Samples:
        """Complete and check the frame's rows, given what has been read from them."""
        hard, soft = targets
        levels = np.where(levels < 0, len(self.fidelities) - 1, levels)
        if hard.any() and (unset := hard & np.isnan(values)).any():
            single = unset & (hard.sum(axis=1) == 1)[:, None]
            values = np.where(single, self.numbers(frame, "value")[:, None], values)
            for row, at in np.argwhere(hard & np.isnan(values))[:1]:
                raise InputError(
                    f"{place(frame, row)}: {self.variables[at]!r} was set, "
                    "but its column does not say to which value"
                )
        if self.treatments.any():
            values = np.where(self.treatments & np.isnan(values), 0.0, values)
            hard = hard | self.treatments & (values != 0)
        if (
            not self.measured.all()
            and (unread := ~self.measured[levels] & ~hard & ~np.isnan(values)).any()
        ):
            row, at = np.argwhere(unread)[0]
            warnings.warn(
                f"left out {unread.sum()} cells that their fidelity does not measure, such as "
                f"{self.variables[at]!r} in {place(frame, row)}",
                MfcdWarning,
                stacklevel=4,
            )
            values = np.where(unread, np.nan, values)
        nonpositive = np.argwhere((values <= 0) & self.log) if self.log.any() else ()
        for row, at in nonpositive[:1]:
            raise InputError(
                f"{place(frame, row)}, column {self.variables[at]!r}: {values[row, at]:g} has no "
                f"logarithm ({len(nonpositive)} such cells); give `log` only positive variables, "
                "and list any code for not measured under `missing`"
            )
        batch = to_text(self.label(frame, "batch")).astype(str)
        return Samples(values, hard, soft, levels, batch)

    def check_kinds(
        self, frame: pd.DataFrame, samples: Samples, earlier: Sequence[Samples] = ()
    ) -> None:
        """Refuse the frame's samples if the declared kinds cannot hold them and `earlier` ones,
        or if they seem to hold a code for "not measured"."""
        named = () if isinstance(self.options.kinds, str) else self.options.kinds
        for at, (name, kind) in enumerate(zip(self.variables, self.kinds, strict=True)):
            if self.treatments[at] and (labels := self.labels.get(name)):
                check_level_count(name, len(labels))
                continue
            column = pd.Series(samples.values[:, at], frame.index, name=name, copy=False)
            if name not in self.labels and kind != "categorical":
                lenient = name in named or not self.options.refuses_codes
                check_codes(column, samples.hard[:, at], _column(earlier, at), lenient)
            if kind is not None:
                check_cells(column, kind, _column(earlier, at)(), partial(self.shown, at))

    def domain(self, samples: Samples, at: int) -> Domain:
        """The kind of one variable, and the values that it takes in these samples."""
        column, kind = samples.values[:, at], self.kinds[at]
        if self.treatments[at]:
            return self._treatment_domain(column, at)
        measured = ~np.isnan(column)
        if kind is None:
            return infer_domain(part(column, measured & ~samples.hard[:, at]))
        levels = tuple(np.unique(column[measured]).tolist()) if kind in MOST_LEVELS else ()
        labels = self.labels.get(self.variables[at])
        shown = tuple(labels[int(level)] for level in levels) if labels else ()
        return Domain(kind, levels, shown, declared=True)

    def _treatment_domain(self, column: np.ndarray, at: int) -> Domain:
        """A label that a study offers counts before it has been tried, unless it is the control."""
        name, kind = self.variables[at], self.kinds[at]
        if labels := self.labels.get(name):
            offered = offered_labels(self.options, name)
            untried = [code for code, label in enumerate(labels) if code and label in offered]
            levels = tuple(np.union1d(column, untried).tolist())
            shown = tuple(labels[int(level)] for level in levels)
            return Domain(kind or "categorical", levels, shown, declared=True)
        if kind is None:
            return infer_domain(np.append(column, 0.0))
        levels = tuple(np.union1d(column, 0.0).tolist()) if kind in MOST_LEVELS else ()
        return Domain(kind, levels, declared=True)

    def dataset(self, samples: Samples) -> Dataset:
        codes, names = pd.factorize(samples.batch)
        batch = pd.factorize(np.array(list(map(fold, names)), object))[0][codes]
        values, hard, soft, level = samples.values, samples.hard, samples.soft, samples.level
        domains = tuple(self.domain(samples, at) for at in range(len(self.variables)))
        return Dataset(
            self.variables,
            self.fidelities,
            values,
            hard,
            soft,
            level,
            batch,
            self.log,
            domains,
            self.treatments,
        )

    def describe_targets(self, samples: Samples) -> np.ndarray:
        """Each row's `intervention` label."""
        kinds = samples.hard + 2 * samples.soft.astype(np.uint8)
        packed = np.ascontiguousarray(kinds).view(f"V{len(self.variables)}")[:, 0]
        _, first, codes = np.unique(packed, return_index=True, return_inverse=True)
        labels = [
            write_targets(((int(at), row[at] == 2) for at in row.nonzero()[0]), self.variables)
            for row in kinds[first]
        ]
        return np.array(labels, object)[codes]

    def table(self, samples: Samples) -> pd.DataFrame:
        """The samples as a table that reads back the same."""
        names = np.array([each.name for each in self.fidelities], object)
        labels = {
            "batch": samples.batch,
            "intervention": self.describe_targets(samples),
            "fidelity": names[samples.level],
        }
        labels = {self.columns[role]: labels[role] for role in labels if role in self.columns}
        frame = pd.DataFrame(samples.values, columns=list(self.variables))
        for name, categories in self.labels.items():
            at = self.variables.index(name)
            ordered = self.kinds[at] == "ordinal"
            frame[name] = to_categorical(samples.values[:, at], categories, ordered)
        return pd.concat([frame, pd.DataFrame(labels)], axis=1)

    def _logged(self) -> np.ndarray:
        """`log=True` passes over the variables that are declared discrete."""
        mask = self._mask("log", self.options.log)
        for at, kind in enumerate(self.kinds):
            if self.options.log is True:
                mask[at] = kind in (None, "continuous") and not self.treatments[at]
            elif mask[at] and self.treatments[at]:
                raise InputError(
                    f"log: {self.variables[at]!r} is a treatment, which is 0 unless applied, "
                    "so it has no logarithm"
                )
            elif mask[at] and kind in MOST_LEVELS:
                raise InputError(f"log: {self.variables[at]!r} is {kind}, so it has no logarithm")
        return mask

    def _mask(self, option: str, names: bool | Iterable[str]) -> np.ndarray:
        mask = np.full(len(self.variables), names is True)
        if not isinstance(names, bool):
            mask[[position(f"variable in {option}:", n, self.variables) for n in names]] = True
        return mask


def _column(parts: Sequence[Samples], at: int) -> Callable[[], np.ndarray]:
    """One variable's values in all the parts, joined only on demand."""
    return lambda: np.concatenate([[], *(each.values[:, at] for each in parts)])


def _check_mask(intervened: object, variables: Sequence[str], shape: tuple[int, ...]) -> np.ndarray:
    if isinstance(intervened, pd.DataFrame):
        named = intervened.rename(columns=text)
        for name in named.columns:
            position("variable in intervened:", name, variables)
        intervened = named.reindex(columns=variables, fill_value=False)
    try:
        mask = np.asarray(intervened)
    except ValueError:
        raise InputError("intervened has rows of different lengths") from None
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InputError(
            f"intervened must have the shape {shape}, with 1 or True where a variable was set and "
            f"0 or False elsewhere; its shape is {mask.shape}"
        )
    return mask.astype(bool)
