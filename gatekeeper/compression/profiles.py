"""Infer a prompt's profile: the type of task, which determines what compression protects."""

import re
from collections import Counter
from collections.abc import Sequence

from gatekeeper.compression.json_tree import parse_json
from gatekeeper.compression.messages import (
    TOOL_ROLES,
    Message,
    extract_tool_calls,
    get_message_text,
)

PROFILES = ("qa", "reasoning", "few-shot", "agent")

_STEP_HEADING = re.compile(
    r"^[#*\s]{0,6}(?:(?:step|шаг) ?\d+|thought\b|第[\d一二三四五六七八九十]+步|步骤)",
    re.IGNORECASE | re.MULTILINE,
)
_REASONING_INSTRUCTION = re.compile(
    r"step[- ]by[- ]step|<think|пошагово|по шагам|逐步|一步一步", re.IGNORECASE
)
_SEQUENCE_MARKER = re.compile(
    r"^(?:\d+[.)] |(?:First|Then|Next|Therefore|Finally|So)\b)", re.MULTILINE
)
_FIELD_LABEL = re.compile(
    r"^[#*\s]{0,6}([^\W\d][^\W\d]{0,14}(?: [^\W\d]{1,12})?) ?\d*\**[:：]", re.MULTILINE
)
_EXAMPLE_HEADING = re.compile(
    r"^[#*<\s]{0,6}(?:example|пример|示例|例子)[ \d]*(?:[:：>*]|$)", re.IGNORECASE | re.MULTILINE
)
_OUTPUT_LABELS = frozenset(
    ["a", "answer", "output", "label", "response", "sentiment", "ответ", "вывод", "答案", "输出"]
)
_CLASS_LABEL = re.compile(r"[\w/-]{1,24}(?: [\w/-]{1,24})?")
_MIN_OCCURRENCES = 3


def infer_profile(messages: Sequence[Message]) -> str:
    """Return the member of `PROFILES` that fits `messages`."""
    if any(message["role"] in TOOL_ROLES or extract_tool_calls(message) for message in messages):
        return "agent"
    text = "\n".join(map(get_message_text, messages))
    label_counts = Counter(label.casefold() for label in _FIELD_LABEL.findall(text))
    example_count = max(
        sum(str(message.get("name")).startswith("example") for message in messages),
        len(_EXAMPLE_HEADING.findall(text)),
        *(label_counts[label] for label in _OUTPUT_LABELS),
    )
    if example_count >= _MIN_OCCURRENCES:
        return "few-shot"
    replies = [
        get_message_text(message).strip() for message in messages if message["role"] == "assistant"
    ]
    if _are_example_outputs(replies):
        return "few-shot"
    prompts = (get_message_text(message) for message in messages if message["role"] != "assistant")
    if len(_STEP_HEADING.findall(text)) >= _MIN_OCCURRENCES or any(
        _REASONING_INSTRUCTION.search(prompt[:500]) for prompt in prompts
    ):
        return "reasoning"
    return "qa"


def is_reasoning_step(text: str) -> bool:
    """Return whether a line of `text` starts like a step: "Step 2", "2." or "Then"."""
    return bool(_STEP_HEADING.search(text) or _SEQUENCE_MARKER.search(text))


def has_label(text: str) -> bool:
    """Return whether a line of `text` starts with a field name, or an example or step heading."""
    return bool(
        _FIELD_LABEL.search(text) or _EXAMPLE_HEADING.search(text) or _STEP_HEADING.search(text)
    )


def _are_example_outputs(replies: Sequence[str]) -> bool:
    """Return whether `replies` are several differing class labels or JSON values."""
    is_structured = all(
        _CLASS_LABEL.fullmatch(reply) or parse_json(reply) is not None for reply in replies
    )
    return is_structured and len(replies) >= _MIN_OCCURRENCES and len(set(replies)) > 1
