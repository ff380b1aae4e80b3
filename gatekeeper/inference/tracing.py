"""Traces a torch network into a graph archive (see `binding`). Requires the `torch` extra."""

import hashlib
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
import onnx
import orjson
import torch
from numpy.typing import NDArray
from onnxruntime.quantization import quantize_dynamic
from safetensors.numpy import save_file

from gatekeeper.errors import ModelError
from gatekeeper.inference.binding import (
    Transform,
    WeightBinding,
    get_archive_members,
    transform_parameter,
)
from gatekeeper.inference.checkpoint import (
    WORD_EMBEDDINGS_PARAMETER,
    Checkpoint,
    normalize_parameter_name,
)
from gatekeeper.inference.manifest import (
    EMBEDDINGS_INPUT,
    GRAPH_FILE,
    WEIGHTS_FILE,
    ModelKind,
    Precision,
)
from gatekeeper.inference.networks import load_network
from gatekeeper.inference.source_model import CHECKPOINT_FILE, SourceModel

_WEIGHT_ALIGNMENT_BYTES = 64
_MATRIX_TRANSFORMS: tuple[Transform, ...] = ("identity", "transpose", "quantize", "scale")


def trace_model(kind: ModelKind, name: str, output_directory: Path) -> SourceModel:
    """Load the model `name` with torch, and write its graphs and checkpoint to a directory.

    Raises:
        ModelError: The model cannot be downloaded, or is a cross-encoder with several outputs.
    """
    network = load_network(kind, name)
    source = network.source
    if kind == "cross-encoder" and network.model.config.num_labels != 1:
        raise ModelError("It outputs several scores per pair, but a reranker must output one.")

    def predict(question: str, texts: list[str]) -> Any:
        if kind == "embedder":
            return source.encode(texts, prompt="")
        pairs = [(question, text) for text in texts]
        return source.predict(pairs, activation_fn=torch.nn.Identity())[:, None]

    archive_path = output_directory / "graphs.zip"
    write_graph_archive(network, archive_path)
    embedding = network.model.get_input_embeddings()
    with torch.no_grad():  # Calling the module applies any scale factor that it has.
        table = embedding(torch.arange(len(embedding.weight))).numpy()
    parameters = _get_parameters(network) | {WORD_EMBEDDINGS_PARAMETER: table}
    save_file(parameters, output_directory / CHECKPOINT_FILE)
    return SourceModel(
        archive_path,
        Checkpoint(output_directory / CHECKPOINT_FILE),
        source.tokenizer.backend_tokenizer,
        source.max_seq_length,
        source.prompts,
        predict,
    )


def write_graph_archive(network: Any, archive_path: Path) -> None:
    """Write the weight-free float32 and quantized graphs of `network` to `archive_path`."""
    with TemporaryDirectory() as temporary_directory, ZipFile(archive_path, "w") as archive:
        graph_paths: dict[Precision, Path] = {
            "float32": Path(temporary_directory, GRAPH_FILE),
            "int8": Path(temporary_directory, "quantized.onnx"),
        }
        _trace_network(network, graph_paths["float32"])
        quantize_dynamic(
            graph_paths["float32"],
            graph_paths["int8"],
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            use_external_data_format=True,
            extra_options={"MatMulConstBOnly": True, "DefaultTensorType": onnx.TensorProto.FLOAT},
        )
        sources = {
            _hash_tensor(transform_parameter(values, transform, "int8")): WeightBinding(
                name, list(values.shape), transform, 0
            )
            for name, values in _get_parameters(network).items()
            for transform in _MATRIX_TRANSFORMS[: None if values.ndim == 2 else 1]
        }
        for precision, graph_path in graph_paths.items():
            model = onnx.load(graph_path)
            layout = orjson.dumps(_remove_weights(model.graph, sources), default=list)
            _shorten_names(model.graph)
            contents = (model.SerializeToString(), layout)
            for member, content in zip(get_archive_members(precision), contents, strict=True):
                # ZipInfo has a constant timestamp, which makes the archive reproducible.
                archive.writestr(ZipInfo(member), content, ZIP_DEFLATED, compresslevel=9)


class _EmbeddingInputNetwork(torch.nn.Module):
    """Runs `network` with word embeddings from an input instead of from its table."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, word_embeddings: torch.Tensor, *inputs: torch.Tensor) -> Any:
        embedding = self.network.model.get_input_embeddings()
        with embedding.register_forward_hook(lambda *_: word_embeddings):
            return self.network(*inputs)


def _trace_network(network: Any, graph_path: Path) -> None:
    input_ids = torch.arange(5, 25)[None]
    inputs = {
        EMBEDDINGS_INPUT: network.model.get_input_embeddings()(input_ids).detach(),
        "input_ids": input_ids,
        "token_type_ids": torch.zeros_like(input_ids),
        "query_positions": torch.arange(4),
    }
    input_names = [EMBEDDINGS_INPUT, *network.input_names]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _EmbeddingInputNetwork(network).eval(),
            tuple(inputs[name] for name in input_names),
            graph_path,
            input_names=input_names,
            dynamic_axes={
                name: {0: "query_tokens"} if name == "query_positions" else {1: "tokens"}
                for name in input_names
            },
            opset_version=17,
            dynamo=False,
        )


def _get_parameters(network: Any) -> dict[str, NDArray[np.float32]]:
    """Return the transformer's parameters by normalized name, without scalars."""
    return {
        normalize_parameter_name(name): parameter.detach().contiguous().numpy()
        for name, parameter in network.model.named_parameters()
        if parameter.ndim
    }


def _hash_tensor(values: NDArray[Any]) -> bytes:
    return hashlib.sha256(f"{values.dtype}{values.shape}".encode() + values.tobytes()).digest()


def _remove_weights(
    graph: onnx.GraphProto, sources: dict[bytes, WeightBinding]
) -> list[WeightBinding]:
    """Replace each initializer whose hash is in `sources` with a reference to the weights file.

    Constant folding and quantization rename parameters, so only their values identify them.
    """
    bindings = []
    offset = 0
    for initializer in graph.initializer:
        values = onnx.numpy_helper.to_array(initializer)
        if source := sources.get(_hash_tensor(values)):
            bindings.append(source._replace(offset=offset))
            initializer.ClearField("float_data")
            initializer.ClearField("raw_data")
            initializer.data_location = onnx.TensorProto.EXTERNAL
            reference = {"location": WEIGHTS_FILE, "offset": offset, "length": values.nbytes}
            for key, value in reference.items():
                initializer.external_data.add(key=key, value=str(value))
            offset += values.nbytes + -values.nbytes % _WEIGHT_ALIGNMENT_BYTES
    return bindings


def _shorten_names(graph: onnx.GraphProto) -> None:
    """Number the internal tensors, whose names are most of a weight-free graph's size."""
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return  # Subgraphs refer to outer tensors by name.
    names = {"": ""} | {value.name: value.name for value in (*graph.input, *graph.output)}

    def get_short_name(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

    for index, node in enumerate(graph.node):
        node.name = f"n{index}"
        node.input[:] = list(map(get_short_name, node.input))
        node.output[:] = list(map(get_short_name, node.output))
    for tensor in graph.initializer:
        tensor.name = get_short_name(tensor.name)
    for value in graph.value_info:
        value.name = get_short_name(value.name)
