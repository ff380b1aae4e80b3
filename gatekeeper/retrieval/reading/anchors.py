"""Find the text of a citation in a document, by its offsets, its location or its quote."""

import re
from bisect import bisect, bisect_left
from itertools import accumulate
from math import inf
from typing import NamedTuple

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.locations import get_range_start
from gatekeeper.chunking.masking import mask_chunk
from gatekeeper.chunking.region import join_chunks
from gatekeeper.results import GAP_MARKER
from gatekeeper.retrieval.reading.sources import StoredSource
from gatekeeper.text.masking import MASK

_MAX_QUOTE_CHARS = 4000
_MARKER = re.compile(f"{re.escape(GAP_MARKER)}|{re.escape(MASK)}")
_LINE_LOCATION = re.compile(r"line (\d{1,12})")


class Position(NamedTuple):
    """A character offset, relative to the start of a sentence. Masking keeps sentence indexes."""

    chunk_index: int
    sentence_index: int = 0
    offset: int = 0


class Anchor(NamedTuple):
    """The text to read around. `end` is None if only its start is known."""

    start: Position
    end: Position | None = None


def find_offsets(source: StoredSource, start: int, end: int | None) -> Anchor | None:
    """Return the anchor at the document offsets `start` and `end`, or None if there is none."""

    def find_known_span(first_index: int) -> tuple[int, float, float]:
        """Return the index and offsets of the first chunk from `first_index` that has offsets."""
        for index in range(first_index, len(source)):
            if (origin := source[index].start) is not None:
                return index, origin, origin + len(source[index].text)
        return len(source), inf, inf

    def find_position(offset: int) -> tuple[int, Position | None]:
        """Return the first chunk that may contain `offset`, and its position if that is known."""
        first = bisect(range(len(source)), float(offset), key=lambda item: find_known_span(item)[2])
        index, origin, _ = find_known_span(first)
        if offset < origin:  # It is between two chunks, or in a chunk without offsets.
            return first, None
        return index, _get_position(source[index], index, offset - int(origin))

    chunk_index, position = find_position(start)
    if position is None:
        is_inside = find_known_span(chunk_index)[0] < len(source)
        return Anchor(Position(chunk_index)) if is_inside else None
    last = find_position(end - 1)[1] if end and end > start else None
    return Anchor(position, last._replace(offset=last.offset + 1) if last else None)


def find_location(source: StoredSource, location: str) -> Anchor | None:
    """Return the anchor at the start of `location`, such as "lines 3-5" or "page 2", or None."""
    line_match = _LINE_LOCATION.fullmatch(get_range_start(location))
    if line_match and not source[0].sentences[0].location:
        return _find_line(source, int(line_match[1]))
    for normalize in (str.strip, get_range_start):
        expected = f"{normalize(location)}, "
        for chunk_index, chunk in enumerate(source):
            for index, sentence in enumerate(chunk.sentences):
                actual = sentence.location or chunk.locate_span(sentence.start, sentence.end)
                if f"{normalize(actual)}, ".startswith(expected):
                    return Anchor(Position(chunk_index, index))
    return None


def find_quote(source: StoredSource, quote: str, origin: Position, *, mask: bool) -> Anchor | None:
    """Return the anchor at an occurrence of `quote`, or None if there is none.

    Args:
        source: The document.
        quote: The text. Without an exact match, case, spacing and punctuation are ignored. If it
            has gap or mask markers, its longest part is used.
        origin: The sentence at which the search starts, before it wraps around.
        mask: Never match a credential, since a match would confirm a guess at it.
    """
    quote = max(_MARKER.split(quote), key=len).strip()[:_MAX_QUOTE_CHARS]
    if not (words := re.findall(r"\w+", quote)):
        return None
    texts = source.reader.read_texts()
    text, starts = "\n".join(texts), [0, *accumulate(len(item) + 1 for item in texts)]
    sentence = source[origin.chunk_index].sentences[origin.sentence_index]
    for pattern in (re.compile(re.escape(quote)), re.compile(r"\W+".join(words), re.IGNORECASE)):
        for offset in dict.fromkeys((starts[origin.chunk_index] + sentence.start, 0)):
            while match := pattern.search(text, offset):
                first = bisect(starts, match.start()) - 1
                last = bisect_left(starts, match.end()) - 1
                chunks = source.load_chunks(range(first, last + 1))
                if not mask or pattern.search(mask_chunk(join_chunks(chunks)).chunk.text):
                    return Anchor(
                        _get_position(chunks[0], first, match.start() - starts[first]),
                        _get_position(chunks[-1], last, match.end() - starts[last]),
                    )
                offset = starts[first + 1]
    return None


def get_anchor_text(source: StoredSource, anchor: Anchor) -> str:
    """Return the unmasked text from the start of `anchor` to its end."""
    start, end = anchor.start, anchor.end or anchor.start
    chunks = source.load_chunks(range(start.chunk_index, end.chunk_index + 1))
    text = join_chunks(chunks).text
    start_offset = chunks[0].sentences[start.sentence_index].start + start.offset
    end_offset = chunks[-1].sentences[end.sentence_index].start + end.offset
    return text[start_offset : len(text) - len(chunks[-1].text) + end_offset]


def _find_line(source: StoredSource, line_number: int) -> Anchor | None:
    """Return the anchor at the first sentence that ends on or after `line_number`."""

    def get_line_number(chunk: Chunk, offset: int | None = None) -> int:
        return chunk.first_line + chunk.text.count("\n", 0, offset)

    indexes = range(len(source))
    chunk_index = bisect_left(indexes, line_number, key=lambda item: get_line_number(source[item]))
    if chunk_index == len(source):
        return None
    chunk = source[chunk_index]
    line_numbers = [get_line_number(chunk, sentence.end) for sentence in chunk.sentences]
    return Anchor(Position(chunk_index, bisect_left(line_numbers, line_number)))


def _get_position(chunk: Chunk, chunk_index: int, offset: int) -> Position:
    index = bisect(chunk.sentences, offset, key=lambda sentence: sentence.start) - 1
    return Position(chunk_index, index, offset - chunk.sentences[index].start)
