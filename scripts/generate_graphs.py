"""Generate the weight-free ONNX graphs in gatekeeper/inference/graphs from inference/networks.py.

Needs the `torch` extra and no download. Usage: python scripts/generate_graphs.py

After a change to the graphs' outputs, also increment `_EXPORT_VERSION` in inference/runtime.py.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

from gatekeeper.inference.manifest import ModelKind
from gatekeeper.inference.networks import load_network
from gatekeeper.inference.source_model import GRAPH_DIRECTORY, get_archive_path
from gatekeeper.inference.tracing import write_graph_archive

VOCABULARY = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *"abcdefghijklmnopqrstuvwxyz"]
MINILM = {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 12}
BERT = {"model_type": "bert", **MINILM}
XLM_ROBERTA = {
    "model_type": "xlm-roberta",
    "layer_norm_eps": 1e-5,
    "max_position_embeddings": 514,
    "type_vocab_size": 1,
    **MINILM,
}


class Architecture(NamedTuple):
    """A network to bundle. `config` has the fields of config.json that are not defaults."""

    kind: ModelKind
    config: dict[str, Any]
    layer_count: int
    is_normalized: bool = False


ARCHITECTURES = [
    Architecture("embedder", BERT, 6, is_normalized=True),  # all-MiniLM-L6-v2
    Architecture("embedder", BERT, 12),  # paraphrase-multilingual-MiniLM-L12-v2
    Architecture("embedder", BERT, 12, is_normalized=True),  # e5-small-v2, all-MiniLM-L12-v2
    Architecture("embedder", BERT, 6),  # A 6-layer model without modules.json
    Architecture("cross-encoder", BERT, 6),  # ms-marco-MiniLM-L6-v2
    Architecture("cross-encoder", BERT, 12),  # ms-marco-MiniLM-L12-v2
    Architecture("cross-encoder", XLM_ROBERTA, 12),  # mmarco-mMiniLMv2-L12-H384-v1
]


def write_random_model(architecture: Architecture, output_directory: Path) -> None:
    """Save a model in which all parameters differ, so that their values identify them."""
    config = transformers.AutoConfig.for_model(
        **architecture.config,
        num_hidden_layers=architecture.layer_count,
        num_labels=1,
        vocab_size=len(VOCABULARY),
    )
    torch.manual_seed(0)
    if architecture.kind == "embedder":
        model = transformers.AutoModel.from_config(config)
    else:
        model = transformers.AutoModelForSequenceClassification.from_config(config)
    for parameter in model.parameters():
        if parameter.ndim == 1:  # Biases and normalization weights are initialized to constants.
            parameter.data += 0.02 * torch.randn_like(parameter)
    model.save_pretrained(output_directory)
    token_ids = {token: index for index, token in enumerate(VOCABULARY)}
    transformers.BertTokenizer(token_ids).save_pretrained(output_directory)
    if architecture.kind == "embedder":
        modules = [Transformer(str(output_directory)), Pooling(config.hidden_size, "mean")]
        modules += [Normalize()] if architecture.is_normalized else []
        embedder = SentenceTransformer(modules=modules, device="cpu")
        embedder.save(str(output_directory), create_model_card=False)


def main() -> None:
    """Replace the bundled graphs with those of `ARCHITECTURES`."""
    outdated_paths = set(GRAPH_DIRECTORY.glob("*.zip"))
    for architecture in ARCHITECTURES:
        with TemporaryDirectory() as model_directory:
            write_random_model(architecture, Path(model_directory))
            archive_path = get_archive_path(architecture.kind, Path(model_directory))
            write_graph_archive(load_network(architecture.kind, model_directory), archive_path)
        outdated_paths.discard(archive_path)
        print(f"{archive_path.name}: {archive_path.stat().st_size:,} bytes")
    for path in outdated_paths:
        path.unlink()


if __name__ == "__main__":
    main()
