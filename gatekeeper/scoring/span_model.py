"""The span model: the probability that a complete answer needs each sentence."""

from collections.abc import Sequence
from dataclasses import replace
from math import log

import numpy as np

from gatekeeper.chunking.region import Region
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.results import Query
from gatekeeper.scoring.calibration import load_calibration, probability_to_score
from gatekeeper.scoring.scorer import ScoredChunk
from gatekeeper.scoring.span_features import build_span_features

# Typical values for the cross-encoder's best chunk, and its logit per unit of log-probability.
_TYPICAL_BEST_PROBABILITY = 0.7
_TYPICAL_BEST_LOGIT = 5.0
_LOGIT_SLOPE = 2.0


def estimate_sentence_probabilities(
    query: Query, regions: Sequence[Region], scored_chunks: Sequence[ScoredChunk]
) -> list[FloatArray]:
    """Return, for each of `regions`, the probability that the answer needs each sentence.

    Args:
        query: The question.
        regions: The selected chunks with their neighbours.
        scored_chunks: Every scored chunk, best first, from either scorer.
    """
    features = build_span_features(query, regions, _normalize_scores(scored_chunks))
    probabilities = load_calibration().span_model.predict(features)
    return np.split(probabilities, np.cumsum([len(region.texts) for region in regions])[:-1])


def _normalize_scores(scored_chunks: Sequence[ScoredChunk]) -> Sequence[ScoredChunk]:
    """Put a language model's results on the cross-encoder's scale, which the model expects."""
    best = scored_chunks[0]
    if best.logit is not None:
        return scored_chunks
    ratios = [scored.probability / best.probability for scored in scored_chunks]
    return [
        replace(
            scored,
            score=probability_to_score(_TYPICAL_BEST_PROBABILITY * ratio),
            logit=_TYPICAL_BEST_LOGIT + _LOGIT_SLOPE * log(max(ratio, 1e-3)),
        )
        for scored, ratio in zip(scored_chunks, ratios, strict=True)
    ]
