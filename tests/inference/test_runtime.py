"""Tests for the inference of local models."""

import pytest

from gatekeeper import Settings
from gatekeeper.errors import ModelError
from gatekeeper.inference.encoders import CrossEncoder, CrossEncoderInput, Embedder
from gatekeeper.inference.local_model import load_local_model

QUESTION = "How long is the warranty?"
TEXTS = ["The warranty lasts three years.", "Herons nest in colonies.", "Repairs take a week."]
FILLER = ["The hall was painted green in the spring of that year."] * 150


def test_cross_encoder_scores_text_beyond_input_limit():
    encoder = CrossEncoder(Settings.cross_encoder, Settings())
    without_answer, with_answer = encoder.score_pairs(
        [
            CrossEncoderInput(QUESTION, "", FILLER),
            CrossEncoderInput(QUESTION, "", [*FILLER, TEXTS[0]]),
        ]
    )
    assert with_answer.logit > without_answer.logit + 3
    assert with_answer.window_logits[-1] == with_answer.logit


def test_embedder_includes_text_beyond_input_limit():
    filler_text = " ".join(FILLER[:40])
    question, plain, extended = Embedder(Settings.embedder, Settings()).embed_texts(
        [QUESTION, filler_text, f"{filler_text} {TEXTS[0] * 30}"]
    )
    assert question @ extended > question @ plain + 0.1


def test_tokenize_texts_treats_special_tokens_as_text():
    model = load_local_model("cross-encoder", Settings.cross_encoder, Settings())
    assert model.manifest.end_ids[0] not in model.tokenize_texts(["a [SEP] b"])[0]


def test_embedder_with_empty_directory_raises_error(tmp_path):
    with pytest.raises(ModelError, match="Cannot prepare the embedder"):
        Embedder(str(tmp_path), Settings(cache_dir=str(tmp_path / "cache")))
