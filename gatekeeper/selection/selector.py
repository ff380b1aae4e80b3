"""Select chunks by score threshold, rank and novelty."""

from collections.abc import Sequence
from dataclasses import replace

from gatekeeper.results import ComputedValue
from gatekeeper.scoring.scorer import Fact, ScoredChunk
from gatekeeper.scoring.selection_types import (
    ListMatches,
    Rejection,
    SelectionResult,
    TemporalEvidence,
)
from gatekeeper.selection.deduplication import FactKey, build_fact_key

# A fact is dropped if its probability of being the evidence, or its weight relative to the
# chunk's best fact, is below these values.
_MIN_FACT_PROBABILITY = 0.0025
_MIN_RELATIVE_FACT_WEIGHT = 0.02
# A chunk is a duplicate if its new facts total less than this fraction of its best fact's weight.
_MIN_NEW_WEIGHT_RATIO = 0.2


def select_chunks(
    scored_chunks: Sequence[ScoredChunk], *, threshold: float, max_chunks: int
) -> SelectionResult:
    """Select up to `max_chunks` chunks with `score >= threshold` and a non-duplicate fact.

    Args:
        scored_chunks: The ranking, best first.
        threshold: The minimum score.
        max_chunks: The maximum number of selected chunks.

    Returns:
        The selected chunks without their weak and duplicate facts, and a reason for each rejection.
    """
    fact_keys: set[FactKey] = set()
    selected: list[ScoredChunk] = []
    rejections = {}
    for scored in scored_chunks:
        key = scored.chunk.key
        if scored.score < threshold:
            rejections[key] = Rejection.LOW_SCORE
        elif not scored.facts:
            rejections[key] = Rejection.NO_FACTS
        elif (deduplicated := _remove_duplicate_facts(scored, fact_keys)) is None:
            rejections[key] = Rejection.DUPLICATE
        elif len(selected) == max_chunks:
            rejections[key] = Rejection.LOW_RANK
        else:
            selected.append(deduplicated)
            for fact in deduplicated.facts:
                fact_keys.add(build_fact_key(scored.chunk, fact.sentence_index))
    return SelectionResult(selected, rejections)


def select_top_chunks(
    scored_chunks: Sequence[ScoredChunk], *, threshold: float, max_chunks: int, keep_best: bool
) -> SelectionResult:
    """Select the first `max_chunks` chunks with `score >= threshold`, with all their facts.

    Args:
        scored_chunks: The ranking, best first.
        threshold: The minimum score.
        max_chunks: The maximum rank. A chunk without facts is rejected, but not replaced.
        keep_best: Select the best chunk even if it has no facts, since the prompt shows it whole.

    Returns:
        The selected chunks, and a reason for each rejection.
    """
    selection = SelectionResult([], {})
    for rank, scored in enumerate(scored_chunks):
        key = scored.chunk.key
        if scored.score < threshold:
            selection.rejections[key] = Rejection.LOW_SCORE
        elif rank >= max_chunks:
            selection.rejections[key] = Rejection.LOW_RANK
        elif scored.facts or (keep_best and rank == 0):
            selection.selected.append(scored)
        else:
            selection.rejections[key] = Rejection.NO_FACTS
    return selection


def remove_computed_chunks(selection: SelectionResult, computed: ComputedValue) -> SelectionResult:
    """Reject the chunks that `computed` was derived from, whose rows may not meet its condition."""
    reasons = {
        scored.chunk.key: Rejection.COMPUTED
        for scored in selection.selected
        if scored.chunk.source == computed.source
        and (
            not computed.source_header
            or any(line.lead.startswith(computed.source_header) for line in scored.chunk.sentences)
        )
    }
    selected = [scored for scored in selection.selected if scored.chunk.key not in reasons]
    return SelectionResult(selected, selection.rejections | reasons)


