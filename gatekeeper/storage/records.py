"""The records that a store holds, and the filters that restrict a search."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from hashlib import blake2b
from typing import Literal, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.document import Metadata, require_text
from gatekeeper.errors import InputError
from gatekeeper.storage.conditions import Condition, parse_conditions
from gatekeeper.storage.conditions import MetadataFilter as MetadataFilter
from gatekeeper.storage.layouts import serialize_layout

READER_VERSION = 4
"""Increment this when a release reads or chunks text differently, so that files are reread."""
_MAX_SOURCE_CHARS = 10_000


class Space(IntEnum):
    """An embedding space, which has one embedder and one vector index.

    The names and values are part of the index format.
    """

    ENGLISH = 0
    MULTILINGUAL = 1
    BRIDGE = 2
    """English chunks embedded by the multilingual model, for questions in other languages."""


class ChunkingSignature(NamedTuple):
    """What determines the chunks of a document, apart from its content.

    Attributes:
        reader_version: The `READER_VERSION` of the release that read the document.
        chunk_tokens: The `chunk_tokens` setting.
        language: The `language` setting.
        encoding: The `encoding` setting that a legacy text file was decoded with, or "" if its
            encoding was detected. None for a document that the setting does not affect.
    """

    reader_version: int
    chunk_tokens: int
    language: Literal["auto", "multilingual"]
    encoding: str | None = None

    @classmethod
    def parse(cls, text: str) -> "ChunkingSignature":
        """Return the signature whose string form is `text`."""
        version, chunk_tokens, language, *encoding = text.split(":", 3)
        language = cast("Literal['auto', 'multilingual']", language)
        return cls(int(version), int(chunk_tokens), language, *encoding)

    def __str__(self) -> str:
        return ":".join(str(value) for value in self if value is not None)


@dataclass(frozen=True)
class DocumentRecord:
    """A row of the `documents` table.

    Attributes:
        id: The document id. For a file, its absolute path.
        title: The document title. For a file, its name.
        origin: "object" for a `Document` or `Upload`, "folder" for a file that a directory walk
            found, and "named" for a file whose path was passed explicitly.
        chunking_signature: A `ChunkingSignature` as a string (column `recipe`).
        content_hash: The SHA-256 of the content (column `digest`).
        size: The file size in bytes.
        stat_signature: The file's size, mtime and ctime (column `stamp`). While it is unchanged,
            the file is not read again.
        read_errors: Describes the parts that could not be read (column `problem`).
        metadata: The caller's metadata to write. It is empty in records that a store returns.
        front_matter: The metadata that the text declares. It is empty in those records too.
    """

    id: str
    title: str
    origin: Literal["object", "folder", "named"]
    chunking_signature: str
    content_hash: str
    size: int = 0
    stat_signature: str = ""
    read_errors: str = ""
    metadata: Metadata = field(default_factory=dict, compare=False)
    front_matter: Metadata = field(default_factory=dict, compare=False)

    @property
    def is_file(self) -> bool:
        """Whether the document is backed by a file on disk."""
        return self.origin != "object"

    @property
    def is_outdated(self) -> bool:
        """Whether the readers of an earlier release produced the document's chunks."""
        return ChunkingSignature.parse(self.chunking_signature).reader_version < READER_VERSION


@dataclass(frozen=True)
class ChunkRecord:
    """A chunk with the values that the `chunks` table stores for it.

    Attributes:
        document: The document that contains the chunk.
        ordinal: The chunk's index in its document, counted across all records of a file.
        chunk: The chunk itself.
    """

    document: DocumentRecord
    ordinal: int
    chunk: Chunk

    @property
    def record_id(self) -> str | None:
        """The `ID` of a JSON Lines source `FILE#ID`, or None (column `part`)."""
        return self.chunk.source[len(self.document.id) + 1 :] or None

    @cached_property
    def layout(self) -> bytes:
        """The encoded chunk fields, apart from source and text."""
        return serialize_layout(self.chunk)

    @cached_property
    def content_hash(self) -> bytes:
        """A hash that changes whenever the row must be rewritten (column `digest`)."""
        return hash_strings(
            self.document.chunking_signature,
            self.chunk.source,
            self.chunk.text,
            self.layout.hex(),
            self.chunk.language,
        )


class EmbeddedChunk(NamedTuple):
    """A chunk with its keyword terms and its packed vector, ready to be written."""

    record: ChunkRecord
    terms: Sequence[str]
    space: int
    """A `Space`, or a value of `get_placeholder_space` if the vector is deferred."""
    embedding_hash: bytes
    """A hash of the space and the embedded text, for reusing the vector (column `meaning`)."""
    vector: bytes


def hash_strings(*strings: str) -> bytes:
    """Return the 12-byte BLAKE2b hash of `strings`, joined by NUL."""
    return blake2b("\0".join(strings).encode(), digest_size=12).digest()


@dataclass(frozen=True)
class DocumentFilter:
    """Restricts a search to the documents that meet every condition. An empty filter is falsy.

    Attributes:
        source: A document id or glob.
        where: The conditions on metadata.
        paths: Absolute paths of files and directories.
        conditions: The parsed form of `where`.

    Raises:
        InputError: `source` or `where` has an invalid type, or exceeds a size limit.
    """

    source: str | None = None
    where: MetadataFilter | None = None
    paths: Sequence[str] | None = None
    conditions: tuple[Condition, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if isinstance(self.source, os.PathLike):
            object.__setattr__(self, "source", os.fspath(self.source))
        if self.source is not None:
            require_text(self.source, "source, a document id or glob,")
            if len(self.source) > _MAX_SOURCE_CHARS:
                raise InputError(
                    f"source has {len(self.source):,} characters, and the limit is "
                    f"{_MAX_SOURCE_CHARS:,}. Shorten it."
                )
        object.__setattr__(self, "conditions", parse_conditions(self.where))

    def __bool__(self) -> bool:
        return self.source is not None or bool(self.where) or self.paths is not None

    def __str__(self) -> str:
        fields = {"source": self.source, "where": self.where or None, "paths": self.paths}
        return ", ".join(f"{name}={value!r}" for name, value in fields.items() if value is not None)


class ChunkIdSet:
    """A set of chunk ids, with masks that SQL and FAISS can test in constant time.

    Attributes:
        ids: The sorted, unique ids.
        min_id: The smallest id, or 1 if the set is empty.
        max_id: The largest id, or 0 if the set is empty.
    """

    def __init__(self, ids: Sequence[int] | NDArray[np.int64]) -> None:
        self.ids = np.unique(np.asarray(ids, np.int64))
        self.min_id = int(self.ids[0]) if len(self.ids) else 1
        self.max_id = int(self.ids[-1]) if len(self.ids) else 0

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def byte_mask(self) -> bytes:
        """One byte for each id from `min_id` to `max_id`: 1 for a member, otherwise 0."""
        mask = np.zeros(self.max_id - self.min_id + 1, np.uint8)
        mask[self.ids - self.min_id] = 1
        return mask.tobytes()

    @cached_property
    def bitmap(self) -> NDArray[np.uint8]:
        """One bit for each id from 0 to `max_id`, least significant bit first."""
        mask = np.zeros(self.max_id + 1, bool)
        mask[self.ids] = True
        return np.packbits(mask, bitorder="little")


def parse_chunk_ids(joined_ids: str | None) -> NDArray[np.int64]:
    """Parse comma-separated `joined_ids`. This is many times faster than one SQL row per id."""
    return np.fromstring(joined_ids, np.int64, sep=",") if joined_ids else np.zeros(0, np.int64)
