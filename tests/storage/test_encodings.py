"""The encodings of layouts, terms and vectors, and the size of a local index."""

import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper import Document, Gatekeeper, Settings
from gatekeeper.chunking.chunk import Chunk, Sentence
from gatekeeper.inference.encoders import Embedder
from gatekeeper.storage.layouts import NEW_LINE_SUFFIX, deserialize_chunk, serialize_layout
from gatekeeper.storage.records import Space
from gatekeeper.storage.sqlite import vectors as sqlite_vectors
from gatekeeper.storage.vectors import pack_vector, quantize_vector, unpack_vectors

from support.paths import FIXTURE_DIRECTORY

COUNTS = st.integers(0, 2**40)
LABELS = st.sampled_from(["", "\n", "```", "¡\n", "| a | b |"]) | st.text(max_size=5)
SENTENCES = st.builds(
    Sentence, COUNTS, COUNTS, COUNTS, LABELS, st.booleans(), st.booleans(), LABELS
)
CHUNKS = st.builds(
    Chunk,
    source=st.just("id"),
    headings=st.lists(LABELS, max_size=2).map(tuple),
    sentences=st.lists(SENTENCES, max_size=5).map(tuple),
    tokens=COUNTS,
    first_line=COUNTS,
    position=COUNTS,
    gap=st.none() | LABELS,
    open_fence=LABELS,
)


def generate_unit_vectors(count, seed=0):
    vectors = np.random.default_rng(seed).standard_normal((count, 384), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture
def random_embedder(monkeypatch):
    monkeypatch.setattr(
        Embedder, "embed_texts", lambda _, texts: generate_unit_vectors(len(texts), len(texts))
    )


def count_postings(keeper):
    """Return the number of term occurrences in the FTS5 table, by chunk id."""
    with keeper._store.open_session():
        execute = keeper._store._execute
        execute("CREATE VIRTUAL TABLE temp.postings USING fts5vocab(main, keywords, instance)")
        return dict(execute("SELECT doc, count(*) FROM postings GROUP BY doc"))


def assert_postings_match_chunks(keeper):
    chunk_ids = {row[0] for row in keeper._store._execute("SELECT id FROM chunks")}
    assert count_postings(keeper).keys() == chunk_ids


@settings(derandomize=True, max_examples=100, deadline=None)
@given(CHUNKS)
def test_layout_any_chunk_round_trips_and_marks_new_lines(chunk):
    layout = serialize_layout(chunk)
    assert deserialize_chunk("id", None, chunk.text, layout) == chunk
    assert layout.endswith(NEW_LINE_SUFFIX) == ((chunk.gap, chunk.open_fence) == ("\n", ""))


def test_layout_repeated_lead_is_stored_once():
    sentence = Sentence(0, 1, 1, lead="| Model | Ports |")
    chunk = Chunk("id", "", (), "x", (sentence, sentence._replace(start=1)), 1, 1, True)
    assert serialize_layout(replace(chunk, gap="\n")).count(b"Ports") == 1


def test_unpack_vectors_mixed_encodings_keeps_order_and_similarities():
    vectors = generate_unit_vectors(100)
    blobs = list(map(pack_vector, vectors))
    blobs[10:90] = map(quantize_vector, blobs[10:90])
    assert quantize_vector(blobs[10]) == blobs[10] and len(blobs[10]) == 386
    assert np.abs(unpack_vectors(blobs) @ vectors.T - vectors @ vectors.T).max() < 0.002


def test_quantize_vector_zero_vector_stays_zero():
    assert not unpack_vectors([quantize_vector(pack_vector(np.zeros(8)))]).any()


@pytest.mark.usefixtures("random_embedder")
def test_index_of_log_with_many_numbers_is_under_four_times_its_size(keeper, tmp_path):
    generator = random.Random(0)
    lines = (
        f"2026-03-04 09:{n // 200:02}:{n % 60:02} sshd[{generator.randrange(9999)}]: "
        f"{generator.choice(['Accepted key', 'Failed password'])} for user{n % 7} "
        f"from 10.1.0.{generator.randrange(40)}\n"
        for n in range(10_000)
    )
    (log_path := tmp_path / "auth.log").write_text("".join(lines))
    with keeper._store.open_session():  # Keeps the write-ahead log, as a busy server does.
        keeper.add(log_path)
        size_bytes = sum(path.stat().st_size for path in keeper._store.directory.iterdir())
    assert size_bytes < 4 * log_path.stat().st_size


@pytest.mark.usefixtures("random_embedder")
def test_replace_and_remove_any_text_leaves_no_postings(tmp_path):
    keeper = Gatekeeper(tmp_path / "index", settings=Settings(chunk_tokens=2000))
    texts = ["İstanbul ГАРАНТИЯ 交换机保修 a\0b", "Internationalization " * 900 + "10.0.0.1:22"]
    keeper.add(Document(str(n), text) for n, text in enumerate([*texts, "The"]))
    keeper.add(Document(str(n), text) for n, text in enumerate([*texts[::-1], "Heron"]))
    assert_postings_match_chunks(keeper)
    keeper.remove_ids(["0", "1", "2"])
    assert not count_postings(keeper)


@pytest.mark.parametrize("is_migrated", [False, True])
def test_format_1_replace_and_remove_keeps_postings_consistent(tmp_path, is_migrated):
    keeper = Gatekeeper(shutil.copytree(FIXTURE_DIRECTORY / "index-format-1", tmp_path / "index"))
    if is_migrated:
        keeper.add(Document("lunch", "Lunch is served at noon."))
    keeper.remove_ids(["warranty"])
    for name in ("Egret", "Stork"):
        keeper.add(Document("wifi", f"The guest wifi is called {name}."))
        assert_postings_match_chunks(keeper)
    assert "Stork" in keeper.context("What is the guest wifi called?").text
    assert "K-100" in keeper.context("How many ports does the K-100 have?").text
    assert keeper._store._execute("PRAGMA auto_vacuum") == [(1,)]


@pytest.mark.usefixtures("random_embedder")
def test_remove_erases_only_its_codes_from_faiss_file(keeper, monkeypatch):
    import faiss

    monkeypatch.setattr(sqlite_vectors, "MAX_EXACT_VECTORS", 100)
    keeper.add(Document(f"d{n}", f"Server srv{n} is in rack {n}.") for n in range(200))
    keeper.remove_ids(["d0", "d77", "d199"])
    vectors = keeper._store.get_vectors(Space.ENGLISH)
    (path,) = keeper._store.directory.glob("*.faiss")
    index = faiss.deserialize_index(np.fromfile(path, np.uint8))
    assert sorted(faiss.vector_to_array(index.id_map)) == sorted(vectors)
    vector_index = keeper._store.vector_indexes[Space.ENGLISH]
    for chunk_id, vector in vectors.items():
        assert vector_index.search_nearest(vector, 1, None)[0][0] == chunk_id
