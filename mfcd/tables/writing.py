"""Tables out. Names stay text in a spreadsheet, and `read_frame` reads them back unchanged."""

import io
import os
from pathlib import Path

import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from mfcd.core.errors import InputError
from mfcd.tables.cells import FORMULA_START

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_SQLITE = b"SQLite format 3\0"


def as_csv(frame: pd.DataFrame, separator: str = ",") -> str:
    """CSV text, with an apostrophe before text that a spreadsheet would take for a formula."""
    guarded = frame.rename(columns=_guard)
    for at, (_, column) in enumerate(frame.items()):
        if not is_numeric_dtype(column):
            guarded.isetitem(at, column.astype(object).map(_guard))
    return guarded.to_csv(sep=separator, index=False, lineterminator="\n")


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the frame, without its index, in the format that the path's extension names."""
    write_file(path, _encode(frame, check_suffix(Path(path))))


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Create or replace a file, unless that is a study, named here by a slip of the hand."""
    path = Path(path)
    try:
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_SQLITE)) == _SQLITE:
                    raise InputError(f"{path} is a study or another database; choose another name")
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from None


def check_suffix(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot write {path}: its name must end in {' or '.join(SUFFIXES)}")
    return path.suffix.lower()


def _encode(frame: pd.DataFrame, suffix: str) -> bytes:
    if suffix == ".parquet":
        # A column has one type there, so numbers beside labels become text too.
        mixed = [name for name in frame if infer_dtype(frame[name]).startswith("mixed")]
        return frame.astype(dict.fromkeys(mixed, "string")).to_parquet(index=False)
    if suffix == ".xlsx":
        content = io.BytesIO()
        options = {"strings_to_formulas": False, "strings_to_urls": False}
        with pd.ExcelWriter(content, "xlsxwriter", engine_kwargs={"options": options}) as book:
            frame.to_excel(book, index=False, freeze_panes=(1, 0))
            book.sheets["Sheet1"].autofit()
        return content.getvalue()
    return as_csv(frame, "\t" if suffix == ".tsv" else ",").encode()


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple(FORMULA_START)) else cell
