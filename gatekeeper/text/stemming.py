"""Language-specific terms, which supplement the language-independent ones of `extract_terms`.

A chunk and a question both keep their language-independent terms. Identical words therefore match
whichever languages were detected, and inflected forms match when the languages agree.
"""

import re
import threading
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain

import Stemmer

from gatekeeper.text.languages import ENGLISH, detect_question_language, load_stopwords
from gatekeeper.text.terms import extract_bigrams, extract_terms, find_normalized_words

# `extract_terms` already stems these languages and removes their stop words.
BUILT_IN_LANGUAGES = (ENGLISH, "ru")
# The detector reports Indonesian as Malay, and Serbian in Latin script as Croatian.
_STEMMER_BY_LANGUAGE = {"ms": "id", "hr": "sr"}
_LATIN_DIACRITIC = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_NON_WORD = re.compile(r"[\d_./:(]")
# Longer entries of the stop word lists include content words, such as French "essai" (trial).
_MAX_STOPWORD_CHARS = 4
_stemmer_lock = threading.Lock()


def extract_stems(text: str, language: str) -> list[str]:
    """Return the stems of the words of `text` in `language` that `extract_terms` does not yield."""
    if language in BUILT_IN_LANGUAGES or not (language == "ko" or _load_stemmer(language)):
        return []
    words = (part for word in find_normalized_words(text) for part in word.split("-"))
    return list(chain.from_iterable(_stem_word(word, language) for word in words))


def extract_query_terms(question: str, text_languages: Collection[str]) -> list[str]:
    """Return the distinct terms of `question` for matching text in `text_languages`.

    The stop words of the question's own language are omitted, unless it has no other words.
    """
    language = detect_question_language(question, frozenset(text_languages))
    if language not in BUILT_IN_LANGUAGES:
        words = find_normalized_words(question)
        question = " ".join(word for word in words if not _is_stopword(word, language)) or question
    stems = (extract_stems(question, text_language) for text_language in sorted(text_languages))
    return list(dict.fromkeys(chain(extract_terms(question), *stems)))


def _is_stopword(word: str, language: str) -> bool:
    stopwords = load_stopwords(language)
    return all(len(part) <= _MAX_STOPWORD_CHARS and part in stopwords for part in word.split("-"))


@lru_cache(maxsize=100_000)
def _stem_word(word: str, language: str) -> tuple[str, ...]:
    terms = extract_terms(word)
    if not terms or _NON_WORD.search(word):
        return ()
    stems: tuple[str, ...]
    if stemmer := _load_stemmer(language):
        with _stemmer_lock:
            stem = stemmer.stemWord(word)
        # Questions are often typed without accents.
        stem = _LATIN_DIACRITIC.sub("", unicodedata.normalize("NFD", stem))
        stems = (unicodedata.normalize("NFC", stem),)
    else:  # In Korean, particles are attached to the noun, and Snowball has no stemmer.
        stems = () if word.isascii() else extract_bigrams(word)
    return tuple(stem for stem in stems if stem and stem not in terms)


@cache
def _load_stemmer(language: str) -> Stemmer.Stemmer | None:
    with suppress(KeyError):
        return Stemmer.Stemmer(_STEMMER_BY_LANGUAGE.get(language, language), 0)
    return None
