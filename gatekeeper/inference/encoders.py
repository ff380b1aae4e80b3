"""The embedder and the cross-encoder. Text beyond a model's input limit is split into windows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, islice, pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from gatekeeper.inference.local_model import load_local_model
from gatekeeper.inference.memoization import compute_memoized
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.inference.sequences import SequenceOutputs, TokenSequence
from gatekeeper.settings import Settings

# The number of texts or pairs that are tokenized and submitted to the model together.
_BATCH_SIZE = 256
_WINDOW_OVERLAP_TOKENS = 48


class Embedder:
    """Converts texts to vectors with a local model.

    Args:
        name: A Hugging Face model ID or a local directory.
        settings: Provides the cache directory and the device.

    Raises:
        ModelError: The model cannot be loaded.
    """

    def __init__(self, name: str, settings: Settings) -> None:
        self._model = load_local_model("embedder", name, settings)

    def embed_texts(self, texts: Sequence[str], *, is_query: bool = False) -> FloatArray:
        """Embed texts. A long text gets the normalized mean of its windows' vectors.

        Args:
            texts: The texts to embed.
            is_query: Whether to use the model's query prefix instead of its document prefix.

        Returns:
            A matrix with one unit vector per text.
        """
        manifest = self._model.manifest
        prefix = manifest.query_prefix if is_query else manifest.text_prefix
        window_counts: list[int] = []

        def build_batches() -> Iterator[list[TokenSequence]]:
            for start in range(0, len(texts), _BATCH_SIZE):
                prefix_ids, *ids_by_text = self._model.tokenize_texts(
                    [prefix, *texts[start : start + _BATCH_SIZE]]
                )
                max_tokens = manifest.max_text_tokens - len(prefix_ids)
                windows_by_text = [_split_evenly(text_ids, max_tokens) for text_ids in ids_by_text]
                window_counts.extend(map(len, windows_by_text))
                yield [
                    TokenSequence(manifest.build_text_inputs(prefix_ids + window))
                    for window in chain.from_iterable(windows_by_text)
                ]

        window_vectors = (outputs[0] for outputs in self._model.run_batches(build_batches()))
        vectors = np.array(
            [reduce(np.add, islice(window_vectors, count)) for count in window_counts], np.float32
        )
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def match_tokens(self, query: str, texts: Sequence[str]) -> FloatArray:
        """Estimate each text's similarity to `query` from word embeddings, with no forward pass.

        Returns:
            For each of `texts`, the IDF-weighted sum of the best cosine of each query token.
        """
        ids_by_text = self._model.tokenize_texts([query, *texts])
        lengths = np.array(list(map(len, ids_by_text)))
        token_ids, columns, counts = np.unique(
            np.fromiter(chain.from_iterable(ids_by_text), np.intp),
            return_inverse=True,
            return_counts=True,
        )
        scores = np.zeros(len(texts), np.float32)
        if not lengths[0] or not lengths[1:].any():
            return scores
        vectors = self._model.word_embeddings[token_ids]
        vectors -= vectors.mean(axis=0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        query_columns = columns[: lengths[0]]
        # Unlike `@`, einsum starts no BLAS threads, which would compete with the encoders'.
        cosines = np.einsum("td,qd->tq", vectors, vectors[query_columns])
        has_tokens = lengths[1:] > 0
        best_cosines = np.maximum.reduceat(cosines[columns], np.cumsum(lengths)[:-1][has_tokens])
        weights = np.log1p(len(texts) / counts[query_columns])
        scores[has_tokens] = (best_cosines * weights).sum(axis=1)
        return scores


class CrossEncoderInput(NamedTuple):
    """A question and the passage to score against it.

    Attributes:
        question: The query text.
        subject: Context such as the title and headings, prepended to each window of the passage.
        sentences: The passage, split into sentences.
    """

    question: str
    subject: str
    sentences: Sequence[str]


class CrossEncoderOutput(NamedTuple):
    """The scores of a passage and its sentences, each the maximum over the passage's windows.

    Attributes:
        logit: The passage's relevance logit.
        attention: The attention from the question and the class token, by sentence and head.
        window_logits: For each sentence, the highest logit of a window that contains it.
        sentence_states: For each sentence, the mean hidden state of its tokens, in the last window
            that contains it.
    """

    logit: float
    attention: FloatArray
    window_logits: FloatArray
    sentence_states: FloatArray


class CrossEncoder:
    """Scores question-passage pairs with a local model.

    Args:
        name: A Hugging Face model ID or a local directory.
        settings: Provides the cache directory and the device.

    Raises:
        ModelError: The model cannot be loaded.
    """

    def __init__(self, name: str, settings: Settings) -> None:
        self._model = load_local_model("cross-encoder", name, settings)

    def score_pairs(self, pairs: Sequence[CrossEncoderInput]) -> list[CrossEncoderOutput]:
        """Return the logit and per-sentence scores of each of `pairs`, in order."""
        batches = (
            pairs[start : start + _BATCH_SIZE] for start in range(0, len(pairs), _BATCH_SIZE)
        )
        return [
            output
            for batch in batches
            for output in compute_memoized(self._model, batch, self._score_pairs)
        ]

    def _score_pairs(self, pairs: Sequence[CrossEncoderInput]) -> list[CrossEncoderOutput]:
        manifest = self._model.manifest
        max_tokens = manifest.max_text_tokens
        texts = [text for pair in pairs for text in (pair.question, pair.subject, *pair.sentences)]
        unique_texts = list(dict.fromkeys(texts))
        ids_by_text = dict(zip(unique_texts, self._model.tokenize_texts(unique_texts), strict=True))
        batch = []
        # For each pair and each of its windows: the index of the window's first sentence.
        first_sentences_by_pair = []
        for pair in pairs:
            subject_ids = ids_by_text[pair.subject][: max_tokens // 5]
            passage_ids: list[int] = []
            boundaries = [0]
            for sentence in pair.sentences:
                passage_ids += ids_by_text[sentence]
                boundaries.append(len(passage_ids))
            first_sentences = []
            for query_ids in _split_evenly(ids_by_text[pair.question], max_tokens // 2):
                remaining_tokens = max_tokens - len(query_ids) - len(subject_ids)
                for window in _build_overlapping_windows(len(passage_ids), remaining_tokens):
                    window_ids = passage_ids[window]
                    inputs = manifest.build_pair_inputs(query_ids, subject_ids + window_ids)
                    end = inputs["input_ids"].size - len(manifest.end_ids)
                    start = end - len(window_ids)
                    first, offsets = _find_inner_boundaries(boundaries, window)
                    positions = [start, *[start + offset for offset in offsets], end]
                    batch.append(TokenSequence(inputs, positions))
                    first_sentences.append(first)
            first_sentences_by_pair.append(first_sentences)

        outputs = iter(self._model.run_batches([batch]))
        return [
            _merge_windows(list(islice(outputs, len(firsts))), firsts, len(pair.sentences))
            for pair, firsts in zip(pairs, first_sentences_by_pair, strict=True)
        ]


def _find_inner_boundaries(boundaries: list[int], window: slice) -> tuple[int, list[int]]:
    """Return the first sentence in `window`, and the offsets in it of the later sentences."""
    first = (
        bisect_right(boundaries, window.start, hi=len(boundaries) - 1) - 1 if window.start else 0
    )
    end = bisect_left(boundaries, window.stop, hi=len(boundaries) - 1)
    return first, [boundary - window.start for boundary in boundaries[first + 1 : end]]


def _merge_windows(
    window_outputs: Sequence[SequenceOutputs], first_sentences: Sequence[int], sentence_count: int
) -> CrossEncoderOutput:
    """Combine the outputs of one pair's windows, which start at `first_sentences`."""
    logits = [logit.item() for logit, _, _ in window_outputs]
    window_logits = np.full(sentence_count, min(logits), np.float32)
    _, attention, states = window_outputs[0]
    if len(window_outputs) == 1 and len(states) == sentence_count:
        return CrossEncoderOutput(logits[0], attention, window_logits, states)
    attention = np.zeros((sentence_count, attention.shape[1]), np.float32)
    states = np.zeros((sentence_count, states.shape[1]), np.float32)
    for first, (logit, window_attention, window_states) in zip(
        first_sentences, window_outputs, strict=True
    ):
        has_tokens = window_states.any(axis=1)
        rows = first + np.flatnonzero(has_tokens)
        attention[rows] = np.maximum(attention[rows], window_attention[has_tokens])
        window_logits[rows] = np.maximum(window_logits[rows], logit)
        states[rows] = window_states[has_tokens]
    return CrossEncoderOutput(max(logits), attention, window_logits, states)


def _split_evenly(token_ids: list[int], max_tokens: int) -> list[list[int]]:
    """Split `token_ids` into the fewest parts of nearly equal length that fit `max_tokens`."""
    if len(token_ids) <= max_tokens:
        return [token_ids]
    part_count = ceil(len(token_ids) / max_tokens)
    boundaries = [len(token_ids) * index // part_count for index in range(part_count + 1)]
    return [token_ids[start:end] for start, end in pairwise(boundaries)]


def _build_overlapping_windows(token_count: int, max_tokens: int) -> list[slice]:
    """Cover `token_count` tokens with equal, overlapping windows of at most `max_tokens`."""
    if token_count <= max_tokens:
        return [slice(0, token_count)]
    overlap = min(_WINDOW_OVERLAP_TOKENS, max_tokens // 4)
    window_count = ceil((token_count - overlap) / (max_tokens - overlap))
    stride = ceil((token_count - overlap) / window_count)
    return [slice(index * stride, (index + 1) * stride + overlap) for index in range(window_count)]
