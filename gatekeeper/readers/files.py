"""Find the files under the paths that a user gives, and read them into blocks and chunks."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from gatekeeper.chunking.blocks import Block
from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.chunker import ChunkingState, chunk_blocks
from gatekeeper.chunking.document import convert_path
from gatekeeper.errors import InputError
from gatekeeper.readers.decoding import TextDecoder
from gatekeeper.readers.formats import ParseContext
from gatekeeper.readers.skip_rules import get_name_skip_reason
from gatekeeper.settings import Settings

_INDEX_FILE = "gatekeeper.sqlite"
_INDEX_PREFIXES = ("gatekeeper.", "gatekeeper-")
_BYTES_PER_MEGABYTE = 1_000_000


def resolve_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` as an absolute path, with `~` and symbolic links resolved.

    This is a file's document id, which must not depend on the working directory.

    Raises:
        InputError: If `path` is not a path, or does not exist.
    """
    expanded_path = os.path.expanduser(convert_path(path, "A path"))  # noqa: PTH111 - pathlib may raise
    if not os.path.exists(expanded_path):  # noqa: PTH110
        hint = (
            " To add text itself, wrap it in a Document." if len(expanded_path.split()) > 5 else ""
        )
        raise InputError(f"There is no file or directory at {expanded_path[:300]!r}.{hint}")
    return Path(expanded_path).resolve()


def walk_files(
    root: Path, index_directory: Path | None, skip_counts: Counter[str], failures: dict[str, str]
) -> Iterator[Path]:
    """Yield the files under `root` that are not skipped by name, in a stable order.

    No file is opened. Call `get_content_skip_reason` to check the content.

    Args:
        root: A directory to walk, or a file, which is yielded unconditionally.
        index_directory: The directory of the index, whose files are skipped.
        skip_counts: Receives the number of skipped entries per reason. A directory counts once.
        failures: Receives the error message for each subdirectory that cannot be listed.

    Raises:
        InputError: If `root` cannot be listed.
    """
    if not root.is_dir():
        yield root
        return
    pending_directories = [root]
    while pending_directories:
        directory = pending_directories.pop()
        try:
            with os.scandir(directory) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            if directory == root:
                raise InputError(f"Cannot list the directory {root}: {error.strerror}.") from None
            failures[str(directory)] = f"cannot be listed: {error.strerror}"
            continue
        contains_index = _INDEX_FILE in entries or directory == index_directory
        subdirectories = []
        for name in sorted(entries):
            if contains_index and name.startswith(_INDEX_PREFIXES):
                skip_counts["index"] += 1
            elif reason := get_name_skip_reason(entries[name], root, entries.keys()):
                skip_counts[reason] += 1
            elif entries[name].is_dir():
                subdirectories.append(directory / name)
            else:
                yield directory / name
        pending_directories += reversed(subdirectories)


def chunk_file(
    path: Path,
    settings: Settings,
    problems: list[str],
    decoder: TextDecoder | None = None,
    *,
    source: str = "",
    title: str = "",
) -> Iterator[Chunk]:
    """Read the file at `path` and yield its chunks, streaming where the format allows.

    Args:
        path: The file to read. Its suffix determines the format.
        settings: Supplies the chunk size and the file size limits.
        problems: Receives a message for each omitted part, such as a scanned page.
        decoder: Decodes a text file. Defaults to one for `settings.encoding`.
        source: The document id. Defaults to `path`.
        title: The document title. Defaults to the file name.

    Raises:
        InputError: If the file exceeds a limit or cannot be parsed, possibly after some chunks.
        OSError: If reading fails, possibly after some chunks.
    """
    source, title = source or str(path), title or path.name
    state = ChunkingState()  # shared, since the file's own blocks may surround a corpus record
    for part, blocks in read_file_parts(path, settings, problems, decoder):
        if part:
            yield from chunk_blocks(blocks, f"{source}#{part[0]}", part[1], settings.chunk_tokens)
        else:
            yield from chunk_blocks(blocks, source, title, settings.chunk_tokens, state)


def read_file_parts(
    path: Path,
    settings: Settings,
    problems: list[str],
    decoder: TextDecoder | None = None,
) -> Iterator[tuple[tuple[str, str] | None, Iterator[Block]]]:
    """Yield the blocks of a file, grouped by the document that they belong to.

    The arguments and errors are those of `chunk_file`.

    Yields:
        `(part, blocks)`, where `part` is the id and title of a corpus record, or None for blocks
            that belong to the file itself.
    """
    if not path.is_file():  # a pipe or a device may never end
        path.stat()  # raises OSError if the path is missing
        raise InputError(f"{path.name} is not a regular file. Save its content to a file first.")
    if (size := path.stat().st_size) > settings.file_megabytes * _BYTES_PER_MEGABYTE:
        raise InputError(
            f"{path.name} has {size / _BYTES_PER_MEGABYTE:,.1f} MB, over the limit of "
            f"{settings.file_megabytes:,} MB. Split it, or raise --file-megabytes."
        )
    context = ParseContext(
        settings.unpacked_megabytes * _BYTES_PER_MEGABYTE,
        problems,
        decoder or TextDecoder(settings.encoding),
        settings.line_chars,
    )
    yield from groupby(context.read_file(path), lambda block: block.part)
