"""Split a text into segments of prose, code, JSON or line-oriented data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.chunker import build_single_chunk
from gatekeeper.chunking.document import Document
from gatekeeper.compression.json_tree import Node, decode_literal, iter_leaves, parse_json
from gatekeeper.compression.messages import TOOL_ROLES, TextPart
from gatekeeper.compression.output_formats import (
    OUTPUT_FORMATS,
    detect_line_format,
    detect_output_format,
)
from gatekeeper.compression.token_counting import count_tokens
from gatekeeper.text.protected_facts import extract_protected_facts
from gatekeeper.text.sentences import find_sentence_spans, split_span_by_tokens
from gatekeeper.text.terms import extract_terms

_Span = tuple[int, int, str]
"""A start offset, an end offset and a `Segment.kind`."""

_CODE_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,})[^`\n]*(?:\n|\Z)", re.MULTILINE)
_PARAGRAPH = re.compile(r"\s*+(?:[^\n]++|\n(?![ \t\r]*+\n))*+(?:[ \t\r]*+\n)*+")
_TOP_LEVEL_BLOCK_START = re.compile(
    r"^(?=[^\s}\])])(?!else\b|elif\b|except\b|finally\b|end\b)", re.MULTILINE
)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_CODE_LINE = re.compile(
    r"[ \t]+(?![-*+•] |\d+[.)] )\S|\s*(?:- )?[a-z_][\w.-]*(?::(?: |$)|\s*[-+]?= ?\S)|[A-Z_]+=|[!<]"
    r"|(?:def|class|import|from \S+ import|function|const|func|fn|package|diff|#include)\b|@|#!"
    r"|\[[\w .\"-]+\]$|.*(?:[{}]|\);?)$"
)
_SENTENCE = re.compile(r"(?<![^\W\d])(?:[^\W\d]++,? ){4}[^\W\d]++[.?!](?:\s|$)|[。？！]")
_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d+[.)]) ")
_COMMENT_PREFIXES = ('"""', "'''", "//", "/*", "#", "--", "<!--")
_ALPHANUMERIC = re.compile(r"[^\W_]")
_SHORT_SPAN_TOKENS = 40
_MAX_BLOCK_DEPTH = 8


@dataclass(eq=False)
class Segment:
    """A span of a text part that is compressed as a unit. Segments compare by identity."""

    part: TextPart
    start: int
    end: int
    kind: str
    """prose, code, json or one of `OUTPUT_FORMATS`; frame for a fence or a span without words."""
    subject: str = ""
    """The question or the tool call that the segment responds to."""
    json_tree: "Node | None" = None
    """The parsed value, if `kind` is json."""

    @cached_property
    def text(self) -> str:
        """The text from `start` to `end`."""
        return self.part.text[self.start : self.end]

    @cached_property
    def tokens(self) -> int:
        """The token count of `text`."""
        return count_tokens(self.text)

    @property
    def trailing_whitespace(self) -> str:
        """The whitespace at the end of `text`."""
        return self.text[len(self.text.rstrip()) :]

    @property
    def is_structured(self) -> bool:
        """Whether the segment consists of records, which are pruned individually."""
        return self.kind in ("json", *OUTPUT_FORMATS)

    @property
    def is_tool_result(self) -> bool:
        """Whether the segment is in a tool or function message."""
        return self.part.role in TOOL_ROLES

    @cached_property
    def terms(self) -> frozenset[str]:
        """The search terms in `text`."""
        return frozenset(extract_terms(self.text))

    @cached_property
    def facts(self) -> frozenset[str]:
        """The protected facts in `text`; for JSON, only those in its values."""
        if self.json_tree is not None:
            leaves = iter_leaves(self.json_tree)
            values = dict.fromkeys(decode_literal(value) for _, value in leaves)
            return extract_protected_facts("\n".join(values))
        return extract_protected_facts(self.text)

    @cached_property
    def chunk(self) -> Chunk:
        """The segment as one chunk, for scoring and for sentence selection."""
        document = Document(f"{self.part.ref}:{self.start}", self.text, self.subject)
        return build_single_chunk(document, 200)


