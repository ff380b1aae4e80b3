"""Combine rankings by reciprocal rank fusion."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from gatekeeper.chunking.chunk import Chunk

ChunkId = TypeVar("ChunkId", int, tuple[str, int])
# The constant k in the reciprocal rank fusion score 1 / (k + rank).
_RRF_K = 20


def fuse_rankings(rankings: Sequence[Sequence[ChunkId]]) -> list[ChunkId]:
    """Combine `rankings` of chunk ids by reciprocal rank fusion, and return the ids best first."""
    scores: defaultdict[ChunkId, float] = defaultdict(float)
    for ranking in rankings:
        for rank, chunk_id in enumerate(ranking):
            scores[chunk_id] += 1 / (_RRF_K + rank)
    return sorted(scores, key=lambda chunk_id: -scores[chunk_id])


def fuse_chunks(first: Sequence[Chunk], second: Sequence[Chunk]) -> list[Chunk]:
    """Fuse two rankings of chunks. A chunk that is in both is taken from `first`."""
    chunks_by_key = {chunk.key: chunk for chunk in (*second, *first)}
    keys = fuse_rankings([[chunk.key for chunk in ranking] for ranking in (first, second)])
    return [chunks_by_key[key] for key in keys]
