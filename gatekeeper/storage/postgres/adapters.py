"""Convert Python values to and from PostgreSQL's binary protocol."""

import re
import struct
from dataclasses import dataclass

import numpy as np
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.pq import Format

from gatekeeper.storage.database import escape_nul

_ESCAPE_SEQUENCE = re.compile("\x01([\x01\x02])")
_UNKNOWN_TYPE_OID = 0


@dataclass(frozen=True)
class HalfVector:
    """A query parameter of pgvector's `halfvec` type, holding the output of `pack_vector`."""

    packed_vector: bytes


def adapt_parameter(value: object) -> object:
    """Prepare `value` for binding: escape NUL in strings, and convert enums and tuples."""
    if isinstance(value, str):
        return escape_nul(value)
    if isinstance(value, list | tuple):
        return list(map(adapt_parameter, value))
    # psycopg would send an IntEnum's name instead of its value.
    return int(value) if isinstance(value, int) else value


class _TextLoader(Loader):
    """Decodes `text` and reverses `escape_nul`."""

    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        if "\x01" not in text:
            return text
        return _ESCAPE_SEQUENCE.sub(lambda match: chr(ord(match[1]) - 1), text)


class _VectorDumper(Dumper):
    """Encodes `halfvec`: the dimension count, two unused bytes, and big-endian float16 values."""

    format = Format.BINARY

    def dump(self, obj: HalfVector) -> bytes:
        header = struct.pack(">HH", len(obj.packed_vector) // 2, 0)
        return header + _swap_byte_order(obj.packed_vector)


class _VectorLoader(Loader):
    """Decodes `halfvec` into the format of `pack_vector`."""

    format = Format.BINARY

    def load(self, data: Buffer) -> bytes:
        return _swap_byte_order(data[4:])


def _swap_byte_order(float16_data: Buffer) -> bytes:
    return np.frombuffer(float16_data, np.uint16).byteswap().tobytes()


def register_adapters(adapters: AdaptersMap) -> None:
    """Register the text and vector conversions in a connection's `adapters`."""
    adapters.register_loader("text", _TextLoader)
    adapters.register_dumper(HalfVector, _VectorDumper)
    # Extension types have no fixed OID, and halfvec is the only such type that queries return.
    adapters.register_loader(_UNKNOWN_TYPE_OID, _VectorLoader)
