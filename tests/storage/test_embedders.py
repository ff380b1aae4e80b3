"""An index that the user's embedder object builds."""

import math

import numpy as np
import pytest

from gatekeeper import Document, Gatekeeper, Settings, gate
from gatekeeper.errors import InputError, ModelError, StoreError
from gatekeeper.inference.encoders import Embedder
from gatekeeper.storage.records import DocumentFilter
from gatekeeper.storage.vectors import pack_vector, quantize_vector, unpack_vectors

from support.embedders import HashingEmbedder
from support.server_process import wait_until

DOCUMENTS = [
    Document("wifi", "The guest wifi network is called Heron."),
    Document("lunch", "Lunch is served at noon in the canteen."),
    Document("parking", "Парковка для гостей находится за вторым корпусом."),
]
QUESTION = "What is the guest wifi network called?"


@pytest.fixture
def forbid_local_embedders(monkeypatch):
    monkeypatch.setattr(Embedder, "__init__", lambda _, name, __: pytest.fail(f"Loaded {name}"))


def find_nearest_source(keeper, question):
    retriever = keeper.create_retriever(DocumentFilter())
    return retriever.find_similar_chunks(question, 1)[0].source


@pytest.mark.usefixtures("forbid_local_embedders")
@pytest.mark.parametrize("embed", ["all", "later"])
def test_embedder_object_serves_every_language_and_is_recorded(index_location, embed):
    embedder = HashingEmbedder()
    Gatekeeper(index_location, embedder=embedder).add(DOCUMENTS, embed=embed)
    assert len(embedder.texts) == (3 if embed == "all" else 0)

    keeper = Gatekeeper(index_location, embedder=embedder)
    assert find_nearest_source(keeper, "Где парковка для гостей?") == "parking"
    assert "Heron" in keeper.context(QUESTION).passages[0].text
    assert QUESTION in embedder.queries
    assert not keeper.context("Who painted the Sistine Chapel?").passages
    status = keeper.status()
    assert (status.embedders, status.missing_vectors) == (["word-counts"], 0)


@pytest.mark.usefixtures("forbid_local_embedders")
def test_embedder_object_embeds_edited_files_and_in_background(tmp_path):
    embedder, path = HashingEmbedder(), tmp_path / "wifi.txt"
    keeper = Gatekeeper(tmp_path / "index", embedder=embedder)
    path.write_text(DOCUMENTS[0].text)
    keeper.add(path, embed="later")
    with keeper.embed_in_background():
        wait_until(lambda: not keeper.count_missing_vectors())

    path.write_text("The guest wifi network is called Cormorant.")
    assert "Cormorant" in keeper.context(QUESTION).passages[0].text
    assert ["Cormorant" in text for text in embedder.texts[:2]] == [False, True]


@pytest.mark.usefixtures("forbid_local_embedders")
def test_gate_with_embedder_object_uses_it_for_sentence_search():
    embedder = HashingEmbedder()
    context = gate("Who painted the Sistine Chapel?", DOCUMENTS[:2], embedder=embedder)
    assert not context.passages
    assert DOCUMENTS[0].text in embedder.texts


def test_embedder_object_receives_masked_text(tmp_path):
    embedder = HashingEmbedder()
    Gatekeeper(tmp_path, embedder=embedder).add(Document("db", "DB_PASSWORD=Zq7-xKp9w"))
    assert [text.strip() for text in embedder.texts] == ["DB_PASSWORD=[masked]"]


@pytest.mark.parametrize("dimensions", [1, 2, 33, 4096])
def test_search_with_any_dimensions_finds_nearest_chunk(index_location, dimensions):
    class SignEmbedder:
        name = "sign"

        def embed_texts(self, texts, is_query=False):
            return np.outer([1e200 if "wifi" in text else -1e-200 for text in texts], direction)

    direction = np.arange(1, dimensions + 1)
    keeper = Gatekeeper(index_location, embedder=SignEmbedder())
    keeper.add(DOCUMENTS)
    assert find_nearest_source(keeper, QUESTION) == "wifi"


def test_unpack_vectors_with_equally_long_encodings_decodes_each():
    blob = pack_vector(np.array([0.6, 0.8], np.float32))
    assert np.allclose(unpack_vectors([blob, quantize_vector(blob)]), [0.6, 0.8], atol=0.01)


def test_index_with_another_or_no_embedder_raises_and_stays_unchanged(index_location):
    keeper = Gatekeeper(index_location, embedder=HashingEmbedder())
    keeper.add(DOCUMENTS)
    keeper.context(QUESTION)  # The cached context must not hide the error.

    with pytest.raises(StoreError, match="'word-counts', not 'other'"):
        Gatekeeper(index_location, embedder=HashingEmbedder(name="other"))
    plain_keeper = Gatekeeper(index_location)
    with pytest.raises(StoreError, match=r"'word-counts'.*embedder=.*--embedder-url"):
        plain_keeper.context(QUESTION)
    with pytest.raises(StoreError, match="'word-counts'"):
        plain_keeper.add(Document("new", "New text."))
    resized_keeper = Gatekeeper(index_location, embedder=HashingEmbedder(dimensions=100))
    with pytest.raises(ModelError, match=r"100 dimensions.* 256"):
        resized_keeper.context("When is lunch served?")
    assert plain_keeper.remove("lunch") == ["lunch"]
    status = plain_keeper.status()
    assert (status.documents, status.unfinished) == (2, [])


def test_local_index_with_embedder_object_raises(example_index):
    with pytest.raises(StoreError, match=f"local embedder '{Settings.embedder}'.*'word-counts'"):
        Gatekeeper(example_index, embedder=HashingEmbedder())


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([[1, 2], [1, 2, 3]], r"3 dimensions for texts\[1\].* have 2"),
        ([[1, 2]], "1 vectors for 2 texts"),
        ([[1, 2], [1, math.nan]], r"NaN at index 1 of the vector for texts\[1\]"),
        ([[-math.inf, 2], [1, 2]], "-inf at index 0"),
        ([[1, 2], [0, 0]], r"zero vector for texts\[1\]"),
        ([0.1, 0.2], r"shape \(\)"),
        ([[], []], r"shape \(0,\)"),
        ([["high"], ["low"]], "no numbers.*'high'"),
        (None, "returned NoneType"),
        (OSError("out of memory"), "raised OSError: out of memory"),
    ],
)
def test_add_with_invalid_vectors_names_value_and_writes_nothing(tmp_path, result, message):
    class FaultyEmbedder:
        name = "faulty"

        def embed_texts(self, texts, is_query=False):
            if isinstance(result, Exception):
                raise result
            return result

    keeper = Gatekeeper(tmp_path, embedder=FaultyEmbedder())
    with pytest.raises(ModelError, match=f"'faulty'.*{message}"):
        keeper.add(DOCUMENTS[:2])
    status = keeper.status()
    assert (status.documents, status.chunks, status.embedders) == (0, 0, [])
    assert Gatekeeper(tmp_path, embedder=HashingEmbedder()).add(DOCUMENTS[:2]).added == 2


@pytest.mark.parametrize(
    ("embedder", "message"),
    [("intfloat/e5-small-v2", "of type str"), (HashingEmbedder(name=""), "embedder.name is ''")],
)
def test_gatekeeper_with_invalid_embedder_raises(tmp_path, embedder, message):
    with pytest.raises(InputError, match=message):
        Gatekeeper(tmp_path, embedder=embedder)
