"""Decode a file's bytes into text with normalized line endings, or refuse the file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from gatekeeper.chunking.edited_lines import mark_if_edited
from gatekeeper.errors import InputError

if TYPE_CHECKING:
    from chardet import DetectionDict

DETECTION_BYTES = 200_000
_MIN_CONFIDENCE = 0.08
_ENCODING_HINT = "Name its encoding with --encoding, such as --encoding cp1252."
_UNICODE_ENCODINGS = ("utf", "iso2022")
_BINARY_CONTROL_BYTE = re.compile(rb"[\x01-\x06\x10-\x19\x1c-\x1f]")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[^\x08\n]\x08(?!\x08)")
_ERASURE = re.compile(r"([^\s\x00\x08]?)[\x00\x08]+")


class DecodingError(InputError):
    """The bytes of a text file cannot be decoded reliably."""


class DetectedEncoding(NamedTuple):
    """A legacy encoding, and the confidence (between 0 and 1) that it is the file's."""

    confidence: float
    encoding: str


@dataclass
class TextDecoder:
    """Decodes text strictly. Terminal color codes, backspaces and NUL bytes are removed.

    Attributes:
        encoding: The encoding of text that is not Unicode and declares none; None to detect it.
        legacy_encodings: Receives the encoding of each such text that is decoded.
    """

    encoding: str | None = None
    legacy_encodings: list[DetectedEncoding] = field(default_factory=list)

    def read_text(self, path: Path) -> str:
        """Return the decoded text of the file at `path`. See `read_lines` for the errors."""
        return "".join(self.read_lines(path))

    def decode_bytes(self, data: bytes, name: str) -> str:
        """Decode `data` as `read_text` does a file. Error messages refer to it as `name`."""
        return "".join(self._decode_lines(BytesIO(data), name, None))

    def read_lines(self, path: Path, max_line_chars: int | None = None) -> Iterator[str]:
        """Yield the decoded lines of a file, with their line endings, in constant memory.

        Args:
            path: The file to read. A pipe is read into memory first.
            max_line_chars: The maximum line length, or None for no limit.

        Raises:
            InputError: If the file is binary or undecodable, or a line exceeds `max_line_chars`.
            OSError: If the file cannot be read.
        """
        with path.open("rb") as file:
            # A pipe cannot be read twice.
            stream = file if file.seekable() else BytesIO(file.read())
            yield from self._decode_lines(stream, path.name, max_line_chars)

    def _decode_lines(
        self, stream: BinaryIO, name: str, max_line_chars: int | None
    ) -> Iterator[str]:
        encoding = self._select_encoding(stream.read(DETECTION_BYTES), name)
        stream.seek(0)
        with TextIOWrapper(stream, encoding) as file:
            try:
                while line := file.readline(max_line_chars + 1 if max_line_chars else -1):
                    if max_line_chars and len(line) > max_line_chars:
                        raise InputError(
                            f"{name} has a line of over {max_line_chars:,} characters. "
                            "Break it into lines, or raise --line-chars."
                        )
                    has_control_codes = "\x1b" in line or "\x00" in line or "\x08" in line
                    yield _remove_control_codes(line) if has_control_codes else line
            except UnicodeError as error:
                cause = getattr(error, "reason", error)
                raise DecodingError(
                    f"{name} is not valid {encoding}: {cause}. {_ENCODING_HINT}"
                ) from None

    def _select_encoding(self, prefix: bytes, name: str) -> str:
        detection = detect_content(prefix)
        detected, confidence = detection["encoding"], detection["confidence"]
        if is_binary(prefix, detection):
            raise InputError(
                f"{name} is not a text file: its content is {detection['mime_type']}. "
                "Correct its suffix, or convert it to a supported format."
            )
        if detected and detected.startswith(_UNICODE_ENCODINGS):
            return detected
        if prefix.isascii() and not (self.encoding and len(prefix) == DETECTION_BYTES):
            return "utf-8"
        if _is_damaged_utf8(prefix):
            raise DecodingError(
                f"{name} is UTF-8 with invalid bytes. Remove them with "
                "`iconv -c -f utf-8 -t utf-8`. If it is not UTF-8, name its --encoding."
            )
        if self.encoding and detection["mime_type"] == "text/plain":  # Markup declares its own.
            detected, confidence = self.encoding, 1.0
        if not detected or confidence < _MIN_CONFIDENCE:
            raise DecodingError(
                f"{name} is not valid UTF-8, and its encoding cannot be detected. {_ENCODING_HINT}"
            )
        self.legacy_encodings.append(DetectedEncoding(confidence, detected))
        return detected


def read_text(path: Path) -> str:
    """Return the text of the file at `path`, in its detected encoding."""
    return TextDecoder().read_text(path)


def detect_content(prefix: bytes) -> "DetectionDict":
    """Return the encoding and the MIME type of the file that starts with `prefix`."""
    import chardet

    return chardet.detect(
        prefix,
        # Mac encodings tie with cp1252 on short Western text, which they would garble.
        encoding_era=chardet.EncodingEra.ALL & ~chardet.EncodingEra.LEGACY_MAC,
        max_bytes=DETECTION_BYTES - 1,  # A longer `prefix` may end within a character.
        prefer_superset=True,
        compat_names=False,
        no_match_encoding=None,
    )


def is_binary(prefix: bytes, detection: "DetectionDict") -> bool:
    """Return whether `prefix`, with its `detection`, is binary. NUL runs in a log are not."""
    return detection["encoding"] is None and (
        detection["mime_type"] not in ("application/octet-stream", "text/plain")
        or _BINARY_CONTROL_BYTE.search(prefix) is not None
    )


def _is_damaged_utf8(data: bytes) -> bool:
    """Return whether `data` has at least as many valid non-ASCII characters as invalid bytes.

    chardet gives English text with one stray byte the confidence of a true cp1252 file.
    """
    text = data.decode(errors="replace")
    return 0 < 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))


def _remove_control_codes(line: str) -> str:
    """Remove color codes and overstrikes. A space keeps the text around an erasure apart."""
    text = _ERASURE.sub(lambda match: match[1] and f"{match[1]} ", _TERMINAL_CODE.sub("", line))
    return mark_if_edited(line, text)
