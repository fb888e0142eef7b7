"""One SQLite file that holds settings, an append-only log of records, and a cache.

Records are JSON with plain arrays, under a checksum; nothing is pickled. The log is the truth. The
cache only saves time, and an entry that is damaged or from another release is passed over.
"""

import io
import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import mfcd
from mfcd.core.errors import InputError

# SQLite's user_version. A file gets the lowest format that can hold it, so that earlier releases
# open all that they can read rightly. Each format holds all of the one before, unchanged.
PLAIN_FORMAT = 1
KINDS_FORMAT = 2  # adds declared kinds, and categories that are held as codes for their labels
FORMAT = KINDS_FORMAT
_APPLICATION_ID = int.from_bytes(b"mfcd")
_LOCK_WAIT_SECONDS = 600  # another process may be planning for 1,000 variables
_COLUMNS = "kind TEXT NOT NULL, body TEXT NOT NULL, arrays BLOB NOT NULL, checksum INTEGER NOT NULL"
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"CREATE TABLE log (position INTEGER PRIMARY KEY, {_COLUMNS})",
    f"CREATE TABLE cache (name TEXT PRIMARY KEY, release TEXT NOT NULL, {_COLUMNS})",
)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


@dataclass(frozen=True, eq=False)
class Record:
    kind: str
    body: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


