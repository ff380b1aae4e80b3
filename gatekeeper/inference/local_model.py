"""Runs a local model on the CPU, and on the GPU when that is faster."""

import logging
import os
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from time import perf_counter

from gatekeeper.inference import gpu_loading
from gatekeeper.inference.cpu_runner import run_unpadded
from gatekeeper.inference.manifest import ModelKind
from gatekeeper.inference.request_batching import RequestBatcher
from gatekeeper.inference.runtime import load_exported_model
from gatekeeper.inference.sequences import SequenceOutputs, TokenSequence
from gatekeeper.settings import Settings

logger = logging.getLogger(__name__)

_load_lock = threading.Lock()


class LocalModel:
    """A loaded model with its tokenizer and manifest. Use `load_local_model` to get one.

    With the device `auto`, it starts on the CPU. Once its work justifies the GPU's start-up time,
    it loads there in the background, while the CPU continues to serve requests.
    """

    def __init__(self, kind: ModelKind, name: str, cache_directory: Path, device: str) -> None:
        self.manifest, self._tokenizer, self._cpu_runner, self.word_embeddings = (
            load_exported_model(kind, name, cache_directory)
        )
        self._kind, self._name = kind, name
        self._process_id = os.getpid()
        self._cpu_seconds = 0.0
        self._state_lock = threading.Lock()
        self._may_load_gpu = device == "auto"
        self._gpu: RequestBatcher | None = None
        if device == "cuda":
            self._load_gpu()

    def tokenize_texts(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the token IDs of each of `texts`, without special tokens or truncation."""
        return self._tokenizer.tokenize_texts(texts)

    def run_batches(self, batches: Iterable[Sequence[TokenSequence]]) -> list[SequenceOutputs]:
        """Return the outputs of all sequences of `batches`, in order.

        A GPU runs each batch while the next is produced. At most two are queued at a time, so a
        large request does not delay the others.
        """
        outputs = []
        queued: deque[tuple[Sequence[TokenSequence], Future[list[SequenceOutputs]]]] = deque()
        try:
            for batch in batches:
                # A forked child can use neither its parent's CUDA context nor its threads.
                if self._gpu is None or self._process_id != os.getpid():
                    outputs += self._run_on_cpu(batch)
                    continue
                queued.append((batch, self._gpu.submit_sequences(batch)))
                if len(queued) > 1:
                    outputs += self._wait_for_outputs(*queued[0])
                    queued.popleft()
            for batch, future in queued:
                outputs += self._wait_for_outputs(batch, future)
        finally:
            for _, future in queued:
                future.cancel()
        return outputs

    def _wait_for_outputs(
        self, batch: Sequence[TokenSequence], future: Future[list[SequenceOutputs]]
    ) -> list[SequenceOutputs]:
        try:
            return future.result()
        except (MemoryError, RuntimeError) as error:  # torch raises the latter for a CUDA error.
            logger.warning("Running a batch of %s on the CPU: %s", self._name, error)
            return self._run_on_cpu(batch)

    def _run_on_cpu(self, batch: Sequence[TokenSequence]) -> list[SequenceOutputs]:
        start_time = perf_counter()
        outputs = run_unpadded(self._cpu_runner, batch)
        if self._may_load_gpu:
            self._record_cpu_time(perf_counter() - start_time)
        return outputs

    def _record_cpu_time(self, seconds: float) -> None:
        with self._state_lock:
            self._cpu_seconds += seconds
            if not self._may_load_gpu or not gpu_loading.is_gpu_worthwhile(self._cpu_seconds):
                return
            self._may_load_gpu = False
        if gpu_loading.is_gpu_possible():
            self._process_id = os.getpid()
            gpu_loading.start_background_load(self._try_load_gpu)

    def _load_gpu(self) -> None:
        probe_ids = self.tokenize_texts(gpu_loading.PROBE_TEXTS)
        sequences = gpu_loading.build_probe_sequences(self._kind, self.manifest, probe_ids)
        probes = list(zip(sequences, run_unpadded(self._cpu_runner, sequences), strict=True))
        self._gpu = gpu_loading.load_gpu_model(self._kind, self._name, self.manifest, probes)

    def _try_load_gpu(self) -> None:
        try:
            self._load_gpu()
        except Exception as error:
            logger.info("%s stays on the CPU: %s", self._name, error)


def load_local_model(kind: ModelKind, name: str, settings: Settings) -> LocalModel:
    """Return the process-wide instance of a model, exporting and loading it on first use.

    Args:
        kind: Whether the model is an embedder or a cross-encoder.
        name: A Hugging Face model ID or a local directory.
        settings: Provides the cache directory and the device.

    Raises:
        ModelError: The export fails, the cache is not writable, or a required GPU is missing.
    """
    with _load_lock:
        return _load_cached_model(kind, name, settings.cache_path, settings.device)


_load_cached_model = cache(LocalModel)