def split_into_segments(part: TextPart, max_tokens: int, subject: str = "") -> list[Segment]:
    """Split a text part into segments.

    Args:
        part: The text to split.
        max_tokens: The size limit for prose and code. Structured data stays in one segment of any
            size, since it is pruned record by record.
        subject: The question or the tool call that `part` responds to.

    Returns:
        Segments whose concatenated texts equal `part.text`.
    """
    text = part.text
    root_tree = parse_json(text)
    root_kind = _detect_result_format(part) if root_tree is None else "json"
    spans = [(0, len(text), root_kind)] if root_kind else _build_spans(text, max_tokens)
    segments = []
    for start, end, kind in spans:
        if _ALPHANUMERIC.search(text, start, end):
            tree = (root_tree or parse_json(text[start:end])) if kind == "json" else None
            segments.append(Segment(part, start, end, kind, subject, tree))
        elif start < end:
            segments.append(Segment(part, start, end, "frame", subject))
    return segments


def _detect_result_format(part: TextPart) -> str:
    """Return the format of `part` if it is the output of a command or a log file, or else ""."""
    if part.role not in TOOL_ROLES:
        return ""
    if part.is_file_content:
        return "log" if detect_line_format(part.text) == "log" else ""
    return detect_output_format(part.text)


def _build_spans(text: str, max_tokens: int) -> list[_Span]:
    """Split `text` into spans, and merge related adjacent spans up to `max_tokens`."""
    spans: list[_Span] = []
    previous_tokens = 0
    for start, end, kind in _iter_bounded_spans(text, max_tokens):
        tokens = count_tokens(text[start:end]) if kind in ("prose", "code") else 0
        if spans and spans[-1][2] == kind and tokens and previous_tokens + tokens < max_tokens:
            previous_start = spans[-1][0]
            previous_text = text[previous_start:start]
            if _should_merge(previous_text, previous_tokens, text[start:end], tokens, kind):
                spans[-1] = (previous_start, end, kind)
                previous_tokens += tokens
                continue
        spans.append((start, end, kind))
        previous_tokens = tokens
    return spans


def _should_merge(
    previous_text: str, previous_tokens: int, next_text: str, next_tokens: int, kind: str
) -> bool:
    if kind == "code":
        return previous_tokens < 2 * _SHORT_SPAN_TOKENS or not previous_text.endswith("\n\n")
    if next_text.startswith("#") or min(previous_tokens, next_tokens) >= _SHORT_SPAN_TOKENS:
        return False
    is_short = previous_tokens < _SHORT_SPAN_TOKENS
    is_lead_in = is_short and not previous_text.rstrip().endswith((".", "。", "!", "?"))
    if is_lead_in or _LIST_ITEM.match(next_text):
        return True
    if not next_text.rstrip().endswith((".", "。", "!", "?", "？")):
        return False
    return len(set(extract_terms(previous_text)).intersection(extract_terms(next_text))) > 1


