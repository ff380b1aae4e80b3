"""The metadata saved with an exported model, which lets it run without transformers.

The field and input names are stored on disk: renaming one needs a new `runtime._EXPORT_VERSION`.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

ModelKind = Literal["embedder", "cross-encoder"]
ModelInputs = dict[str, NDArray[np.int64]]
"""The input tensors of one forward pass, by name."""
Precision = Literal["int8", "int7", "float32"]

EMBEDDINGS_INPUT = "word_embeddings"
GRAPH_FILE = "model.onnx"
WEIGHTS_FILE = "model.onnx.data"
EMBEDDINGS_FILE = "embeddings.npy"
TOKENIZER_FILE = "tokenizer.json"
MANIFEST_FILE = "manifest.json"
EXPORT_FILES = (GRAPH_FILE, WEIGHTS_FILE, EMBEDDINGS_FILE, TOKENIZER_FILE, MANIFEST_FILE)


@dataclass
class Manifest:
    """Describes an exported model's input format and accuracy.

    Attributes:
        max_sequence_length: The maximum number of input tokens, including special tokens.
        start_ids: The special tokens before the text, such as `[CLS]`.
        separator_ids: The special tokens between the two texts of a pair.
        end_ids: The special tokens after the text.
        second_type_id: The token type of the second text of a pair.
        query_prefix: The prompt that an embedder expects before a query.
        text_prefix: The prompt that an embedder expects before a document.
        precision: The weight format: `int8`, `int7` or `float32`.
        max_error: The largest difference from float32 on the probe texts, in logits for a
            cross-encoder and as cosine distance for an embedder.
    """

    max_sequence_length: int
    start_ids: list[int]
    separator_ids: list[int]
    end_ids: list[int]
    second_type_id: int
    query_prefix: str
    text_prefix: str
    precision: Precision = "float32"
    max_error: float = 0.0

    @property
    def max_text_tokens(self) -> int:
        """The maximum number of input tokens, excluding special tokens."""
        special_token_count = len(self.start_ids) + len(self.separator_ids) + len(self.end_ids)
        return self.max_sequence_length - special_token_count

    def build_text_inputs(self, text_ids: list[int]) -> ModelInputs:
        """Return the model inputs for one text with the token IDs `text_ids`."""
        input_ids = np.array([self.start_ids + text_ids + self.end_ids], dtype=np.int64)
        return {"input_ids": input_ids, "token_type_ids": np.zeros_like(input_ids)}

    def build_pair_inputs(self, query_ids: list[int], text_ids: list[int]) -> ModelInputs:
        """Return the cross-encoder inputs for the token IDs `query_ids` and `text_ids`."""
        inputs = self.build_text_inputs(query_ids + self.separator_ids + text_ids)
        inputs["token_type_ids"][0, -len(text_ids) - len(self.end_ids) :] = self.second_type_id
        query_end = len(self.start_ids) + max(1, len(query_ids))
        inputs["query_positions"] = np.arange(query_end, dtype=np.int64)
        return inputs
