"""Tables out. Names stay text in a spreadsheet, and `read_frame` reads them back unchanged."""

import io
import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from mfcd.core.errors import InputError
from mfcd.tables.cells import FORMULA_START

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_SQLITE = b"SQLite format 3\0"
# These name a stream that is already open, even where the shell has pointed it at a file.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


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


def write_figure(figure: "Figure", path: Path) -> None:
    """Write a plot in the format that the path's extension names."""
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower(), dpi=130)
    write_file(path, image.getvalue())


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Create or replace a file, whole or not at all. A pipe or a device is simply written to.

    A study is never replaced: it was named here by a slip of the hand.
    """
    path = Path(path)
    try:
        if os.path.abspath(path).startswith(_DESCRIPTORS) or path.exists() and not path.is_file():
            with path.open("ab") as stream:
                stream.write(content)
        else:
            _replace(Path(os.path.realpath(path)), content, _permissions(path))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _permissions(path: Path) -> int | None:
    """Those of the file that is to be replaced, if there is one and it may be."""
    try:
        with path.open("r+b") as file:
            if file.read(len(_SQLITE)) == _SQLITE:
                raise InputError(f"{path} is a study or another database; choose another name")
    except FileNotFoundError:
        return None
    return stat.S_IMODE(path.stat().st_mode)


def _replace(path: Path, content: bytes, permissions: int | None) -> None:
    draft = path.with_name(f".mfcd-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if permissions is not None:
                with suppress(PermissionError):  # some drives keep none
                    draft.chmod(permissions)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from None


def check_figure_path(path: Path) -> Path:
    """Before the work that the figure is to show."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--output is the plot, so {path} must end in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise InputError(f"--output: there is no folder {path.parent}")
    return path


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
