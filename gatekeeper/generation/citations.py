"""Parses the citations in an answer and resolves each to the quote that supports it."""

import os
import re
from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

from gatekeeper.results import Answer, Citation, Context, Passage, Quote
from gatekeeper.terminal import format_line
from gatekeeper.text.terms import extract_terms

_LABEL = r"S*[0-9]{1,4}"
_LABEL_OR_RANGE = re.compile(rf"({_LABEL})(?: ?[-–] ?({_LABEL}))?")
_SEPARATOR = r"(?: ?[,;，、] ?(?:and )?| and )"
_BRACKET = re.compile(
    rf"[\[【]\^? ?{_LABEL_OR_RANGE.pattern}(?:{_SEPARATOR}{_LABEL_OR_RANGE.pattern})* ?[\]】]"
)
_INLINE_CODE = re.compile(r"(?<!`)(`+)(?!`)[^\n]*?(?<!`)\1(?!`)")
_CODE = re.compile(rf"{_INLINE_CODE.pattern}|(?s:(?P<fence>`{{3,}}|~{{3,}}).*?(?:(?P=fence)|\Z))")
# An indented block is code, unless it continues a list item.
_INDENTED_CODE = re.compile(r"^(?![-*+] |\d+[.)] )\S.*\n\n+((?:(?: {4}|\t).*\n*)+)", re.MULTILINE)
# A lowercase letter is a variable, unless it is a unit, as in "10 s".
_VARIABLE = re.compile(r"(?<![^\s(\[=+*,])(?<!\d )[a-z]\[")
_TRAILING_IDENTIFIER = re.compile(r"[A-Za-z_]\w*(?:\[\w*\])*\Z", re.ASCII)
_CLAUSE_END = re.compile(r"(?:\[\w+\])*(?:[.,;!?]?[ \t]*(?:\n|\Z)|[.;!?]\s)")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_MAX_IDENTIFIER_CHARS = 80
# A higher unknown number in brackets is a year, a port or a process ID, not an invented label.
_MAX_PLAUSIBLE_LABEL = 99


class CitationMarker(NamedTuple):
    """A bracket in an answer that cites passages."""

    start: int
    end: int
    labels: list[str]
    """With ranges expanded. The prompt may lack some of them."""


def find_citation_markers(answer: str, context: Context) -> Iterator[CitationMarker]:
    """Yield the markers in `answer` that `find_citations` resolves, in order."""
    for bracket in _find_citation_brackets(answer, context):
        yield CitationMarker(*bracket.span(), _parse_labels(bracket[0]))


def find_open_code_offset(text: str) -> int:
    """Return the offset of an unclosed backtick in the last line of `text`, or `len(text)`."""
    line_start = text.rfind("\n") + 1
    line = _INLINE_CODE.sub(lambda code: " " * len(code[0]), text[line_start:])
    return line_start + len(line.partition("`")[0])


def find_citations(
    answer: str, context: Context, *, marker_ends: range | None = None
) -> list[Citation]:
    """Find the citations, such as `[1]` or `[S2-S4]`, in a generated answer.

    Args:
        answer: The answer's text.
        context: The context that the answer was generated from.
        marker_ends: Resolve only the markers that end at these offsets. Defaults to all.

    Returns:
        The distinct citations in order of appearance. `in_prompt` is false for a label that no
        passage has.
    """
    passages = {passage.label: passage for passage in context.passages}
    citations = [
        build_citation(
            passages[label],
            _select_supporting_quote(passages[label], _extract_claim(answer, bracket)),
        )
        if label in passages
        else Citation(label, in_prompt=False)
        for bracket in _find_citation_brackets(answer, context)
        if marker_ends is None or bracket.end() in marker_ends
        for label in _parse_labels(bracket[0])
    ]
    return list(dict.fromkeys(citations))


def build_citation(passage: Passage, quote: Quote | None) -> Citation:
    """Return a citation of `quote` in `passage`, or of the whole passage if `quote` is None."""
    cited = quote or passage
    return Citation(
        label=passage.label,
        in_prompt=True,
        source=passage.source,
        location=cited.location,
        quote=quote.text if quote else "",
        metadata=deepcopy(passage.metadata),
        start=cited.start,
        end=cited.end,
    )


def format_source_lines(answer: Answer) -> list[str]:
    """Return the distinct source references to display below `answer`."""
    if answer.extracted:
        return [
            _format_source(passage.label, passage.source, passage.extract.location)
            for passage in answer.context.passages
            if passage.extract
        ]
    lines = [
        f"{_format_source(citation.label, citation.source, citation.location)}\n"
        f'    "{" ".join(citation.quote.split())}"'
        if citation.in_prompt
        else f"[{citation.label}] was not in the prompt"
        for citation in answer.citations
    ]
    return list(dict.fromkeys(lines))


def _format_source(label: str, source: str, location: str) -> str:
    return format_line(f"[{label}] {shorten_path(source)}, {location}")


def shorten_path(source: str) -> str:
    """Return the file `source` relative to the working directory, if that is shorter."""
    if not os.path.isabs(source):  # noqa: PTH117
        return source
    return min(source, os.path.relpath(source), key=len)


