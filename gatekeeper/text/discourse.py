"""Detect sentences that refer to the previous sentence or state an exception to it."""

import re

from gatekeeper.text.terms import extract_terms

_ANAPHOR = re.compile(
    r"(?:(?:In|On|By|At|After|Since|В|С) [^,]{1,30}, )?"
    r"(?i:it|its|he|his|she|her|they|their|both|the latter|он|она|оно|они|его|её|ее|их)\b"
    r"|(?:This|That|These|Those|Such|Этот|Эта|Это|Эти|Данн\w+|Так(?:ой|ая|ое|ие)) [a-zа-я]"
    r"|它|他|她|其(?![他它])|该|此|这"
)
_EXCEPTION = re.compile(
    r"(?:However|But|Nevertheless|Otherwise|(?:The only e|One e|An e|E)xceptions?"
    r"|Notwithstanding the (?:foregoing|above)|The foregoing"
    r"|Однако|Но|Исключени\w+|Тем не менее)\b"
    r"|(?:This|That|These|Those|It|The above)\b[^.]{0,80}"
    r"(?:not|n't|never|only) (?:appl|cover|extend)"
    r"|(?:Эт|Данн|Указанн)[^.]{0,80}не (?:применя|распространя|действу)"
    r"|但|然而|不过|[该此本这上][^。]{0,30}不适用"
)
# At the start of a paragraph these qualify their own sentence instead.
_EXCEPTION_IN_PARAGRAPH = re.compile(r"(?:Except|Unless|Provided|Кроме|За исключением)\b|除非")
_MAX_SUBJECT_CHARS = 60


def starts_with_anaphor(sentence: str) -> bool:
    """Return whether `sentence` starts with a back-reference such as "it" or "these rules"."""
    return _ANAPHOR.match(sentence) is not None


def is_exception(sentence: str, *, starts_paragraph: bool) -> bool:
    """Return whether `sentence` restricts the previous sentence, as "However, ..." does.

    "Except", "Unless" and similar words count only if `starts_paragraph` is false.
    """
    if _EXCEPTION.match(sentence):
        return True
    return not starts_paragraph and _EXCEPTION_IN_PARAGRAPH.match(sentence) is not None


def is_subject_in_title(sentence: str, title: str) -> bool:
    """Return whether the start of `sentence` contains at least half of the terms of `title`.

    Every excerpt shows the title, so such a sentence need not be repeated as an antecedent.
    """
    title_terms = set(extract_terms(title.partition("(")[0]))
    return (
        2 * len(title_terms.intersection(extract_terms(sentence[:_MAX_SUBJECT_CHARS])))
        >= len(title_terms)
        > 0
    )
