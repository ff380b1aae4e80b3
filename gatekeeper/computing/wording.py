"""Split text into tokens, and label the phrases that `wording.toml` lists."""

import re
import tomllib
import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from gatekeeper.text.lazy_patterns import compile_lazily

_HAN = "\u3400-\u9fff"
# A number with its separators, a Chinese character, a word, or a meaningful symbol.
_TOKEN = compile_lazily(
    rf"(?:(?<![\w-])-)?\d+(?:[.,]\d+|[ ]\d{{3}}\b)*|[{_HAN}]|[^\W\d_{_HAN}]+"
    r"|[<>!]=|[<>=≤≥≠€$£¥₽%+#]"
)
_ACCENT = re.compile("[\u0300-\u0305\u0307-\u036f]")  # The breve stays, as part of "й".
CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")

Phrases = dict[tuple[str, ...], set[str]]


def fold_text(text: str) -> str:
    """Return `text` without case and accents."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return unicodedata.normalize("NFC", _ACCENT.sub("", decomposed))


def split_tokens(text: str) -> list[str]:
    """Return the folded tokens of `text`."""
    return _TOKEN.findall(fold_text(text))


def split_name(name: str) -> list[str]:
    """Return the folded tokens of a column or file name, which may be in camel case."""
    return split_tokens(CAMEL_CASE_BOUNDARY.sub(" ", name))


def match_phrase(tokens: Sequence[str], start: int, language: str) -> tuple[int, set[str]]:
    """Return the length and labels of the longest phrase at `tokens[start]`; (0, {}) if none."""
    length, labels = 0, set[str]()
    for phrase, phrase_labels in _load_phrases()[language].get(tokens[start][0], {}).items():
        window = tokens[start : start + len(phrase)]
        if len(window) == len(phrase) >= length and all(map(_match_word, phrase, window)):
            labels = labels | phrase_labels if len(phrase) == length else phrase_labels
            length = len(phrase)
    return length, labels


def split_prefix(token: str, language: str) -> list[str]:
    """Return the "prefix" phrase of `language` that starts `token` and the remainder, or []."""
    for (prefix, *_), labels in _load_phrases()[language].get(token[0], {}).items():
        if "prefix" in labels and token.startswith(prefix) and token != prefix:
            return [prefix, token.removeprefix(prefix)]
    return []


def select_language(tokens: Sequence[str]) -> str:
    """Return the language whose phrases cover most of `tokens`; English wins a tie."""
    return max(
        _load_phrases(),
        key=lambda language: sum(
            match_phrase(tokens, start, language)[0] for start in range(len(tokens))
        ),
    )


def find_labels(tokens: Sequence[str], language: str | None = None) -> set[str]:
    """Return the labels of all phrases in `tokens`, in `language` or else in any language."""
    return {
        label
        for name in ([language] if language else _load_phrases())
        for start in range(len(tokens))
        for label in match_phrase(tokens, start, name)[1]
    }


@cache
def get_phrases(label: str) -> frozenset[str]:
    """Return the phrases with `label` in all languages, each with its tokens concatenated."""
    return frozenset(
        "".join(phrase)
        for groups in _load_phrases().values()
        for phrases in groups.values()
        for phrase, labels in phrases.items()
        if label in labels
    )


def _match_word(pattern: str, token: str) -> bool:
    return token.startswith(pattern[:-1]) if pattern.endswith("*") else token == pattern


@cache
def _load_phrases() -> dict[str, dict[str, Phrases]]:
    """Return the labels of each phrase, by language and first character."""
    sections = tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8"))
    languages: dict[str, dict[str, Phrases]] = {}
    for language, section in sections.items():
        groups = languages[language] = {}
        for label, text in section.items():
            for entry in fold_text(text).split(", "):
                phrase = tuple(re.findall(f"[{_HAN}]|[^ {_HAN}]+", entry))
                groups.setdefault(phrase[0][0], {}).setdefault(phrase, set()).add(label)
    return languages
