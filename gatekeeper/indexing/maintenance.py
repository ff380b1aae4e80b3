"""Report the status of an index, and remove documents from it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from gatekeeper.chunking.document import convert_path
from gatekeeper.errors import InputError
from gatekeeper.indexing.completion import VectorCompleter
from gatekeeper.indexing.path_metadata import PathMetadata
from gatekeeper.storage.base import Store
from gatekeeper.storage.embedders import NAME_PROPERTIES
from gatekeeper.storage.freshness import get_file_state
from gatekeeper.storage.pending import PendingDocument
from gatekeeper.storage.records import DocumentRecord
from gatekeeper.storage.source_patterns import (
    WILDCARD,
    is_path_within,
    list_ancestors,
    resolve_glob,
)


@dataclass(frozen=True)
class Status:
    """A summary of an index.

    Attributes:
        location: The directory, or the URL without its password and options.
        format: The index format version.
        documents: The number of documents.
        files: The number of documents that are files.
        chunks: The number of chunks.
        bytes: The size on disk.
        embedders: The names of the embedding models that the index was built with.
        stale: "grown", "changed" or "missing" for each file that differs from its indexed version.
        problems: The error message for each file that could be read only in part.
        unfinished: The ids of documents whose indexing has not finished, or not yet started,
            and of directories that were being listed.
        outdated: The ids of documents that an earlier release read. An `Upload` or `Document`
            stays in this list until it is added again.
        failed: The error message for each file or directory that could not be read at all.
        missing_vectors: The number of vectors that are left to compute. Their chunks are
            searchable: a question embeds those that it needs.
    """

    location: str
    format: int
    documents: int
    files: int
    chunks: int
    bytes: int
    embedders: list[str]
    stale: dict[str, str]
    problems: dict[str, str]
    unfinished: list[str]
    outdated: list[str]
    failed: dict[str, str]
    missing_vectors: int


def get_status(store: Store, completer: VectorCompleter) -> Status:
    """Return the `Status` of `store`, checking each indexed file on disk."""
    documents = store.get_documents().values()
    file_states = {document.id: get_file_state(document) for document in documents}
    embedder_names = map(store.get_property, NAME_PROPERTIES)
    pending = store.pending.load_documents().values()
    return Status(
        location=store.location,
        format=store.get_format(),
        documents=len(documents),
        files=sum(document.is_file for document in documents),
        chunks=store.count_chunks(),
        bytes=store.get_size_bytes(),
        embedders=list(filter(None, embedder_names)),
        stale={path: state for path, state in file_states.items() if state != "current"},
        problems={
            document.id: document.read_errors for document in documents if document.read_errors
        },
        unfinished=[document.id for document in pending if not document.error],
        failed={document.id: document.error for document in pending if document.error},
        outdated=[document.id for document in documents if document.is_outdated],
        missing_vectors=completer.count_missing_vectors(),
    )


def remove_sources(store: Store, sources: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Remove documents and purge their derived data.

    Args:
        store: The index to modify.
        sources: Document ids, paths of files or directories, or globs.

    Returns:
        The ids of the removed documents.

    Raises:
        InputError: A source matches no document. Nothing is removed in that case.
    """
    with store.open_writer(purge=True) as writer:
        pending = store.pending.load_documents()
        source_texts = [convert_path(source, "A source") for source in sources]
        document_ids = list(
            dict.fromkeys(
                document_id
                for source in source_texts
                for document_id in _resolve_source(store, source, pending)
            )
        )
        if document_ids:
            writer.remove_documents(document_ids)
            paths = PathMetadata(store)
            file_ids = list(filter(os.path.isabs, document_ids))
            paths.remove_paths([*file_ids, *_find_removed_directories(source_texts, file_ids)])
            writer.update_metadata(paths.metadata_by_path, {})
    return document_ids


def _find_removed_directories(sources: Iterable[str], file_ids: Iterable[str]) -> set[str]:
    """Return the absolute paths of the `sources` that contain one of `file_ids`."""
    ancestors = {path for file_id in file_ids for path in list_ancestors(file_id)}
    paths = (os.path.expanduser(source) for source in sources if "\0" not in source)  # noqa: PTH111
    return ancestors.intersection(map(os.path.realpath, paths))


def _resolve_source(store: Store, source: str, pending: Mapping[str, PendingDocument]) -> list[str]:
    """Return the ids that match `source` as an exact id, else as a path, else as a glob.

    A relative path or glob matches only files below the working directory.
    """
    if source in store.get_documents([source]) or source in pending:
        return [source]
    path = str(Path(source).expanduser().resolve())
    pending_paths = [
        item.id for item in pending.values() if item.is_file and is_path_within(item.id, path)
    ]
    document_ids = [*store.get_files_under(path), *pending_paths] if source else []
    if not document_ids and WILDCARD.search(source):
        path_glob = resolve_glob(source)
        documents: list[DocumentRecord | PendingDocument] = [
            *store.get_documents().values(),
            *pending.values(),
        ]
        document_ids = [
            document.id
            for document in documents
            if fnmatchcase(document.id, path_glob if document.is_file else source)
        ]
    if document_ids:
        return document_ids
    file_path = source.rpartition("#")[0]
    if file_path and store.get_documents([str(Path(file_path).expanduser().resolve())]):
        raise InputError(
            f"A record cannot be removed by itself. Delete it from {file_path} and reindex that "
            "file, or remove the whole file."
        )
    raise InputError(
        f"No document in the index has the id, path or pattern {source!r}. "
        "A relative path or pattern starts at the working directory."
    )
