"""Select the sentences of prose to keep at levels 2 and 3."""

import re
from collections.abc import Collection, Mapping

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.compression.profiles import has_label
from gatekeeper.text.protected_facts import extract_protected_facts

GAP_MARKER = "…"
_CONDITION = re.compile(
    r"(?i:\b(?:if|unless|only|must|cannot|requires?|provided|если|только|нельзя|долж\w+)\b)|如果|必须"
)
_CONCLUSION = re.compile(
    r"(?i:\b(?:therefore|thus|so the|in short|total|итак|поэтому)\b)|因此|所以"
)
_MIN_EVIDENCE_WEIGHT = 0.12


def select_trim_sentences(chunk: Chunk, sentence_weights: Mapping[int, float]) -> set[int]:
    """Select the sentences for level 2: likely evidence, and any with a protected fact or label.

    Args:
        chunk: The prose.
        sentence_weights: The probability that a sentence is the evidence, by index.

    Returns:
        The indexes of at least one sentence.
    """
    selected = _select_evidence(sentence_weights)
    for index in range(len(chunk.sentences)):
        text = chunk.get_sentence_text(index)
        follows_label = index > 0 and chunk.get_sentence_text(index - 1).endswith((":", "："))
        if follows_label or has_label(text) or extract_protected_facts(text):
            selected.add(index)
    return selected or select_digest_sentences(chunk, sentence_weights, 0)


def select_digest_sentences(
    chunk: Chunk, sentence_weights: Mapping[int, float], max_fraction: float
) -> set[int]:
    """Select the sentences for level 3: likely evidence, or else conclusions, facts and conditions.

    Args:
        chunk: The prose.
        sentence_weights: The probability that a sentence is the evidence, by index. If it is
            empty, the sentences are ranked without a question.
        max_fraction: The fraction of `chunk.tokens` to fill when there are no weights.

    Returns:
        The indexes of at least one sentence.
    """
    if sentence_weights:
        return _select_evidence(sentence_weights)

    def score_sentence(index: int) -> float:
        text, sentence = chunk.get_sentence_text(index), chunk.sentences[index]
        cue_score = 2 * bool(_CONCLUSION.search(text)) + bool(_CONDITION.search(text))
        fact_score = min(len(extract_protected_facts(text)), 4) / 2
        return cue_score + (index == 0) + fact_score - 9 * sentence.is_heading

    best_index, *other_indexes = sorted(
        range(len(chunk.sentences)), key=lambda index: -score_sentence(index)
    )
    selected = {best_index}
    remaining_tokens = max_fraction * chunk.tokens - chunk.sentences[best_index].tokens
    for index in other_indexes:
        if chunk.sentences[index].tokens <= remaining_tokens and score_sentence(index) > 0:
            selected.add(index)
            remaining_tokens -= chunk.sentences[index].tokens
    return selected


def build_excerpt(chunk: Chunk, sentence_indexes: Collection[int]) -> tuple[str, int]:
    """Join the `sentence_indexes` of `chunk` with their headings, lead-ins and exception clauses.

    Returns:
        The excerpt, with `GAP_MARKER` where it skips sentences, and the omitted sentence count.
    """
    kept_indexes = {
        index
        for selected_index in sentence_indexes
        for index in chunk.get_range_with_qualifier(selected_index)
    }
    lead_lines = {
        line for index in kept_indexes for line in chunk.sentences[index].lead.split("\n")
    }
    for index, sentence in enumerate(chunk.sentences[: max(kept_indexes)]):
        text = chunk.get_sentence_text(index)
        is_title = index == 0 and chunk.text[sentence.end] in "\r\n" and text[-1] not in ".!?。"
        if sentence.is_heading or is_title or text in lead_lines:
            kept_indexes.add(index)
    fragments: list[str] = []
    for index in sorted(kept_indexes):
        sentence = chunk.sentences[index]
        separator = chunk.text[chunk.sentences[index - 1].end : sentence.start] if index else ""
        if index and index - 1 not in kept_indexes:
            separator = f"{' ' * bool(fragments)}{GAP_MARKER}{separator}"
        fragments += [separator, chunk.get_sentence_text(index)]
    return "".join(fragments), len(chunk.sentences) - len(kept_indexes)


def _select_evidence(sentence_weights: Mapping[int, float]) -> set[int]:
    threshold = min(_MIN_EVIDENCE_WEIGHT, max(sentence_weights.values(), default=0))
    return {index for index, weight in sentence_weights.items() if weight >= threshold}
