"""Correct misspelled words of a question to words of the searched documents."""

import math
import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Set
from functools import cache
from typing import NamedTuple

from gatekeeper.chunking.chunk import Chunk, find_main_languages
from gatekeeper.retrieval.retriever import Retriever
from gatekeeper.text.languages import ENGLISH, guess_language
from gatekeeper.text.lexicon import get_zipf_frequency, is_common_word
from gatekeeper.text.terms import extract_terms, split_words

# Indic vowel signs are combining marks, which `\w` excludes.
_LETTERS = re.compile(r"(?:[^\W\d_]|[\u0900-\u0963\u0971-\u0df3])+")
_LETTERS_AND_DIGITS = re.compile(rf"(?:{_LETTERS.pattern}|\d)++")
_MIN_WORD_CHARS = 4
_MAX_WORD_CHARS = 30
_MIN_LONG_WORD_CHARS = 6
_MIN_CHARS_FOR_TWO_EDITS = 8
_MAX_UNKNOWN_WORDS = 6
_MAX_CANDIDATE_TERMS = 12
_CHUNKS_PER_CANDIDATE_TERM = 3
_CONTEXT_CHUNKS = 10
# Word lists contain frequent misspellings. A listed word counts as one only if it is not common,
# and the Zipf frequency of its correction is higher by the minimum gain.
_MIN_FREQUENCY_GAIN = 2
_MIN_COMMON_FREQUENCY = 3
# The cost of one edit when candidates are ranked, in Zipf units.
_EDIT_COST = 3
_UNICODE_BLOCK_SIZE = 128


class _Candidate(NamedTuple):
    """A possible correction of one word."""

    word: str
    distance: int
    """The edit distance, ignoring diacritics."""
    shared_term_count: int
    """The largest number of the question's other terms in a chunk with this word."""
    chunk_count: int
    fits_context: bool
    """Whether it occurs with another term of the question, or there is no term to compare."""
    is_name: bool
    """Whether the documents have the word only with a capital letter."""
    is_verbatim: bool
    """Whether the documents have this inflection of the word."""


def correct_spelling(text: str, retriever: Retriever) -> str:
    """Return `text` with each misspelled word replaced by a word that `retriever` can find.

    Numbers, tokens with digits, acronyms and correctly spelled words are never changed, even if no
    document contains them.
    """
    words = [
        word
        for token in dict.fromkeys(split_words(text))
        if not any(map(str.isdigit, token))
        for word in _LETTERS.findall(token)
        if _MIN_WORD_CHARS <= len(word) <= _MAX_WORD_CHARS
        and not any(map(str.isupper, word[1:]))
        and not is_common_word(word)
    ]
    if not words:
        return text
    known_terms = retriever.find_known_terms(extract_terms(text))
    question_languages = {ENGLISH, guess_language(text)}  # Technical terms are often English.
    unknown_words = [
        word
        for word in dict.fromkeys(words)
        if not known_terms.issuperset(extract_terms(word))
        and get_zipf_frequency(word, question_languages) < _MIN_COMMON_FREQUENCY
    ]
    edits = {
        word: _find_known_edits(word.lower(), retriever)
        for word in unknown_words[:_MAX_UNKNOWN_WORDS]
    }
    corrections = {}
    for word, edits_by_term in edits.items():
        # In "conect timout", each word's context is the other's possible corrections.
        context_terms = known_terms.union(*(edits[other] for other in edits if other != word))
        context_terms.discard("")
        candidates, chunks = _find_candidates(word.lower(), edits_by_term, context_terms, retriever)
        if not candidates:
            continue
        languages = question_languages | find_main_languages(chunks)
        is_name = word.istitle() and (len(word) < _MIN_LONG_WORD_CHARS or not text.startswith(word))
        if correction := _choose_correction(word.lower(), candidates, languages, is_name=is_name):
            corrections[word] = correction.capitalize() if word.istitle() else correction
    return _LETTERS_AND_DIGITS.sub(lambda match: corrections.get(match[0], match[0]), text)


def _find_known_edits(word: str, retriever: Retriever) -> dict[str, list[str]]:
    """Return the strings one edit from `word` by their known term, and stop words under ""."""
    edits_by_term: dict[str, list[str]] = {}
    for edit in dict.fromkeys(_generate_edits(word)):
        edits_by_term.setdefault("".join(extract_terms(edit)[:1]), []).append(edit)
    known_terms = retriever.find_known_terms(list(edits_by_term)) | {""}
    return {term: edits for term, edits in edits_by_term.items() if term in known_terms}


