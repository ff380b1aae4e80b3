"""Record the documents that an indexing run has started on, but has not published."""

import os
from collections.abc import Iterable, Sequence
from types import MappingProxyType
from typing import NamedTuple

import orjson

from gatekeeper.chunking.document import Metadata
from gatekeeper.storage.database import Database, encode_json

# The records are rows of the `facts` table, which every index format has.
_NAME_PREFIX = "pending:"
_NAME_UPPER_BOUND = "pending;"
UPSERT_PROPERTY = (
    "INSERT INTO facts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
)


class PendingDocument(NamedTuple):
    """A document, or a directory, whose current content is not searchable.

    Attributes:
        id: The document id, or the absolute path of a directory.
        is_file: Whether `id` is a path.
        metadata: The caller's metadata, which decides the filters that it matches.
        error: Why it could not be read, or "" if indexing has not finished.
    """

    id: str
    is_file: bool = True
    metadata: Metadata = MappingProxyType({})
    error: str = ""


class PendingDocuments:
    """Reads and writes the pending records of an index. Writes need the write lock."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def find_staged_ids(self) -> set[str]:
        """Return the ids of the documents that have unpublished chunks."""
        return {row[0] for row in self._database.execute("SELECT DISTINCT document FROM staged")}

    def load_documents(self) -> dict[str, PendingDocument]:
        """Return the pending documents, keyed and sorted by id."""
        # Earlier releases left only staged chunks.
        documents = {
            document_id: PendingDocument(document_id, os.path.isabs(document_id))  # noqa: PTH117
            for document_id in self.find_staged_ids()
        }
        sql = "SELECT name, value FROM facts WHERE name >= ? AND name < ?"
        for name, value in self._database.execute(sql, _NAME_PREFIX, _NAME_UPPER_BOUND):
            document_id = name.removeprefix(_NAME_PREFIX)
            documents[document_id] = PendingDocument(document_id, *orjson.loads(value))
        return dict(sorted(documents.items()))

    def add_documents(self, documents: Iterable[PendingDocument]) -> None:
        """Insert or replace the records of `documents`. Call it inside a transaction."""
        self._database.execute_many(
            UPSERT_PROPERTY,
            (
                (_NAME_PREFIX + document_id, encode_json([is_file, dict(metadata), error]))
                for document_id, is_file, metadata, error in documents
            ),
        )

    def delete_documents(self, document_ids: Sequence[str]) -> None:
        """Delete the records of `document_ids`."""
        names = [_NAME_PREFIX + document_id for document_id in document_ids]
        self._database.execute(f"DELETE FROM facts WHERE name {self._database.in_list}", names)
