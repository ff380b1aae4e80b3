"""`TextWindow`: the chunks around a position, from which a slice is cut to a token budget."""

from bisect import bisect, bisect_left
from collections.abc import Iterable
from functools import cache
from itertools import pairwise

from gatekeeper.chunking.masking import mask_chunk
from gatekeeper.chunking.region import Region
from gatekeeper.retrieval.reading.anchors import Anchor, Position
from gatekeeper.retrieval.reading.sources import StoredSource
from gatekeeper.text.sentences import split_span_by_tokens
from gatekeeper.text.tokens import count_tokens

# The text after a citation gets this many tokens for each token before it.
_FORWARD_RATIO = 1.5


class TextWindow:
    """Consecutive chunks, joined and optionally masked. Offsets refer to `chunk.text`.

    Attributes:
        region: The unmasked chunks.
        chunk: Their concatenation, masked if requested.
        secrets: For each sentence, the credentials that are masked in it.
        start: The first offset that a slice may include.
        end: The offset at which every slice ends, at the latest.
    """

    def __init__(
        self, source: StoredSource, scope: range, center: int, budget: int, *, mask: bool
    ) -> None:
        """Load more than `budget` tokens on each side of a chunk.

        Args:
            source: The document.
            scope: The indexes of the chunks that a slice may include.
            center: The index of the chunk.
            budget: The maximum tokens of a slice with its lead.
            mask: Whether to mask credentials.
        """
        first = _find_last_index(source, range(center - 1, scope.start - 1, -1), budget, center)
        last = _find_last_index(source, range(center + 1, scope.stop), budget, center)
        # One more chunk on each side supplies the gap, and the labels of credentials.
        self._indexes = range(max(first - 1, 0), min(last + 2, len(source)))
        self._scope, self._budget = scope, budget
        self.region = region = Region(source.load_chunks(self._indexes))
        masked = mask_chunk(region.chunk) if mask else None
        self.chunk = chunk = masked.chunk if masked else region.chunk
        self.secrets = masked.secrets if masked else ()
        # A sentence is cut with its indentation, so consecutive slices omit and repeat nothing.
        self._cuts = [
            0,
            *(
                chunk.text.rfind("\n", previous.end, sentence.start) + 1 or sentence.start
                for previous, sentence in pairwise(chunk.sentences)
            ),
            len(chunk.text),
        ]
        self.start, self.end = self._get_chunk_cut(first), self._get_chunk_cut(last + 1)

    def get_sentence_index(self, offset: int) -> int:
        """Return the index of the sentence that contains `offset`, or precedes it."""
        return min(bisect(self._cuts, offset), len(self.chunk.sentences)) - 1

    def get_offset(self, position: Position) -> int:
        """Return the offset of `position`, which is limited to its sentence and the gaps."""
        index = self._get_index(position)
        sentence, *following = self.chunk.sentences[index : index + 2]
        limit = min(following[0].start, self.end) if following else self.end
        return min(max(sentence.start + position.offset, self._cuts[index]), limit)

    def get_position(self, offset: int) -> Position | None:
        """Return the position of `offset`; None at either end of the scope."""
        if (offset == self.start == self._get_chunk_cut(self._scope.start)) or (
            offset == self.end == self._get_chunk_cut(self._scope.stop)
        ):
            return None
        index = self.get_sentence_index(offset)
        member = self.region.member_indexes[index]
        return Position(
            self._indexes[member],
            index - self.region.member_starts[member],
            offset - self.chunk.sentences[index].start,
        )

    def get_span(self, anchor: Anchor) -> tuple[int, int]:
        """Return the offsets of `anchor`, extended to the whole of a sentence that is masked."""

        def get_bound(position: Position, *, is_end: bool) -> int:
            if position.chunk_index not in self._indexes:
                return self.end
            index = self._get_index(position)
            if self.chunk.get_sentence_text(index) == self.region.texts[index]:
                return self.get_offset(position)
            sentence = self.chunk.sentences[index]
            return sentence.end if is_end else sentence.start

        start = get_bound(anchor.start, is_end=False)
        return start, get_bound(anchor.end, is_end=True) if anchor.end else start

    def get_lead(self, offset: int) -> str:
        """Return the table header or other lines that the text at `offset` needs as context."""
        index = self.get_sentence_index(offset)
        lead = "\n".join(
            filter(None, [self.chunk.sentences[index].lead, self.region.fences[index]])
        )
        return lead if count_tokens(lead) <= self._budget // 2 else ""

    def fit_slice(self, span: tuple[int, int], *, backward: bool, forward: bool) -> tuple[int, int]:
        """Return the offsets of as much text as fits the budget, with its lead.

        Args:
            span: The offsets to include first. For one direction, both are the starting point.
            backward: Whether to extend the slice before `span`.
            forward: Whether to extend it after `span`.
        """
        text, budget = self.chunk.text, self._budget
        cuts = self._list_cuts(() if backward and forward else span)
        count_lead = cache(lambda index: count_tokens(self.get_lead(cuts[index])))
        first = last = bisect(cuts, span[0]) - 1
        span_last = max(bisect_left(cuts, span[1]), first + forward)
        before_tokens = after_tokens = 0
        steps: list[tuple[int, int]] = []
        while True:
            backward, forward = backward and first > 0, forward and last + 1 < len(cuts)
            if forward and (
                not backward or last < span_last or after_tokens <= _FORWARD_RATIO * before_tokens
            ):
                added = count_tokens(text[cuts[last] : cuts[last + 1]])
                total = count_lead(first) + before_tokens + after_tokens + added
                if not (forward := total <= budget or not steps):
                    continue
                last, after_tokens = last + 1, after_tokens + added
            elif backward:
                added = count_tokens(text[cuts[first - 1] : cuts[first]])
                total = count_lead(first - 1) + before_tokens + after_tokens + added
                if not (backward := total <= budget or not steps):
                    continue
                first, before_tokens = first - 1, before_tokens + added
            else:
                break
            steps.append((first, last))
        # Joined texts rarely have more tokens than their parts.
        for first, last in reversed(steps):
            if count_lead(first) + count_tokens(text[cuts[first] : cuts[last]]) <= budget:
                break
        return cuts[first], cuts[last]

    def _list_cuts(self, extra_cuts: Iterable[int]) -> list[int]:
        """Return the offsets at which a slice may be cut: sentences, and parts of long ones."""
        text, max_tokens = self.chunk.text, self._budget // 2
        cuts = {cut for cut in (*self._cuts, *extra_cuts) if self.start <= cut <= self.end}
        for span in pairwise(sorted(cuts)):
            if count_tokens(text[span[0] : span[1]]) > max_tokens:
                parts = list(split_span_by_tokens(text, span, max_tokens // 2))
                cuts.update(start for start, _, _ in parts[1:])
        return sorted(cuts)

    def _get_index(self, position: Position) -> int:
        member = position.chunk_index - self._indexes.start
        return self.region.member_starts[member] + position.sentence_index

    def _get_chunk_cut(self, chunk_index: int) -> int:
        """Return the offset at which a chunk starts, or the nearest end of the window."""
        member = min(max(chunk_index - self._indexes.start, 0), len(self._indexes))
        return self._cuts[self.region.member_starts[member]]


def _find_last_index(source: StoredSource, indexes: range, budget: int, default: int) -> int:
    """Return the first of `indexes` at which the chunks exceed `budget` tokens, or the last."""
    index = default
    for index in indexes:
        if (budget := budget - source[index].tokens) < 0:
            break
    return index
