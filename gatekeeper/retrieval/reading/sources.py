"""Find one source within a filter, and load its chunks on demand."""

from collections.abc import Iterator
from functools import lru_cache

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.errors import DocumentNotFoundError, InputError
from gatekeeper.storage.base import Store
from gatekeeper.storage.freshness import format_id_list
from gatekeeper.storage.records import DocumentFilter, DocumentRecord
from gatekeeper.storage.source_patterns import is_path_within, list_enclosing_ids, matches_source

_BATCH_SIZE = 32
_CACHED_BATCH_COUNT = 8


class StoredSource:
    """The chunks of a document or JSON Lines record, by index. Use it inside one snapshot.

    Attributes:
        record: The document that contains the source.
        reader: Reads the texts of the chunks, which is far faster than loading the chunks.
    """

    def __init__(self, store: Store, record: DocumentRecord, source: str) -> None:
        self._store, self.record = store, record
        self.reader = store.texts.open_source(record.id, source)
        self._load_batch_cached = lru_cache(_CACHED_BATCH_COUNT)(self._load_batch)

    def __len__(self) -> int:
        return len(self.reader.chunk_ids)

    def __getitem__(self, index: int) -> Chunk:
        return self._load_batch_cached(index // _BATCH_SIZE)[index % _BATCH_SIZE]

    def __iter__(self) -> Iterator[Chunk]:
        return map(self.__getitem__, range(len(self)))

    def load_chunks(self, indexes: range) -> list[Chunk]:
        """Return the chunks at `indexes`."""
        return [self[index] for index in indexes]

    def _load_batch(self, batch_index: int) -> list[Chunk]:
        start = batch_index * _BATCH_SIZE
        chunk_ids = self.reader.chunk_ids[start : start + _BATCH_SIZE]
        stored = self._store.get_chunks(chunk_ids)
        return [stored[chunk_id][0] for chunk_id in chunk_ids]


def open_source(store: Store, source: str, document_filter: DocumentFilter) -> StoredSource:
    """Return the source that has the id `source`, or else the one file whose path ends with it.

    Only documents that match the `where` and `paths` of `document_filter` affect the outcome.

    Raises:
        DocumentNotFoundError: No such source has text.
        InputError: Several files match `source`.
    """

    def get_visible_records(ids: list[str] | None) -> dict[str, DocumentRecord]:
        roots = document_filter.paths
        return {
            id: record
            for id, record in store.get_documents(ids, document_filter).items()
            if roots is None or (record.is_file and any(is_path_within(id, root) for root in roots))
        }

    for record in reversed(get_visible_records(list_enclosing_ids(source)).values()):
        if stored := StoredSource(store, record, source):
            return stored
    files = [
        record
        for record in get_visible_records(None).values()
        if record.is_file and matches_source(record.id, source, is_file=True)
    ]
    if len(files) > 1:
        ids = format_id_list([record.id for record in files])
        raise InputError(f"source {source!r} matches several files: {ids}. Pass one id.")
    if files and (stored := StoredSource(store, files[0], files[0].id)):
        return stored
    raise DocumentNotFoundError(
        f"There is no text with the source {source!r}. Copy the source from a citation."
    )
