"""Group log lines by template: the text that remains when the variable parts are masked."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatekeeper.computing.lines.wording import (
    IP_ADDRESS,
    SEVERITY,
    Wording,
    compile_value,
    extract_token_terms,
)
from gatekeeper.computing.text_array import TextArray

WILDCARD = "*"
LineIndexes = NDArray[np.int64]

# These patterns apply to shapes: lines in which each run of digits is one 0.
_TIMESTAMP = re.compile(
    r"\[?(?:\b[A-Z][a-z]{2} +){0,2}(?:0[-/ .]+(?:[A-Z][a-z]{2}/)?){0,2}(?:0[T: ])?0:0:0[.,0]*"
    r"(?:Z| ?[+-]0(?::0)?| 0(?=\]))?\]?"
)
_VARIABLE = re.compile(r"(?<![\w.@-])(?=[\w.@-]*0)[\w.@-]+")
_MASKED_PREFIX = re.compile(r"^(?:[*-] )+")
_FIRST_PLACEHOLDER = 0xF0000  # A private-use plane, whose characters stand for the values.
_MAX_TOKENS = 40
# A position is variable if templates that agree elsewhere have this many different tokens in it.
_MIN_VARIANTS = 4


class Template(NamedTuple):
    """The lines that differ only in their variable parts."""

    text: str
    terms: frozenset[str]
    """The terms of the question's words that every line has."""
    usage: tuple[str, ...]
    """The tokens that have those terms, and the question's numbers with the token before each.
    It distinguishes `[error]` from `error`, and the status 404 from a size of 404 bytes."""
    line_indexes: LineIndexes


class _Key(NamedTuple):
    terms: frozenset[str]
    usage: tuple[str, ...]
    tokens: tuple[str, ...]


def build_templates(
    lines: TextArray, line_indexes: LineIndexes, wording: Wording
) -> list[Template]:
    """Group the `lines` at `line_indexes`. The values and words of `wording` are never masked."""
    placeholders = {
        chr(_FIRST_PLACEHOLDER + index): value for index, value in enumerate(wording.values)
    }
    positional = {
        placeholder
        for placeholder, value in placeholders.items()
        if value[0].isdigit() and (len(value) <= 5 or IP_ADDRESS.fullmatch(value))
    }

    @cache
    def match_token(token: str) -> frozenset[str]:
        terms = extract_token_terms(token).intersection(wording.words)
        # A word in capitals, such as ERROR or POST, matches only capitals.
        return frozenset(
            term for term in terms if not wording.words[term].isupper() or not token.islower()
        )

    @cache
    def mask_token(token: str) -> str:
        if match_token(token):
            key, separator, value = token.partition("=")
            is_variable = value and not match_token(value) and placeholders.keys().isdisjoint(value)
            return f"{key}{separator}{WILDCARD if is_variable else value}".replace("0", WILDCARD)
        return _VARIABLE.sub(WILDCARD, token)

    @cache
    def build_key(tokens: tuple[str, ...]) -> _Key:
        terms: set[str] = set()
        usage: list[str] = []
        for previous, token in zip(("", *tokens), tokens, strict=False):
            if positional.intersection(token).difference(*usage):
                usage.append(f"{previous} {token}".strip())
            elif not match_token(token) <= terms:
                usage.append(token)
            terms |= match_token(token)
        ellipsis = ("…",) * (len(tokens) > _MAX_TOKENS)
        return _Key(frozenset(terms), tuple(usage), tokens[:_MAX_TOKENS] + ellipsis)

    def is_constant(token: str) -> bool:
        is_requested = match_token(token) or not placeholders.keys().isdisjoint(token)
        return bool(is_requested or SEVERITY.fullmatch(token.strip("[]:")))

    shapes, shape_ids = _factorize_shapes(lines, line_indexes, placeholders)
    keys = [
        build_key(tuple(map(mask_token, _TIMESTAMP.sub(" ", shape, 1).split()))) for shape in shapes
    ]
    merged_keys = _merge_variants(keys, is_constant)
    template_ids = defaultdict[_Key, int](count().__next__)
    ids = np.array([template_ids[merged_keys[key]] for key in keys], np.int64)[shape_ids]
    groups = np.split(line_indexes[np.argsort(ids, kind="stable")], np.cumsum(np.bincount(ids)))
    values = str.maketrans(placeholders)
    return [
        Template(
            _MASKED_PREFIX.sub("", " ".join(key.tokens)).translate(values),
            key.terms,
            tuple(token.translate(values) for token in key.usage),
            group,
        )
        for key, group in zip(template_ids, groups, strict=False)
    ]


def _factorize_shapes(
    lines: TextArray, line_indexes: LineIndexes, placeholders: dict[str, str]
) -> tuple[list[str], LineIndexes]:
    """Return the distinct shapes of the lines, and the index of each line's shape.

    A large log has few shapes, so only this step runs for every line.
    """
    if not len(line_indexes):
        return [], line_indexes
    lines = lines.take_items(line_indexes)
    for placeholder, value in placeholders.items():
        text = compile_value(value).sub(placeholder, lines.join_lines())
        lines = TextArray.split_lines([text])
    masked_lines, masked_ids = lines.mask_digits().encode_dictionary()
    codes = np.frombuffer(f" {masked_lines.join_lines()}".encode(), np.uint8)
    is_other = codes != ord("0")
    text = codes[1:][is_other[1:] | is_other[:-1]].tobytes().decode()
    shapes, shape_ids = TextArray.split_lines([text]).encode_dictionary()
    return shapes[:], shape_ids[masked_ids]


def _merge_variants(keys: Iterable[_Key], is_constant: Callable[[str], bool]) -> dict[_Key, _Key]:
    """Map each of `keys` to itself with its variable positions masked, such as a user name."""
    merged_keys = {key: key for key in keys}
    for position in range(_MAX_TOKENS):
        variants = defaultdict[_Key, list[_Key]](list)
        for key in dict.fromkeys(merged_keys.values()):
            if position < len(key.tokens) and not is_constant(key.tokens[position]):
                tokens = (*key.tokens[:position], WILDCARD, *key.tokens[position + 1 :])
                variants[_Key(key.terms, key.usage, tokens)].append(key)
        # A masked key also covers its variants if some lines have a number in that position.
        replacements = {
            key: masked
            for masked, group in variants.items()
            if len(group) >= _MIN_VARIANTS or masked in group
            for key in group
        }
        if replacements:
            merged_keys = {key: replacements.get(old, old) for key, old in merged_keys.items()}
    return merged_keys
