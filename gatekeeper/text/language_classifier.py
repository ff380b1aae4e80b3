"""A naive Bayes classifier of languages over hashed words and character n-grams.

`scripts/fit_language_classifier.py` writes its weights.
"""

import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

# Each key is the first word in the Unicode names of a script's letters.
_SCRIPT_LANGUAGES = {
    "LATIN": "en az ca cs da de es et eu fi fr hr hu is it lt lv ms nl no pl pt ro sk sl sq sv "
    "tl tr vi yo",
    "CYRILLIC": "ru be bg sr uk",
    "ARABIC": "ar fa ku ur",
    "DEVANAGARI": "hi mr",
    "CJK": "zh ja",
    "ARMENIAN": "hy",
    "BENGALI": "bn",
    "ETHIOPIC": "am",
    "GEORGIAN": "ka",
    "GREEK": "el",
    "GUJARATI": "gu",
    "GURMUKHI": "pa",
    "HANGUL": "ko",
    "HEBREW": "he",
    "HIRAGANA": "ja",
    "KANNADA": "kn",
    "KATAKANA": "ja",
    "LAO": "lo",
    "MALAYALAM": "ml",
    "ORIYA": "or",
    "TAMIL": "ta",
    "TELUGU": "te",
    "THAI": "th",
}
LANGUAGES = [code for codes in _SCRIPT_LANGUAGES.values() if " " in codes for code in codes.split()]
"""The languages that share their script, in the order of the weights' columns."""
WEIGHTS_PATH = Path(__file__).with_name("language_weights.npy")
NGRAM_BUCKET_BITS = 16
WORD_BUCKET_COUNT = 2**17
UNITS_PER_NAT = 16
"""A weight is a log probability in these units, relative to that of an unseen feature."""

_MAX_NGRAM_CHARS = 5
_WORD_WEIGHT = 2  # Relative to one n-gram.
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)
# Devanagari vowel signs are combining marks, which `\w` excludes.
_WORD = re.compile(r"(?:[^\W\d_]+|[\u0900-\u0963])+")


class LanguageScores(NamedTuple):
    """The classifier's result for one text."""

    scores: dict[str, float]
    """The mean log likelihood of a feature in each language, in nats."""
    feature_count: int

    @property
    def language(self) -> str:
        """The ISO 639-1 code with the highest score, or "und" if there is none."""
        return max(self.scores, key=self.scores.__getitem__, default="und")


def score_languages(text: str, script: str = "LATIN") -> LanguageScores:
    """Score `text` in each language of `script`, the first word of a letter's Unicode name."""
    languages = _SCRIPT_LANGUAGES.get(script, "").split()
    if len(languages) < 2:
        return LanguageScores(dict.fromkeys(languages, 0.0), 0)
    if (words := join_words(text)).isspace():
        return LanguageScores({}, 0)
    ngram_buckets = [hashes[is_valid] for hashes, is_valid in hash_ngrams(words)]
    word_buckets = 2**NGRAM_BUCKET_BITS + hash_words(words)
    buckets = np.concatenate(ngram_buckets + [word_buckets] * _WORD_WEIGHT)
    totals = _load_weights().take(buckets, axis=0).sum(axis=0, dtype=np.uint32)
    scores = totals[LANGUAGES.index(languages[0]) :] / (UNITS_PER_NAT * len(buckets))
    return LanguageScores(dict(zip(languages, scores.tolist(), strict=False)), len(buckets))


def join_words(text: str) -> str:
    """Return the case-folded words of `text`, with one space before and after each."""
    words = _WORD.findall(unicodedata.normalize("NFKC", text.replace("İ", "i").casefold()))
    return " ".join(["", *words, ""])


def hash_words(words: str) -> NDArray[np.uint32]:
    """Return the bucket of each word of `words`, a result of `join_words`."""
    return np.fromiter(map(crc32, words.encode().split()), np.uint32) % WORD_BUCKET_COUNT


def hash_ngrams(words: str) -> list[tuple[NDArray[np.uint32], NDArray[np.bool_]]]:
    """Hash the n-grams of `words`, a result of `join_words`.

    Returns:
        For each length, the bucket of the n-gram at each offset, and whether it is in one word.
    """
    codes = np.frombuffer(words.encode("utf-32-le"), np.uint32)
    is_letter = codes != ord(" ")
    hashes, is_valid = codes * _HASH_MULTIPLIER, np.ones(len(codes), bool)
    shift = np.uint32(32 - NGRAM_BUCKET_BITS)
    ngrams = [(hashes >> shift, is_letter)]
    for length in range(2, _MAX_NGRAM_CHARS + 1):
        hashes = ((hashes ^ hashes >> 15)[:-1] + codes[length - 1 :]) * _HASH_MULTIPLIER
        is_valid = is_valid[:-1] & (is_letter[length - 2 : -1] if length > 2 else True)
        ngrams.append((hashes >> shift, is_valid))
    return ngrams


@cache
def _load_weights() -> NDArray[np.uint8]:
    """Map the weights into memory: a column for each language, and the n-grams' rows first."""
    return np.asarray(np.load(WEIGHTS_PATH, mmap_mode="r"))
