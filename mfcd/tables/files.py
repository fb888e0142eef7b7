"""Any table that a user brings, as a DataFrame with clean names and no empty rows."""

import csv
import re
from collections.abc import Callable, Collection
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from mfcd.core.errors import InputError
from mfcd.core.memory import enough_memory
from mfcd.tables.cells import as_strings, is_number, text
from mfcd.tables.header import HEAD_ROWS, Header
from mfcd.tables.limits import check_length, check_width
from mfcd.tables.orientation import transposed
from mfcd.tables.selection import Selection
from mfcd.tables.summaries import refuse_summaries

# Or an AnnData, a polars frame or an Arrow table.
Table: TypeAlias = pd.DataFrame | np.ndarray | str | PathLike[str]
Categories: TypeAlias = Callable[[str], bool]
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_frame(
    table: Table,
    variables: Collection[str] | None = None,
    labels: Collection[str] = (),
    categories: Categories = lambda name: False,
) -> pd.DataFrame:
    """The table's cells, not yet converted: see `to_numbers` and `to_text`.

    With `variables`, only they and the `labels` are loaded; an array's columns are named by them.
    Of an AnnData's annotations, only the `labels` are. The index holds a file's line numbers, and
    `attrs["header"]` every column's name, loaded or not. `categories` says which columns may hold
    categories as text.
    """
    return read_selection(table, Selection(variables, labels), categories)


def read_selection(
    table: Table,
    selection: Selection,
    categories: Categories,
    transpose: bool = False,
    check: Callable[[pd.DataFrame], None] = lambda frame: None,
) -> pd.DataFrame:
    """`read_frame`, also of a table with variables in rows. `check` sees the row names too."""

    def tidy(frame: pd.DataFrame) -> pd.DataFrame:
        check(frame)
        return _tidy(frame, selection, categories)

    with enough_memory("reading the table"):
        if not isinstance(table, str | PathLike):
            return tidy(_from_object(table, selection, transpose))
        path = Path(table)
        try:
            return tidy(_from_file(path, selection, transpose))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except MemoryError:  # Arrow's is an ArrowException too
            raise
        except (OSError, pa.ArrowException, csv.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {path}: {cause}") from None


def _from_file(path: Path, selection: Selection, transpose: bool) -> pd.DataFrame:
    if "\0" in str(path):
        raise InputError("this is not the name of a file")
    path.open("rb").close()  # each library words a missing file differently
    if not path.is_file():
        raise InputError("a pipe or a device cannot be read as a table; save it as a file")
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        from mfcd.tables.workbooks import read_workbook

        return _from_object(read_workbook(path, selection, transpose), selection, transpose)
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, selection, transpose)
    if suffix == ".h5ad":
        from mfcd.tables.annotated import read_h5ad

        _refuse_transposed_anndata(transpose)
        return read_h5ad(path, selection)
    from mfcd.tables.delimited import read_delimited, read_transposed

    return (read_transposed if transpose else read_delimited)(path, selection)


def _from_object(table: Any, selection: Selection, transpose: bool) -> pd.DataFrame:
    package = type(table).__module__.partition(".")[0]
    if package == "anndata" and hasattr(table, "obs"):
        from mfcd.tables.annotated import from_anndata

        _refuse_transposed_anndata(transpose)
        return from_anndata(table, selection)
    if isinstance(table, np.ndarray):
        return selection.of(_from_array(table.T if transpose else table, selection.variables))
    if package == "polars" and hasattr(table, "collect"):
        table = table.collect()
    if package in ("polars", "pyarrow") and hasattr(table, "schema"):
        check_length(len(table), 0)
        table = table.to_pandas()
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            "a table is a pandas or polars DataFrame, a file's path, a NumPy array or an AnnData, "
            f"not {type(table).__name__}"
        )
    return transposed(table, selection) if transpose else selection.of(table)


def _refuse_transposed_anndata(transpose: bool) -> None:
    if transpose:
        raise InputError("`transpose` is not for an AnnData; turn it round with its own .T")


def _read_parquet(path: Path, selection: Selection, transpose: bool) -> pd.DataFrame:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        stored, rows = file.schema_arrow.names, file.metadata.num_rows
        if transpose:
            check_width(rows if selection.variables is None else 0)
            check_length(len(stored) - 1, rows)
            return transposed(file.read(use_threads=False).to_pandas(use_threads=False), selection)
        names = list(map(text, stored))
        chosen = [stored[at] for at in selection.with_first(names, rows)]
        cells = file.read(chosen, use_threads=False, use_pandas_metadata=True)
    frame = selection.of(cells.to_pandas(use_threads=False))
    frame.attrs["header"] = Header(names)
    return frame


def _from_array(array: np.ndarray, variables: Collection[str] | None) -> pd.DataFrame:
    if array.dtype.names and array.ndim == 1:
        return pd.DataFrame(array)
    if array.ndim != 2 or (variables is not None and len(variables) != array.shape[1]):
        raise InputError(
            "an array needs a row per sample and a column per variable"
            f"{'' if variables is None else f' ({len(variables)})'}, not the shape {array.shape}"
        )
    return pd.DataFrame(array, columns=None if variables is None else list(variables))


def _tidy(frame: pd.DataFrame, selection: Selection, categories: Categories) -> pd.DataFrame:
    """Drop empty rows, unnamed empty columns, an exported index and an unwanted first column."""
    unwanted = int(frame.shape[1] > 0 and not selection.wants(frame.columns[0]))
    filled = np.zeros(frame.shape, bool, order="F")
    for at, (_, column) in islice(enumerate(frame.items()), unwanted, None):
        filled[:, at] = _filled(column)
    rows, columns = filled.any(axis=1), np.asarray(filled.any(axis=0))
    frame = frame if rows.all() else frame[rows]
    refuse_summaries(frame, categories)

    keep: dict[str, int] = {}
    for at, name in enumerate(frame.columns[unwanted:], unwanted):
        if not name or re.fullmatch(r"Unnamed: \d+(\.\d+)?", name):  # as pandas calls it
            if columns[at] and (keep or not _is_index(frame.iloc[:, at])):
                raise InputError(f"column {at + 1} has data but no name in the header")
        elif name not in keep or not columns[keep[name]]:
            keep[name] = at
        elif columns[at]:
            raise InputError(f"two columns are called {name!r}")
    return frame if len(keep) == frame.shape[1] else frame.iloc[:, sorted(keep.values())]


def _filled(column: pd.Series) -> np.ndarray:
    if is_numeric_dtype(column):
        return np.asarray(pd.notna(column.array))
    return (as_strings(column).str.strip() != "").to_numpy(bool, na_value=False)


def _is_index(column: pd.Series) -> bool:
    """Row names and row numbers are an index. Fractions are measurements that lack a name."""
    cells = map(text, column.dropna().head(HEAD_ROWS))
    return not all(is_number(cell) and not cell.isdecimal() for cell in cells)