def _iter_bounded_spans(text: str, max_tokens: int) -> Iterator[_Span]:
    """Yield the regions of `text`, with code split into blocks and long prose into sentences."""
    for start, end, kind in _iter_regions(text):
        if kind == "code":
            yield from _pack_spans(text, _iter_code_boundaries(text, start, end, max_tokens), kind)
        elif kind == "prose" and count_tokens(text[start:end]) > max_tokens:
            boundaries = _iter_sentence_boundaries(text, start, end, max_tokens)
            yield from _pack_spans(text, boundaries, kind, min_tokens=max_tokens // 2)
        else:
            yield start, end, kind


def _iter_regions(text: str) -> Iterator[_Span]:
    """Yield the code fences of `text` and the classified spans between them."""
    offset, open_fence = 0, ""
    for fence in _CODE_FENCE.finditer(text):
        if open_fence and not fence[1].startswith(open_fence):
            continue
        yield from _classify_region(text, offset, fence.start(), is_fenced=bool(open_fence))
        yield fence.start(), fence.end(), "frame"
        offset, open_fence = fence.end(), "" if open_fence else fence[1]
    yield from _classify_region(text, offset, len(text), is_fenced=bool(open_fence))


def _classify_region(text: str, start: int, end: int, *, is_fenced: bool) -> Iterator[_Span]:
    """Yield one span for a code region, or else a span for each paragraph."""
    body = text[start:end]
    if is_fenced or (_is_code(body) and not _starts_with_prose(body)):
        yield start, end, _detect_data_format(body) or "code"
        return
    for match in _PARAGRAPH.finditer(text, start, end):
        paragraph = match[0]
        first_line, _, other_lines = paragraph.partition("\n")
        if first_line.rstrip().endswith((":", ".")) and (kind := _detect_data_format(other_lines)):
            data_start = match.start() + len(first_line) + 1
            yield match.start(), data_start, "prose"
            yield data_start, match.end(), kind
        elif paragraph:
            kind = _detect_data_format(paragraph) or ("code" if _is_code(paragraph) else "prose")
            yield match.start(), match.end(), kind


def _starts_with_prose(text: str) -> bool:
    first_line = text.lstrip().partition("\n")[0]
    return not first_line.startswith(_COMMENT_PREFIXES) and _SENTENCE.search(first_line) is not None


def _detect_data_format(text: str) -> str:
    return "json" if parse_json(text) is not None else detect_line_format(text)


def _is_code(text: str) -> bool:
    """Return whether half of `text` is code, by characters so that short titles do not decide."""
    lines = [line.rstrip() for line in text.split("\n") if line.strip()]
    code_lengths = (len(line) for line in lines if len(line) < 200 and _CODE_LINE.match(line))
    return len(lines) > 1 and 2 * sum(code_lengths) >= sum(map(len, lines))


def _iter_code_boundaries(text: str, start: int, end: int, max_tokens: int) -> Iterator[int]:
    """Yield the offsets of top-level blocks, and of nested blocks in one over `max_tokens`."""
    yield start
    block_starts = [match.start() for match in _TOP_LEVEL_BLOCK_START.finditer(text, start, end)]
    for boundary in [*block_starts, end]:
        if count_tokens(text[start:boundary]) > max_tokens:
            lines = list(_LINE.finditer(text, start, boundary))
            yield from _find_nested_boundaries(text, lines, max_tokens)
        yield boundary
        start = boundary


def _find_nested_boundaries(text: str, lines: list[re.Match[str]], max_tokens: int) -> list[int]:
    """Split at the least indented `lines`, so that no value appears under the wrong key."""
    pending_blocks = [(lines, 0)]
    boundaries = []
    while pending_blocks:
        block, depth = pending_blocks.pop()
        if count_tokens(text[block[0].start() : block[-1].end()]) <= max_tokens:
            continue
        indents = {
            index: len(line[0]) - len(line[0].lstrip())
            for index, line in enumerate(block)
            if index and line[0].strip().strip("}]),;")
        }
        if not indents or depth > _MAX_BLOCK_DEPTH:
            boundaries += [line.start() for line in block[1:]]
            continue
        min_indent = min(indents.values())
        split_indexes = [index for index, indent in indents.items() if indent == min_indent]
        boundaries += [block[index].start() for index in split_indexes]
        pending_blocks += [
            (block[start:end], depth + 1)
            for start, end in pairwise([0, *split_indexes, len(block)])
        ]
    return sorted(boundaries)


def _iter_sentence_boundaries(text: str, start: int, end: int, max_tokens: int) -> Iterator[int]:
    yield start
    for match in _LINE.finditer(text, start, end):
        line = match[0]
        indent = len(line) - len(line.lstrip())
        for span in find_sentence_spans(line):
            for offset, _, _ in split_span_by_tokens(line, span, max_tokens // 2 - 5):
                yield match.start() + (offset if offset > indent else 0)
    yield end


def _pack_spans(
    text: str, boundaries: Iterator[int], kind: str, min_tokens: int = 0
) -> Iterator[_Span]:
    """Yield spans that end at the first of `boundaries` at which they reach `min_tokens`."""
    start = offset = next(boundaries)
    tokens = 0
    for boundary in boundaries:
        tokens += count_tokens(text[offset:boundary])
        offset = boundary
        if tokens >= min_tokens and boundary > start:
            yield start, boundary, kind
            start, tokens = boundary, 0
    if start < offset:
        yield start, offset, kind
