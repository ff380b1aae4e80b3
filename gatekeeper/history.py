"""Parse chat messages into text, and into the turns that a new prompt can include."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gatekeeper.errors import InputError
from gatekeeper.results import EXTRACTIVE_ANSWER_HEADER
from gatekeeper.text.tokens import count_tokens

_ROLES = ("user", "assistant", "system", "developer", "tool", "function")
_MESSAGE_OVERHEAD_TOKENS = 4  # Added to each turn by a chat template.
_LABEL = r"S*\d{1,2}"
_LABELS = rf"(?:[\[【]\^? ?{_LABEL}(?:(?: ?[-–,;，、] ?| and ){_LABEL})* ?[\]】])+"
# Group 1 matches code, in which brackets are not citation labels.
_CITATION = re.compile(
    rf"(```.*?```|`[^`\n]+`)| ?(?<![A-Za-z_\]]){_LABELS}"
    # After a letter, brackets are an array subscript unless they end the sentence.
    rf"|(?!\[0){_LABELS}(?=[.,;!?]?(?:\n|\Z)|\. )",
    re.DOTALL,
)


def recent_turns(history: Sequence[Mapping[str, Any]], max_tokens: int) -> list[dict[str, str]]:
    """Return the latest complete user-assistant exchanges that fit in `max_tokens`.

    Args:
        history: Chat messages, oldest first. Consecutive messages of one role are merged.
        max_tokens: The token limit, including each turn's chat template overhead.

    Returns:
        Messages with alternating roles, from a user turn to an assistant turn, so that a new user
        turn can follow them.

    Raises:
        InputError: `history` is not a list of valid messages.
    """
    turns: list[dict[str, str]] = []
    for role, text in parse_turns(history):
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += f"\n\n{text}"
        elif turns or role == "user":
            turns.append({"role": role, "content": text})
    start = end = len(turns) // 2 * 2
    remaining_tokens = max_tokens
    while start:
        remaining_tokens -= sum(
            count_tokens(turn["content"]) + _MESSAGE_OVERHEAD_TOKENS
            for turn in turns[start - 2 : start]
        )
        if remaining_tokens < 0:
            break
        start -= 2
    return turns[start:end]


def parse_turns(history: object) -> list[tuple[str, str]]:
    """Return the role and text of each non-empty user or assistant message in `history`.

    Citation labels and the header of an extractive answer are removed from assistant messages.

    Raises:
        InputError: `history` is not a list of messages, or a role or content is invalid.
    """
    if isinstance(history, str | bytes) or not isinstance(history, Sequence):
        raise InputError(f"history is a {type(history).__name__}. Pass a list of messages.")
    turns = []
    for index, message in enumerate(history):
        name = f"history[{index}]"
        if not isinstance(message, Mapping):
            raise InputError(
                f"{name} is a {type(message).__name__}. Pass a dict with role and content."
            )
        role = message.get("role")
        if role not in _ROLES:
            raise InputError(f"{name} has the role {role!r}. Use one of {', '.join(_ROLES)}.")
        if role not in ("user", "assistant"):
            continue
        texts = [text for _, text in iter_message_texts(message)]
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f"{name} has content that is not a string, a list of parts or None.")
        # Replace lone surrogates, which cannot be sent to a server.
        text = "\n".join(filter(None, texts)).encode(errors="replace").decode()
        if role == "assistant":
            text = text.removeprefix(EXTRACTIVE_ANSWER_HEADER)
            text = _CITATION.sub(lambda match: match[1] or "", text)
        if text.strip():
            turns.append((role, text.strip()))
    return turns


def iter_message_texts(
    message: Mapping[str, Any], *, require_text_type: bool = False
) -> Iterator[tuple[int | None, Any]]:
    """Yield the texts in a chat message's content.

    Args:
        message: A message whose `content` is a string, a list of content parts, or None.
        require_text_type: Accept only parts with `"type": "text"`. By default, bare strings and
            all parts with a `text` key are accepted.

    Yields:
        The part's index in the content list (None if the content is not a list) and its text.
        The text is not validated: malformed input can yield a value that is not a string.
    """
    content = message.get("content")
    if isinstance(content, str):
        yield None, content
    elif content is not None:
        parts = enumerate(content) if isinstance(content, list | tuple) else [(None, content)]
        for index, part in parts:
            if not isinstance(part, Mapping):
                if not require_text_type:
                    yield index, part
            elif "text" in part and (not require_text_type or part.get("type") == "text"):
                yield index, part["text"]
