"""Choose spans of sentences greedily, by their probability of being needed per token."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatekeeper.chunking.region import Region
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.scoring.selection_types import ScoredRegion
from gatekeeper.text.tokens import count_tokens

Mask = NDArray[np.bool_]
"""One flag for each sentence of all regions, in order."""

_GAP_MARKER_TOKENS = 3
_MAX_SPAN_SENTENCES = 40
# A code block up to this size is shown whole or not at all.
_MAX_ATOMIC_CODE_TOKENS = 200
# Spans begin and end at the densest sentences, which together hold this multiple of the limit.
_ENDPOINT_TOKEN_RATIO = 3
_DENSEST_SPAN_TOKENS = 100
_MIN_SPAN_TOKENS = 15
# A unit is completed if this share of its tokens has been chosen.
_MIN_COMPLETED_SHARE = 0.7


class Step(NamedTuple):
    """The sentences that one choice added, and their estimated cost."""

    indexes: NDArray[np.intp]
    tokens: float


class SpanSearch:
    """Indexes the sentences of all regions consecutively, and prices spans of them.

    Attributes:
        offsets: The index of each region's first sentence, then the sentence count.
        regions: For each sentence, the index of its region.
        sections: For each sentence, a number that changes at each heading or question line.
        is_question: For each sentence, whether it ends with a question mark.
        probabilities: For each sentence, the probability that the answer needs it.
        tokens: For each sentence, its token count with the gap before it.
    """

    def __init__(
        self, scored_regions: Sequence[ScoredRegion], count_label_tokens: Callable[[Region], int]
    ) -> None:
        regions = [scored.region for scored in scored_regions]
        sizes = [len(region.texts) for region in regions]
        sentences = [sentence for region in regions for sentence in region.chunk.sentences]
        self.offsets = [0, *accumulate(sizes)]
        self.probabilities = np.concatenate([scored.probabilities for scored in scored_regions])
        gaps = [gap for region in regions for gap in region.gaps]
        gap_tokens = {
            gap: count_tokens(gap) if gap.strip() else 0.5 * ("\n" in gap) for gap in gaps
        }
        self.tokens = np.array(
            [item.tokens + gap_tokens[gap] for item, gap in zip(sentences, gaps, strict=True)]
        )
        self.regions = np.repeat(np.arange(len(regions)), sizes)
        self._label_tokens = np.repeat(list(map(count_label_tokens, regions)), sizes)
        member_sizes = [len(member.sentences) for region in regions for member in region.members]
        self._members = np.repeat(np.arange(len(member_sizes)), member_sizes)
        headers = np.array(
            [(row.start, row.stop) for item in regions for row in item.table_headers]
        )
        self._header_starts, self._header_stops = headers.T + np.repeat(self.offsets[:-1], sizes)
        lead_keys = [
            (region, item.lead) for region, item in zip(self.regions, sentences, strict=True)
        ]
        lead_ids = {key: index for index, key in enumerate(dict.fromkeys(lead_keys))}
        self._leads = np.array([lead_ids[key] for key in lead_keys])
        self._lead_tokens = np.array([count_tokens(lead) for _, lead in lead_ids])[self._leads]
        self._lead_tokens[self._header_stops > self._header_starts] = 0
        self._unit_starts = np.flatnonzero(np.concatenate([item.starts_unit for item in regions]))
        self.is_question = np.concatenate([item.is_question for item in regions])
        self.sections = np.cumsum([flag for item in regions for flag in _find_section_starts(item)])
        cuts = np.flatnonzero([*(flag for item in regions for flag in _find_cuts(item)), True])
        atoms = np.searchsorted(cuts, np.arange(len(sentences)), side="right")
        self._atom_starts, self._atom_stops = cuts[atoms - 1], cuts[atoms]

    def get_atom(self, index: int) -> range:
        """Return the smallest span around the sentence at `index` that may be shown alone."""
        return range(self._atom_starts[index], self._atom_stops[index])

    def add_span(self, span: range, shown: Mask, max_tokens: float) -> Step | None:
        """Set `span` and its table header in `shown`, if that adds text within `max_tokens`."""
        if shown[span.start : span.stop].all():
            return None
        starts, stops = np.array([span.start]), np.array([span.stop])
        _, costs = self._price_spans(starts, stops, shown, self.probabilities)
        if costs[0] > max_tokens:
            return None
        return self._take_span(span.start, span.stop, shown, costs[0])

    def add_best_spans(
        self, values: FloatArray, shown: Mask, max_tokens: float, min_density: float
    ) -> list[Step]:
        """Set spans in `shown`, densest first.

        Args:
            values: The value of each sentence.
            shown: The sentences chosen so far.
            max_tokens: The limit on the estimated tokens that are added.
            min_density: The minimum value per token, counting labels, leads and gap markers.
        """
        starts, stops = self._list_spans(values * ~shown, max_tokens, min_density)
        steps = []
        while len(starts):
            gains, costs = self._price_spans(starts, stops, shown, values)
            densities = np.where(costs <= max_tokens, gains / np.maximum(costs, 1), 0)
            best = int(densities.argmax())
            if densities[best] < min_density:
                break
            steps.append(self._take_span(starts[best], stops[best], shown, costs[best]))
            max_tokens -= costs[best]
            is_open = (gains > 0) & ~(shown[starts] & shown[stops - 1])
            starts, stops = starts[is_open], stops[is_open]
        return steps

    def find_densest_span(self, values: FloatArray) -> tuple[int, float]:
        """Return the first sentence and the positive value per token of the densest span."""
        starts, stops = self._list_spans(values, _DENSEST_SPAN_TOKENS, 0)
        gains, costs = self._price_spans(starts, stops, np.zeros(len(values), bool), values)
        densities = gains / (costs - self._label_tokens[starts]).clip(_MIN_SPAN_TOKENS)
        return int(starts[densities.argmax()]), max(float(densities.max()), 1e-9)

    def find_incomplete_units(self, shown: Mask) -> list[range]:
        """Return the units of which `shown` has most of the tokens, but not all."""
        starts = self._unit_starts
        shown_tokens = np.add.reduceat(self.tokens * shown, starts)
        is_incomplete = np.logical_or.reduceat(~shown, starts)
        is_incomplete &= shown_tokens >= _MIN_COMPLETED_SHARE * np.add.reduceat(self.tokens, starts)
        stops = np.r_[starts[1:], len(shown)]
        return list(map(range, starts[is_incomplete], stops[is_incomplete]))

    def _list_spans(
        self, values: FloatArray, max_tokens: float, min_density: float
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the starts and stops of the spans whose first and last sentences are dense."""
        densities = values / self.tokens.clip(1)
        order = np.argsort(-densities, kind="stable")
        count = np.searchsorted(np.cumsum(self.tokens[order]), _ENDPOINT_TOKEN_RATIO * max_tokens)
        ends = np.sort(order[: count + _MAX_SPAN_SENTENCES])
        ends = ends[densities[ends] >= min_density]
        following = np.arange(len(ends))[:, None] + np.arange(_MAX_SPAN_SENTENCES)
        firsts, lasts = np.broadcast_arrays(ends[:, None], ends[following.clip(max=len(ends) - 1)])
        is_valid = (self.regions[firsts] == self.regions[lasts]) & (
            lasts - firsts < _MAX_SPAN_SENTENCES
        )
        base = len(values) + 1
        spans = np.unique(
            self._atom_starts[firsts[is_valid]] * base + self._atom_stops[lasts[is_valid]]
        )
        return spans // base, spans % base

    def _price_spans(
        self, starts: NDArray[np.intp], stops: NDArray[np.intp], shown: Mask, values: FloatArray
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the value and the estimated tokens that each span would add to `shown`."""

        def sum_new(weights: NDArray[np.floating]) -> NDArray[np.float64]:
            totals = np.concatenate([[0], np.cumsum(weights * ~shown, dtype=float)])
            header = totals[self._header_stops[starts]] - totals[self._header_starts[starts]]
            return np.asarray(totals[stops] - totals[starts] + header)

        # Padded by one at each end, so that entry i is about the sentence before i.
        padded = np.concatenate([[False], shown, [False]])
        regions = np.concatenate([[-1], self.regions, [-1]])
        joins_previous = padded[starts] & (regions[starts] == regions[starts + 1]) | shown[starts]
        joins_next = padded[stops + 1] & (regions[stops + 1] == regions[stops]) | shown[stops - 1]
        open_members = np.bincount(self._members, shown) > 0
        has_label = joins_previous | joins_next
        has_label |= open_members[self._members[starts]] | open_members[self._members[stops - 1]]
        has_lead = joins_previous | (np.bincount(self._leads, shown) > 0)[self._leads[starts]]
        overhead = (
            _GAP_MARKER_TOKENS * (1 - joins_previous.astype(int) - joins_next)
            + self._label_tokens[starts] * ~has_label
            + self._lead_tokens[starts] * ~has_lead
        )
        return sum_new(values), sum_new(self.tokens) + overhead

    def _take_span(self, start: int, stop: int, shown: Mask, tokens: float) -> Step:
        indexes = np.r_[self._header_starts[start] : self._header_stops[start], start:stop]
        indexes = indexes[~shown[indexes]]
        shown[indexes] = True
        return Step(indexes, tokens)


def _find_section_starts(region: Region) -> list[bool]:
    flags = zip(region.starts_block, region.chunk.sentences, region.is_question, strict=True)
    return [
        not index or (starts_block and (sentence.is_heading or is_question))
        for index, (starts_block, sentence, is_question) in enumerate(flags)
    ]


def _find_cuts(region: Region) -> list[bool]:
    """Flag the sentences before which a span may begin or end.

    A span does not separate an exception from its rule, a lead-in or question from the sentence
    after it, or the lines of a short stanza or code block.
    """
    sentences = region.chunk.sentences
    cuts = [True] + [
        sentence.is_heading or not (sentence.is_exception or region.is_lead_in(index))
        for index, sentence in enumerate(sentences[1:])
    ]
    for member, offset in zip(region.members, region.member_starts, strict=False):
        for span in set(member.fact_ranges):
            cuts[offset + span.start + 1 : offset + span.stop] = [False] * (len(span) - 1)
    for block in region.find_code_blocks():
        if sum(sentences[index].tokens for index in block) <= _MAX_ATOMIC_CODE_TOKENS:
            cuts[block.start + 1 : block.stop] = [False] * (len(block) - 1)
    return cuts
