"""Month names in many languages, from the data that dateparser ships."""

from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import NamedTuple

# The first language wins where two use one name for different months.
_LANGUAGES = """en de fr es it pt nl ru uk pl cs sk sv da nb fi tr ro hu el bg ca id
ar fa he hi th"""
_MONTH_KEYS = """january february march april may june july august september october november
december"""
_MAX_ABBREVIATION_CHARS = 5


class MonthName(NamedTuple):
    """The meaning of a word that names a month."""

    month: int
    is_abbreviated: bool
    language: str


def find_month_name(word: str) -> MonthName | None:
    """Return the month that `word` names in any supported language and letter case, or None."""
    word = word.casefold()
    return _load_month_names("en").get(word) or _load_month_names(_LANGUAGES).get(word)


def list_month_names(month: int) -> list[str]:
    """Return the case-folded full names of `month`, from 1 to 12, in the supported languages."""
    names = _load_month_names(_LANGUAGES).items()
    return [word for word, name in names if name.month == month and not name.is_abbreviated]


@cache
def _load_month_names(languages: str) -> dict[str, MonthName]:
    """Return the case-folded month names of the whitespace-separated `languages`."""
    names: dict[str, MonthName] = {}
    entries = [entry for language in languages.split() for entry in _read_month_names(language)]
    for word, name in sorted(entries, key=lambda entry: entry[1].is_abbreviated):
        names.setdefault(word, name)
    return names


def _read_month_names(language: str) -> Iterator[tuple[str, MonthName]]:
    """Yield each case-folded form of the month names of `language`, with its meaning."""
    # Importing dateparser is slow, so only its data modules are run.
    package = find_spec("dateparser")
    assert package and package.origin
    directory = Path(package.origin).with_name("data") / "date_translation_data"
    spec = PathFinder.find_spec(language, [str(directory)])
    assert spec and spec.loader
    spec.loader.exec_module(module := module_from_spec(spec))
    for month, key in enumerate(_MONTH_KEYS.split(), 1):
        words = [label.split()[-1].rstrip(".").casefold() for label in module.info[key]]
        if language == "ru":  # The data lacks the prepositional case.
            words += [f"{word[:-1]}е" for word in words if word.endswith(("а", "я"))]
        max_length = max(map(len, words))
        for word in words:
            # The data does not mark abbreviations. An inflection adds at most two letters.
            is_abbreviated = (word.isascii() and len(word) == 3 < max_length) or (
                len(word) <= _MAX_ABBREVIATION_CHARS and len(word) + 2 < max_length
            )
            if len(word) > 2 or not word.isascii():  # Omits most Roman numerals.
                yield word, MonthName(month, is_abbreviated, language)
