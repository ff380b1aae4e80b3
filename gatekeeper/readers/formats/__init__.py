"""Readers for formats other than plain text.

Each format's module defines `read_blocks` and is imported, with its library, on first use.
"""

import mimetypes
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from gatekeeper.chunking.blocks import Block, parse_text_blocks
from gatekeeper.chunking.markdown import parse_markdown_blocks
from gatekeeper.errors import InputError
from gatekeeper.readers.decoding import DETECTION_BYTES, TextDecoder, detect_content

_MARKDOWN_SUFFIXES = {".md", ".markdown", ".mdx"}
_PROSE_SUFFIXES = {".rst", ".txt"}
_MAX_EMBEDDING_DEPTH = 5
_MAX_SUFFIX_CHARS = 20


@dataclass
class ParseContext:
    """The limits, the decoder and the collected warnings for parsing one file.

    Attributes:
        max_unpacked_bytes: The limit on an archive's uncompressed size or a PDF's text. Embedded
            files reduce it by their size.
        problems: Receives a message for each omitted part; the rest of the file can be indexed.
            Complete only after the last block has been read.
        decoder: Decodes the file if it is text.
        max_line_chars: The limit on a line of plain text, or None for no limit.
        depth: The number of files that enclose this one.
    """

    max_unpacked_bytes: int
    problems: list[str] = field(default_factory=list)
    decoder: TextDecoder = field(default_factory=TextDecoder)
    max_line_chars: int | None = None
    depth: int = 0

    def read_text(self, path: Path) -> str:
        """Return the decoded text of the file at `path`, or raise `InputError`."""
        return self.decoder.read_text(path)

    def read_lines(self, path: Path) -> Iterator[str]:
        """Yield the decoded lines of the file at `path`, or raise `InputError`."""
        return self.decoder.read_lines(path)

    def read_file(self, path: Path) -> Iterator[Block]:
        """Return the blocks of the file at `path`, from the reader for its suffix or as text."""
        if reader := get_reader(path):
            return reader(path, self)
        lines = self.decoder.read_lines(path, self.max_line_chars)
        if is_markdown(path):
            return parse_markdown_blocks(lines)
        return parse_text_blocks(lines, detect_headings=path.suffix.lower() in _PROSE_SUFFIXES)

    def read_embedded(self, name: str, data: bytes) -> Iterator[Block]:
        """Yield the blocks of the attachment or embedded file `name`, whose content is `data`.

        Its problems, and any failure, are added to `problems` with `name` as their prefix. The
        blocks keep their locations within the embedded file.
        """
        remaining_bytes = self.max_unpacked_bytes - len(data)
        nested = replace(
            self, max_unpacked_bytes=remaining_bytes, problems=[], depth=self.depth + 1
        )
        try:
            if nested.depth > _MAX_EMBEDDING_DEPTH:
                raise InputError(f"nested deeper than the limit of {_MAX_EMBEDDING_DEPTH} files")
            if remaining_bytes < 0:
                raise InputError("over the limit on unpacked size. Raise --unpacked-megabytes.")
            suffix = "".join(filter(str.isalnum, PurePath(name).suffix))[:_MAX_SUFFIX_CHARS]
            with TemporaryDirectory() as directory:
                path = Path(directory, f"file.{suffix}" if suffix else "file")
                path.write_bytes(data)
                for block in nested.read_file(path):
                    # Text that was compressed in `data` also counts toward the limit.
                    remaining_bytes -= len(block.text)
                    yield block._replace(
                        gap=block.gap or "\n\n", part=None, skipped_chars=0, removed_chars=None
                    )
        except InputError as error:
            nested.problems.append(str(error))
        self.max_unpacked_bytes = max(0, min(remaining_bytes, nested.max_unpacked_bytes))
        self.problems += [f"{name}: {problem}" for problem in nested.problems]


