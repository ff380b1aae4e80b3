"""Compares ONNX graphs with their torch networks, and writes the differences as JSON.

Runs as a subprocess, so that the test process, like a user's, never imports torch.
Usage: python -m support.torch_comparison OUTPUT_DIRECTORY
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import transformers
from generate_graphs import ARCHITECTURES, VOCABULARY, write_random_model

from gatekeeper import Settings
from gatekeeper.inference.binding import write_bound_graph, write_word_embeddings
from gatekeeper.inference.export import export_model
from gatekeeper.inference.networks import load_network
from gatekeeper.inference.runtime import create_onnx_runner
from gatekeeper.inference.source_model import load_bundled_model

QUESTION, TEXT = "a b c", "d e f g h i j k l m n o p q r s t u v w x y z"


def compare_bundled_graph(kind, name):
    """Return the archive's name, and its float32 graph's errors against torch."""
    model, network = load_bundled_model(kind, name), load_network(kind, name)
    model.tokenizer.no_padding()
    texts = [TEXT] if kind == "embedder" else [QUESTION, TEXT]
    encoding = model.tokenizer.encode(*texts)
    assert encoding.ids == network.source.tokenizer(*texts)["input_ids"]
    assert model.max_sequence_length == network.source.max_seq_length
    type_ids = np.minimum([encoding.type_ids], network.model.config.type_vocab_size - 1)
    inputs = {
        "input_ids": np.array([encoding.ids]),
        "token_type_ids": type_ids,
        "query_positions": np.arange(6),
    }
    with TemporaryDirectory() as directory:
        write_word_embeddings(model.checkpoint, Path(directory))
        write_bound_graph(model.archive_path, model.checkpoint, "float32", Path(directory))
        actual = create_onnx_runner(Path(directory))(inputs)
    tensors = {key: torch.from_numpy(inputs[key]) for key in network.input_names}
    with torch.no_grad():
        expected = [output.numpy() for output in network(*tensors.values())]
        tensors.pop("query_positions", None)
        if kind == "embedder":
            source_output = network.source.encode(TEXT)
        else:
            source_output = network.model(**tensors).logits[0].numpy()
    assert [output.shape for output in actual] == [output.shape for output in expected]
    return {
        "archive": model.archive_path.name,
        "network_error": max(map(compute_relative_error, actual, expected)),
        "source_error": compute_relative_error(actual[0], source_output),
    }


def compute_relative_error(actual, expected):
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def export_distilbert(output_directory):
    """Export an embedder that has no bundled graph, and return its manifest."""
    model_directory, export_directory = output_directory / "source", output_directory / "export"
    config = transformers.DistilBertConfig(
        vocab_size=len(VOCABULARY), dim=32, hidden_dim=64, n_layers=1, n_heads=2
    )
    transformers.DistilBertModel(config).save_pretrained(model_directory)
    token_ids = {token: index for index, token in enumerate(VOCABULARY)}
    transformers.DistilBertTokenizer(token_ids).save_pretrained(model_directory)
    export_directory.mkdir()
    export_model("embedder", str(model_directory), export_directory)
    return json.loads((export_directory / "manifest.json").read_bytes())


def main(output_directory):
    results = {"random_models": []}
    for architecture in ARCHITECTURES:
        with TemporaryDirectory() as model_directory:
            write_random_model(architecture, Path(model_directory))
            comparison = compare_bundled_graph(architecture.kind, model_directory)
        results["random_models"].append(comparison)
    results["default_models"] = [
        compare_bundled_graph("embedder", Settings.embedder),
        compare_bundled_graph("cross-encoder", Settings.cross_encoder),
    ]
    results["distilbert"] = export_distilbert(output_directory)
    (output_directory / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