def _find_citation_brackets(answer: str, context: Context) -> Iterator[re.Match[str]]:
    """Yield the brackets in `answer` that are citations, not subscripts, code or quoted text."""
    known_labels = {passage.label for passage in context.passages}
    evidence = "\n".join(f"{passage.title}\n{passage.text}" for passage in context.passages)
    code_ranges = [range(*match.span()) for match in _CODE.finditer(answer)]
    code_ranges += [range(*match.span(1)) for match in _INDENTED_CODE.finditer(answer)]
    for bracket in _BRACKET.finditer(answer):
        labels = _parse_labels(bracket[0])
        if not labels or any(bracket.start() in code_range for code_range in code_ranges):
            continue
        identifier = _TRAILING_IDENTIFIER.search(
            answer, max(0, bracket.start() - _MAX_IDENTIFIER_CHARS), bracket.start()
        )
        if identifier and _is_subscript(identifier, bracket, f"{evidence}\n{context.question}"):
            continue
        # Models write citations like "fixed in May[1].", whereas a subscript rarely ends a clause.
        is_citation_position = not identifier or bool(_CLAUSE_END.match(answer, bracket.end()))
        if known_labels.issuperset(labels):
            if is_citation_position or (
                identifier and not _looks_like_code(identifier[0], answer, bracket)
            ):
                yield bracket
        elif is_citation_position and bracket[0] not in evidence + context.text + context.question:
            numbers = [_parse_label_number(label) for label in labels if label not in known_labels]
            if all(bool(identifier) <= number <= _MAX_PLAUSIBLE_LABEL for number in numbers):
                yield bracket


def _is_subscript(identifier: re.Match[str], bracket: re.Match[str], source_text: str) -> bool:
    """Return whether `identifier` is a variable, or `source_text` subscripts it."""
    if "S" in bracket[0]:
        return identifier[0] + bracket[0] in source_text
    name = identifier[0].partition("[")[0]
    return bool(
        _VARIABLE.match(identifier.string, identifier.start())
        or re.search(rf"(?<!\w){name}\[", source_text, re.ASCII)
    )


def _looks_like_code(identifier: str, answer: str, bracket: re.Match[str]) -> bool:
    following_text = answer[bracket.end() : bracket.end() + 2]
    is_attribute = answer.endswith(f".{identifier}", 0, bracket.start())
    return (
        is_attribute
        or "_" in identifier
        or "[0]" in identifier
        or bool(re.match(r" ?=|[:(]|\.\w", following_text))
    )


def _parse_labels(bracket: str) -> list[str]:
    """Return the labels with ranges expanded, or no labels for an invalid range like `[0-9]`."""
    labels = []
    for first, last in _LABEL_OR_RANGE.findall(bracket):
        low, high = _parse_label_number(first), _parse_label_number(last or first)
        if last and not 0 < low < high <= low + _MAX_PLAUSIBLE_LABEL:
            return []
        prefix = first.rstrip("0123456789")
        labels += [f"{prefix}{number}" for number in range(low, high + 1)] if last else [first]
    return labels


def _parse_label_number(label: str) -> int:
    return int(label.lstrip("S"))


def _extract_claim(answer: str, bracket: re.Match[str]) -> str:
    """Return the text that a citation supports: since the previous citation, or its sentence."""
    line_start = answer.rfind("\n", 0, bracket.start()) + 1
    before = answer[line_start : bracket.start()]
    after = answer[bracket.end() :]
    sentence = _SENTENCE_BREAK.split(before)[-1]
    sentence_remainder = _BRACKET.split(_SENTENCE_BREAK.split(after.lstrip(" "))[0])[0]
    if _has_words(sentence):
        clauses = _BRACKET.sub("\n", sentence).split("\n")
        clause = next(filter(_has_words, reversed(clauses)))
        # "According to [1], …" states its claim afterwards.
        return clause if len(extract_terms(clause)) > 2 else f"{clause} {sentence_remainder}"
    if _has_words(sentence_remainder) and not _has_words(before):
        return sentence_remainder
    previous_sentences = _SENTENCE_BREAK.split(_BRACKET.sub("", answer[: bracket.start()]))
    return next(filter(_has_words, reversed(previous_sentences)), sentence_remainder)


def _has_words(text: str) -> bool:
    return bool(re.search(r"\w", _BRACKET.sub("", text)))


def _select_supporting_quote(passage: Passage, claim: str) -> Quote | None:
    """Return the quote that best matches the terms of `claim`; fact rank breaks ties."""
    claim_terms = set(extract_terms(claim))
    shared_terms = {
        quote: claim_terms.intersection(extract_terms(quote.text)) for quote in passage.quotes
    }

    def score_quote(quote: Quote) -> tuple[float, int]:
        # Weight each term by inverse frequency: a term in every quote does not discriminate.
        overlap = sum(
            1 / sum(term in terms for terms in shared_terms.values())
            for term in sorted(shared_terms[quote])
        )
        ranks = (rank for rank, fact in enumerate(passage.facts) if fact in quote.text)
        return overlap, -next(ranks, len(passage.facts))

    return max(passage.quotes, key=score_quote, default=None)
