"""Tests for token counting."""

import bpe_openai
import pytest

from gatekeeper.text.tokens import count_tokens


@pytest.mark.parametrize(
    "text", ["It's 19.90 €!\n\n  x", "Порт закрыт.", "链路正常。", "a b " * 9000]
)
def test_count_tokens_matches_reference_implementation(text):
    assert count_tokens(text) == len(bpe_openai.get_encoding("o200k_base").encode(text))


def test_count_tokens_accepts_special_tokens_and_long_input():
    assert count_tokens("<|endoftext|>") > 1
    assert count_tokens("x" * 2_000_000) > 100_000
