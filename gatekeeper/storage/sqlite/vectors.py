"""Dense search with FAISS indexes that are derived from the vectors in SQLite."""

import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np
import orjson

from gatekeeper.errors import StoreError
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.storage.records import ChunkIdSet, Space, parse_chunk_ids
from gatekeeper.storage.sqlite.database import SqliteDatabase
from gatekeeper.storage.sqlite.permissions import create_file, get_file_mode
from gatekeeper.storage.vectors import search_flat_index, unpack_vectors

MAX_EXACT_VECTORS = 30_000
"""Up to this many vectors load quickly from SQLite, and are searched exactly."""
_OVERSAMPLING_FACTOR = 10
_READ_BATCH_SIZE = 20_000

_VectorBatch = tuple[Any, FloatArray, int]
"""Chunk ids, their vectors and the last `serial`."""


@dataclass(frozen=True)
class _Snapshot:
    """A FAISS index of two-bit codes for all vectors whose `serial` is at most `max_serial`."""

    id: str
    max_serial: int
    index: Any


@dataclass(frozen=True)
class _SearchState:
    """The indexes for one generation. Immutable, so threads can search it concurrently."""

    generation: str
    snapshot: _Snapshot | None
    live_ids: ChunkIdSet | None
    """The snapshot's chunks that still exist, or None if none was removed."""
    exact_batches: list[_VectorBatch]
    """The vectors added after the snapshot."""


