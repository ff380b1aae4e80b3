"""The interface for dense search, and the binary encoding of stored vectors."""

from collections.abc import Sequence
from itertools import groupby
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from gatekeeper.inference.runtime import FloatArray
from gatekeeper.storage.records import ChunkIdSet

# As float16 this is a NaN, so no output of `pack_vector` starts with it.
_INT8_PREFIX = b"\xff\xff"
_INT8_MAX = 127


class VectorIndex(Protocol):
    """Nearest-neighbor search in one embedding space."""

    def search_nearest(
        self,
        query_vector: FloatArray,
        limit: int,
        allowed_ids: ChunkIdSet | None,
        *,
        use_faiss: bool = False,
    ) -> list[tuple[int, float]]:
        """Find the chunks that are most similar to a query.

        Args:
            query_vector: The query's unit-length embedding.
            limit: The maximum number of results.
            allowed_ids: The chunks to search, or None for all.
            use_faiss: Use FAISS instead of NumPy for an exact search in this process.

        Returns:
            `(chunk_id, cosine_similarity)` pairs, most similar first.
        """

    def update_approximate_index(self, *, purge: bool = False) -> None:
        """Build or extend the approximate index if needed. `purge` also erases removed vectors."""


def search_flat_index(
    chunk_ids: NDArray[np.int64], vectors: FloatArray, query_vector: FloatArray, limit: int
) -> list[tuple[int, float]]:
    """Search `vectors` exactly with FAISS, and return up to `limit` ids with their similarities."""
    import faiss

    index = faiss.IndexFlatIP(len(query_vector))
    index.add(vectors)
    [similarities], [rows] = index.search(query_vector[None], limit)
    is_hit = rows >= 0
    hits = zip(chunk_ids[rows[is_hit]].tolist(), similarities[is_hit].tolist(), strict=True)
    return sorted(hits, key=lambda hit: (-hit[1], hit[0]))


def pack_vector(vector: FloatArray) -> bytes:
    """Encode `vector` as little-endian float16."""
    return vector.astype("<f2").tobytes()


def quantize_vector(packed_vector: bytes) -> bytes:
    """Re-encode `packed_vector` as int8, unless it already is. Only its direction is kept."""
    if _is_quantized(packed_vector):
        return packed_vector
    vector = np.frombuffer(packed_vector, "<f2").astype(np.float32)
    vector *= _INT8_MAX / (np.abs(vector).max() or 1)
    return _INT8_PREFIX + np.rint(vector).astype(np.int8).tobytes()


def unpack_vectors(blobs: Sequence[bytes]) -> FloatArray:
    """Decode `blobs` from `pack_vector` or `quantize_vector` into one float32 row per blob."""
    return np.concatenate([_unpack_run(list(run)) for _, run in groupby(blobs, _is_quantized)])


def _is_quantized(blob: bytes) -> bool:
    return blob.startswith(_INT8_PREFIX)


def _unpack_run(blobs: Sequence[bytes]) -> FloatArray:
    """Decode `blobs` of one length and one encoding."""
    data = np.frombuffer(b"".join(blobs), np.int8).reshape(len(blobs), -1)
    if not _is_quantized(blobs[0]):
        return data.view("<f2").astype(np.float32)
    vectors = data[:, len(_INT8_PREFIX) :].astype(np.float32)
    vectors /= np.sqrt(np.einsum("nd,nd->n", vectors, vectors)).clip(min=1)[:, None]
    return vectors
