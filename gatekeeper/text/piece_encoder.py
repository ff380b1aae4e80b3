"""A byte-pair encoder in Python, which loads ten times faster than tiktoken and runs slower."""

from binascii import b2a_base64
from bisect import bisect_left
from functools import cache
from time import thread_time

import numpy as np
import regex
from numpy.lib.stride_tricks import sliding_window_view

# About the difference in load time, after which tiktoken would have been as fast.
_MAX_CPU_SECONDS = 0.25
# Merging takes time quadratic in the length of a piece.
_MAX_PIECE_CHARS = 300
_KEY_BYTES = 16
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15


class _Vocabulary:
    """Finds tokens in `content` by binary search on a hash, with no Python object per token."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        data = np.frombuffer(content + bytes(_KEY_BYTES), np.uint8)
        ends = np.flatnonzero(data == ord(" "))
        starts = np.append(0, np.flatnonzero(data == ord("\n")) + 1)[: len(ends)]
        masks = np.tri(_KEY_BYTES + 1, _KEY_BYTES, -1, np.uint8) * 255
        keys = sliding_window_view(data, _KEY_BYTES)[starts]
        keys &= masks.take(ends - starts, axis=0, mode="clip")
        low, high = keys.view("<u8").T
        hashes = low * np.uint64(_HASH_MULTIPLIER) + high
        order = hashes.argsort()
        # A memoryview returns an element several times faster than an array.
        self._hashes, self._ids, self._starts = hashes[order].data, order.data, starts.data
        self.size = len(starts)

    def find_id(self, token: bytes) -> int:
        """Return the ID of `token`, or `size` if it is not in the vocabulary."""
        encoded = b2a_base64(token, newline=False)
        high, low = divmod(int.from_bytes(encoded[:_KEY_BYTES], "little"), 1 << 64)
        token_hash = (low * _HASH_MULTIPLIER + high) % (1 << 64)
        index = bisect_left(self._hashes, token_hash)
        while index < self.size and self._hashes[index] == token_hash:
            if self._content.startswith(encoded + b" ", self._starts[self._ids[index]]):
                return int(self._ids[index])
            index += 1
        return self.size


class PieceEncoder:
    """Gives the same token IDs as tiktoken, for a limited amount of text.

    Args:
        pattern: Matches each piece of a text. No token crosses a piece boundary.
        vocabulary: A `.tiktoken` file: one line per token, in the order of the IDs.
    """

    def __init__(self, pattern: str, vocabulary: bytes) -> None:
        self._pattern = regex.compile(pattern)
        self._vocabulary = _Vocabulary(vocabulary)
        self._find_id = cache(self._vocabulary.find_id)
        self._ids_by_piece: dict[str, list[int]] = {}
        self._cpu_seconds = 0.0

    def encode_text(self, text: str) -> list[int] | None:
        """Return the token IDs of `text`, or None if the caller should use tiktoken."""
        if self._cpu_seconds > _MAX_CPU_SECONDS:
            return None
        start_time, token_ids = thread_time(), []
        for piece in self._pattern.findall(text):
            if (piece_ids := self._ids_by_piece.get(piece)) is None:
                if len(piece) > _MAX_PIECE_CHARS:
                    return None
                try:
                    piece_ids = self._ids_by_piece[piece] = self._merge_bytes(piece.encode())
                except UnicodeEncodeError:  # tiktoken repairs surrogates before it splits a text.
                    return None
            token_ids += piece_ids
        self._cpu_seconds += thread_time() - start_time
        return token_ids

    def _merge_bytes(self, piece: bytes) -> list[int]:
        """Repeatedly join the leftmost two adjacent parts that form the token of the lowest ID."""
        get_id, missing_id = self._find_id, self._vocabulary.size
        if (token_id := get_id(piece)) != missing_id:
            return [token_id]
        parts = [piece[index : index + 1] for index in range(len(piece))]
        pair_ids = [get_id(piece[index : index + 2]) for index in range(len(piece) - 1)]
        while pair_ids and (lowest_id := min(pair_ids)) != missing_id:
            index = pair_ids.index(lowest_id)
            parts[index] += parts.pop(index + 1)
            del pair_ids[index]
            for left in range(max(0, index - 1), min(index + 1, len(pair_ids))):
                pair_ids[left] = get_id(parts[left] + parts[left + 1])
        return list(map(get_id, parts))
