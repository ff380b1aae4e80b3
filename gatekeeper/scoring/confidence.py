"""Estimate whether the scored chunks answer the question at all, and abstain if they do not."""

from collections.abc import Sequence
from dataclasses import replace

from gatekeeper.scoring.calibration import THRESHOLD_SCORE, load_calibration, sigmoid, to_log_odds
from gatekeeper.scoring.features import Features, stack_features
from gatekeeper.scoring.scorer import Paraphrase, ScoredChunk


def needs_sentence_search(scored_chunks: Sequence[ScoredChunk], threshold: float) -> bool:
    """Decide whether the first retrieval pass may have missed the answer.

    Args:
        scored_chunks: The ranking, best first.
        threshold: The minimum top score for a language model. Cross-encoder scores are relative,
            so a calibrated classifier decides for them instead.

    Returns:
        True if a sentence-level search should follow; False if `scored_chunks` is empty.
    """
    if not scored_chunks:
        return False
    if not has_cross_encoder_score(scored_chunks[0]):
        return scored_chunks[0].score < threshold
    features = build_confidence_features(scored_chunks)
    return bool(load_calibration().compute_log_odds("confident", features)[0] < 0)


def abstain_if_off_topic(
    scored_chunks: list[ScoredChunk], paraphrases: Sequence[Paraphrase]
) -> list[ScoredChunk]:
    """Scale all scores to below the default threshold if the question is probably off topic.

    Cross-encoder scores are relative to the other chunks, so the best chunk scores high even if
    none is relevant.

    Args:
        scored_chunks: The ranking, best first, with at least one cross-encoder logit.
        paraphrases: The sentences closest to the question, most similar first.

    Returns:
        The chunks in the same order, unchanged if the question is probably on topic.
    """
    features = build_confidence_features(scored_chunks, paraphrases)
    log_odds = float(load_calibration().compute_log_odds("on topic", features)[0])
    if log_odds >= 0:
        return scored_chunks
    scale = min(1, sigmoid(log_odds + to_log_odds(THRESHOLD_SCORE)) / scored_chunks[0].score)
    return [replace(scored, score=scored.score * scale) for scored in scored_chunks]


def has_cross_encoder_score(scored: ScoredChunk) -> bool:
    """Return whether a cross-encoder produced `scored` as the primary scorer.

    A fallback score does not count, because a failed language model request must not cause a
    "Not found" answer.
    """
    return scored.logit is not None and not scored.fallback_error


def build_confidence_features(
    scored_chunks: Sequence[ScoredChunk], paraphrases: Sequence[Paraphrase] = ()
) -> Features:
    """Build the features that separate answerable questions from unanswerable ones.

    Args:
        scored_chunks: The scored chunks, with at least one cross-encoder logit.
        paraphrases: The sentences closest to the question, most similar first.

    Returns:
        One row of features.
    """
    logit, model_name = max(
        (scored.logit, scored.judge) for scored in scored_chunks if scored.logit is not None
    )
    similarity = paraphrases[0].similarity if paraphrases else 0
    # The multilingual model, whose logits are rescaled, scores off-topic text higher.
    is_multilingual = model_name in load_calibration().logit_scales
    return stack_features(
        [{"best logit": logit, "similarity": similarity, "multilingual": is_multilingual}]
    )
