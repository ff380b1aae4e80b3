"""A sequence of strings in one UTF-8 buffer, with vectorised operations."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import overload

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.int64]
Bytes = NDArray[np.uint8]
BytePattern = Sequence[bytes]
"""For each position, the byte that matches or the first and last byte of a range."""

_BLOCK_BYTES = 2**17  # The temporary arrays of one block fit in the CPU cache.
_LINE_BREAK = ord("\n")
_MIN_VECTORISED_COUNT = 1000
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class TextArray(Sequence[str]):
    """Immutable strings, without a Python object for each of them.

    Args:
        data: The UTF-8 buffer. A single byte between consecutive strings must be a line break.
        starts: The offset in `data` of each string.
        ends: The offset in `data` after each string.
    """

    def __init__(self, data: Bytes, starts: Indexes, ends: Indexes) -> None:
        self._data, self._starts, self._ends = data, starts, ends

    @classmethod
    def from_strings(cls, strings: Sequence[str]) -> "TextArray":
        """Return a copy of `strings`."""
        lines = cls.split_lines(strings)
        if len(lines) == len(strings):
            return lines
        lengths = np.fromiter(map(len, map(str.encode, strings)), np.int64)
        return cls(lines._data, *_compute_offsets(lengths))

    @classmethod
    def split_lines(cls, texts: Sequence[str]) -> "TextArray":
        """Return the concatenated results of splitting each of `texts` at its line breaks."""
        data = np.frombuffer("\n".join(texts).encode(), np.uint8)
        breaks = _find_matches(data, [b"\n"]) if texts else np.zeros(0, np.int64)
        count = len(breaks) + bool(texts)
        return cls(data, np.append(0, breaks + 1)[:count], np.append(breaks, len(data))[:count])

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[str]:
        return iter(self[:])

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        buffer = self._data.data
        if not isinstance(index, slice):
            return str(buffer[self._starts.item(index) : self._ends.item(index)], "utf-8")
        starts, ends = self._starts[index], self._ends[index]
        if len(starts) >= _MIN_VECTORISED_COUNT:
            lines = TextArray(self._data, starts, ends).join_lines().split("\n")
            if len(lines) == len(starts):
                return lines
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        return [str(buffer[start:end], "utf-8") for start, end in spans]

    def take_items(self, indexes: Indexes) -> "TextArray":
        """Return the strings at `indexes`, which share this buffer."""
        return TextArray(self._data, self._starts[indexes], self._ends[indexes])

    def join_lines(self) -> str:
        """Return the strings joined by line breaks."""
        return str(self._compact_buffer()._data.data, "utf-8")

    def encode_dictionary(self) -> tuple["TextArray", Indexes]:
        """Return the distinct strings by first occurrence, and each string's index among them."""
        first_indexes = np.empty(len(self), np.int64)
        for length, indexes in _group_by_length(self._ends - self._starts):
            # Only the empty string has no window, and `indexes[0]` is its first occurrence.
            rows = _view_windows(self._data, length)[self._starts[indexes]] if length else None
            first_indexes[indexes] = indexes[0 if rows is None else _find_first_occurrences(rows)]
        is_first = first_indexes == np.arange(len(self))
        return self.take_items(np.flatnonzero(is_first)), (np.cumsum(is_first) - 1)[first_indexes]

    def find_nonempty(self) -> Indexes:
        """Return the indexes of the strings that are not empty."""
        return np.flatnonzero(self._ends > self._starts)

    def find_substring(self, substring: str) -> Indexes:
        """Return the indexes of the strings that contain `substring`, which has no line break."""
        if not substring:
            return np.arange(len(self))
        array = self._compact_buffer()
        offsets = _find_matches(array._data, [bytes([code]) for code in substring.encode()])
        return array._select_first_matches(offsets)[0]

    def mask_digits(self) -> "TextArray":
        """Return the strings with each ASCII digit replaced by 0."""
        array = self._compact_buffer()
        is_shared = np.may_share_memory(array._data, self._data)
        codes = array._data.copy() if is_shared else array._data
        for start in range(0, len(codes), _BLOCK_BYTES):
            block = codes[start : start + _BLOCK_BYTES]
            digits = block - np.uint8(ord("0"))
            block -= digits * (digits < 10)
        return TextArray(codes, array._starts, array._ends)

    def cut_prefixes(
        self, pattern: BytePattern, excluded_suffix: BytePattern, byte_count: int
    ) -> "TextArray":
        """Cut each string `byte_count` bytes after the start of its first match of `pattern`.

        A match that `excluded_suffix` follows is ignored, and a string without a match stays whole.
        The patterns must match only printable ASCII, and `byte_count` is at most `len(pattern)`.
        """
        array = self._compact_buffer()
        offsets = _find_matches(array._data, pattern)
        is_excluded = offsets + len(pattern) + len(excluded_suffix) <= len(array._data)
        for position, byte_range in enumerate(excluded_suffix, len(pattern)):
            is_excluded &= _is_in_range(
                array._data.take(offsets + position, mode="clip"), byte_range
            )
        indexes, offsets = array._select_first_matches(offsets[~is_excluded])
        ends = array._ends.copy()
        ends[indexes] = offsets + byte_count
        return TextArray(array._data, array._starts, ends)

    def _select_first_matches(self, offsets: Indexes) -> tuple[Indexes, Indexes]:
        """Return the index and first match of each string with any of the ascending `offsets`."""
        indexes = np.searchsorted(self._ends, offsets)
        is_first = np.diff(indexes, prepend=-1) > 0
        return indexes[is_first], offsets[is_first]

    def _compact_buffer(self) -> "TextArray":
        """Return the same strings in a buffer that has only them, joined by line breaks."""
        if not len(self):
            return TextArray(self._data[:0], self._starts, self._ends)
        if np.array_equal(self._starts[1:], self._ends[:-1] + 1):
            start, end = self._starts[0], self._ends[-1]
            return TextArray(self._data[start:end], self._starts - start, self._ends - start)
        lengths = self._ends - self._starts
        starts, ends = _compute_offsets(lengths)
        data = np.full(ends[-1], _LINE_BREAK, np.uint8)
        for length, indexes in _group_by_length(lengths):
            if length:
                rows = _view_windows(self._data, length)[self._starts[indexes]]
                _view_windows(data, length)[starts[indexes]] = rows
        return TextArray(data, starts, ends)


