"""Binds a weight-free ONNX graph to the parameters of a checkpoint.

A graph archive is a ZIP file with a float32 and a quantized variant of one network. Each variant
has an ONNX graph, whose weights are references into an external file, and the layout of that file.
The graph takes word embeddings as an input, so it fits a vocabulary of any size.
"""

from pathlib import Path
from typing import Any, Literal, NamedTuple
from zipfile import ZipFile

import numpy as np
import orjson
from numpy.typing import NDArray

from gatekeeper.inference.checkpoint import WORD_EMBEDDINGS_PARAMETER, Checkpoint
from gatekeeper.inference.manifest import EMBEDDINGS_FILE, GRAPH_FILE, WEIGHTS_FILE, Precision

Transform = Literal["identity", "transpose", "quantize", "scale"]

_MAX_QUANTIZED_VALUES = {"int8": 127, "int7": 64}
_EMBEDDING_BLOCK_ROWS = 4096


class WeightBinding(NamedTuple):
    """The source and the position of one tensor in a graph's weights file.

    Attributes:
        parameter: The normalized name of the parameter in the checkpoint.
        shape: The shape of that parameter.
        transform: The function of the parameter that the graph expects.
        offset: The tensor's byte offset in the weights file.
    """

    parameter: str
    shape: list[int]
    transform: Transform
    offset: int


def get_archive_members(precision: Precision) -> tuple[str, str]:
    """Return the names of the graph and the layout for `precision` in a graph archive."""
    variant = "float32" if precision == "float32" else "quantized"
    return f"{variant}.onnx", f"{variant}.json"


def transform_parameter(
    values: NDArray[np.float32], transform: Transform, precision: Precision
) -> NDArray[Any]:
    """Apply `transform` to `values`, a parameter in torch's layout.

    `quantize` gives the transposed integer matrix for `precision`, and `scale` its scale per output
    channel. Both equal the results of ONNX Runtime's symmetric per-channel quantization.
    """
    if transform == "identity":
        return values
    if transform == "transpose":
        return values.T
    scales = np.abs(values).max(axis=1).astype(np.float64) / _MAX_QUANTIZED_VALUES[precision]
    scales = np.where(scales < np.finfo(np.float32).tiny, 1, scales).astype(np.float32)
    return scales if transform == "scale" else (values.T / scales).round().astype(np.int8)


def has_required_parameters(archive_path: Path, checkpoint: Checkpoint) -> bool:
    """Return whether `checkpoint` has every parameter of the graphs in `archive_path`."""
    _, bindings = _read_graph(archive_path, "float32")
    return WORD_EMBEDDINGS_PARAMETER in checkpoint.shapes and all(
        checkpoint.shapes.get(binding.parameter) == binding.shape for binding in bindings
    )


def write_bound_graph(
    archive_path: Path, checkpoint: Checkpoint, precision: Precision, output_directory: Path
) -> None:
    """Write the graph for `precision` and its weights from `checkpoint` to `output_directory`."""
    graph, bindings = _read_graph(archive_path, precision)
    (output_directory / GRAPH_FILE).write_bytes(graph)
    with (output_directory / WEIGHTS_FILE).open("wb") as file:
        for binding in bindings:
            values = checkpoint.read_tensor(binding.parameter)
            file.seek(binding.offset)
            file.write(transform_parameter(values, binding.transform, precision).tobytes())


def write_word_embeddings(checkpoint: Checkpoint, output_directory: Path) -> None:
    """Write the word embedding table of `checkpoint` to `output_directory`, in NumPy's format."""
    shape = tuple(checkpoint.shapes[WORD_EMBEDDINGS_PARAMETER])
    # Rounding to float16 would change quantized activations, and with them logits by up to 0.4.
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    with (output_directory / EMBEDDINGS_FILE).open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, shape[0], _EMBEDDING_BLOCK_ROWS):
            rows = slice(start, start + _EMBEDDING_BLOCK_ROWS)
            file.write(checkpoint.read_tensor(WORD_EMBEDDINGS_PARAMETER, rows).data)


def _read_graph(archive_path: Path, precision: Precision) -> tuple[bytes, list[WeightBinding]]:
    with ZipFile(archive_path) as archive:
        graph, layout = map(archive.read, get_archive_members(precision))
    return graph, [WeightBinding(*fields) for fields in orjson.loads(layout)]
