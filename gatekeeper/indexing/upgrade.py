"""Update the documents that an earlier release indexed, before a question is answered."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gatekeeper.chunking.chunker import label_languages
from gatekeeper.errors import InputError
from gatekeeper.indexing.batches import BatchWriter
from gatekeeper.indexing.indexer import Indexer
from gatekeeper.llm.external_embedder import ExternalEmbedder
from gatekeeper.readers.files import walk_files
from gatekeeper.settings import Settings
from gatekeeper.storage.base import Store
from gatekeeper.storage.embedders import IndexEmbedders
from gatekeeper.storage.records import ChunkingSignature, DocumentRecord
from gatekeeper.text.stemming import BUILT_IN_LANGUAGES

logger = logging.getLogger(__name__)

# Reader versions 1 and 2 skipped these formats.
_FORMERLY_SKIPPED_SUFFIXES = {".xls", ".pptx", ".odt", ".ods", ".odp", ".rtf", ".epub"}
_ALL_FORMATS_READER_VERSION = 3
_RELABELLED_PROPERTY = "languages_relabelled"


def reread_outdated_files(
    store: Store, settings: Settings, external: ExternalEmbedder | None
) -> bool:
    """Reread outdated files with the chunking settings that they were indexed with.

    Failures are logged, not returned, because the asker may not have access to every file.

    Returns:
        Whether `store` had any such file.

    Raises:
        StoreError: Another writer holds the lock.
    """
    documents_by_signature: defaultdict[str, list[DocumentRecord]] = defaultdict(list)
    for document in store.get_outdated_documents(are_files=True):
        if Path(document.id).is_file():
            documents_by_signature[document.chunking_signature].append(document)
    if not documents_by_signature or not store.is_writable():
        return False
    for stored_signature, documents in documents_by_signature.items():
        logger.info(f"Rereading the files that an earlier release indexed ({len(documents):,}).")
        signature = ChunkingSignature.parse(stored_signature)
        stored_settings = _apply_signature(settings, signature)
        indexer = Indexer(store, IndexEmbedders(store, stored_settings, external), stored_settings)
        has_skipped_formats = signature.reader_version < _ALL_FORMATS_READER_VERSION
        new_paths = _find_formerly_skipped_files(store, documents) if has_skipped_formats else ()
        report = indexer.refresh_files(documents, new_paths)
        failures = [f"Cannot read all of {path}: {cause}" for path, cause in report.failed.items()]
        for message in (*failures, *report.warnings):
            logger.warning(message)
    return True


def relabel_outdated_documents(
    store: Store, settings: Settings, external: ExternalEmbedder | None
) -> bool:
    """Identify the languages of the outdated documents that cannot be reread, once for an index.

    Stored chunks that are not English get their language's stems and a multilingual vector. The
    documents stay outdated, so adding them again still chunks them anew.

    Returns:
        Whether any document was rewritten.

    Raises:
        StoreError: Another writer holds the lock.
    """
    if store.get_property(_RELABELLED_PROPERTY) or not store.is_writable():
        return False
    if not (documents := store.get_outdated_documents(are_files=False)):
        return False
    with store.open_writer(wait=False) as writer:
        # Fetched again because another writer may have replaced them before the lock was taken.
        for document in store.get_documents([item.id for item in documents]).values():
            chunks = list(label_languages(store.get_document_chunks(document.id)))
            if all(chunk.language in BUILT_IN_LANGUAGES for chunk in chunks):
                continue
            signature = ChunkingSignature.parse(document.chunking_signature)
            embedders = IndexEmbedders(store, _apply_signature(settings, signature), external)
            metadata, front_matter = store.metadata.load_documents([document.id])[document.id]
            record = replace(document, metadata=metadata, front_matter=front_matter)
            batch_writer = BatchWriter(writer, embedders)
            batch_writer.complete_document(record, batch_writer.add_chunks(record, chunks))
            batch_writer.flush()
        store.set_default_property(_RELABELLED_PROPERTY, "true")
    return writer.staged_count > 0


def _apply_signature(settings: Settings, signature: ChunkingSignature) -> Settings:
    return replace(settings, chunk_tokens=signature.chunk_tokens, language=signature.language)


def _find_formerly_skipped_files(
    store: Store, documents: Sequence[DocumentRecord]
) -> Iterator[Path]:
    """Yield the files in newly supported formats next to the `documents` that a walk found.

    Other files and subdirectories may have been removed from the index on purpose.
    """
    directories = {Path(item.id).parent for item in documents if item.origin == "folder"}
    for directory in sorted(directories):
        with suppress(InputError):  # The directory cannot be listed.
            for path in walk_files(directory, store.directory, Counter(), {}):
                if path.parent != directory:  # A directory's own files come first.
                    break
                if path.suffix.lower() in _FORMERLY_SKIPPED_SUFFIXES and str(path).isprintable():
                    yield path
