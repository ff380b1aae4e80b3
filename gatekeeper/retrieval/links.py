"""Two-hop retrieval: follow entities in the best chunks to other chunks that mention them.

For "Where was the founder of Quillsoft born?", the origin chunk "Quillsoft was founded by Marta
Olenska" links through the entity "Marta Olenska" to the target "Marta Olenska was born in Tartu".
"""

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.retrieval.retriever import Retriever
from gatekeeper.scoring.calibration import load_calibration, probability_to_score, sigmoid
from gatekeeper.scoring.features import FeatureExtractor, stack_features
from gatekeeper.scoring.merging import merge_scored_chunks
from gatekeeper.scoring.scorer import Fact, Link, ScoredChunk, Scorer
from gatekeeper.settings import Settings
from gatekeeper.text.entities import Entity, extract_entities
from gatekeeper.text.terms import extract_terms, remove_known_words, strip_markup

_MAX_ORIGINS = 3
_MAX_ENTITIES = 12
_MAX_TARGETS_PER_ENTITY = 5
# A link with a lower prior probability of reaching evidence is not scored.
_MIN_LINK_PRIOR = 0.018
_SENTENCE_PREFIX_CHARS = 80
# The origin sentence is usually needed to interpret the target, so it gets this fraction of the
# target's probability.
_ORIGIN_PROBABILITY_RATIO = 0.7


class _Mention(NamedTuple):
    """An entity in one sentence of an origin chunk."""

    weight: float
    """The sentence's `Fact.weight`, or a lower default if the sentence is not a fact."""
    entity: Entity
    origin: ScoredChunk
    sentence_index: int


def expand_links(
    question: str,
    scored_chunks: Sequence[ScoredChunk],
    retriever: Retriever,
    scorer: Scorer,
    settings: Settings,
) -> list[ScoredChunk]:
    """Find and score second-hop chunks, and merge them into the ranking.

    Args:
        question: The search text.
        scored_chunks: The ranking so far, best first.
        retriever: Finds the chunks that mention an entity.
        scorer: Scores each target given its origin.
        settings: Supplies the `links` and `facts` limits.

    Returns:
        The merged ranking, best first. A link also boosts the sentence that it starts from.
    """
    links = select_links(list(find_links(question, scored_chunks, retriever)), settings.links)
    targets = []
    origins: dict[tuple[tuple[str, int], int], ScoredChunk] = {}
    for link, target in zip(links, scorer.score_links(question, links), strict=True):
        targets.append(replace(target, via=link.entity))
        score = probability_to_score(target.probability * _ORIGIN_PROBABILITY_RATIO)
        sentence_key = link.origin.chunk.key, link.origin_sentence_index
        if sentence_key not in origins or origins[sentence_key].score < score:
            fact = Fact(link.origin_sentence_index, 1)
            origins[sentence_key] = ScoredChunk(link.origin.chunk, score, (fact,), target.judge)
    return merge_scored_chunks(
        [*scored_chunks, *targets, *origins.values()], max_facts=settings.facts
    )


def find_links(
    question: str, scored_chunks: Sequence[ScoredChunk], retriever: Retriever
) -> Iterator[Link]:
    """Find candidate links from the entities in the top chunks.

    Args:
        question: The search text.
        scored_chunks: The ranking so far, best first.
        retriever: Finds the chunks that mention an entity.

    Yields:
        Each link with the features from which `select_links` computes its prior.
    """
    extractor = FeatureExtractor(question, [scored.chunk for scored in scored_chunks])
    probabilities = {scored.chunk.key: scored.probability for scored in scored_chunks}
    mentions = _extract_mentions(scored_chunks[:_MAX_ORIGINS], extractor.query_terms)
    for weight, entity, origin, sentence_index in mentions:
        fact_terms = origin.chunk.fact_terms[sentence_index]
        unmatched_terms = extractor.query_terms - fact_terms
        if entity.kind == "reference":  # "Section 4.2" refers to the origin's document only.
            targets, match_count = retriever.match_phrases(
                [entity.terms], 10 * _MAX_TARGETS_PER_ENTITY, sorted(origin.chunk.title_terms)
            )
            targets = [target for target in targets if target.source == origin.chunk.source]
        else:
            targets, match_count = retriever.match_phrases(
                [entity.terms], _MAX_TARGETS_PER_ENTITY, sorted(unmatched_terms)
            )
        origin_features = {
            "origin": math.log(origin.probability),
            "fact": math.log(weight),
            "uncovered by fact": extractor.compute_coverage(unmatched_terms),
            "uncovered by chunk": 1 - extractor.compute_coverage(origin.chunk.terms),
            "unmatched terms": math.log1p(len(unmatched_terms)),
        }
        subquery = f"{entity.text} {remove_known_words(question, fact_terms)}"
        for rank, target in enumerate(targets):
            if target.key != origin.chunk.key:
                features = {
                    **origin_features,
                    **_build_target_features(target, entity, unmatched_terms, extractor),
                    "match count": math.log(match_count),
                    "rank": math.log1p(rank),
                    "direct probability": math.log(probabilities.get(target.key, 0) + 1e-3),
                }
                yield Link(target, entity.text, origin, sentence_index, subquery, features)


