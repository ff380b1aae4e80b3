"""A store in one directory: a SQLite database, FAISS files derived from it, and a lock file."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from gatekeeper.errors import StoreError
from gatekeeper.storage.base import LOCK_WAIT_MESSAGE, Store
from gatekeeper.storage.records import Space
from gatekeeper.storage.sqlite import permissions
from gatekeeper.storage.sqlite.connection import is_writable
from gatekeeper.storage.sqlite.database import DATABASE_FILE, SqliteDatabase
from gatekeeper.storage.sqlite.keywords import SqliteKeywordIndex
from gatekeeper.storage.sqlite.vectors import FaissVectorIndex
from gatekeeper.storage.writer import Writer

_LOCK_FILE = "gatekeeper.lock"
# Set once the default permissions were restricted. Any later mode is the owner's choice.
_PERMISSIONS_PROPERTY = "permissions_checked"
_PURGE_CHECKPOINT_TIMEOUT_SECONDS = 2
_MIN_CHUNKS_TO_TRUNCATE_WAL = 250
logger = logging.getLogger(__name__)


class SqliteStore(Store):
    """A `Store` whose files are in `directory`."""

    directory: Path
    keyword_index: SqliteKeywordIndex
    _database: SqliteDatabase

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        database = SqliteDatabase(directory)
        vector_indexes: dict[Space, FaissVectorIndex] = {}
        super().__init__(database, SqliteKeywordIndex(database), vector_indexes)
        for space in Space:
            vector_indexes[space] = FaissVectorIndex(database, space, self.snapshots.defer_write)

    def exists(self) -> bool:
        """Return whether the database file exists and has a schema."""
        return self._database.exists()

    def is_writable(self) -> bool:
        """Return whether this process may write to the database file, or else create it."""
        path = self._database.path
        if os.path.exists(path):  # noqa: PTH110 - `Path.exists` raises without permission
            return is_writable(path)
        return os.access(next(filter(os.path.exists, path.parents)), os.W_OK)

    def override_file_ids(self, new_ids: Mapping[str, str]) -> None:
        """Make later sessions, which cannot write, see the new id for each old id in `new_ids`."""
        self._database.id_overrides = new_ids

    def get_size_bytes(self) -> int:
        """Return the total size of the SQLite and FAISS files."""
        patterns = (f"{DATABASE_FILE}*", "gatekeeper-*.faiss")
        paths = [path for pattern in patterns for path in self.directory.glob(pattern)]
        size_bytes = 0
        for path in paths:
            with suppress(FileNotFoundError):  # SQLite deletes its log on close.
                size_bytes += path.stat().st_size
        return size_bytes

    def open_session(self) -> AbstractContextManager[object]:
        """Return a context that keeps the calling thread's connection open."""
        return self._database.open_connection()

    def _create_schema(self) -> None:
        self._database.create_schema()
        self._restrict_permissions_once()

    def _restrict_permissions_once(self) -> None:
        if self.exists() and not self.get_property(_PERMISSIONS_PROPERTY):
            permissions.restrict_default_permissions(self._database.path)
            self.set_default_property(_PERMISSIONS_PROPERTY, "true")

    def _update_derived_data(self, writer: Writer, *, purge: bool) -> None:
        if purge:
            self.keyword_index.merge_segments()
            self._vacuum_database()
        for vector_index in self.vector_indexes.values():
            vector_index.update_approximate_index(purge=purge)
        timeout_seconds = _PURGE_CHECKPOINT_TIMEOUT_SECONDS if purge else 0
        # SQLite itself keeps the log at its largest size until the last connection closes.
        must_truncate = writer.has_deleted or writer.staged_count >= _MIN_CHUNKS_TO_TRUNCATE_WAL
        if must_truncate and not self._database.truncate_wal(timeout_seconds) and purge:
            logger.info("A reader still uses the removed text, which is erased when it finishes.")

    def _vacuum_database(self) -> None:
        """Rewrite every page: `secure_delete` misses the copies that page splits leave behind."""
        try:
            self._execute("PRAGMA auto_vacuum = FULL")  # Format 1 was created without it.
            self._execute("VACUUM")
        except StoreError as error:
            logger.warning("Fragments of removed text may remain on disk. %s", error)

    @contextmanager
    def _hold_write_lock(self, *, wait: bool) -> Iterator[None]:
        from filelock import FileLock, Timeout

        try:
            permissions.create_private_directory(self.directory)
            if self._database.path.exists() and not self.is_writable():
                raise PermissionError(0, "it is read-only")
            # The superuser can write to a file whose mode is read-only, which `FileLock` rejects.
            mode = permissions.get_file_mode(self._database.path) | 0o600
            lock = FileLock(self.directory / _LOCK_FILE, mode=mode)
            try:
                lock.acquire(timeout=1 if wait else 0)
            except Timeout:
                if not wait:
                    raise
                logger.info(LOCK_WAIT_MESSAGE)
                lock.acquire()
        except OSError as error:  # includes Timeout, which has no strerror
            cause = error.strerror or "another process is writing to it"
            raise StoreError(f"Cannot write to an index at {self.directory}: {cause}.") from None
        try:
            with self._database.set_wait_policy(wait=wait):
                self._restrict_permissions_once()
                yield
        finally:
            lock.release()
