"""CSV and other text tables. Arrow reads the cells, all as text."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from mfcd.core.errors import InputError
from mfcd.tables.dialect import COMMENT, Dialect, find_dialect, unaligned
from mfcd.tables.header import HEAD_ROWS, Header
from mfcd.tables.limits import check_length, check_width
from mfcd.tables.orientation import from_rows
from mfcd.tables.selection import Selection
from mfcd.tables.text_files import decode, read_chunks

_CHUNK = 1 << 22  # bytes; holds the header and a few rows of the widest tables
_LINE = re.compile(r"[^\r\n]*(\r\n?|\n)|[^\r\n]+")


def read_delimited(path: Path, selection: Selection) -> pd.DataFrame:
    _check_size(path, selection)
    content, dialect = _read_text(path)
    names = dialect.names
    chosen = selection.with_first(names, 0)
    body = pa.py_buffer(content.encode())
    del content
    frame = _parse(body, dialect.separator, dialect.header_line, len(names), chosen)
    frame.columns = [names[index] for index in chosen]
    frame.attrs.update(separator=dialect.separator, header=Header(names))
    return frame


def read_transposed(path: Path, selection: Selection) -> pd.DataFrame:
    """Row by row, as Arrow is slow with a column for each sample."""
    _check_size(path, selection, transpose=True)
    content, dialect = _read_text(path)
    frame = from_rows(_rows(content, dialect), dialect.names[1:], selection)
    frame.attrs["separator"] = dialect.separator
    return frame


def _check_size(path: Path, selection: Selection, transpose: bool = False) -> None:
    """Count the lines of a long file without holding it. A small one may unpack to any size."""
    chunks = read_chunks(path, _CHUNK)
    start = next(chunks, b"")
    if len(start) < _CHUNK:
        return
    lines = list(islice(_lines(decode(start)), HEAD_ROWS))
    if not transpose and len(lines) == 1:
        raise _long_line()
    if len(lines) == 1:  # a header that goes on: count its cells instead
        mark, samples = max(b",;\t| ", key=start.count), -1
        for chunk in chain([start], chunks):
            check_length(samples := samples + chunk.split(b"\n")[0].count(mark), 0)
            if b"\n" in chunk:
                return
        return
    dialect = find_dialect(lines[:-1] or lines)  # the last may be cut off
    if not transpose:
        selection.positions(dialect.names, 0)
    elif selection.variables is not None:
        return
    end, rows = b"\n" if b"\n" in start else b"\r", -dialect.header_line
    variables = sum(map(selection.counts, dialect.names))
    for chunk in chain([start], chunks):
        ends = chunk.count(end)
        rows += ends - chunk.count(end * 2)
        if transpose:
            check_width(rows)
            check_length(len(dialect.names) - 1, rows - len(selection.labels))
        elif not ends and len(chunk) == _CHUNK:
            raise _long_line()
        else:
            check_length(rows, variables)


def _long_line() -> InputError:
    return InputError(
        f"a line is longer than the limit of {_CHUNK >> 20} MB; use `transpose` if the columns "
        "are samples"
    )


def _read_text(path: Path) -> tuple[str, Dialect]:
    content = decode(b"".join(read_chunks(path, -1)))
    if not content.endswith("\n"):
        content += "\n"
    dialect = find_dialect(list(islice(_lines(content), HEAD_ROWS)))
    return unaligned(content) if dialect.aligned else content, dialect


def _lines(content: str) -> Iterator[str]:
    return (line[0].rstrip("\r\n") + "\n" for line in _LINE.finditer(content))


def _rows(content: str, dialect: Dialect) -> Iterator[list[str]]:
    """The rows under the header, each as wide as it."""
    lines = islice(_lines(content), dialect.header_line, None)
    reader = csv.reader(
        ("\n" if _is_filler(line.rstrip()) else line for line in lines), delimiter=dialect.separator
    )
    for row in filter(None, reader):
        if len(row) != len(dialect.names):
            raise InputError(
                f"line {dialect.header_line + reader.line_num} has {len(row)} cells separated by "
                f"{dialect.separator!r}, but the header has {len(dialect.names)}"
            )
        yield row


def _parse(body: pa.Buffer, separator: str, skip: int, width: int, keep: list[int]) -> pd.DataFrame:
    ragged: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip" if _is_filler(row.text) else "error"

    keys = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=4 * _CHUNK, skip_rows=skip, column_names=keys
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,  # they count in line numbers
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.large_string()),
                include_columns=[keys[index] for index in keep],
            ),
            memory_pool=pa.system_memory_pool(),  # Arrow's own keeps its address space from the fit
        )
    except pa.ArrowInvalid:
        if not ragged or _is_filler(ragged[-1].text):
            raise
        row = ragged[-1]
        raise InputError(
            f"line {row.number} has {row.actual_columns} cells separated by {separator!r}, "
            f"but the header has {width}: {row.text!r:.60}"
        ) from None
    frame = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"), use_threads=False)
    lines = skip + 1 + np.arange(len(frame) + len(ragged))
    frame.index = pd.Index(lines[~np.isin(lines, [row.number for row in ragged])], name="line")
    # Split at spaces, a comment may have as many cells as a row.
    return frame[frame.iloc[:, 0] != COMMENT.strip()] if separator == " " else frame


def _is_filler(line: str) -> bool:
    return not line.strip(" \t,;|") or line.startswith(COMMENT)
