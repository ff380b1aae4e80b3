"""Baseline rerankers that use sentence-transformers and ONNX Runtime directly.

    python scripts/speed/baselines.py MODEL_DIRECTORY THREAD_COUNT PAIRS_FILE

As a script, it loads an int8 export and scores the JSON list of pairs in PAIRS_FILE.
"""

import json
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

_ENCODING_FIELDS = {
    "input_ids": "ids",
    "attention_mask": "attention_mask",
    "token_type_ids": "type_ids",
}
_GRAPH_FILE = "int8.onnx"
_MAX_TOKENS = 512


class Int8Reranker:
    """The cross-encoder that `export_int8` wrote to `directory`, on `thread_count` threads."""

    def __init__(self, directory: Path, thread_count: int) -> None:
        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(directory / _GRAPH_FILE, options)
        self._executor = ThreadPoolExecutor(thread_count)

    def score_pairs(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Return the logit of each (query, passage) in `pairs`.

        Each core runs one unpadded pair per call, which is faster than batching on a CPU.
        """
        names = [graph_input.name for graph_input in self._session.get_inputs()]
        feeds = [
            {name: np.array([getattr(encoding, _ENCODING_FIELDS[name])]) for name in names}
            for encoding in self._tokenizer.encode_batch(pairs)
        ]
        logits = self._executor.map(lambda feed: self._session.run(None, feed)[0].item(), feeds)
        return np.array(list(logits))


def load_stock_reranker(model_name: str) -> Any:
    """Return the sentence-transformers `CrossEncoder` for `model_name`, on the CPU."""
    from sentence_transformers import CrossEncoder

    return CrossEncoder(model_name, device="cpu")


def export_int8(model_name: str, work_directory: Path) -> Path:
    """Export `model_name` under `work_directory` on first use, and return the export's path."""
    directory = work_directory / f"{Path(model_name).name}-int8"
    if (directory / _GRAPH_FILE).exists():
        return directory
    import torch
    from onnxruntime.quantization import quantize_dynamic

    encoder, float_path = load_stock_reranker(model_name), directory / "float32.onnx"
    encoder.tokenizer.save_pretrained(directory)
    example = encoder.tokenizer("a", "b", return_tensors="pt")
    input_names = [name for name in _ENCODING_FIELDS if name in example]
    torch.onnx.export(
        encoder.model,
        (),
        float_path,
        kwargs=dict(example),
        input_names=input_names,
        dynamic_axes={name: {1: "tokens"} for name in input_names},
        dynamo=False,
    )
    quantize_dynamic(
        float_path, directory / _GRAPH_FILE, op_types_to_quantize=["MatMul"], per_channel=True
    )
    float_path.unlink()
    pairs = [("Who signs?", "The tenant signs."), ("Who signs?", "Rent is due. " * 30)]
    assert Int8Reranker(directory, 1).score_pairs(pairs).argmax() == 0
    return directory


if __name__ == "__main__":
    reranker = Int8Reranker(Path(sys.argv[1]), int(sys.argv[2]))
    print(reranker.score_pairs(list(map(tuple, json.loads(Path(sys.argv[3]).read_bytes())))))
