"""Match document ids against globs and directory prefixes."""

import glob
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from gatekeeper.storage.pending import PendingDocument
from gatekeeper.storage.records import DocumentFilter, DocumentRecord

WILDCARD = re.compile(r"[*?[]")
_ANCHORED_PREFIXES = ("./", "../", "~/")
_MAX_ID_SEPARATORS = 20


def resolve_glob(pattern: str) -> str:
    """Return the absolute glob for the path glob `pattern`, resolved like a document id."""
    parts = Path(pattern).parts
    literal_count = next((i for i, part in enumerate(parts) if WILDCARD.search(part)), len(parts))
    literal_path = os.path.realpath(os.path.expanduser(Path(*parts[:literal_count])))  # noqa: PTH111
    return str(Path(glob.escape(literal_path), *parts[literal_count:]))


def resolve_source(source: str) -> str:
    """Return `source` as an absolute glob if it starts with `./`, `../` or `~/`, else unchanged."""
    return resolve_glob(source) if source.startswith(_ANCHORED_PREFIXES) else source


def is_path_within(path: str, root: str) -> bool:
    """Return whether the absolute `path` is `root` or is below it."""
    return path == root or path.startswith(root.rstrip(os.sep) + os.sep)


def list_ancestors(path: str) -> list[str]:
    """Return `path` and every directory above it."""
    return [path, *map(str, Path(path).parents)]


def list_enclosing_ids(source: str) -> list[str]:
    """Return `source`, then each id that it would be the record `ID#RECORD` of, longest first."""
    parts = source.split("#", _MAX_ID_SEPARATORS)
    return ["#".join(parts[:count]) for count in range(len(parts), 0, -1)]


def matches_filter(
    document_filter: DocumentFilter, document: DocumentRecord | PendingDocument
) -> bool:
    """Return whether `document`, or a record or file inside it, can match `document_filter`."""
    for condition in document_filter.conditions:
        if not condition.matches_value(document.metadata.get(condition.name)):
            return False
    if document_filter.paths is not None and not any(
        document.is_file
        and (is_path_within(document.id, root) or is_path_within(root, document.id))
        for root in document_filter.paths
    ):
        return False
    if (source := document_filter.source) is None:
        return True
    if document.is_file and is_path_within(source, document.id):
        return True
    return any(
        pattern == document.id or matches_source(document.id, pattern, is_file=document.is_file)
        for pattern in filter(None, (source, source.rpartition("#")[0]))
    )


def matches_source(document_id: str, pattern: str, *, is_file: bool) -> bool:
    """Return whether `document_id` matches the glob `pattern`.

    If `is_file`, the id is an absolute path, and a relative pattern such as `faq.md` or
    `manuals/*` also matches its trailing components.
    """
    suffix = f"{os.sep}{pattern}"
    if is_file and (document_id.endswith(suffix) or fnmatchcase(document_id, f"*{suffix}")):
        return True
    return fnmatchcase(document_id, pattern)


def build_path_condition(column: str) -> str:
    """Return SQL that tests whether `column` is at or below a path; bind `build_path_bounds`."""
    return f"({column} = ? OR ({column} > ? AND {column} < ?))"


def build_path_bounds(root: str) -> tuple[str, str, str]:
    """Return `root` and the exclusive lower and upper bounds of all paths below it."""
    directory = root.rstrip(os.sep)
    return root, directory + os.sep, directory + chr(ord(os.sep) + 1)


def match_record_chunks(rows: Sequence[tuple[int, str, str]], source: str) -> list[int]:
    """Return the chunk ids of the JSON Lines records that match `source`.

    Args:
        rows: A `(chunk_id, path, record_id)` tuple for each chunk of a record.
        source: `FILE#ID` or a record id. It is treated as a glob if nothing matches exactly.
    """
    exact_ids = [
        chunk_id
        for chunk_id, path, record_id in rows
        if source in (record_id, f"{path}#{record_id}")
    ]
    return exact_ids or [
        chunk_id
        for chunk_id, path, record_id in rows
        if fnmatchcase(record_id, source)
        or matches_source(f"{path}#{record_id}", source, is_file=True)
    ]
