"""CSV and TSV. CleverCSV finds the separator, and Arrow reads the cells, all as text."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import webencodings

from mfcd.core.errors import InputError
from mfcd.tables.cells import text
from mfcd.tables.header import HEAD_ROWS, choose_columns, find_header
from mfcd.tables.limits import check_raw_shape

_CHUNK = 1 << 22  # bytes; holds the header and a few rows of the widest tables
_SNIFFED = 50_000  # characters


def read_delimited(path: Path, only: Collection[str] | None) -> pd.DataFrame:
    with pa.input_stream(path) as stream:  # decompresses, by the file's extension
        chunks = _decode(stream)
        start = next(chunks, "")
        lines = list(islice(io.StringIO(start, newline=None), HEAD_ROWS))
        if len(start) > _CHUNK // 4 and not lines[-1].endswith("\n"):
            lines = lines[:-1] or lines  # cut off by the end of the chunk
        separator = _separator(lines)
        head, ends = _split(lines, separator)
        at = find_header(head)
        names = _pad(head[at], head[at + 1 :])
        chosen = choose_columns(names, only)
        body = pa.BufferOutputStream()
        breaks = 0
        for chunk in chain([start], chunks, ["\n"]):
            body.write(chunk.encode())
            breaks += chunk.count("\n")
            check_raw_shape(breaks - HEAD_ROWS, len(chosen))
    frame = _parse(body.getvalue(), separator, ends[at], len(names), chosen)
    frame.columns = [names[index] for index in chosen]
    frame.attrs.update(separator=separator, header=names)
    return frame


def _decode(stream: pa.NativeFile) -> Iterator[str]:
    chunks = iter(lambda: stream.read(_CHUNK), b"")
    return webencodings.iter_decode(chunks, "utf-8", errors="strict")[0]


def _separator(lines: list[str]) -> str:
    whole = sum(np.cumsum([len(line) for line in lines]) < _SNIFFED)
    # An apostrophe quotes nothing. As a rival to the double quote, it could leave a tie.
    sample = "".join(lines[: max(whole, 4)]).replace("\0", "").replace("'", "")
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=",;\t|") if sample.strip() else None
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows' cells, and the line on which each row ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    for row in reader:
        rows.append([text(cell) for cell in row])
        ends.append(reader.line_num)
    return rows, ends


def _pad(names: list[str], rows: list[list[str]]) -> list[str]:
    """A name for each cell of the usual row, which may differ from the header in a last blank."""
    rows = [row for row in rows if any(row)]
    if not rows:
        return names
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if any(names[width:]) or any(any(row[len(names) :]) for row in rows):
        return names
    return (names + [""] * width)[:width]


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
                column_types=dict.fromkeys(keys, pa.string()),
                include_columns=[keys[index] for index in keep],
            ),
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
    frame.index = pd.Index(np.setdiff1d(lines, [row.number for row in ragged]), name="line")
    return frame.iloc[:, : len(keep)]  # to Arrow, keeping no columns means keeping all


def _is_filler(line: str) -> bool:
    return not line.strip(" \t,;|") or line.startswith("# ")
