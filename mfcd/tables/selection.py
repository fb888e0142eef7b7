"""Which of a table's columns to load, and whether they are within the limits."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from mfcd.core.errors import InputError
from mfcd.tables.cells import fold, text
from mfcd.tables.header import Header
from mfcd.tables.limits import check_length, check_width

INDEX_NAMES = ("index", "level_0", "row", "sample", "#", "no", "no.", "nr")


@dataclass(frozen=True)
class Selection:
    """The `variables`, or all columns if that is None, and the `labels`."""

    variables: Collection[str] | None = None
    labels: Collection[str] = ()
    ignored: Collection[str] = ()  # like labels, they do not count towards the limit on cells

    def wants(self, name: str) -> bool:
        return self.variables is None or fold(name) in self._wanted

    @cached_property
    def _wanted(self) -> set[str]:
        return set(map(fold, [*(self.variables or ()), *self.labels]))

    def counts(self, name: str) -> bool:
        """Whether a column of this name will be a variable, as far as can be told."""
        return self.wants(name) and fold(name) not in self._uncounted

    @cached_property
    def _uncounted(self) -> set[str]:
        return set(map(fold, ["", *INDEX_NAMES, *self.labels, *self.ignored]))

    def positions(self, names: Sequence[str], rows: int) -> list[int]:
        """Those of the wanted columns, in a table of this many rows."""
        chosen = [at for at, name in enumerate(names) if self.wants(name)]
        check_width(len(chosen))
        check_length(rows, sum(self.counts(names[at]) for at in chosen))
        return chosen

    def with_first(self, names: Sequence[str], rows: int) -> list[int]:
        """The same and the first column, which may say what each row is."""
        return sorted({*self.positions(names, rows), *range(len(names))[:1]})

    def of(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame's first and wanted columns, with clean names."""
        names = column_names(frame)
        chosen = self.with_first(names, len(frame))
        if len(chosen) < len(names):
            frame = frame.iloc[:, chosen]
        frame = frame.copy(deep=False)
        frame.columns, frame.attrs = [names[at] for at in chosen], {"header": Header(names)}
        return frame


def column_names(frame: pd.DataFrame) -> list[str]:
    if frame.columns.nlevels > 1:
        raise InputError("the table has several rows of column names; keep one")
    return list(map(text, frame.columns))
