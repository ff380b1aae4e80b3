"""Skips the text in which a pattern cannot match, using substring search.

`re` tries a pattern that starts with a lookaround or a case-insensitive alternation at every
offset, which is tens of times slower than `str.find`.
"""

import re
from collections.abc import Iterator, Sequence

# `re.IGNORECASE` equates these with letters that are not their `str.lower`.
_IRREGULAR_CASE_LETTERS = "İıſᲀᲁᲂᲃᲄᲅ"


def find_prefixed_matches(
    pattern: re.Pattern[str], prefixes: Sequence[str], text: str
) -> Iterator[re.Match[str]]:
    """Yield what `pattern.finditer(text)` would.

    Args:
        pattern: A pattern whose every match starts with one of `prefixes`, in any case.
        prefixes: Non-empty lowercase strings.
        text: The text to search.
    """
    if not text.isascii() and any(letter in text for letter in _IRREGULAR_CASE_LETTERS):
        yield from pattern.finditer(text)
        return
    lowercase_text, offsets = text.lower(), set[int]()
    for prefix in filter(lowercase_text.__contains__, prefixes):
        offset = -1
        while (offset := lowercase_text.find(prefix, offset + 1)) >= 0:
            offsets.add(offset)
    end = 0
    for offset in sorted(offsets):
        if offset >= end and (match := pattern.match(text, offset)):
            yield match
            end = match.end()
