"""Tables in and out: users' files, their cells and labels, and the arrays that they become."""

from mfcd.tables.cells import to_text
from mfcd.tables.files import Table, read_frame
from mfcd.tables.first import read_table
from mfcd.tables.layout import Layout
from mfcd.tables.numerals import to_numbers
from mfcd.tables.samples import Samples
from mfcd.tables.writing import as_csv, write_table

__all__ = [
    "Layout",
    "Samples",
    "Table",
    "as_csv",
    "read_frame",
    "read_table",
    "to_numbers",
    "to_text",
    "write_table",
]
