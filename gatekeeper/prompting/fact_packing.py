"""Pack the evidence without passage expansion: facts in the head, the best chunk in the tail."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from gatekeeper.chunking.region import Region
from gatekeeper.prompting.rendering import EvidenceRenderer, PackedEvidence
from gatekeeper.scoring.scorer import ScoredChunk
from gatekeeper.scoring.selection_types import ScoredRegion
from gatekeeper.settings import Settings
from gatekeeper.text.tokens import count_tokens


def pack_facts(
    selected: Sequence[ScoredChunk],
    candidates: Sequence[ScoredChunk],
    settings: Settings,
    *,
    mask: bool,
) -> PackedEvidence:
    """Render the facts of every selected chunk, followed by the whole best chunk.

    To fit a limit, it first omits the head's copy of the best chunk's facts, then the facts of
    the other chunks from the lowest rank up, and then the end of the best chunk.

    Args:
        selected: The selected chunks, best first. Each becomes one passage.
        candidates: Every scored chunk. Labels distinguish a source from all of theirs.
        settings: Supplies `budget`, `head_tokens` and `tail`.
        mask: Whether to mask credentials.

    Returns:
        The evidence, which is empty if no fact fits.
    """
    if not selected:
        return PackedEvidence()
    regions = [_build_region(rank, scored) for rank, scored in enumerate(selected)]
    renderer = EvidenceRenderer(regions, candidates, with_tail=settings.tail, mask=mask)
    offsets = [0, *accumulate(len(scored.chunk.sentences) for scored in selected)]
    best_chunk = range(offsets[1] if settings.tail else 0)
    best_facts, *other_facts = map(_list_fact_spans, selected, offsets)
    spans = [
        *best_facts,
        *([index] for index in best_chunk),
        *(span for facts in other_facts for span in facts),
    ]

    def render_spans(count: int) -> tuple[PackedEvidence, str]:
        """Render the first `count` spans. Each further count repeats one fact in the head."""
        shown = np.zeros(offsets[-1], bool)
        shown[_collect_indexes(spans[:count])] = True
        repeated_indexes = _collect_indexes(best_facts[: max(0, count - len(spans))])
        return renderer.render(shown, best_chunk, repeated_indexes)

    def exceeds_limit(count: int) -> bool:
        evidence, head_text = render_spans(count)
        return count_tokens(head_text) > settings.head_tokens or count_tokens(evidence.text) > (
            settings.budget or math.inf
        )

    count = len(spans) + len(best_facts) * settings.tail
    if exceeds_limit(count):
        count = bisect_left(range(count), True, key=exceeds_limit) - 1
    evidence, _ = render_spans(count)
    # An extracted answer prints the facts, or the whole best chunk if it has none.
    passages = [
        replace(
            passage,
            extract_indexes=tuple(
                index for index in passage.excerpt.indexes if passage.probabilities[index]
            )
            or passage.excerpt.indexes,
        )
        for passage in evidence.passages
    ]
    return replace(evidence, passages=passages)


def _build_region(rank: int, scored: ScoredChunk) -> ScoredRegion:
    """Return a region of the one chunk, in which only the facts are needed."""
    probabilities = np.zeros(len(scored.chunk.sentences), np.float32)
    probabilities[_collect_indexes(_list_fact_spans(scored, 0))] = 1
    return ScoredRegion(Region([scored.chunk]), probabilities, {0: (rank, scored)})


def _list_fact_spans(scored: ScoredChunk, offset: int) -> list[list[int]]:
    """Return the sentence indexes of each fact with its stanza or exception, plus `offset`."""
    ranges = scored.chunk.fact_ranges
    return [[offset + index for index in ranges[fact.sentence_index]] for fact in scored.facts]


def _collect_indexes(spans: Iterable[Sequence[int]]) -> list[int]:
    return sorted({index for span in spans for index in span})
