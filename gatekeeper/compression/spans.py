"""Split a conversation into spans that are compressed independently of all later messages.

Anthropic rejects a thinking block if anything before it differs from the request that produced it.
A span therefore ends before each message with a thinking block. That request ended at the same
index, so compressing the span again reproduces it, with no stored state and in linear time.

A span also ends before a compaction, since later text must not refer to what that replaced.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple, get_args

from numpy.typing import ArrayLike

from gatekeeper.compression.conversation import Conversation
from gatekeeper.compression.hints import Scores, compute_similarities
from gatekeeper.compression.messages import (
    ConvertedMessage,
    count_message_text_tokens,
    find_last_index,
    get_message_text,
)
from gatekeeper.errors import InputError
from gatekeeper.scoring.reranker import Reranker
from gatekeeper.settings import Settings

PrefixMismatchBehavior = Literal["error", "drop_block"]


class Span(NamedTuple):
    """Consecutive messages, or a string, with the `compress` arguments that apply to them."""

    messages: Sequence[Any] | str
    query: str | None
    budget: int | None
    scores: Scores | None
    embeddings: ArrayLike | None
    settings: Settings
    reranker: Reranker | None


def get_prefix_mismatch_behavior(request: Mapping[str, Any]) -> PrefixMismatchBehavior | None:
    """Return the behavior that an Anthropic `request` selects; None if it enables no thinking."""
    match request.get("thinking"):
        case {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}:
            return "drop_block"
        case {"type": thinking_type} if thinking_type != "disabled":
            return "error"
    return None


def is_prefix_bound(conversation: Conversation | None, behavior: object) -> bool:
    """Return whether `conversation` must be compressed append-only for its thinking blocks.

    Raises:
        InputError: `behavior` is not a valid `prefix_mismatch_behavior`.
    """
    if behavior not in (None, *get_args(PrefixMismatchBehavior)):
        raise InputError(f"prefix_mismatch_behavior is {behavior!r}. Use error or drop_block.")
    if conversation is None or behavior == "drop_block":
        return False
    return behavior == "error" or bool(conversation.thinking_indexes)


def iter_spans(
    conversation: Conversation | None, request: Span, behavior: PrefixMismatchBehavior | None
) -> Iterator[Span]:
    """Yield the spans of `conversation`, of which there is at least one.

    Args:
        conversation: The input, or None for a string. Messages with thinking blocks get locked.
        request: The arguments of `compress`.
        behavior: The `prefix_mismatch_behavior` argument.
    """
    if conversation is None:
        yield request
        return
    messages, is_bound = conversation.messages, is_prefix_bound(conversation, behavior)
    similarities = compute_similarities(
        len(conversation.items), request.scores, request.embeddings, "message"
    )
    thinking_indexes = conversation.thinking_indexes if is_bound else set()
    for message in messages:
        if message.item_index in thinking_indexes:
            message.lock_reason = "has a thinking block"
    boundaries = find_boundaries(messages, thinking_indexes | conversation.compaction_indexes)
    token_counts = list(map(count_message_text_tokens, messages))
    first_thinking_index = min(thinking_indexes, default=len(conversation.items))
    budgeted_count = sum(message.item_index < first_thinking_index for message in messages)
    budgeted_tokens = sum(token_counts[:budgeted_count])
    earlier_tokens, earlier_question = 0, ""
    for start, stop in pairwise([0, *boundaries, len(messages)]):
        span_messages, span_tokens = messages[start:stop], sum(token_counts[start:stop])
        query, budget, settings = request.query, request.budget, request.settings
        reranker = request.reranker
        if is_bound and (start >= budgeted_count or behavior == "error"):
            # These can differ between requests. Without `behavior`, the messages before the
            # first thinking block were sent with all of them.
            query, budget, reranker = None, None, None
            settings = replace(settings, reranker_url=None, scorer_url=None, rewriter_url=None)
        elif budget:
            text_budget = budget - sum(conversation.opaque_token_counts[:first_thinking_index])
            budget = max(1, text_budget * span_tokens // max(1, budgeted_tokens))
        if earlier_tokens:
            floor = max(0, settings.compress_floor - earlier_tokens)
            settings = replace(settings, compress_floor=floor)
        question = earlier_question
        if (user_index := find_last_index(span_messages, "user")) >= 0:
            question = get_message_text(span_messages[user_index])
        if start and not query and _starts_with_results(span_messages):
            query = "\n".join(dict.fromkeys([earlier_question, question]))
        scores = {
            index: similarities[message.item_index]
            for index, message in enumerate(span_messages)
            if message.item_index in similarities and not is_bound
        }
        yield Span(span_messages, query, budget, scores or None, None, settings, reranker)
        earlier_tokens, earlier_question = earlier_tokens + span_tokens, question


def find_boundaries(messages: Sequence[ConvertedMessage], item_indexes: set[int]) -> list[int]:
    """Return the index of the first of `messages` at or after each of `item_indexes`."""
    return [
        index
        for index, (previous, message) in enumerate(pairwise(messages), 1)
        if not item_indexes.isdisjoint(range(previous.item_index + 1, message.item_index + 1))
    ]


def _starts_with_results(messages: Sequence[ConvertedMessage]) -> bool:
    """Return whether `messages` has a tool result before its first user message."""
    roles = (message["role"] for message in messages if message["role"] in ("user", "tool"))
    return next(roles, None) == "tool"
