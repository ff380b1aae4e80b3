"""Apply the `metadata` argument of one indexing run, and the metadata of renamed files."""

import os
from collections.abc import Collection
from itertools import filterfalse

from gatekeeper.chunking.document import Metadata
from gatekeeper.indexing.changes import Changes
from gatekeeper.indexing.path_metadata import PathMetadata, match_renamed_files
from gatekeeper.storage.base import Store
from gatekeeper.storage.metadata import is_same_metadata
from gatekeeper.storage.writer import Writer


class MetadataUpdate:
    """Gives `metadata` to the absolute paths `roots` in `store`. None keeps their metadata.

    Attributes:
        changed_ids: The indexed files whose metadata was replaced so far.
    """

    def __init__(self, store: Store, roots: Collection[str], metadata: Metadata | None) -> None:
        self._store = store
        self._roots = roots
        self._metadata = metadata if roots else None
        self.changed_ids: set[str] = set()

    def is_needed(self) -> bool:
        """Return whether the metadata of the roots differs from the stored one."""
        if self._metadata is None or not self._store.exists():
            return bool(self._metadata)
        paths = PathMetadata(self._store)
        stored = dict(paths.metadata_by_path)
        paths.set_metadata(self._roots, self._metadata)
        return not is_same_metadata(paths.metadata_by_path, stored)

    def tag_roots(self, writer: Writer, file_ids: Collection[str]) -> PathMetadata:
        """Store the metadata of the roots and of their indexed `file_ids`, and return all paths."""
        paths = PathMetadata(self._store)
        if self._metadata is not None:
            self._write_metadata(writer, paths, file_ids)
        return paths

    def follow_renames(
        self, writer: Writer, changes: Changes, file_ids: Collection[str], deleted_ids: list[str]
    ) -> PathMetadata:
        """Let the metadata follow the files that reappear in `changes`, and return all paths.

        Args:
            writer: Stores the result.
            changes: The changes that are about to be indexed.
            file_ids: The indexed files below the roots.
            deleted_ids: Those of them that no longer exist.
        """
        paths = PathMetadata(self._store)
        if self._roots and paths.metadata_by_path:
            # A tagged file may have been renamed outside the roots.
            missing_ids = filterfalse(os.path.lexists, paths.metadata_by_path)
            old_records = self._store.get_documents([*deleted_ids, *missing_ids]).values()
            new_records = (change.document for change in changes.modified if not change.previous)
            paths.follow_renames(match_renamed_files(old_records, new_records))
            self._write_metadata(writer, paths, set(file_ids).difference(deleted_ids))
        return paths

    def _write_metadata(
        self, writer: Writer, paths: PathMetadata, file_ids: Collection[str]
    ) -> None:
        if self._metadata is not None:
            paths.set_metadata(self._roots, self._metadata)
        metadata_by_id = paths.find_changed_files(file_ids)
        writer.update_metadata(paths.metadata_by_path, metadata_by_id)
        self.changed_ids.update(metadata_by_id)
