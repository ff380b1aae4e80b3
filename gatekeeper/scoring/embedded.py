"""The default scorer: combines the output of a cross-encoder or reranker with lexical features."""

from collections.abc import Sequence

import numpy as np

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.scoring.calibration import (
    THRESHOLD_PROBABILITY,
    load_calibration,
    probability_to_score,
    sigmoid,
)
from gatekeeper.scoring.features import FeatureExtractor, Features, stack_features
from gatekeeper.scoring.relevance_model import ModelScore, RelevanceModel
from gatekeeper.scoring.scheduling import ReadScheduler, compute_log_ranks
from gatekeeper.scoring.scorer import CandidateOrder, Fact, Link, Paraphrase, ScoredChunk
from gatekeeper.settings import Settings

PRIOR_ONLY_JUDGE = "search rank and keywords"
# A cross-encoder barely distinguishes 10.0.0.10 from 10.0.0.1, so each near miss lowers the logit.
_NEAR_MISS_PENALTY = 4.0
# For a model without a state projection, this multiple of the logit replaces that feature.
_STATE_PER_LOGIT = 0.15


class EmbeddedScorer:
    """Implements `Scorer` with the output of `model` and lexical features."""

    def __init__(self, settings: Settings, model: RelevanceModel) -> None:
        self._settings = settings
        self._model = model

    def score_chunks(
        self, question: str, chunks: Sequence[Chunk], order: CandidateOrder = "all"
    ) -> list[ScoredChunk]:
        """See `Scorer.score_chunks`. A skipped chunk scores under the default threshold."""
        if not chunks:
            return []
        extractor = FeatureExtractor(question, chunks)
        scheduler = ReadScheduler(chunks, extractor, "all" if self._model.reads_all else order)
        logits: dict[int, float] = {}
        model_scores: list[ModelScore] = []
        for round_indexes in scheduler.iterate_rounds(logits):
            results = self._model.score_chunks(question, [chunks[index] for index in round_indexes])
            logits.update(zip(round_indexes, (result.logit for result in results), strict=True))
            model_scores += results
        indexes = list(logits)
        features = {name: values[indexes] for name, values in scheduler.lexical_features.items()}
        features |= extractor.extract_novelty_features(
            [chunks[index] for index in indexes], _get_logits(model_scores)
        )
        features = build_chunk_features(features, model_scores, order)
        all_log_odds = load_calibration().compute_log_odds("chunk", features).tolist()
        scored = {
            index: self._build_result(chunks[index], log_odds, result, extractor, "sentence")
            for index, log_odds, result in zip(indexes, all_log_odds, model_scores, strict=True)
        }
        return [
            scored.get(index) or _build_prior_result(chunk, scheduler.priors[index])
            for index, chunk in enumerate(chunks)
        ]

    def score_links(self, question: str, links: Sequence[Link]) -> list[ScoredChunk]:
        """See `Scorer.score_links`."""
        if not links:
            return []
        chunks = [link.chunk for link in links]
        model_scores = self._model.score_chunks(question, chunks, [link.subquery for link in links])
        features = build_link_features(links, model_scores)
        all_log_odds = load_calibration().compute_log_odds("link", features).tolist()
        return [
            self._build_result(
                link.chunk,
                log_odds,
                result,
                FeatureExtractor(link.subquery, chunks),
                "linked sentence",
            )
            for link, log_odds, result in zip(links, all_log_odds, model_scores, strict=True)
        ]

    def score_paraphrases(
        self, question: str, paraphrases: Sequence[Paraphrase]
    ) -> list[ScoredChunk]:
        """See `Scorer.score_paraphrases`."""
        if not paraphrases:
            return []
        model_scores = self._model.score_sentences(question, paraphrases)
        features = build_paraphrase_features(paraphrases, model_scores)
        all_log_odds = load_calibration().compute_log_odds("paraphrase", features).tolist()
        return [
            ScoredChunk(
                paraphrase.chunk,
                probability_to_score(sigmoid(log_odds)),
                (Fact(paraphrase.sentence_index, 1),),
                result.model,
                logit=result.logit,
                masked_secrets=result.masked_secrets,
            )
            for paraphrase, log_odds, result in zip(
                paraphrases, all_log_odds, model_scores, strict=True
            )
        ]

    def _build_result(
        self,
        chunk: Chunk,
        log_odds: float,
        model_score: ModelScore,
        extractor: FeatureExtractor,
        weights_name: str,
    ) -> ScoredChunk:
        """Pick the facts by a softmax over the sentences under the weights `weights_name`."""
        features = build_sentence_features(extractor, chunk, model_score)
        logits = load_calibration().compute_log_odds(weights_name, features)
        logits = logits + model_score.output.window_logits
        weights = np.exp(logits - logits.max())
        weights /= weights.sum()
        best = np.argsort(-weights, kind="stable")[: self._settings.facts]
        facts = tuple(Fact(int(index), float(weights[index])) for index in best)
        score = probability_to_score(sigmoid(log_odds))
        return ScoredChunk(
            chunk,
            score,
            facts,
            model_score.model,
            logit=model_score.logit,
            masked_secrets=model_score.masked_secrets,
            sentence_weights=tuple(weights.tolist()),
        )


