"""Identify the language of a question or passage, preferring English when in doubt.

Text that is wrongly taken for another language costs an English user the download of the
multilingual models. A detector alone makes that mistake for names, code and misspelled keywords,
so Latin-script text must also contain function words of the detected language.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from gatekeeper.text.language_classifier import score_languages
from gatekeeper.text.terms import STOPWORDS, UNSPACED_LETTER

ENGLISH = "en"
_SAMPLE_CHARS = 1000
_SCRIPT_SAMPLE_SIZE = 30
# With the first letter outside the repetition, the regex engine skips other characters quickly.
_NON_LATIN_LETTERS, _LATIN_LETTERS, _UNSPACED_LETTERS = (
    re.compile(f"{letter}{letter}*")
    for letter in (r"[^\x00-\u02ff\u1e00-\u1eff\W\d]", "[a-zA-Z]", UNSPACED_LETTER.pattern)
)
# Excludes the parts of identifiers, paths and addresses.
_PLAIN_WORD = re.compile(r"(?<![\w/.=@$-])[^\W\d_]++(?![\w/=@(]|[.:]\w)")
# Thresholds for `_Detection.margin`.
_MIN_MARGIN = 0.3
_CLEAR_MARGIN = 1.5
_MIN_SUFFIX_LANGUAGE_MARGIN = 0.8
# The minimum sum of the margins of all features for `_Detection.is_reliable`.
_MIN_RELIABLE_TOTAL = 60
_MIN_QUESTION_EVIDENCE = 3
_MIN_PASSAGE_STOPWORDS = 3
_MIN_STOPWORD_SHARE = 0.15
_MIN_PROSE_WORDS = 15
# A passage with this share and this many distinct English stop words needs no detector.
_CLEAR_ENGLISH_STOPWORD_SHARE = 0.22
_CLEAR_ENGLISH_STOPWORD_COUNT = 7


class _Detection(NamedTuple):
    """The detector's result for a text that may not be English."""

    language: str
    margin: float
    """The score of `language` minus the score of English, in nats for each feature."""
    is_reliable: bool
    words: Sequence[str]
    stopwords: Sequence[str]
    """The occurrences of stop words that `language` has and English lacks."""
    english_stopwords: Sequence[str]
    """The occurrences of stop words that English has and `language` lacks."""


def detect_language(text: str) -> str | None:
    """Return the ISO 639-1 code of the passage `text`, or "und" for an unknown script.

    Returns None for Latin-script text that is not prose, such as code, logs, tables and names.
    """
    if is_non_latin(text):
        return _detect_non_latin_language(text)
    words = _PLAIN_WORD.findall(text[:_SAMPLE_CHARS])
    stopwords = [word for word in words if word in STOPWORDS]
    is_clearly_english = (
        len(stopwords) >= _CLEAR_ENGLISH_STOPWORD_SHARE * len(words)
        and len(set(stopwords)) >= _CLEAR_ENGLISH_STOPWORD_COUNT
    )
    if not is_clearly_english and (detection := _detect_latin_language(words)):
        return detection.language if _is_prose(detection) else None
    return ENGLISH if len(stopwords) >= _MIN_PASSAGE_STOPWORDS else None


@lru_cache(maxsize=256)
def detect_question_language(question: str, text_languages: frozenset[str] = frozenset()) -> str:
    """Return the ISO 639-1 code of `question`; "en" if it is doubtful.

    Args:
        question: The question, which may be a few keywords.
        text_languages: The languages of the searched text, which need less evidence.
    """
    # A Russian question can consist mostly of Latin identifiers.
    if is_non_latin(question, max_ratio=0.15):
        return _detect_non_latin_language(question)
    detection = _detect_latin_language(_PLAIN_WORD.findall(question[:_SAMPLE_CHARS]))
    if detection is None:
        return ENGLISH
    first_word, *other_words = detection.words
    lowercase_words = {word for word in other_words if word.islower()}
    stopwords = load_stopwords(detection.language)
    evidence = (
        detection.is_reliable
        + (detection.margin >= _CLEAR_MARGIN and bool(lowercase_words - stopwords))
        + ("?" in question and bool(other_words))
        + (bool(other_words) and first_word.lower() in stopwords)
        + (not "".join(lowercase_words).isascii())
        + len(lowercase_words.intersection(detection.stopwords))
        - len(set(detection.english_stopwords))
    )
    is_confirmed = detection.language in text_languages or evidence >= _MIN_QUESTION_EVIDENCE
    return detection.language if is_confirmed else ENGLISH


