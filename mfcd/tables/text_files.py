"""A file's text. fsspec decompresses it, and Beautiful Soup's decoder decodes it."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import fsspec
from bs4 import UnicodeDammit

from mfcd.core.errors import InputError


def read_chunks(path: Path, size: int) -> Iterator[bytes]:
    """The file's bytes, decompressed as its extension says; all at once if `size` is -1."""
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        _check_archive(path)
    try:
        with fsspec.filesystem("file").open(str(path.absolute()), compression="infer") as stream:
            yield from iter(lambda: stream.read(size), b"")
    except MemoryError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise InputError(f"the file is damaged, or not what its extension says ({error})") from None


def decode(content: bytes) -> str:
    """By the byte-order mark, or else as UTF-8, or else as Windows-1252."""
    if not content:
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if decoded is None:  # it replaces bytes that it cannot decode, and swallows this error
        raise MemoryError
    return decoded


def _check_archive(path: Path) -> None:
    """Only an archive's first entry is read. The entries that macOS adds do not count."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise InputError(
            f"the archive holds {len(names)} files or folders, {names!r:.80}; unpack the table"
        )
