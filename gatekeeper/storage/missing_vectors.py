"""Track the chunks that have no vector in a space, and store their vectors.

A chunk that was indexed without embedding has a placeholder row in the `vectors` table, whose
`space` is the bitwise complement of the chunk's space. An English chunk has no placeholder for
`Space.BRIDGE`: it lacks that vector until a row exists.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatekeeper.storage.database import Database
from gatekeeper.storage.records import ChunkIdSet, Space, parse_chunk_ids
from gatekeeper.storage.vectors import pack_vector

PLACEHOLDER_VECTOR = pack_vector(np.ones(1, np.float32))
"""The `vector` of a placeholder row. The column is NOT NULL, and pgvector needs one dimension."""


class ChunkVector(NamedTuple):
    """A packed vector, with the id of its chunk and the hash of its space and embedded text."""

    chunk_id: int
    embedding_hash: bytes
    vector: bytes


def get_placeholder_space(space: Space) -> int:
    """Return the value of the `space` column that marks a chunk's vector in `space` as missing."""
    return ~space.value


class MissingVectors:
    """The chunks of an index that have no vector in a space. Writes need the write lock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._query_chunk_ids_cached = lru_cache(maxsize=len(Space))(self._query_chunk_ids)

    def find_chunk_ids(self, space: Space, allowed_ids: ChunkIdSet | None) -> NDArray[np.int64]:
        """Return the sorted ids in `allowed_ids` (None for all) that lack a vector in `space`."""
        chunk_ids = self._query_chunk_ids_cached(self._database.get_property("generation"), space)
        if allowed_ids is None or not len(chunk_ids):
            return chunk_ids
        return np.intersect1d(chunk_ids, allowed_ids.ids, assume_unique=True)

    def add_vectors(self, space: Space, vectors: Sequence[ChunkVector]) -> None:
        """Store `vectors` in `space`, skipping chunks that were removed or already have one."""
        database = self._database
        with database.open_transaction():
            database.execute_many(
                "INSERT INTO vectors (chunk, space, meaning, vector) "
                "SELECT id, ?, ?, ? FROM chunks WHERE id = ? ON CONFLICT DO NOTHING",
                [
                    (space, embedding_hash, database.adapt_vector(vector), chunk_id)
                    for chunk_id, embedding_hash, vector in vectors
                ],
            )
            if space != Space.BRIDGE:
                database.execute_many(
                    "DELETE FROM vectors WHERE chunk = ? AND space = ?",
                    [(vector.chunk_id, get_placeholder_space(space)) for vector in vectors],
                )

    def _query_chunk_ids(self, _generation: str, space: Space) -> NDArray[np.int64]:
        """Find the chunks without a vector. `_generation` is only part of the cache key."""
        if space != Space.BRIDGE:
            return np.sort(self._select_chunk_ids(get_placeholder_space(space)))
        english_spaces = (Space.ENGLISH, get_placeholder_space(Space.ENGLISH))
        english_ids = np.concatenate(list(map(self._select_chunk_ids, english_spaces)))
        return np.setdiff1d(english_ids, self._select_chunk_ids(Space.BRIDGE))

    def _select_chunk_ids(self, space: int) -> NDArray[np.int64]:
        aggregate = self._database.concat_aggregate.format("chunk")
        sql = f"SELECT {aggregate} FROM vectors WHERE space = ?"
        return parse_chunk_ids(self._database.fetch_value(sql, space))
