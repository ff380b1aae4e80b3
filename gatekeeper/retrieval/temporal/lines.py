"""Address the lines of chunks, and turn chosen lines into scored chunks."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.scoring.scorer import Fact, ScoredChunk

_EXACT_SCORE = 0.99
# A cheap approximation of the date parser, which other questions must not load.
_RECORD_TIMESTAMP_PATTERN = re.compile(
    r"\d(?:\d\d\d[-/.年]\d\d?[-/.月]\d|:\d\d:\d\d|/\d\d?/\d\d|[-.]\d\d?[-.][12]\d\d\d"
    r"|\.?[ /-][^\W\d]{3,10}[ /-][12]\d\d\d|, [12]\d\d\d|\d:\d\d)"
)
# Outside tables and JSON, the timestamp of a record ends within this many characters.
_MAX_TIMESTAMP_OFFSET = 80


class Line(NamedTuple):
    """A reference to a sentence, log line or table row."""

    chunk: Chunk
    sentence_index: int

    @property
    def text(self) -> str:
        """The verbatim text."""
        return self.chunk.get_sentence_text(self.sentence_index)

    @property
    def is_heading(self) -> bool:
        """Whether the line is a heading."""
        return self.chunk.sentences[self.sentence_index].is_heading

    @property
    def terms(self) -> frozenset[str]:
        """The search terms of the text."""
        return self.chunk.sentence_terms[self.sentence_index]


def is_dated_records(text: str, min_count: int = 2) -> bool:
    """Return whether at least `min_count` and half of the lines of `text` are dated records."""
    lines = text.splitlines()
    record_count = sum(
        bool(
            _RECORD_TIMESTAMP_PATTERN.search(
                line if line.startswith(("|", "{")) else line[:_MAX_TIMESTAMP_OFFSET]
            )
        )
        for line in lines
    )
    return record_count >= max(min_count, len(lines) / 2)


def list_lines(chunks: Iterable[Chunk]) -> list[Line]:
    """Return the lines of `chunks`, in order."""
    return [Line(chunk, index) for chunk in chunks for index in range(len(chunk.sentences))]


def group_by_source(chunks: Iterable[Chunk]) -> dict[str, list[Chunk]]:
    """Return `chunks` by `Chunk.source`, in the order of first occurrence."""
    groups: dict[str, list[Chunk]] = {}
    for chunk in chunks:
        groups.setdefault(chunk.source, []).append(chunk)
    return groups


def score_term_overlap(lines: Sequence[Line], terms: Set[str]) -> list[float]:
    """Return, for each of `lines`, the summed inverse frequency of the `terms` that it has."""
    shared_terms = [line.terms & terms for line in lines]
    counts = Counter(term for shared in shared_terms for term in shared)
    return [
        math.fsum(math.log(len(lines) / counts[term]) for term in shared) for shared in shared_terms
    ]


def build_exact_chunks(
    weighted_lines: Iterable[tuple[Line, float]], judge: str
) -> list[ScoredChunk]:
    """Return one chunk for the lines of each, in the order of first occurrence.

    Args:
        weighted_lines: Each line with the probability that the answer needs it.
        judge: The value of `Candidate.judge`.
    """
    groups: dict[tuple[str, int], tuple[Chunk, dict[int, Fact]]] = {}
    for (chunk, index), weight in weighted_lines:
        _, facts = groups.setdefault(chunk.key, (chunk, {}))
        facts.setdefault(index, Fact(index, weight, is_list_match=True))
    return [
        ScoredChunk(chunk, _EXACT_SCORE, tuple(facts.values()), judge, is_exact=True, is_read=False)
        for chunk, facts in groups.values()
    ]
