"""Tests for padded batches, which run here on the CPU."""

import pickle
import subprocess
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest

from gatekeeper.inference.sequences import plan_batches, round_up_length


@pytest.fixture(scope="module")
def results_by_model(tmp_path_factory):
    script_path = Path(__file__).parents[1] / "support" / "padded_batches.py"
    output_path = tmp_path_factory.mktemp("padded") / "results.pickle"
    subprocess.run([sys.executable, "-P", script_path, output_path], check=True)
    return pickle.loads(output_path.read_bytes())


@pytest.mark.parametrize("variant", ["padded", "out of memory"])
@pytest.mark.parametrize("model", ["embedder", "bert", "xlm-roberta"])
def test_padded_runner_matches_unbatched_outputs(results_by_model, model, variant):
    results = results_by_model[model]
    for output, expected_output in zip(results[variant], results["unbatched"], strict=True):
        for actual, expected in zip(output, expected_output, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-4, equal_nan=False, strict=True)


@pytest.mark.parametrize("max_tokens", [1, 4096, 32768])
def test_plan_batches_includes_each_sequence_once_within_limit(max_tokens):
    rng = Random(max_tokens)
    token_counts = [rng.randint(2, 512) for _ in range(700)]
    batches = plan_batches(token_counts, max_tokens)
    assert sorted(index for batch in batches for index in batch) == list(range(700))
    for batch in batches:
        assert token_counts[batch[0]] == max(token_counts[index] for index in batch)
        assert len(batch) == 1 or len(batch) * round_up_length(token_counts[batch[0]]) <= max_tokens


def test_plan_batches_with_one_long_sequence_separates_it():
    assert [len(batch) for batch in plan_batches([20] * 40 + [500], 32768)] == [1, 40]