def split_columns(rows_text: str, column_count: int) -> list[TextArray]:
    """Return the columns of the Markdown table rows in `rows_text`.

    The result is empty unless each line has exactly `column_count` cells, starts and ends with a
    pipe, and has no escaped pipe.
    """
    data = np.frombuffer(rows_text.encode(), np.uint8)
    pipes, breaks = np.flatnonzero(data == ord("|")), np.flatnonzero(data == _LINE_BREAK)
    if len(pipes) != (len(breaks) + 1) * (column_count + 1):
        return []
    bounds = pipes.reshape(-1, column_count + 1).T
    is_aligned = np.array_equal(bounds[0], np.append(0, breaks + 1)) and np.array_equal(
        bounds[-1] + 1, np.append(breaks, len(data))
    )
    if not is_aligned or ("\\" in rows_text and "\\|" in rows_text):
        return []
    return [TextArray(data, left + 1, right) for left, right in pairwise(bounds)]


def _compute_offsets(lengths: Indexes) -> tuple[Indexes, Indexes]:
    """Return the start and end offsets of strings of `lengths` bytes, joined by line breaks."""
    ends = np.cumsum(lengths + 1) - 1
    return ends - lengths, ends


def _group_by_length(lengths: Indexes) -> Iterator[tuple[int, Indexes]]:
    """Yield each distinct value of `lengths` with its ascending indexes."""
    if len(lengths):
        # NumPy uses a radix sort for types of up to 16 bits.
        keys = lengths.astype(np.min_scalar_type(lengths.max()))
        order = np.argsort(keys, kind="stable")
        for indexes in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield lengths.item(indexes[0]), indexes


