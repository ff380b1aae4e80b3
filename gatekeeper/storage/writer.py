"""Write to an index. New chunks are staged, and published once their document is complete."""

import secrets
from collections.abc import Mapping, Sequence
from operator import attrgetter

from gatekeeper.chunking.document import Metadata
from gatekeeper.storage.database import Database
from gatekeeper.storage.keywords import KeywordIndex
from gatekeeper.storage.metadata import MetadataTable, iter_metadata_rows
from gatekeeper.storage.pending import UPSERT_PROPERTY, PendingDocument, PendingDocuments
from gatekeeper.storage.records import ChunkRecord, DocumentRecord, EmbeddedChunk

_CHUNK_COLUMNS = "ordinal, digest, part, text, layout, terms"
_DOCUMENT_FIELD_BY_COLUMN = {
    "id": "id",
    "title": "title",
    "origin": "origin",
    "recipe": "chunking_signature",
    "digest": "content_hash",
    "size": "size",
    "stamp": "stat_signature",
    "problem": "read_errors",
}
# In both fragments, ?1 is the document id and ?2 is the document's chunk count.
_DOCUMENT_KEY = "(SELECT key FROM documents WHERE id = ?1)"
_FROM_STAGED = "FROM staged WHERE staged.document = ?1 AND staged.ordinal < ?2"
_DELETE_METADATA = f"DELETE FROM metadata WHERE document = {_DOCUMENT_KEY}"
_INSERT_METADATA = f"INSERT INTO metadata VALUES ({_DOCUMENT_KEY}, ?2, ?3)"


def _build_upsert(table: str, key_columns: Sequence[str], columns: Sequence[str]) -> str:
    placeholders = ", ".join("?" * len(columns))
    assignments = ", ".join(
        f"{column} = excluded.{column}" for column in columns if column not in key_columns
    )
    return (
        f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders}) "
        f"ON CONFLICT ({', '.join(key_columns)}) DO UPDATE SET {assignments}"
    )


_UPSERT_DOCUMENT = _build_upsert("documents", ["id"], list(_DOCUMENT_FIELD_BY_COLUMN))
_UPSERT_STAGED_CHUNK = _build_upsert(
    "staged",
    ["document", "ordinal"],
    ["document", *_CHUNK_COLUMNS.split(", "), "space", "meaning", "vector"],
)
_get_document_row = attrgetter(*_DOCUMENT_FIELD_BY_COLUMN.values())


