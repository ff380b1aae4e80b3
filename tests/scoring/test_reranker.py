"""A reranker object replaces the cross-encoders, whatever the scale of its scores."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from gatekeeper import Gatekeeper, Settings, compress, gate, rerank
from gatekeeper.errors import InputError, ModelError
from gatekeeper.scoring.calibration import load_calibration, sigmoid
from gatekeeper.scoring.logit_scale import LogitScale, build_probe

from support.rerankers import FACT, PASSAGES, QUESTION, RecordingReranker, compute_logit

SCALES = {
    "logits": float,
    "probabilities": sigmoid,
    "percentages": lambda logit: 100 * sigmoid(logit),
    "cosines": lambda logit: np.float32(0.8 + logit / 100),
}
PROBE_CALL_COUNT = len(build_probe())


def test_probe_logits_match_english_cross_encoder():
    logits = [compute_logit(query, text) for query, texts in build_probe() for text in texts]
    assert logits == pytest.approx(load_calibration().probe_logits, abs=1)


@pytest.mark.parametrize("scale", SCALES)
def test_rerank_any_scale_passes_only_relevant_passage_with_its_fact(scale):
    best, *others = rerank(QUESTION, PASSAGES, reranker=RecordingReranker(SCALES[scale]))
    assert (best.index, best.score > 0.9) == (1, True)
    assert FACT in best.facts
    assert all(ranked.score < Settings.threshold for ranked in others)


@pytest.mark.parametrize("scale", SCALES)
def test_context_any_scale_answers_flags_and_abstains(example_index, scale):
    keeper = Gatekeeper(example_index, reranker=RecordingReranker(SCALES[scale], scale))
    expected = Gatekeeper(example_index).context("Which firmware fixes BGP flaps?")
    context = keeper.context("Which firmware fixes BGP flaps?")
    assert context.passages[0].facts[0] == expected.passages[0].facts[0]
    assert context.candidates[0].judge == f"reranker {scale}"
    assert not context.low_confidence
    assert keeper.context("What is the warranty period?").low_confidence
    assert keeper.context("How do penguins raise their chicks?").passages == []


def test_rerank_sentence_without_question_terms_is_first_fact():
    passage = "Deliveries use the north gate. Paris is on the Seine. Invoices are due in May."
    [ranked] = rerank(
        "Which river flows through the French capital?",
        [passage],
        reranker=RecordingReranker(sigmoid),
        settings=Settings(facts=1, threshold=0),
    )
    assert ranked.facts == ["Paris is on the Seine."]


def test_context_cache_separates_rerankers_with_one_name(example_index):
    for reranker in (RecordingReranker(name="same"), RecordingReranker(name="same")):
        Gatekeeper(example_index, reranker=reranker).context("Which firmware fixes BGP flaps?")
        assert "BGP" in reranker.calls[-1][0]


def test_gate_repeated_object_is_calibrated_once():
    reranker = RecordingReranker()
    gate(QUESTION, PASSAGES, reranker=reranker)
    gate(QUESTION, PASSAGES, budget=100, reranker=reranker)
    assert sum(query != QUESTION for query, _ in reranker.calls) == PROBE_CALL_COUNT


def test_gate_stored_calibration_is_reused_until_scores_change(tmp_path):
    settings = Settings(cache_dir=str(tmp_path))
    probe_call_counts = []
    for transform in (sigmoid, sigmoid, float):
        reranker = RecordingReranker(transform, name="stored")
        assert FACT in gate(QUESTION, PASSAGES, reranker=reranker, settings=settings).text
        probe_call_counts.append(sum(query != QUESTION for query, _ in reranker.calls))
    assert probe_call_counts == [PROBE_CALL_COUNT, 1, PROBE_CALL_COUNT]


def test_gate_unknown_cross_encoder_is_calibrated(monkeypatch):
    """The reference logits are lowered, so a calibrated model finds nothing relevant."""
    monkeypatch.setattr(load_calibration(), "head_weights", {})
    monkeypatch.setattr(load_calibration(), "state_weights", {})
    shifted_logits = [logit - 30 for logit in load_calibration().probe_logits]
    monkeypatch.setattr(load_calibration(), "probe_logits", shifted_logits)
    monkeypatch.setattr("gatekeeper.scoring.logit_scale._scales", {})
    context = gate(QUESTION, PASSAGES)
    assert context.low_confidence or not context.passages


@pytest.mark.parametrize("mask", [True, False])
def test_gate_credentials_reach_reranker_only_without_mask(mask):
    reranker = RecordingReranker()
    passages = ["The warehouse portal is at the north gate. The password is Zx81-q7Lm2."]
    gate("How do I open the portal?", passages, reranker=reranker, settings=Settings(mask=mask))
    assert ("Zx81-q7Lm2" in str(reranker.calls)) is not mask


@pytest.mark.parametrize("dry_run", [False, True])
def test_compress_calls_reranker_except_in_dry_run(dry_run):
    reranker = RecordingReranker(sigmoid)
    text = "\n\n".join(f"Site {index}. {passage * 3}" for index, passage in enumerate(PASSAGES * 2))
    settings = Settings(compress_floor=0, segment_tokens=60)
    result = compress(text, QUESTION, dry_run=dry_run, reranker=reranker, settings=settings)
    assert FACT in result.text
    assert any(query == QUESTION for query, _ in reranker.calls) is not dry_run


@pytest.mark.parametrize(
    ("score_texts", "message"),
    [
        (lambda query, texts: [0.5], r"returned 1 scores for \d+ texts"),
        (lambda query, texts: [math.nan] * len(texts), "score nan for the text at index 0"),
        (lambda query, texts: np.full(len(texts), np.inf), "score inf for"),
        (lambda query, texts: ["high"] * len(texts), "score 'high' for"),
        (lambda query, texts: np.ones((len(texts), 2)), r"score \[1.0, 1.0\] for"),
        (lambda query, texts: None, "returned None, but must return a list"),
        (RecordingReranker(lambda logit: -logit).score_texts, "negate a distance"),
    ],
)
def test_gate_invalid_scores_raise_error_naming_value(score_texts, message):
    with pytest.raises(ModelError, match=message):
        gate(QUESTION, PASSAGES, reranker=SimpleNamespace(score_texts=score_texts))


def test_rerank_constant_probe_scores_warn_and_keep_ranking(caplog):
    reranker = SimpleNamespace(score_texts=lambda _, texts: ["soup" in text for text in texts])
    assert rerank("What is there to eat?", PASSAGES[::-1], reranker=reranker)[0].index == 2
    assert "calibration texts the score 0" in caplog.text


def test_gate_object_without_method_raises_input_error():
    with pytest.raises(InputError, match=r"reranker is a str.*score_texts"):
        gate(QUESTION, PASSAGES, reranker="bge-reranker")


def test_logit_scale_scores_outside_probe_range_keep_their_order():
    logits = LogitScale([0.0, 1.0], [-10.0, 10.0]).convert_scores([-50, -1, 0, 0.5, 1, 2, 50])
    assert logits == sorted(set(logits))
    assert max(map(abs, logits)) < 12
