"""Render chosen sentences as the evidence text: a head of passages, then the best one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from gatekeeper.chunking.locations import OCR_MARK
from gatekeeper.chunking.masking import MaskedChunk, mask_chunk
from gatekeeper.chunking.region import Region
from gatekeeper.prompting.excerpt import Excerpt, escape_turn_markers
from gatekeeper.prompting.grouping import group_passages
from gatekeeper.prompting.labels import (
    abbreviate_name,
    build_source_names,
    choose_label_prefix,
    format_caption,
)
from gatekeeper.prompting.span_search import Mask
from gatekeeper.scoring.scorer import ScoredChunk
from gatekeeper.scoring.selection_types import ScoredRegion
from gatekeeper.text.masking import Masker
from gatekeeper.text.tokens import count_tokens

TAIL_CAPTION = "Best passage:"
_SHRUNK_TAIL_CAPTION = "Best passage, shortened:"
_LABEL_TOKENS = 4


@dataclass(frozen=True)
class PackedPassage:
    """An excerpt in the prompt, with the selected chunks that it shows."""

    label: str
    excerpt: Excerpt
    selected: Sequence[ScoredChunk]
    """Best first; never empty."""
    probabilities: Sequence[float]
    """For each sentence of the excerpt's region, the probability that the answer needs it."""
    offset: int
    """The index of the region's first sentence among the sentences of all regions."""
    extract_indexes: tuple[int, ...] = ()
    """The sentences of the excerpt that an extracted answer prints."""


@dataclass(frozen=True)
class PackedEvidence:
    """The evidence text of the prompt, and the passages that it contains."""

    text: str = ""
    passages: Sequence[PackedPassage] = ()
    """Best first."""
    tail_shrunk: bool = False
    omitted_share: float = 0.0
    """The expected share of the needed sentences that `text` does not show."""
    secrets: frozenset[str] = frozenset()
    """The credentials that are masked in `text`."""


