"""Find a section of a document by its heading."""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.retrieval.reading.result import OutlineEntry
from gatekeeper.text.tokens import count_tokens

HEADING_SEPARATOR = " > "
_SECTION_NUMBER = re.compile(r"\W*(?:[^\W\d]+ )?\d+(?:\.\d+)*")


class Section(NamedTuple):
    """A heading with its text and its subsections."""

    headings: tuple[str, ...]
    """The enclosing headings, outermost first, and then its own."""
    location: str
    """The location of its heading, or else of its first sentence."""
    chunk_indexes: range


def list_sections(chunks: Iterable[Chunk], mask_text: Callable[[str], str]) -> list[Section]:
    """Return the sections of `chunks` in document order, with `mask_text` applied to labels."""
    sections: list[Section] = []
    open_indexes: list[int] = []  # The sections that contain the previous chunk, by depth.
    previous: tuple[str, ...] = ()
    for index, chunk in enumerate(chunks):
        while chunk.headings[: len(open_indexes)] != previous[: len(open_indexes)]:
            open_indexes.pop()
        for depth in range(len(open_indexes), len(chunk.headings)):
            headings = tuple(map(mask_text, chunk.headings[: depth + 1]))
            location = mask_text(_locate_heading(chunk, chunk.headings[depth]))
            open_indexes.append(len(sections))
            sections.append(Section(headings, location, range(index, index)))
        for item in open_indexes:
            start = sections[item].chunk_indexes.start
            sections[item] = sections[item]._replace(chunk_indexes=range(start, index + 1))
        previous = chunk.headings
    return sections


def match_sections(sections: Sequence[Section], heading: str) -> list[Section]:
    """Return the sections that `heading` names, alone or after its parents: "Linux > Setup".

    Without an exact match, case and punctuation are ignored. Without any, `heading` may be only
    the number of a section, or only the words after that number.
    """
    for normalize in (str.strip, _join_words):
        expected = normalize(heading)
        if matches := [
            section
            for section in sections
            if any(
                normalize(HEADING_SEPARATOR.join(section.headings[depth:])) == expected
                for depth in range(len(section.headings))
            )
        ]:
            return matches
    return [
        section
        for section in sections
        if expected and expected in _split_section_number(section.headings[-1])
    ]


def build_outline(sections: Sequence[Section], heading: str, budget: int) -> list[OutlineEntry]:
    """Return the `sections` most similar to `heading` that fit `budget` tokens, in their order."""
    matcher = SequenceMatcher(b=_join_words(heading))

    def compute_similarity(index: int) -> float:
        matcher.set_seq1(_join_words(sections[index].headings[-1]))
        return matcher.ratio()

    entries = {}
    for index in sorted(range(len(sections)), key=compute_similarity, reverse=True):
        headings, location, _ = sections[index]
        entry = OutlineEntry(HEADING_SEPARATOR.join(headings), location)
        if (budget := budget - count_tokens(f"{entry}\n")) < 0:
            break
        entries[index] = entry
    return [entries[index] for index in sorted(entries)]


def _locate_heading(chunk: Chunk, heading: str) -> str:
    words = _join_words(heading)
    matches = (
        sentence
        for index, sentence in enumerate(chunk.sentences)
        if sentence.is_heading and _join_words(chunk.get_sentence_text(index)) == words
    )
    sentence = next(matches, chunk.sentences[0])
    return chunk.locate_span(sentence.start, sentence.end)


def _join_words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _split_section_number(heading: str) -> list[str]:
    """Return the normalized parts of "Section 7.2: Notice": "section 7 2", "7 2" and "notice"."""
    if not (match := _SECTION_NUMBER.match(heading)):
        return []
    number = re.sub(r"^\D+", "", match[0])
    return list(map(_join_words, (match[0], number, heading[match.end() :])))