class FaissVectorIndex:
    """A `VectorIndex` for one `space` of a SQLite `database`.

    A small space is searched exactly. A large space has a quantized snapshot on disk, whose
    results are rescored with the stored vectors; newer vectors are searched exactly. A search
    that must rebuild the snapshot saves it through `defer_write`.
    """

    def __init__(
        self,
        database: SqliteDatabase,
        space: Space,
        defer_write: Callable[[Callable[[], None]], None],
    ) -> None:
        self._defer_write = defer_write
        self._database = database
        self._space = space
        # Also the name of the index property that describes the file.
        self._file_name = f"gatekeeper-{space.name.lower()}.faiss"
        self._state: _SearchState | None = None
        self._state_lock = threading.Lock()

    def search_nearest(
        self,
        query_vector: FloatArray,
        limit: int,
        allowed_ids: ChunkIdSet | None,
        *,
        use_faiss: bool = False,
    ) -> list[tuple[int, float]]:
        """Return up to `limit` `(chunk_id, similarity)` pairs in `allowed_ids`, best first."""
        state = self._get_search_state()
        hits = []
        for batch in state.exact_batches:
            hits += _search_exactly(batch, query_vector, limit, allowed_ids, use_faiss=use_faiss)
        if state.snapshot:
            shortlist = _search_faiss(
                state.snapshot.index,
                query_vector,
                _OVERSAMPLING_FACTOR * limit,
                state.live_ids if allowed_ids is None else allowed_ids,
            )
            hits += self._rescore_chunks([chunk_id for chunk_id, _ in shortlist], query_vector)
        return sorted(dict(hits).items(), key=lambda hit: -hit[1])[:limit]

    def update_approximate_index(self, *, purge: bool = False) -> None:
        """Update the snapshot if too many vectors are newer, or if `purge` is set."""
        # `_state_lock` is not taken, because searches must not wait for this build.
        _, max_serial, _ = self._read_snapshot_property()
        if purge or self._count_vectors(after_serial=max_serial) > MAX_EXACT_VECTORS:
            snapshot = self._build_snapshot(self._load_snapshot())
            # Without disk space, the only cost is another build next time.
            with suppress(OSError, StoreError):
                self._save_snapshot(snapshot, self._database.get_property("generation"))

    def _get_search_state(self) -> _SearchState:
        """Return the cached state, rebuilding it if the generation has changed."""
        with self._state_lock:
            generation = self._database.get_property("generation")
            if self._state is None or self._state.generation != generation:
                snapshot = self._load_snapshot()
                max_serial = snapshot.max_serial if snapshot else 0
                if self._count_vectors(after_serial=max_serial) > MAX_EXACT_VECTORS:
                    snapshot = self._build_snapshot(snapshot)
                    self._defer_write(partial(self._save_snapshot, snapshot, generation))
                batches = list(self._read_vector_batches(snapshot.max_serial if snapshot else 0))
                live_ids = self._find_live_ids(snapshot) if snapshot else None
                self._state = _SearchState(generation, snapshot, live_ids, batches)
            return self._state

    def _rescore_chunks(
        self, chunk_ids: list[int], query_vector: FloatArray
    ) -> Iterable[tuple[int, float]]:
        """Compute exact similarities for `chunk_ids` from their stored vectors."""
        # The unary plus stops SQLite from scanning the index on `space`.
        sql = (
            f"SELECT chunk, vector FROM vectors WHERE +space = ? AND chunk {self._database.in_list}"
        )
        if not (rows := self._database.execute(sql, self._space, chunk_ids)):
            return []
        existing_ids, blobs = zip(*rows, strict=True)
        similarities = np.einsum("nd,d->n", unpack_vectors(blobs), query_vector)
        return zip(existing_ids, similarities.tolist(), strict=True)

    def _count_vectors(self, *, after_serial: int = 0) -> int:
        sql = "SELECT count(*) FROM vectors WHERE space = ? AND serial > ?"
        return int(self._database.fetch_value(sql, self._space, after_serial))

    def _read_vector_batches(self, after_serial: int) -> Iterator[_VectorBatch]:
        """Yield `(chunk_ids, vectors, last_serial)` in insertion order."""
        sql = (
            "SELECT serial, chunk, vector FROM vectors WHERE space = ? AND serial > ? "
            f"ORDER BY serial LIMIT {_READ_BATCH_SIZE}"
        )
        while rows := self._database.execute(sql, self._space, after_serial):
            serials, chunk_ids, blobs = zip(*rows, strict=True)
            after_serial = serials[-1]
            yield np.array(chunk_ids, np.int64), unpack_vectors(blobs), after_serial

    def _find_live_ids(self, snapshot: _Snapshot) -> ChunkIdSet | None:
        sql = "SELECT {} FROM vectors WHERE space = ? AND serial <= ?"
        parameters = (self._space, snapshot.max_serial)
        if self._database.fetch_value(sql.format("count(*)"), *parameters) == snapshot.index.ntotal:
            return None
        joined_ids = self._database.fetch_value(sql.format("group_concat(chunk)"), *parameters)
        return ChunkIdSet(parse_chunk_ids(joined_ids))

    def _read_snapshot_property(self) -> tuple[str, int, int]:
        """Return the id, `max_serial` and CRC-32 of the snapshot that belongs to this database."""
        value = self._database.get_property(self._file_name)
        snapshot_id, max_serial, checksum = orjson.loads(value or '["", 0, 0]')
        return snapshot_id, max_serial, checksum

    def _load_snapshot(self) -> _Snapshot | None:
        """Return the snapshot, or None if its file is missing, corrupt or another database's."""
        snapshot_id, max_serial, checksum = self._read_snapshot_property()
        state = self._state
        if state and state.snapshot and state.snapshot.id == snapshot_id:
            return state.snapshot
        with suppress(OSError):
            # Not faiss.read_index, which cannot open every path and does not validate its input.
            data = np.fromfile(self._database.directory / self._file_name, np.uint8)
            if snapshot_id and crc32(data.data) == checksum:
                return _Snapshot(snapshot_id, max_serial, _import_faiss().deserialize_index(data))
        return None

    def _build_snapshot(self, previous: _Snapshot | None = None) -> _Snapshot | None:
        """Build a snapshot, or return None if the space is small.

        `previous` is updated, unless it has over twice as many vectors as the space has now.
        """
        vector_count = self._count_vectors()
        snapshot = None
        if vector_count > MAX_EXACT_VECTORS:
            faiss = _import_faiss()
            index, max_serial = None, 0
            if previous and previous.index.ntotal <= 2 * vector_count:
                # Copy it, because other threads may be searching it.
                index = faiss.deserialize_index(faiss.serialize_index(previous.index))
                max_serial = previous.max_serial
                if (live_ids := self._find_live_ids(previous)) is not None:
                    live_selector = _build_selector(live_ids)
                    index.remove_ids(faiss.IDSelectorNot(live_selector))
            for chunk_ids, vectors, last_serial in self._read_vector_batches(max_serial):
                if index is None:  # Two-bit quantization needs the random rotation (RR).
                    index = faiss.index_factory(
                        vectors.shape[1], "IDMap,RR,RaBitQ2", faiss.METRIC_INNER_PRODUCT
                    )
                    index.train(vectors)
                index.add_with_ids(vectors, chunk_ids)
                max_serial = last_serial
            snapshot = _Snapshot(secrets.token_hex(8), max_serial, index)
        return snapshot

    def _save_snapshot(self, snapshot: _Snapshot | None, generation: str) -> None:
        """Write the snapshot's file and property, or delete both if `snapshot` is None.

        The caller holds the write lock. A snapshot of an earlier `generation` is not written,
        because it may contain removed vectors.
        """
        if generation != self._database.get_property("generation"):
            return
        path = self._database.directory / self._file_name
        temporary_path = path.with_name(f"{path.name}.tmp")
        temporary_path.unlink(missing_ok=True)
        if snapshot is None:
            self._database.execute("DELETE FROM facts WHERE name = ?", self._file_name)
            path.unlink(missing_ok=True)
            return
        data = _import_faiss().serialize_index(snapshot.index)
        create_file(temporary_path, get_file_mode(self._database.path))
        temporary_path.write_bytes(data.data)
        value = [snapshot.id, snapshot.max_serial, crc32(data.data)]
        temporary_path.replace(path)
        self._database.execute("REPLACE INTO facts VALUES (?, ?)", self._file_name, value)


