"""Tests for the choice between the CPU and the GPU. A second CPU runner stands in for the GPU."""

import threading
from functools import partial

import numpy as np
import pytest

from gatekeeper import Settings
from gatekeeper.errors import ModelError
from gatekeeper.inference import gpu_loading
from gatekeeper.inference.cpu_runner import run_unpadded
from gatekeeper.inference.local_model import LocalModel
from gatekeeper.inference.request_batching import RequestBatcher
from gatekeeper.inference.sequences import TokenSequence


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(gpu_loading, "is_gpu_possible", lambda: True)
    monkeypatch.setattr(gpu_loading, "_MIN_CPU_SECONDS", 0.0)
    return LocalModel("embedder", Settings.embedder, Settings().cache_path, "auto")


def embed_batches(model, batch_count=1):
    """Return the vectors of `batch_count` batches of one sequence, after any load has ended."""
    batches = (
        [TokenSequence(model.manifest.build_text_inputs([2000 + index]))]
        for index in range(batch_count)
    )
    vectors = np.array([outputs[0] for outputs in model.run_batches(batches)])
    for thread in threading.enumerate():
        if thread.name == "gatekeeper-gpu-load":
            thread.join()
    return vectors


def test_local_model_with_little_work_does_not_load_gpu(model, monkeypatch):
    loads = []
    monkeypatch.setattr(gpu_loading, "_MIN_CPU_SECONDS", 3600.0)
    monkeypatch.setattr(gpu_loading, "load_gpu_model", lambda *arguments: loads.append(arguments))
    embed_batches(model)
    assert not loads


def test_local_model_with_enough_work_moves_to_gpu(model, monkeypatch):
    gpu_batches, may_finish_loading = [], threading.Event()

    def run_on_gpu(batch):
        gpu_batches.append(batch)
        return run_unpadded(model._cpu_runner, batch)

    def load_gpu_model(*_):
        may_finish_loading.wait(30)
        return RequestBatcher(run_on_gpu)

    monkeypatch.setattr(gpu_loading, "load_gpu_model", load_gpu_model)
    sequence = TokenSequence(model.manifest.build_text_inputs([2003]))
    _, (expected,) = model.run_batches([[sequence], [sequence]])
    assert not gpu_batches
    may_finish_loading.set()
    embed_batches(model, 0)
    np.testing.assert_array_equal(embed_batches(model, 5)[3], expected)
    assert sum(map(len, gpu_batches)) == 5


def raise_error(error, *_):
    raise error


@pytest.mark.parametrize(
    "load_gpu_model",
    [
        partial(raise_error, ModelError("no GPU")),
        lambda *_: RequestBatcher(partial(raise_error, MemoryError())),
    ],
    ids=["load error", "out of memory"],
)
def test_local_model_with_unusable_gpu_runs_on_cpu(model, monkeypatch, load_gpu_model):
    monkeypatch.setattr(gpu_loading, "load_gpu_model", load_gpu_model)
    expected = embed_batches(model)
    np.testing.assert_array_equal(embed_batches(model, 3)[:1], expected)


@pytest.mark.parametrize("actual", [[np.nan], [9.0], [0.0, 1.0]])
def test_verify_outputs_with_wrong_output_raises_error(actual):
    batcher = RequestBatcher(lambda batch: [[np.array(actual)]] * len(batch))
    expected = np.array([1.0, 0.0][: len(actual)])
    with pytest.raises(RuntimeError, match="differs from the CPU"):
        gpu_loading.verify_outputs(batcher, [(TokenSequence({}), [expected])])