class Writer:
    """Modifies an index. Valid only inside `Store.open_writer`, which holds the write lock.

    Attributes:
        has_deleted: Whether this writer removed, replaced or discarded any document.
        staged_count: The number of chunks that this writer has staged.
    """

    def __init__(self, database: Database, keyword_index: KeywordIndex) -> None:
        self._database = database
        self._keyword_index = keyword_index
        self._metadata = MetadataTable(database)
        self._pending = PendingDocuments(database)
        self.has_deleted = False
        self.staged_count = 0

    def select_unwritten_chunks(self, records: Sequence[ChunkRecord]) -> list[ChunkRecord]:
        """Return the `records` that are neither published nor staged with the same content.

        `records` must be one or more consecutive chunks of one document.
        """
        parameters = (records[0].document.id, records[0].ordinal, records[-1].ordinal)
        sql = "SELECT ordinal, digest FROM {} WHERE document = {} AND ordinal BETWEEN ? AND ?"
        document_key = "(SELECT key FROM documents WHERE id = ?)"
        hashes = dict(self._database.execute(sql.format("chunks", document_key), *parameters))
        hashes |= self._database.execute(sql.format("staged", "?"), *parameters)
        return [record for record in records if hashes.get(record.ordinal) != record.content_hash]

    def get_vectors_by_hash(self, embedding_hashes: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return the packed vector for each of `embedding_hashes` that the index already has."""
        sql = (
            "SELECT column1, (SELECT vector FROM vectors WHERE meaning = column1 LIMIT 1) "
            f"FROM (VALUES {', '.join(['(?)'] * len(embedding_hashes))}) AS hashes"
        )
        rows = self._database.execute(sql, *embedding_hashes) if embedding_hashes else []
        return {embedding_hash: vector for embedding_hash, vector in rows if vector}

    def write_batch(
        self,
        chunks: Sequence[EmbeddedChunk],
        completed_documents: Sequence[tuple[DocumentRecord, int]],
    ) -> None:
        """Stage chunks and publish complete documents, in one transaction.

        Args:
            chunks: The chunks to stage. Readers do not see them until their document is published.
            completed_documents: Each document to publish, with its total chunk count.
        """
        with self._database.open_transaction(new_generation=bool(completed_documents)):
            self._database.migrate_format()
            self._database.execute_many(_UPSERT_STAGED_CHUNK, map(self._build_staged_row, chunks))
            if completed_documents:
                self._publish_documents(completed_documents)
        self.staged_count += len(chunks)

    def update_stat_signatures(self, documents: Sequence[DocumentRecord]) -> None:
        """Store the `stat_signature` and `origin` of `documents` whose content is unchanged."""
        with self._database.open_transaction():
            self._database.execute_many(
                "UPDATE documents SET stamp = ?, origin = ? WHERE id = ?",
                [(document.stat_signature, document.origin, document.id) for document in documents],
            )

    def update_metadata(
        self, metadata_by_path: Mapping[str, Metadata], metadata_by_id: Mapping[str, Metadata]
    ) -> None:
        """Replace the callers' metadata in one transaction, keeping front matter and chunks.

        Args:
            metadata_by_path: All tagged paths of the index.
            metadata_by_id: The new metadata of some indexed documents.
        """
        with self._database.open_transaction(new_generation=bool(metadata_by_id)):
            self._metadata.replace_paths(metadata_by_path)
            stored = self._metadata.load_documents(list(metadata_by_id))
            self._database.execute_many(_DELETE_METADATA, [(key,) for key in stored])
            self._database.execute_many(
                _INSERT_METADATA,
                (
                    (document_id, *row)
                    for document_id, (_, front_matter) in stored.items()
                    for row in iter_metadata_rows(metadata_by_id[document_id], front_matter)
                ),
            )

    def discard_staged_chunks(self, document_ids: Sequence[str]) -> None:
        """Delete the unpublished chunks of `document_ids`, keeping their published versions."""
        self._delete_staged_rows(document_ids)
        self.has_deleted = True

    def remove_documents(self, document_ids: Sequence[str]) -> None:
        """Delete `document_ids` with their metadata, chunks and vectors, in one transaction."""
        with self._database.open_transaction():
            self.discard_staged_chunks(document_ids)
            self._pending.delete_documents(document_ids)
            self._delete_document_rows(document_ids)

    def update_pending(
        self, documents: Sequence[PendingDocument], *, cleared_ids: Sequence[str] = ()
    ) -> None:
        """Delete the pending records of `cleared_ids` and store `documents`, in one transaction."""
        if documents or cleared_ids:
            with self._database.open_transaction(new_generation=False):
                self._pending.delete_documents(cleared_ids)
                self._pending.add_documents(documents)

    def rename_documents(
        self,
        new_ids: Mapping[str, str],
        properties: Mapping[str, str],
        metadata_by_path: Mapping[str, Metadata],
    ) -> None:
        """Change document ids and set index `properties`, in one transaction.

        Args:
            new_ids: The new id for each old id. If a new id is taken, that document is kept.
            properties: The values to store in the `facts` table, by name.
            metadata_by_path: All tagged paths of the index, after the renaming.
        """
        database = self._database
        with database.open_transaction(new_generation=bool(new_ids)):
            database.execute_many(UPSERT_PROPERTY, properties.items())
            if not new_ids:
                return
            self._metadata.replace_paths(metadata_by_path)
            pending = self._pending.load_documents()
            self._pending.delete_documents(list(new_ids))
            self._pending.add_documents(
                pending[old_id]._replace(id=new_ids[old_id]) for old_id in new_ids.keys() & pending
            )
            for table, column, delete_rows in (
                ("documents", "id", self._delete_document_rows),
                ("staged", "document", self._delete_staged_rows),
            ):
                condition = f"FROM {table} WHERE {column} {database.in_list}"
                rows = database.execute(f"SELECT {column} {condition}", list(new_ids.values()))
                taken_ids = {row[0] for row in rows} - new_ids.keys()
                old_ids = {new: old for old, new in new_ids.items() if new not in taken_ids}
                delete_rows(list(new_ids.keys() - old_ids.values()))
                # A new id may be another document's old id, so rename through a temporary id.
                prefix = secrets.token_hex(4)
                sql = f"UPDATE {table} SET {column} = ? WHERE {column} = ?"
                database.execute_many(sql, [(prefix + old, old) for old in new_ids])
                database.execute_many(sql, [(new, prefix + old) for old, new in new_ids.items()])

    def _build_staged_row(self, embedded_chunk: EmbeddedChunk) -> tuple[object, ...]:
        record = embedded_chunk.record
        return (
            record.document.id,
            record.ordinal,
            record.content_hash,
            record.record_id,
            record.chunk.text,
            record.layout,
            self._keyword_index.encode_terms(embedded_chunk.terms, record.chunk.text),
            embedded_chunk.space,
            embedded_chunk.embedding_hash,
            self._database.adapt_vector(embedded_chunk.vector),
        )

    def _publish_documents(self, completed_documents: Sequence[tuple[DocumentRecord, int]]) -> None:
        """Move staged chunks to the live tables, batching statements to save round trips."""
        database = self._database
        documents = [document for document, _ in completed_documents]
        chunk_counts = {document.id: count for document, count in completed_documents}
        self._delete_replaced_rows(chunk_counts)
        database.execute_many(_UPSERT_DOCUMENT, map(_get_document_row, documents))
        database.execute_many(
            _INSERT_METADATA,
            (
                (document.id, *row)
                for document in documents
                for row in iter_metadata_rows(document.metadata, document.front_matter)
            ),
        )
        previous_max_id = database.fetch_value("SELECT coalesce(max(id), 0) FROM chunks")
        database.execute_many(
            f"INSERT INTO chunks (document, {_CHUNK_COLUMNS}) "
            f"SELECT {_DOCUMENT_KEY}, {_CHUNK_COLUMNS} {_FROM_STAGED} ORDER BY ordinal",
            chunk_counts.items(),
        )
        self._keyword_index.add_chunks(after_id=previous_max_id)
        database.execute(
            "INSERT INTO vectors (chunk, space, meaning, vector) "
            "SELECT chunks.id, space, meaning, vector FROM chunks CROSS JOIN documents "
            "CROSS JOIN staged WHERE chunks.id > ? AND key = chunks.document "
            "AND staged.document = documents.id AND staged.ordinal = chunks.ordinal",
            previous_max_id,
        )
        self._delete_staged_rows(list(chunk_counts))
        self._pending.delete_documents(list(chunk_counts))

    def _delete_replaced_rows(self, chunk_counts: dict[str, int]) -> None:
        """Delete the previous versions' metadata and all their chunks but the unchanged ones."""
        database = self._database
        existing_rows = database.execute(
            f"SELECT id FROM documents WHERE id {database.in_list}", list(chunk_counts)
        )
        self.has_deleted |= bool(existing_rows)
        database.execute_many(_DELETE_METADATA, existing_rows)
        parameter_rows = [(row[0], chunk_counts[row[0]]) for row in existing_rows]
        for ordinal_test in (">= ?2", f"IN (SELECT ordinal {_FROM_STAGED})"):
            condition = f"document = {_DOCUMENT_KEY} AND ordinal {ordinal_test}"
            self._keyword_index.remove_chunks(condition, parameter_rows)
            database.execute_many(f"DELETE FROM chunks WHERE {condition}", parameter_rows)

    def _delete_document_rows(self, document_ids: Sequence[str]) -> None:
        """Delete `document_ids`. The foreign keys delete their metadata, chunks and vectors."""
        selection = f"FROM documents WHERE id {self._database.in_list}"
        self._keyword_index.remove_chunks(
            f"document IN (SELECT key {selection})", [(document_ids,)]
        )
        self._database.execute(f"DELETE {selection}", document_ids)

    def _delete_staged_rows(self, document_ids: Sequence[str]) -> None:
        sql = f"DELETE FROM staged WHERE document {self._database.in_list}"
        self._database.execute(sql, document_ids)