class Store:
    """Use `create` or `open`. Between transactions, no file is held open."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.settings: dict[str, Any] = {}
        self._file = path and path.absolute()  # the working directory may change
        self._memory = None if path else _connect(":memory:")
        self._active: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def __del__(self) -> None:
        if self._memory:
            self._memory.close()

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str] | None,
        kind: str,
        settings: dict[str, Any],
        records: Iterable[Record] = (),
        version: int = PLAIN_FORMAT,
    ) -> "Store":
        """A new store, in memory if `path` is None. It never replaces a file."""
        store = cls(None if path is None else Path(path))
        store.settings = settings
        if store.path:
            refuse_existing(store.path)
            try:
                store.path.touch(exist_ok=False)
            except OSError as error:
                raise InputError(f"cannot create {path}: {error.strerror}") from None
        try:
            with store._transaction("IMMEDIATE") as connection:
                for statement in (*_SCHEMA, f"PRAGMA user_version = {version}"):
                    connection.execute(statement)
                for record in (Record(kind, settings), *records):
                    store.append(record)
        except BaseException:
            if store.path:
                store.path.unlink()
            raise
        return store

    @classmethod
    def open(cls, path: str | os.PathLike[str], kind: str) -> "Store":
        """An existing store of this kind. Any other file is refused and left as it is."""
        if not Path(path).is_file():
            raise InputError(f"there is no {kind} file at {path}")
        store = cls(Path(path))
        with store._transaction("DEFERRED") as connection:
            if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(f"{path} is not an mfcd {kind} file")
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if not 1 <= version <= FORMAT:
                raise InputError(
                    f"{path} has format {version}, and mfcd {mfcd.__version__} reads formats "
                    f"up to {FORMAT}; open it with a newer release"
                )
            if connection.execute("SELECT count(*) - max(position) FROM log").fetchone()[0] != 1:
                raise store._damaged("records are missing")
            if connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise store._damaged("SQLite's integrity check failed")
            (first,) = store._select("position = 0")
        if first.kind != kind:
            raise InputError(f"{path} is an mfcd {first.kind} file, not a {kind} file")
        store.settings = first.body
        return store

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keep other writers out, and make everything appended within land whole or not at all."""
        with self._transaction("IMMEDIATE"):
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Keep this store's other threads out, and see one state of the file."""
        with self._transaction("DEFERRED"):
            yield

    def read(self, after: int = 0) -> list[Record]:
        """The log's records, but for the first `after` of them."""
        return self._select("position > ?", after)

    def append(self, record: Record) -> None:
        with self._transaction("IMMEDIATE") as connection:
            connection.execute(
                "INSERT INTO log SELECT coalesce(max(position) + 1, 0), ?, ?, ?, ? FROM log",
                _encode(record),
            )

    def cached(self, name: str) -> Record | None:
        with self._transaction("DEFERRED") as connection:
            row = connection.execute(
                "SELECT kind, body, arrays, checksum FROM cache WHERE name = ? AND release = ?",
                (name, mfcd.__version__),
            ).fetchone()
        return row and _decode(*row)

    def cache(self, name: str, record: Record) -> None:
        with self._transaction("IMMEDIATE") as connection:
            connection.execute(
                "REPLACE INTO cache VALUES (?, ?, ?, ?, ?, ?)",
                (name, mfcd.__version__, *_encode(record)),
            )

    def has_cached(self, name: str, body: dict[str, Any]) -> bool:
        """Whether the entry of this name has this body. Its arrays are not read."""
        query = "SELECT 1 FROM cache WHERE name = ? AND release = ? AND body = ?"
        with self._transaction("DEFERRED") as connection:
            found = connection.execute(query, (name, mfcd.__version__, json.dumps(body)))
            return found.fetchone() is not None

    def rename_cached(self, old: str, new: str) -> None:
        with self._transaction("IMMEDIATE") as connection:
            connection.execute("UPDATE OR REPLACE cache SET name = ? WHERE name = ?", (new, old))

    def _select(self, condition: str, *parameters: int) -> list[Record]:
        query = (
            f"SELECT position, kind, body, arrays, checksum FROM log WHERE {condition} ORDER BY 1"
        )
        records = []
        with self._transaction("DEFERRED") as connection:
            for position, *row in connection.execute(query, parameters):
                record = _decode(*row)
                if record is None:
                    raise self._damaged(f"record {position} does not match its checksum")
                records.append(record)
        return records

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        """Join the transaction in progress, or run a new one."""
        with self._lock:
            if self._active:
                yield self._active
                return
            try:
                with self._connection() as connection, connection:  # commits, or rolls back
                    self._active = connection
                    connection.execute(f"BEGIN {mode}")
                    yield connection
            except sqlite3.DatabaseError as error:
                # An error with no code of SQLite's comes from text that is no longer UTF-8.
                if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF in _DAMAGE:
                    raise self._damaged(str(error)) from None
                action = "write to" if mode == "IMMEDIATE" else "read"
                raise OSError(f"cannot {action} {self.path}: {error}; nothing changed") from None
            finally:
                self._active = None

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if self._memory:
            yield self._memory
        elif self._file:
            with closing(_connect(f"{self._file.as_uri()}?mode=rw")) as connection:
                yield connection

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"{self.path} is damaged or not an mfcd file ({cause}); it is unchanged")


def refuse_existing(path: str | os.PathLike[str]) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} already exists, and is never overwritten; choose another name")


def _connect(address: str) -> sqlite3.Connection:
    # The default rollback journal, unlike WAL, leaves a single file that can be copied.
    return sqlite3.connect(
        address, _LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )


def _encode(record: Record) -> tuple[str, str, bytes, int]:
    archive = io.BytesIO()
    if record.arrays:
        assert not any(array.dtype.hasobject for array in record.arrays.values())  # no pickle
        np.savez(archive, **record.arrays)  # type: ignore[arg-type]
    row = record.kind, json.dumps(record.body), archive.getvalue()
    return *row, _checksum(*row)


def _decode(kind: str, body: str, archive: bytes, checksum: int) -> Record | None:
    if not isinstance(archive, bytes) or _checksum(kind, body, archive) != checksum:
        return None
    arrays = dict(np.load(io.BytesIO(archive), allow_pickle=False)) if archive else {}
    return Record(kind, json.loads(body), arrays)


def _checksum(kind: str, body: str, archive: bytes) -> int:
    return zlib.crc32(archive, zlib.crc32(f"{kind}{body}".encode()))
