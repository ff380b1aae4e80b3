"""Exports a model to quantized ONNX and verifies the accuracy of the result.

Runs as `python -m gatekeeper.inference.export KIND NAME DIRECTORY`. A model without a bundled graph
needs torch. A separate process keeps torch out of the caller, where it would use a gigabyte of
memory and can crash alongside FAISS on macOS.
"""

import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np
import orjson

from gatekeeper.errors import ModelError, require_extra
from gatekeeper.inference.binding import write_bound_graph, write_word_embeddings
from gatekeeper.inference.integrity import write_checksums
from gatekeeper.inference.manifest import (
    MANIFEST_FILE,
    TOKENIZER_FILE,
    Manifest,
    ModelKind,
    Precision,
)
from gatekeeper.inference.runtime import FloatArray, create_onnx_runner
from gatekeeper.inference.source_model import SourceModel, load_bundled_model

_PROBE_QUESTION = "Which firmware stops the router from dropping its peers?"
_PROBE_TEXTS = [
    "Firmware 7.2 fixes the fault that made the router drop its BGP peers.",
    "The tenant pays rent on the first day of each month, and the landlord repairs the roof. " * 4,
    "Mar 3 10:15:02 edge-1 %BGP-5-ADJCHANGE: neighbor 192.0.2.7 Down, hold time expired",
    "Прошивка 7.2 устраняет обрывы соединений на маршрутизаторе.",
    "路由器升级固件后不再断开连接。",
]
# Upper limits of `Manifest.max_error`.
_TOLERANCES = {"embedder": 0.03, "cross-encoder": 0.75}
_MAX_SEQUENCE_LENGTH = 512


def export_model(kind: ModelKind, name: str, output_directory: Path) -> None:
    """Write a model's ONNX graph, weights, tokenizer and manifest, quantized if accuracy allows.

    Args:
        kind: Whether the model is an embedder or a cross-encoder.
        name: A Hugging Face model ID or a local directory.
        output_directory: An existing, empty directory.

    Raises:
        MissingExtraError: No bundled graph fits the model, and the `torch` extra is not installed.
        ModelError: The model cannot be loaded, or no precision is within tolerance.
    """
    with TemporaryDirectory() as temporary_directory:
        source = load_bundled_model(kind, name)
        if source is None:
            with require_extra("torch", "Its architecture or file format"):
                from gatekeeper.inference.tracing import trace_model
            source = trace_model(kind, name, Path(temporary_directory))
        source.tokenizer.no_padding()
        source.tokenizer.no_truncation()
        manifest = _build_manifest(kind, name, source)
        write_word_embeddings(source.checkpoint, output_directory)
        manifest.precision, manifest.max_error = _write_accurate_graph(
            kind, source, manifest, output_directory
        )
    source.tokenizer.save(str(output_directory / TOKENIZER_FILE), pretty=False)
    (output_directory / MANIFEST_FILE).write_bytes(orjson.dumps(manifest))
    write_checksums(output_directory)


def _build_manifest(kind: ModelKind, name: str, source: SourceModel) -> Manifest:
    """Infer the special token layout by encoding a minimal input."""
    probe = source.tokenizer.encode("a", "b" if kind == "cross-encoder" else None)
    text_positions = [
        position for position, is_special in enumerate(probe.special_tokens_mask) if not is_special
    ]
    first, last = text_positions[0], text_positions[-1]
    manifest = Manifest(
        max_sequence_length=min(source.max_sequence_length, _MAX_SEQUENCE_LENGTH),
        start_ids=probe.ids[:first],
        separator_ids=[
            probe.ids[position] for position in range(first, last) if position not in text_positions
        ],
        end_ids=probe.ids[last + 1 :],
        second_type_id=probe.type_ids[last],
        query_prefix="",
        text_prefix="",
    )
    if kind == "embedder":
        # E5 models need prefixes that their configuration omits.
        is_e5 = re.search(r"\be5-", name) is not None
        manifest.query_prefix = source.prompts.get("query") or ("query: " if is_e5 else "")
        manifest.text_prefix = source.prompts.get("document") or ("passage: " if is_e5 else "")
    return manifest


def _write_accurate_graph(
    kind: ModelKind, source: SourceModel, manifest: Manifest, output_directory: Path
) -> tuple[Precision, float]:
    """Write the graph in the fastest precision within tolerance, and return it with its error."""
    query_ids, *probe_ids = (
        source.tokenizer.encode(text, add_special_tokens=False).ids
        for text in (_PROBE_QUESTION, *_PROBE_TEXTS)
    )
    probe_inputs = [
        manifest.build_text_inputs(text_ids)
        if kind == "embedder"
        else manifest.build_pair_inputs(query_ids, text_ids)
        for text_ids in probe_ids
    ]

    def bind_and_run_graph(precision: Precision) -> FloatArray:
        write_bound_graph(source.archive_path, source.checkpoint, precision, output_directory)
        run_model = create_onnx_runner(output_directory)
        return np.array([run_model(inputs)[0] for inputs in probe_inputs])

    if source.predict:
        expected = source.predict(_PROBE_QUESTION, _PROBE_TEXTS)
    else:
        expected = bind_and_run_graph("float32")
    # int8 weights saturate on CPUs without VNNI; 7-bit weights do not.
    precision: Precision
    for precision in ("int8", "int7", "float32"):
        max_error = _measure_max_error(kind, bind_and_run_graph(precision), expected)
        if max_error <= _TOLERANCES[kind]:
            return precision, max_error
    raise ModelError(f"Its export differs from the source model by {max_error:.2f}.")


def _measure_max_error(kind: ModelKind, actual: FloatArray, expected: FloatArray) -> float:
    """Return the largest logit difference or cosine distance between `actual` and `expected`."""
    if kind == "cross-encoder":
        return float(np.abs(actual - expected).max())
    norms = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    return float(1 - ((actual * expected).sum(axis=1) / norms).min())


if __name__ == "__main__":
    try:
        export_model(cast(ModelKind, sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
    except Exception as error:
        print(" ".join(str(error).split()))
        sys.exit(1)
