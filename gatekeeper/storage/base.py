"""The `Store` base class: index queries in SQL that both SQLite and PostgreSQL accept."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.document import MetadataValue
from gatekeeper.chunking.front_matter import merge_metadata
from gatekeeper.errors import StoreError
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.storage.attachment import FileAttachment
from gatekeeper.storage.conditions import Condition
from gatekeeper.storage.database import Database
from gatekeeper.storage.keywords import KeywordIndex
from gatekeeper.storage.layouts import deserialize_chunk
from gatekeeper.storage.metadata import MetadataTable
from gatekeeper.storage.missing_vectors import MissingVectors
from gatekeeper.storage.pending import PendingDocuments
from gatekeeper.storage.records import (
    READER_VERSION,
    ChunkIdSet,
    DocumentFilter,
    DocumentRecord,
    Space,
    parse_chunk_ids,
)
from gatekeeper.storage.snapshots import SnapshotManager
from gatekeeper.storage.source_patterns import (
    build_path_bounds,
    build_path_condition,
    match_record_chunks,
    matches_source,
)
from gatekeeper.storage.texts import DocumentTexts
from gatekeeper.storage.vectors import VectorIndex, unpack_vectors
from gatekeeper.storage.writer import Writer

LOCK_WAIT_MESSAGE = "Waiting for another writer of this index to finish."
# In the field order of `DocumentRecord`.
_DOCUMENT_COLUMNS = "documents.id, title, origin, recipe, documents.digest, size, stamp, problem"


class Store(ABC):
    """An index of documents, their chunks, and the chunks' keywords and vectors.

    Instances are thread-safe. Every query raises `StoreError` if the database fails.

    A question runs in `snapshots.run_in_snapshot`, so all its queries see one committed state.
    It writes only through `snapshots.defer_write`, or with `open_writer(wait=False)` inside
    `snapshots.suspend_snapshot`. Neither waits for a writer.

    Attributes:
        directory: The directory of the index files, or None for a database server.
        location: The directory or URL of the index, without any password.
        keyword_index: BM25 and phrase search over the chunks.
        vector_indexes: Dense search, for each embedding space.
        missing_vectors: The chunks that have no vector in a space.
        metadata: The metadata of documents and paths.
        pending: The documents that are unfinished or could not be read.
        texts: The whole text of each document.
        attachment: Whether the indexed files are visible to this process.
        snapshots: The read transaction of each thread.
    """

    directory: Path | None = None

    def __init__(
        self,
        database: Database,
        keyword_index: KeywordIndex,
        vector_indexes: Mapping[Space, VectorIndex],
    ) -> None:
        self.location = database.location
        self.keyword_index = keyword_index
        self.vector_indexes = vector_indexes
        self.snapshots = SnapshotManager(
            database.begin_snapshot, lambda: self._hold_write_lock(wait=False)
        )
        self.missing_vectors = MissingVectors(database)
        self.metadata = MetadataTable(database)
        self.pending = PendingDocuments(database)
        self.texts = DocumentTexts(database)
        self.attachment = FileAttachment(database, self.directory)
        self._database = database
        self._execute = database.execute
        self._in_list = database.in_list
        self._query_chunk_ids_cached = lru_cache(maxsize=32)(self._query_chunk_ids)

    @abstractmethod
    def exists(self) -> bool:
        """Return whether the index has been created."""

    @abstractmethod
    def is_writable(self) -> bool:
        """Return whether this process has permission to write to the index."""

    @abstractmethod
    def get_size_bytes(self) -> int:
        """Return the size of the index on disk."""

    @abstractmethod
    def open_session(self) -> AbstractContextManager[object]:
        """Return a context in which the calling thread's queries may share one connection."""

    @abstractmethod
    def _create_schema(self) -> None:
        """Create the tables. The caller holds the write lock."""

    @abstractmethod
    def _hold_write_lock(self, *, wait: bool) -> AbstractContextManager[None]:
        """Hold the exclusive write lock, which is also released if the process dies."""

    @abstractmethod
    def _update_derived_data(self, writer: Writer, *, purge: bool) -> None:
        """Update the search indexes and statistics after the changes that `writer` made."""

    def create(self) -> None:
        """Create the index unless it exists."""
        if not self.exists():
            with self._hold_write_lock(wait=True):
                self._create_schema()

    @contextmanager
    def open_writer(self, *, wait: bool = True, purge: bool = False) -> Iterator[Writer]:
        """Acquire the write lock and yield a `Writer`.

        Args:
            wait: Block while another writer holds the lock.
            purge: On exit, also erase removed chunks from the keyword and vector indexes.

        Raises:
            StoreError: The index is read-only, or it is locked and `wait` is false.
        """
        with self._hold_write_lock(wait=wait), self.open_session():
            writer = Writer(self._database, self.keyword_index)
            yield writer
            self._update_derived_data(writer, purge=purge and writer.has_deleted)

    def is_write_lock_available(self) -> bool:
        """Return whether the index is writable and no writer holds its lock."""
        try:
            with self._hold_write_lock(wait=False):
                return True
        except StoreError:
            return False

    def get_generation(self) -> str:
        """Return a random token that changes with every visible write. The index must exist."""
        return str(self.get_property("generation"))

    def is_empty(self) -> bool:
        """Return whether the index has no chunks."""
        return not self._execute("SELECT 1 FROM chunks LIMIT 1")

    def count_chunks(self) -> int:
        """Return the number of searchable chunks."""
        return self.keyword_index.count_chunks()

    def get_property(self, name: str) -> Any:
        """Return the index property `name`, such as the embedder's name, or None if it is unset."""
        return self._database.get_property(name)

    def set_default_property(self, name: str, value: str) -> str:
        """Set the index property `name` to `value` if it is unset, and return the stored value."""
        self._execute("INSERT INTO facts VALUES (?, ?) ON CONFLICT DO NOTHING", name, value)
        return str(self.get_property(name))

    def get_documents(
        self, ids: Sequence[str] | None = None, document_filter: DocumentFilter | None = None
    ) -> dict[str, DocumentRecord]:
        """Return document records, keyed and sorted by id.

        Args:
            ids: Exact document ids, or None for all documents.
            document_filter: Only its `where` applies; `source` and `paths` are ignored.
        """
        sql = f"SELECT {_DOCUMENT_COLUMNS} FROM documents WHERE true"
        parameters: list[object] = []
        if ids is not None:
            sql += f" AND id {self._in_list}"
            parameters.append(ids)
        clause, values = self.metadata.build_clause(
            document_filter.conditions if document_filter else ()
        )
        rows = self._execute(f"{sql}{clause} ORDER BY id", *parameters, *values)
        return {row[0]: DocumentRecord(*row) for row in rows}

    def get_metadata(self, ids: Sequence[str]) -> dict[str, dict[str, MetadataValue]]:
        """Return the metadata, with front matter, of each document in `ids` that exists, by id."""
        return {
            document_id: merge_metadata(metadata, front_matter, self.metadata.reserved_names)
            for document_id, (metadata, front_matter) in self.metadata.load_documents(ids).items()
        }

    def get_files_under(self, root: str) -> dict[str, DocumentRecord]:
        """Return the records of the files at or below the absolute path `root`, keyed by id."""
        sql = (
            f"SELECT {_DOCUMENT_COLUMNS} FROM documents "
            f"WHERE origin != 'object' AND {build_path_condition('id')} ORDER BY id"
        )
        return {
            row[0]: DocumentRecord(*row) for row in self._execute(sql, *build_path_bounds(root))
        }

    def get_outdated_documents(self, *, are_files: bool) -> list[DocumentRecord]:
        """Return the files, or else the other documents, that an earlier release indexed."""
        sql = (
            f"SELECT {_DOCUMENT_COLUMNS} FROM documents "
            f"WHERE origin {'!=' if are_files else '='} 'object' AND recipe NOT LIKE ? ORDER BY id"
        )
        documents = (DocumentRecord(*row) for row in self._execute(sql, f"{READER_VERSION}:%"))
        return [document for document in documents if document.is_outdated]

    def get_files(self, after_id: str = "", limit: int = 2**62) -> dict[str, DocumentRecord]:
        """Return up to `limit` file records after `after_id`, keyed and sorted by id."""
        sql = (
            f"SELECT {_DOCUMENT_COLUMNS} FROM documents "
            "WHERE origin != 'object' AND id > ? ORDER BY id LIMIT ?"
        )
        return {row[0]: DocumentRecord(*row) for row in self._execute(sql, after_id, limit)}

    def has_files(self, document_filter: DocumentFilter) -> bool:
        """Return whether any indexed file matches the `where` of `document_filter`."""
        clause, values = self.metadata.build_clause(document_filter.conditions)
        sql = f"SELECT 1 FROM documents WHERE origin != 'object'{clause} LIMIT 1"
        return bool(self._execute(sql, *values))

    def find_partial_documents(self) -> list[str]:
        """Return the ids of the documents that could be read only in part."""
        return [row[0] for row in self._execute("SELECT id FROM documents WHERE problem != ''")]

    def find_documents_by_source(self, source: str) -> list[str]:
        """Return the ids that match `source`, an id or glob. An exact id takes precedence."""
        if not source:
            return []
        if self.get_documents([source]):
            return [source]
        return [
            document_id
            for document_id, origin in self._execute("SELECT id, origin FROM documents ORDER BY id")
            if matches_source(document_id, source, is_file=origin != "object")
        ]

    def find_documents_by_id_substring(
        self, substring: str, limit: int, allowed_ids: ChunkIdSet | None
    ) -> list[str]:
        """Return up to `limit` document ids that contain `substring`, ignoring ASCII case.

        Only documents with a chunk in `allowed_ids` count; None allows all chunks.
        """
        condition, parameters = self._database.build_id_condition("chunks.id", allowed_ids)
        sql = (
            f"SELECT id FROM documents WHERE {self._database.position_function}(lower(id), ?) > 0 "
            f"AND EXISTS (SELECT 1 FROM chunks WHERE document = key{condition}) LIMIT ?"
        )
        lowercase = substring.encode().lower().decode()  # ASCII letters only, like SQL's lower()
        return [row[0] for row in self._execute(sql, lowercase, *parameters, limit)]

    def select_chunk_ids(self, document_filter: DocumentFilter) -> ChunkIdSet | None:
        """Return the ids of the chunks that match `document_filter`, or None if it is empty."""
        if not document_filter:
            return None
        paths = None if document_filter.paths is None else tuple(document_filter.paths)
        return self._query_chunk_ids_cached(
            (self.get_generation(), self.metadata.reserved_names),
            document_filter.source,
            document_filter.conditions,
            paths,
        )

    def get_chunks(self, chunk_ids: Sequence[int]) -> dict[int, tuple[Chunk, DocumentRecord]]:
        """Return each chunk and its document by chunk id, omitting ids that no longer exist."""
        sql = f"SELECT id, document, part, text, layout FROM chunks WHERE id {self._in_list}"
        rows = self._execute(sql, chunk_ids)
        sql = f"SELECT key, {_DOCUMENT_COLUMNS} FROM documents WHERE key {self._in_list}"
        document_rows = self._execute(sql, list({row[1] for row in rows})) if rows else ()
        documents = {row[0]: DocumentRecord(*row[1:]) for row in document_rows}
        chunks = {}
        for chunk_id, key, record_id, text, layout in rows:
            if document := documents.get(key):
                chunk = deserialize_chunk(document.id, record_id, text, layout)
                chunks[chunk_id] = chunk, document
        return chunks

    def get_document_chunks(self, document_id: str) -> list[Chunk]:
        """Return all chunks of `document_id`, in document order."""
        sql = (
            "SELECT part, text, layout FROM chunks JOIN documents ON document = key "
            "WHERE documents.id = ? ORDER BY ordinal"
        )
        return [deserialize_chunk(document_id, *row) for row in self._execute(sql, document_id)]

    def find_neighbour_ids(self, ranges: Sequence[tuple[int, int, int]]) -> list[int]:
        """Return the ids of the chunks around others in their documents.

        Args:
            ranges: Triples of a chunk id and the numbers of chunks to find before and after it.
        """
        sql = (
            "SELECT neighbour.id FROM chunks JOIN chunks AS neighbour "
            "ON neighbour.document = chunks.document "
            "AND neighbour.ordinal BETWEEN chunks.ordinal - ? AND chunks.ordinal + ? "
            f"WHERE chunks.id {self._in_list} "
            "AND coalesce(neighbour.part, '') = coalesce(chunks.part, '')"
        )
        ids_by_counts: dict[tuple[int, int], list[int]] = {}
        for chunk_id, before, after in ranges:
            ids_by_counts.setdefault((before, after), []).append(chunk_id)
        rows = (self._execute(sql, *counts, ids) for counts, ids in ids_by_counts.items())
        return sorted({chunk_id for result in rows for (chunk_id,) in result})

    def get_max_chunk_id(self) -> int:
        """Return the highest chunk id, or 0 if the index is empty."""
        return int(self._database.fetch_value("SELECT coalesce(max(id), 0) FROM chunks"))

    def get_format(self) -> int:
        """Return the format version of the stored index, which must exist."""
        return self._database.get_format()

    def has_vectors(self, space: Space) -> bool:
        """Return whether `space` contains any vector."""
        return bool(self._execute("SELECT 1 FROM vectors WHERE space = ? LIMIT 1", space))

    def get_vectors(
        self, space: Space, chunk_ids: Sequence[int] | None = None
    ) -> dict[int, FloatArray]:
        """Return the vectors in `space` of `chunk_ids` (None for all), keyed by chunk id."""
        sql = "SELECT chunk, vector FROM vectors WHERE"
        if chunk_ids is None:
            rows = self._execute(f"{sql} space = ?", space)
        else:  # The unary plus stops SQLite from scanning the index on `space`.
            rows = self._execute(f"{sql} +space = ? AND chunk {self._in_list}", space, chunk_ids)
        return {chunk_id: unpack_vectors([blob])[0] for chunk_id, blob in rows}

    def _query_chunk_ids(
        self,
        _state: object,
        source: str | None,
        metadata_conditions: tuple[Condition, ...],
        paths: tuple[str, ...] | None,
    ) -> ChunkIdSet:
        """Evaluate a filter. `_state` is only part of the cache key."""
        conditions = ["true"]
        parameters: list[object] = []
        if source is not None:
            document_ids = self.find_documents_by_source(source)
            conditions.append(f"{'documents' if document_ids else 'chunks'}.id {self._in_list}")
            parameters.append(document_ids or self._find_record_chunks(source))
        if paths is not None:
            conditions.append(f"documents.id {self._in_list}")
            parameters.append([path for root in paths for path in self.get_files_under(root)])
        clause, values = self.metadata.build_clause(metadata_conditions)
        sql = (
            f"SELECT {self._database.concat_aggregate.format('chunks.id')} FROM documents "
            f"JOIN chunks ON document = key WHERE {' AND '.join(conditions)}{clause}"
        )
        return ChunkIdSet(parse_chunk_ids(self._database.fetch_value(sql, *parameters, *values)))

    def _find_record_chunks(self, source: str) -> list[int]:
        """Return the chunk ids of the JSON Lines records that match `source`."""
        rows = self._execute(
            "SELECT chunks.id, documents.id, part FROM chunks JOIN documents ON document = key "
            "WHERE part IS NOT NULL"
        )
        return match_record_chunks(rows, source)
