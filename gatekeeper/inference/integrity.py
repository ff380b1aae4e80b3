"""Detects missing, truncated and corrupt files in a model's export."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

import orjson

from gatekeeper.inference.manifest import EXPORT_FILES

CHECKSUMS_FILE = "checksums.json"
_BLOCK_BYTES = 1 << 20


def write_checksums(directory: Path) -> None:
    """Record the checksums of the export in `directory`, which marks it as complete."""
    for filename in EXPORT_FILES:
        # After a power failure, a file could otherwise have its recorded metadata but no content.
        with (directory / filename).open("r+b") as file:
            os.fsync(file.fileno())
    _write_record(directory, _read_metadata(directory), _compute_checksums(directory))


def is_export_intact(directory: Path) -> bool:
    """Return whether all files of the export in `directory` match their recorded checksums.

    The files are read only if a size or timestamp has changed, as after a write or a copy.
    """
    try:
        record = orjson.loads((directory / CHECKSUMS_FILE).read_bytes())
        metadata = _read_metadata(directory)
        if metadata == record["metadata"]:
            return True
        if _compute_checksums(directory) != record["checksums"]:
            return False
    except (OSError, ValueError, KeyError, TypeError):
        return False
    with suppress(OSError):  # A read-only copy is verified on every load.
        _write_record(directory, metadata, record["checksums"])
    return True


def _read_metadata(directory: Path) -> dict[str, list[int]]:
    statuses = {filename: (directory / filename).stat() for filename in EXPORT_FILES}
    return {
        filename: [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        for filename, status in statuses.items()
    }


def _compute_checksums(directory: Path) -> dict[str, int]:
    checksums = dict.fromkeys(EXPORT_FILES, 0)
    for filename in EXPORT_FILES:
        with (directory / filename).open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                checksums[filename] = zlib.crc32(block, checksums[filename])
    return checksums


def _write_record(
    directory: Path, metadata: dict[str, list[int]], checksums: dict[str, int]
) -> None:
    """Replace the checksums file atomically, because other processes read it without a lock."""
    temporary_path = directory / f"{CHECKSUMS_FILE}.{os.urandom(4).hex()}"
    temporary_path.write_bytes(orjson.dumps({"metadata": metadata, "checksums": checksums}))
    temporary_path.replace(directory / CHECKSUMS_FILE)