class EvidenceRenderer:
    """Renders any choice of the sentences in `regions`, which are indexed as in `SpanSearch`.

    Args:
        regions: The selected chunks with their neighbours.
        candidates: Every scored chunk. Labels distinguish a source from all of theirs.
        with_tail: Whether the best passage goes last, under its own caption.
        mask: Whether to mask credentials.
    """

    def __init__(
        self,
        regions: Sequence[ScoredRegion],
        candidates: Sequence[ScoredChunk],
        *,
        with_tail: bool,
        mask: bool,
    ) -> None:
        self._regions, self._with_tail, self._mask = regions, with_tail, mask
        self._offsets = [0, *accumulate(len(scored.region.texts) for scored in regions)]
        self._selected = dict(entry for scored in regions for entry in scored.selected.values())
        chunks = [scored.region.chunk for scored in regions]
        self._names = build_source_names([*chunks, *(scored.chunk for scored in candidates)])
        self._prefix = choose_label_prefix(
            [member for scored in regions for member in scored.region.members]
        )
        self._masked: dict[int, MaskedChunk] = {}

    def count_label_tokens(self, region: Region) -> int:
        """Estimate the tokens of the caption line of a passage in `region`."""
        name, headings = self._names[region.chunk.source], region.chunk.headings
        return _LABEL_TOKENS + count_tokens(format_caption(name, region.chunk, headings))

    def _split_passages(self, shown: Mask) -> list[tuple[int, tuple[int, ...], list[int]]]:
        """Return each passage's region, sentences and chunk ranks, best passage first."""
        passages = [
            (region_index, *group)
            for region_index, (start, stop) in enumerate(pairwise(self._offsets))
            for group in group_passages(
                self._regions[region_index], np.flatnonzero(shown[start:stop]).tolist()
            )
        ]
        return sorted(passages, key=lambda passage: passage[2][0])

    def render(
        self, shown: Mask, unit: range, repeated_indexes: Sequence[int] = ()
    ) -> tuple[PackedEvidence, str]:
        """Return the evidence with the `shown` sentences, and the text of its head.

        The tail is captioned as shortened unless it has all of `unit`, the best fact's unit.
        The head also shows the tail's sentences at `repeated_indexes` of its region.
        """
        passages = []
        for number, (region_index, indexes, ranks) in enumerate(
            self._split_passages(shown), start=1
        ):
            scored = self._regions[region_index]
            if self._mask and region_index not in self._masked:
                self._masked[region_index] = mask_chunk(scored.region.chunk)
            selected = [self._selected[rank] for rank in ranks]
            paths = [scored.region.get_headings(index) for index in indexes]
            # Text of an enclosing section has no heading of its own to correct the label with.
            headings = selected[0].chunk.headings
            if headings not in paths or headings[: len(paths[0])] == paths[0]:
                headings = paths[0]
            excerpt = Excerpt(scored.region, indexes, headings, self._masked.get(region_index))
            label, offset = f"{self._prefix}{number}", self._offsets[region_index]
            passages.append(
                PackedPassage(label, excerpt, selected, scored.probabilities.tolist(), offset)
            )
        if not passages:
            return PackedEvidence(), ""
        masker = Masker({secret for passage in passages for secret in passage.excerpt.secrets})
        head = passages[self._with_tail :]
        if repeated_indexes:
            repeated_excerpt = replace(passages[0].excerpt, indexes=tuple(repeated_indexes))
            head.insert(0, replace(passages[0], excerpt=repeated_excerpt))
        head = _order_by_document(head)
        excerpts = [None, *(passage.excerpt for passage in head), None]
        head_text = "\n".join(
            self._render_passage(passage, previous, following, masker)
            for passage, previous, following in zip(head, excerpts, excerpts[2:], strict=False)
        )
        is_shrunk = self._with_tail and not shown[unit.start : unit.stop].all()
        tail_text = ""
        if self._with_tail:
            caption = _SHRUNK_TAIL_CAPTION if is_shrunk else TAIL_CAPTION
            tail_text = f"{caption}\n{self._render_passage(passages[0], None, None, masker)}"
        text = "\n\n".join(filter(None, (head_text, tail_text)))
        probabilities = np.concatenate([scored.probabilities for scored in self._regions])
        omitted = float(probabilities[~shown].sum() / (probabilities.sum() or 1))
        evidence = PackedEvidence(text, passages, is_shrunk, omitted, frozenset(masker.secrets))
        return evidence, head_text

    def _render_passage(
        self,
        passage: PackedPassage,
        previous: Excerpt | None,
        following: Excerpt | None,
        masker: Masker,
    ) -> str:
        excerpt = passage.excerpt
        chunk = excerpt.region.chunk
        name = abbreviate_name(self._names[chunk.source], excerpt, previous)
        headings = excerpt.caption_headings
        if self._mask:
            name, headings = masker.mask_text(name), tuple(map(masker.mask_text, headings))
        is_continued = following is not None and following.region.chunk.source == chunk.source
        caption = format_caption(name, chunk, headings)
        if any(OCR_MARK in chunk.sentences[index].location for index in excerpt.indexes):
            caption += OCR_MARK
        is_same_source = previous and previous.region.chunk.source == chunk.source
        header = previous.last_table_header if previous and is_same_source else ""
        body = excerpt.render_body(is_continued=is_continued, caption=caption, shown_header=header)
        return escape_turn_markers(f"[{passage.label}] {caption}\n{body}")


def _order_by_document(passages: Sequence[PackedPassage]) -> list[PackedPassage]:
    """Group `passages` by document, the best document first, each in document order."""
    sources = dict.fromkeys(passage.excerpt.chunk.source for passage in passages)
    ranks = {source: rank for rank, source in enumerate(sources)}
    return sorted(
        passages, key=lambda item: (ranks[item.excerpt.chunk.source], item.excerpt.chunk.position)
    )
