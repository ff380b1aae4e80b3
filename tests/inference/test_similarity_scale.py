"""Converting another embedder's cosines to the default scale."""

from dataclasses import astuple

import pytest

from gatekeeper import Document, Gatekeeper, Settings
from gatekeeper.inference.encoders import Embedder
from gatekeeper.inference.similarity_scale import ENGLISH_SCALE, MULTILINGUAL_SCALE, measure_scale
from gatekeeper.storage.records import DocumentFilter

from support.embedders import LocalModelEmbedder

E5_NAME = "intfloat/e5-small-v2"
DOCUMENTS = [
    Document("dog", "Our beagle sleeps on the sofa all afternoon."),
    Document("invoice", "Invoices are payable within thirty days of delivery."),
    Document("router", "Restart the router after each firmware update."),
]


@pytest.mark.parametrize(
    ("name", "expected"),
    [(Settings.embedder, ENGLISH_SCALE), (Settings.multilingual_embedder, MULTILINGUAL_SCALE)],
)
def test_measure_scale_of_default_embedder_matches_constant(name, expected):
    scale = measure_scale(Embedder(name, Settings()).embed_texts)
    assert astuple(scale)[:3] == pytest.approx(astuple(expected)[:3], abs=0.01)


@pytest.mark.parametrize("is_object", [False, True])
def test_context_with_e5_abstains_only_off_topic(tmp_path, is_object):
    if is_object:
        keeper = Gatekeeper(tmp_path, embedder=LocalModelEmbedder(E5_NAME))
    else:
        keeper = Gatekeeper(tmp_path, settings=Settings(embedder=E5_NAME))
    keeper.add(DOCUMENTS)
    assert not keeper.context("Who painted the Sistine Chapel?").passages
    assert not keeper.context("What is the boiling point of ethanol?").passages
    assert "thirty days" in keeper.context("How soon must a bill be settled?").passages[0].text


def test_dense_search_with_local_e5_compares_rankings_on_one_scale(tmp_path):
    keeper = Gatekeeper(tmp_path, settings=Settings(embedder=E5_NAME))
    keeper.add([*DOCUMENTS, Document("parking", "Парковка для гостей находится за корпусом.")])
    retriever = keeper.create_retriever(DocumentFilter())
    chunks = retriever.find_similar_chunks("Where can visitors leave a car?", 4)
    assert [chunk.source for chunk in chunks] == ["parking"]