def select_links(links: Sequence[Link], limit: int) -> list[Link]:
    """Return up to `limit` of `links` to score, by descending prior, with one per target chunk.

    The log-odds of the prior is added to the features of each returned link.
    """
    if not links:
        return []
    features = stack_features([link.features for link in links])
    priors = load_calibration().compute_log_odds("link prior", features).tolist()
    best_by_target: dict[tuple[str, int], Link] = {}
    for log_odds, link in sorted(zip(priors, links, strict=True), key=lambda pair: -pair[0]):
        if sigmoid(log_odds) >= _MIN_LINK_PRIOR:
            best_by_target.setdefault(
                link.chunk.key, replace(link, features=link.features | {"link prior": log_odds})
            )
    return list(best_by_target.values())[:limit]


def _extract_mentions(origins: Sequence[ScoredChunk], query_terms: Set[str]) -> list[_Mention]:
    """Return the highest-weighted mention of each entity that the query does not contain."""
    mentions = [
        # A sentence that is not a fact gets half the weight of the weakest fact.
        _Mention(max(weights.get(index, 0), min(weights.values()) / 2, 1e-3), entity, origin, index)
        for origin in origins
        if (weights := {fact.sentence_index: fact.weight for fact in origin.facts})
        for index in range(len(origin.chunk.sentences))
        for entity in extract_entities(
            strip_markup(origin.chunk.get_sentence_text(index)), query_terms
        )
    ]
    mentions.sort(key=lambda mention: -mention.weight * mention.origin.probability)
    best_by_entity: dict[tuple[str, ...], _Mention] = {}
    for mention in mentions:
        best_by_entity.setdefault(mention.entity.terms, mention)
    return list(best_by_entity.values())[:_MAX_ENTITIES]


def _build_target_features(
    target: Chunk, entity: Entity, unmatched_terms: Set[str], extractor: FeatureExtractor
) -> dict[str, float]:
    """Measure whether `target` is about `entity` and contains the query's `unmatched_terms`."""
    entity_terms = set(entity.terms)
    mention_indexes = [
        index for index, terms in enumerate(target.fact_terms) if entity_terms <= terms
    ]
    max_matched_count = max(
        (len(target.fact_terms[index] & unmatched_terms) for index in mention_indexes), default=0
    )
    prefixes = (
        extract_terms(target.get_sentence_text(index)[:_SENTENCE_PREFIX_CHARS])
        for index in mention_indexes
    )
    # A numbered clause starts with its number, optionally preceded by a word such as "Section".
    is_definition = entity.kind == "reference" and any(
        entity.terms[-1] in prefix_terms[:2] for prefix_terms in prefixes
    )
    title_similarity = max(
        len(entity_terms & title_terms) / len(entity_terms | title_terms)
        for title_terms in (target.title_terms, set(extract_terms("".join(target.headings[-1:]))))
    )
    return {
        "title match": max(title_similarity, is_definition),
        "is document start": target.position == 0 or is_definition,
        "unmatched coverage": extractor.compute_coverage(target.terms & unmatched_terms),
        "fact unmatched coverage": max_matched_count / (len(unmatched_terms) + 1),
    }
