"""Any table that a user brings, as a DataFrame with clean names and no empty rows."""

import csv
import re
import warnings
from collections.abc import Callable, Collection
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.tables.cells import is_number, text
from mfcd.tables.header import HEAD_ROWS, choose_columns, find_header, refuse_totals
from mfcd.tables.limits import check_raw_shape

Table: TypeAlias = pd.DataFrame | np.ndarray | str | PathLike[str]  # or an AnnData
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_frame(
    table: Table,
    variables: Collection[str] | None = None,
    labels: Collection[str] = (),
    categories: Callable[[str], bool] = lambda name: False,
) -> pd.DataFrame:
    """The table's cells, not yet converted: see `to_numbers` and `to_text`.

    With `variables`, only they and the `labels` are loaded; an array's columns are named by them.
    Of an AnnData's annotations, only the `labels` are. The index holds a file's line numbers, and
    `attrs["header"]` every column's name, loaded or not. `categories` says which columns may hold
    categories as text.
    """
    only = None if variables is None else [*variables, *labels]
    if isinstance(table, str | PathLike):
        return _read_file(Path(table), only, labels, categories)
    if isinstance(table, np.ndarray):
        table = _from_array(table, variables)
    elif type(table).__module__.startswith("anndata"):
        return _tidy(_from_anndata(table, only, labels), categories)
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            "a table is a DataFrame, a file's path, a NumPy array or an AnnData, "
            f"not {type(table).__name__}"
        )
    return _tidy(_select(table, only), categories)


def _read_file(
    path: Path,
    only: Collection[str] | None,
    labels: Collection[str],
    categories: Callable[[str], bool],
) -> pd.DataFrame:
    suffix = path.suffix.lower()
    try:
        path.open("rb").close()  # each library words a missing file differently
        if suffix in _WORKBOOKS:
            frame = _read_workbook(path, only)
        elif suffix in (".parquet", ".pq"):
            frame = _read_parquet(path, only)
        elif suffix == ".h5ad":
            frame = _read_h5ad(path, only, labels)
        else:
            from mfcd.tables.delimited import read_delimited

            frame = read_delimited(path, only)
        return _tidy(frame, categories)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 15, 0) : error.end + 15].decode(errors="replace")
        raise InputError(
            f"{path} is not UTF-8 text (near {near!r}); save it as 'CSV UTF-8' or as .xlsx"
        ) from None
    except (OSError, pa.ArrowException, csv.Error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


def _read_workbook(path: Path, only: Collection[str] | None) -> pd.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [book.get_sheet_by_name(name) for name in book.sheet_names]
    except CalamineError as error:
        raise InputError(f"not a readable workbook ({error})") from None
    heads = [
        [list(map(text, row)) for row in sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS)]
        for sheet in sheets
    ]
    # Sheets of notes are passed over: a table has several numbers in a row.
    tables = [
        at for at, head in enumerate(heads) if any(sum(map(is_number, row)) > 1 for row in head)
    ] or [0]
    sheet, head = sheets[tables[0]], heads[tables[0]]
    if len(tables) > 1:
        others = ", ".join(repr(sheets[at].name) for at in tables[1:])
        warnings.warn(f"{path}: read sheet {sheet.name!r} only, not {others}", MfcdWarning, 2)
    at = find_header(head)
    check_raw_shape(sheet.height, len(choose_columns(head[at], only)))
    rows = sheet.to_python(skip_empty_area=False)[at + 1 :]
    lines = pd.RangeIndex(at + 2, at + 2 + len(rows), name="line")
    frame = pd.DataFrame(rows, lines, head[at], dtype=object)
    return _select(frame.mask(frame == "").infer_objects(), only)


def _read_parquet(path: Path, only: Collection[str] | None) -> pd.DataFrame:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        stored = file.schema_arrow.names
        names = list(map(text, stored))
        chosen = choose_columns(names, only)
        check_raw_shape(file.metadata.num_rows, len(chosen))
        frame = file.read([stored[at] for at in chosen], use_pandas_metadata=True).to_pandas()
    frame = _select(frame, only)
    frame.attrs["header"] = names
    return frame


def _read_h5ad(path: Path, only: Collection[str] | None, labels: Collection[str]) -> pd.DataFrame:
    try:
        import anndata
    except ImportError:
        raise InputError("reading AnnData needs the package anndata: install it") from None
    data = anndata.read_h5ad(path, backed="r")
    try:
        return _from_anndata(data, only, labels)
    finally:
        data.file.close()


def _from_anndata(data: Any, only: Collection[str] | None, labels: Collection[str]) -> pd.DataFrame:
    names = list(map(text, data.var_names))
    chosen = choose_columns(names, only)
    check_raw_shape(data.n_obs, len(chosen))
    if data.X is None:
        raise InputError("the AnnData has no matrix X")
    annotations = _select(data.obs, labels)
    for name, column in data.obs.select_dtypes(exclude="number").items():
        if text(name) not in annotations and column.isin(names).any():
            warnings.warn(
                f"obs[{name!r}] holds names of variables; if it says which were set, pass "
                f"columns={{'intervention': {name!r}}}",
                MfcdWarning,
                stacklevel=2,
            )
    frame = pd.concat([_select(data[:, chosen].to_df(), None), annotations], axis=1)
    frame.attrs["header"] = names + annotations.attrs["header"]
    return frame


def _from_array(array: np.ndarray, variables: Collection[str] | None) -> pd.DataFrame:
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim != 2 or (variables is not None and len(variables) != array.shape[1]):
        raise InputError(
            "an array needs a row per sample and a column per variable"
            f"{'' if variables is None else f' ({len(variables)})'}, not the shape {array.shape}"
        )
    return pd.DataFrame(array, columns=None if variables is None else list(variables))


def _select(frame: pd.DataFrame, only: Collection[str] | None) -> pd.DataFrame:
    if frame.columns.nlevels > 1:
        raise InputError("the table has several rows of column names; keep one")
    names = list(map(text, frame.columns))
    chosen = choose_columns(names, only)
    check_raw_shape(len(frame), len(chosen))
    frame = frame.iloc[:, chosen].set_axis([names[at] for at in chosen], axis=1)
    frame.attrs = {"header": names}
    return frame


def _tidy(frame: pd.DataFrame, categories: Callable[[str], bool]) -> pd.DataFrame:
    """Drop empty rows, unnamed empty columns and an exported index."""
    filled = np.zeros(frame.shape, bool, order="F")
    for at, (_, column) in enumerate(frame.items()):
        filled[:, at] = _filled(column)
    rows, columns = filled.any(axis=1), np.asarray(filled.any(axis=0))
    frame = frame if rows.all() else frame[rows]
    refuse_totals(frame, categories)

    keep: dict[str, int] = {}
    for at, name in enumerate(frame.columns):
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
        return column.notna().to_numpy()
    return (column.astype("string[pyarrow]").str.strip() != "").to_numpy(bool, na_value=False)


def _is_index(column: pd.Series) -> bool:
    """Row names and row numbers are an index. Fractions are measurements that lack a name."""
    cells = map(text, column.dropna().head(HEAD_ROWS))
    return not all(is_number(cell) and not cell.isdecimal() for cell in cells)
