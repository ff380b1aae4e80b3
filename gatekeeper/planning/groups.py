"""Groups of evidence that each get a share of the token budget."""

from collections.abc import Mapping, Sequence
from itertools import chain, pairwise, zip_longest
from typing import NamedTuple

import numpy as np

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.region import build_regions
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.scoring.scorer import Fact, ScoredChunk
from gatekeeper.scoring.selection_types import BudgetShare, ScoredRegion

_ChunkKey = tuple[str, int]


class EvidenceGroup(NamedTuple):
    """The evidence for one side of a comparison, or for a summary."""

    selected: Sequence[ScoredChunk]
    """Best first."""
    sentences: Mapping[_ChunkKey, tuple[Chunk, FloatArray]]
    """The selected chunks and their neighbours, with the probability of each sentence."""
    share: float = 1.0
    """Its part of the budget, relative to the other groups. At 0, it fills what they leave."""


class EvidencePlan(NamedTuple):
    """The groups to show in addition to the evidence of a lookup."""

    groups: Sequence[EvidenceGroup]
    is_confident: bool
    """Whether they answer the question even if the lookup has low confidence."""
    lookup_share: float = 0.0
    """The `EvidenceGroup.share` of the lookup's evidence."""
    lookup_weight: float = 1.0
    """The factor for the probabilities of the lookup's sentences. At 0, they are omitted."""


def convert_regions(regions: Sequence[ScoredRegion], weight: float = 1.0) -> EvidenceGroup:
    """Return `regions` as a group, with their probabilities multiplied by `weight`."""
    ranked = dict(entry for scored in regions for entry in scored.selected.values())
    sentences = {
        member.key: (member, weight * probabilities[start:stop])
        for region, probabilities, _ in regions
        for member, (start, stop) in zip(
            region.members, pairwise(region.member_starts), strict=True
        )
    }
    return EvidenceGroup([ranked[rank] for rank in sorted(ranked)], sentences)


def build_group(
    sentences: Sequence[tuple[Chunk, int, float]], judge: str, score: float
) -> EvidenceGroup:
    """Build a group from sentences that were chosen without the scorer.

    Args:
        sentences: Triples of a chunk, a sentence index and its probability, best first.
        judge: The `Candidate.judge` of the chunks.
        score: The score of the chunks.
    """
    entries: dict[_ChunkKey, tuple[Chunk, FloatArray]] = {}
    facts: dict[_ChunkKey, list[Fact]] = {}
    for chunk, index, probability in sentences:
        if chunk.key not in entries:
            entries[chunk.key] = chunk, np.zeros(len(chunk.sentences), np.float32)
        entries[chunk.key][1][index] = probability
        facts.setdefault(chunk.key, []).append(Fact(index, probability))
    selected = [
        ScoredChunk(entries[key][0], score, tuple(facts[key]), judge, is_read=False)
        for key in facts
    ]
    return EvidenceGroup(selected, entries)


def merge_groups(
    groups: Sequence[EvidenceGroup],
) -> tuple[list[ScoredChunk], list[ScoredRegion], list[BudgetShare]]:
    """Merge `groups`, which may overlap, into the inputs of `pack_evidence`.

    Returns:
        The selected chunks, taken from the groups in turn; their regions, in which a sentence has
        its highest probability in any group; and the share of each group that has one.
    """
    ranked: dict[_ChunkKey, tuple[int, ScoredChunk]] = {}
    for scored in filter(None, chain(*zip_longest(*(group.selected for group in groups)))):
        ranked.setdefault(scored.chunk.key, (len(ranked), scored))
    chunks = {key: chunk for group in groups for key, (chunk, _) in group.sentences.items()}
    regions, matrices = [], []
    for region in build_regions(chunks.values()):
        region.is_truncated = True
        matrix = np.zeros((len(groups), len(region.texts)), np.float32)
        selected = {}
        for index, member in enumerate(region.members):
            start, stop = region.member_starts[index : index + 2]
            for row, group in zip(matrix, groups, strict=True):
                if member.key in group.sentences:
                    row[start:stop] = group.sentences[member.key][1]
            if member.key in ranked:
                selected[index] = ranked[member.key]
        regions.append(ScoredRegion(region, matrix.max(axis=0), selected))
        matrices.append(matrix)
    shares = [
        BudgetShare(row, group.share)
        for row, group in zip(np.hstack(matrices), groups, strict=True)
        if group.share and group.selected
    ]
    return [scored for _, scored in ranked.values()], regions, shares
