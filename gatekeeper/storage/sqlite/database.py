"""The SQLite schema, dialect and connections."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from gatekeeper.errors import StoreError
from gatekeeper.storage.database import FORMAT, Clause, Database, encode_json, escape_nul
from gatekeeper.storage.records import ChunkIdSet
from gatekeeper.storage.snapshots import SnapshotExpiredError, retry_expired_read
from gatekeeper.storage.sqlite.connection import (
    Connection,
    Result,
    connect_database,
    get_error_code,
    is_writable,
    retry_while_busy,
)
from gatekeeper.storage.sqlite.permissions import PRIVATE_FILE_MODE, create_file, get_file_mode
from gatekeeper.storage.vectors import quantize_vector

DATABASE_FILE = "gatekeeper.sqlite"
# `facts` holds the index properties. storage/records.py describes the other tables' columns.
# AUTOINCREMENT prevents id reuse, so an id from a search can never refer to another tenant's chunk.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value NOT NULL);
INSERT OR IGNORE INTO facts VALUES ('generation', hex(randomblob(8)));
CREATE TABLE IF NOT EXISTS documents (
    key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL, title TEXT NOT NULL,
    origin TEXT NOT NULL, recipe TEXT NOT NULL, digest TEXT NOT NULL, size INTEGER NOT NULL,
    stamp TEXT NOT NULL, problem TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS metadata (
    document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE, name TEXT, value TEXT,
    PRIMARY KEY (document, name)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS metadata_by_value ON metadata (name, value);
CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE, ordinal INTEGER NOT NULL,
    digest BLOB NOT NULL, part TEXT, text TEXT NOT NULL, layout BLOB NOT NULL, terms BLOB NOT NULL,
    UNIQUE (document, ordinal));
CREATE INDEX IF NOT EXISTS chunks_by_part ON chunks (part, document) WHERE part IS NOT NULL;
CREATE TABLE IF NOT EXISTS vectors (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    chunk INTEGER NOT NULL REFERENCES chunks ON DELETE CASCADE, space INTEGER NOT NULL,
    meaning BLOB, vector BLOB NOT NULL, UNIQUE (chunk, space));
CREATE INDEX IF NOT EXISTS vectors_by_space ON vectors (space, serial, chunk);
CREATE INDEX IF NOT EXISTS vectors_by_meaning ON vectors (meaning);
CREATE TABLE IF NOT EXISTS staged (
    document TEXT NOT NULL, ordinal INTEGER NOT NULL, digest BLOB NOT NULL, part TEXT,
    text TEXT NOT NULL, layout BLOB NOT NULL, terms BLOB NOT NULL, space INTEGER NOT NULL,
    meaning BLOB NOT NULL, vector BLOB NOT NULL, UNIQUE (document, ordinal));
CREATE VIRTUAL TABLE IF NOT EXISTS keywords USING fts5(terms, content='', tokenize=ascii);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# A temporary view shadows the table of the same name.
_ID_OVERRIDE_VIEW = """
PRAGMA temp_store = MEMORY;
CREATE TEMP VIEW documents AS
    SELECT key, override_id(id) AS id, title, origin, recipe, digest, size, stamp, problem
    FROM main.documents;
