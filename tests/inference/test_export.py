"""Tests for the bundled graphs, and for exporting models with and without torch."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from gatekeeper import Settings
from gatekeeper.errors import ModelError, format_install_command
from gatekeeper.inference.checkpoint import Checkpoint
from gatekeeper.inference.downloads import CONFIG_PATTERNS, fetch_model_files
from gatekeeper.inference.encoders import Embedder
from gatekeeper.inference.manifest import WEIGHTS_FILE
from gatekeeper.inference.runtime import load_exported_model
from gatekeeper.inference.source_model import GRAPH_DIRECTORY, get_archive_path

from support.paths import FIXTURE_DIRECTORY, SCRIPT_DIRECTORY

TEXTS = ["The warranty lasts three years.", "Herons nest in colonies."]


@pytest.fixture(scope="module")
def torch_results(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("torch")
    search_path = os.pathsep.join(map(str, [FIXTURE_DIRECTORY.parent, SCRIPT_DIRECTORY]))
    command = [sys.executable, "-m", "support.torch_comparison", output_directory]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": search_path}, check=True)
    return json.loads((output_directory / "results.json").read_bytes())


@pytest.fixture
def base_install(tmp_path, monkeypatch):
    """Make the `torch` extra's modules unimportable in the export process."""
    for module in ("onnx", "safetensors", "sentence_transformers", "torch", "transformers"):
        (tmp_path / f"{module}.py").write_text(f"raise ModuleNotFoundError(name={module!r})")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


@pytest.fixture(scope="module")
def embedder_snapshot():
    patterns = [*CONFIG_PATTERNS, "model.safetensors"]
    return fetch_model_files("embedder", Settings.embedder, patterns)


@pytest.fixture
def model_directory(embedder_snapshot, tmp_path):
    """Return a copy of the default embedder under another name."""
    return shutil.copytree(embedder_snapshot, tmp_path / "fine-tuned")


def update_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | values))


def test_bundled_graphs_match_networks_module(torch_results):
    comparisons = torch_results["random_models"]
    hint = "Run: python scripts/generate_graphs.py"
    bundled_names = {path.name for path in GRAPH_DIRECTORY.iterdir()}
    assert {comparison["archive"] for comparison in comparisons} == bundled_names, hint
    assert max(comparison["network_error"] for comparison in comparisons) < 1e-4, hint


def test_bundled_graphs_match_source_models(torch_results):
    comparisons = torch_results["random_models"] + torch_results["default_models"]
    assert max(comparison["source_error"] for comparison in comparisons) < 1e-4


def test_export_model_without_bundled_graph_traces_and_quantizes(torch_results):
    assert torch_results["distilbert"]["precision"] in ("int8", "int7")
    assert 0 < torch_results["distilbert"]["max_error"] < 0.03


def test_embedder_with_local_copy_needs_no_extra_or_network(
    model_directory, base_install, tmp_path, monkeypatch
):
    expected = Embedder(Settings.embedder, Settings()).embed_texts(TEXTS)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    embedder = Embedder(str(model_directory), Settings(cache_dir=str(tmp_path / "cache")))
    assert np.array_equal(embedder.embed_texts(TEXTS), expected)


def test_load_exported_model_with_truncated_weights_repairs_export(model_directory, tmp_path):
    load_exported_model("embedder", str(model_directory), tmp_path / "cache")
    (weights_path,) = tmp_path.glob(f"cache/models/*/{WEIGHTS_FILE}")
    expected = weights_path.read_bytes()
    os.truncate(weights_path, 50)
    load_exported_model("embedder", str(model_directory), tmp_path / "cache")
    assert weights_path.read_bytes() == expected
    (tmp_path / "new-file").touch()
    modes = {path.stat().st_mode for path in weights_path.parent.iterdir()}
    assert modes == {(tmp_path / "new-file").stat().st_mode}


def test_embedder_with_other_architecture_and_no_extra_gives_install_command(
    model_directory, base_install, tmp_path
):
    update_json(model_directory / "config.json", hidden_act="relu")
    with pytest.raises(ModelError) as raised:
        Embedder(str(model_directory), Settings(cache_dir=str(tmp_path / "cache")))
    assert str(raised.value).endswith(f"-m {format_install_command('torch')}")


@pytest.mark.parametrize(
    ("filename", "values", "is_bundled"),
    [
        ("config.json", {"vocab_size": 31000, "hidden_dropout_prob": 0.3}, True),
        ("config.json", {"num_attention_heads": 6}, False),
        ("config.json", {"num_hidden_layers": 3}, False),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, False),
        ("1_Pooling/config.json", {"pooling_mode": "cls"}, False),
    ],
)
def test_get_archive_path_depends_on_architecture_only(
    model_directory, filename, values, is_bundled
):
    update_json(model_directory / filename, **values)
    assert get_archive_path("embedder", model_directory).exists() == is_bundled


@pytest.mark.parametrize("size", [0, 50, 1_000_000])
def test_checkpoint_with_truncated_file_raises_error(model_directory, size):
    os.truncate(model_directory / "model.safetensors", size)
    with pytest.raises(ModelError, match=r"model\.safetensors is .* Replace it"):
        Checkpoint(model_directory / "model.safetensors")


@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
def test_read_tensor_converts_rows_to_float32(tmp_path, dtype):
    values = np.arange(-3, 3, 0.5, dtype="<f4").reshape(4, 3)
    stored = {"F32": values, "F16": values.astype("<f2"), "BF16": values.view("<u2")[:, 1::2]}
    data = stored[dtype].tobytes()
    entry = {"dtype": dtype, "shape": [4, 3], "data_offsets": [0, len(data)]}
    header = json.dumps({"bert.weight": entry}).encode()
    (tmp_path / "model").write_bytes(len(header).to_bytes(8, "little") + header + data)
    actual = Checkpoint(tmp_path / "model").read_tensor("weight", slice(1, 9))
    assert actual.dtype == np.float32
    assert np.array_equal(actual, values[1:])
