"""Combine the scores of a chunk that several retrieval passes found."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gatekeeper.scoring.calibration import probability_to_score
from gatekeeper.scoring.scorer import Fact, ScoredChunk


def merge_scored_chunks(
    scored_chunks: Iterable[ScoredChunk], *, max_facts: int
) -> list[ScoredChunk]:
    """Merge the results that refer to the same chunk, and sort by score.

    Args:
        scored_chunks: The results of one or more retrieval passes, in any order.
        max_facts: The maximum number of facts in a merged result.

    Returns:
        One result for each chunk, best first.
    """
    results_by_key: dict[tuple[str, int], list[ScoredChunk]] = {}
    for scored in scored_chunks:
        results_by_key.setdefault(scored.chunk.key, []).append(scored)
    merged = [
        results[0] if len(results) == 1 else _combine_results(results, max_facts)
        for results in results_by_key.values()
    ]
    return sorted(merged, key=lambda scored: -scored.score)


def _combine_results(results: list[ScoredChunk], max_facts: int) -> ScoredChunk:
    """Combine the results for one chunk by noisy-OR, which treats them as independent."""
    irrelevance_probability = 1.0
    sentence_probabilities: defaultdict[int, float] = defaultdict(float)
    for scored in results:
        irrelevance_probability *= 1 - scored.probability
        for fact in scored.facts:
            sentence_probabilities[fact.sentence_index] += scored.probability * fact.weight
    probability = 1 - irrelevance_probability
    sentence_indexes = sorted(
        sentence_probabilities, key=lambda index: -sentence_probabilities[index]
    )
    mixture = np.sum([scored.probability * scored.get_sentence_weights() for scored in results], 0)
    return replace(
        max(results, key=lambda scored: (bool(scored.facts), scored.score)),
        score=probability_to_score(probability),
        facts=tuple(
            Fact(index, min(1, sentence_probabilities[index] / probability))
            for index in sentence_indexes[:max_facts]
        ),
        sentence_weights=tuple((mixture / mixture.sum()).tolist()),
        logit=max((scored.logit for scored in results if scored.logit is not None), default=None),
        fallback_error=next(
            (scored.fallback_error for scored in results if scored.fallback_error), ""
        ),
        is_read=any(scored.is_read for scored in results),
        prompt_tokens=sum(scored.prompt_tokens for scored in results),
        output_tokens=sum(scored.output_tokens for scored in results),
        written_fact_count=sum(scored.written_fact_count for scored in results),
        unsupported_fact_count=sum(scored.unsupported_fact_count for scored in results),
        masked_secrets=frozenset().union(*(scored.masked_secrets for scored in results)),
    )