"""
_CHECKPOINT_POLL_SECONDS = 0.01
_LOG_ACCESS_CODES = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)


class _ThreadState(threading.local):
    connection: Connection | None = None
    waits_for_writer = True


class SqliteDatabase(Database):
    """The SQLite database in `directory`. Each thread uses a separate connection."""

    # The list is bound as JSON; the two replace() calls undo `escape_nul`.
    in_list = (
        "IN (SELECT iif(type = 'text', "
        "replace(replace(value, char(1, 1), char(0)), char(1, 2), char(1)), value) "
        "FROM json_each(?))"
    )
    position_function = "instr"
    concat_aggregate = "group_concat({})"

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.location = str(directory)
        self.path = directory / DATABASE_FILE
        # Exists while a reader keeps deleted text in the write-ahead log.
        self._checkpoint_marker = directory / f"{DATABASE_FILE}-checkpoint"
        self._thread_state = _ThreadState()
        self.id_overrides: Mapping[str, str] = {}
        """The id that queries see, for each stored document id that cannot be updated."""

    def exists(self) -> bool:
        """Return whether the file exists with a format version, which a killed creation lacks."""
        with self._translate_errors():
            return self.path.exists() and self.get_format() > 0

    def get_format(self) -> int:
        """Return the format version of the stored index."""
        return int(self.fetch_value("PRAGMA user_version"))

    def _set_format(self) -> None:
        self.execute(f"PRAGMA user_version = {FORMAT}")

    def create_schema(self) -> None:
        """Create the file and the tables in the existing directory, or raise `StoreError`."""
        with self._translate_errors():
            create_file(self.path, PRIVATE_FILE_MODE)
        with self.open_connection() as connection:
            self.execute("PRAGMA page_size = 8192")
            # Each commit returns free pages, such as those of published rows in `staged`.
            self.execute("PRAGMA auto_vacuum = FULL")
            self.execute("PRAGMA journal_mode = WAL")
            retry_while_busy(lambda: connection.executescript(_SCHEMA))

    def execute(self, sql: str, *parameters: object) -> list[Any]:
        """Execute `sql` and return all rows. Lists and tuples in `parameters` are bound as JSON."""
        adapted = [
            _encode_list(value) if isinstance(value, list | tuple) else value
            for value in parameters
        ]

        def fetch_rows() -> list[Any]:
            with self.open_connection() as connection:
                return self._run_statement(
                    connection, lambda: connection.execute(sql, adapted).fetchall()
                )

        return fetch_rows() if self._thread_state.connection else retry_expired_read(fetch_rows)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Execute `sql` once for each row of parameters."""
        with self.open_connection() as connection:
            connection.executemany(sql, rows)

    def build_id_condition(self, column: str, allowed_ids: ChunkIdSet | None) -> Clause:
        """Return a clause that looks `column` up in the byte mask of `allowed_ids`."""
        if allowed_ids is None:
            return "", ()
        condition = f" AND {column} BETWEEN ? AND ? AND substr(?, {column} - ?, 1) = x'01'"
        min_id, max_id = allowed_ids.min_id, allowed_ids.max_id
        return condition, (min_id, max_id, allowed_ids.byte_mask, min_id - 1)

    def adapt_vector(self, packed_vector: bytes) -> bytes:
        """Quantize `packed_vector` to int8, which halves its size."""
        return quantize_vector(packed_vector)

    def truncate_wal(self, timeout_seconds: float = 0) -> bool:
        """Checkpoint and empty the write-ahead log, which erases deleted text from the files.

        Returns:
            False if a reader still blocks this after `timeout_seconds`. The last such reader then
            does it when its snapshot ends.
        """
        deadline = time.monotonic() + timeout_seconds
        with self.open_connection(), self._translate_errors():
            while time.monotonic() < deadline:
                if self._try_truncate_wal():
                    return True
                time.sleep(_CHECKPOINT_POLL_SECONDS)
            # Created only now, because a reader that sees it copies the log before it answers.
            create_file(self._checkpoint_marker, get_file_mode(self.path))
            return self._try_truncate_wal()

    @contextmanager
    def set_wait_policy(self, *, wait: bool) -> Iterator[None]:
        """Set whether the thread's writes `wait` for another transaction or raise `StoreError`."""
        previous, self._thread_state.waits_for_writer = self._thread_state.waits_for_writer, wait
        try:
            yield
        finally:
            self._thread_state.waits_for_writer = previous

    @contextmanager
    def open_connection(self) -> Iterator[Connection]:
        """Yield the calling thread's connection. Nested calls share it; the outermost closes it.

        Raises:
            StoreError: SQLite failed, also inside the `with` block, or the format is too new.
        """
        with self._translate_errors(sqlite3.Error):
            if connection := self._thread_state.connection:
                yield connection
                return
            with self._translate_errors():
                connection = connect_database(self.path)
            with closing(connection):
                self._run_statement(connection, lambda: self._configure_connection(connection))
                self._thread_state.connection = connection
                try:
                    yield connection
                finally:
                    self._thread_state.connection = None

    @contextmanager
    def begin_snapshot(self) -> Iterator[None]:
        """Run the thread's queries in one read-only transaction."""
        with self.open_connection() as connection:
            connection.executescript("PRAGMA query_only = ON; BEGIN")
            try:
                yield
            finally:
                connection.rollback()
                connection.execute("PRAGMA query_only = OFF")
                if self._checkpoint_marker.exists() and is_writable(self.path):
                    with suppress(StoreError):
                        self._try_truncate_wal()

    @contextmanager
    def _begin_transaction(self) -> Iterator[None]:
        with self.open_connection() as connection, connection:
            self.execute("BEGIN IMMEDIATE")
            yield

    def _try_truncate_wal(self) -> bool:
        if self.fetch_value("PRAGMA wal_checkpoint(TRUNCATE)"):
            return False
        with suppress(OSError):
            self._checkpoint_marker.unlink()
        return True

    def _run_statement(self, connection: Connection, statement: Callable[[], Result]) -> Result:
        """Call `statement` under the thread's wait policy, and validate what it read."""
        try:
            waits = self._thread_state.waits_for_writer
            return retry_while_busy(statement) if waits else statement()
        finally:
            with self._translate_errors():
                connection.check_unchanged()

    def _configure_connection(self, connection: Connection) -> None:
        self._check_format(connection.execute("PRAGMA user_version").fetchone()[0])
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;")
        if overrides := self.id_overrides:
            connection.create_function("override_id", 1, lambda key: overrides.get(key, key))
            connection.executescript(_ID_OVERRIDE_VIEW)

    @contextmanager
    def _translate_errors(self, error_type: type[Exception] = OSError) -> Iterator[None]:
        """Convert an `error_type`, which is `OSError` or `sqlite3.Error`, to a `StoreError`."""
        try:
            yield
        except error_type as error:
            code = get_error_code(error)
            if code == sqlite3.SQLITE_INTERRUPT:  # The driver discards the original exception.
                raise KeyboardInterrupt from None
            if type(error) is sqlite3.DatabaseError:
                fix = f"Delete {DATABASE_FILE} and index again."
            else:
                fix = "Check its free space and permissions, and retry: committed batches are kept."
            cause = getattr(error, "strerror", None) or error
            # A writer may have been creating or deleting the log files that a reader needs.
            is_transient = code in _LOG_ACCESS_CODES and not is_writable(self.path)
            raise (SnapshotExpiredError if is_transient else StoreError)(
                f"Cannot use the index at {self.directory}: {cause}. {fix}"
            ) from None


def _encode_list(values: Sequence[object]) -> str:
    return encode_json([escape_nul(value) if isinstance(value, str) else value for value in values])
