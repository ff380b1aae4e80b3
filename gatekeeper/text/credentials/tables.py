"""Finds the cells of a table column whose header names a credential."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.text.credentials.labels import find_labels, is_credential_name
from gatekeeper.text.credentials.values import (
    NON_SECRET_WORDS,
    Span,
    is_code,
    is_passphrase,
    is_password_like,
)

_MAX_HEADER_CHARS = 5000
_MAX_HEADER_CELL_CHARS = 50
_MAX_INTERVENING_LINES = 3
_CELL_PATTERNS = {
    "|": re.compile(r"(?:^|(?<=\|))(?:\\.|[^|\\])*+"),
    "\t": re.compile(r"(?:^|(?<=\t))[^\t]*+"),
    "  ": re.compile(r"\S++(?: \S++)*+"),
    ",": re.compile(r'(?:^|(?<=,))(?:"[^"]{0,500}+"|[^,]*+)'),
    ";": re.compile(r'(?:^|(?<=;))(?:"[^"]{0,500}+"|[^;]*+)'),
}
_COLUMN_NAME = re.compile(r"[\w ./#*`()%?-]*+")
_QUALIFIER = re.compile(r"[*` ]*+(?:\(.*\)|(?:for|of|для) .*|[^\W\d]*+\d*+)[*`]*")


class _Header(NamedTuple):
    """A header row. `columns` maps each credential column's index to whether it accepts words."""

    delimiter: str
    cells: list[Span]
    columns: dict[int, bool]


def find_column_values(text: str) -> Iterator[Span]:
    """Yield the credentials in tables delimited by pipes, tabs, spaces, commas or semicolons."""
    header, skipped_count, offset = None, 0, 0
    for line in text.split("\n"):
        spans = _find_in_row(line, header) if header else None
        skipped_count = 0 if spans is not None else skipped_count + 1
        if new_header := _parse_header(line):
            header, skipped_count = new_header, 0
        elif not line.strip() or skipped_count > _MAX_INTERVENING_LINES:
            header = None
        elif spans:
            yield from ((offset + start, offset + end) for start, end in spans)
        offset += len(line) + 1


def has_credential_column(line: str) -> bool:
    """Return whether `line` is a table header in which a column names a credential."""
    return _parse_header(line) is not None


def _parse_header(line: str) -> _Header | None:
    content = line.strip()
    delimiter = next((delimiter for delimiter in _CELL_PATTERNS if delimiter in content), None)
    if delimiter is None or len(line) > _MAX_HEADER_CHARS:
        return None
    is_prose = delimiter in ",;" and f"{delimiter} " in line
    if is_prose or not any(find_labels(line)):
        return None
    cells = _split_cells(line, delimiter)
    names = [line[start:end] for start, end in cells]
    is_list = delimiter in ",;" and not names[-1]
    if (
        is_list
        or max(map(len, names)) > 2 * _MAX_HEADER_CELL_CHARS
        or any(is_password_like(name) for name in names)
    ):
        return None
    if delimiter != "|" and not all(map(_COLUMN_NAME.fullmatch, names)):
        return None
    columns = {
        # A label in the first column may instead be a row of a name/value table.
        index: label.kind == "password" and any(names[:index])
        for index, name in enumerate(names)
        if len(name) <= _MAX_HEADER_CELL_CHARS and name.count(" ") < 4
        for label in find_labels(name)
        if label.kind != "hint" and _QUALIFIER.fullmatch(name, label.end)
    }
    return _Header(delimiter, cells, columns) if columns else None


def _find_in_row(line: str, header: _Header) -> list[Span] | None:
    """Return the credentials in `line`, or None if it is not a row of the table."""
    cells = dict(enumerate(_split_cells(line, header.delimiter)))
    if header.delimiter == "  " and len(cells) != len(header.cells):  # Some cells are empty.
        indexes = {start: index for index, (start, _) in enumerate(header.cells)}
        cells = {indexes[cell[0]]: cell for cell in cells.values() if cell[0] in indexes}
    if len(cells) < 2 or (header.delimiter in ",;" and len(cells) != len(header.cells)):
        return None
    spans = []
    for index, (start, end) in cells.items():
        if index not in header.columns:
            continue
        value = line[start:end]
        accepts_words = header.columns[index]
        is_word = " " not in value and value.lower() not in NON_SECRET_WORDS
        is_word = is_word and not is_code(value) and not is_credential_name(value)
        if is_password_like(value) or (accepts_words and (is_word or is_passphrase(value))):
            spans.append((start, end))
    return spans


def _split_cells(line: str, delimiter: str) -> list[Span]:
    """Return the span of each cell without its padding and quotes."""
    cells = []
    for match in _CELL_PATTERNS[delimiter].finditer(line):
        content = match[0].lstrip(' "`')
        start = match.end() - len(content)
        cells.append((start, start + len(content.rstrip(' "`\r'))))
    return cells
