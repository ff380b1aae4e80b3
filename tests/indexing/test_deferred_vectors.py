"""Questions on an index whose chunks lack vectors, and the completion of those vectors."""

import time

import numpy as np
import pytest

from gatekeeper import Document, Gatekeeper, Settings
from gatekeeper.errors import InputError
from gatekeeper.indexing import completion
from gatekeeper.inference.encoders import Embedder
from gatekeeper.retrieval import dense_search
from gatekeeper.storage.records import DocumentFilter, Space

TOPICS = {
    "pets": "The {} barks, and the vet feeds the dog.",
    "sea": "The {} sails, and the captain steers the ship.",
    "bank": "The {} pays, and the clerk counts the money.",
    "music": "The {} sings, and the band plays the guitar.",
}
CHUNK_COUNT = 300
RUSSIAN_QUESTION = "Кто управляет кораблём?"


def build_documents(count=CHUNK_COUNT):
    topics = list(TOPICS)
    return [
        Document(
            f"{topic}-{number}",
            TOPICS[topic].format(f"member number {number}"),
            metadata={"tenant": "ab"[number % 2]},
        )
        for number in range(count)
        for topic in [topics[number * len(topics) // count]]
    ]


def find_nearest_source(keeper, question, **filters):
    def search():
        retriever = keeper.create_retriever(DocumentFilter(**filters))
        return retriever.find_similar_chunks(question, 1)[0].source

    return keeper._store.snapshots.run_in_snapshot(search)


@pytest.fixture
def embedded_texts(monkeypatch):
    texts, embed_texts = [], Embedder.embed_texts

    def record_texts(embedder, batch, **keywords):
        texts.extend(batch)
        return embed_texts(embedder, batch, **keywords)

    monkeypatch.setattr(Embedder, "embed_texts", record_texts)
    return texts


def test_question_after_deferred_add_embeds_part_and_add_embeds_rest(
    index_location, embedded_texts
):
    keeper = Gatekeeper(index_location)
    report = keeper.add(build_documents(), embed="later")
    assert (report.embedded, report.missing_vectors, embedded_texts) == (0, CHUNK_COUNT, [])

    assert find_nearest_source(keeper, "Which veterinarian nourishes puppies?").startswith("pets")
    missing_count = keeper.status().missing_vectors
    assert CHUNK_COUNT / 2 <= missing_count < CHUNK_COUNT

    report = Gatekeeper(index_location).add([])
    assert (report.embedded, report.missing_vectors) == (missing_count, 0)
    assert len(keeper._store.get_vectors(Space.ENGLISH)) == CHUNK_COUNT


def test_completed_vectors_equal_vectors_of_full_index(tmp_path):
    path = tmp_path / "warranty.md"
    path.write_text("# Terms\n\nThe warranty lasts two years.")
    keepers = [Gatekeeper(tmp_path / name) for name in ("full", "deferred")]
    keepers[1].add(path, embed="later")
    for keeper in keepers:
        keeper.add(path)
    np.testing.assert_equal(*(keeper._store.get_vectors(Space.ENGLISH) for keeper in keepers))


@pytest.mark.parametrize("embed", ["all", "later"])
def test_question_in_other_language_without_shared_words_embeds_part(keeper, embed):
    keeper.add(build_documents(), embed=embed)
    assert find_nearest_source(keeper, RUSSIAN_QUESTION).startswith("sea")
    assert 0 < len(keeper._store.get_vectors(Space.BRIDGE)) < CHUNK_COUNT


@pytest.mark.parametrize(("limit", "expected_count"), [(10, 2), (1, 0)])
def test_status_counts_bridge_vectors_up_to_cross_language_chunks(tmp_path, limit, expected_count):
    keeper = Gatekeeper(tmp_path / "index", settings=Settings(cross_language_chunks=limit))
    assert keeper.add(build_documents(4)).missing_vectors == 0
    find_nearest_source(keeper, RUSSIAN_QUESTION, where={"tenant": "a"})
    assert keeper.status().missing_vectors == expected_count


def test_question_with_filter_embeds_only_matching_chunks(index_location, monkeypatch):
    monkeypatch.setattr(dense_search, "MAX_FULLY_EMBEDDED_CHUNKS", 0)
    keeper = Gatekeeper(index_location)
    keeper.add(build_documents(80), embed="later")
    find_nearest_source(keeper, "Who steers the ship?", where={"tenant": "a"})
    allowed_ids = keeper._store.select_chunk_ids(DocumentFilter(where={"tenant": "a"}))
    assert set() < keeper._store.get_vectors(Space.ENGLISH).keys() <= set(allowed_ids.ids)


def test_context_while_locked_answers_and_stores_no_vector(index_location):
    keeper = Gatekeeper(index_location)
    keeper.add(build_documents(4), embed="later")
    with Gatekeeper(index_location)._store.open_writer():
        assert "captain" in keeper.context("Who steers the ship?").text
    assert keeper.status().missing_vectors == 4


def test_retriever_embeds_question_once_for_repeated_searches(keeper, embedded_texts):
    keeper.add(build_documents(4))
    embedded_texts.clear()
    retriever = keeper.create_retriever(DocumentFilter())
    retriever.search_hybrid("ship", limit=2)
    retriever.find_similar_chunks("ship", 3)
    retriever.search_source("sea-1", "ship", 1)
    assert embedded_texts == ["ship"]


def test_save_vectors_after_removal_skips_removed_chunks(index_location):
    keeper = Gatekeeper(index_location)
    keeper.add(build_documents(4), embed="later")
    chunk_ids = keeper._store.missing_vectors.find_chunk_ids(Space.ENGLISH, None).tolist()
    vectors = keeper._embedders.embed_chunks(Space.ENGLISH, chunk_ids)
    keeper.remove_ids(["sea-1"])
    for _ in range(2):  # The second write stands for a concurrent process.
        with keeper._store.open_writer():
            keeper._embedders.save_vectors(Space.ENGLISH, vectors, keeper.settings.embedder)
    assert len(keeper._store.get_vectors(Space.ENGLISH)) == 3
    assert keeper.count_missing_vectors() == 0


def test_embed_in_background_completes_vectors(index_location, monkeypatch):
    monkeypatch.setattr(completion, "_POLL_SECONDS", 0.01)
    keeper = Gatekeeper(index_location)
    keeper.add(build_documents(20), embed="later")
    deadline = time.monotonic() + 60
    with keeper.embed_in_background():
        while keeper.count_missing_vectors() and time.monotonic() < deadline:
            time.sleep(0.05)
    assert len(keeper._store.get_vectors(Space.ENGLISH)) == 20


def test_add_with_embed_new_leaves_earlier_missing_vectors(keeper):
    keeper.add(build_documents(4), embed="later")
    report = keeper.add(Document("note", "Lunch is at noon."), embed="new")
    assert (report.embedded, report.missing_vectors) == (1, 4)


def test_add_with_invalid_embed_raises_input_error(keeper):
    with pytest.raises(InputError, match="embed must be"):
        keeper.add([], embed=False)
