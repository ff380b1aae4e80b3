"""Estimate whether chunks on the question's topic also answer it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from gatekeeper.results import Query
from gatekeeper.scoring.calibration import THRESHOLD_SCORE, load_calibration
from gatekeeper.scoring.confidence import has_cross_encoder_score
from gatekeeper.scoring.features import Features, stack_features
from gatekeeper.scoring.scorer import ScoredChunk
from gatekeeper.text.entities import Entity, extract_entities
from gatekeeper.text.languages import is_english
from gatekeeper.text.terms import extract_terms, split_words
from gatekeeper.text.tokens import estimate_rarity

MAX_LOW_CONFIDENCE_SCORE = 0.7
"""The best score of a low-confidence context is at most this."""
_AVERAGED_LOGITS = 5
# The numbers of top chunks in which the question's words are looked up.
_DEPTHS = (1, 10)
# Token ids grow with rarity, and those up to about this one are common words.
_COMMON_TOKEN_ID = 3000


def is_probably_unanswered(query: Query, scored_chunks: Sequence[ScoredChunk]) -> bool:
    """Return whether `scored_chunks`, best first, probably lack the answer to `query`.

    A language model scores each chunk on its own merits, so its results are never flagged.
    """
    if not scored_chunks or not has_cross_encoder_score(scored_chunks[0]):
        return False
    features = build_answerability_features(query, scored_chunks)
    return bool(load_calibration().compute_log_odds("answerable", features)[0] < 0)


def discount_scores(scored_chunks: Sequence[ScoredChunk]) -> list[ScoredChunk]:
    """Move the scores above the default threshold close to it, keeping their order.

    A cross-encoder's scores are relative, so the best chunk scores near 1 even if it is unrelated.
    """
    scale = (MAX_LOW_CONFIDENCE_SCORE - THRESHOLD_SCORE) / (1 - THRESHOLD_SCORE)
    return [
        replace(
            scored,
            score=min(scored.score, THRESHOLD_SCORE + scale * (scored.score - THRESHOLD_SCORE)),
            relative_score=scored.score,
        )
        for scored in scored_chunks
    ]


def build_answerability_features(query: Query, scored_chunks: Sequence[ScoredChunk]) -> Features:
    """Return one row of features for `query`, given `scored_chunks` with a cross-encoder logit."""
    logits = sorted(scored.logit for scored in scored_chunks if scored.logit is not None)
    best = scored_chunks[0]
    query_terms = set(extract_terms(query.search_text))
    term_count = len(query_terms) or 1
    row = {
        "best logit": logits[-1],
        "first logit": logits[-1] if best.logit is None else best.logit,
        "mean logit": fmean(logits[-_AVERAGED_LOGITS:]),
        "multilingual": best.judge in load_calibration().logit_scales,
        "question terms": math.log(term_count),
        "names missing entity": bool(find_missing_entities(query.search_text, scored_chunks)),
        "is follow-up": bool(query.previous_question),
        "single source": len({scored.chunk.source for scored in scored_chunks}) == 1,
    }
    words = {word: extract_terms(word) for word in split_words(query.search_text)}
    for depth in _DEPTHS:
        present = _collect_terms(scored_chunks[:depth], query_terms.union(*words.values()))
        missing = [word for word, terms in words.items() if terms and present.isdisjoint(terms)]
        rarest = max((estimate_rarity(word)[1] for word in missing), default=0)
        row[f"term share in top {depth}"] = len(query_terms & present) / term_count
        row[f"rarest word not in top {depth}"] = min(2, math.log1p(rarest / _COMMON_TOKEN_ID) / 2)
    return stack_features([row])


def find_missing_entities(question: str, scored_chunks: Sequence[ScoredChunk]) -> list[str]:
    """Return the names and identifiers of `question` that no chunk of `scored_chunks` has.

    Keyword search retrieves the chunks that contain a rare name, so a name that is in no candidate
    is not in the documents.
    """
    if not (entities := extract_entities(question)):
        return []
    chunk_terms = _collect_terms(scored_chunks, (term for item in entities for term in item.terms))
    # Names are spelled differently across languages, and Chinese names are detected heuristically.
    can_compare_names = is_english(question, is_question=True) and all(
        scored.chunk.english for scored in scored_chunks
    )

    def is_missing(entity: Entity) -> bool:
        if entity.kind == "identifier":  # Gi0/1 also matches GigabitEthernet0/1.
            variants = [entity.terms[0], *(term for term in entity.terms if "/" in term)]
            return chunk_terms.isdisjoint(variants)
        return (
            can_compare_names
            and not question.startswith(entity.text)
            and chunk_terms.isdisjoint(entity.terms)
        )

    return [entity.text for entity in entities if is_missing(entity)]


def _collect_terms(scored_chunks: Sequence[ScoredChunk], terms: Iterable[str]) -> set[str]:
    """Return those of `terms` that are in the text or document name of one of `scored_chunks`."""
    chunks = [scored.chunk for scored in scored_chunks]
    return {
        term
        for term in terms
        if any(term in chunk.terms or term in chunk.name_terms for chunk in chunks)
    }
