"""Parse lines of plain text or Markdown into blocks: headings, prose and records.

A stanza is a line together with the lines nested under it, such as an `interface` section of a
router configuration.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from gatekeeper.chunking.edited_lines import EditedLine
from gatekeeper.text.table_structure import Row, classify_cell, count_header_rows
from gatekeeper.text.terms import strip_markup

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"(={3,}|-{3,})\s*")
_FENCE = re.compile(r"\s*(```|~~~)[^`]*$")
_FENCE_OPENING = re.compile(r"(?:`+|~+)[\w+#-]{0,20}")
LIST_ITEM = re.compile(r"\s*(?:[-+*•]|\(?(?:\d{1,3}|[a-zа-я]|[ivx]{2,4})[.)])\s")
_INI_SECTION = re.compile(r"\[+[\w .:\"/-]{1,80}\]+\s*")
_LOG_LINE_START = re.compile(r".{0,30}?\d\d:\d\d:\d\d|\W?(?:DEBUG|INFO|WARN|WARNING|ERROR|FATAL)\b")
_COLUMN_GAP = re.compile(r"(?<=\S)(?: {2,}|\t+)(?=\S)")
# Matching the punctuation first, with a lookbehind for the letter, scans logs several times faster.
_SENTENCE_END = re.compile(
    r"[.!?。！？](?:(?<=[。！？])|(?:(?<=[^\W\d].)|(?<=[^\W\d]\W.))[\"”»)]?(?:\s|$))"
)
_ASSIGNMENT = re.compile(r"\s*[\w.-]+(?:\s*=|:\s)")
_ALPHANUMERIC = re.compile(r"[^\W_]")
_MAX_LEAD_CHARS = 300
_MAX_TABLE_HEADER_CHARS = 2000
_MAX_PARAGRAPH_LINES = 200
_TABLE_SAMPLE_ROWS = 10
_MIN_WRAP_WIDTH = 20


class Block(NamedTuple):
    """A heading, a prose paragraph, or a record (a table row, log line or line of code).

    Attributes:
        kind: The block type. Only prose is split into sentences.
        text: The content.
        gap: The separator text between the previous block and this one.
        line: The 1-based number of the first line.
        headings: The enclosing headings, outermost first.
        lead: Earlier lines that the block needs as context, such as its table header.
        location: For example "page 3" or "sheet Prices, row 400"; empty if `line` is the location.
        part: The id and title of the block's document, in a file that contains many documents.
        open_fence: The fence, such as "```python", of the code block that contains the block.
        skipped_chars: The length of the source text, such as front matter, omitted before `gap`.
        removed_chars: How much shorter `gap` and `text` are than their source, if a reader edited
            them; None if they are verbatim.
    """

    kind: Literal["heading", "prose", "record"]
    text: str
    gap: str = "\n\n"
    line: int = 1
    headings: tuple[str, ...] = ()
    lead: str = ""
    location: str = ""
    part: tuple[str, str] | None = None
    open_fence: str = ""
    skipped_chars: int = 0
    removed_chars: int | None = None


@dataclass
class _ParentLine:
    """A line that later lines may be nested under."""

    indent: float
    text: str
    persists_after_blank_line: bool


class _TextOutline:
    """Tracks the headings, parent lines and table header that apply to the next line."""

    def __init__(self) -> None:
        self._heading_stack: list[tuple[int, str]] = []
        self._parent_stack: list[_ParentLine] = []
        self._table_header = ""
        self._follows_table_header = False
        self.headings: tuple[str, ...] = ()

    def start_section(self, level: int, text: str) -> None:
        """Start a section with the heading `text`, closing those at `level` or deeper."""
        self._heading_stack = [heading for heading in self._heading_stack if heading[0] < level]
        self._heading_stack.append((level, strip_markup(text).strip("#* \t\r\n")[:_MAX_LEAD_CHARS]))
        self.headings = tuple(text for _, text in self._heading_stack)
        self._parent_stack.clear()

    def end_paragraph(self) -> None:
        """End the current table, and drop the last parent line if nothing depends on it."""
        self._table_header = ""
        if self._parent_stack and not self._parent_stack[-1].persists_after_blank_line:
            self._parent_stack.pop()

    def add_line(self, text: str, next_lines: Sequence[str], *, in_code: bool) -> str:
        """Record the line `text` and return its lead: its table header or up to three parents.

        `next_lines` are the next few lines. `in_code` is true inside a fenced code block.
        """
        content = text.strip()
        if not _is_table_row(content):
            self._table_header = ""
        elif self._table_header:
            header = self._table_header
            if self._follows_table_header and _is_period_header(header, content, next_lines):
                self._table_header += f"\n{content}"
            self._follows_table_header = False
            return header
        elif len(content) <= _MAX_TABLE_HEADER_CHARS and (
            "|" in content or not re.search(r"\d", content)
        ):
            self._table_header, self._follows_table_header = content, True

        indent: float = len(text) - len(text.lstrip())
        if _INI_SECTION.fullmatch(text):
            indent = -1
        elif in_code or LIST_ITEM.match(text):
            indent += 0.5  # lists and code nest under their lead-in even when not indented
        while self._parent_stack and self._parent_stack[-1].indent >= indent:
            self._parent_stack.pop()
        lead = ""
        if self._parent_stack:
            self._parent_stack[-1].persists_after_blank_line = True
            lead = "\n".join(parent.text for parent in self._parent_stack[-3:])

        is_lead_in = content.rstrip("*").endswith((":", "：", "{")) or indent < 0
        if is_lead_in:
            content = re.split(r"(?<=\. )(?=[A-ZА-Я])|(?<=。)", content)[-1]
        if len(content) <= _MAX_LEAD_CHARS and (
            is_lead_in or not content.endswith((".", "。", ";"))
        ):
            self._parent_stack.append(_ParentLine(indent, content, is_lead_in))
        return lead


def parse_text_blocks(
    lines: Iterable[str], *, detect_headings: bool = True, first_line: int = 1
) -> Iterator[Block]:
    """Parse `lines` into blocks, lazily.

    Args:
        lines: Lines of text, including their line endings.
        detect_headings: Recognize Markdown headings and code fences. Pass false for configuration
            files and logs, where `#` starts a comment.
        first_line: The line number of the first of `lines`.

    Yields:
        The blocks in document order.
    """
    outline = _TextOutline()
    gap, line_number, open_fence = "", first_line, ""
    removed_chars: int | None = None
    for paragraph in _split_paragraphs(lines):
        has_edits = EditedLine in map(type, paragraph)
        wrap_width = _estimate_wrap_width(paragraph)
        index = 0
        while index < len(paragraph):
            text, start = paragraph[index], index
            index += 1
            is_fence = detect_headings and _FENCE.match(text) is not None
            if is_fence:
                open_fence = update_open_fence(open_fence, text)
            in_code = bool(open_fence)
            if is_fence or not _ALPHANUMERIC.search(text):
                gap += text
                if has_edits:
                    removed_chars = _add_removed_chars(removed_chars, [text])
                continue
            kind: Literal["heading", "prose", "record"]
            lead = ""
            if detect_headings and not in_code and (heading := _parse_heading(paragraph, start)):
                kind = "heading"
                outline.start_section(*heading)
            else:
                kind = "record" if in_code or _is_record(text) else "prose"
                while kind == "prose" and _is_continuation_line(paragraph, index, wrap_width):
                    text += paragraph[index]
                    index += 1
                next_lines = paragraph[index : index + _TABLE_SAMPLE_ROWS]
                lead = outline.add_line(text, next_lines, in_code=in_code)
            body = text.rstrip()
            line = line_number + start
            block = Block(kind, body, gap, line, outline.headings, lead, open_fence=open_fence)
            if has_edits:
                removed_chars = _add_removed_chars(removed_chars, paragraph[start:index])
            yield block if removed_chars is None else block._replace(removed_chars=removed_chars)
            gap, removed_chars = text[len(body) :], None
        line_number += len(paragraph)
        if not paragraph[-1].strip():
            outline.end_paragraph()


def update_open_fence(open_fence: str, text: str) -> str:
    """Return the code fence that is open after `text`, given the one before it; "" for none."""
    if "```" in text or "~~~" in text:
        for line in filter(_FENCE.match, text.split("\n")):
            open_fence = "" if open_fence else _FENCE_OPENING.findall(line)[0]
    return open_fence


def _add_removed_chars(total: int | None, lines: Sequence[str]) -> int | None:
    """Return `total`, a value of `Block.removed_chars`, updated with the edits in `lines`."""
    counts = [line.removed_chars for line in lines if isinstance(line, EditedLine)]
    return sum(counts, total or 0) if counts else total


def _split_paragraphs(lines: Iterable[str]) -> Iterator[list[str]]:
    """Yield groups of lines, each ending at a blank line or at a size limit so that logs stream."""
    paragraph: list[str] = []
    for line in lines:
        paragraph.append(line)
        if not line.strip() or len(paragraph) == _MAX_PARAGRAPH_LINES:
            yield paragraph
            paragraph = []
    if paragraph:
        yield paragraph


def _parse_heading(paragraph: list[str], index: int) -> tuple[int, str] | None:
    """Return the level and text of the line at `index`, or None if it is not a heading."""
    line = paragraph[index]
    if match := _HEADING.match(line):
        return len(match[1]), match[2]
    is_underlined = index == 0 and len(paragraph) > 1 and _UNDERLINE.fullmatch(paragraph[1])
    if is_underlined and len(line) < 100 and not _is_table_row(line):
        return (1 if paragraph[1].startswith("=") else 2), line
    return None


def _is_table_row(line: str) -> bool:
    tab_count = line.count("\t")
    if line.count("|") >= 2 or (tab_count and tab_count >= 2 + line.startswith("\t")):
        return True
    if tab_count + line.count("  ") < 2:
        return False
    return len(_COLUMN_GAP.findall(line)) >= 2 and not (
        _SENTENCE_END.search(line) or _LOG_LINE_START.match(line)
    )


def _is_period_header(header: str, line: str, next_lines: Sequence[str]) -> bool:
    """Return whether `line`, the row below a pipe table's `header`, names columns by period."""
    rows = []
    for text in takewhile(lambda text: "|" in text, (header, line, *next_lines)):
        if _ALPHANUMERIC.search(text):
            cells = [cell.strip("* \t") for cell in text.strip().removeprefix("|").split("|")]
            while not cells[-1] and len(cells) > 1:
                cells.pop()
            rows.append(Row(cells, sum(map(bool, cells))))
    if len(rows) < 3 or "period" not in map(classify_cell, rows[1].cells[1:]):
        return False
    # A converter writes a merged cell by repeating its text.
    has_column_span = any(left and left == right for left, right in pairwise(rows[0].cells))
    rows[0] = rows[0]._replace(is_header=True, has_column_span=has_column_span)
    return len(line) <= _MAX_TABLE_HEADER_CHARS and count_header_rows(rows) > 1