def build_chunk_features(
    lexical: Features, model_scores: Sequence[ModelScore], order: CandidateOrder
) -> Features:
    """Add the rank and logit gap from `model_scores` to the chunks' `lexical` features.

    Unless `order` is "ranked", the model's rank also replaces the search rank.
    """
    logits = _get_logits(model_scores)
    misses = lexical["near misses"] - lexical["near misses"].min()
    logits = np.minimum(logits, logits[misses == 0].max()) - _NEAR_MISS_PENALTY * misses
    model_rank = compute_log_ranks(logits)
    return lexical | {
        "rank": lexical["rank"] if order == "ranked" else model_rank,
        "model rank": model_rank,
        "logit gap": logits - logits.max(),
        "state gap": _compute_state_gaps(model_scores),
    }


def build_sentence_features(
    extractor: FeatureExtractor, chunk: Chunk, model_score: ModelScore
) -> Features:
    """Return the lexical features, attention and hidden state of each sentence of `chunk`."""
    attention = load_calibration().combine_attention(
        model_score.model, model_score.output.attention
    )
    return extractor.extract_sentence_features(chunk) | {
        "attention": attention,
        "state": _project_states(model_score),
    }


def build_link_features(links: Sequence[Link], model_scores: Sequence[ModelScore]) -> Features:
    """Return the features of `links`, with each one's logit gap from `model_scores`."""
    logits = _get_logits(model_scores)
    return stack_features([link.features for link in links]) | {"logit gap": logits - logits.max()}


def build_paraphrase_features(
    paraphrases: Sequence[Paraphrase], model_scores: Sequence[ModelScore]
) -> Features:
    """Return each paraphrase's gap to the best similarity and to the best logit."""
    logits = _get_logits(model_scores)
    similarity = np.array([paraphrase.similarity for paraphrase in paraphrases], np.float32)
    return {"similarity gap": similarity - similarity.max(), "logit gap": logits - logits.max()}


def _build_prior_result(chunk: Chunk, prior: float) -> ScoredChunk:
    score = probability_to_score(min(prior, 0.9 * THRESHOLD_PROBABILITY))
    return ScoredChunk(chunk, score, (), PRIOR_ONLY_JUDGE, is_read=False)


def _project_states(model_score: ModelScore) -> FloatArray:
    return load_calibration().project_states(model_score.model, model_score.output.sentence_states)


def _compute_best_state(model_score: ModelScore) -> float:
    """Return the best sentence's projection, or a scaled logit if the model has none."""
    if model_score.model in load_calibration().state_weights:
        return float(_project_states(model_score).max())
    return _STATE_PER_LOGIT * model_score.logit


def _compute_state_gaps(model_scores: Sequence[ModelScore]) -> FloatArray:
    """Return each chunk's best sentence projection, relative to the best by the same model."""
    values = np.array(list(map(_compute_best_state, model_scores)), np.float32)
    models = np.array([result.model for result in model_scores])
    for model in set(models):
        values[models == model] -= values[models == model].max()
    return values


def _get_logits(model_scores: Sequence[ModelScore]) -> FloatArray:
    return np.array([result.logit for result in model_scores], np.float32)
