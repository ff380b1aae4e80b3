"""Embed the chunks that lack a vector, in the foreground or on a background thread."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from gatekeeper.errors import GatekeeperError
from gatekeeper.indexing.batches import BATCH_SIZE
from gatekeeper.runtime import track_progress
from gatekeeper.settings import Settings
from gatekeeper.storage.base import Store
from gatekeeper.storage.embedders import IndexEmbedders
from gatekeeper.storage.missing_vectors import ChunkVector
from gatekeeper.storage.records import Space

# A question shares the CPU with at most one such batch of the background thread.
_BACKGROUND_BATCH_SIZE = 8
_POLL_SECONDS = 2.0
_PAUSE_POLL_SECONDS = 0.1
_RETRY_SECONDS = 60.0
_STOP_TIMEOUT_SECONDS = 10.0
logger = logging.getLogger(__name__)


class VectorCompleter:
    """Completes the vectors of `store`. Instances are thread-safe.

    Inference runs without the write lock, and each batch is one transaction. An interruption loses
    at most one batch, and concurrent processes at worst embed a chunk twice.
    """

    def __init__(self, store: Store, embedders: IndexEmbedders, settings: Settings) -> None:
        self._store = store
        self._embedders = embedders
        self._max_bridge_chunks = settings.cross_language_chunks
        self._pause_tokens: set[object] = set()

    def count_missing_vectors(self) -> int:
        """Return the number of vectors that `complete_vectors` would compute."""
        if not self._store.exists():
            return 0
        return sum(len(self._find_missing_ids(space)) for space in Space)

    def complete_vectors(self) -> int:
        """Compute and store every missing vector, and return their number.

        Raises:
            StoreError: The index cannot be written.
            ModelError: An embedder cannot be loaded.
        """
        embedded_count = 0
        for space in Space if self._store.exists() else ():
            if not len(chunk_ids := self._find_missing_ids(space)):
                continue
            model_name = self._embedders.get_model_name(space)
            for start in track_progress(
                range(0, len(chunk_ids), BATCH_SIZE), "Embedding", "batches"
            ):
                batch_ids = chunk_ids[start : start + BATCH_SIZE].tolist()
                vectors = self._embedders.embed_chunks(space, batch_ids)
                self._save_vectors(space, vectors, model_name)
                embedded_count += len(vectors)
        return embedded_count

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Complete the vectors on a thread during the block, also those that go missing later."""
        stop_event = threading.Event()
        thread = threading.Thread(
            target=self._run_worker, args=[stop_event], name="gatekeeper-vectors", daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join(_STOP_TIMEOUT_SECONDS)

    @contextmanager
    def pause_background(self) -> Iterator[None]:
        """Make the background thread start no inference during the block."""
        token = object()
        self._pause_tokens.add(token)
        try:
            yield
        finally:
            self._pause_tokens.remove(token)

    def _find_missing_ids(self, space: Space) -> NDArray[np.int64]:
        """Return the ids to embed in `space`. `Space.BRIDGE` waits until a question has used it."""
        if space == Space.BRIDGE and not self._store.has_vectors(space):
            return np.zeros(0, np.int64)
        chunk_ids = self._store.missing_vectors.find_chunk_ids(space, None)
        is_over_limit = space == Space.BRIDGE and len(chunk_ids) > self._max_bridge_chunks
        return chunk_ids[:0] if is_over_limit else chunk_ids

    def _save_vectors(self, space: Space, vectors: list[ChunkVector], model_name: str) -> None:
        with self._store.open_writer():
            self._embedders.save_vectors(space, vectors, model_name)

    def _run_worker(self, stop_event: threading.Event) -> None:
        delay = _POLL_SECONDS
        while not stop_event.wait(delay):
            try:
                delay = 0 if self._embed_next_batch(stop_event) else _POLL_SECONDS
            except GatekeeperError as error:  # Questions report the same failure to the user.
                logger.debug("Missing vectors were not completed: %s", error)
                delay = _RETRY_SECONDS

    def _embed_next_batch(self, stop_event: threading.Event) -> bool:
        """Embed up to `BATCH_SIZE` chunks, and return whether there were any to write."""
        for space in Space if self._store.exists() else ():
            chunk_ids = self._find_missing_ids(space)[:BATCH_SIZE].tolist()
            if chunk_ids and self._store.is_write_lock_available():
                model_name = self._embedders.get_model_name(space)
                vectors: list[ChunkVector] = []
                for start in range(0, len(chunk_ids), _BACKGROUND_BATCH_SIZE):
                    while self._pause_tokens and not stop_event.is_set():
                        stop_event.wait(_PAUSE_POLL_SECONDS)
                    batch_ids = chunk_ids[start : start + _BACKGROUND_BATCH_SIZE]
                    vectors += self._embedders.embed_chunks(space, batch_ids)
                    if stop_event.is_set():
                        break
                self._save_vectors(space, vectors, model_name)
                return True
        return False
