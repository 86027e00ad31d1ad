"""The file itself: recognising it, creating it, its connections, its locks and its errors."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

from streamrank.log.base import check_format, check_partitions
from streamrank.log.port import LogError, LogUnavailable
from streamrank.log.sqlite import rows

FORMAT = 1
# Long enough for another process to import tens of millions of events in its one transaction.
LOCK_PATIENCE_S = 120.0

_APPLICATION_ID = int.from_bytes(b"SRNK")
# SQLite's own waiting backs off to 100 ms a try; short waits in a loop get the lock sooner.
_LOCK_TRY_S = 0.01
_WAL_BYTES = 8 * 1024 * 1024
_SETTINGS = (
    "journal_mode = WAL",
    "wal_autocheckpoint = 0",
    f"journal_size_limit = {_WAL_BYTES}",
    "fullfsync = ON",
)
_PASSING = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_PROTOCOL}


def is_log_file(path: Path) -> bool:
    """By the application id, which is at byte 68 of SQLite's header."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return int.from_bytes(file.read(72)[68:]) == _APPLICATION_ID
    return False


class LogFile:
    def __init__(self, path: Path, create: bool, partitions: int | None) -> None:
        self.path = path
        self.closing = False
        # Set where nothing locks the file against a writer.
        self._unchanged_since: int | None = None
        with self.clear_errors(), ExitStack() as connections:
            self._real_path = path.expanduser().resolve()
            if create:
                self._real_path.parent.mkdir(parents=True, exist_ok=True)
            elif not self._real_path.exists() or self._is_empty():
                raise LogError(f"there is no log at {path}; `streamrank run` or `import` creates one")
            if create or all(os.access(each, os.W_OK) for each in (self._real_path, self._real_path.parent)):
                self._open_to_write(connections, create, partitions)
            else:
                self._open_to_read(connections)
            check_partitions(path, self.partitions, partitions)
            self.close = connections.pop_all().close

    @contextmanager
    def transaction(self, *, sync: bool) -> Iterator[sqlite3.Connection]:
        with self.clear_errors():
            self.check_still_there()
            if self._writer is self.reader:
                raise LogError(f"cannot write to {self.path}: the file or its folder is read-only")
            self._checkpoint_if_due()
            self._patiently(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._patiently("BEGIN IMMEDIATE")
            with self._writer:
                yield self._writer
                self.check_still_there()

    def rewrite(self) -> None:
        """Leaves no deleted byte in a free page, in the slack of a used one, or in the write-ahead log."""
        with self.clear_errors():
            self._patiently("PRAGMA synchronous = FULL")
            self._patiently("VACUUM")
            deadline = time.monotonic() + LOCK_PATIENCE_S
            # This kind of checkpoint holds the write lock.
            while self._patiently("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise LogUnavailable(f"another program keeps reading {self.path}; close it and try again")

    def check_still_there(self) -> None:
        """SQLite would go on acknowledging writes to a deleted file."""
        if not self._real_path.exists() or self._real_path.stat().st_ino != self._inode:
            raise LogError(f"{self.path} was deleted or replaced while in use")
        if self._unchanged_since not in (None, self._real_path.stat().st_mtime_ns):
            raise LogError(f"{self.path} was opened read-only, and has been written to since; try again")

    def lock(self) -> sqlite3.Connection:
        """Holds an empty side file through SQLite's file locks, which end with the process on any system."""
        with self.clear_errors(), ExitStack() as held:
            db = held.enter_context(_connect(Path(f"{self._real_path}-lock"), 0.1, "mode=rwc"))
            try:
                db.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY:
                    raise
                raise LogError(
                    f"another `streamrank run` is already processing {self.path}; a file has one processor"
                ) from None
            held.pop_all()
            return db

    @contextmanager
    def clear_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LogError(f"cannot use {self.path}: {error.strerror}") from error
        except sqlite3.Error as error:
            if _code(error) == sqlite3.SQLITE_NOTADB:
                raise self._not_ours() from None
            hint = " (is the disk full?)" if _code(error) == sqlite3.SQLITE_IOERR else ""
            kind = LogUnavailable if _code(error) in _PASSING else LogError
            raise kind(f"cannot use {self.path}: {error}{hint}") from error

    def _open_to_write(self, connections: ExitStack, create: bool, partitions: int | None) -> None:
        mode = "mode=rwc" if create else "mode=rw"
        self._writer = connections.enter_context(_connect(self._real_path, _LOCK_TRY_S, mode))
        if create:
            self._create_if_empty(partitions or 1)
        self._recognise()
        for setting in _SETTINGS:
            self._patiently(f"PRAGMA {setting}")
        self.reader = connections.enter_context(_connect(self._real_path, 5.0, "mode=rw"))
        # SQLite will not checkpoint on a connection that is in a transaction.
        self._checkpointer = connections.enter_context(_connect(self._real_path, 5.0, "mode=rw"))
        self._checkpointer.execute("PRAGMA fullfsync = ON")
        if create and rows.missing_topics(self.reader):
            with self.transaction(sync=True) as db:
                rows.add_topics(db, self.partitions)

    def _open_to_read(self, connections: ExitStack) -> None:
        """SQLite reads a WAL file through two side files, which we may not create (sqlite.org/wal.html)."""
        has_wal, has_index = (Path(f"{self._real_path}-{side}").exists() for side in ("wal", "shm"))
        mode = "mode=ro"
        if not (has_wal and has_index):
            # Nobody has the file open.
            self._unchanged_since = self._real_path.stat().st_mtime_ns
            mode += "&vfs=unix-none" if has_wal else "&immutable=1"
        self.reader = self._writer = connections.enter_context(_connect(self._real_path, 5.0, mode))
        if has_wal and not has_index:
            # The index is then built in memory.
            self.reader.execute("PRAGMA locking_mode = EXCLUSIVE")
        self._recognise()

    def _checkpoint_if_due(self) -> None:
        """Moves the write-ahead log into the file, while holding the write lock.

        SQLite's automatic checkpoints run beside other processes' writes, which before 3.51.3 can lose a
        commit (https://sqlite.org/wal.html#the_wal_reset_bug).
        """
        wal = Path(f"{self._real_path}-wal")
        if wal.exists() and wal.stat().st_size > _WAL_BYTES:
            self._patiently("BEGIN IMMEDIATE")
            with self._writer:
                self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _is_empty(self) -> bool:
        return self._real_path.stat().st_size == 0

    def _create_if_empty(self, partitions: int) -> None:
        # This read rolls back a creation that was killed half-way, which leaves the file empty again.
        if self._patiently("PRAGMA application_id").fetchone()[0] or not self._is_empty():
            return
        self._patiently("BEGIN EXCLUSIVE")
        with self._writer:
            if self._is_empty():
                self._writer.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._writer.execute(f"PRAGMA user_version = {FORMAT}")
                rows.create(self._writer)
                rows.add_topics(self._writer, partitions)

    def _recognise(self) -> None:
        if self._patiently("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise self._not_ours()
        check_format(self.path, self._patiently("PRAGMA user_version").fetchone()[0], FORMAT)
        self.partitions = int(self._patiently(rows.COUNT_PARTITIONS).fetchone()[0])
        self._inode = self._real_path.stat().st_ino

    def _not_ours(self) -> LogError:
        return LogError(f"{self.path} is not a streamrank log, and was left as it is")

    def _patiently(self, statement: str) -> sqlite3.Cursor:
        deadline = time.monotonic() + LOCK_PATIENCE_S
        while True:
            try:
                return self._writer.execute(statement)
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or self.closing or time.monotonic() > deadline:
                    raise


def _connect(path: Path, timeout: float, mode: str) -> AbstractContextManager[sqlite3.Connection]:
    uri = f"{path.as_uri()}?{mode}"
    return closing(
        sqlite3.connect(uri, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True)
    )


def _code(error: sqlite3.Error) -> int:
    """The primary result code. Errors raised by Python's own wrapper have none."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