def add_list_matches(
    selection: SelectionResult, matches: ListMatches, *, threshold: float
) -> SelectionResult:
    """Add the matching lines of a list to a selection, regardless of the chunk and fact limits.

    Args:
        selection: The result of `select_chunks`.
        matches: The matching lines.
        threshold: The score given to the chunks that are added.

    Returns:
        A new selection. Added lines follow a chunk's facts, and added chunks follow all others.
    """
    matches_by_key = {match.chunk.key: match for match in matches.chunks}
    selected = [
        replace(scored, facts=scored.facts + match.facts)
        if (match := matches_by_key.pop(scored.chunk.key, None))
        else scored
        for scored in selection.selected
    ]
    selected += [replace(match, score=threshold) for match in matches_by_key.values()]
    return selection._replace(selected=selected)


def promote_temporal_matches(
    selection: SelectionResult, temporal: TemporalEvidence
) -> SelectionResult:
    """Put the matches of `temporal` before the selected chunks, and reject those they replace."""
    matched_keys = {match.chunk.key for match in temporal.matches.chunks}
    reasons = {
        scored.chunk.key: Rejection.OUT_OF_RANGE
        for scored in selection.selected
        if scored.chunk.key in temporal.replaced_keys and scored.chunk.key not in matched_keys
    }
    excluded_keys = matched_keys | reasons.keys()
    others = [scored for scored in selection.selected if scored.chunk.key not in excluded_keys]
    return SelectionResult([*temporal.matches.chunks, *others], selection.rejections | reasons)


def apply_planned_selection(
    selection: SelectionResult, planned_chunks: list[ScoredChunk]
) -> SelectionResult:
    """Select `planned_chunks`. Only a plan of differing lines omits chunks of `selection`."""
    reasons = {scored.chunk.key: Rejection.UNCHANGED for scored in selection.selected}
    return SelectionResult(planned_chunks, selection.rejections | reasons)


def select_passage_facts(
    scored_chunks: Sequence[ScoredChunk], *, threshold: float, max_facts: int
) -> list[str]:
    """Select the facts that `rerank` reports for one passage.

    Args:
        scored_chunks: The chunks of the passage, best first.
        threshold: The minimum score of a chunk that contributes facts.
        max_facts: The maximum number of facts.

    Returns:
        The distinct sentences, most probable first.
    """
    # Iterating in reverse gives a repeated sentence the probability from its best chunk.
    probabilities = {
        scored.chunk.get_sentence_text(fact.sentence_index): scored.probability * fact.weight
        for scored in reversed(scored_chunks)
        if scored.score >= threshold
        for fact in _select_likely_facts(scored)
    }
    return sorted(probabilities, key=lambda text: -probabilities[text])[:max_facts]


def _select_likely_facts(scored: ScoredChunk) -> list[Fact]:
    """Return the best fact, and the other facts that are probable enough for their token cost."""
    if not scored.facts:
        return []
    # A heading is redundant as a fact, because the passage's caption includes it.
    body_facts = [
        fact for fact in scored.facts if not scored.chunk.sentences[fact.sentence_index].is_heading
    ]
    best_fact, *other_facts = body_facts or scored.facts
    min_weight = max(
        _MIN_FACT_PROBABILITY / scored.probability, _MIN_RELATIVE_FACT_WEIGHT * best_fact.weight
    )
    return [best_fact, *(fact for fact in other_facts if fact.weight >= min_weight)]


def _remove_duplicate_facts(scored: ScoredChunk, fact_keys: set[FactKey]) -> ScoredChunk | None:
    """Return `scored` with only its likely, new facts, or None if too little of it is new."""
    likely_facts = _select_likely_facts(scored)
    new_facts = [
        fact
        for fact in likely_facts
        if build_fact_key(scored.chunk, fact.sentence_index) not in fact_keys
    ]
    if sum(fact.weight for fact in new_facts) < _MIN_NEW_WEIGHT_RATIO * likely_facts[0].weight:
        return None
    return replace(scored, facts=tuple(new_facts))
