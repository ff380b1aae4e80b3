"""Update the ids of files that were moved or copied with their index, or with their directory."""

import filecmp
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse, islice
from pathlib import Path

from gatekeeper.chunking.document import is_scalar
from gatekeeper.indexing.path_metadata import PathMetadata
from gatekeeper.storage.attachment import DIRECTORY_PROPERTY
from gatekeeper.storage.base import Store
from gatekeeper.storage.freshness import hash_file
from gatekeeper.storage.records import DocumentRecord
from gatekeeper.storage.source_patterns import is_path_within
from gatekeeper.storage.sqlite.database import DATABASE_FILE
from gatekeeper.storage.writer import Writer

# Unrelated projects share a few file names, such as README.md.
_MIN_EXISTING_SHARE = 0.2
# Limits on the search for the origin of an index that has no `DIRECTORY_PROPERTY`.
_MAX_SAMPLED_FILES = 50
_MAX_INDEX_DEPTH = 3
# Limits on the search for a project whose indexed directory was renamed or deleted.
_MAX_SAMPLED_ENTRIES = 200
_MAX_RENAME_SAMPLES = 10


def find_relocated_files(store: Store) -> dict[str, str]:
    """Map the old id to the new id for each file that was moved or copied with the index."""
    stored_directory = store.directory and store.get_property(DIRECTORY_PROPERTY)
    if store.directory is None or stored_directory == _encode_directory(store.directory):
        return {}
    pending_ids = [item.id for item in store.pending.load_documents().values() if item.is_file]
    files: dict[str, DocumentRecord | None] = {**dict.fromkeys(pending_ids), **store.get_files()}
    if stored_directory:
        old_directory = Path(os.fsdecode(bytes.fromhex(stored_directory)))
        return _map_relocated_files(files, old_directory, store.directory)
    return _infer_relocated_files(files, store.directory)


def relocate_files(store: Store, writer: Writer) -> None:
    """Apply `find_relocated_files`, and record the index directory in the same transaction."""
    if store.directory:
        directory = _encode_directory(store.directory)
        if store.get_property(DIRECTORY_PROPERTY) != directory:
            if new_ids := find_relocated_files(store):
                store.attachment.record_deployment()
            paths = PathMetadata(store)
            paths.follow_renames(new_ids, is_relocation=True)
            writer.rename_documents(
                new_ids, {DIRECTORY_PROPERTY: directory}, paths.metadata_by_path
            )


def find_renamed_directory_files(
    store: Store, new_paths: Collection[str], roots: Sequence[Path]
) -> dict[str, str]:
    """Map the old id to the new id for each file of a directory that was renamed or moved.

    A directory counts as renamed if it no longer exists, and at least half of its indexed files
    exist at the same relative path in one directory that contains some of `new_paths`.

    Args:
        store: The index.
        new_paths: The files that are about to be added.
        roots: The paths that are being indexed. Renames below them are left to the indexer.
    """
    if not new_paths or not (missing_directories := _find_missing_directories(store, roots)):
        return {}
    directories_by_suffix: defaultdict[Path, list[Path]] = defaultdict(list)
    for path in map(Path, new_paths):
        for directory in path.parents:
            directories_by_suffix[path.relative_to(directory)].append(directory)
    new_ids: dict[str, str] = {}
    for old_directory in missing_directories:
        records = store.get_files_under(str(old_directory))
        suffixes = [Path(file_id).relative_to(old_directory) for file_id in records]
        votes = Counter(item for suffix in suffixes for item in directories_by_suffix[suffix])
        # On an unmounted volume or another host the files still exist, so names are not enough.
        is_deleted = store.directory and _list_entries(old_directory.parent)
        for new_directory, _ in votes.most_common(1):
            targets = [new_directory / suffix for suffix in suffixes]
            match_count = sum(
                os.path.lexists(target) if is_deleted else _has_content(target, record)
                for target, record in zip(targets, records.values(), strict=True)
            )
            if 2 * match_count >= len(records):
                new_ids |= zip(records, map(str, targets), strict=True)
    return new_ids


def _find_missing_directories(store: Store, roots: Sequence[Path]) -> list[Path]:
    """Return the highest missing ancestors of the indexed files that are outside `roots`."""
    root_set = set(roots)
    missing_directories: set[Path] = set()
    for name in {file_id.rpartition(os.sep)[0] for file_id in store.get_files()}:
        if not os.path.lexists(name or os.sep):
            ancestors = [*reversed(Path(name).parents), Path(name)]
            if root_set.isdisjoint(ancestors):
                missing_directories.update(islice(filterfalse(os.path.lexists, ancestors), 1))
    return sorted(missing_directories)


def _encode_directory(directory: Path) -> str:
    """Return `directory` in hexadecimal, because a path need not be valid UTF-8."""
    return os.fsencode(directory).hex()


