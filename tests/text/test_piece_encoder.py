"""The Python encoder gives tiktoken's token IDs."""

from random import Random

import pytest

from gatekeeper.text import piece_encoder, tokens

FRAGMENTS = [
    *"aAeéÉяЯß語のกा0١½_-/.'\"😀\u0301\u200d\u017f \t\r\n",
    *"\0\x0b\x1c\x1f\x85\xa0\u180e\u2028\u3000\ufeff",
    *("'s", "'LL", "the", " Router", "HTTPServer", "12345", "aaaaaaa", "====", "<|endoftext|>"),
]


@pytest.fixture
def encoder() -> piece_encoder.PieceEncoder:
    return tokens.load_piece_encoder.__wrapped__()


def test_encode_text_on_random_text_matches_tiktoken(
    encoder: piece_encoder.PieceEncoder, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(piece_encoder, "_MAX_CPU_SECONDS", float("inf"))
    rng = Random(0)
    for _ in range(5000):
        text = "".join(rng.choices(FRAGMENTS, k=rng.randrange(25)))
        assert encoder.encode_text(text) == tokens.load_encoding().encode_ordinary(text), text


def test_encode_text_on_long_piece_surrogate_or_exhausted_time_returns_none(
    encoder: piece_encoder.PieceEncoder, monkeypatch: pytest.MonkeyPatch
) -> None:
    assert encoder.encode_text("a" * 20_000) is None
    assert encoder.encode_text("a\ud800") is None
    assert encoder.encode_text("a")
    monkeypatch.setattr(piece_encoder, "_MAX_CPU_SECONDS", -1)
    assert encoder.encode_text("a") is None


def test_find_id_for_every_token_returns_its_id() -> None:
    vocabulary, encoding = (
        piece_encoder._Vocabulary(tokens._read_vocabulary()),
        tokens.load_encoding(),
    )
    token_ids = list(range(encoding.n_vocab))
    assert list(map(vocabulary.find_id, encoding.decode_tokens_bytes(token_ids))) == token_ids
