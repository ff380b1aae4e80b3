"""Rewrite the identifiers of a question in the notation of the searched documents."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from gatekeeper.retrieval.retriever import Retriever
from gatekeeper.text.lazy_patterns import compile_lazily
from gatekeeper.text.terms import extract_terms

# Scripts without spaces are excluded, so that an identifier also ends where Chinese text starts.
_LETTER = r"[^\W\d_\u0e00-\U0010ffff]"
_TOKEN = re.compile(rf"(?:{_LETTER}|\d)++(?:[-_./:](?:{_LETTER}|\d)++)*+")
_PART = compile_lazily(rf"\d+|[A-Z]?[a-z]+(?=[A-Z])|[A-Z]+(?=[A-Z][a-z]{{2}})|{_LETTER}+")
_MAC_ADDRESS = re.compile(
    r"(?<![\w:.-])(?:[\da-f]{2}([-:. ]?)(?:[\da-f]{2}\1){4}[\da-f]{2}"
    r"|[\da-f]{4}([-:. ])[\da-f]{4}\2[\da-f]{4}|[\da-f]{6}[-:][\da-f]{6})(?![-:.]?\w)",
    re.ASCII | re.IGNORECASE,
)
# The digits per group, and the separators in use with that group size.
_MAC_NOTATIONS = {2: ":-.", 4: ".-:", 6: "-:", 12: ":"}
_SEPARATORS = ("", "-", "_", ".", "/")
_MAX_PARTS = 6
_MAX_PARTS_WITH_MIXED_SEPARATORS = 4
_MIN_SNAKE_CASE_WORDS = 3
_MIN_NUMERIC_PARTS = 3
_MIN_NUMERIC_DIGITS = 9
_SAMPLE_CHUNKS = 3


class _Span(NamedTuple):
    """One or more adjacent tokens of a question that may form an identifier."""

    start: int
    end: int
    notations: list[str]
    """The same identifier with other separators, in lowercase."""


def rewrite_identifiers(text: str, retriever: Retriever) -> str:
    """Return `text` with identifiers written as the documents write them.

    `inv 1042` and `INV1042` become `INV-1042`. Only case and separators change, and two numbers
    are never joined, so `10.0.0.1` cannot become `100.0.1`.
    """
    text = _MAC_ADDRESS.sub(lambda match: _rewrite_mac_address(match[0], retriever), text)
    spans = list(_find_spans(text))
    terms = {notation: _get_whole_term(notation) for span in spans for notation in span.notations}
    known_terms = retriever.find_known_terms([*terms.values(), *extract_terms(text)])
    pieces, position = [], 0
    for start, end, notations in spans:
        typed = text[start:end]
        is_single_token = " " not in typed
        if start < position or (is_single_token and _get_whole_term(typed) in known_terms):
            continue
        known_notations = [notation for notation in notations if terms[notation] in known_terms]
        if is_single_token and not typed.replace("-", "").isalpha():
            known_notations.append(" ".join(_PART.findall(typed)))
        spellings = (_find_spelling(notation, retriever) for notation in known_notations)
        spelling = next(filter(None, spellings), None)
        if spelling and (is_single_token or _should_join_tokens(typed, spelling, retriever)):
            pieces += [text[position:start], spelling]
            position = end
    return "".join(pieces) + text[position:]


def _rewrite_mac_address(address: str, retriever: Retriever) -> str:
    """Return every notation of `address` that the documents use, or else `address`."""
    digits = re.sub(r"\W", "", address).lower()
    if address.isdigit():
        return address
    notations = [
        separator.join(re.findall("." * group_size, digits))
        for group_size, separators in _MAC_NOTATIONS.items()
        for separator in separators
    ]
    known_terms = retriever.find_known_terms(notations)
    known_notations = [
        address if notation == address.lower() else notation
        for notation in notations
        if notation in known_terms
    ]
    return " ".join(known_notations) or address


def _find_spans(text: str) -> Iterator[_Span]:
    """Yield the possible identifiers of `text` from left to right, longest first."""
    tokens = list(_TOKEN.finditer(text))
    for index, first in enumerate(tokens):
        for last in reversed(tokens[index : index + _MAX_PARTS]):
            typed = text[first.start() : last.end()]
            words = typed.split(" ")
            if not all(map(_TOKEN.fullmatch, words)):
                continue
            # "in 2022" is no identifier, but "A 12" and "IN 2022" may be.
            if not all(word.isupper() or extract_terms(word) for word in (words[0], words[-1])):
                continue
            if notations := _generate_notations(typed):
                yield _Span(first.start(), last.end(), notations)


def _generate_notations(typed: str) -> list[str]:
    """Return `typed` with other separators between its runs of letters and of digits."""
    matches = list(_PART.finditer(typed))
    parts = [match[0].lower() for match in matches]
    number_count = sum(map(str.isdigit, parts))
    if not 1 < len(parts) <= _MAX_PARTS:
        return []
    if not number_count:
        if re.search("[./:]", typed):  # a file name, path or host name
            return []
        separators = ("", "_") if " " in typed else ("", "-", "_")
        return [separator.join(parts) for separator in separators]
    is_numeric = number_count == len(parts)
    # Separators distinguish short numbers, times and dates: 1.5 is not 1-5.
    if is_numeric and (
        number_count < _MIN_NUMERIC_PARTS or sum(map(len, parts)) < _MIN_NUMERIC_DIGITS
    ):
        return []
    # An identifier that is typed with spaces has at most two words, as in "acme inv 1042".
    if " " in typed and sum(map(str.isalpha, typed.split())) > 2:
        return []
    gaps = [typed[left.end() : right.start()] for left, right in pairwise(matches)]
    choices = [
        _get_allowed_separators(gap, left, right)
        for gap, (left, right) in zip(gaps, pairwise(parts), strict=True)
    ]
    if len(parts) <= _MAX_PARTS_WITH_MIXED_SEPARATORS:
        combinations = [
            combination
            for combination in product(*choices)
            if len(set(combination) - {"", *gaps}) <= 1
        ]
    else:  # Replace either all separators or only the typed ones.
        combinations = [
            tuple(
                separator if separator in allowed and (gap or fill_gaps) else gap.replace(" ", "-")
                for gap, allowed in zip(gaps, choices, strict=True)
            )
            for separator, fill_gaps in product(_SEPARATORS, (False, True))
        ]
    return [
        parts[0] + "".join(map(str.__add__, combination, parts[1:])) for combination in combinations
    ]


def _get_allowed_separators(typed_separator: str, left: str, right: str) -> Sequence[str]:
    """Return the separators that may replace `typed_separator` between two parts."""
    if not (left.isdigit() and right.isdigit()):
        return _SEPARATORS
    # Gi0/1 and Gi0.1 are different interfaces.
    return [typed_separator] if typed_separator in "./:" else _SEPARATORS[1:]


def _get_whole_term(identifier: str) -> str:
    return "".join(extract_terms(identifier)[:1])


def _find_spelling(notation: str, retriever: Retriever) -> str | None:
    """Return `notation` in the letter case of the documents, or None if they lack it."""
    phrase = [_get_whole_term(word) for word in notation.split()]
    chunks, _ = retriever.match_phrases([list(filter(None, phrase))], _SAMPLE_CHUNKS)
    pattern = re.compile(rf"(?<![a-z\d]){re.escape(notation)}(?![a-z\d]|[./]\d)", re.IGNORECASE)
    texts = (f"{chunk.text}\n{chunk.subject}".replace("\\", "") for chunk in chunks)
    return next((match[0] for match in map(pattern.search, texts) if match), None)


def _should_join_tokens(typed: str, spelling: str, retriever: Retriever) -> bool:
    """Return whether the tokens of `typed` mean the identifier `spelling`, not ordinary words."""
    if not any(map(str.isdigit, typed)):
        is_camel_case = spelling.isalpha() and len(_PART.findall(spelling)) > 1
        if not is_camel_case and spelling.count("_") + 1 < _MIN_SNAKE_CASE_WORDS:
            return False
    if _find_spelling(typed, retriever):
        return False
    # The phrase also matches the components of `spelling`, so any further match is plain text.
    _, phrase_count = retriever.match_phrases([extract_terms(typed)], 1)
    _, identifier_count = retriever.match_phrases([[_get_whole_term(spelling)]], 1)
    return phrase_count <= (0 if spelling.isalnum() else identifier_count)
