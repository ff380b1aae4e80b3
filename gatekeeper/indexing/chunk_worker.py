"""Chunk one source. Run as a module, it is a worker process that serves pickled requests."""

import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.chunking.document import Document, MetadataValue, Upload
from gatekeeper.chunking.markdown import read_document_front_matter, read_front_matter
from gatekeeper.readers.decoding import TextDecoder
from gatekeeper.readers.files import chunk_file
from gatekeeper.readers.formats import is_markdown
from gatekeeper.settings import Settings


class ChunkRequest(NamedTuple):
    """A source to chunk, with the encoding of a legacy text file, or None to detect it."""

    source: Document | Upload | Path
    encoding: str | None


class ChunkedSource(NamedTuple):
    """The chunks of a source. The other fields are complete once `chunks` is exhausted."""

    chunks: Iterable[Chunk]
    read_errors: list[str]
    decoder: TextDecoder
    front_matter: dict[str, MetadataValue]


def chunk_source(request: ChunkRequest, settings: Settings) -> ChunkedSource:
    """Chunk the source of `request` lazily. The iteration raises the errors of `chunk_file`."""
    source, decoder = request.source, TextDecoder(request.encoding)
    read_errors: list[str] = []
    front_matter: dict[str, MetadataValue] = {}

    def iter_chunks() -> Iterator[Chunk]:
        if isinstance(source, Document):
            yield from chunk_document(source, settings.chunk_tokens)
            front_matter.update(read_document_front_matter(source))
            return
        path = get_source_path(source)
        names = {"source": source.id, "title": source.title} if isinstance(source, Upload) else {}
        yield from chunk_file(path, settings, read_errors, decoder, **names)
        if is_markdown(path):
            front_matter.update(read_front_matter(decoder.read_lines(path)))

    return ChunkedSource(iter_chunks(), read_errors, decoder, front_matter)


def get_source_path(source: Upload | Path) -> Path:
    """Return the path of the file that `source` is read from."""
    return source if isinstance(source, Path) else Path(source.path)


def _serve_requests() -> None:
    """Answer each request on standard input with its `ChunkedSource`, or None if it fails."""
    # A native library that prints must not corrupt the responses.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as responses, suppress(EOFError):
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        while True:
            result = chunk_source(*pickle.load(sys.stdin.buffer))
            try:
                response = (list(result.chunks), *result[1:])
            except Exception:  # The parent repeats the request, and handles the error.
                response = None
            pickle.dump(response, responses)
            responses.flush()


if __name__ == "__main__":
    _serve_requests()
