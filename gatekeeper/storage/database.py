"""The `Database` interface, which hides the differences between SQL dialects."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import orjson

from gatekeeper.errors import StoreError
from gatekeeper.storage.records import ChunkIdSet

FORMAT = 2
"""The index format that this release writes. Format 2 encodes a chunk's layout, terms and vector
differently. Each value identifies its encoding, so migrating format 1 rewrites no rows."""

Clause = tuple[str, tuple[object, ...]]
"""An SQL fragment and the parameters for its placeholders."""


class Database(ABC):
    """Executes SQL with `?` or `?N` placeholders, and raises `StoreError` on failure.

    Attributes:
        location: The directory or URL, without any password.
        in_list: SQL that follows a column and tests membership in one list parameter.
        position_function: The SQL function that returns the position of a substring.
        concat_aggregate: The SQL aggregate that joins the integers in column `{}` with commas.
    """

    location: str
    in_list: str
    position_function: str
    concat_aggregate: str

    @abstractmethod
    def execute(self, sql: str, *parameters: object) -> list[Any]:
        """Execute `sql` with `parameters` and return all result rows."""

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Execute `sql` once for each row of parameters. Call it inside a transaction."""

    @abstractmethod
    def build_id_condition(self, column: str, allowed_ids: ChunkIdSet | None) -> Clause:
        """Return an ` AND ...` clause that limits `column` to `allowed_ids`; empty for None."""

    @abstractmethod
    def _begin_transaction(self) -> AbstractContextManager[object]:
        """Return a context that commits on success and rolls back on an exception."""

    @abstractmethod
    def begin_snapshot(self) -> AbstractContextManager[object]:
        """Return a read-only transaction in which the thread's queries see one committed state."""

    @abstractmethod
    def get_format(self) -> int:
        """Return the format version of the stored index."""

    @abstractmethod
    def _set_format(self) -> None:
        """Store `FORMAT` as the index's format version."""

    def migrate_format(self) -> None:
        """Bring an older index to `FORMAT`. Call it in the transaction that writes new chunks."""
        if self.get_format() < FORMAT:
            self._set_format()

    def adapt_vector(self, packed_vector: bytes) -> object:
        """Convert `packed_vector` to a query parameter. `unpack_vectors` decodes stored values."""
        return packed_vector

    def fetch_value(self, sql: str, *parameters: object) -> Any:
        """Execute `sql` with `parameters`; return the first row's first column, or None."""
        rows = self.execute(sql, *parameters)
        return rows[0][0] if rows else None

    def get_property(self, name: str) -> Any:
        """Return the index property `name` from the `facts` table, or None if it is unset."""
        return self.fetch_value("SELECT value FROM facts WHERE name = ?", name)

    @contextmanager
    def open_transaction(self, *, new_generation: bool = True) -> Iterator[None]:
        """Run the `with` block in one transaction.

        Args:
            new_generation: Replace the generation token, which invalidates readers' caches.
                Pass False only if readers cannot see the changes.
        """
        with self._begin_transaction():
            yield
            if new_generation:
                sql = "UPDATE facts SET value = ? WHERE name = 'generation'"
                self.execute(sql, secrets.token_hex(8))

    def _check_format(self, stored_format: int) -> None:
        if stored_format > FORMAT:
            raise StoreError(
                f"The index at {self.location} has format {stored_format}, from a newer release; "
                f"this release reads up to format {FORMAT}. Upgrade semantic-gatekeeper."
            )


def escape_nul(text: str) -> str:
    """Escape NUL in `text`, preserving sort order. PostgreSQL and SQLite's JSON reject NUL."""
    return text.replace("\x01", "\x01\x02").replace("\0", "\x01\x01")


def encode_json(value: object) -> str:
    """Serialize `value` as compact JSON."""
    return orjson.dumps(value).decode()
