"""Embed and write chunks in batches, reusing the vectors that the index already has."""

from collections.abc import Iterable, Sequence
from itertools import islice

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.storage.embedders import IndexEmbedders, build_embedding_text, build_search_text
from gatekeeper.storage.missing_vectors import PLACEHOLDER_VECTOR, get_placeholder_space
from gatekeeper.storage.records import (
    ChunkRecord,
    DocumentRecord,
    EmbeddedChunk,
    Space,
    hash_strings,
)
from gatekeeper.storage.writer import Writer
from gatekeeper.text.stemming import extract_stems
from gatekeeper.text.terms import extract_terms

BATCH_SIZE = 256


class BatchWriter:
    """Buffers chunks for `writer`. A batch is one transaction, so a crash loses at most one.

    With `defer_vectors`, a chunk whose text has no stored vector is written without one.

    Attributes:
        written_count: The number of chunks written so far.
        embedded_count: The number of texts embedded so far.
    """

    def __init__(
        self, writer: Writer, embedders: IndexEmbedders, *, defer_vectors: bool = False
    ) -> None:
        self._defer_vectors = defer_vectors
        self._writer = writer
        self._embedders = embedders
        self._pending_chunks: list[ChunkRecord] = []
        self._completed_documents: list[tuple[DocumentRecord, int]] = []
        self.written_count = 0
        self.embedded_count = 0

    def add_chunks(self, document: DocumentRecord, chunks: Iterable[Chunk]) -> int:
        """Queue the new and changed `chunks` of `document`, and return its total chunk count.

        Queries do not see the chunks until the first `flush` after `complete_document`.
        """
        records = (ChunkRecord(document, ordinal, chunk) for ordinal, chunk in enumerate(chunks))
        chunk_count = 0
        while batch := list(islice(records, BATCH_SIZE)):
            chunk_count += len(batch)
            self._pending_chunks += self._writer.select_unwritten_chunks(batch)
            if len(self._pending_chunks) >= BATCH_SIZE and len(batch) == BATCH_SIZE:
                self.flush()
        return chunk_count

    def complete_document(self, document: DocumentRecord, chunk_count: int) -> None:
        """Publish `document`, which has `chunk_count` chunks, with the next flush."""
        self._completed_documents.append((document, chunk_count))
        if max(len(self._pending_chunks), len(self._completed_documents)) >= BATCH_SIZE:
            self.flush()

    def discard_document(self, document_id: str) -> None:
        """Drop the queued and staged chunks of `document_id`, keeping its published version."""
        self._pending_chunks = [
            record for record in self._pending_chunks if record.document.id != document_id
        ]
        self._writer.discard_staged_chunks([document_id])

    def flush(self) -> None:
        """Embed and stage the queued chunks, and publish the completed documents."""
        if self._pending_chunks or self._completed_documents:
            embedded_chunks = self._embed_chunks(self._pending_chunks)
            self._writer.write_batch(embedded_chunks, self._completed_documents)
            self.written_count += len(self._pending_chunks)
            self._pending_chunks, self._completed_documents = [], []

    def _embed_chunks(self, records: Sequence[ChunkRecord]) -> list[EmbeddedChunk]:
        spaces = [self._embedders.select_space(record.chunk) for record in records]
        texts = [
            build_embedding_text(record.chunk, record.document, space)
            for record, space in zip(records, spaces, strict=True)
        ]
        hashes = [hash_strings(space.name, text) for space, text in zip(spaces, texts, strict=True)]
        vectors = self._writer.get_vectors_by_hash(hashes)
        for space in Space:
            new_chunks = {
                text_hash: (record.chunk, record.document)
                for chunk_space, text_hash, record in zip(spaces, hashes, records, strict=True)
                if chunk_space == space and text_hash not in vectors
            }
            if not new_chunks:
                continue
            if self._defer_vectors:  # This validates and records the model for those vectors.
                self._embedders.get_embedder(space)
            else:
                new_vectors = self._embedders.compute_vectors(space, list(new_chunks.values()))
                vectors |= zip(new_chunks, new_vectors, strict=True)
                self.embedded_count += len(new_chunks)
            self._embedders.record_external_embedder()
        return [
            EmbeddedChunk(
                record,
                _extract_index_terms(record.chunk),
                *(
                    (space, text_hash, vectors[text_hash])
                    if text_hash in vectors
                    else (get_placeholder_space(space), b"", PLACEHOLDER_VECTOR)
                ),
            )
            for record, space, text_hash in zip(records, spaces, hashes, strict=True)
        ]


def _extract_index_terms(chunk: Chunk) -> list[str]:
    """Put the language's stems last, so that the terms of a phrase stay consecutive."""
    text = build_search_text(chunk)
    return extract_terms(text) + extract_stems(text, chunk.language)
