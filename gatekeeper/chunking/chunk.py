"""`Chunk`, the unit of search and scoring, and the sentences that it consists of."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import PurePath
from typing import NamedTuple

from gatekeeper.chunking.locations import merge_locations
from gatekeeper.text.languages import ENGLISH, guess_language
from gatekeeper.text.stemming import extract_stems
from gatekeeper.text.terms import extract_terms, strip_markup

# File names join words without spaces: AcmeCorp_lease.txt.
_FILE_NAME_WORD_BOUNDARY = re.compile(r"_|(?<=[a-z]{3})(?=[A-Z][a-z])|\.(?=[a-z]{2,4}$)")
# Not topical, so left out of path terms: the id "passage 3", and "tenant" in a path tenant=acme.
_NUMBERED_PASSAGE = re.compile(r"passage \d+")
_FIELD_NAME = re.compile(r"\b\w+=")
_MAX_STANZA_TOKENS = 80
_MIN_LANGUAGE_SHARE = 0.2


class Sentence(NamedTuple):
    """A sentence, log line or table row within a chunk.

    The index stores these fields by position, so their order must not change.

    Attributes:
        start: The start offset in the chunk's text.
        end: The exclusive end offset.
        tokens: The token count.
        lead: Verbatim earlier text that the sentence needs as context: a table header, the first
            line of a stanza, a list's lead-in, or the antecedent of a pronoun.
        is_heading: Whether the sentence is a heading.
        is_exception: Whether it restricts the previous sentence, which must not be shown alone.
        location: For example "page 3" or "sheet Prices, row 400"; empty if the line number is the
            location.
    """

    start: int
    end: int
    tokens: int
    lead: str = ""
    is_heading: bool = False
    is_exception: bool = False
    location: str = ""


@dataclass(frozen=True)
class Chunk:
    """A verbatim span of one document.

    The index stores these fields by position, so their order must not change.

    Attributes:
        source: The document id.
        title: The document title, possibly empty.
        headings: The enclosing headings, outermost first.
        text: The content.
        sentences: The sentences of `text`, in order.
        tokens: The token count of `text`.
        first_line: The 1-based number of the first line in the document.
        english: Whether the English models can process `text`.
        position: The 0-based index of the chunk in its document.
        gap: The separator between the previous chunk and this one, such as blank lines or a code
            fence. None if it is unknown, as in index format 1, or too long to store.
        open_fence: The fence of the code block that contains the first sentence, if any.
        start: The character offset of `text` in the document. None if it is unknown, as in index
            format 1, or if a reader has removed something from `text`.
        alias: Query words that occur in this document but not in its near-duplicates. Set during
            retrieval and not stored.
    """

    source: str
    title: str
    headings: tuple[str, ...]
    text: str
    sentences: tuple[Sentence, ...]
    tokens: int
    first_line: int
    english: bool
    position: int = 0
    gap: str | None = None
    open_fence: str = ""
    start: int | None = None
    alias: str = ""

    @property
    def key(self) -> tuple[str, int]:
        """The `(source, position)` pair that identifies the chunk."""
        return self.source, self.position

    @property
    def end(self) -> int | None:
        """The exclusive end offset of `text` in the document; None if `start` is."""
        return None if self.start is None else self.start + len(self.text)

    @cached_property
    def language(self) -> str:
        """The ISO 639-1 code of the language in which the chunk is stemmed, or "und"."""
        return ENGLISH if self.english else guess_language(self.text)

    def get_sentence_with_lead(self, index: int) -> str:
        """Return the sentence at `index`, preceded by its lead and stripped of markup."""
        return strip_markup(f"{self.sentences[index].lead} {self.get_sentence_text(index)}").strip()

    def get_sentence_text(self, index: int) -> str:
        """Return the verbatim text of the sentence at `index`."""
        sentence = self.sentences[index]
        return self.text[sentence.start : sentence.end]

    @property
    def location(self) -> str:
        """The location of the whole chunk in its document."""
        return self.locate_span(0, len(self.text))

    def locate_span(self, start: int, end: int) -> str:
        """Return the document location of `text[start:end]`, such as "lines 3-5" or "page 2"."""
        overlapping = [
            sentence
            for sentence in self.sentences
            if sentence.location and sentence.start < end and start < sentence.end
        ]
        if locations := [
            sentence.location for sentence in overlapping if not sentence.is_heading
        ] or [sentence.location for sentence in overlapping]:
            return merge_locations(locations)
        start_line = self.first_line + self.text.count("\n", 0, start)
        end_line = start_line + self.text.count("\n", start, end)
        return f"line {start_line}" if start_line == end_line else f"lines {start_line}-{end_line}"

    @property
    def document_name(self) -> str:
        """The display name of the document: its title, or else its file name."""
        return self.title or PurePath(self.source).name

    @property
    def is_anonymous(self) -> bool:
        """Whether `source` only numbers a passage that a caller gave without an id."""
        return _NUMBERED_PASSAGE.fullmatch(self.source) is not None

    @property
    def opening_lead(self) -> str:
        """The lead of the first sentence, which comes from an earlier chunk."""
        return self.sentences[0].lead

    @cached_property
    def subject(self) -> str:
        """The context that `text` may not state: title, alias, headings and opening lead."""
        parts = dict.fromkeys(
            (_separate_words(self.title), self.alias, *self.headings, self.opening_lead)
        )
        return " > ".join(part for part in parts if part)

    @cached_property
    def fact_ranges(self) -> list[range]:
        """For each sentence, the indexes to show with it: its short stanza and any exception."""
        ranges: list[range] = []
        while (start := len(ranges)) < len(self.sentences):
            stanza = self._find_stanza_range(start)
            ranges += [stanza] * len(stanza)
        for index, following in enumerate(self.sentences[1:]):
            if following.is_exception and ranges[index].stop == index + 1:
                ranges[index] = range(ranges[index].start, index + 2)
        return ranges

    def get_range_with_qualifier(self, index: int) -> range:
        """Return the range of `index`, plus the next sentence if that is an exception to it."""
        following = self.sentences[index + 1 : index + 2]
        return range(index, index + 1 + any(sentence.is_exception for sentence in following))

    @cached_property
    def title_terms(self) -> frozenset[str]:
        """The terms of the title, or of the outermost heading if there is no title."""
        return _extract_label_terms(_separate_words(self.title) or "".join(self.headings[:1]))

    @cached_property
    def subject_terms(self) -> frozenset[str]:
        """The terms of `subject`."""
        return _extract_label_terms(self.subject, self.language)

    @cached_property
    def sentence_terms(self) -> list[frozenset[str]]:
        """The terms of each sentence."""
        text, language = self.text, self.language
        return [_extract_term_set(text[item.start : item.end], language) for item in self.sentences]

    @cached_property
    def fact_terms(self) -> list[frozenset[str]]:
        """For each sentence, its context terms plus the terms of its `fact_ranges` entry."""
        context_terms, sentence_terms = self._context_terms_by_lead, self.sentence_terms
        return [
            context_terms[sentence.lead].union(*sentence_terms[span.start : span.stop])
            for sentence, span in zip(self.sentences, self.fact_ranges, strict=True)
        ]

    def get_context_terms(self, sentence: Sentence) -> frozenset[str]:
        """Return the terms of the title, the alias, the headings and the lead of `sentence`."""
        return self._context_terms_by_lead[sentence.lead]

    @cached_property
    def _context_terms_by_lead(self) -> dict[str, frozenset[str]]:
        """Context terms, computed once per lead because all rows of a table share one."""
        heading_terms = self.title_terms | _extract_label_terms(
            " ".join((self.alias, *self.headings)), self.language
        )
        leads = {sentence.lead for sentence in self.sentences}
        return {lead: heading_terms | _extract_label_terms(lead, self.language) for lead in leads}

    @cached_property
    def name_terms(self) -> frozenset[str]:
        """The terms that identify the document: title, alias, file name and parent directory."""
        return (
            self.title_terms | _extract_label_terms(self.alias) | _extract_path_terms(self.source)
        )

    @cached_property
    def terms(self) -> frozenset[str]:
        """The terms of `subject` and of all sentences."""
        return self.subject_terms.union(*self.sentence_terms)

    def is_near_duplicate(self, other: "Chunk") -> bool:
        """Return whether `other` is from another document and has mostly the same words.

        Contracts from one template are an example. The measure is Jaccard similarity.
        """
        if self.source == other.source:
            return False
        shared_count = len(self._alphabetic_terms & other._alphabetic_terms)
        return shared_count > 0.6 * (
            len(self._alphabetic_terms) + len(other._alphabetic_terms) - shared_count
        )

    @cached_property
    def _alphabetic_terms(self) -> frozenset[str]:
        return frozenset(filter(str.isalpha, frozenset[str]().union(*self.sentence_terms)))

    def _find_stanza_range(self, start: int) -> range:
        """Return the range of sentence `start` and, if they are short, the lines nested in it."""
        stop = start + 1
        if stop == len(self.sentences) or not self.sentences[stop].lead:
            return range(start, stop)
        if "|" in (first_text := self.get_sentence_text(start)) or first_text.endswith((".", "。")):
            return range(start, stop)
        while stop < len(self.sentences) and first_text in self.sentences[stop].lead.split("\n"):
            stop += 1
        is_short = (
            sum(sentence.tokens for sentence in self.sentences[start:stop]) <= _MAX_STANZA_TOKENS
        )
        return range(start, stop if is_short else start + 1)


def find_main_languages(chunks: Iterable[Chunk]) -> frozenset[str]:
    """Return the languages other than English that are frequent among `chunks`."""
    counts = Counter(chunk.language for chunk in chunks if not chunk.english)
    min_count = _MIN_LANGUAGE_SHARE * counts.total()
    return frozenset(language for language, count in counts.items() if count >= min_count)


def _separate_words(title: str) -> str:
    """Insert spaces between the words of `title` if it looks like a file name."""
    return title if " " in title and "_" not in title else _FILE_NAME_WORD_BOUNDARY.sub(" ", title)


def _extract_term_set(text: str, language: str = ENGLISH) -> frozenset[str]:
    text = strip_markup(text)
    return frozenset(extract_terms(text) + extract_stems(text, language))


# The chunks of a document share their title, path, headings and table headers.
_extract_label_terms = lru_cache(maxsize=256)(_extract_term_set)


@lru_cache(maxsize=256)
def _extract_path_terms(source: str) -> frozenset[str]:
    parts = () if _NUMBERED_PASSAGE.fullmatch(source) else PurePath(source).parts[-2:]
    return _extract_term_set(
        " ".join(_separate_words(_FIELD_NAME.sub(" ", part)) for part in parts)
    )
