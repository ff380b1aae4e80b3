"""Map a fact that a language model wrote to the sentences of its chunk that support it.

The checks are lexical and strict, so they reject some correct paraphrases. A fact that passes is
replaced by its verbatim sentence, so the model's wording never reaches the prompt.
"""

import re

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.text.protected_facts import NEGATION, find_missing_facts
from gatekeeper.text.sentences import find_sentence_spans
from gatekeeper.text.terms import extract_terms, find_normalized_words, strip_markup

_MIN_MATCHED_TERM_SHARE = 0.7
_CLAUSE_BOUNDARY = re.compile(r"[;；]|\b(?:and|but|while|whereas|и|а|но)\b|但", re.IGNORECASE)
_WORD_AFTER_NUMBER = re.compile(r"(?<!\S)\d[\d,]* ([a-z]+)", re.IGNORECASE)
_POLARITY_PREFIX = re.compile(r"^(?:un|dis|non|en|in|de)(?=\w{3})")


def find_supporting_sentences(fact: str, chunk: Chunk) -> list[int]:
    """Return the index in `chunk.sentences` that supports each sentence or line of `fact`.

    The result is empty if any of them is unsupported.
    """
    # A table row or log line is one sentence of the chunk, whatever its punctuation.
    if (index := _find_identical_sentence(fact, chunk)) is not None:
        return [index]
    claims = [
        claim
        for line in fact.splitlines()
        for start, end in find_sentence_spans(line)
        if extract_terms(claim := strip_markup(line[start:end]))
    ]
    indexes = []
    for claim in claims:
        if (index := _find_supporting_sentence(claim, chunk)) is None:
            return []
        indexes.append(index)
    return indexes


def _find_identical_sentence(claim: str, chunk: Chunk) -> int | None:
    """Return the sentence that differs from `claim` only in case, markup and punctuation."""
    words = find_normalized_words(strip_markup(claim))
    for index in range(len(chunk.sentences)):
        text = strip_markup(chunk.get_sentence_text(index))
        if words and find_normalized_words(text) == words and not find_missing_facts(claim, text):
            return index
    return None


def _find_supporting_sentence(claim: str, chunk: Chunk) -> int | None:
    """Return the supporting sentence that shares the most terms with `claim`, if there is one."""
    if (identical_index := _find_identical_sentence(claim, chunk)) is not None:
        return identical_index
    terms = _extract_content_terms(claim)
    overlaps = [len(terms & sentence_terms) for sentence_terms in chunk.sentence_terms]
    labels = "\n".join((chunk.document_name, *chunk.headings))
    for index in sorted(range(len(overlaps)), key=lambda index: -overlaps[index]):
        text, lead = strip_markup(chunk.get_sentence_text(index)), chunk.sentences[index].lead
        if (
            overlaps[index]
            and _has_matching_terms(claim, f"{labels}\n{lead}\n{text}")
            and _has_matching_negations(claim, text, lead)
        ):
            return index
    return None


def _has_matching_terms(claim: str, source: str) -> bool:
    """Return whether `source` has every value, unit and name of `claim`, and most other terms."""
    terms, source_terms = _extract_content_terms(claim), _extract_content_terms(source)
    missing_terms = terms - source_terms
    units = extract_terms(" ".join(_WORD_AFTER_NUMBER.findall(claim)))
    unused_roots = {_POLARITY_PREFIX.sub("", term) for term in source_terms - terms}
    return not (
        len(missing_terms) > (1 - _MIN_MATCHED_TERM_SHARE) * len(terms)
        or not missing_terms.isdisjoint(units)
        or any(re.search(r"[\d_./:]", term) for term in missing_terms)
        # "enabled" in place of "disabled", or "supported" in place of "unsupported".
        or any(_POLARITY_PREFIX.sub("", term) in unused_roots for term in missing_terms)
        or find_missing_facts(claim, source)
    )


def _has_matching_negations(claim: str, sentence: str, lead: str) -> bool:
    """Return whether `claim` has as many negations as the clauses from which it takes terms."""
    # A table header names columns, so a "No." in it negates nothing.
    clauses = _CLAUSE_BOUNDARY.split(sentence if "|" in lead else f"{lead};{sentence}")
    affirmative_text = " ".join(clause for clause in clauses if not NEGATION.search(clause))
    other_terms = _extract_content_terms(claim) - _extract_content_terms(affirmative_text)
    expected_count = sum(
        len(NEGATION.findall(clause))
        for clause in clauses
        if other_terms & _extract_content_terms(clause)
    )
    return len(NEGATION.findall(claim)) == expected_count


def _extract_content_terms(text: str) -> set[str]:
    return set(extract_terms(NEGATION.sub(" ", text)))