def _generate_edits(word: str) -> Iterator[str]:
    """Yield every transposition, insertion, deletion and substitution, in this order."""
    alphabet, accented_letters = _get_alphabet(ord(word[0]) // _UNICODE_BLOCK_SIZE)
    splits = [(word[:index], word[index:]) for index in range(len(word) + 1)]
    yield from (head + tail[1] + tail[0] + tail[2:] for head, tail in splits[:-2])
    yield from (head + letter + tail for head, tail in splits for letter in alphabet)
    yield from (head + tail[1:] for head, tail in splits[:-1])
    for head, tail in splits[:-1]:
        letters = alphabet + accented_letters.get(_remove_diacritics(tail[0]), "")
        yield from (head + letter + tail[1:] for letter in letters)


@cache
def _get_alphabet(block: int) -> tuple[str, dict[str, str]]:
    """Return the letters of a Unicode block, and for Latin each letter's forms with diacritics."""
    is_latin = block < 3
    start, block_count = (0, 3) if is_latin else (block * _UNICODE_BLOCK_SIZE, 1)
    characters = map(chr, range(start, start + block_count * _UNICODE_BLOCK_SIZE))
    letters = [letter for letter in characters if _LETTERS.match(letter) and not letter.isupper()]
    if not is_latin:
        return "".join(letters), {}
    return string.ascii_lowercase, {
        base: "".join(letter for letter in letters if _remove_diacritics(letter) == base)
        for base in string.ascii_lowercase
    }


def _remove_diacritics(word: str) -> str:
    if word.isascii():
        return word
    decomposed = unicodedata.normalize("NFD", word)
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def _find_candidates(
    word: str, edits_by_term: dict[str, list[str]], context_terms: Set[str], retriever: Retriever
) -> tuple[list[_Candidate], list[Chunk]]:
    """Return the possible corrections of lowercase `word`, and the chunks that they come from.

    The index has only hashes of stems, so the spellings come from chunks: those with a term of
    `edits_by_term`, and, for a word with two errors, the best matches for `context_terms`.
    """
    from editdistpy import damerau_osa

    preferred_terms = sorted(context_terms)
    chunks: list[Chunk] = []
    chunk_counts = {}
    for term in [term for term in edits_by_term if term][:_MAX_CANDIDATE_TERMS]:
        matches, chunk_counts[term] = retriever.match_phrases(
            [[term]], _CHUNKS_PER_CANDIDATE_TERM, preferred_terms
        )
        chunks += matches
    chunks += retriever.search_keywords(preferred_terms, _CONTEXT_CHUNKS)
    spellings = set(_LETTERS.findall(" ".join(f"{chunk.subject} {chunk.text}" for chunk in chunks)))
    # The documents may have only other inflections of the intended word.
    inflections = {edit for edits in edits_by_term.values() for edit in edits}
    base_word = _remove_diacritics(word)
    max_distance = 1 + (len(word) >= _MIN_CHARS_FOR_TWO_EDITS)
    candidates = []
    lowercase_spellings = set(map(str.lower, spellings))
    for spelling in sorted(lowercase_spellings | inflections):
        distance = damerau_osa.distance(base_word, _remove_diacritics(spelling), max_distance)
        if distance < 0:  # Above `max_distance`.
            continue
        # Another first letter usually means another word, as in "rsize" and "size".
        may_change_start = distance == 1 and (
            len(word) >= _MIN_LONG_WORD_CHARS or set(word) <= set(spelling)
        )
        has_same_start = base_word[0] == _remove_diacritics(spelling)[0]
        if not (has_same_start or may_change_start):
            continue
        term = "".join(extract_terms(spelling)[:1])
        shared_term_count = max(
            (len(chunk.terms & context_terms - {term}) for chunk in chunks if term in chunk.terms),
            default=0,
        )
        candidates.append(
            _Candidate(
                spelling,
                distance,
                shared_term_count,
                chunk_counts.get(term, 1),
                fits_context=bool(shared_term_count or not term or not context_terms),
                is_name=spelling not in spellings and spelling.capitalize() in spellings,
                is_verbatim=spelling in lowercase_spellings,
            )
        )
    return candidates, chunks


def _choose_correction(
    word: str, candidates: Iterable[_Candidate], languages: Set[str], *, is_name: bool
) -> str | None:
    """Return the most probable of `candidates`, or None if `word` may be spelled correctly."""
    word_frequency = get_zipf_frequency(word, languages)
    is_long = len(word) >= _MIN_LONG_WORD_CHARS
    # A short word has more unrelated words within one edit.
    min_gain = _MIN_FREQUENCY_GAIN + (not is_long)
    scores = {}
    for candidate in candidates:
        frequency = get_zipf_frequency(candidate.word, languages)
        is_transposition = sorted(word) == sorted(candidate.word)
        is_omission = len(candidate.word) > len(word)
        is_rarer = not word_frequency or (
            word_frequency < _MIN_COMMON_FREQUENCY and frequency - word_frequency >= min_gain
        )
        is_common = frequency >= _MIN_COMMON_FREQUENCY
        if not candidate.distance:  # Diacritics are often omitted, but rarely added.
            is_plain = word == _remove_diacritics(word)
            is_misspelled = frequency >= word_frequency and (is_plain or not word_frequency)
        elif is_transposition and candidate.distance == 1:
            is_misspelled = is_rarer and bool(frequency or candidate.is_verbatim)
        elif is_name or candidate.is_name or candidate.distance > 1:
            # Similar names are usually different names, unless only one of them is listed.
            is_misspelled = is_long and is_common and not word_frequency
        else:
            is_technical_term = candidate.is_verbatim and (
                is_omission or len(word) > _MIN_CHARS_FOR_TWO_EDITS
            )
            is_misspelled = is_rarer and bool(frequency or is_technical_term)
        is_supported = candidate.fits_context or (is_common and is_long)
        if is_misspelled and is_supported:
            scores[candidate.word] = (
                frequency
                + math.log10(max(1, candidate.chunk_count))
                + candidate.shared_term_count
                + candidate.is_verbatim
                + (is_transposition or is_omission)
                - _EDIT_COST * candidate.distance
            )
    return max(scores, key=scores.__getitem__, default=None)
