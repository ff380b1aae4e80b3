"""The unit of work of a local model, and how sequences are grouped into padded batches."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gatekeeper.inference.manifest import ModelInputs
from gatekeeper.inference.runtime import FloatArray

# Padded lengths are multiples of this, so that few distinct shapes occur.
_LENGTH_STEP = 32
# The fixed cost of a forward pass on a GPU, expressed as a number of tokens.
_BATCH_OVERHEAD_TOKENS = 3072


class TokenSequence(NamedTuple):
    """One unpadded input of a model.

    Attributes:
        inputs: The model's input tensors.
        sentence_boundaries: For a cross-encoder, the token position at which each sentence starts,
            followed by the position at which the last one ends.
    """

    inputs: ModelInputs
    sentence_boundaries: Sequence[int] = ()

    @property
    def token_count(self) -> int:
        """The number of tokens, including special tokens."""
        return self.inputs["input_ids"].size


SequenceOutputs = list[FloatArray]
"""An embedder's vector; or a cross-encoder's logit, attention sums and mean hidden states.

The last two have one row per sentence, which is zero for a sentence without tokens.
"""
BatchRunner = Callable[[Sequence[TokenSequence]], list[SequenceOutputs]]
"""Returns the outputs of each sequence, in order."""


def round_up_length(token_count: int) -> int:
    """Return the padded length of a sequence of `token_count` tokens."""
    return token_count + -token_count % _LENGTH_STEP


def round_up_row_count(row_count: int) -> int:
    """Round `row_count` up to a number with three significant bits, which adds under 25%."""
    step = 1 << max(0, row_count.bit_length() - 3)
    return row_count + -row_count % step


def plan_batches(token_counts: Sequence[int], max_tokens: int) -> list[list[int]]:
    """Group sequences of similar length, longest first.

    Args:
        token_counts: The length of each sequence.
        max_tokens: The limit on a batch's sequence count times its padded length. A longer
            sequence gets a batch of its own.

    Returns:
        The indices of the sequences in each batch.
    """
    order = sorted(range(len(token_counts)), key=token_counts.__getitem__, reverse=True)
    batches: list[list[int]] = []
    batch_length = free_rows = 0
    for rank, index in enumerate(order):
        length = round_up_length(token_counts[index])
        avoidable_padding = (batch_length - length) * min(free_rows, len(order) - rank)
        if free_rows <= 0 or avoidable_padding > _BATCH_OVERHEAD_TOKENS:
            batches.append([])
            batch_length, free_rows = length, max_tokens // length
        batches[-1].append(index)
        free_rows -= 1
    return batches
