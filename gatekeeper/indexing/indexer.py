"""Add, update and remove documents until the index matches the given sources."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.document import Document, Metadata, is_scalar
from gatekeeper.errors import InputError
from gatekeeper.indexing.batches import BatchWriter
from gatekeeper.indexing.changes import (
    Change,
    ChangeDetector,
    Changes,
    InlineSource,
    UnreadableSourceError,
)
from gatekeeper.indexing.chunk_pool import chunk_sources
from gatekeeper.indexing.chunk_worker import ChunkedSource, ChunkRequest, get_source_path
from gatekeeper.indexing.metadata_update import MetadataUpdate
from gatekeeper.indexing.path_metadata import PathMetadata
from gatekeeper.indexing.relocation import (
    find_renamed_directory_files,
    relocate_files,
)
from gatekeeper.indexing.report import IndexReport
from gatekeeper.indexing.sources import Source, get_root_ids, partition_sources
from gatekeeper.readers.decoding import DecodingError
from gatekeeper.readers.files import walk_files
from gatekeeper.runtime import track_progress
from gatekeeper.settings import Settings
from gatekeeper.storage.base import Store
from gatekeeper.storage.embedders import IndexEmbedders
from gatekeeper.storage.pending import PendingDocument
from gatekeeper.storage.records import DocumentRecord
from gatekeeper.storage.source_patterns import list_ancestors
from gatekeeper.storage.writer import Writer

# chardet scores multi-byte structure above this value, and letter statistics below it.
_MIN_CERTAIN_CONFIDENCE = 0.75


class Indexer:
    """Performs one indexing run on `store`. Create a new instance for each run."""

    def __init__(
        self,
        store: Store,
        embedders: IndexEmbedders,
        settings: Settings,
        *,
        defer_vectors: bool = False,
    ) -> None:
        """With `defer_vectors`, the run writes text and keywords, and embeds no chunk."""
        self._defer_vectors = defer_vectors
        self._store = store
        self._embedders = embedders
        self._settings = settings
        self._detector = ChangeDetector(settings)
        self._report = IndexReport()
        # The content hashes of new documents, which are matched with deleted files as renames.
        self._added_hashes: Counter[str] = Counter()

    def add_sources(
        self, sources: Iterable[Source], metadata: Metadata | None = None
    ) -> IndexReport:
        """Index new and changed sources, and remove deleted files under the given paths.

        Args:
            sources: `Document` and `Upload` objects, and paths of files and directories.
            metadata: As in `Gatekeeper.add`.

        Returns:
            The counts, and the error for each file that could not be read.

        Raises:
            InputError: A path does not exist, a directory with indexed files is empty, a source
                has an unsupported type, or two different documents have the same id.
            StoreError: The index cannot be written.
        """
        inline_sources, roots = partition_sources(sources, metadata or {})
        update = MetadataUpdate(self._store, get_root_ids(roots), metadata)
        with ExitStack() as stack:
            writer = None
            # A run that changes nothing needs no write lock, so it does not queue for it.
            if self._store.exists() and self._store.is_write_lock_available():
                writer = stack.enter_context(self._store.open_writer())
                self._start_run(writer, roots, update)
            files = {str(path): path for root in roots for path in self._walk_files(root)}
            if not writer:
                if not update.is_needed() and self._is_up_to_date(inline_sources, files, roots):
                    return self._report
                self._store.create()
                writer = stack.enter_context(self._store.open_writer())
                self._start_run(writer, roots, update)
            self._sync_sources(writer, inline_sources, files, roots, update)
        return self._report

    def refresh_files(
        self, documents: Iterable[DocumentRecord], new_paths: Iterable[Path] = ()
    ) -> IndexReport:
        """Reindex the changed files of `documents`, add `new_paths`, and return the report.

        Raises:
            StoreError: The index is read-only, or another writer holds the lock.
        """
        with self._store.open_writer(wait=False) as writer:
            new_ids = list(map(str, new_paths))
            indexed = self._store.get_documents([*(item.id for item in documents), *new_ids])
            files = {document_id: Path(document_id) for document_id in (*indexed, *new_ids)}
            changes = self._detector.find_changes(files, indexed, set(), self._report)
            self._write_changes(writer, changes, list(files), PathMetadata(self._store))
        return self._report

    def _walk_files(self, root: Path) -> Iterator[Path]:
        report = self._report
        for path in walk_files(root, self._store.directory, report.skipped, report.failed):
            if (printable_path := str(path).encode(errors="replace").decode()) == str(path):
                yield path
            else:
                report.failed[printable_path] = "Its name is not valid UTF-8. Rename it."

    def _start_run(self, writer: Writer, roots: list[Path], update: MetadataUpdate) -> None:
        """Update relocated ids, and record `roots` as pending until their files are known."""
        relocate_files(self._store, writer)
        indexed_files = self._get_indexed_files(roots)  # A rejected root must not stay pending.
        paths = update.tag_roots(writer, indexed_files)  # An interrupted run resumes with it.
        writer.update_pending(
            [PendingDocument(key, True, paths.get_metadata(key)) for key in get_root_ids(roots)]
        )

    def _is_up_to_date(
        self, inline_sources: dict[str, InlineSource], files: dict[str, Path], roots: list[Path]
    ) -> bool:
        """Return whether the run has nothing to write. If so, the report is complete."""
        if not self._store.exists():
            return not (inline_sources or files)
        report = deepcopy(self._report)
        indexed_files = self._get_indexed_files(roots)
        changes = self._find_changes(inline_sources, files, indexed_files, roots, report)
        if changes.modified or self._find_deleted_files(indexed_files, files):
            return False
        self._report = report
        return True

    def _find_changes(
        self,
        inline_sources: dict[str, InlineSource],
        files: dict[str, Path],
        indexed_files: dict[str, DocumentRecord],
        roots: list[Path],
        report: IndexReport,
    ) -> Changes:
        """Compare the sources with the index, after adding the hidden indexed files to `files`."""
        # A file that was once passed explicitly stays indexed even if the walk skips it as hidden.
        for path, document in indexed_files.items():
            if document.origin == "named" and Path(path).is_file():
                files.setdefault(path, Path(path))
        indexed = indexed_files | self._store.get_documents(list(inline_sources))
        sources = {**files, **inline_sources}
        return self._detector.find_changes(sources, indexed, set(map(str, roots)), report)

    def _sync_sources(
        self,
        writer: Writer,
        inline_sources: dict[str, InlineSource],
        files: dict[str, Path],
        roots: list[Path],
        update: MetadataUpdate,
    ) -> None:
        report = self._report
        if files:
            self._store.attachment.record_deployment()
        new_paths = files.keys() - self._get_indexed_files(roots)
        if new_ids := find_renamed_directory_files(self._store, new_paths, roots):
            paths = PathMetadata(self._store)
            paths.follow_renames(new_ids)
            writer.rename_documents(new_ids, {}, paths.metadata_by_path)
        indexed_files = self._get_indexed_files(roots)
        changes = self._find_changes(inline_sources, files, indexed_files, roots, report)
        changed_ids = {change.document.id for change in changes.modified}
        failed_ids = report.failed.keys() - report.partial
        report.renamed = len((new_paths & indexed_files.keys()) - changed_ids - failed_ids)
        report.unchanged -= report.renamed
        deleted_paths = self._find_deleted_files(indexed_files, files)
        paths = update.follow_renames(writer, changes, indexed_files, deleted_paths)
        retagged_ids = (update.changed_ids & files.keys()) - new_paths - changed_ids - failed_ids
        report.updated += len(retagged_ids)
        report.unchanged -= len(retagged_ids)
        root_ids = set(map(str, roots))
        cleared_ids = [
            document.id
            for document in self._store.pending.load_documents().values()
            if document.id in inline_sources
            or (document.is_file and not root_ids.isdisjoint(list_ancestors(document.id)))
        ]
        staged_ids = self._store.pending.find_staged_ids()
        # The chunks that an interrupted run staged for these will never be published.
        if abandoned_ids := (staged_ids & set(cleared_ids)) - changed_ids:
            writer.discard_staged_chunks(list(abandoned_ids))
        self._write_changes(writer, changes, cleared_ids, paths)
        if deleted_paths:
            writer.remove_documents(deleted_paths)
        # A deleted file whose content was added under another path counts as renamed.
        deleted_hashes = Counter(indexed_files[path].content_hash for path in deleted_paths)
        renamed_count = (deleted_hashes & self._added_hashes).total()
        report.renamed += renamed_count
        report.added -= renamed_count
        report.removed = len(deleted_paths) - renamed_count

    def _get_indexed_files(self, roots: list[Path]) -> dict[str, DocumentRecord]:
        """Return the indexed files under `roots`, rejecting a root that looks unmounted."""
        indexed_files: dict[str, DocumentRecord] = {}
        for root in roots:
            root_files = self._store.get_files_under(str(root))
            if root_files and root.is_dir() and not any(root.iterdir()):
                raise InputError(
                    f"{root} is empty, but the index has files from it. Check that it is mounted. "
                    "If the files were deleted, remove them with `gatekeeper remove`."
                )
            indexed_files |= root_files
        return indexed_files

    def _find_deleted_files(
        self, indexed_files: Iterable[str], existing_files: Mapping[str, Path]
    ) -> list[str]:
        """Return the `indexed_files` that the walk did not find, outside unreadable directories."""
        unreadable_prefixes = tuple(f"{path}{os.sep}" for path in self._report.failed)
        return [
            path
            for path in indexed_files
            if path not in existing_files and not f"{path}{os.sep}".startswith(unreadable_prefixes)
        ]

    def _write_changes(
        self, writer: Writer, changes: Changes, cleared_ids: list[str], paths: PathMetadata
    ) -> None:
        """Record `changes` as pending in place of `cleared_ids`, and then index each of them."""
        report = self._report
        for index, (source, record, previous) in enumerate(changes.modified):
            if record.is_file and (metadata := paths.get_metadata(record.id)):
                changes.modified[index] = Change(
                    source, replace(record, metadata=metadata), previous
                )
        failures = [
            PendingDocument(path, True, paths.get_metadata(path), error)
            for path, error in report.failed.items()
            if path not in report.partial and path not in changes.inline_ids and is_scalar(path)
        ]
        unfinished = [
            PendingDocument(document.id, document.is_file, document.metadata)
            for _, document, _ in changes.modified
        ]
        writer.update_pending([*failures, *unfinished], cleared_ids=cleared_ids)
        batch_writer = BatchWriter(writer, self._embedders, defer_vectors=self._defer_vectors)
        requests = [
            ChunkRequest(source, self._detector.select_encoding(previous))
            for source, _, previous in changes.modified
        ]
        with closing(chunk_sources(requests, self._settings)) as results:
            for change in track_progress(changes.modified, "Indexing", "documents"):
                try:
                    document = self._index_document(change, next(results), batch_writer)
                except UnreadableSourceError as error:
                    batch_writer.discard_document(change.document.id)
                    self._record_failure(writer, change, error)
                    continue
                report.add_read_errors(document.id, document.read_errors)
                if change.previous:
                    report.updated += 1
                else:
                    report.added += 1
                    self._added_hashes[document.content_hash] += 1
        batch_writer.flush()
        if changes.touched:
            writer.update_stat_signatures(changes.touched)
        report.chunks, report.embedded = batch_writer.written_count, batch_writer.embedded_count

    def _record_failure(self, writer: Writer, change: Change, error: UnreadableSourceError) -> None:
        _, document, previous = change
        message = error.format_message(has_previous=previous is not None)
        if previous and previous.is_outdated and isinstance(error.__cause__, DecodingError):
            writer.remove_documents([document.id])
            message = error.format_message(has_previous=False)
            message += " Its text was removed, since an earlier release may have garbled it."
        self._report.failed[document.id] = message
        # A rejected upload is reported to its sender only, since no later run would clear it.
        failure = PendingDocument(document.id, True, document.metadata, message)
        writer.update_pending([failure] if document.is_file else [], cleared_ids=[document.id])

    def _index_document(
        self, change: Change, result: ChunkedSource, batch_writer: BatchWriter
    ) -> DocumentRecord:
        """Queue the chunks of `result`, and return the record with its read errors and encoding."""
        source, document, _ = change
        chunks, read_errors, decoder, front_matter = result
        if not isinstance(source, Document):
            chunks = _translate_read_errors(chunks, get_source_path(source))
        chunk_count = batch_writer.add_chunks(document, chunks)
        if decoder.legacy_encodings:
            signature = self._detector.signature._replace(encoding=decoder.encoding or "")
            document = replace(document, chunking_signature=str(signature))
            if (
                least_certain := min(decoder.legacy_encodings)
            ).confidence < _MIN_CERTAIN_CONFIDENCE:
                self._report.guessed[document.id] = least_certain
        message = " ".join(f"{error.rstrip('.')}." for error in read_errors)
        document = replace(document, read_errors=message, front_matter=front_matter)
        batch_writer.complete_document(document, chunk_count)
        return document


def _translate_read_errors(chunks: Iterable[Chunk], path: Path) -> Iterator[Chunk]:
    """Yield the `chunks` of `path`, and raise `UnreadableSourceError` if reading them fails."""
    try:
        yield from track_progress(chunks, path.name, "chunks")
    except (OSError, InputError) as error:
        raise UnreadableSourceError(getattr(error, "strerror", None) or error) from error
