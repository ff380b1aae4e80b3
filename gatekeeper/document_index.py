"""The part of `Gatekeeper` that adds, lists, reads and removes documents."""

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Literal

from gatekeeper.chunking.document import (
    Document,
    Metadata,
    MetadataValue,
    Upload,
    convert_path,
    normalize_metadata,
)
from gatekeeper.errors import EmptyIndexError, InputError
from gatekeeper.indexing.completion import VectorCompleter
from gatekeeper.indexing.indexer import Indexer
from gatekeeper.indexing.maintenance import Status, get_status, remove_sources
from gatekeeper.indexing.monitor import IndexGaps, IndexMonitor
from gatekeeper.indexing.report import IndexReport
from gatekeeper.indexing.sources import Source
from gatekeeper.llm.external_embedder import TextEmbedder, create_external_embedder
from gatekeeper.readers.files import resolve_path
from gatekeeper.retrieval.context_cache import invalidate_contexts
from gatekeeper.retrieval.reading.result import DEFAULT_READ_BUDGET, DocumentSlice
from gatekeeper.runtime import make_async
from gatekeeper.settings import Settings
from gatekeeper.storage.embedders import IndexEmbedders
from gatekeeper.storage.factory import open_store
from gatekeeper.storage.records import DocumentFilter, MetadataFilter
from gatekeeper.storage.source_patterns import matches_filter

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_EMPTY_INDEX_HINT = (
    "Add documents with `gatekeeper index PATH`, or name another index with --index."
)


