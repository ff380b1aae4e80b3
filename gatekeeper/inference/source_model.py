"""Reads a published model without transformers, and selects the bundled graph that fits it."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, normalizers

from gatekeeper.errors import ModelError
from gatekeeper.inference.binding import has_required_parameters
from gatekeeper.inference.checkpoint import Checkpoint
from gatekeeper.inference.downloads import CONFIG_PATTERNS, fetch_model_files
from gatekeeper.inference.manifest import ModelKind

GRAPH_DIRECTORY = Path(__file__).with_name("graphs")
CHECKPOINT_FILE = "model.safetensors"

# The fields of config.json that determine the graph, with the defaults of transformers.
_ARCHITECTURE_DEFAULTS = {
    "model_type": None,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_size": 768,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
    "max_position_embeddings": 512,
    "position_embedding_type": "absolute",
    "type_vocab_size": 2,
}
_LEGACY_POOLING_MODES = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}


@dataclass
class SourceModel:
    """Everything that an export is made from.

    Attributes:
        archive_path: The graph archive of the model's architecture.
        checkpoint: The model's parameters.
        tokenizer: The model's tokenizer.
        max_sequence_length: The model's input limit in tokens.
        prompts: The prefixes that the model's configuration gives for `query` and `document`.
        predict: For a graph that was traced on demand, returns the original model's outputs for a
            question and some texts. Bundled graphs are compared with the original in the tests.
    """

    archive_path: Path
    checkpoint: Checkpoint
    tokenizer: Tokenizer
    max_sequence_length: int
    prompts: dict[str, str]
    predict: Callable[[str, list[str]], Any] | None = None


def load_bundled_model(kind: ModelKind, name: str) -> SourceModel | None:
    """Return the model `name` with a bundled graph, or None if it can only be loaded with torch.

    Raises:
        ModelError: The model cannot be downloaded, or its files are invalid.
    """
    directory = fetch_model_files(kind, name, CONFIG_PATTERNS)
    archive_path = get_archive_path(kind, directory)
    if not (archive_path.exists() and (directory / "tokenizer.json").exists()):
        return None
    checkpoint_path = fetch_model_files(kind, name, [CHECKPOINT_FILE]) / CHECKPOINT_FILE
    if not checkpoint_path.exists():
        return None
    checkpoint = Checkpoint(checkpoint_path)
    if not has_required_parameters(archive_path, checkpoint):
        return None

    module_config = _read_json(directory / "sentence_bert_config.json")
    tokenizer_config = _read_json(directory / "tokenizer_config.json")
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    # As in transformers and sentence-transformers, the configuration overrides tokenizer.json.
    normalizer = tokenizer.normalizer
    if isinstance(normalizer, normalizers.BertNormalizer):
        normalizer.lowercase = tokenizer_config.get("do_lower_case", normalizer.lowercase)
    if module_config.get("do_lower_case"):
        steps = [normalizers.Lowercase(), *([] if normalizer is None else [normalizer])]
        tokenizer.normalizer = normalizers.Sequence(steps)
    position_count = _read_architecture(kind, directory)["max_position_embeddings"]
    max_sequence_length = module_config.get("max_seq_length") or min(
        tokenizer_config.get("model_max_length") or position_count, position_count
    )
    prompts = _read_json(directory / "config_sentence_transformers.json").get("prompts") or {}
    return SourceModel(archive_path, checkpoint, tokenizer, int(max_sequence_length), prompts)


def get_archive_path(kind: ModelKind, model_directory: Path) -> Path:
    """Return the path that a bundled graph for the architecture in `model_directory` has."""
    architecture = _read_architecture(kind, model_directory)
    digest = hashlib.sha256(json.dumps(architecture, sort_keys=True).encode()).hexdigest()
    model_type, layer_count = architecture["model_type"], architecture["num_hidden_layers"]
    return GRAPH_DIRECTORY / f"{kind}-{model_type}-L{layer_count}-{digest[:8]}.zip"


def _read_architecture(kind: ModelKind, directory: Path) -> dict[str, Any]:
    """Return the configuration values that determine the graph of the model in `directory`."""
    config, modules = _read_json(directory / "config.json"), _read_json(directory / "modules.json")
    if not config and not modules:
        raise ModelError(f"{directory} has no config.json. Check the model name.")
    architecture = {key: config.get(key, value) for key, value in _ARCHITECTURE_DEFAULTS.items()}
    if architecture["model_type"] != "bert":  # RoBERTa's positions start after the padding ID.
        architecture["pad_token_id"] = config.get("pad_token_id")
    default_modules = ["Transformer", "mean"] if kind == "embedder" else ["Transformer"]
    module_names = [_describe_module(module, directory) for module in modules]
    return architecture | {"modules": module_names or default_modules}


def _describe_module(module: dict[str, str], directory: Path) -> str:
    """Return the class name of an entry of modules.json, or for a pooling module its modes."""
    class_name = module["type"].rpartition(".")[2]
    if class_name != "Pooling":
        return class_name
    config = _read_json(directory / module["path"] / "config.json")
    modes = config.get("pooling_mode") or [
        _LEGACY_POOLING_MODES.get(key, key)
        for key, is_enabled in config.items()
        if key.startswith("pooling_mode_") and is_enabled
    ]
    return modes if isinstance(modes, str) else "+".join(modes)


def _read_json(path: Path) -> Any:
    """Return the content of `path`, or an empty dictionary if the file does not exist."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise ModelError(f"{path} is not valid JSON ({error}). Replace it.") from None
