"""The metadata that callers give to files and directories, and how it follows renames."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from gatekeeper.chunking.document import Metadata
from gatekeeper.storage.base import Store
from gatekeeper.storage.metadata import is_same_metadata
from gatekeeper.storage.records import DocumentRecord
from gatekeeper.storage.source_patterns import is_path_within, list_ancestors


class PathMetadata:
    """A working copy of the tagged paths of `store`. A file has the nearest one's metadata.

    Attributes:
        metadata_by_path: The metadata of each tagged file or directory, by absolute path.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.metadata_by_path = store.metadata.load_paths()

    def get_metadata(self, path: str) -> Metadata:
        """Return the metadata that applies to the absolute `path`."""
        return self.metadata_by_path.get(self._find_tagged_path(path), {})

    def remove_paths(self, roots: Collection[str]) -> None:
        """Forget the metadata that was given to `roots` and to the paths below them."""
        root_set = set(roots)
        self.metadata_by_path = {
            path: metadata
            for path, metadata in self.metadata_by_path.items()
            if root_set.isdisjoint(list_ancestors(path))
        }

    def set_metadata(self, roots: Collection[str], metadata: Metadata) -> None:
        """Give exactly `metadata` to everything at or below `roots`."""
        self.remove_paths(roots)
        self.metadata_by_path |= {
            root: metadata for root in roots if metadata or self.get_metadata(root)
        }

    def find_changed_files(self, file_ids: Collection[str]) -> dict[str, Metadata]:
        """Return the metadata of each indexed one of `file_ids` whose stored metadata differs."""
        stored = self._store.metadata.load_documents(list(file_ids))
        return {
            file_id: expected
            for file_id, (metadata, _) in stored.items()
            if not is_same_metadata(metadata, expected := self.get_metadata(file_id))
        }

    def follow_renames(self, new_ids: Mapping[str, str], *, is_relocation: bool = False) -> None:
        """Let the metadata follow renamed files. Call it before their ids change in the store.

        A file or directory keeps its metadata, unless it enters another tagged directory.

        Args:
            new_ids: The new path for each old path.
            is_relocation: Whether the index moved with the files. Their old paths may still exist.
        """
        if not (self.metadata_by_path and new_ids):
            return
        original = dict(self.metadata_by_path)
        old_tagged_paths = {old_id: self._find_tagged_path(old_id) for old_id in new_ids}
        targets = self._find_targets(new_ids, is_relocation=is_relocation)
        for path in targets:
            del self.metadata_by_path[path]
        moved = {target: original[path] for path, target in targets.items()}
        kept = self.metadata_by_path
        self.metadata_by_path = kept | moved if is_relocation else moved | kept
        for old_id, new_id in new_ids.items():
            old_path = old_tagged_paths[old_id]
            if old_path not in ("", self._find_tagged_path(new_id)) and not self._enters_other_path(
                old_id, new_id
            ):
                self.metadata_by_path[new_id] = original[old_path]

    def _find_targets(self, new_ids: Mapping[str, str], *, is_relocation: bool) -> dict[str, str]:
        """Return the new path of each tagged path that was renamed as a whole."""
        candidates: defaultdict[str, set[str]] = defaultdict(set)
        for old_id, new_id in new_ids.items():
            for path in self.metadata_by_path.keys() & list_ancestors(old_id):
                if new_id.endswith(suffix := old_id.removeprefix(path)):
                    candidates[path].add(new_id.removesuffix(suffix))
        targets = {path: min(paths) for path, paths in candidates.items() if len(paths) == 1}
        old_ids_by_target: defaultdict[str, list[str]] = defaultdict(list)
        file_counts: Counter[str] = Counter()
        target_set = set(targets.values())
        for file_id in self._store.get_files():
            file_counts.update(targets.keys() & list_ancestors(file_id))
            for target in target_set.intersection(list_ancestors(new_ids.get(file_id, file_id))):
                old_ids_by_target[target].append(file_id)

        def is_renamed(path: str, target: str) -> bool:
            old_ids = old_ids_by_target[target]
            # A target that has files from elsewhere must not give this metadata to them.
            if not all(is_path_within(file_id, path) for file_id in old_ids):
                return False
            return is_relocation or not (
                os.path.lexists(path)
                or is_path_within(path, target)
                or self._enters_other_path(path, target)
                or 2 * len(old_ids) < file_counts[path]
            )

        return {path: target for path, target in targets.items() if is_renamed(path, target)}

    def _enters_other_path(self, old_path: str, new_path: str) -> bool:
        """Return whether the tagged path nearest to `new_path` does not contain `old_path`."""
        tagged_path = self._find_tagged_path(new_path)
        return bool(tagged_path) and not is_path_within(old_path, tagged_path)

    def _find_tagged_path(self, path: str) -> str:
        """Return `path` or its nearest ancestor that is tagged, or "" if there is none."""
        ancestors = list_ancestors(path) if self.metadata_by_path else []
        return next(filter(self.metadata_by_path.__contains__, ancestors), "")


def match_renamed_files(
    old_records: Iterable[DocumentRecord], new_records: Iterable[DocumentRecord]
) -> dict[str, str]:
    """Map the path of each old file to that of the new one with its content, if that is unique."""
    paths_by_hash: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, records in enumerate((old_records, new_records)):
        for record in records:
            if record.is_file:
                paths_by_hash[record.content_hash][side].append(record.id)
    return {old[0]: new[0] for old, new in paths_by_hash.values() if len(old) == len(new) == 1}
