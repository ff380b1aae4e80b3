"""Render document text as HTML. All of it is escaped, and only pipe tables get structure."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from io import StringIO
from itertools import groupby
from typing import NamedTuple

from markdown_it.rules_block.table import escapedSplit

from gatekeeper.chunking.blocks import parse_text_blocks, update_open_fence
from gatekeeper.results import GAP_MARKER
from gatekeeper.retrieval.reading.result import DocumentSlice

_DELIMITER_CELL = re.compile(r":?-+:?")
_HEADING = re.compile(r"#{1,6} .*")
_ALIGNED_TEXT = re.compile(r"\t| {3}|^ |^```", re.MULTILINE)


class _Line(NamedTuple):
    text: str
    offset: int
    cells: list[str]
    """Empty for a line that has no pipe, or is in a code block."""

    @property
    def is_delimiter(self) -> bool:
        return bool(self.cells) and all(map(_DELIMITER_CELL.fullmatch, self.cells))


def render_slice(document_slice: DocumentSlice) -> str:
    """Return the slice's `lead` and `text` as HTML, with the requested span in `mark` elements."""
    text = document_slice.format_text()
    lead_length = len(text) - len(document_slice.text.rstrip())
    start, end = document_slice.span_start or 0, document_slice.span_end or 0
    return render_document_text(text, range(lead_length + start, lead_length + end))


def render_document_text(text: str, highlight: range = range(0)) -> str:
    """Return `text` as paragraphs and tables, with the offsets in `highlight` marked.

    A Markdown parser does not fit: the readers write tables without a delimiter row, an excerpt
    has gaps between rows, and GitHub's table rule discards the cells beyond the header's width.
    """
    lines, parts, index = list(_parse_lines(text)), list[str](), 0
    text_start = 0
    while index < len(lines):
        end = _find_table_end(lines, index)
        if end - index > 1:
            parts += _render_paragraphs(lines[text_start:index], highlight)
            parts.append(_render_table(lines[index:end], highlight))
            text_start = end
        index = end
    return "".join([*parts, *_render_paragraphs(lines[text_start:], highlight)])


def _parse_lines(text: str) -> Iterator[_Line]:
    offset, fence = 0, ""
    for line in text.split("\n"):
        fence, row = update_open_fence(fence, line), line.strip()
        cells = escapedSplit(row) if "|" in row and not fence else []
        if len(cells) > 1 and not cells[-1]:
            cells.pop()
        yield _Line(line, offset, [cell.strip() for cell in cells[row.startswith("|") :]])
        offset += len(line) + 1


def _find_table_end(lines: Sequence[_Line], start: int) -> int:
    """Return the index after the table that begins at `start`, or `start + 1` if none does."""

    def has_delimiter_below(index: int) -> bool:
        return index + 1 < len(lines) and lines[index + 1].is_delimiter

    def is_row(index: int) -> bool:
        if index == len(lines) or not lines[index].cells:
            return False
        row = lines[index].text.strip()
        return has_delimiter_below(start) or row[0] == row[-1] == "|"

    end = start + 1
    while is_row(start) and end < len(lines):
        # Rows after a gap belong to this table, unless they have their own header or width.
        is_inner_gap = (
            lines[end].text == GAP_MARKER
            and is_row(end + 1)
            and len(lines[end + 1].cells) == len(lines[start].cells)
            and not has_delimiter_below(end + 1)
        )
        if not (is_row(end) or is_inner_gap):
            break
        end += 1
    return end


def _render_table(lines: Sequence[_Line], highlight: range) -> str:
    rows = []
    for index, line in enumerate(lines):
        if not line.cells:
            column_count = len(lines[0].cells)
            rows.append(f'<tr class="gap"><td colspan="{column_count}">{GAP_MARKER}</td></tr>')
        elif not (index and line.is_delimiter and len(rows) == 1):
            tag = "td" if index else "th"
            is_marked = bool(_clip_range(highlight, line.offset, len(line.text)))
            cells = (_render_text(cell, range(len(cell) * is_marked)) for cell in line.cells)
            rows.append(f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>")
    return f"<table>{''.join(rows)}</table>"


def _render_paragraphs(lines: Sequence[_Line], highlight: range) -> Iterator[str]:
    for has_text, group in groupby(lines, key=lambda line: bool(line.text.strip())):
        if has_text:
            paragraph = list(group)
            text = "\n".join(line.text for line in paragraph)
            class_name = "aligned" if _ALIGNED_TEXT.search(text) else "prose"
            class_name = "heading" if _HEADING.fullmatch(text) else class_name
            text = _unwrap_prose(text) if class_name == "prose" else text
            content = _render_text(text, _clip_range(highlight, paragraph[0].offset, len(text)))
            yield f'<p class="{class_name}">{content}</p>'


def _unwrap_prose(text: str) -> str:
    """Replace each line break of hard-wrapped prose with a space, which keeps the offsets."""
    parts, offset = [], 0
    for block in parse_text_blocks(StringIO(text)):
        start = text.index(block.text, offset)
        parts += [text[offset:start], block.text.replace("\n", " ")]
        offset = start + len(block.text)
    return "".join(parts) + text[offset:]


def _clip_range(offsets: range, start: int, length: int) -> range:
    """Return the part of `offsets` in the `length` characters from `start`, relative to `start`."""
    return range(max(offsets.start - start, 0), min(offsets.stop - start, length))


def _render_text(text: str, highlight: range) -> str:
    if not highlight:
        return escape(text)
    start, end = highlight.start, highlight.stop
    return f"{escape(text[:start])}<mark>{escape(text[start:end])}</mark>{escape(text[end:])}"
