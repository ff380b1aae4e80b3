"""Compare sources with their records in the index, without writing anything."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import orjson

from gatekeeper.chunking.document import Document, Upload
from gatekeeper.indexing.report import IndexReport
from gatekeeper.readers.formats.ocr import recognition as ocr
from gatekeeper.readers.skip_rules import get_content_skip_reason
from gatekeeper.runtime import track_progress
from gatekeeper.settings import Settings
from gatekeeper.storage.freshness import build_stat_signature, hash_file
from gatekeeper.storage.records import READER_VERSION, ChunkingSignature, DocumentRecord

InlineSource = Document | Upload
"""A source that has its own id and is not tracked as a file."""


class UnreadableSourceError(Exception):
    """One source cannot be read. Unlike a store or model error, this does not abort the run."""

    def format_message(self, *, has_previous: bool) -> str:
        """Return the message for `IndexReport.failed`. `has_previous`: the source is indexed."""
        suffix = " The index keeps its earlier version." if has_previous else ""
        return f"{str(self).rstrip('.')}.{suffix}"


class Change(NamedTuple):
    """A source that must be indexed, with its new record and its indexed record, if any."""

    source: InlineSource | Path
    document: DocumentRecord
    previous: DocumentRecord | None


@dataclass
class Changes:
    """What an indexing run must write.

    Attributes:
        inline_ids: The ids of all sources that are not files.
        modified: The new and changed sources.
        touched: The records with unchanged content, but a new stat signature or origin.
    """

    inline_ids: set[str]
    modified: list[Change] = field(default_factory=list)
    touched: list[DocumentRecord] = field(default_factory=list)


class ChangeDetector:
    """Finds the sources that would give other chunks than the indexed ones under `settings`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.signature = ChunkingSignature(READER_VERSION, settings.chunk_tokens, settings.language)

    def find_changes(
        self,
        sources: Mapping[str, InlineSource | Path],
        indexed: Mapping[str, DocumentRecord],
        explicit_paths: set[str],
        report: IndexReport,
    ) -> Changes:
        """Compare `sources` with `indexed`, both keyed by document id.

        Args:
            sources: The sources of the run.
            indexed: Their records in the index.
            explicit_paths: The files that were named, to which no skip rule applies.
            report: Receives the unchanged, skipped and unreadable sources.
        """
        changes = Changes({key for key, source in sources.items() if not isinstance(source, Path)})
        for document_id, source in track_progress(sources.items(), "Checking", "documents"):
            previous = indexed.get(document_id)
            try:
                if isinstance(source, Path):
                    is_explicit = document_id in explicit_paths
                    document = self._build_file_record(
                        source, previous, report, is_explicit=is_explicit
                    )
                else:
                    document = self._build_inline_record(source)
            except UnreadableSourceError as error:
                report.failed[document_id] = error.format_message(has_previous=bool(previous))
                continue
            if document is None:
                continue
            if previous and self._is_current(previous, document.content_hash):
                report.unchanged += 1
                report.add_read_errors(document_id, previous.read_errors)
                if (
                    previous.stat_signature != document.stat_signature
                    or previous.origin != document.origin
                ):
                    changes.touched.append(document)
            else:
                changes.modified.append(Change(source, document, previous))
        return changes

    def _build_inline_record(self, source: InlineSource) -> DocumentRecord:
        body = source.text if isinstance(source, Document) else _hash_upload(source)
        content = orjson.dumps((source.title, body, sorted(source.metadata.items())))
        return DocumentRecord(
            id=source.id,
            title=source.title,
            origin="object",
            chunking_signature=str(self.signature),
            content_hash=hashlib.sha256(content).hexdigest(),
            metadata=source.metadata,
        )

    def _build_file_record(
        self, path: Path, previous: DocumentRecord | None, report: IndexReport, *, is_explicit: bool
    ) -> DocumentRecord | None:
        """Return the record for the file's current state, or None if the file is skipped."""
        is_explicit |= previous is not None and previous.origin == "named"
        try:
            stat = path.stat()
            stat_signature = build_stat_signature(stat)
            if previous and stat_signature and stat_signature == previous.stat_signature:
                content_hash = previous.content_hash
            elif not is_explicit and (skip_reason := get_content_skip_reason(path)):
                if previous:
                    raise UnreadableSourceError(f"It now matches a skip rule: {skip_reason}")
                report.skipped[skip_reason] += 1
                return None
            else:
                # The reader rejects an oversized file, so do not spend time hashing it.
                is_oversized = stat.st_size > self._settings.file_megabytes * 10**6
                content_hash = hash_file(path, 0 if is_oversized else stat.st_size)
        except OSError as error:
            raise UnreadableSourceError(error.strerror or error) from None
        return DocumentRecord(
            id=str(path),
            title=path.name,
            origin="named" if is_explicit else "folder",
            chunking_signature=str(self.signature),
            content_hash=content_hash,
            size=stat.st_size,
            stat_signature=stat_signature,
        )

    def select_encoding(self, previous: DocumentRecord | None) -> str | None:
        """Return the `encoding` setting, or else the one that `previous` was decoded with."""
        stored = previous and ChunkingSignature.parse(previous.chunking_signature).encoding
        return self._settings.encoding or stored or None

    def _is_current(self, previous: DocumentRecord, content_hash: str) -> bool:
        """Return whether reading content with `content_hash` gives the chunks of `previous`."""
        legacy_signature = self.signature._replace(encoding=self.select_encoding(previous) or "")
        return (
            previous.content_hash == content_hash
            and previous.chunking_signature in (str(self.signature), str(legacy_signature))
            and not (ocr.INSTALL_COMMAND in previous.read_errors and ocr.is_available())
        )


def _hash_upload(upload: Upload) -> str:
    path = Path(upload.path)
    try:
        return f"{path.name}:{hash_file(path, path.stat().st_size)}"
    except OSError as error:
        raise UnreadableSourceError(error.strerror) from None
