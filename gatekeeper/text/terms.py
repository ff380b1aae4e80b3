"""Turn text into terms for search and scoring: stems, Chinese bigrams and whole identifiers."""

import re
import threading
import unicodedata
from collections.abc import Iterator, Set
from functools import lru_cache
from itertools import chain
from operator import add

import Stemmer

from gatekeeper.text.lazy_patterns import compile_lazily

# The scripts without spaces between words: kana and Han, Thai and Lao, Myanmar, and Khmer.
_UNSPACED_RANGES = (
    "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3"
)
# Indic vowel signs are combining marks, which `\w` excludes. The gap is for the sentence ends.
_LETTERS = rf"(?:[^\W_{_UNSPACED_RANGES}]++|[\u0900-\u0963\u0971-\u0df3])"
# Marks that writers may omit: accents that NFKC leaves separate, Hebrew and Arabic vowel points,
# the Arabic tatweel, and zero-width joiners.
_OPTIONAL_MARK = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\u200d]"
)
_COMPOUND_WORD_TEMPLATE = r"{0}++(?:(?:[-./_]|::?){0}++|\(\w{{1,4}}\){0}*+)*+"
_WORD = compile_lazily(f"[{_UNSPACED_RANGES}]+|{_COMPOUND_WORD_TEMPLATE.format(_LETTERS)}")
_ASCII_WORD = re.compile(_COMPOUND_WORD_TEMPLATE.format("[a-z0-9]"))
UNSPACED_LETTER = re.compile(f"[{_UNSPACED_RANGES}]")
_PORT_NAME = re.compile(r"[a-z]+(\d+(?:/\d+)+)")
_DIGIT = re.compile(r"\d")
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"
# NFKC turns these into plain digits and letters, which would join the adjacent number or word.
_DETACHED_SYMBOL = re.compile(rf"[{_SUPERSCRIPTS}]+|[¼-¾⅐-⅞①-⒛™℠]|(?<=\d)[₀-₉]+")
_UNIT_POWER = re.compile(r"\b([^\W\d²³]{1,2})[²³](?!\w)")
_MARKUP = re.compile(
    # A leading character class lets the regex engine skip all other characters quickly.
    r"[-\\<(=*_#.](?:(?<=\\)(?=[^\w\s])"  # Markdown's escapes
    r"|(?<=<)a name=[^<>]{0,200}></a>"
    r"|(?<=\]\()[^\s()]{1,500}\)"  # link targets
    r"|(?<=[-=*_#.]{2})[-=*_#.]{2,}(?P<digit>(?=\d))?)"  # rules and dot leaders
)
STOPWORDS = frozenset(
    """a an the of in on at to for from by with as and or is are was were be been being am do does
    did has have had it its this that these those there what which who whom whose when where why
    how i you he she we they my your his her our their me can could would should will s t about
    и в во на с со к по из у о об от за для а но или ли же бы что как кто где когда это этот эта
    какой какая какое какие каков какова каково каком какого какую каких сколько почему был была
    было были есть он она оно они его ее их""".split()  # noqa: SIM905
)
# Their own caches are off, since `_extract_word_terms` stems each word once.
_STEMMERS = {True: Stemmer.Stemmer("english", 0), False: Stemmer.Stemmer("russian", 0)}
_stemmer_lock = threading.Lock()


def strip_markup(text: str) -> str:
    """Return `text` without markup that costs a local model time and carries no meaning."""
    # Without the space, the leader in "Clause 1......5" would become a decimal point.
    return _MARKUP.sub(lambda match: "" if match["digit"] is None else " ", text)


def extract_terms(text: str) -> list[str]:
    """Return the search terms of `text` in order, without stop words.

    A word yields its stem and Chinese text yields bigrams. An identifier yields itself and its
    components, but never a prefix: `10.0.0.10` does not match `10.0.0.1`. A superscript or
    fraction is a separate word, so `500¹` is not `5001`, but `m²` and `CO₂` match `m2` and `CO2`.
    """
    return list(chain.from_iterable(map(_extract_word_terms, find_normalized_words(text))))


