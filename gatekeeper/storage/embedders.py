"""Choose the embedding space of a chunk, and the embedder of each space."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from cachetools import LRUCache

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.masking import mask_chunk
from gatekeeper.errors import StoreError
from gatekeeper.inference.encoders import Embedder
from gatekeeper.inference.similarity_scale import SimilarityScale, get_local_scale
from gatekeeper.llm.external_embedder import ExternalEmbedder, log_masked_secrets
from gatekeeper.settings import Settings
from gatekeeper.storage.base import Store
from gatekeeper.storage.missing_vectors import ChunkVector
from gatekeeper.storage.records import DocumentRecord, Space, hash_strings
from gatekeeper.storage.vectors import pack_vector
from gatekeeper.text.terms import strip_markup

_LOCAL_NAME_PROPERTIES = ("embedder", "multilingual_embedder")
_EXTERNAL_NAME_PROPERTY = "external_embedder"
_EXTERNAL_DIMENSIONS_PROPERTY = "external_dimensions"
NAME_PROPERTIES = (*_LOCAL_NAME_PROPERTIES, _EXTERNAL_NAME_PROPERTY)
"""The index properties that record the names of embedders."""
_MAX_CACHED_VECTORS = 10_000


class IndexEmbedders:
    """Loads the embedders of `store`, and checks that `settings` does not contradict them.

    Attributes:
        external: The user's embedder, if any. It replaces both local embedders, and all its
            vectors are in `Space.MULTILINGUAL`.
    """

    def __init__(
        self, store: Store, settings: Settings, external: ExternalEmbedder | None = None
    ) -> None:
        self._store = store
        self._settings = settings
        self.external = external
        # Spares later questions the inference while the index is locked or read-only.
        self._recent_vectors = LRUCache[tuple[str, bytes], bytes](_MAX_CACHED_VECTORS)
        self._recent_vectors_lock = threading.Lock()

    def select_space(self, chunk: Chunk) -> Space:
        """Return the space in which `chunk` is embedded when it is indexed."""
        use_english = chunk.english and self._settings.language == "auto" and not self.external
        return Space.ENGLISH if use_english else Space.MULTILINGUAL

    def check_external_embedder(self) -> None:
        """Raise `StoreError` unless the index, which must exist, accepts `external` or None."""
        get_property = self._store.get_property
        recorded_name = get_property(_EXTERNAL_NAME_PROPERTY)
        if self.external is None:
            if recorded_name:
                raise StoreError(
                    f"This index was built with the embedder {recorded_name!r}, which is not a "
                    "local model. Pass the same object as Gatekeeper(index, embedder=...), or "
                    "the same --embedder-url and --embedder-model."
                )
        elif recorded_name:
            if recorded_name != self.external.name:
                raise StoreError(
                    f"This index was built with the embedder {recorded_name!r}, not "
                    f"{self.external.name!r}. Use that embedder, or build a new index elsewhere."
                )
            if dimensions := get_property(_EXTERNAL_DIMENSIONS_PROPERTY):
                self.external.dimensions = int(dimensions)
        elif local_name := next(filter(None, map(get_property, _LOCAL_NAME_PROPERTIES)), None):
            raise StoreError(
                f"This index was built with the local embedder {local_name!r}, not the external "
                f"{self.external.name!r}. Omit the embedder argument and --embedder-url, or "
                "build a new index elsewhere."
            )

    def get_model_name(self, space: Space) -> str:
        """Return the model of `space`. The recorded one takes precedence over the default setting.

        Raises:
            StoreError: `external` or a non-default setting differs from the recorded model.
        """
        self.check_external_embedder()
        if self.external:
            return self.external.name
        setting_name = _get_setting_name(space)
        requested_model: str = getattr(self._settings, setting_name)
        recorded_model: str = self._store.get_property(setting_name) or requested_model
        if requested_model not in (recorded_model, getattr(Settings, setting_name)):
            raise StoreError(
                f"This index was built with the {setting_name} {recorded_model}, not "
                f"{requested_model}. Unset {setting_name}, or build a new index elsewhere."
            )
        return recorded_model

    def get_embedder(self, space: Space) -> Embedder | ExternalEmbedder:
        """Return the embedder of `space`, recording a local one's name when a writer first uses it.

        Raises:
            StoreError: `external` or a non-default setting differs from the recorded model.
            ModelError: The model cannot be loaded.
        """
        model_name = self.get_model_name(space)
        if self.external:
            return self.external
        embedder = Embedder(model_name, self._settings)  # An invalid name is never recorded.
        # Only questions use `Space.BRIDGE`. Its model is recorded together with its vectors.
        if space != Space.BRIDGE and not self._store.get_property(_get_setting_name(space)):
            self._store.set_default_property(_get_setting_name(space), model_name)
        return embedder

    def get_scale(self, space: Space) -> SimilarityScale:
        """Return the scale of the cosines in `space`."""
        if self.external:
            return self.external.scale
        return get_local_scale(self.get_model_name(space), self._settings)

    def compute_vectors(
        self, space: Space, chunks: Sequence[tuple[Chunk, DocumentRecord]]
    ) -> list[bytes]:
        """Return the packed vector in `space` of each of `chunks`, which must not be empty."""
        if self.external and self.external.masks_credentials:
            # Unlike masking the text, this finds a credential whose label is in an earlier chunk.
            masked_chunks = [(mask_chunk(chunk), document) for chunk, document in chunks]
            chunks = [(masked.chunk, document) for masked, document in masked_chunks]
            log_masked_secrets(item for masked, _ in masked_chunks for item in masked.secrets)
        texts = [build_embedding_text(chunk, document, space) for chunk, document in chunks]
        return list(map(pack_vector, self.get_embedder(space).embed_texts(texts)))

    def record_external_embedder(self) -> None:
        """Record the name and any known vector size of `external`, if there is one.

        The caller holds the write lock. It calls this after embedding, so that an index is never
        bound to an embedder that failed.

        Raises:
            StoreError: Another writer has recorded a different embedder or size.
        """
        if self.external is None:
            return
        dimensions = self.external.dimensions
        self.check_external_embedder()
        if dimensions not in (None, self.external.dimensions):
            raise StoreError(
                f"The embedder {self.external.name!r} returned vectors of {dimensions} dimensions, "
                f"but this index has {self.external.dimensions}. Use the model that built it."
            )
        self._store.set_default_property(_EXTERNAL_NAME_PROPERTY, self.external.name)
        if dimensions:
            self._store.set_default_property(_EXTERNAL_DIMENSIONS_PROPERTY, str(dimensions))

    def embed_chunks(self, space: Space, chunk_ids: Sequence[int]) -> list[ChunkVector]:
        """Return the vectors in `space` of the `chunk_ids` that exist, reusing recent results."""
        if not chunk_ids:
            return []
        model_name = self.get_model_name(space)
        chunks = self._store.get_chunks(chunk_ids)
        hashes = {
            chunk_id: hash_strings(space.name, build_embedding_text(chunk, document, space))
            for chunk_id, (chunk, document) in sorted(chunks.items())
        }
        with self._recent_vectors_lock:
            blobs = {key: self._recent_vectors.get((model_name, key)) for key in hashes.values()}
        vectors = {key: blob for key, blob in blobs.items() if blob}
        if new_chunks := {key: chunks[item] for item, key in hashes.items() if key not in vectors}:
            new_vectors = self.compute_vectors(space, list(new_chunks.values()))
            vectors |= zip(new_chunks, new_vectors, strict=True)
            with self._recent_vectors_lock:
                self._recent_vectors.update({(model_name, key): vectors[key] for key in new_chunks})
        return [ChunkVector(chunk_id, key, vectors[key]) for chunk_id, key in hashes.items()]

    def save_vectors(self, space: Space, vectors: Sequence[ChunkVector], model_name: str) -> None:
        """Store `vectors`, unless the index records a model other than `model_name` for `space`.

        The caller holds the write lock.
        """
        self.record_external_embedder()
        property_name = _EXTERNAL_NAME_PROPERTY if self.external else _get_setting_name(space)
        if self._store.set_default_property(property_name, model_name) == model_name:
            self._store.missing_vectors.add_vectors(space, vectors)


def _get_setting_name(space: Space) -> str:
    return "embedder" if space == Space.ENGLISH else "multilingual_embedder"


def build_search_text(chunk: Chunk) -> str:
    """Return the text to embed and tokenize for `chunk`: its subject and body, without markup."""
    return strip_markup(f"{chunk.subject}\n{chunk.text}")


def build_embedding_text(chunk: Chunk, document: DocumentRecord, space: Space) -> str:
    """Return the text that represents `chunk` of `document` in `space`.

    A file's name is omitted, so that a renamed file keeps its vectors. Keyword search covers it,
    except for the questions in another language that search `Space.BRIDGE`.
    """
    if document.is_file and chunk.source == document.id and space != Space.BRIDGE:
        chunk = replace(chunk, title="")
    return build_search_text(chunk)
