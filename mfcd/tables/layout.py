"""From a table's variables and labels to checked samples."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError, MfcdWarning, position, unknown
from mfcd.core.fidelity import declared_noise
from mfcd.core.kinds import infer_domain
from mfcd.options import FitOptions
from mfcd.tables.cautions import warn_of_repeated_rows, warn_of_reversed_fidelities
from mfcd.tables.cells import MISSING, fold, place, text, to_text
from mfcd.tables.columns import find_label, find_variables, label_columns, without_counter
from mfcd.tables.files import Table, read_frame
from mfcd.tables.labels import Names, parse_targets, write_targets
from mfcd.tables.limits import check_shape
from mfcd.tables.numerals import to_numbers

_TEXT_ADVICE = (
    ". If it labels batches, name it with --batch; if it says what was set, call it "
    "'intervention'; else leave it out with --ignore (in Python: batch=, ignore=)"
)


@dataclass(frozen=True, eq=False)
class Samples:
    """Checked rows. The fields are those of `Dataset`, but batches keep their names."""

    values: np.ndarray
    hard: np.ndarray
    soft: np.ndarray
    level: np.ndarray
    batch: np.ndarray  # (n,) str

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Samples":
        return Samples(**{name: array[rows] for name, array in vars(self).items()})

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return parts[0] if len(parts) == 1 else Samples(*map(np.concatenate, fields))


class Layout:
    """How the tables of one fit or study are to be read."""

    def __init__(
        self, variables: Sequence[str], options: FitOptions, unused: Iterable[str] = ()
    ) -> None:
        self.variables = tuple(variables)
        self.unused = tuple(unused)  # the first table's other columns
        self.options = options
        self.fidelities = options.instruments()
        self.columns = label_columns(options, variables)
        self.log = self._mask("log", options.log)
        self.always_soft = self._mask("soft", options.soft)
        self.measured = ~np.isinf([declared_noise(each, variables) for each in self.fidelities])

    def label(self, frame: pd.DataFrame, role: str) -> pd.Series:
        """The frame's label column for this role; blank if it has none."""
        name = find_label(frame, self.columns.get(role), self.variables)
        return pd.Series(np.nan, frame.index, name=role) if name is None else frame[name]

    def numbers(self, frame: pd.DataFrame, role: str) -> np.ndarray:
        column = self.label(frame, role).to_frame()
        column.attrs = frame.attrs
        return to_numbers(column)[:, 0]

    def targets(self, frame: pd.DataFrame, intervened: object) -> tuple[np.ndarray, np.ndarray]:
        """Masks (n, d) of the hard and of the soft interventions."""
        column = self.label(frame, "intervention")
        codes, labels = pd.factorize(to_text(column))
        masks = np.zeros((2, len(labels), len(self.variables)), bool)
        names = Names(self.variables)
        for code, label in enumerate(labels):
            try:
                for at, soft in parse_targets(label, names, self.options.controls):
                    masks[int(soft), code, at] = True
            except InputError as error:
                raise InputError(
                    f"{place(frame, int(np.argmax(codes == code)))}, column {column.name!r}: "
                    f"{error}. A control is left blank, or its label is listed under `controls`"
                ) from None
        hard, soft = masks[:, codes]
        if intervened is not None:
            hard |= _check_mask(intervened, self.variables, hard.shape)
        return hard & ~self.always_soft, soft & ~hard | hard & self.always_soft

    def levels(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's position among the fidelities; -1 where blank."""
        column = self.label(frame, "fidelity")
        codes, labels = pd.factorize(to_text(column))
        names = Names([text(each.name) for each in self.fidelities])
        levels = [names.find(label) for label in labels]
        for code, label in enumerate(labels):
            if levels[code] is None and fold(label) not in MISSING:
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
        unset = hard & np.isnan(values)
        if unset.any():
            single = unset & (hard.sum(axis=1) == 1)[:, None]
            values = np.where(single, self.numbers(frame, "value")[:, None], values)
        for row, at in np.argwhere(hard & np.isnan(values))[:1]:
            raise InputError(
                f"{place(frame, row)}: {self.variables[at]!r} was set, "
                "but its column does not say to which value"
            )
        unread = ~self.measured[levels] & ~hard & ~np.isnan(values)
        if unread.any():
            row, at = np.argwhere(unread)[0]
            warnings.warn(
                f"left out {unread.sum()} cells that their fidelity does not measure, such as "
                f"{self.variables[at]!r} in {place(frame, row)}",
                MfcdWarning,
                stacklevel=4,
            )
            values = np.where(unread, np.nan, values)
        nonpositive = np.argwhere((values <= 0) & self.log)
        for row, at in nonpositive[:1]:
            raise InputError(
                f"{place(frame, row)}, column {self.variables[at]!r}: {values[row, at]:g} has no "
                f"logarithm ({len(nonpositive)} such cells); give `log` only positive variables"
            )
        batch = to_text(self.label(frame, "batch")).astype(str)
        return Samples(np.ascontiguousarray(values), hard, soft, levels, batch)

    def dataset(self, samples: Samples) -> Dataset:
        codes, names = pd.factorize(samples.batch)
        batch = pd.factorize(np.array(list(map(fold, names)), object))[0][codes]
        values, hard, soft, level = samples.values, samples.hard, samples.soft, samples.level
        own = ~hard & ~np.isnan(values)
        domains = tuple(
            infer_domain(column[rows]) for column, rows in zip(values.T, own.T, strict=True)
        )
        return Dataset(
            self.variables, self.fidelities, values, hard, soft, level, batch, self.log, domains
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
        return pd.concat([frame, pd.DataFrame(labels)], axis=1)

    def _mask(self, option: str, names: bool | Iterable[str]) -> np.ndarray:
        mask = np.full(len(self.variables), names is True)
        if not isinstance(names, bool):
            mask[[position(f"variable in {option}:", n, self.variables) for n in names]] = True
        return mask


def read_table(
    table: Table, options: FitOptions, intervened: object = None
) -> tuple[Layout, Samples]:
    """Read the first table of a fit or study, which settles what its variables are."""
    wanted = options.variables and list(map(text, options.variables))
    columns = label_columns(options, wanted or ())
    frame = read_frame(table, wanted, columns.values())
    variables = find_variables(frame, columns, wanted, options.ignore)
    check_shape(len(frame), len(variables))
    if not len(frame):
        raise InputError("the table has no rows of measurements")
    values = to_numbers(frame[variables], _TEXT_ADVICE)
    if wanted is None:
        variables, values = without_counter(variables, values)
    if len(variables) < 2:
        raise InputError(f"a graph needs at least 2 variables, and the table has {variables}")

    unused = set(frame.attrs["header"]) - set(variables)
    layout = Layout(variables, options, sorted(unused))
    targets, levels = layout.targets(frame, intervened), layout.levels(frame)
    samples = layout.samples(frame, values, targets, levels)
    warn_of_repeated_rows(frame, samples.values)
    warn_of_reversed_fidelities(layout.fidelities)
    return layout, samples


def _check_mask(intervened: object, variables: Sequence[str], shape: tuple[int, ...]) -> np.ndarray:
    if isinstance(intervened, pd.DataFrame):
        named = intervened.rename(columns=text)
        for name in named.columns:
            position("variable in intervened:", name, variables)
        intervened = named.reindex(columns=variables, fill_value=False)
    mask = np.asarray(intervened)
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InputError(
            f"intervened must have the shape {shape}, with 1 or True where a variable was set and "
            f"0 or False elsewhere; its shape is {mask.shape}"
        )
    return mask.astype(bool)
