"""How a text file separates its cells, and where its header is. The first lines tell."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

import clevercsv
import numpy as np

from mfcd.core.errors import InputError
from mfcd.tables.cells import is_number, text
from mfcd.tables.header import find_header

COMMENT = "# "
_SNIFFED = 50_000  # characters
_R_HEADER = re.compile(r'"[^"]*"( "[^"]*")+\s*')
_PADDING = re.compile(r'("[^"\n]*")|^ +| +(?= |\r|$)', re.MULTILINE)

Rows = list[list[str]]


@dataclass(frozen=True)
class Dialect:
    separator: str
    aligned: bool  # runs of spaces line the columns up, and so do not stand for blank cells
    names: list[str]
    header_line: int  # the line on which the header ends, from 1


def find_dialect(lines: list[str]) -> Dialect:
    if "\0" in "".join(lines[:1]):
        raise InputError("it is not a text table; give a workbook or an archive its own extension")
    separator = _separator(lines)
    head, ends = _split(lines, separator)
    aligned = separator == " " and _is_aligned(lines)
    if aligned:
        head, ends = _split(list(map(unaligned, lines)), separator)
    _uncomment_header(head, ends, lines, separator)
    _name_row_names(head, ends, lines)
    at = find_header(head)
    return Dialect(separator, aligned, _pad(head[at], head[at + 1 :]), ends[at])


def unaligned(content: str) -> str:
    """With one space between cells, and none at the ends of a line."""
    return _PADDING.sub(r"\1", content)


def _separator(lines: list[str]) -> str:
    if lines and _R_HEADER.fullmatch(lines[0]):
        return " "
    whole = sum(np.cumsum([len(line) for line in lines]) < _SNIFFED)
    # An apostrophe quotes nothing. As a rival to the double quote, it could leave a tie.
    sample = "".join(lines[: max(whole, 4)]).replace("\0", "").replace("'", "")
    dialect = clevercsv.Sniffer().sniff(sample[: _SNIFFED * 4], ",;\t|") if sample.strip() else None
    found = dialect.delimiter if dialect and dialect.delimiter else ","
    body = [line for line in lines if not line.startswith(COMMENT)]
    # Names and labels have spaces too, so a space separates cells only if nothing else does.
    unsplit = _width(_split(body, found)[0]) == 1
    return " " if unsplit and _width([line.split() for line in body]) > 1 else found


def _split(lines: list[str], separator: str) -> tuple[Rows, list[int]]:
    """The first rows' cells, and the line on which each row ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    rows, ends = [], []
    for row in reader:
        rows.append([text(cell) for cell in row])
        ends.append(reader.line_num)
    return rows, ends


def _width(rows: Rows) -> int:
    """The usual number of cells in a row. A tie goes to the later rows, which are the data."""
    widths = Counter(len(row) for row in reversed(rows) if any(row))
    return widths.most_common(1)[0][0] if widths else 0


def _is_aligned(lines: list[str]) -> bool:
    """Whether some row has spaces to spare. Blank cells would leave as many as there are names."""
    rows = _split([line.removeprefix(COMMENT) for line in lines if line.strip()], " ")[0]
    most = max(sum(map(bool, row)) for row in rows)
    return any(len(row) > most + 1 or len(row) > most == sum(map(bool, row)) for row in rows[1:])


def _uncomment_header(head: Rows, ends: list[int], lines: list[str], separator: str) -> None:
    """NumPy writes the header as a comment, directly above the numbers.

    A row of distinct whole numbers above fractions is itself a header, of identifiers.
    """
    comments = [at for at, end in enumerate(ends) if lines[end - 1].startswith(COMMENT)]
    for at in comments:  # split at spaces, a comment would pass for a row
        head[at] = [COMMENT]
    first = next((at for at, row in enumerate(head) if any(row) and at not in comments), 0)
    if first - 1 in comments and 2 * sum(map(is_number, head[first])) > len(head[first]):
        line = lines[ends[first - 1] - 1].removeprefix(COMMENT)
        names = _split([unaligned(line) if separator == " " else line], separator)[0][0]
        whole = all(cell.isdecimal() or not is_number(cell) for cell in head[first])
        could_be_names = whole and len(set(head[first])) == len(head[first])
        if len(names) == len(head[first]) and (not could_be_names or _all_whole(head[first:])):
            head[first - 1] = names


def _all_whole(rows: Rows) -> bool:
    return all(cell.lstrip("-").isdecimal() for row in rows for cell in row if is_number(cell))


def _name_row_names(head: Rows, ends: list[int], lines: list[str]) -> None:
    """R starts each row with its name, and has no cell for that column in the header."""
    rows = [at for at, row in enumerate(head) if any(row) and not row[0].startswith(COMMENT)]
    width = _width(head)
    short = [place for place, at in enumerate(rows) if len(head[at]) == width - 1]
    if not short or len(rows := rows[short[-1] :]) < 2:  # titles may stand above it
        return
    header, body = head[rows[0]], [head[at] for at in rows[1:]]
    above = (row for row in head[: rows[0]] if len(row) == width)
    if not all(header) or any(len(row) != width for row in body) or any(map(any, above)):
        return
    names, line = [row[0] for row in body], lines[ends[rows[1]] - 1]
    if len(set(names)) < len(names) or not any(map(is_number, body[0])):
        return
    numbered = all(map(str.isdecimal, names))
    if numbered and re.match(r'"\d+".[^"]', line):  # only as a name is a number in quotes
        header.insert(0, "")
    elif any(row[-1] for row in body):  # or else a separator merely ends each row
        in_order = numbered and (line.startswith('"') or names == sorted(names, key=int))
        if in_order or not any(map(is_number, names)):
            header.insert(0, "")


def _pad(names: list[str], rows: Rows) -> list[str]:
    """A name for each cell of the usual row, which may differ from the header in a last blank."""
    rows = [row for row in rows if any(row)]
    if not rows:
        return names
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if any(names[width:]) or any(any(row[len(names) :]) for row in rows):
        return names
    return (names + [""] * width)[:width]
