"""Quote the text that was omitted before the checkpoint and that the latest question needs."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from gatekeeper.compression.assembly import Draft
from gatekeeper.compression.dialogue import find_ambiguous_turns, is_dialogue
from gatekeeper.compression.json_tree import decode_literal, iter_leaves, parse_json
from gatekeeper.compression.messages import get_message_text
from gatekeeper.compression.prompt import Prompt
from gatekeeper.compression.prose import build_excerpt, select_digest_sentences
from gatekeeper.compression.records import OmittedItem, rank_matching_texts
from gatekeeper.compression.relevance import SegmentScorer, compute_term_coverage
from gatekeeper.compression.result import CLEANED
from gatekeeper.compression.segments import Segment, split_into_segments
from gatekeeper.compression.token_counting import count_tokens
from gatekeeper.compression.turn_recall import TurnSearch
from gatekeeper.scoring.calibration import score_to_probability
from gatekeeper.settings import Settings
from gatekeeper.text.protected_facts import extract_protected_facts
from gatekeeper.text.sentences import find_sentence_spans
from gatekeeper.text.terms import extract_terms

RECALL_HEADING = "[Quoted from earlier in this conversation, for reference]"
RECALL_ACKNOWLEDGEMENT = "Noted."
"""The reply that follows the quotes, since many chat templates reject consecutive user turns."""
_MIN_RELEVANT_LOGIT = -4.0
_CONFIDENT_PROBABILITY = 0.1
_MIN_PROBABILITY = 0.002
# Recalled text is never in the prompt cache, so these quotes may use only a part of the saving.
_SPECULATIVE_QUOTE_FRACTION = 0.05
_ADDITIONAL_QUOTE_FRACTION = 0.15
# A lookup in a dialogue quotes turns until the output is this fraction of the input.
_DIALOGUE_OUTPUT_FRACTION = 0.24
_DIALOGUE_QUOTE_FRACTION = 0.14
_DIALOGUE_LIMIT_MULTIPLIER = 3
_MIN_DIALOGUE_SAVED_TOKENS = 2000
_MIN_LOOKUP_TERMS = 2
_MAX_RECALLED_RECORDS = 5
_MAX_SHORT_QUESTION_TOKENS = 40
_MIN_TOPIC_OVERLAP = 0.25
_TERM_PREFIX_CHARS = 5
_QUESTION_SENTENCE = re.compile(r"(?<![^.!?\n。！？؟])[^.!?\n。！？؟]++[?？؟]")
_HISTORY_REFERENCE = re.compile(
    r"(?i:\b(?:earlier|above|remind|again|(?:i|you|we) (?:said|gave|told|sent|wrote|\w+ed)"
    r"|раньше|ранее|выше|напомни\w*|(?:я|ты|вы|мы) \w+л[аи]?)\b)|之前|刚才|前面|上面|[我你]说"
)


class _Quote(NamedTuple):
    variants: list[str]
    """Alternative texts, longest first. The first that fits is used."""
    is_speculative: bool = False
    """Whether the scorer has low confidence that the quote is relevant."""


def count_recall_tokens(recall_text: str) -> int:
    """Return the tokens that `recall_text` and its acknowledgement add; 0 if it is empty."""
    return count_tokens(recall_text) + count_tokens(RECALL_ACKNOWLEDGEMENT) if recall_text else 0


def build_recall_text(
    prompt: Prompt, draft: Draft, scorer: SegmentScorer, settings: Settings
) -> str:
    """Build the message that quotes the omitted text that is relevant to `prompt.question`.

    Args:
        prompt: A conversation with a checkpoint.
        draft: Its compressed form.
        scorer: Ranks the omitted prose and code.
        settings: Provides `recall_tokens`, the size limit.

    Returns:
        `RECALL_HEADING` and the quotes, best first, or "" if there are none. The text stays the
        same until the next question or checkpoint.
    """
    is_already_planned = prompt.last_user_index < prompt.checkpoint and not prompt.query
    if prompt.last_user_index < 0 or is_already_planned or not prompt.question.strip():
        return ""
    lossy_segments = [
        segment for segment, decision in draft.plan.items() if decision.level > CLEANED
    ]
    lossy_parts = {segment.part for segment in lossy_segments}
    saved_tokens = sum(part.tokens - draft.token_counts[part] for part in lossy_parts)
    max_tokens = min(settings.recall_tokens, saved_tokens)
    used_tokens = count_recall_tokens(RECALL_HEADING)
    if used_tokens >= max_tokens:
        return ""

    segments, records = _collect_omitted_content(lossy_segments, draft, settings)
    is_long_dialogue = saved_tokens >= _MIN_DIALOGUE_SAVED_TOKENS and is_dialogue(lossy_segments)
    if (
        is_long_dialogue
        and segments
        and not records
        and (lookup := _extract_lookup_question(prompt))
    ):
        spare_tokens = _DIALOGUE_OUTPUT_FRACTION * prompt.text_tokens - draft.tokens
        token_limit = min(
            max(max_tokens, spare_tokens),
            _DIALOGUE_LIMIT_MULTIPLIER * max_tokens,
            _DIALOGUE_QUOTE_FRACTION * saved_tokens,
        )
        search = TurnSearch(prompt, lookup)
        return _join_quotes(
            search.quote_turns(set(segments), scorer, int(token_limit) - used_tokens)
        )

    # Replies that are still in the prompt compete too: if one is the answer, nothing is recalled.
    omitted_segments = set(segments)
    segments += [
        segment
        for segment in prompt.editable_segments
        if segment.part.role == "assistant" and segment.part.message_index < prompt.last_user_index
        if not segment.is_structured and segment not in omitted_segments
    ]
    is_agent = any(segment.is_tool_result for segment in lossy_segments)
    if is_agent:
        segments = _filter_agent_replies(prompt, draft, segments)
    is_new_topic = not is_agent and _is_new_topic(prompt)
    if is_new_topic:
        segments = _filter_by_topic(prompt, segments)
    quotes = list(_iter_segment_quotes(prompt, draft, segments, scorer, is_agent=is_agent))
    if is_new_topic:
        quotes = [quote for quote in quotes if not quote.is_speculative]
    quotes[1:1] = _iter_record_quotes(records, prompt)

    selected_texts: list[str] = []
    for variants, is_speculative in quotes:
        if is_speculative:
            fraction = _SPECULATIVE_QUOTE_FRACTION
        else:
            fraction = _ADDITIONAL_QUOTE_FRACTION if selected_texts and not is_agent else 1
        token_limit = min(max_tokens, saved_tokens * fraction)
        for text in variants:
            if used_tokens + (tokens := count_tokens(text) + 1) <= token_limit:
                selected_texts.append(text)
                used_tokens += tokens
                break
    return _join_quotes(selected_texts)


def _join_quotes(texts: list[str]) -> str:
    return "\n".join([RECALL_HEADING, *texts]) if texts else ""


def _extract_lookup_question(prompt: Prompt) -> str:
    """Return the query, or the last turn if it mainly asks about a topic; otherwise "".

    Small talk that ends with "And you?" is no lookup, and must not pay for uncached quotes.
    """
    if prompt.query:
        return prompt.question
    text = get_message_text(prompt.messages[prompt.last_user_index]).strip()
    if count_tokens(text) > 2 * _MAX_SHORT_QUESTION_TOKENS:
        return ""
    question = "".join(_QUESTION_SENTENCE.findall(text))
    if not question and len(list(find_sentence_spans(text))) == 1:
        is_request = text[-1].isalnum() or _HISTORY_REFERENCE.search(text)
        question = text if is_request else ""
    is_main_part = 2 * len(question) >= len(text) or _HISTORY_REFERENCE.search(text)
    return text if is_main_part and len(extract_terms(question)) >= _MIN_LOOKUP_TERMS else ""


def _collect_omitted_content(
    lossy_segments: list[Segment], draft: Draft, settings: Settings
) -> tuple[list[Segment], list[tuple[str, OmittedItem]]]:
    """Return the prose and code segments that lost text, and each omitted record with a label."""
    text_segments = [
        segment
        for segment in lossy_segments
        if not segment.is_structured and draft.rendered_segments[segment].text != segment.text
    ]
    records = []
    for segment in lossy_segments:
        for item in draft.rendered_segments[segment].omitted_items:
            label = " ".join(f"{segment.subject} {item.context}".split())
            if item.is_prose:
                part = segment.part._replace(text=item.text, tokens=count_tokens(item.text))
                field_segments = split_into_segments(part, settings.segment_tokens, label)
                text_segments += [candidate for candidate in field_segments if candidate.terms]
            else:
                records.append((f"{segment.part.ref}, {label}:", item))
    return text_segments, records


def _filter_agent_replies(prompt: Prompt, draft: Draft, segments: list[Segment]) -> list[Segment]:
    """Keep a reply only if it has a term of the question that the compressed history lacks.

    An agent's old replies mostly ask for confirmation, and "yes, go ahead" matches all of them.
    """
    history = "\n".join(
        text for part, text in draft.texts.items() if part.message_index < prompt.last_user_index
    )
    new_terms = set(extract_terms(prompt.question)).difference(extract_terms(history))
    return [
        segment
        for segment in segments
        if segment.part.role != "assistant" or new_terms & segment.terms
    ]


def _is_new_topic(prompt: Prompt) -> bool:
    """Return whether the last turn has its own material or a new name, so may need no history."""
    question = prompt.question
    if prompt.query or _HISTORY_REFERENCE.search(question):
        return False
    if count_tokens(question) > _MAX_SHORT_QUESTION_TOKENS:
        return "?" not in question and "？" not in question
    earlier_terms = set[str]().union(
        *(
            segment.terms
            for segment in prompt.segments
            if segment.part.message_index < prompt.last_user_index
        )
    )
    names = (fact for fact in extract_protected_facts(question) if fact[0].isupper())
    return not earlier_terms.issuperset(extract_terms(" ".join(names)))


def _filter_by_topic(prompt: Prompt, segments: list[Segment]) -> list[Segment]:
    """Keep the `segments` that share the question's terms, ignoring the user's frequent terms."""
    user_segments = (segment for segment in prompt.editable_segments if segment.part.role == "user")
    frequencies = Counter(term for segment in user_segments for term in segment.terms)
    frequent_count = max(2, len(prompt.request_end_indexes) // 20)
    topic_terms = {
        term for term in extract_terms(prompt.question) if frequencies[term] < frequent_count
    }
    min_overlap = _MIN_TOPIC_OVERLAP * len(topic_terms)
    return [
        segment
        for segment in segments
        if topic_terms and len(topic_terms & segment.terms) >= min_overlap
    ]


def _iter_segment_quotes(
    prompt: Prompt, draft: Draft, segments: list[Segment], scorer: SegmentScorer, *, is_agent: bool
) -> Iterator[_Quote]:
    """Yield a quote for each of `segments` that may answer `prompt.question`, best first."""
    question, last_turn = prompt.question, prompt.get_text(prompt.last_user_index)
    is_exempt = is_agent or prompt.query or _HISTORY_REFERENCE.search(last_turn)
    ambiguous_turns = set() if is_exempt else find_ambiguous_turns(last_turn, segments)
    coverage = compute_term_coverage(question, segments)
    ranked_segments = sorted(segments, key=lambda segment: -coverage[segment])
    scores = scorer.search_segments(question, ranked_segments)
    if not scores:
        for segment in ranked_segments[:2]:
            if coverage[segment]:
                yield _Quote([_format_quote(segment, segment.text)])
    has_confident_match = False
    for rank, segment in enumerate(sorted(scores, key=lambda segment: -scores[segment].score)):
        if segment in ambiguous_turns:
            return
        score, logit, sentence_weights = scores[segment]
        probability = score_to_probability(score)
        if probability < _MIN_PROBABILITY and (rank > 2 or has_confident_match):
            return
        is_relevant = logit is None or logit >= _MIN_RELEVANT_LOGIT or coverage[segment] >= 0.5
        is_speculative = not is_relevant or probability < _CONFIDENT_PROBABILITY
        if has_confident_match and not is_relevant:
            continue
        if (
            is_speculative
            and is_agent
            and not (segment.is_tool_result and _shares_term_prefix(question, segment))
        ):
            continue
        has_confident_match |= logit is not None and logit > 0
        texts = [segment.text]
        if segment.kind == "prose":
            sentence_indexes = select_digest_sentences(segment.chunk, sentence_weights, 0)
            texts.append(build_excerpt(segment.chunk, sentence_indexes)[0])
        rendered = draft.rendered_segments.get(segment)
        kept_text = "" if rendered is None else rendered.text
        variants = [_format_quote(segment, text) for text in texts if text not in kept_text]
        yield _Quote(variants, is_speculative)


def _shares_term_prefix(question: str, segment: Segment) -> bool:
    """Return whether a term of each has the same prefix, like "allergy" and "allergic"."""
    prefixes = {
        term[:_TERM_PREFIX_CHARS]
        for term in extract_terms(question)
        if len(term) >= _TERM_PREFIX_CHARS
    }
    return any(term[:_TERM_PREFIX_CHARS] in prefixes for term in segment.terms)


def _format_quote(segment: Segment, text: str) -> str:
    subject = f' on "{segment.subject}"' if segment.subject else ""
    separator = "\n" if segment.kind == "code" else " "
    return f"{segment.part.ref}, {segment.part.role}{subject}:{separator}{text.rstrip()}"


def _iter_record_quotes(records: list[tuple[str, OmittedItem]], prompt: Prompt) -> Iterator[_Quote]:
    """Yield the omitted `records` that match a user turn since the checkpoint, grouped by label.

    Earlier turns count because a bare "yes" confirms what the user named before it.
    """
    recent_messages = prompt.messages[prompt.checkpoint : prompt.last_user_index]
    user_texts = [
        get_message_text(message) for message in recent_messages if message["role"] == "user"
    ]
    query_terms = frozenset(extract_terms("\n".join([prompt.question, *user_texts])))
    record_texts = [f"{item.field_names} {_join_record_values(item.text)}" for _, item in records]
    indexes = rank_matching_texts(record_texts, query_terms.__contains__)[:_MAX_RECALLED_RECORDS]
    for label, group in groupby(sorted(indexes), lambda index: records[index][0]):
        lines = [records[index][1].text for index in group]
        yield _Quote(["\n".join([label, *lines[:count]]) for count in range(len(lines), 0, -1)])


def _join_record_values(record: str) -> str:
    """Return `record` without its JSON keys, which are common words that match any question."""
    tree = parse_json(record)
    if tree is None:
        return record
    return " ".join(decode_literal(value) for _, value in iter_leaves(tree))
