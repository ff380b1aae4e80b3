"""Convert the caller's scores or embeddings to a similarity for each message or paragraph."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from gatekeeper.errors import InputError

Scores = Sequence[float | None] | Mapping[int, float]


def split_paragraphs(text: str) -> list[str]:
    """Split `text` into the paragraphs that scores refer to. Concatenated, they equal `text`."""
    return re.split(r"(?<=\n\n)(?=[^\n])", text)


def compute_similarities(
    item_count: int, scores: Scores | None, embeddings: ArrayLike | None, item_name: str
) -> dict[int, float]:
    """Compute each item's similarity to the question from `scores` or `embeddings`.

    Args:
        item_count: The number of messages or paragraphs.
        scores: A score or None for each item, or a mapping from index to score.
        embeddings: A vector for each item, followed by the question's vector.
        item_name: "message" or "paragraph", for error messages.

    Returns:
        A similarity from 0 to 1 by index; empty if neither argument is given. Cosines, and scores
        on another scale, are min-max normalized.

    Raises:
        InputError: Both arguments are given, or one has the wrong type or length, or is not finite.
    """
    if scores is not None and embeddings is not None:
        raise InputError("Pass scores or embeddings, not both.")
    if embeddings is not None:
        cosines = _compute_cosines(item_count, embeddings, item_name)
        return _normalize_scores(dict(enumerate(cosines)))
    if scores is None:
        return {}
    try:
        pairs = list(scores.items() if isinstance(scores, Mapping) else enumerate(scores))
        similarities = {index: float(score) for index, score in pairs if score is not None}
    except (TypeError, ValueError):
        raise InputError(f"scores must contain a number or None for each {item_name}.") from None
    has_valid_length = isinstance(scores, Mapping) or len(pairs) == item_count
    if not has_valid_length or any(index not in range(item_count) for index in similarities):
        raise InputError(f"scores must match the {item_count} {item_name}s, by order or by index.")
    if not np.isfinite(list(similarities.values())).all():
        raise InputError("scores must be finite numbers.")
    is_normalized = all(0 <= score <= 1 for score in similarities.values())
    return similarities if is_normalized else _normalize_scores(similarities)


def _compute_cosines(item_count: int, embeddings: ArrayLike, item_name: str) -> list[float]:
    try:
        vectors = np.asarray(embeddings, np.float64)
    except (TypeError, ValueError):
        vectors = np.zeros(0)
    if vectors.ndim != 2 or len(vectors) != item_count + 1 or not np.isfinite(vectors).all():
        raise InputError(
            f"embeddings must be {item_count + 1} vectors of equal length with finite values: "
            f"one for each {item_name}, followed by one for the question."
        )
    unit_vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return list(map(float, unit_vectors[:-1] @ unit_vectors[-1]))


def _normalize_scores(scores: dict[int, float]) -> dict[int, float]:
    low, high = min(scores.values(), default=0), max(scores.values(), default=0)
    return {
        index: (score - low) / (high - low) if high > low else 0.5
        for index, score in scores.items()
    }
