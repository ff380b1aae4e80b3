"""Test the parser of message content."""

import pytest

from gatekeeper.history import iter_message_texts

from support.conversations import IMAGE_PART

MIXED_CONTENT = [
    "a",
    IMAGE_PART,
    {"type": "text", "text": "b"},
    {"type": "input_text", "text": "c"},
]


@pytest.mark.parametrize(
    ("content", "require_text_type", "expected"),
    [
        (None, False, []),
        ("a", True, [(None, "a")]),
        (MIXED_CONTENT, False, [(0, "a"), (2, "b"), (3, "c")]),
        (MIXED_CONTENT, True, [(2, "b")]),
    ],
)
def test_iter_message_texts_yields_accepted_parts_with_index(content, require_text_type, expected):
    message = {"role": "user", "content": content}
    assert list(iter_message_texts(message, require_text_type=require_text_type)) == expected
