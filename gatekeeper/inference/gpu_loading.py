"""Decides when a model moves to the GPU, and loads it there."""

import atexit
import os
import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec

import numpy as np

from gatekeeper.errors import ModelError, require_extra
from gatekeeper.inference.manifest import Manifest, ModelKind
from gatekeeper.inference.request_batching import RequestBatcher
from gatekeeper.inference.sequences import SequenceOutputs, TokenSequence

Probes = Sequence[tuple[TokenSequence, SequenceOutputs]]
"""Sequences, each with its outputs on the CPU."""
PROBE_TEXTS = (
    "How long is the warranty?",
    "The warranty lasts three years.",
    "Herons nest in colonies near lakes, and return to the same trees every spring.",
)

# Importing torch takes seconds and slows the CPU path, so a short-lived process never does it.
_MIN_CPU_SECONDS = 5.0
# The repeated size runs first directly, and then as a CUDA graph.
_PROBE_REPEAT_COUNTS = (64, 1, 1)
_MAX_LOGIT_ERROR = 1.5
_MAX_VECTOR_ERROR = 0.5  # Relative to the vector's norm.
# Held while a background thread calls torch, where being stopped at exit would abort the process.
_native_call_lock = threading.Lock()


def is_gpu_possible() -> bool:
    """Return whether an NVIDIA driver and a GPU build of torch exist, without importing torch."""
    if not (shutil.which("nvidia-smi") and all(map(find_spec, ("torch", "sentence_transformers")))):
        return False
    from importlib.metadata import version

    return "+cpu" not in version("torch")


def is_gpu_worthwhile(cpu_seconds: float) -> bool:
    """Return whether to load a model on the GPU after it has run for `cpu_seconds` on the CPU."""
    return cpu_seconds >= _MIN_CPU_SECONDS or "sentence_transformers" in sys.modules


def start_background_load(load: Callable[[], None]) -> None:
    """Call `load` on a thread whose imports do not delay the process's exit."""
    _register_exit_handler(os.getpid())
    threading.Thread(target=load, name="gatekeeper-gpu-load", daemon=True).start()


@cache
def _register_exit_handler(process_id: int) -> None:
    # A forked child inherits the handler, but not the thread that would release the lock.
    atexit.register(lambda: os.getpid() == process_id and _native_call_lock.acquire())


def load_gpu_model(
    kind: ModelKind, name: str, manifest: Manifest, probes: Probes
) -> RequestBatcher:
    """Load the source model `name` on the GPU, and verify it on `probes`.

    Raises:
        MissingExtraError: The `torch` extra is not installed.
        ModelError: There is no GPU, or it cannot run the model.
    """
    with require_extra("torch", "device cuda"):
        import torch

        from gatekeeper.inference.networks import load_network
        from gatekeeper.inference.padded_runner import PaddedRunner

    with _native_call_lock:
        if not torch.cuda.is_available():
            raise ModelError("device is cuda, but torch finds no GPU. Use --device cpu.")
        try:
            runner = PaddedRunner(load_network(kind, name), manifest.max_sequence_length, "cuda")
            torch.cuda.current_stream().synchronize()
            batcher = RequestBatcher(runner)
            verify_outputs(batcher, probes)
        except (MemoryError, OSError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise ModelError(f"Cannot run {name} on the GPU: {cause} Use --device cpu.") from error
    return batcher


def verify_outputs(batcher: RequestBatcher, probes: Probes) -> None:
    """Run `probes` in several batch sizes, which also warms up the GPU.

    Raises:
        RuntimeError: A logit or vector differs from the CPU's by more than quantization explains.
    """
    for repeat_count in _PROBE_REPEAT_COUNTS:
        batch = list(probes) * repeat_count
        outputs = batcher.submit_sequences([sequence for sequence, _ in batch]).result()
        for (actual, *_), (_, (expected, *_)) in zip(outputs, batch, strict=True):
            distance = np.linalg.norm(actual - expected)
            is_logit = expected.size == 1
            limit = _MAX_LOGIT_ERROR if is_logit else _MAX_VECTOR_ERROR * np.linalg.norm(expected)
            if not distance <= limit:  # Also true for NaN.
                raise RuntimeError(f"its output differs from the CPU's by {distance:.2f}.")


def build_probe_sequences(
    kind: ModelKind, manifest: Manifest, probe_ids: list[list[int]]
) -> list[TokenSequence]:
    """Return model inputs from `probe_ids`, the token IDs of `PROBE_TEXTS`."""
    if kind == "embedder":
        return [TokenSequence(manifest.build_text_inputs(text_ids)) for text_ids in probe_ids]
    query_ids, *ids_by_text = probe_ids
    return [
        TokenSequence(manifest.build_pair_inputs(query_ids, text_ids), (0, len(text_ids)))
        for text_ids in ids_by_text
    ]