Reader = Callable[[Path, ParseContext], Iterator[Block]]
"""Parses a file into blocks. May raise `InputError` after yielding some of them.

The error message gives only the cause; the caller adds the file name.
"""

_FORMAT_BY_SUFFIX = {
    suffix: (module_name, format_name)
    for module_name, format_name, suffixes in (
        ("pdf.reader", "PDF", ".pdf"),
        ("docx.reader", "Word", ".docx .docm"),
        ("html.reader", "HTML", ".html .htm .xhtml"),
        ("csv", "CSV", ".csv .tsv"),
        ("spreadsheets.xlsx", "Excel", ".xlsx .xlsm"),
        ("json", "JSON", ".json .jsonl .ndjson"),
        ("presentations.pptx", "PowerPoint", ".pptx .pptm .ppsx"),
        ("spreadsheets.xls", "Excel 97-2003", ".xls"),
        ("opendocument.ods", "OpenDocument", ".ods"),
        ("opendocument.odt", "OpenDocument", ".odt"),
        ("opendocument.odp", "OpenDocument", ".odp"),
        ("rtf.reader", "RTF", ".rtf"),
        ("epub", "EPUB", ".epub"),
        ("mail.reader", "e-mail", ".eml .mbox .mht .mhtml"),
        ("notebook", "notebook", ".ipynb"),
        ("subtitles", "subtitle", ".srt .vtt .ass .ssa"),
        ("ocr.image", "image", ".png .jpg .jpeg .tif .tiff .bmp .webp"),
    )
    for suffix in suffixes.split()
}
# Applications export these text formats with Office suffixes. chardet reports them as plain text.
_SUFFIX_BY_MARKER = {
    b"{\\rtf": ".rtf",
    **dict.fromkeys((b"<!doctype html", b"<html", b"<table"), ".html"),
}


def get_reader(path: Path) -> Reader | None:
    """Return the reader for the suffix of `path`, or None if the file is read as plain text."""
    file_format = _FORMAT_BY_SUFFIX.get(path.suffix.lower())
    return partial(_read_format, *file_format) if file_format else None


def is_markdown(path: Path) -> bool:
    """Return whether the suffix of `path` selects the Markdown parser."""
    return path.suffix.lower() in _MARKDOWN_SUFFIXES


def is_image(path: Path) -> bool:
    """Return whether the suffix of `path` selects the image reader."""
    return _FORMAT_BY_SUFFIX.get(path.suffix.lower(), ("", ""))[0] == "ocr.image"


def _read_format(
    module_name: str, format_name: str, path: Path, context: ParseContext
) -> Iterator[Block]:
    """Run a format's reader and convert every failure to `InputError`."""
    reader: Reader = import_module(f"{__name__}.{module_name}").read_blocks
    try:
        yield from reader(path, context)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from error
    except MemoryError as error:
        raise InputError("too large for the available memory. Split it.") from error
    except Exception as error:  # parsers raise almost anything on damaged input
        if suffix := _detect_other_suffix(path, module_name):
            raise InputError(
                f"not a valid {format_name} file: its content is in the {suffix} format. "
                f"Change its suffix to {suffix}."
            ) from error
        if isinstance(error, InputError):
            raise
        cause = str(error) or type(error).__name__
        raise InputError(f"damaged, or not a valid {format_name} file: {cause}") from error


def _detect_other_suffix(path: Path, module_name: str) -> str | None:
    """Return the suffix of the file's content if a reader other than `module_name` reads it."""
    prefix = b""
    with suppress(OSError), path.open("rb") as file:
        prefix = file.read(DETECTION_BYTES)
    mime_type = detect_content(prefix)["mime_type"] or ""
    start = prefix.lstrip().lower()
    suffix = next(
        (suffix for marker, suffix in _SUFFIX_BY_MARKER.items() if start.startswith(marker)),
        mimetypes.guess_extension(mime_type),
    )
    file_format = _FORMAT_BY_SUFFIX.get(suffix or "")
    return suffix if file_format and file_format[0] != module_name else None