def _view_windows(data: Bytes, length: int) -> NDArray[np.void]:
    """Return a view whose item `i` is `data[i : i + length]`, so that indexing copies strings."""
    return np.ndarray(len(data) - length + 1, f"V{length}", data, strides=(1,))


def _find_first_occurrences(rows: NDArray[np.void]) -> Indexes:
    """Return for each of `rows` the index of the first row that equals it."""
    if len(rows) < _MIN_VECTORISED_COUNT:
        return _find_first_occurrences_by_dictionary(rows, np.arange(len(rows)))
    # Words of up to 8 bytes cover each row. The last word may overlap the one before it.
    word_size = min(8, 2 ** (rows.itemsize.bit_length() - 1))
    last_offset = rows.itemsize - word_size
    columns = [
        np.ndarray(len(rows), f"u{word_size}", rows, offset, (rows.itemsize,))
        for offset in (*range(0, last_offset, word_size), last_offset)
    ]
    block_rows = max(_MIN_VECTORISED_COUNT, 4 * _BLOCK_BYTES // rows.itemsize)
    blocks = [slice(start, start + block_rows) for start in range(0, len(rows), block_rows)]
    hashes = np.zeros(len(rows), np.uint64)
    for block in blocks:
        block_hashes = hashes[block]
        for column in columns:
            block_hashes ^= block_hashes >> np.uint64(32)
            block_hashes += column[block]
            block_hashes *= _HASH_MULTIPLIER
    slot_bits = len(rows).bit_length() + 2
    slots = (hashes >> np.uint64(64 - slot_bits)).view(np.int64)
    # Each slot of the hash table receives the lowest index among its rows.
    table = np.empty(2**slot_bits, np.int32)
    table[slots] = len(rows)
    np.minimum.at(table, slots, np.arange(len(rows), dtype=np.int32))
    first_indexes = table[slots].astype(np.int64)
    is_collision = np.zeros(len(rows), bool)
    for block in blocks:
        is_different = rows[first_indexes[block]].view(np.uint8) != rows[block].view(np.uint8)
        if is_different.any():
            is_collision[block] = is_different.reshape(-1, rows.itemsize).any(axis=1)
    indexes = np.flatnonzero(is_collision)
    first_indexes[indexes] = _find_first_occurrences_by_dictionary(rows[indexes], indexes)
    return first_indexes


def _find_first_occurrences_by_dictionary(rows: NDArray[np.void], indexes: Indexes) -> Indexes:
    """Return for each of `rows` the item of `indexes` that belongs to the first equal row."""
    first_indexes: dict[bytes, int] = {}
    return np.fromiter(map(first_indexes.setdefault, rows.tolist(), indexes.tolist()), np.int64)


def _is_in_range(codes: Bytes, byte_range: bytes) -> NDArray[np.bool_]:
    first, last = byte_range[0], byte_range[-1]
    return codes == np.uint8(first) if first == last else codes - np.uint8(first) <= last - first


def _find_matches(data: Bytes, pattern: BytePattern) -> Indexes:
    """Return the ascending offsets at which `pattern`, which is not empty, matches `data`."""
    offsets = [np.zeros(0, np.int64)]
    end = len(data) - len(pattern) + 1
    for start in range(0, end, _BLOCK_BYTES):
        count = min(_BLOCK_BYTES, end - start)
        is_match = _is_in_range(data[start : start + count], pattern[0])
        for offset, byte_range in enumerate(pattern[1:], start + 1):
            if not is_match.any():
                break
            is_match &= _is_in_range(data[offset : offset + count], byte_range)
        offsets.append(start + np.flatnonzero(is_match))
    return np.concatenate(offsets)
