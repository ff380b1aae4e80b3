"""Rank chunks for the baseline "reranker with neighbouring chunks"."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gatekeeper.chunking.chunk import Chunk

MAX_NEIGHBOUR_DISTANCE = 4
"""The number of chunks on each side of a candidate that receive a share of its weight."""
_RANK_OFFSET = 3
_HYBRID_WEIGHT = 0.7
_DECAY_BY_DIRECTION = {1: 0.5, -1: 0.25}
_HEADING_DECAY = 0.3


def rank_with_neighbours(
    reranked: Sequence[Chunk], hybrid: Sequence[Chunk], neighbours: Iterable[Chunk]
) -> list[Chunk]:
    """Fuse two rankings, and propagate each candidate's weight to the adjacent chunks.

    Args:
        reranked: The candidates in the cross-encoder's order.
        hybrid: The same candidates in the order of the hybrid search.
        neighbours: The chunks within `MAX_NEIGHBOUR_DISTANCE` positions of a candidate.

    Returns:
        The candidates and their neighbours, by descending sum of received weights.
    """
    fused_scores = {chunk.key: 1 / (_RANK_OFFSET + rank) for rank, chunk in enumerate(reranked)}
    for rank, chunk in enumerate(hybrid):
        fused_scores[chunk.key] += _HYBRID_WEIGHT / (_RANK_OFFSET + rank)
    chunks_by_key = {chunk.key: chunk for chunk in (*neighbours, *reranked)}
    weights: defaultdict[tuple[str, int], float] = defaultdict(float)
    for rank, candidate in enumerate(sorted(reranked, key=lambda chunk: -fused_scores[chunk.key])):
        candidate_weight = 1 / (1 + rank)
        weights[candidate.key] += candidate_weight
        for direction, decay in _DECAY_BY_DIRECTION.items():
            previous, weight = candidate, candidate_weight
            for _ in range(MAX_NEIGHBOUR_DISTANCE):
                neighbour = chunks_by_key.get((previous.source, previous.position + direction))
                if neighbour is None:
                    break
                weight *= (
                    decay if neighbour.headings == previous.headings else decay * _HEADING_DECAY
                )
                weights[neighbour.key] += weight
                previous = neighbour
    return [chunks_by_key[key] for key in sorted(weights, key=lambda key: -weights[key])]
