"""Loads local models for ONNX Runtime.

A model is exported to the cache directory on first use, and again if the export is damaged.
"""

import hashlib
import logging
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from gatekeeper.errors import ModelError
from gatekeeper.inference.integrity import is_export_intact
from gatekeeper.inference.manifest import (
    EMBEDDINGS_FILE,
    EMBEDDINGS_INPUT,
    GRAPH_FILE,
    MANIFEST_FILE,
    TOKENIZER_FILE,
    Manifest,
    ModelInputs,
    ModelKind,
)
from gatekeeper.inference.tokenization import TextTokenizer, load_tokenizer

FloatArray = NDArray[np.float32]
ModelRunner = Callable[[ModelInputs], list[FloatArray]]
"""Runs one forward pass and returns the model's outputs."""

logger = logging.getLogger(__name__)

# Part of the export directory's name. Increment it when the graph or the manifest changes.
_EXPORT_VERSION = 4
_preloaded_runners: dict[Path, Future[ModelRunner]] = {}


class ExportedModel(NamedTuple):
    """The parts of a model that run on the CPU."""

    manifest: Manifest
    tokenizer: TextTokenizer
    runner: ModelRunner
    word_embeddings: FloatArray
    """The input vector of each token ID."""


def load_exported_model(kind: ModelKind, name: str, cache_directory: Path) -> ExportedModel:
    """Load a model from `cache_directory`, exporting it on first use."""
    directory = _ensure_exported(kind, name, cache_directory)
    manifest = Manifest(**orjson.loads((directory / MANIFEST_FILE).read_bytes()))
    tokenizer = load_tokenizer(directory / TOKENIZER_FILE)
    preloaded = _preloaded_runners.pop(directory, None)
    runner = preloaded.result() if preloaded else create_onnx_runner(directory)
    return ExportedModel(manifest, tokenizer, runner, _load_word_embeddings(directory))


def preload_runner(kind: ModelKind, name: str, cache_directory: Path, executor: Executor) -> None:
    """If the model is exported, create its runner on `executor` for `load_exported_model`."""
    directory = _get_export_directory(kind, name, cache_directory, _EXPORT_VERSION)
    if is_export_intact(directory):
        _preloaded_runners[directory] = executor.submit(create_onnx_runner, directory)


def _load_word_embeddings(directory: Path) -> FloatArray:
    # The table is memory-mapped, so only the rows of tokens that occur are read.
    return np.asarray(np.load(directory / EMBEDDINGS_FILE, mmap_mode="r"))


def create_onnx_runner(directory: Path) -> ModelRunner:
    """Return a function that runs the ONNX graph in `directory` on one CPU thread."""
    # ONNX Runtime starts its telemetry uploader on import, before the call below can disable it.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        directory / GRAPH_FILE,
        options,
        providers=["CPUExecutionProvider"],
        # On a CPU this fused kernel is several times slower than the two separate operators.
        disabled_optimizers=["SkipLayerNormFusion"],
    )
    input_names = [graph_input.name for graph_input in session.get_inputs()]
    embeddings = _load_word_embeddings(directory)

    def run_graph(inputs: ModelInputs) -> list[FloatArray]:
        tensors = {EMBEDDINGS_INPUT: embeddings[inputs["input_ids"]], **inputs}
        return list(session.run(None, {name: tensors[name] for name in input_names}))

    return run_graph


def count_cpu_cores() -> int:
    """Return the number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _ensure_exported(kind: ModelKind, name: str, cache_directory: Path) -> Path:
    """Return the directory of the model's export, creating it if it is missing or damaged."""
    directory = _get_export_directory(kind, name, cache_directory, _EXPORT_VERSION)
    if is_export_intact(directory):
        return directory
    from filelock import FileLock

    try:
        cache_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.parent.mkdir(exist_ok=True)
        with FileLock(f"{directory}.lock"):
            if is_export_intact(directory):
                return directory
            if (directory / MANIFEST_FILE).exists():
                logger.warning("The export of %s in %s is damaged. Repairing it.", name, directory)
            else:
                logger.info("Preparing %s. This happens once.", name)
            # Unlike overwriting, deleting is safe while another process has the files mapped.
            for version in range(1, _EXPORT_VERSION + 1):
                outdated_directory = _get_export_directory(kind, name, cache_directory, version)
                shutil.rmtree(outdated_directory, ignore_errors=True)
            directory.mkdir()
            _run_export_process(kind, name, directory)
    except OSError as error:
        raise ModelError(
            f"Cannot write to {cache_directory}: {error.strerror}. Set --cache-dir."
        ) from None
    return directory


def _get_export_directory(kind: ModelKind, name: str, cache_directory: Path, version: int) -> Path:
    source_path = Path(name)
    source_files = source_path.glob("*") if source_path.is_dir() else []
    modification_times = sorted(file.stat().st_mtime for file in source_files)
    signature = repr((kind, name, modification_times, platform.machine(), version))
    digest = hashlib.sha256(signature.encode()).hexdigest()
    return cache_directory / "models" / f"{source_path.name}-{digest[:12]}"


def _run_export_process(kind: ModelKind, name: str, directory: Path) -> None:
    # -P prevents a file in the working directory from shadowing a module.
    module = "gatekeeper.inference.export"
    command = [sys.executable, "-P", "-m", module, kind, name, str(directory)]
    environment = {"HF_HUB_DISABLE_TELEMETRY": "1", **os.environ}
    process = subprocess.run(command, capture_output=True, env=environment, errors="replace")
    if process.returncode:
        shutil.rmtree(directory, ignore_errors=True)
        output = process.stdout or process.stderr or "The export process was killed."
        cause = output.strip().splitlines()[-1]
        raise ModelError(f"Cannot prepare the {kind} {name}: {cause[:1000]}")
