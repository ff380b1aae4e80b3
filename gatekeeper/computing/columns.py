"""A table in memory, whose columns parse their cells on first use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.computing.text_array import TextArray
from gatekeeper.computing.wording import find_labels, fold_text, get_phrases, split_name
from gatekeeper.text.timestamps import Timestamp, find_timestamp_matches, has_ambiguous_order
from gatekeeper.text.timestamps import parse_timestamps as parse_timestamp_texts

Mask = NDArray[np.bool_]

_SAMPLE_SIZE = 100
_EMPTY_VALUES = frozenset(["", "-", "–", "—", '""', "[]", "n/a", "null", "nan", "none"])
_DIGITS_TO_ZERO = str.maketrans("123456789−\xa0\u202f", "000000000-  ")
# These patterns match a value's shape, in which every digit is 0.
_QUANTITY = re.compile(r"[-+]?([€$£¥₽]|[A-Z]{3} )? ?-?(0(?:[0.,' ]*0)?) ?([^\d\s.,()+-]{1,8})?")
_POINT_DECIMAL = re.compile(r"(?:0+|0{1,3}(?:[,' ]000)+)(?:\.0+)?")
_COMMA_DECIMAL = re.compile(r"(?:0+|0{1,3}(?:[.' ]000)+)(?:,0+)?")
_DATE_HINT = re.compile(r"\d\D+\d.*\d|\d\d\D+\d|\w \d")
_YEAR = re.compile(r"(?:19|20)\d\d")
# Sums of float64 values are exact to this many significant digits.
_MAX_DIGITS = 15


class WithheldError(Exception):
    """The value cannot be computed with certainty. The message is a `ComputedValue.reason`."""


class Numbers(NamedTuple):
    """Parsed numbers, with NaN for an empty cell."""

    values: NDArray[np.float64]
    unit: str
    decimal_count: int


class Column:
    """The cells below one header name.

    Attributes:
        name: The header name.
        cells: The text in each row, possibly padded with spaces.
        tokens: The tokens of `name`.
    """

    def __init__(self, name: str, cells: Sequence[str]) -> None:
        self.name, self.tokens = name, split_name(name)
        self.cells = cells if isinstance(cells, TextArray) else TextArray.from_strings(cells)

    @cached_property
    def labels(self) -> set[str]:
        """The labels of the phrases in `name`, such as "price"."""
        return find_labels(self.tokens)

    @cached_property
    def folded_text(self) -> str:
        """All cells without case and accents, for a quick substring test."""
        # Encoding a column of mostly distinct cells takes longer than searching all of them.
        is_varied = 2 * len(set(self._sample)) > len(self._sample)
        if is_varied and (text := self.cells.join_lines()).isascii():
            return fold_text(text)
        return fold_text("\n".join(self.values))

    @cached_property
    def folded_values(self) -> list[str]:
        """Each of `values` without case and accents."""
        return fold_text("\n".join(self.values)).split("\n")

    @cached_property
    def _encoding(self) -> tuple[list[str], NDArray[np.intp]]:
        """The dictionary encoding. Cells that differ only in case or padding are one value."""
        cells, cell_codes = self.cells.encode_dictionary()
        codes_by_key: dict[str, int] = {}
        values: list[str] = []
        codes: list[int] = []
        for cell in cells:
            value = cell.strip(" *`")
            key = "" if (key := value.lower()) in _EMPTY_VALUES else key
            codes.append(code := codes_by_key.setdefault(key, len(values)))
            if code == len(values):
                values.append(key and value)
        return values, np.array(codes, np.intp)[cell_codes]

    @property
    def values(self) -> list[str]:
        """The distinct values. An empty cell or a placeholder is ""."""
        return self._encoding[0]

    @property
    def codes(self) -> NDArray[np.intp]:
        """For each row, the index of its value in `values`."""
        return self._encoding[1]

    @cached_property
    def _sample(self) -> list[str]:
        cells = (cell.strip(" *`") for cell in self.cells[:: len(self.cells) // _SAMPLE_SIZE + 1])
        return [cell for cell in cells if cell.lower() not in _EMPTY_VALUES]

    @cached_property
    def is_unique(self) -> bool:
        """Whether no two rows have the same value."""
        prefix = self.cells[:_SAMPLE_SIZE]
        return len(set(prefix)) == len(prefix) and len(self.cells.encode_dictionary()[0]) == len(
            self.cells
        )

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most values are numbers, with or without a unit."""
        shapes = [cell.translate(_DIGITS_TO_ZERO) for cell in self._sample]
        count = sum(bool(_QUANTITY.fullmatch(shape)) for shape in shapes)
        return 2 * count > len(shapes) and not self.is_date

    @cached_property
    def is_date(self) -> bool:
        """Whether most values are dates."""
        if 2 * sum(map(bool, map(_DATE_HINT.search, self._sample))) <= len(self._sample):
            return False
        count = sum(
            2 * (match.end - match.start) > len(cell) and match.timestamp.month is not None
            for cell in self._sample
            for match in find_timestamp_matches(cell)[:1]
        )
        return 2 * count > len(self._sample)

    @cached_property
    def is_year(self) -> bool:
        """Whether the values are years."""
        return bool(self._sample) and all(map(_YEAR.fullmatch, self._sample))

    @cached_property
    def true_values(self) -> list[bool] | None:
        """For a column of yes and no or 1 and 0, whether each of `values` is true; else None."""
        true_words = get_phrases("true") | {"1"}
        words = true_words | get_phrases("false") | {"0", ""}
        if all(fold_text(cell) in words for cell in self._sample):
            folded = list(map(fold_text, self.values))
            if words.issuperset(folded) and any(folded):
                return [value in true_words for value in folded]
        return None

    def build_mask(self, value_flags: Sequence[bool] | Mask) -> Mask:
        """Return for each row the flag of its value, given one flag for each of `values`."""
        return np.asarray(value_flags, bool)[self.codes]

    def parse_numbers(self, rows: Mask, language: str) -> Numbers:
        """Return the number in each of `rows`, and NaN for the other rows.

        Raises:
            WithheldError: A cell is not a number, or the unit or the notation is not uniform.
        """
        cells, codes = self.cells.take_items(np.flatnonzero(rows)).encode_dictionary()
        numbers = parse_numbers(cells[:], f'column "{self.name}"', language, self._sample)
        values = np.full(len(rows), np.nan)
        values[rows] = numbers.values[codes]
        return numbers._replace(values=values)

    def parse_timestamps(self) -> list[Timestamp | None]:
        """Return the timestamp of each of `values`, or None for the empty value.

        Raises:
            WithheldError: A value is not a date, or the order of day and month is unknown.
        """
        if self.is_year and all(map(_YEAR.fullmatch, filter(None, self.values))):
            return [Timestamp(int(value)) if value else None for value in self.values]
        timestamps = parse_timestamp_texts(self.values)
        if any(value and not parsed for value, parsed in zip(self.values, timestamps, strict=True)):
            raise WithheldError(f'column "{self.name}" has values that are not dates')
        if has_ambiguous_order(self.values):
            raise WithheldError(f'the order of day and month in column "{self.name}" is unknown')
        return timestamps


