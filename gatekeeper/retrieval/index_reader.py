"""Load chunks and documents from an index for one query, omitting the text of stale files."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.document import Metadata
from gatekeeper.retrieval.edited_files import EditedFiles
from gatekeeper.retrieval.retriever import DocumentScan
from gatekeeper.settings import Settings
from gatekeeper.storage.base import Store
from gatekeeper.storage.freshness import (
    FileState,
    build_staleness_warnings,
)
from gatekeeper.storage.records import ChunkIdSet, DocumentFilter, DocumentRecord
from gatekeeper.storage.source_patterns import list_enclosing_ids
from gatekeeper.storage.texts import SourceReader

_STALE_FILE_PROBLEM = "the file has changed since it was indexed"


class IndexReader:
    """The methods of `IndexRetriever` that load text instead of ranking it.

    Args:
        store: The index.
        settings: Supplies `check_files`.
        document_filter: The documents to read.
        parent_ids: The chunk ids of an enclosing search, which restrict the filter further.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        document_filter: DocumentFilter,
        parent_ids: ChunkIdSet | None,
    ) -> None:
        self._store = store
        self._settings = settings
        self._document_filter = document_filter
        self._parent_ids = parent_ids
        self._reset_state()

    def _reset_state(self) -> None:
        """Resolve the filter again, and discard everything loaded from the index."""
        allowed_ids = self._store.select_chunk_ids(self._document_filter)
        if allowed_ids is not None and self._parent_ids is not None:
            allowed_ids = ChunkIdSet(np.intersect1d(allowed_ids.ids, self._parent_ids.ids))
        self._allowed_ids = allowed_ids  # None allows every chunk.
        self._loaded_chunks: dict[int, Chunk | None] = {}  # None marks a stale chunk.
        self._hits_by_record: defaultdict[DocumentRecord, list[Chunk]] = defaultdict(list)
        self._edited_files = EditedFiles()
        self._source_readers: list[SourceReader] = []
        self.file_states: dict[DocumentRecord, FileState] = {}
        """The freshness of each document that a chunk was loaded from."""
        self.warnings: list[str] = []

    def load_chunks(self, chunk_ids: Sequence[int]) -> list[Chunk]:
        """Return the chunks for `chunk_ids` in order, omitting those of changed or missing files.

        Every search loads its results through this method, so none can return stale text.
        """
        if new_ids := [chunk_id for chunk_id in chunk_ids if chunk_id not in self._loaded_chunks]:
            for chunk_id, (chunk, record) in self._store.get_chunks(new_ids).items():
                self._loaded_chunks[chunk_id] = chunk if self._has_valid_chunks(record) else None
                self._hits_by_record[record].append(chunk)
        return list(filter(None, map(self._loaded_chunks.get, chunk_ids)))

    def load_neighbours(self, ranges: Sequence[tuple[Chunk, int, int]]) -> list[Chunk]:
        """Implement `Retriever.load_neighbours` with the index."""
        ids = {chunk.key: chunk_id for chunk_id, chunk in self._loaded_chunks.items() if chunk}
        id_ranges = [
            (ids[chunk.key], before, after) for chunk, before, after in ranges if chunk.key in ids
        ]
        neighbours = self.load_chunks(self._store.find_neighbour_ids(id_ranges))
        return neighbours + self._edited_files.get_neighbours(ranges)

    def scan_document(self, chunk: Chunk) -> DocumentScan:
        """Implement `Retriever.scan_document`. A filter admits a source in full or not at all."""
        source = chunk.source
        records = (
            record
            for record, hits in self._hits_by_record.items()
            if any(hit.source == source for hit in hits)
        )
        record = next(records, None) or self._store.get_documents([source]).get(source)
        if record is None or not self._has_valid_chunks(record):
            return DocumentScan(
                source, lambda: [chunk.text], lambda _: [chunk], lambda: "", _STALE_FILE_PROBLEM
            )
        reader = self._store.texts.open_source(record.id, source)
        self._source_readers.append(reader)

        def load_chunks(indexes: Sequence[int]) -> list[Chunk]:
            chunk_ids = reader.chunk_ids
            stored = self._store.get_chunks([chunk_ids[index] for index in indexes])
            return [stored[chunk_ids[index]][0] for index in indexes]

        problem = "the file could be read only in part" if record.read_errors else ""
        return DocumentScan(
            source,
            reader.read_texts,
            load_chunks,
            reader.read_joined_text,
            problem if self.file_states[record] == "current" else _STALE_FILE_PROBLEM,
            content_key=(record, source),
        )

    def match_unscanned_documents(self, terms: Sequence[str], limit: int) -> list[Chunk]:
        """Implement `Retriever.match_unscanned_documents` with the keyword index."""
        allowed_ids = self._allowed_ids
        ids = allowed_ids.ids if allowed_ids else np.arange(self._store.get_max_chunk_id() + 1)
        scanned_ids = list(chain.from_iterable(reader.chunk_ids for reader in self._source_readers))
        unscanned_ids = ChunkIdSet(ids[~np.isin(ids, scanned_ids)])
        phrases = [[term] for term in terms]
        chunk_ids, _ = self._store.keyword_index.match_phrases(phrases, limit, unscanned_ids)
        return self.load_chunks(chunk_ids)

    def load_openings(self) -> dict[str, Chunk]:
        """Implement `Retriever.load_openings` with the index."""
        return self._store.texts.get_openings(self._allowed_ids)

    def load_metadata(self, keys: Sequence[tuple[str, int]]) -> list[Metadata]:
        """Implement `Retriever.load_metadata`. A JSON Lines record has the metadata of its file."""
        ids_by_source = {source: list_enclosing_ids(source) for source, _ in keys}
        ids = list(chain.from_iterable(ids_by_source.values()))
        if len(ids) > len(ids_by_source):  # One of them may be a document outside the filter.
            ids = list(self._store.get_documents(ids, self._document_filter))
        metadata = self._store.get_metadata(ids) if ids else {}
        return [
            next((metadata[id] for id in ids_by_source[source] if id in metadata), {})
            for source, _ in keys
        ]

    def build_warnings(self) -> list[str]:
        """Return the distinct search warnings, followed by warnings about stale files."""
        file_states = {
            record: state
            for record, state in self.file_states.items()
            if record not in self._edited_files.records
        }
        return [*dict.fromkeys(self.warnings), *build_staleness_warnings(file_states)]

    def _has_valid_chunks(self, record: DocumentRecord) -> bool:
        """Return whether the indexed text of `record` is still in its file, and store its state."""
        if record not in self.file_states:
            self.file_states[record] = (
                self._store.attachment.get_file_state(record)
                if self._settings.check_files
                else "current"
            )
        # A "grown" file was only appended to, so its indexed chunks are still valid.
        is_valid = self.file_states[record] in ("current", "grown")
        return is_valid and record not in self._edited_files.records