def find_normalized_words(text: str) -> list[str]:
    """Return the words and identifiers of `text` after Unicode normalization and case folding."""
    if text.isascii():
        return _ASCII_WORD.findall(text.replace("\\", "").lower())
    if not unicodedata.is_normalized("NFKC", text) and _DETACHED_SYMBOL.search(text):
        text = _DETACHED_SYMBOL.sub(r" \g<0> ", _UNIT_POWER.sub(_expand_unit_power, text))
    normalized = unicodedata.normalize("NFKC", text.replace("\\", "")).casefold()
    normalized = normalized.replace("ё", "е").replace("\N{FRACTION SLASH}", "/")
    return _WORD.findall(_OPTIONAL_MARK.sub("", normalized))


def extract_bigrams(word: str) -> tuple[str, ...]:
    """Return the overlapping character pairs of `word`, or `word` if it is one character."""
    return tuple(map(add, word, word[1:])) or (word,)


def split_words(text: str) -> list[str]:
    """Return the words of `text` without stemming or case folding, and Chinese text as bigrams."""
    words = _WORD.findall(_OPTIONAL_MARK.sub("", unicodedata.normalize("NFC", text)))
    return [
        item
        for word in words
        for item in (extract_terms(word) if UNSPACED_LETTER.match(word) else [word])
    ]


def remove_known_words(text: str, known_terms: Set[str]) -> str:
    """Return `text` without the words whose terms are all in `known_terms`."""

    def filter_word(match: re.Match[str]) -> str:
        if not UNSPACED_LETTER.match(word := match[0]):
            return (
                ""
                if (word_terms := extract_terms(word)) and known_terms >= set(word_terms)
                else word
            )
        known_indexes = {
            index + offset
            for index in range(len(word))
            if word[index : index + 2] in known_terms
            for offset in (0, 1)
        }
        return "".join(letter for index, letter in enumerate(word) if index not in known_indexes)

    return " ".join(_WORD.sub(filter_word, text).split())


def is_identifier(term: str) -> bool:
    """Return whether `term` is an address, port, version or code, where every digit matters."""
    if term.isdigit():  # a process id, port or block number, but not a year or small count
        return len(term) > 4 or (len(term) == 4 and term > "2100")
    return _DIGIT.search(term) is not None


def _expand_unit_power(match: re.Match[str]) -> str:
    """Return "km km2" for "km²", since the digit is either an exponent or a footnote mark."""
    return f"{match[1]} {unicodedata.normalize('NFKC', match[0])}"


@lru_cache(maxsize=100_000)
def _extract_word_terms(word: str) -> tuple[str, ...]:
    if word.isdecimal():
        return (word,)
    if UNSPACED_LETTER.match(word):
        return extract_bigrams(word)
    if word in STOPWORDS:
        return ()
    if word.isalpha():
        with _stemmer_lock:
            return (_STEMMERS[word.isascii()].stemWord(word),)
    return (word, *chain.from_iterable(map(_extract_word_terms, _split_identifier(word))))


def _split_identifier(word: str) -> Iterator[str]:
    """Split `word` at its lowest-precedence separator.

    `10.0.0.1:22` yields `10.0.0.1` and `22`; `10.0.0.1` yields nothing.
    """
    if port := _PORT_NAME.fullmatch(word):
        yield port[1]  # Gi0/1 and GigabitEthernet0/1 share the term 0/1
        return
    for separator in ":_-/":
        if separator in word:
            yield from filter(None, word.split(separator))
            return
    if "(" in word:
        release, _, train = word.rpartition(")")
        yield f"{release})" if train else word.partition("(")[0]
    elif "." in word:
        yield from (part for part in word.split(".") if not part.isdigit())