def _is_record(line: str) -> bool:
    # Prose can contain a timestamp too; a long line with several sentences is not a log line.
    return (len(line) < 500 and _LOG_LINE_START.match(line) is not None) or _is_table_row(line)


def _estimate_wrap_width(paragraph: list[str]) -> float:
    """Return the minimum length of a hard-wrapped line, or infinity if `paragraph` is not prose."""
    if len(paragraph) < 2:
        return float("inf")
    text = "".join(paragraph)
    if not _SENTENCE_END.search(text) and not text.rstrip().endswith((".", ":", ";")):
        return float("inf")
    non_whitespace = "".join(text.split())
    if sum(map(str.isalpha, non_whitespace)) < 0.75 * len(non_whitespace):
        return float("inf")
    return max(_MIN_WRAP_WIDTH, 0.6 * min(120, max(map(len, paragraph))))


def _is_continuation_line(paragraph: list[str], index: int, wrap_width: float) -> bool:
    """Return whether the line at `index` continues a hard-wrapped previous line."""
    if index == len(paragraph) or wrap_width == float("inf"):
        return False
    previous, line = paragraph[index - 1], paragraph[index]
    breaks_mid_sentence = line[0].islower() and previous.rstrip()[-1].isalpha()
    if len(previous) < (_MIN_WRAP_WIDTH if breaks_mid_sentence else wrap_width):
        return False
    if previous.rstrip().endswith(":") or not _ALPHANUMERIC.search(line) or _is_record(line):
        return False
    if _ASSIGNMENT.match(previous) and _ASSIGNMENT.match(line):
        return False
    return not any(pattern.match(line) for pattern in (LIST_ITEM, _HEADING, _FENCE))
