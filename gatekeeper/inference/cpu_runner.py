"""Runs each unpadded sequence separately, one per core, which on a CPU beats a padded batch."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise

import numpy as np

from gatekeeper.inference.runtime import ModelRunner, count_cpu_cores
from gatekeeper.inference.sequences import SequenceOutputs, TokenSequence


def run_unpadded(
    run_model: ModelRunner, sequences: Sequence[TokenSequence]
) -> list[SequenceOutputs]:
    """Return the outputs of `run_model` for each of `sequences`, in order."""
    if len(sequences) == 1:
        return [_run_sequence(run_model, sequences[0])]
    # Start the longest sequences first, so that all cores finish at about the same time.
    order = sorted(range(len(sequences)), key=lambda index: -sequences[index].token_count)
    outputs = _get_executor(os.getpid()).map(
        partial(_run_sequence, run_model), [sequences[index] for index in order]
    )
    outputs_by_index = dict(zip(order, outputs, strict=True))
    return [outputs_by_index[index] for index in range(len(sequences))]


def _run_sequence(run_model: ModelRunner, sequence: TokenSequence) -> SequenceOutputs:
    outputs = run_model(sequence.inputs)
    if not (boundaries := sequence.sentence_boundaries):
        return outputs
    logit, token_attention, token_states = outputs
    attention = np.empty((len(boundaries) - 1, len(token_attention)), np.float32)
    states = np.empty((len(boundaries) - 1, token_states.shape[1]), np.float32)
    for row, (start, end) in enumerate(pairwise(boundaries)):
        np.add.reduce(token_attention[:, start:end], axis=1, out=attention[row])
        np.add.reduce(token_states[start:end], out=states[row])
    states /= np.maximum(np.diff(boundaries), 1)[:, None]
    return [logit, attention, states]


@cache
def _get_executor(_process_id: int) -> ThreadPoolExecutor:
    """Return one pool per process, because a forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(count_cpu_cores(), thread_name_prefix="gatekeeper-model")