def _import_faiss() -> Any:
    """Import FAISS lazily: the import would double the time of `index` on unchanged files."""
    import faiss

    return faiss


def _build_selector(chunk_ids: ChunkIdSet) -> Any:
    """Return a FAISS selector that points into `chunk_ids`, which must outlive it."""
    faiss = _import_faiss()
    return faiss.IDSelectorBitmap(len(chunk_ids.bitmap), faiss.swig_ptr(chunk_ids.bitmap))


def _search_exactly(
    batch: _VectorBatch,
    query_vector: FloatArray,
    limit: int,
    allowed_ids: ChunkIdSet | None,
    *,
    use_faiss: bool,
) -> list[tuple[int, float]]:
    """Search with NumPy unless `use_faiss`: it is as fast as a flat index and spares the import."""
    chunk_ids, vectors, _ = batch
    rows = np.arange(len(chunk_ids))
    if allowed_ids is not None:
        rows = rows[np.isin(chunk_ids, allowed_ids.ids)]
    if use_faiss:
        return search_flat_index(chunk_ids[rows], vectors[rows], query_vector, limit)
    # Copying many rows costs more than multiplying all of them.
    if 4 * len(rows) < len(vectors):
        similarities = np.einsum("nd,d->n", vectors[rows], query_vector)
    else:
        similarities = np.einsum("nd,d->n", vectors, query_vector)[rows]
    if len(rows) > limit:
        is_best = similarities >= np.partition(similarities, -limit)[-limit]
        rows, similarities = rows[is_best], similarities[is_best]
    order = np.argsort(-similarities, kind="stable")[:limit]
    return list(zip(chunk_ids[rows[order]].tolist(), similarities[order].tolist(), strict=True))


def _search_faiss(
    index: Any, query_vector: FloatArray, limit: int, allowed_ids: ChunkIdSet | None
) -> list[tuple[int, float]]:
    faiss = _import_faiss()
    parameters = faiss.SearchParameters()
    if allowed_ids is not None:
        # `parameters` holds only a raw pointer, so this variable keeps the selector alive.
        selector = _build_selector(allowed_ids)
        parameters.sel = selector
    # For one query, OpenMP's workers only spin, which takes milliseconds from the models.
    thread_count = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # Affects only the calling thread.
    try:
        similarities, chunk_ids = index.search(query_vector[None], limit, params=parameters)
    finally:
        faiss.omp_set_num_threads(thread_count)
    hits = zip(chunk_ids[0].tolist(), similarities[0].tolist(), strict=True)
    return [(chunk_id, similarity) for chunk_id, similarity in hits if chunk_id >= 0]
