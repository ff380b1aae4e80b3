"""Find the words of a message that name a document, a section or a row of the index."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.retrieval.named_documents import is_name
from gatekeeper.retrieval.retriever import Retriever
from gatekeeper.text.languages import ENGLISH, guess_language, load_stopwords
from gatekeeper.text.terms import extract_terms, is_identifier, split_words

_LABEL_SEARCH_CHUNKS = 8
_MAX_TURN_WORDS = 40
# A name identifies a document if this many of its top matches are all in that document.
_MAX_NAME_CHUNKS = 30
# A word that does not start a sentence, so that its case is significant, or that fills a cell.
_INNER_WORD = re.compile(r"(?<=[\w,|] )[^\W\d]+|[^\W\d]+(?= ?[,;|\t])")


class Name(NamedTuple):
    """A word or phrase of a message that may identify a document, a section or a row."""

    word: str
    terms: frozenset[str]
    is_proper: bool
    """Whether it is an identifier or a proper name, which also counts outside labels."""
    is_label: bool
    """Whether a title, a file name or a heading contains it."""
    source: str
    """The only document that contains it, if there is one."""

    def is_label_of(self, chunk: Chunk) -> bool:
        """Return whether the title, the file name or a heading of `chunk` has this name."""
        return any(self.terms <= label for label in extract_labels(chunk))

    def is_in_chunk(self, chunk: Chunk) -> bool:
        """Return whether `chunk` has this name as a label, or mentions it as a proper name."""
        return self.is_label_of(chunk) or (self.is_proper and self.terms <= chunk.terms)

    def compute_affinity(self, chunk: Chunk) -> int:
        """Return 3 for a label of `chunk`, 2 for a mention, 1 for its document, and otherwise 0."""
        if self.is_in_chunk(chunk):
            return 2 + self.is_label_of(chunk)
        return int(self.is_proper and self.source == chunk.source)


def find_names(text: str, retriever: Retriever) -> list[Name]:
    """Return the words of `text` that are proper names, or cover half of a label in the index."""
    words = split_words(text)[:_MAX_TURN_WORDS]
    text_terms = extract_terms(" ".join(words))
    chunks = retriever.search_keywords(text_terms, _LABEL_SEARCH_CHUNKS)
    labels = {label for chunk in chunks for label in extract_labels(chunk)}
    inner_words = {word for chunk in chunks for word in _INNER_WORD.findall(chunk.text)}
    language = guess_language(text)
    stopwords = load_stopwords(language) | load_stopwords(ENGLISH)
    names = []
    for index, word in enumerate(_merge_capitalized_words(words, retriever)):
        if not (phrase := tuple(extract_terms(word))):
            continue
        is_compound = " " in word
        terms = frozenset(phrase if is_compound else phrase[:1])
        own_labels = [label for label in labels if terms <= label]
        is_capitalized = (index > 0 and word[0].isupper()) or (
            word.title() in inner_words and word.lower() not in stopwords
        )
        is_code = "_" in word or is_identifier(phrase[0])
        if not (own_labels or is_capitalized or is_compound or is_code):
            continue
        # Documents capitalize a name consistently, whereas users do not.
        is_proper = is_compound or is_name(word.lower(), phrase, retriever)
        if is_proper or any(
            2 * len(label.intersection(text_terms)) >= len(label) for label in own_labels
        ):
            matches, _ = retriever.match_phrases([phrase], _MAX_NAME_CHUNKS)
            if not matches and word.isalpha() and language == "de":
                continue  # German capitalizes every noun.
            sources = {chunk.source for chunk in matches}
            source = sources.pop() if len(sources) == 1 else ""
            names.append(Name(word, terms, is_proper, bool(own_labels), source))
    return names


def _merge_capitalized_words(words: Sequence[str], retriever: Retriever) -> list[str]:
    """Return the distinct `words`, joining capitalized ones that are a phrase in the index."""
    merged: list[str] = []
    for word in words:
        previous = merged[-1] if merged else ""
        if (
            previous[:1].isupper()
            and word[0].isupper()
            and extract_terms(previous)
            and extract_terms(word)
            and retriever.match_phrases([extract_terms(f"{previous} {word}")], 1)[1]
        ):
            merged[-1] = f"{previous} {word}"
        else:
            merged.append(word)
    return list(dict.fromkeys(merged))


def is_compatible(name: Name, later_names: Sequence[Name], retriever: Retriever) -> bool:
    """Return whether each of `later_names` occurs with `name`, and so has not replaced it."""
    return all(
        retriever.match_phrases([[term] for term in sorted(name.terms | other.terms)], 1)[1]
        for other in later_names
    )


def extract_labels(chunk: Chunk) -> list[frozenset[str]]:
    """Return the terms of the title, the file name and each heading of `chunk`."""
    labels = (PurePath(chunk.source).stem.replace("_", " "), *chunk.headings)
    return [chunk.title_terms, *(frozenset(extract_terms(label)) for label in labels)]
