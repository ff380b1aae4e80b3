"""Score the relevance of segments to a question, by term overlap and with the scorer model."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from gatekeeper.compression.segments import Segment
from gatekeeper.errors import ModelError
from gatekeeper.inference.cache import cache_for, cache_key
from gatekeeper.llm.prices import get_price
from gatekeeper.scoring.model_selection import select_models
from gatekeeper.scoring.reranker import Reranker, get_reranker_identity
from gatekeeper.settings import Settings
from gatekeeper.text.languages import is_english
from gatekeeper.text.terms import extract_terms, strip_markup

SHORTLIST_SIZE = 10
_CONFIDENT_LOGIT = 0.0
_MAX_EMBEDDED_SEGMENTS = 400


class SegmentScore(NamedTuple):
    """The scorer's output for one segment."""

    score: float
    """Calibrated against the other scored segments, on the scale of the selection threshold."""
    logit: float | None
    """The cross-encoder's logit; None if the scorer gives none."""
    sentence_weights: dict[int, float]
    """The probability that each of the best sentences is the evidence, by index."""


def compute_term_coverage(question: str, segments: Sequence[Segment]) -> dict[Segment, float]:
    """Return the IDF-weighted fraction of the terms of `question` in each of `segments`.

    A term in a segment's subject counts as a term of the segment.
    """
    query_terms = frozenset(extract_terms(question))
    subject_matches = {
        subject: query_terms.intersection(extract_terms(subject))
        for subject in {segment.subject for segment in segments}
    }
    matched_terms = {
        segment: (query_terms & segment.terms) | subject_matches[segment.subject]
        for segment in segments
    }
    frequencies = Counter(term for terms in matched_terms.values() for term in terms)
    idf = {term: math.log(1 + len(segments) / (frequencies[term] or 1)) for term in query_terms}
    total_idf = math.fsum(idf.values()) or 1.0
    return {
        segment: math.fsum(idf[term] for term in terms) / total_idf
        for segment, terms in matched_terms.items()
    }


class SegmentScorer:
    """Runs the configured scorer on segments, and caches its output.

    Attributes:
        notes: A warning for each model failure. Callers then fall back to term overlap.
        cost_dollars: The total cost of the requests to the scorer.
    """

    def __init__(self, settings: Settings, reranker: Reranker | None = None) -> None:
        self._settings, self._reranker = settings, reranker
        self.notes: list[str] = []
        self.cost_dollars = 0.0

    def search_segments(
        self, question: str, ranked_segments: Sequence[Segment]
    ) -> dict[Segment, SegmentScore]:
        """Score the first segments, and fall back to dense search if none scores confidently.

        Args:
            question: The question, which may use other words than the relevant segment.
            ranked_segments: The candidates, by descending term coverage.

        Returns:
            The scores of a shortlist; empty if `question` is blank or the scorer fails.
        """
        scores = self.score_segments(question, ranked_segments[:SHORTLIST_SIZE])
        logits = (result.logit for result in scores.values() if result.logit is not None)
        if max(logits, default=0) >= _CONFIDENT_LOGIT or len(ranked_segments) <= SHORTLIST_SIZE:
            return scores
        unscored = ranked_segments[SHORTLIST_SIZE : SHORTLIST_SIZE + _MAX_EMBEDDED_SEGMENTS]
        if len(unscored) > SHORTLIST_SIZE:
            similarities = self.compute_similarities(question, unscored)
            unscored = [unscored[index] for index in np.argsort(-similarities, kind="stable")]
        top_scored = sorted(scores, key=lambda segment: -scores[segment].score)
        shortlist = [*top_scored[: SHORTLIST_SIZE // 3], *unscored[:SHORTLIST_SIZE]]
        return self.score_segments(question, shortlist)

    def score_segments(
        self, question: str, segments: Sequence[Segment]
    ) -> dict[Segment, SegmentScore]:
        """Score all `segments` for `question`. Return `{}` if it is blank or the scorer fails."""
        if not segments or not question.strip():
            return {}
        settings, cache = self._settings, cache_for(self._settings)
        models = settings.cross_encoder, settings.multilingual_cross_encoder, settings.language
        server = settings.scorer_url, settings.scorer_model, settings.cascade, settings.facts
        texts = [(segment.subject, segment.text) for segment in segments]
        reranker_identity = get_reranker_identity(settings, self._reranker)
        key = "opinions:" + cache_key(
            question, texts, models, server, settings.scorer_method, reranker_identity
        )
        if (serialized_rows := cache.get(key)) is None:
            from gatekeeper.scoring.factory import get_scorer

            try:
                scored_chunks = get_scorer(settings, self._reranker).score_chunks(
                    question, [segment.chunk for segment in segments]
                )
            except ModelError as error:
                self.notes.append(f"Segments were judged by their words alone. {error}")
                return {}
            for scored in scored_chunks:
                if price := get_price(scored.judge):
                    cost = price.compute_cost(scored.prompt_tokens, scored.output_tokens)
                    self.cost_dollars += cost
            rows = [
                (scored.score, scored.logit, [fact[:2] for fact in scored.facts])
                for scored in scored_chunks
            ]
            cache.put(key, serialized_rows := orjson.dumps(rows))
        return {
            segment: SegmentScore(score, logit, dict(weights))
            for segment, (score, logit, weights) in zip(
                segments, orjson.loads(serialized_rows), strict=True
            )
        }

    def compute_similarities(
        self, question: str, segments: Sequence[Segment]
    ) -> NDArray[np.float32]:
        """Return the cosine of `question` and each segment; zeros if the embedder fails."""
        from gatekeeper.inference.encoders import Embedder
        from gatekeeper.llm.external_embedder import create_external_embedder

        settings, cache = self._settings, cache_for(self._settings)
        texts = [strip_markup(f"{segment.subject}\n{segment.text}") for segment in segments]
        models = select_models(question, settings, text_is_english=is_english("".join(texts)))
        try:
            external = create_external_embedder(settings)
            embedder = external or Embedder(models.embedder, settings)
            model_key = (
                [external.name, settings.embedder_text_prefix] if external else models.embedder
            )
            keys = ["vector:" + cache_key(model_key, text) for text in texts]
            vector_bytes = [cache.get(key) or b"" for key in keys]
            if uncached_indexes := [index for index, data in enumerate(vector_bytes) if not data]:
                new_vectors = embedder.embed_texts([texts[index] for index in uncached_indexes])
                for index, vector in zip(uncached_indexes, new_vectors, strict=True):
                    vector_bytes[index] = vector.tobytes()
                    cache.put(keys[index], vector_bytes[index])
            query_vector = embedder.embed_texts([question], is_query=True)[0]
        except ModelError as error:
            self.notes.append(f"Segments were not searched by meaning. {error}")
            return np.zeros(len(segments), np.float32)
        vectors = np.frombuffer(b"".join(vector_bytes), np.float32).reshape(len(texts), -1)
        return np.asarray(vectors @ query_vector)
