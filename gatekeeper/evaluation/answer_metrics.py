"""Compute the accuracy of an answer and detect unsupported identifiers in it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gatekeeper.text.terms import extract_terms, is_identifier

_CITATION = re.compile(r"\[S*\d{1,4}(?:[,;\s–-]+S*\d{1,4})*\]")
_CJK_RANGES = "\u3040-\u30ff\u3400-\u9fff"
# 10.0.0.1 is a single word, so it does not partially match 10.0.0.10 or 10.0.0.1.5.
_WORD = re.compile(rf"[{_CJK_RANGES}]|(?:[^\W_{_CJK_RANGES}]|(?<=\d)[./:](?=\d))+")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}\b)")
_ARTICLES = {"a", "an", "the"}


class Accuracy(NamedTuple):
    """Word-level metrics from 0 to 1. `contains` is 1 if the answer contains the reference."""

    exact_match: float
    f1: float
    contains: float


def compute_accuracy(answer: str, references: Sequence[str]) -> Accuracy:
    """Return each metric's maximum for `answer` over `references`, ignoring citation markers."""
    answer_words = _tokenize(answer)
    scores = [_compare_words(answer_words, _tokenize(reference)) for reference in references]
    return Accuracy(*map(max, zip(*scores, strict=True)))


def find_unsupported_identifiers(answer: str, *, evidence: str, question: str) -> list[str]:
    """Return the sorted identifiers in `answer` that occur in neither `evidence` nor `question`.

    An identifier that is a substring of another unsupported identifier is omitted.
    """
    identifiers = set(filter(is_identifier, extract_terms(_CITATION.sub(" ", answer))))
    unsupported = identifiers - _extract_term_set(evidence) - set(extract_terms(question))
    return sorted(
        term for term in unsupported if not any(term in other for other in unsupported - {term})
    )


def _compare_words(actual: list[str], expected: list[str]) -> Accuracy:
    if not actual or not expected:
        return Accuracy(0.0, 0.0, 0.0)
    overlap_count = (Counter(actual) & Counter(expected)).total()
    f1 = 2 * overlap_count / (len(actual) + len(expected))
    contains = f" {' '.join(expected)} " in f" {' '.join(actual)} "
    return Accuracy(float(actual == expected), f1, float(contains))


def _tokenize(text: str) -> list[str]:
    """Split into normalized words, without citation markers and, if words remain, articles."""
    normalized = unicodedata.normalize("NFKC", _CITATION.sub(" ", text)).casefold()
    words = _WORD.findall(_THOUSANDS_SEPARATOR.sub("", normalized))
    return [word for word in words if word not in _ARTICLES] or words


@lru_cache(maxsize=2)  # The full-context baseline passes the same text for every question.
def _extract_term_set(text: str) -> frozenset[str]:
    return frozenset(extract_terms(text))
