"""Tests that the substring prefilters of the credential patterns skip no match."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.text.credentials import calls, devices, labels
from gatekeeper.text.credentials.formats import find_known_formats
from gatekeeper.text.credentials.prefiltering import find_prefixed_matches

PREFIXED_PATTERNS = {
    "labels": (labels._STEM, labels._STEM_PREFIXES),
    "calls": (calls._CALL, calls._CALL_PREFIXES),
    "devices": (devices._COMMAND, devices._COMMAND_PREFIXES),
}
TOKEN_PREFIXES = """sk- sk_live_ rk_test_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxb- xapp-
    AIza hf_ npm_ pypi- gsk_ whsec_ ya29. SG. hvs. 123456789:AA""".split()  # noqa: SIM905


def list_leading_literals(items, prefix=""):
    """Return the literal text with which each alternative of a parsed pattern starts."""
    for index, (operator, value) in enumerate(items):
        rest = list(items[index + 1 :])
        match operator.name:
            case "LITERAL":
                prefix += chr(value)
                continue
            case "ASSERT" | "ASSERT_NOT":
                continue
            case "SUBPATTERN":
                branches = [value[-1]]
            case "BRANCH":
                branches = value[1]
            case "IN" if len(prefix) < 3 and all(item[0].name == "LITERAL" for item in value):
                branches = [[item] for item in value]
            case "MAX_REPEAT" if len(prefix) < 9 and value[:2] == (0, 1):
                branches = [[], value[2]]
            case _:
                break
        if len(prefix) >= 20:
            break
        return [
            literal
            for branch in branches
            for literal in list_leading_literals([*branch, *rest], prefix)
        ]
    return [prefix]


@pytest.mark.parametrize("name", PREFIXED_PATTERNS)
def test_prefixes_every_alternative_starts_with_one(name):
    pattern, prefixes = PREFIXED_PATTERNS[name]
    literals = list_leading_literals(re._parser.parse(pattern.pattern, pattern.flags))
    assert [literal for literal in literals if not literal.startswith(tuple(prefixes))] == []


@pytest.mark.parametrize("name", PREFIXED_PATTERNS)
@settings(derandomize=True, max_examples=150, deadline=None)
@given(data=st.data())
def test_find_prefixed_matches_any_text_equals_finditer(name, data):
    pattern, prefixes = PREFIXED_PATTERNS[name]
    pieces = [*prefixes, *map(str.upper, prefixes), "word", "ret", "in(", "İ", "ſec", "Pİn", "ß"]
    text = "".join(data.draw(st.lists(st.sampled_from(pieces) | st.sampled_from(" _-\n1"))))
    expected = [match.span() for match in pattern.finditer(text)]
    assert [match.span() for match in find_prefixed_matches(pattern, prefixes, text)] == expected


@pytest.mark.parametrize("prefix", TOKEN_PREFIXES)
def test_find_known_formats_provider_token_is_found(prefix):
    token = prefix + "Qz83nWr5Tb" * 3
    assert list(find_known_formats(f"use {token} now")) == [(4, 4 + len(token))]
