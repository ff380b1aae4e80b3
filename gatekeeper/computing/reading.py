"""Rebuild the tables of a document from its chunks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise, zip_longest

from gatekeeper.chunking.chunk import Chunk, Sentence
from gatekeeper.chunking.locations import OCR_MARK, merge_locations
from gatekeeper.computing.columns import Column, Table
from gatekeeper.computing.parse_cache import parse_cached
from gatekeeper.computing.text_array import split_columns
from gatekeeper.retrieval.retriever import DocumentScan

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_ARRAY_ITEM = re.compile(r"([^\[]*)\[(\d+)\]\.?(.*)")
_JSON_KEY = re.compile(r"(?:^|, )([^,:\[\]]{1,100}): ")
_NON_ROW_BREAK = re.compile(r"\n(?!(?<=\|\n)\|)")  # A line break that is not between two pipes.
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_MAX_JSON_COLUMNS = 200
_LOAD_BATCH_SIZE = 1000
_EXCERPT_PROBLEM = "the passages may hold only part of the table"


@dataclass
class _RowGroup:
    """Consecutive rows with one header, or with `header` None, consecutive other text."""

    header: str | None
    chunk: Chunk | None = None
    texts: list[str] = field(default_factory=list)
    """Each has one or more rows."""
    locations: list[str] = field(default_factory=list)
    problem: str = ""


def has_rows(chunk: Chunk) -> bool:
    """Return whether `chunk` has a table row or a JSON record."""
    return _is_json(chunk) or any("|" in sentence.lead for sentence in chunk.sentences)


def read_tables(scan: DocumentScan) -> list[Table]:
    """Return the tables in `scan` that have a header and list one record in each row."""
    return parse_cached(_parse_tables, [scan])


def _parse_tables(scans: Sequence[DocumentScan]) -> tuple[list[Table], int]:
    """Return the tables in `scans`, and the number of characters in `scans`."""
    char_count = sum(sum(map(len, scan.texts)) for scan in scans)
    return [table for scan in scans for table in _find_tables(scan)], char_count


def _find_tables(scan: DocumentScan) -> list[Table]:
    if _is_json(scan.load_chunks([0])[0]):
        return list(_read_json_tables(scan))
    groups = _group_rows(scan)
    for previous, group in pairwise(groups):
        # A table that continues on the next page may be read with a row as its header.
        if previous.texts and group.texts and _count_cells(previous) == _count_cells(group):
            previous.problem = group.problem = "the table may continue under another header"
    if scan.is_excerpt:
        groups[-1].problem = _EXCERPT_PROBLEM
    return [table for group in groups if (table := _build_table(group, scan.problem))]


def _is_json(chunk: Chunk) -> bool:
    is_array_item = _ARRAY_ITEM.fullmatch(chunk.sentences[0].location) is not None
    return is_array_item or chunk.source.lower().endswith(_JSON_SUFFIXES)


def _load_chunks(scan: DocumentScan, indexes: Sequence[int]) -> Iterator[Chunk]:
    for start in range(0, len(indexes), _LOAD_BATCH_SIZE):
        yield from scan.load_chunks(indexes[start : start + _LOAD_BATCH_SIZE])


def _group_rows(scan: DocumentScan) -> list[_RowGroup]:
    """Group the rows by table. Chunks in the middle of a long table are not loaded."""
    groups = [_RowGroup(None)]
    kinds = [
        "|" in text and 1 + (text[0] == "|" and not _NON_ROW_BREAK.search(text))
        for text in scan.texts
    ]
    for kind, run in groupby(range(len(kinds)), kinds.__getitem__):
        indexes = list(run)
        if not kind:
            groups.append(_RowGroup(None))
            continue
        if kind == 2 and len(indexes) > 3:  # These chunks consist of rows only.
            first, second, last = scan.load_chunks([*indexes[:2], indexes[-1]])
            leads = {sentence.lead for sentence in (*second.sentences, *last.sentences)}
            texts = scan.texts[indexes[1] : indexes[-1]]
            header, body = second.opening_lead, "\n".join(texts)
            if len(leads) == 1 and header == _get_header(second.sentences[0]) not in body:
                _add_chunk(groups, first)
                _add_chunk(groups, second)
                groups[-1].texts.append(body[len(second.text) + 1 :])
                _add_chunk(groups, last)
                continue
        for chunk in _load_chunks(scan, indexes):
            _add_chunk(groups, chunk)
    return groups


def _get_header(sentence: Sentence) -> str:
    """Return the lines of the lead of `sentence` that are not section rows."""
    lines = [line for line in sentence.lead.split("\n") if "|" in line]
    return "\n".join(
        line for index, line in enumerate(lines) if not index or "|" in line.strip("| ")
    )


def _add_chunk(groups: list[_RowGroup], chunk: Chunk) -> None:
    """Append the sentences of `chunk` to `groups`."""
    for sentence in chunk.sentences:
        text = chunk.text[sentence.start : sentence.end].strip()
        header = _get_header(sentence) if "|" in text or "|" in sentence.lead else None
        group = groups[-1]
        if group.header and text in group.header.split("\n"):  # It is repeated on each page.
            continue
        if header and header != group.header:
            # The rows of this header were taken for a table's body.
            while groups[-1].texts and groups[-1].texts[-1] in header.split("\n"):
                groups[-1].texts.pop()
                if not groups[-1].texts:
                    groups.pop()
        if header != groups[-1].header:
            groups.append(_RowGroup(header, chunk))
        if header is not None:
            group = groups[-1]
            group.texts.append(text)
            group.locations[1:] = [chunk.locate_span(sentence.start, sentence.end)]
            if header and sentence.lead != header:
                group.problem = "section rows divide the table"
            if OCR_MARK in sentence.location:
                group.problem = "the table was read by OCR"


def _split_row(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.removeprefix("|"))
    return [cell.replace(r"\|", "|") for cell in (cells if cells[-1] else cells[:-1])]


def _count_cells(group: _RowGroup) -> int:
    return len(_split_row(group.texts[0].partition("\n")[0]))


def _build_table(group: _RowGroup, problem: str) -> Table | None:
    if not (group.header and group.chunk and group.texts):
        return None
    header_rows = [
        [cell.strip(" *`") for cell in _split_row(line)] for line in group.header.split("\n")
    ]
    names = [
        " ".join(dict.fromkeys(filter(None, parts)))
        for parts in zip_longest(*header_rows, fillvalue="")
    ]
    # In a statement by period, rows are line items and subtotals, which must not be aggregated.
    first_cell = _split_row(group.texts[0])[0].strip()
    if any(map(_YEAR.search, names)) or not (names[0] or first_cell.isdecimal()):
        return None
    body = "\n".join(group.texts)
    columns: Sequence[Sequence[str]] = split_columns(body, len(names))
    if not columns:
        rows = list(map(_split_row, body.split("\n")))
        is_cut = group.header[0] == "|" and (body[0] != "|" or body.count("\n|") < len(rows) - 1)
        if is_cut or any("".join(row[len(names) :]).strip() for row in rows):
            problem = problem or "some rows do not line up with the header"
        columns = [[row[i] if i < len(row) else "" for row in rows] for i in range(len(names))]
    return Table(
        group.chunk,
        group.header,
        " > ".join(group.chunk.headings),
        merge_locations(group.locations),
        list(map(Column, names, columns)),
        problem or group.problem,
    )


def _read_json_tables(scan: DocumentScan) -> Iterator[Table]:
    """Yield a table for each outermost array of objects, or for the lines of a JSON Lines file."""
    arrays: dict[str, tuple[Chunk, dict[str, dict[str, str]]]] = {}
    for chunk in _load_chunks(scan, range(len(scan.texts))):
        for sentence in chunk.sentences:
            text, location = chunk.text[sentence.start : sentence.end], sentence.location
            if item := _ARRAY_ITEM.fullmatch(location):
                path, subpath, row_id = item[1], item[3], f"{item[1]}[{item[2]}]"
                text = text.removeprefix(f"{location}: ")
            elif location.startswith("line "):
                path, subpath, row_id = "", "", location
            else:
                continue
            record = arrays.setdefault(path, (chunk, {}))[1].setdefault(row_id, {})
            rest, *fields = _JSON_KEY.split(text)
            if rest or "[" in subpath:  # A long string, or an item of a nested array.
                key = subpath.partition("[")[0] or sentence.lead.rpartition("\n")[2].rstrip(":")
                record[key] = f"{record.get(key, '')} {text}"
                continue
            for key, value in zip(fields[::2], fields[1::2], strict=True):
                record[f"{subpath}.{key}".lstrip(".")] = value
    problem = scan.problem or (_EXCERPT_PROBLEM if scan.is_excerpt else "")
    for path, (chunk, records) in arrays.items():
        names = dict.fromkeys(key for record in records.values() for key in record)
        if 0 < len(names) <= _MAX_JSON_COLUMNS:
            rows = records.values()
            columns = [Column(name, [row.get(name, "") for row in rows]) for name in names]
            yield Table(chunk, "", path, merge_locations(list(records)), columns, problem)
