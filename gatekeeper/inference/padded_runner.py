"""Runs a network with torch on length-sorted, padded batches: the GPU's counterpart of ONNX."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from gatekeeper.inference.cuda_graphs import GraphCache, TensorFunction
from gatekeeper.inference.networks import CrossEncoderNetwork, EmbedderNetwork, Padding
from gatekeeper.inference.sequences import (
    SequenceOutputs,
    TokenSequence,
    plan_batches,
    round_up_length,
    round_up_row_count,
)

# Bounds the working memory. After an out-of-memory error, the next smaller limit is tried.
_MAX_BATCH_TOKENS = (32768, 4096, 1)
# The roles of a batch's positions. Padding is 0.
_TEXT_ROLE, _QUERY_ROLE = 1, 2
# torch supports one graph capture at a time, and cannot empty its cache during one.
_device_lock = threading.Lock()


class PaddedRunner:
    """A `BatchRunner` for one thread.

    Args:
        network: The network, which is moved to `device`.
        max_sequence_length: The longest input that the network accepts.
        device: A torch device. On `cuda`, BERT-family networks use float16 and CUDA graphs. Other
            architectures may overflow in float16, or synchronize with the host during a capture.
    """

    def __init__(
        self, network: EmbedderNetwork | CrossEncoderNetwork, max_sequence_length: int, device: str
    ) -> None:
        self._max_sequence_length = max_sequence_length
        self._device = device
        self._stream = torch.cuda.Stream() if device == "cuda" else None  # type: ignore[no-untyped-call]
        self._uses_graphs = self._stream is not None and network.is_bert_family
        self._dtype = torch.float16 if self._uses_graphs else torch.float32
        self._network = network.to(self._dtype).to(device)
        self._pad_id = network.source.tokenizer.pad_token_id or 0
        self._forward = self._create_forward()

    def __call__(self, sequences: Sequence[TokenSequence]) -> list[SequenceOutputs]:
        """Return the outputs of each of `sequences`, in order.

        Raises:
            MemoryError: The device has no memory for even one sequence.
        """
        with _device_lock, torch.no_grad(), torch.cuda.stream(self._stream):
            for max_tokens in _MAX_BATCH_TOKENS:
                with suppress(torch.OutOfMemoryError):
                    return self._run_sequences(sequences, max_tokens)
                self._forward = self._create_forward()  # Releases the graphs' memory.
                torch.cuda.empty_cache()
        raise MemoryError(f"{self._device} has no free memory for one sequence")

    def _create_forward(self) -> TensorFunction:
        return GraphCache(self._run_network) if self._uses_graphs else self._run_network

    def _run_sequences(
        self, sequences: Sequence[TokenSequence], max_tokens: int
    ) -> list[SequenceOutputs]:
        plan = plan_batches([sequence.token_count for sequence in sequences], max_tokens)
        batches = [[sequences[index] for index in indices] for indices in plan]
        # The device runs each batch while the host pads the next one.
        results = [self._launch_batch(batch) for batch in batches]
        if self._stream:
            self._stream.synchronize()
        outputs_by_index: dict[int, SequenceOutputs] = {}
        for indices, batch, tensors in zip(plan, batches, results, strict=True):
            outputs_by_index.update(zip(indices, _split_outputs(batch, tensors), strict=True))
        return [outputs_by_index[index] for index in range(len(sequences))]

    def _launch_batch(self, batch: Sequence[TokenSequence]) -> list[Tensor]:
        """Queue a forward pass. The returned host tensors are valid once the stream is idle."""
        length = min(round_up_length(batch[0].token_count), self._max_sequence_length)
        padded, query_length = _pad_sequences(batch, length, self._pad_id)
        outputs = self._forward(self._copy_to_device(padded), query_length)
        if batch[0].sentence_boundaries:
            logits, attention, states = outputs
            positions, offsets = map(self._copy_to_device, _locate_sentences(batch, length))
            outputs = [
                logits,
                _pool_sentences(attention.mT, positions, offsets, "sum"),
                _pool_sentences(states, positions, offsets, "mean"),
            ]
        return [output.float().to("cpu", non_blocking=True) for output in outputs]

    def _copy_to_device(self, array: NDArray[np.int64]) -> Tensor:
        # Only a copy from pinned memory is asynchronous.
        tensor = torch.empty(array.shape, dtype=torch.int64, pin_memory=self._stream is not None)
        tensor.numpy()[...] = array
        return tensor.to(self._device, non_blocking=True)

    def _run_network(self, padded: Tensor, query_length: int) -> Sequence[Tensor]:
        input_ids, token_type_ids, roles = padded
        padding = Padding.from_masks(roles > 0, roles[:, :query_length] == _QUERY_ROLE, self._dtype)
        inputs = [input_ids, token_type_ids]
        if query_length:
            inputs.append(torch.arange(query_length, device=self._device))
        outputs: Sequence[Tensor] = self._network(*inputs, padding)
        return outputs


def _pad_sequences(
    batch: Sequence[TokenSequence], length: int, pad_id: int
) -> tuple[NDArray[np.int64], int]:
    """Return the stacked token IDs, token types and roles, and the padded length of the queries."""
    padded = np.zeros((3, round_up_row_count(len(batch)), length), np.int64)
    input_ids, token_type_ids, roles = padded
    input_ids[:] = pad_id
    roles[:, 0] = _TEXT_ROLE  # A softmax over a fully masked row would be NaN.
    query_length = 0
    for row, (inputs, _) in enumerate(batch):
        token_count = inputs["input_ids"].size
        input_ids[row, :token_count] = inputs["input_ids"]
        roles[row, :token_count] = _TEXT_ROLE
        if (query_positions := inputs.get("query_positions")) is not None:
            token_type_ids[row, :token_count] = inputs["token_type_ids"]
            roles[row, 1 : len(query_positions)] = _QUERY_ROLE
            query_length = max(query_length, len(query_positions))
    return padded, min(round_up_length(query_length), length)


def _locate_sentences(
    batch: Sequence[TokenSequence], length: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the sentences' token positions in the flattened batch, and their offsets in those."""
    positions, offsets = [], [0]
    for row, (_, boundaries) in enumerate(batch):
        positions.append(np.arange(row * length + boundaries[0], row * length + boundaries[-1]))
        shift = offsets[-1] - boundaries[0]
        offsets += [boundary + shift for boundary in boundaries[1:]]
    return np.concatenate(positions), np.array(offsets)


def _pool_sentences(values: Tensor, positions: Tensor, offsets: Tensor, mode: str) -> Tensor:
    """Reduce `values` of shape (batch, tokens, features) to one row per sentence."""
    if not len(positions):
        return values.new_zeros(len(offsets) - 1, values.shape[-1])
    token_rows = values.flatten(0, 1).contiguous()
    return embedding_bag(positions, token_rows, offsets, mode=mode, include_last_offset=True)


def _split_outputs(batch: Sequence[TokenSequence], tensors: list[Tensor]) -> list[SequenceOutputs]:
    # The copy releases the pinned memory.
    sequence_rows, *pooled = (tensor.numpy().copy() for tensor in tensors)
    if not pooled:
        return [[row] for row in sequence_rows[: len(batch)]]
    attention, states = pooled
    offsets = accumulate((len(boundaries) - 1 for _, boundaries in batch), initial=0)
    return [
        [sequence_rows[row], attention[start:end], states[start:end]]
        for row, (start, end) in enumerate(pairwise(offsets))
    ]
