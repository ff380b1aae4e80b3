"""Prepare the texts that the report shows for one record: masked, shortened and highlighted."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, islice

from gatekeeper.chunking.masking import mask_chunk
from gatekeeper.evaluation.evidence_locator import Occurrence
from gatekeeper.evaluation.questions import Question, find_number_spans, normalize_text
from gatekeeper.evaluation.records import Transcript
from gatekeeper.text.masking import MASK, Masker

Span = tuple[int, int]

MAX_FULL_CONTEXT_CHARS = 4000
"""Of a longer full context, a transcript has only the text around the evidence."""
_MAX_HIGHLIGHTS_PER_STRING = 5
_MAX_MASKED_OCCURRENCES = 3
_BLOCK_CHARS = 256
_OMISSION_MARKER = "\n\n[{:,} characters are omitted from this report]\n\n"


class _SearchableText:
    """Maps matches in the normalized form of `text` back to offsets in `text`."""

    def __init__(self, text: str, secrets: Iterable[str] = ()) -> None:
        self.text, self.secrets = text, frozenset(secrets)
        starts = range(0, len(text), _BLOCK_CHARS)
        blocks = [normalize_text(text[start : start + _BLOCK_CHARS]) for start in starts]
        self._normalized_text = "".join(blocks)
        self._block_offsets = [0, *accumulate(map(len, blocks))]

    def find_spans(self, evidence: str) -> Iterator[Span]:
        """Yield the start and end of each match of `evidence`, ignoring case and punctuation."""
        normalized, end = normalize_text(evidence), 0
        while normalized and (start := self._normalized_text.find(normalized, end)) >= 0:
            end = start + len(normalized)
            yield self._convert_offset(start), self._convert_offset(end - 1) + 1

    def _convert_offset(self, normalized_offset: int) -> int:
        block_index = bisect_right(self._block_offsets, normalized_offset) - 1
        start = block_index * _BLOCK_CHARS
        return start + bisect_right(
            range(start + 1, start + _BLOCK_CHARS),
            normalized_offset - self._block_offsets[block_index],
            key=lambda end: len(normalize_text(self.text[start:end])),
        )


# Consecutive records often have the same text, and a full context is long.
@lru_cache(maxsize=8)
def _prepare_context(text: str, mask: bool) -> _SearchableText:
    masker = Masker()
    return _SearchableText(masker.mask_text(text) if mask else text, masker.secrets)


class TranscriptBuilder:
    """Builds the transcripts of one question.

    Args:
        question: The question.
        occurrences_by_group: The matches of each evidence group in the corpus. Their chunks
            identify the credentials that the evidence and the answers repeat without a label.
        mask: Whether to mask credentials.
    """

    def __init__(
        self,
        question: Question,
        occurrences_by_group: Sequence[Sequence[Occurrence]],
        *,
        mask: bool,
    ) -> None:
        self._question, self._mask, self._masker = question, mask, Masker()
        for occurrences in occurrences_by_group if mask else ():
            for part in chain.from_iterable(occurrences[:_MAX_MASKED_OCCURRENCES]):
                self._masker.secrets.update(*mask_chunk(part.chunk).secrets)
        self._history = [
            f"{message['role']}: {self.mask_text(message['content'])}"
            for message in question.history
        ]
        self._question_text = self.mask_text(question.question)
        self._evidence = [list(map(self._mask_answer, group)) for group in question.evidence]
        self._answers = list(map(self._mask_answer, question.answers))

    def mask_text(self, text: str, lead: str = "") -> str:
        """Return `text` with its credentials masked, if masking is on. `lead` may label one."""
        return self._masker.mask_text(text, lead=lead) if self._mask else text

    def build_transcript(
        self, context_text: str, answer: str | None, *, is_full_context: bool
    ) -> Transcript:
        """Return the transcript for `context_text` and the model's `answer`, if there is one."""
        context = _prepare_context(context_text, self._mask)
        text, highlights = context.text, self._find_highlights(context)
        if is_full_context and len(text) > MAX_FULL_CONTEXT_CHARS:
            text, highlights = _shorten_text(text, highlights)
        if answer:
            self._masker.secrets |= context.secrets
        return Transcript(
            history=self._history,
            question=self._question_text,
            expected_answers=self._answers,
            expected_evidence=self._evidence,
            context=text,
            highlights=[list(span) for span in highlights],
            answer=answer and self._mask_answer(answer),
        )

    def _mask_answer(self, text: str) -> str:
        if self._mask and text in self._masker.secrets:
            return MASK
        return self.mask_text(text, self._question_text)

    def _find_highlights(self, context: _SearchableText) -> list[Span]:
        spans: list[Span] = []
        # The evidence and the context are masked separately, so either form may match.
        for evidence in set(chain(*self._question.evidence, *self._evidence)):
            matches = (
                find_number_spans(evidence, context.text)
                if self._question.is_count_value(evidence)
                else context.find_spans(evidence)
            )
            spans += islice(matches, _MAX_HIGHLIGHTS_PER_STRING)
        return _merge_spans(spans)


def _merge_spans(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _shorten_text(text: str, highlights: list[Span]) -> tuple[str, list[Span]]:
    """Keep `highlights`, or the start of `text`, with `MAX_FULL_CONTEXT_CHARS` around them."""
    margin = MAX_FULL_CONTEXT_CHARS // (2 * len(highlights) or 1)
    windows = _merge_spans(
        (max(0, start - margin), min(len(text), end + margin))
        for start, end in highlights or [(0, 0)]
    )
    shortened, moved_highlights, previous_end = "", [], 0
    for window_start, window_end in [*windows, (len(text), len(text))]:
        if window_start > previous_end:
            shortened += _OMISSION_MARKER.format(window_start - previous_end)
        shift = len(shortened) - window_start
        moved_highlights += [
            (start + shift, end + shift)
            for start, end in highlights
            if window_start <= start < window_end
        ]
        shortened, previous_end = shortened + text[window_start:window_end], window_end
    return shortened, moved_highlights