@dataclass(frozen=True)
class Table:
    """All rows of one table.

    Attributes:
        chunk: The chunk with its first row, which supplies the source and the title.
        header: The header lines as the document has them; empty for JSON records.
        caption: The headings above it, or the path of a JSON array.
        location: Its location in the document.
        columns: One or more columns of equal length.
        problem: Why the rows may be incomplete, as a `ComputedValue.reason`; otherwise empty.
    """

    chunk: Chunk
    header: str
    caption: str
    location: str
    columns: Sequence[Column]
    problem: str = ""

    @property
    def row_count(self) -> int:
        """The number of rows below the header."""
        return len(self.columns[0].cells)

    def format_row(self, index: int) -> str:
        """Return the row at `index` as a line of a Markdown table."""
        return format_cells([column.cells[index] for column in self.columns])


def format_cells(cells: Sequence[str]) -> str:
    """Return `cells` as a line of a Markdown table."""
    return "| " + " | ".join(cell.strip().replace("|", r"\|") for cell in cells) + " |"


def parse_numbers(
    cells: Sequence[str], description: str, language: str, examples: Sequence[str] = ()
) -> Numbers:
    """Parse `cells`, which must share one unit and one notation.

    Args:
        cells: Numbers, each with an optional unit, and empty cells.
        description: How an error message refers to `cells`.
        language: The language of the question. In English and Chinese, "1,200" is 1200.
        examples: Other numbers from the same source, which may show its notation.

    Raises:
        WithheldError: A cell is not a number, or the unit or the notation is not uniform.
    """
    text = "\n".join(cells)
    # A million cells have a few dozen shapes, so only those are matched against patterns.
    padded_shapes = set(text.translate(_DIGITS_TO_ZERO).split("\n"))
    empty_cells = {shape for shape in padded_shapes if shape.strip().lower() in _EMPTY_VALUES}
    matches = [_QUANTITY.fullmatch(shape.strip(" *`")) for shape in padded_shapes - empty_cells]
    quantities = list(filter(None, matches))
    if len(quantities) < len(matches):
        raise WithheldError(f"{description} has values that are not numbers")
    units = {(match[1] or "").strip() + (match[3] or "") for match in quantities}
    if len(units) > 1:
        raise WithheldError(f"{description} mixes units or currencies")
    shapes = {match[2] for match in quantities}
    example_matches = (_QUANTITY.fullmatch(cell.translate(_DIGITS_TO_ZERO)) for cell in examples)
    all_shapes = shapes | {match[2] for match in example_matches if match}
    separator = _find_decimal_separator(all_shapes, language)
    if not separator or any(shape.count("0") > _MAX_DIGITS for shape in shapes):
        raise WithheldError(f"the number format of {description} is ambiguous")
    if empty_cells:
        text = "\n".join("0" if cell in empty_cells else cell for cell in cells)
    for unit in {part.strip() for match in quantities for part in (match[1], match[3]) if part}:
        text = text.replace(unit, "")
    table = dict.fromkeys(map(ord, " \xa0\u202f'*`.,")) | {ord(separator): ".", ord("−"): "-"}
    try:
        values = np.fromiter(map(float, text.translate(table).split()), float, len(cells))
    except ValueError:
        raise WithheldError(f"{description} has values that are not numbers") from None
    if empty_cells:
        values[[cell in empty_cells for cell in cells]] = np.nan
    decimal_count = max((len(shape.partition(separator)[2]) for shape in shapes), default=0)
    return Numbers(values, "".join(units), decimal_count)


def _find_decimal_separator(shapes: set[str], language: str) -> str:
    """Return the separator with which all `shapes` are valid; "" if both or neither are."""
    allows_point = all(map(_POINT_DECIMAL.fullmatch, shapes))
    allows_comma = all(map(_COMMA_DECIMAL.fullmatch, shapes))
    if allows_point and allows_comma:
        marks = set("".join(shapes)) & set(".,")
        is_clear = not marks or (marks == {","} and language in ("english", "chinese"))
        return "." if is_clear else ""
    return "." if allows_point else "," if allows_comma else ""
