"""Find the chunks that contain a labelled evidence string."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.evaluation.questions import normalize_text


class EvidencePart(NamedTuple):
    """The part of an evidence string that is in one chunk."""

    chunk: Chunk
    normalized_text: str


Occurrence = list[EvidencePart]
"""One match of an evidence string. It has several parts if it crosses a chunk boundary."""


class _SourceText:
    """The normalized text of the consecutive `chunks` of one source, after its title."""

    def __init__(self, chunks: list[Chunk]) -> None:
        texts = [normalize_text(chunk.text) for chunk in chunks]
        texts[0] = normalize_text(chunks[0].title) + texts[0]
        self._chunks = chunks
        self._text = "".join(texts)
        self._offsets = [0, *accumulate(map(len, texts))]

    def find_occurrences(self, normalized_text: str) -> Iterator[Occurrence]:
        """Yield the first match of `normalized_text` that starts in each chunk."""
        offsets, start = self._offsets, 0
        while (start := self._text.find(normalized_text, start)) >= 0:
            end = start + len(normalized_text)
            indexes = range(bisect_right(offsets, start) - 1, bisect_left(offsets, end))
            yield [
                EvidencePart(
                    self._chunks[index],
                    self._text[max(start, offsets[index]) : min(end, offsets[index + 1])],
                )
                for index in indexes
            ]
            start = offsets[indexes.start + 1]


class EvidenceLocator:
    """Searches `chunks_by_document` with the normalization that evidence recall uses."""

    def __init__(self, chunks_by_document: Mapping[str, Sequence[Chunk]]) -> None:
        self._sources_by_document = {
            document_id: [
                _SourceText(list(source_chunks))
                for _, source_chunks in groupby(chunks, key=lambda chunk: chunk.source)
            ]
            for document_id, chunks in chunks_by_document.items()
        }

    def find_occurrences(self, texts: Sequence[str], document_id: str | None) -> list[Occurrence]:
        """Return the matches of any of `texts` in `document_id`, or in all documents for None."""
        normalized_texts = list(filter(None, map(normalize_text, texts)))
        return [
            occurrence
            for searched_id, sources in self._sources_by_document.items()
            if document_id in (None, searched_id)
            for source in sources
            for text in normalized_texts
            for occurrence in source.find_occurrences(text)
        ]
