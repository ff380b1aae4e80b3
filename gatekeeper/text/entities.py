"""Extract proper names, identifiers and cross-references from a sentence."""

import re
from collections.abc import Collection
from typing import NamedTuple

from gatekeeper.text.terms import extract_terms

_CAPITAL = "A-ZÀ-ÖØ-ÞĀ-ŽА-ЯЁ"
_CAPITALIZED = (
    rf"[{_CAPITAL}](?:\.|[^\W\d_\u3400-\u9fff]*(?:[-'’][^\W\d]{{2,}})*)(?![-./:_]?[A-Za-z\d])"
)
_PARTICLE = r"(?:of|the|of the|de|del|da|di|du|la|van|von|der|&) "
_SECTION_WORD = (
    r"(?i:section|clause|article|appendix|annex|schedule|exhibit|table|chapter|paragraph"
    r"|раздел\w*|пункт\w*|стать\w+|приложени\w+)"
)
_ENTITY = re.compile(
    rf"(?P<reference>\b{_SECTION_WORD} ?(?P<number>(?:\d+(?:\.\d+)*|[A-Z])\b))"
    r"|(?P<time>\b\d\d:\d\d[\d:.,]*|\b\d{4}-\d\d-\d\d[\w:.+-]*)"
    r"|(?P<identifier>(?a:(?<!\w)(?=[\w./:-]{0,60}[\d_])\w+(?:[-./:]+\w+|\(\w{1,4}\)\w*)*))"
    rf"|(?P<proper>(?<![^\W\u3400-\u9fff]){_CAPITALIZED}(?: (?:{_PARTICLE})?{_CAPITALIZED})*)"
    r"|`(?P<code>[^`]{3,60})`"
    r"|(?P<han>[\u3400-\u9fff]{2,})"
)
_QUANTITY = re.compile(r"[\d.]{1,4}|\d{1,4}(?:st|nd|rd|th|s)|\d+-[a-z-]+")
_HAN_FUNCTION_WORD = re.compile("[的是在了和与由为及等于从到向对被把将 ]")
_BOILERPLATE = re.compile(
    r"(?:(?i:info|warn|warning|error|debug|trace|notice|fatal|critical|get|post|ok|utc)\b ?"
    r"|(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b ?)+"
)
_MAX_HAN_ENTITY_CHARS = 10


class Entity(NamedTuple):
    """A proper name, identifier or cross-reference, with its search terms."""

    text: str
    terms: tuple[str, ...]
    kind: str
    """Either "proper", "identifier" or "reference" (to a section of the same document)."""


def extract_entities(sentence: str, known_terms: Collection[str] = ()) -> list[Entity]:
    """Return the distinct entities in `sentence` that have a term outside `known_terms`."""
    mentions = []
    for match in _ENTITY.finditer(" ".join(sentence.split())):
        if match["reference"]:
            number = match["number"]
            mentions.append((number if "." in number else match[0], "reference"))
        elif match["code"] or (match["identifier"] and not _QUANTITY.fullmatch(match[0])):
            mentions.append((match[0].strip("`"), "identifier"))
        elif match["proper"] and not _BOILERPLATE.fullmatch(match[0]):
            mentions.append((match[0], "proper"))
        elif match["han"]:
            mentions += [
                (han_text, "proper") for han_text in _extract_han_entities(match[0], known_terms)
            ]
    entities = (
        Entity(text, tuple(extract_terms(text)), kind) for text, kind in dict.fromkeys(mentions)
    )
    return [entity for entity in entities if any(term not in known_terms for term in entity.terms)]


def _extract_han_entities(han_text: str, known_terms: Collection[str]) -> list[str]:
    """Return the segments between function words and `known_terms`, as Chinese has no capitals."""
    characters = list(han_text)
    for start in range(len(han_text) - 1):
        if han_text[start : start + 2] in known_terms:
            characters[start : start + 2] = "  "
    return [
        segment
        for segment in _HAN_FUNCTION_WORD.split("".join(characters))
        if 2 <= len(segment) <= _MAX_HAN_ENTITY_CHARS
    ]