def is_english(text: str, *, is_question: bool = False) -> bool:
    """Return whether the English models can process `text`, a passage unless `is_question`."""
    language = detect_question_language(text) if is_question else detect_language(text)
    return language in (ENGLISH, None)


def guess_language(text: str) -> str:
    """Return the most probable language of `text`, however weak the evidence, or "und"."""
    if is_non_latin(text):
        return _detect_non_latin_language(text)
    return score_languages(" ".join(_PLAIN_WORD.findall(text[:_SAMPLE_CHARS]))).language


@cache
def load_stopwords(language: str) -> frozenset[str]:
    """Return the lowercase stop words of `language`, or an empty set if it has no list."""
    import stopwordsiso  # Imported lazily: it parses the lists of all languages.

    return frozenset(stopwordsiso.stopwords(language))


def is_non_latin(text: str, max_ratio: float = 0.5) -> bool:
    """Return whether `text` has over `max_ratio` non-Latin letters for each Latin letter."""
    if text.isascii():
        return False
    # A Chinese character carries about as much information as three letters.
    count = _count_letters(_NON_LATIN_LETTERS, text) + 2 * _count_letters(_UNSPACED_LETTERS, text)
    return count > 0 and count > max_ratio * _count_letters(_LATIN_LETTERS, text)


def _count_letters(run_pattern: re.Pattern[str], text: str) -> int:
    return sum(map(len, run_pattern.findall(text)))


def _detect_non_latin_language(text: str) -> str:
    """Return the most probable language of the most frequent non-Latin script in `text`."""
    sample = " ".join(_LATIN_LETTERS.sub(" ", text).split())[:_SAMPLE_CHARS]
    letters = "".join(_NON_LATIN_LETTERS.findall(text))
    letters = unicodedata.normalize("NFKC", letters[:: len(letters) // _SCRIPT_SAMPLE_SIZE + 1])
    scripts = Counter(unicodedata.name(letter, "").partition(" ")[0] for letter in letters)
    del scripts["LATIN"]  # Full-width and mathematical letters.
    return score_languages(sample, max(scripts, key=scripts.__getitem__, default="")).language


def _detect_latin_language(words: Sequence[str]) -> _Detection | None:
    """Run the detector on `words`, and return None unless a language scores above English."""
    result = score_languages(" ".join(words))
    margin = result.scores.get(result.language, 0) - result.scores.get(ENGLISH, 0)
    if margin < _MIN_MARGIN:
        return None
    stopwords = load_stopwords(result.language)
    folded_words = [word.lower() for word in words]
    return _Detection(
        result.language,
        margin,
        margin * result.feature_count >= _MIN_RELIABLE_TOTAL,
        words,
        [word for word in folded_words if word in stopwords and word not in STOPWORDS],
        [word for word in folded_words if word in STOPWORDS and word not in stopwords],
    )


def _is_prose(detection: _Detection) -> bool:
    """Return whether the detected words form sentences, unlike names, code and table cells."""
    min_stopword_count = _MIN_STOPWORD_SHARE * len(detection.words)
    if 2 * len(detection.english_stopwords) >= max(min_stopword_count, len(detection.stopwords)):
        return False
    lowercase_words = {word for word in detection.words if word.islower() and len(word) > 1}
    stopword_count = len(lowercase_words.intersection(detection.stopwords))
    if len(detection.stopwords) >= min_stopword_count and (
        stopword_count + (detection.margin >= _CLEAR_MARGIN) >= _MIN_PASSAGE_STOPWORDS
    ):
        return detection.is_reliable
    # Some languages have no stop word list, or express function words as suffixes.
    return detection.margin >= _MIN_SUFFIX_LANGUAGE_MARGIN and len(lowercase_words) >= max(
        _MIN_PROSE_WORDS, len(detection.words) / 2
    )
