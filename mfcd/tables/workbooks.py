"""Excel and OpenDocument workbooks, read by Calamine."""

import re
import warnings
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.tables import limits
from mfcd.tables.cells import is_number, text
from mfcd.tables.header import HEAD_ROWS, find_header
from mfcd.tables.selection import Selection

_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^>/]*><(?:v|is|f)\b')
_CHUNK = 1 << 22  # bytes of a sheet's XML
_SEARCHED = 1 << 18  # of each chunk: more than the widest row that is within the limit


def read_workbook(path: Path, selection: Selection, transpose: bool) -> pd.DataFrame:
    """The first sheet that holds a table, with all its columns."""
    try:
        _check_size(path, all_columns=selection.variables is None and not transpose)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        ]
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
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
    margin = sheet.start[1] if sheet.start else 0  # empty columns to the left of the table
    names = head[at][margin:]
    if not transpose:
        selection.positions(names, sheet.height - at - 1)
    rows = sheet.to_python(skip_empty_area=False)[at + 1 :]
    lines = pd.RangeIndex(at + 2, at + 2 + len(rows), name="line")
    cells = np.array(rows, object).reshape(len(rows), len(head[at]))
    cells[cells == ""] = np.nan
    return pd.DataFrame(cells, lines, head[at], dtype=object).iloc[:, margin:].infer_objects()


def _check_size(path: Path, all_columns: bool) -> None:
    """Calamine holds each sheet whole, and ends the process if it cannot. So look first at how far
    the filled cells of an .xlsx reach. The size that a sheet declares also counts empty ones."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        sheets = [name for name in archive.namelist() if re.search(r"worksheets/[^/]*xml$", name)]
        for name in sheets:
            columns = 0
            with archive.open(name) as sheet:
                while chunk := sheet.read(_CHUNK):
                    searched = _SEARCHED if columns == 0 or len(chunk) < _CHUNK else _SEARCHED // 64
                    if not (cells := _FILLED_CELL.findall(chunk[-searched:])):
                        continue
                    last = max((letters for letters, _ in cells), key=lambda s: (len(s), s))
                    columns = max(columns, _column_number(last))
                    _check_extent(int(cells[-1][1]), columns)
                    if all_columns and len(sheets) == 1:
                        limits.check_width(len({letters for letters, _ in cells}))


def _check_extent(rows: int, columns: int) -> None:
    if (rows - HEAD_ROWS) * (columns - 1) > limits.MAX_CELLS:  # less the titles and row names
        raise InputError(
            f"a sheet spans {rows:,} rows and {columns:,} columns or more, and the limit is "
            f"{limits.MAX_CELLS:,} cells; save the part that is needed as a CSV file"
        )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
