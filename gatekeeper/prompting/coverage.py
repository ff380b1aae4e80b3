"""Warnings about gaps in the evidence, which both the user and the answer model receive."""

import re
from collections.abc import Mapping, Sequence, Set

from gatekeeper.scoring.answerability import find_missing_entities
from gatekeeper.scoring.scorer import ScoredChunk
from gatekeeper.scoring.selection_types import ListMatches

_MAX_REPORTED_ENTITIES = 5
# The prompt is reported as partial if it is expected to omit this share of the needed sentences.
_MIN_OMITTED_SHARE = 0.25


def build_coverage_warning(
    matches: ListMatches,
    shown_sentences: Mapping[tuple[str, int], Set[int]],
    omitted_share: float,
) -> str:
    """Describe the evidence that the prompt omits although the answer probably needs it.

    Args:
        matches: The lines that match a list question.
        shown_sentences: The indexes of the sentences in the prompt, by `Chunk.key`.
        omitted_share: The expected share of the needed sentences that the prompt omits.

    Returns:
        The warning, or an empty string.
    """
    is_shown = [
        fact.sentence_index in shown_sentences.get(scored.chunk.key, ())
        for scored in matches.chunks
        for fact in scored.facts
    ]
    line_count = len(is_shown) + matches.omitted_line_count
    if sum(is_shown) < line_count:
        # The chunks beyond the search limit have the keywords, but may have no matching line.
        total = f"at least {line_count}" if matches.omitted_chunk_count else line_count
        return f"Coverage is partial: {sum(is_shown)} of {total} matching lines are shown."
    if matches.omitted_chunk_count:
        return f"Coverage may be partial: the search stopped after {line_count} matching lines."
    if matches.is_negated:
        return "Coverage may be partial: a search cannot find everything that does not match."
    if omitted_share >= _MIN_OMITTED_SHARE:
        return "Coverage is partial: text that the answer may need was left out."
    return ""


def build_missing_entity_warning(
    question: str, scored_chunks: Sequence[ScoredChunk], evidence: str
) -> str:
    """Return a warning that lists the entities of `question` that occur nowhere, or "".

    Besides `scored_chunks`, it searches the `evidence` text, whose labels may name a directory.
    """
    missing = [
        name
        for name in find_missing_entities(question, scored_chunks)
        if not re.search(rf"(?<![^ /]){re.escape(name)}/", evidence)
    ]
    if missing and any(map(str.isdigit, evidence)):
        missing = _remove_matched_dates(missing, question, evidence)
    names = ", ".join(missing[:_MAX_REPORTED_ENTITIES])
    return names and f"No passage mentions {names}, so the evidence may be about something else."


def _remove_matched_dates(names: list[str], question: str, evidence: str) -> list[str]:
    """Drop the `names` that are part of a date which `evidence` has in another notation."""
    from gatekeeper.text.time_ranges import find_time_ranges
    from gatekeeper.text.timestamps import find_timestamp_matches

    for day_first in (False, True):
        for time_range in find_time_ranges(question, day_first):
            matches = find_timestamp_matches(evidence, day_first)
            if any(time_range.contains(match.timestamp) for match in matches):
                return [name for name in names if name in time_range.remainder]
    return names