def _map_relocated_files(
    files: Mapping[str, DocumentRecord | None], old_directory: Path, new_directory: Path
) -> dict[str, str]:
    """Return the new ids of the `files` that kept their position relative to the index.

    The project is the highest ancestor of `old_directory` whose files are found below the
    corresponding ancestor of `new_directory`. All its files get new ids, deleted ones included.
    """
    was_copied = os.path.lexists(old_directory / DATABASE_FILE)
    remaining_paths = [Path(file_id) for file_id in files]
    targets: dict[str, Path] = {}
    new_ids: dict[str, str] = {}
    for old_root, new_root in zip(
        (old_directory, *old_directory.parents),
        (new_directory, *new_directory.parents),
        strict=False,
    ):
        if old_root == new_root:
            break
        level_targets = {
            str(path): new_root / path.relative_to(old_root)
            for path in remaining_paths
            if path.is_relative_to(old_root)
        }
        remaining_paths = [path for path in remaining_paths if str(path) not in level_targets]
        targets |= level_targets
        # If the index was moved away from its files, files with the same names are unrelated.
        may_have_files = was_copied or not any(map(os.path.lexists, level_targets))
        if (
            (may_have_files and _has_same_layout(level_targets.values(), new_root))
            or any(_has_content(path, files[file_id]) for file_id, path in level_targets.items())
            or _has_renamed_directory(level_targets, files, new_root)
            or (was_copied and level_targets and _is_directory_copy(old_root, new_root))
        ):
            new_ids = {file_id: str(path) for file_id, path in targets.items()}
    return {key: new_id for key, new_id in new_ids.items() if is_scalar(new_id)}


def _infer_relocated_files(
    files: Mapping[str, DocumentRecord | None], directory: Path
) -> dict[str, str]:
    """Return the new ids of `files` for an index in `directory` that recorded no directory.

    The old project is an ancestor of the files that either has an index at the same relative
    path, or no longer exists while a file with identical content is in the new project.
    """
    sampled_paths = [Path(key) for key in list(files)[:: len(files) // _MAX_SAMPLED_FILES + 1]]
    old_roots = sorted({parent for path in sampled_paths for parent in path.parents})
    for new_root in (directory, *directory.parents[:_MAX_INDEX_DEPTH]):
        if any(is_path_within(file_id, str(new_root)) for file_id in files):
            break
        for old_root in old_roots:
            old_directory = old_root / directory.relative_to(new_root)
            is_origin = os.path.lexists(old_directory / DATABASE_FILE) or (
                not os.path.lexists(old_root)
                and any(
                    _has_content(new_root / path.relative_to(old_root), files[str(path)])
                    for path in sampled_paths
                    if path.is_relative_to(old_root)
                )
            )
            if is_origin and (new_ids := _map_relocated_files(files, old_directory, directory)):
                return new_ids
    return {}


def _has_same_layout(paths: Collection[Path], root: Path) -> bool:
    """Return whether enough of `paths` exist, or one's directory below `root` was emptied."""
    return sum(map(os.path.lexists, paths)) > _MIN_EXISTING_SHARE * len(paths) or any(
        os.access(directory, os.R_OK) and directory.is_dir() and not _list_entries(directory)
        for directory in {path.parent for path in paths} - {root}
    )


def _has_renamed_directory(
    targets: Mapping[str, Path], files: Mapping[str, DocumentRecord | None], root: Path
) -> bool:
    """Return whether one of `targets` is in another subdirectory of `root`, with its content."""
    directories = _list_entries(root)[:_MAX_SAMPLED_ENTRIES] if targets else []
    return any(
        _has_content(directory.joinpath(*parts), files[file_id])
        for file_id, path in islice(targets.items(), _MAX_RENAME_SAMPLES)
        if (parts := path.relative_to(root).parts[1:])
        for directory in directories
    )


def _is_directory_copy(original: Path, candidate: Path) -> bool:
    """Return whether `candidate` has over half the entries of `original`, and an identical file."""
    entries = _list_entries(original)[:_MAX_SAMPLED_ENTRIES]
    shared_names = [entry.name for entry in entries if os.path.lexists(candidate / entry.name)]
    return 2 * len(shared_names) > len(entries) and bool(
        filecmp.cmpfiles(original, candidate, shared_names)[0]
    )


def _has_content(path: Path, record: DocumentRecord | None) -> bool:
    """Return whether `path` is a file with the content that `record` describes."""
    with suppress(OSError):
        if record and path.is_file() and path.stat().st_size == record.size:
            return hash_file(path, record.size) == record.content_hash
    return False


def _list_entries(directory: Path) -> list[Path]:
    """Return the sorted entries of `directory`, or none if it cannot be listed."""
    try:
        return sorted(directory.iterdir())
    except OSError:
        return []
