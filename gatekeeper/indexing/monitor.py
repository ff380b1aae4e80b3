"""Bring an index up to date with its files before a question, and report what it lacks."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from gatekeeper.errors import StoreError
from gatekeeper.indexing.indexer import Indexer
from gatekeeper.indexing.relocation import find_relocated_files, relocate_files
from gatekeeper.indexing.scanner import FileScanner
from gatekeeper.indexing.upgrade import relabel_outdated_documents, reread_outdated_files
from gatekeeper.readers.formats import is_markdown
from gatekeeper.results import Context
from gatekeeper.settings import Settings
from gatekeeper.storage.base import Store
from gatekeeper.storage.embedders import IndexEmbedders
from gatekeeper.storage.freshness import (
    format_id_list,
    select_files_to_refresh,
)
from gatekeeper.storage.records import DocumentFilter, DocumentRecord
from gatekeeper.storage.source_patterns import matches_filter
from gatekeeper.storage.sqlite.store import SqliteStore

_DETACHED_WARNING = (
    "The indexed files are not reachable from here, so later edits and deletions are unknown."
)


@dataclass
class IndexGaps:
    """The ids of the documents within one filter whose current content is not all searchable."""

    unfinished: list[str]
    failed: list[str]
    partial: list[str]
    edited: list[str] = field(default_factory=list)
    is_detached: bool = False
    causes: dict[str, str] = field(default_factory=dict)
    """The error message for each id in `failed` and `partial`."""

    def build_warnings(self, reported_ids: Collection[str] = ()) -> list[str]:
        """Return one warning for each kind of gap, omitting edited files in `reported_ids`."""
        edited = [file_id for file_id in self.edited if file_id not in reported_ids]
        rows = [
            (self.unfinished, "Indexing has not finished", "If it was interrupted, index again."),
            (self.failed, "Could not be read", "`gatekeeper status` gives the cause."),
            (self.partial, "Only partly readable", "`gatekeeper status` gives the cause."),
            (edited, "The latest edits are not indexed", "Run `gatekeeper index` to catch up."),
        ]
        warnings = [f"{cause}: {format_id_list(ids)}. {fix}" for ids, cause, fix in rows if ids]
        return [*warnings, _DETACHED_WARNING] if self.is_detached else warnings


def add_warnings(context: Context, warnings: Sequence[str]) -> Context:
    """Return `context` with `warnings`, which also extend its `reason` if it has one."""
    reason = context.reason and " ".join([context.reason, *warnings])
    return replace(context, warnings=[*context.warnings, *warnings], reason=reason)


class IndexMonitor:
    """Compares an index with the file system. Instances are thread-safe."""

    def __init__(
        self,
        store: Store,
        embedders: IndexEmbedders,
        settings: Settings,
        on_update: Callable[[], None],
    ) -> None:
        """Create a monitor that calls `on_update` after it has replaced indexed text or ids."""
        self._store = store
        self._embedders = embedders
        self._settings = settings
        self._on_update = on_update
        self._may_have_moved = self._may_have_outdated_files = settings.check_files
        self._id_overrides: dict[str, str] = {}
        self._scanner = FileScanner(store)
        # The argument is the index generation, which is only the cache key.
        self._find_partial_ids = lru_cache(maxsize=1)(lambda _: store.find_partial_documents())

    def relocate_files(self, *, wait: bool = False) -> None:
        """Give new ids to the files that were moved or copied with a local index.

        If the index is read-only, or locked and `wait` is false, only this instance sees them.
        """
        store = self._store
        if not (self._may_have_moved and isinstance(store, SqliteStore) and store.exists()):
            return
        if new_ids := self._id_overrides or find_relocated_files(store):
            if not store.is_writable() or not (wait or store.is_write_lock_available()):
                self._id_overrides = new_ids
                store.attachment.has_seen_files = True
                store.override_file_ids(new_ids)
                return
            self._id_overrides = {}
            store.override_file_ids({})
            with store.open_writer() as writer:
                relocate_files(store, writer)
            self._on_update()
        self._may_have_moved = False

    def reread_outdated_files(self) -> None:
        """Reread the files and relabel other documents that an earlier release indexed, once."""
        if self._may_have_outdated_files and self._store.exists():
            with suppress(StoreError):  # A locked or read-only index must still answer.
                if reread_outdated_files(self._store, self._settings, self._embedders.external):
                    self._on_update()
                if relabel_outdated_documents(
                    self._store, self._settings, self._embedders.external
                ):
                    self._on_update()
                self._may_have_outdated_files = False

    def reindex_files(self, records: list[DocumentRecord]) -> list[str]:
        """Reindex the files of `records`, and return any warnings.

        Raises:
            StoreError: The index is read-only, or another writer holds the lock.
        """
        report = Indexer(self._store, self._embedders, self._settings).refresh_files(records)
        if report.updated or report.failed:
            self._on_update()
        return report.warnings

    def refresh_edited_files(self, document_filter: DocumentFilter) -> tuple[list[str], list[str]]:
        """Reindex small edited files within `document_filter`.

        Returns:
            The ids of the edited files that were not reindexed, and the readers' warnings.
        """
        if not self._settings.check_files:
            return [], []
        scanned_files = self._scanner.find_edited_files()
        edited_files = self._select_records(scanned_files, document_filter)
        # An edit of its front matter can bring a file into the filter.
        path_filter, known_files = replace(document_filter, where=None), set(edited_files)
        other_files = [
            record
            for record in scanned_files
            if record not in known_files
            and is_markdown(Path(record.id))
            and matches_filter(path_filter, record)
        ]
        warnings = []
        candidates = [*edited_files, *other_files]
        if selected_files := select_files_to_refresh(dict.fromkeys(candidates, "changed")):
            with suppress(StoreError):  # A locked or read-only index must still answer.
                if files := [record for record in selected_files if record in known_files]:
                    warnings = self.reindex_files(files)
                if files := [record for record in selected_files if record not in known_files]:
                    self.reindex_files(files)  # Their warnings may name another tenant's files.
                file_ids = [record.id for record in edited_files]
                records = self._store.get_documents(file_ids, document_filter)
                edited_files = self._scanner.select_edited_files(records.values())
        return [record.id for record in edited_files], warnings

    def find_gaps(
        self, document_filter: DocumentFilter, edited_ids: Sequence[str] = ()
    ) -> IndexGaps:
        """Return the gaps within `document_filter`, including the files of `edited_ids`."""
        pending = {
            document_id: document
            for document_id, document in self._store.pending.load_documents().items()
            if matches_filter(document_filter, document)
        }
        partial_records = []
        if candidate_ids := self._find_partial_ids(self._store.get_generation()):
            records = self._store.get_documents(candidate_ids).values()
            partial_records = self._select_records(records, document_filter)
        errors = {item.id: item.error for item in pending.values() if item.error}
        return IndexGaps(
            unfinished=[item.id for item in pending.values() if not item.error],
            failed=list(errors),
            partial=[record.id for record in partial_records],
            causes={record.id: record.read_errors for record in partial_records} | errors,
            edited=[file_id for file_id in edited_ids if file_id not in pending],
            is_detached=self._settings.check_files
            and self._store.attachment.is_detached()
            and (not document_filter.where or self._store.has_files(document_filter)),
        )

    def _select_records(
        self, records: Iterable[DocumentRecord], document_filter: DocumentFilter
    ) -> list[DocumentRecord]:
        """Return the indexed `records` that are within `document_filter`."""
        path_filter = replace(document_filter, where=None)
        selected = [record for record in records if matches_filter(path_filter, record)]
        if not (selected and document_filter.where):
            return selected
        matches = self._store.get_documents([record.id for record in selected], document_filter)
        return [record for record in selected if record.id in matches]
