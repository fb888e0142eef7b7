"""One SQLite file that holds settings, an append-only log of records, and a cache.

The log is the truth. The cache only saves time, and an entry that is damaged or from another
release is passed over.
"""

import json
import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import mfcd
from mfcd.core.errors import InputError
from mfcd.journal.encoding import Record, decode, encode

FORMAT = 2  # SQLite's user_version
_APPLICATION_ID = int.from_bytes(b"mfcd")
_LOCK_WAIT_SECONDS = 600  # another process may be planning for 1,000 variables
_BUSY_SECONDS = 0.05  # SQLite waits this long at a time, since it is deaf to Ctrl-C meanwhile
_COLUMNS = "kind TEXT NOT NULL, body TEXT NOT NULL, arrays BLOB NOT NULL, checksum INTEGER NOT NULL"
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
    f"CREATE TABLE log (position INTEGER PRIMARY KEY, {_COLUMNS})",
    f"CREATE TABLE cache (name TEXT PRIMARY KEY, release TEXT NOT NULL, {_COLUMNS})",
)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Store:
    """Use `create` or `open`. Between transactions, no file is held open."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.kind = ""
        self.settings: dict[str, Any] = {}
        self._file = path and path.absolute()  # the working directory may change
        self._memory = None if path else _connect(":memory:")
        self._active: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def __del__(self) -> None:
        if self._memory:
            self._memory.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a store in memory is its own; one of a file uses the same file."""
        with self._lock:
            image = self._memory.serialize() if self._memory else None
        return vars(self) | {"_memory": image, "_active": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _memory=None, _lock=threading.RLock())
        if state["_memory"]:
            self._memory = _connect(":memory:")
            self._memory.deserialize(state["_memory"])

    @classmethod
    def create(cls, kind: str, settings: dict[str, Any], records: Iterable[Record] = ()) -> "Store":
        """A new store, in memory."""
        store = cls(None)
        with store._transaction("IMMEDIATE") as connection:
            for statement in _SCHEMA:
                connection.execute(statement)
            for record in (Record(kind, settings), *records):
                store.append(record)
        store.kind, store.settings = kind, json.loads(json.dumps(settings))  # as when reopened
        return store

    def in_memory(self) -> "Store":
        """A copy, whose changes leave this store as it is."""
        copy = Store(None)
        with self._transaction("DEFERRED") as connection:
            assert copy._memory
            connection.execute("SELECT 1 FROM log")  # waits for a writer, which `backup` would not
            connection.backup(copy._memory)
        copy.kind, copy.settings = self.kind, self.settings
        return copy

    def move_to(self, path: str | os.PathLike[str]) -> None:
        """Keep this store in a new file from now on. That appears whole or not at all."""
        assert self._memory
        with _new_file(as_path(path)) as draft, closing(_connect(draft.as_uri())) as copy:
            try:
                copy.execute("PRAGMA journal_mode = OFF")  # a draft has no earlier state to keep
                self._memory.backup(copy)
            except sqlite3.DatabaseError as error:
                raise OSError(f"cannot write to {path}: {error}; nothing changed") from None
        self._memory.close()
        self.path, self._file, self._memory = Path(path), Path(path).absolute(), None

    @classmethod
    def open(cls, path: str | os.PathLike[str], kind: str | None = None) -> "Store":
        """An existing store, of this kind if one is given. Any other file is left as it is."""
        if not as_path(path).is_file():
            raise InputError(f"there is no {kind or 'study'} file at {path}")
        store = cls(Path(path))
        with store._transaction("DEFERRED") as connection:
            if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(f"{path} is not an mfcd {kind or 'study'} file")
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
        if kind not in (None, first.kind):
            raise InputError(f"{path} is an mfcd {first.kind} file, not a {kind} file")
        store.kind, store.settings = first.kind, first.body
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
                encode(record),
            )

    def raise_format(self) -> None:
        """Mark the file as of this release's format, along with what is being appended."""
        with self._transaction("IMMEDIATE") as connection:
            if connection.execute("PRAGMA user_version").fetchone()[0] < FORMAT:
                connection.execute(f"PRAGMA user_version = {FORMAT}")

    def cached(self, name: str) -> Record | None:
        with self._transaction("DEFERRED") as connection:
            row = connection.execute(
                "SELECT kind, body, arrays, checksum FROM cache WHERE name = ? AND release = ?",
                (name, mfcd.__version__),
            ).fetchone()
        return row and decode(*row)

    def cache(self, name: str, record: Record) -> None:
        with self._transaction("IMMEDIATE") as connection:
            connection.execute(
                "REPLACE INTO cache VALUES (?, ?, ?, ?, ?, ?)",
                (name, mfcd.__version__, *encode(record, zipped=True)),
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
                record = decode(*row)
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
                with self._connection() as connection, connection:  # rolls back on an error
                    self._active = connection
                    connection.execute(f"BEGIN {mode}")
                    yield connection
                    connection.execute("COMMIT")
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


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"path must be the name of a file, not {path!r:.80}")
    return Path(path)


def refuse_existing(path: str | os.PathLike[str]) -> None:
    if os.path.lexists(as_path(path)):
        raise InputError(f"{path} already exists, and is never overwritten; choose another name")


@contextmanager
def _new_file(path: Path) -> Iterator[Path]:
    """A hidden file to write, which then takes the name `path` unless another file has it."""
    refuse_existing(path)
    draft = path.absolute().with_name(f".mfcd-{secrets.token_hex(6)}.draft")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"cannot create {path}: {error.strerror}") from None
    try:
        yield draft
        refuse_existing(path)
        # SQLite would roll the new file back by the journal of a deleted one of the same name.
        Path(f"{path}-journal").unlink(missing_ok=True)
        try:
            os.link(draft, path)  # unlike renaming, this cannot replace a file made meanwhile
        except OSError:  # some file systems have no links
            refuse_existing(path)
            draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


class _PatientConnection(sqlite3.Connection):
    """Waits for another process's lock in short spells, between which signals are handled."""

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            try:
                return super().execute(sql, parameters)
            except sqlite3.OperationalError as error:
                busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() > deadline:
                    raise


def _connect(address: str) -> sqlite3.Connection:
    # The default rollback journal, unlike WAL, leaves a single file that can be copied.
    return sqlite3.connect(
        address,
        timeout=_BUSY_SECONDS,
        factory=_PatientConnection,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
    )