class DocumentIndex:
    """The documents of an index. `Gatekeeper` documents the arguments, and adds the questions."""

    def __init__(
        self,
        index: str | os.PathLike[str] | None,
        settings: Settings,
        embedder: TextEmbedder | None,
    ) -> None:
        self.settings = settings
        self._store = open_store(index, self.settings)
        self.location = self._store.location
        """The index directory, or the index URL without its password and query string."""
        self.embedder = embedder
        external_embedder = create_external_embedder(self.settings, embedder)
        self._embedders = IndexEmbedders(self._store, self.settings, external_embedder)
        if embedder is not None and self._store.exists():
            self._embedders.check_external_embedder()
        self._completer = VectorCompleter(self._store, self._embedders, self.settings)
        self._invalidate_contexts = partial(invalidate_contexts, self._store, self.settings)
        self._monitor = IndexMonitor(
            self._store, self._embedders, self.settings, self._invalidate_contexts
        )

    def add(
        self,
        sources: Source | Iterable[Source],
        *,
        metadata: Metadata | None = None,
        embed: Literal["all", "new", "later"] = "all",
    ) -> IndexReport:
        """Index files, directories and documents, skipping those that are unchanged.

        Args:
            sources: A path, a `Document`, an `Upload`, or an iterable of these.
            metadata: Replaces the metadata of the files at or below the given paths, including
                files that appear later. `{}` clears it, and None keeps it. A `Document` or
                `Upload` gets the names that its own metadata lacks.
            embed: "all" embeds every chunk of the index that lacks a vector, and "new" only the
                chunks that this call writes. "later" embeds none, which is several times faster:
                each question then embeds the chunks that it needs.

        Returns:
            What was added, updated, removed and skipped, and which files failed.

        Raises:
            InputError: A source has an unsupported type, two documents share an id, or
                `metadata` or `embed` is invalid.
            StoreError: The index cannot be written.
        """
        if embed not in ("all", "new", "later"):
            raise InputError(f"embed must be 'all', 'new' or 'later', not {embed!r}.")
        if metadata is not None:
            metadata = normalize_metadata(metadata, "metadata")
        if isinstance(sources, Document | Upload | str | os.PathLike):
            sources = [sources]
        if self._store.exists():
            self._embedders.check_external_embedder()
        self._monitor.relocate_files(wait=True)
        indexer = Indexer(
            self._store, self._embedders, self.settings, defer_vectors=embed == "later"
        )
        report = indexer.add_sources(sources, metadata)
        if report.updated or report.removed or report.renamed:
            self._invalidate_contexts()
        if embed == "all" and self._store.exists() and self._store.is_writable():
            report.embedded += self._completer.complete_vectors()
        report.missing_vectors = self.count_missing_vectors()
        return report

    def count_missing_vectors(self) -> int:
        """Return `Status.missing_vectors`, without checking the indexed files."""
        return self._completer.count_missing_vectors()

    def find_gaps(self, *, where: MetadataFilter | None = None) -> IndexGaps:
        """Return the unfinished and unreadable documents within `where`. Checks no edits."""
        if not self._store.exists():
            return IndexGaps([], [], [])
        return self._monitor.find_gaps(DocumentFilter(where=where))

    def is_writable(self) -> bool:
        """Return whether this process may change the index, or create it if it is missing."""
        return self._store.is_writable()

    def embed_in_background(self) -> AbstractContextManager[None]:
        """Return a context during which a thread embeds the chunks that lack a vector."""
        return self._completer.run_in_background()

    def remove(self, sources: Paths | Iterable[str]) -> list[str]:
        """Delete documents from the index.

        Args:
            sources: One or more document ids, files, directories or glob patterns. A relative
                path or glob matches only files below the working directory.

        Returns:
            The ids of the deleted documents.

        Raises:
            InputError: A source matches no document, or names one record of a file.
            EmptyIndexError: The index does not exist.
        """
        self._monitor.relocate_files(wait=True)
        self._require_index()
        removed_ids = remove_sources(
            self._store, [sources] if isinstance(sources, str | os.PathLike) else sources
        )
        self._invalidate_contexts()
        return removed_ids

    def remove_ids(self, ids: Paths, *, where: MetadataFilter | None = None) -> list[str]:
        """Delete documents by exact id, ignoring ids that do not exist.

        Args:
            ids: The document ids. They are not interpreted as paths or globs.
            where: Delete only documents whose metadata meets these conditions.

        Returns:
            The ids of the deleted documents.
        """
        if not self._store.exists():
            return []
        self._monitor.relocate_files(wait=True)
        document_ids, document_filter = _list_ids(ids), DocumentFilter(where=where)
        with self._store.open_writer(purge=True) as writer:
            pending = self._store.pending.load_documents()
            removed_ids = sorted(
                self._store.get_documents(document_ids, document_filter).keys()
                | {
                    key
                    for key in pending.keys() & document_ids
                    if matches_filter(document_filter, pending[key])
                }
            )
            if removed_ids:
                writer.remove_documents(removed_ids)
                self._invalidate_contexts()
        return removed_ids

    def documents(
        self, ids: Paths | None = None, *, where: MetadataFilter | None = None
    ) -> dict[str, str]:
        """List the indexed documents.

        Args:
            ids: List only these document ids. Defaults to all.
            where: List only documents whose metadata meets these conditions.

        Returns:
            The title of each matching document, by id.
        """
        if not self._store.exists():
            return {}
        self._monitor.relocate_files()
        document_ids = None if ids is None else _list_ids(ids)
        records = self._store.get_documents(document_ids, DocumentFilter(where=where))
        return {document_id: record.title for document_id, record in records.items()}

    def metadata(self, ids: Paths) -> dict[str, dict[str, MetadataValue]]:
        """Return the metadata, with front matter, of each document in `ids` that exists, by id."""
        self._monitor.relocate_files()
        return self._store.get_metadata(_list_ids(ids)) if self._store.exists() else {}

    def reserve_metadata(self, names: Iterable[str]) -> None:
        """Make this instance ignore `names` in all front matter, like `reserved_metadata`."""
        self._store.metadata.reserved_names |= {names} if isinstance(names, str) else set(names)

    def status(self) -> Status:
        """Return the statistics of the index, or raise `EmptyIndexError` if it does not exist."""
        self._require_index()
        return self._store.snapshots.run_in_snapshot(
            lambda: get_status(self._store, self._completer)
        )

    def read_document(
        self,
        source: str,
        *,
        heading: str | None = None,
        quote: str | None = None,
        location: str | None = None,
        start: int | None = None,
        end: int | None = None,
        cursor: str | None = None,
        budget: int = DEFAULT_READ_BUDGET,
        where: MetadataFilter | None = None,
        paths: Paths | None = None,
        mask: bool = False,
    ) -> DocumentSlice:
        """Read a section of a document, the text around a citation, or else the document's start.

        Args:
            source: A document id, or the end of the path of one indexed file.
            heading: Read the section under this heading, with its subsections.
            quote: Read around this text. `start` or `location` selects among its occurrences.
            location: Read around the start of this location, such as "line 12" or "page 3".
            start: Read around this character offset.
            end: The end offset of the citation at `start`.
            cursor: The `next_cursor` or `previous_cursor` of a result for the same arguments.
            budget: The maximum number of tokens.
            where: Read only a document with these metadata values.
            paths: Read only a file in these files and directories.
            mask: Whether to mask credentials, for text that a model will read.

        Returns:
            The text. If it is not found in the document, `text` is empty and `reason` says why.

        Raises:
            DocumentNotFoundError: The document does not exist, or a filter excludes it.
            InputError: An argument is invalid.
            EmptyIndexError: The index does not exist.
        """
        from gatekeeper.retrieval.reading.slices import ReadRequest, read_slice

        request = ReadRequest(source, heading, quote, location, start, end, cursor, budget, mask)
        document_filter = DocumentFilter(source, where, resolve_paths(paths))
        self._require_index()
        self._monitor.reread_outdated_files()
        self._monitor.refresh_edited_files(document_filter)
        check_files = self.settings.check_files
        return self._store.snapshots.run_in_snapshot(
            lambda: read_slice(self._store, request, document_filter, check_files=check_files)
        )

    def _require_index(self) -> None:
        """Raise `EmptyIndexError` unless the index exists, and update the ids of a moved one."""
        if not self._store.exists():
            raise EmptyIndexError(
                f"The index at {self.location} does not exist. {_EMPTY_INDEX_HINT}"
            )
        self._monitor.relocate_files()

    def _require_documents(self, document_filter: DocumentFilter) -> None:
        if self._store.is_empty():
            hints = self._monitor.find_gaps(document_filter).build_warnings() or [_EMPTY_INDEX_HINT]
            raise EmptyIndexError(f"The index at {self.location} is empty. {' '.join(hints)}")

    aadd = make_async(add)
    aremove = make_async(remove)
    aremove_ids = make_async(remove_ids)
    adocuments = make_async(documents)
    ametadata = make_async(metadata)
    astatus = make_async(status)
    aread_document = make_async(read_document)


def _list_ids(ids: Paths) -> list[str]:
    """Return one or more `ids` as strings. A file's id may be a path object."""
    if isinstance(ids, str | os.PathLike):
        ids = [ids]
    return [convert_path(document_id, "A document id") for document_id in ids]


def resolve_paths(paths: Paths | None) -> list[str] | None:
    """Return one or more `paths` as absolute strings, or None if `paths` is None."""
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    return None if paths is None else [str(resolve_path(path)) for path in paths]
