"""Encode the column `layout`, which holds all fields of a chunk but its source and text."""

from typing import Any

import msgpack
import orjson

from gatekeeper.chunking.chunk import Chunk, Sentence

NEW_LINE_SUFFIX: bytes = msgpack.packb(True)
"""The last byte of the layout of a chunk that starts a new line outside a code block."""
_REQUIRED_FIELD_COUNT = 3
_JSON_PREFIX = b"["


def serialize_layout(chunk: Chunk) -> bytes:
    """Encode the fields of `chunk` as a MessagePack array, in their order of declaration.

    A sentence omits its trailing default values, and has an index instead of its lead. The array
    ends with the distinct leads, and the flag that `NEW_LINE_SUFFIX` tests.
    """
    lead_indexes = {"": 0}
    sentence_rows = []
    for sentence in chunk.sentences:
        row = list(sentence)
        row[_REQUIRED_FIELD_COUNT] = lead_indexes.setdefault(sentence.lead, len(lead_indexes))
        while len(row) > _REQUIRED_FIELD_COUNT and not row[-1]:
            row.pop()
        sentence_rows.append(row)
    fields = (
        *(chunk.title, chunk.headings, sentence_rows, chunk.tokens, chunk.first_line),
        *(chunk.english, chunk.position, chunk.gap, chunk.open_fence, chunk.start),
    )
    starts_new_line = chunk.gap == "\n" and not chunk.open_fence
    layout: bytes = msgpack.packb((*fields, list(lead_indexes), starts_new_line))
    return layout


def deserialize_chunk(document_id: str, record_id: str | None, text: str, layout: bytes) -> Chunk:
    """Rebuild a `Chunk` from its `document_id`, `text`, and the values of its `ChunkRecord`."""
    rows: list[list[Any]]
    if layout.startswith(_JSON_PREFIX):  # Format 1
        title, headings, rows, *trailing_fields = orjson.loads(layout)
    else:
        title, headings, rows, *trailing_fields, leads, _ = msgpack.unpackb(layout)
        for row in rows:
            if len(row) > _REQUIRED_FIELD_COUNT:
                row[_REQUIRED_FIELD_COUNT] = leads[row[_REQUIRED_FIELD_COUNT]]
    source = document_id if record_id is None else f"{document_id}#{record_id}"
    sentences = tuple([Sentence(*row) for row in rows])
    return Chunk(source, title, tuple(headings), text, sentences, *trailing_fields)
