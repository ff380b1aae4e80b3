"""The embedded scorer reads few candidates when it is confident, and more when it is not."""

import random

import pytest

from gatekeeper import Document, Settings, gate
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.inference.encoders import Embedder
from gatekeeper.scoring.embedded import PRIOR_ONLY_JUDGE
from gatekeeper.scoring.features import FeatureExtractor
from gatekeeper.scoring.scheduling import FIRST_ROUND_SIZE, ReadScheduler

QUESTION = "How long is the warranty of the Tern router?"
EVIDENCE = "The warranty of the Tern router lasts three years."
PLANTS = ["oak", "fern", "moss", "ivy", "birch", "clover", "reed"]
PLACES = ["valley", "marsh", "orchard", "meadow", "ravine", "dune", "glade"]
FILLER = [f"Some {plant} grows in a {place} each spring." for plant in PLANTS for place in PLACES]


def run_rounds(texts, order, get_logit):
    chunks = [next(iter(chunk_document(Document(f"d{i}", text)))) for i, text in enumerate(texts)]
    scheduler = ReadScheduler(chunks, FeatureExtractor(QUESTION, chunks), order)
    logits, rounds = {}, []
    for indexes in scheduler.iterate_rounds(logits):
        rounds.append(indexes)
        logits.update((index, get_logit(texts[index])) for index in indexes)
    return rounds


def test_iterate_rounds_clear_evidence_stops_after_first_round():
    rounds = run_rounds([EVIDENCE, *FILLER], "ranked", lambda text: 9 if text == EVIDENCE else -11)
    assert [len(indexes) for indexes in rounds] == [FIRST_ROUND_SIZE]


def test_iterate_rounds_low_logits_reads_further_chunks_once_each():
    rounds = run_rounds([*FILLER[:30]], "ranked", lambda _: -8)
    indexes = [index for indexes in rounds for index in indexes]
    assert len(indexes) == len(set(indexes)) > FIRST_ROUND_SIZE


def test_iterate_rounds_order_all_reads_every_chunk():
    [indexes] = run_rounds([EVIDENCE, *FILLER], "all", lambda _: 9)
    assert sorted(indexes) == list(range(50))


@pytest.mark.parametrize("seed", range(3))
def test_gate_shuffled_passages_finds_evidence_without_reading_all(seed):
    context = gate(QUESTION, random.Random(seed).sample([EVIDENCE, *FILLER], 50))
    assert context.passages[0].text == EVIDENCE
    assert sum(item.judge != PRIOR_ONLY_JUDGE for item in context.candidates) < 25


def test_match_tokens_synonym_scores_highest_and_empty_text_scores_zero():
    embedder = Embedder(Settings.embedder, Settings.load())
    texts = ["", *FILLER, "An automobile was purchased.", ""]
    scores = embedder.match_tokens("Who bought the car?", texts)
    assert scores.argmax() == len(texts) - 2
    assert scores[0] == scores[-1] == 0
