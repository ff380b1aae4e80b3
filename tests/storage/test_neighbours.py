"""Loading the chunks around a retrieved one on both backends, and migrating index format 1."""

import shutil
import sqlite3
from contextlib import closing

import orjson
import pytest

from gatekeeper import Document, Gatekeeper, Settings
from gatekeeper.storage.layouts import deserialize_chunk
from gatekeeper.storage.records import DocumentFilter

from support.databases import run_sql
from support.paths import FIXTURE_DIRECTORY

SETTINGS = Settings(chunk_tokens=40)
QUESTION = "How do I reset the alder gateway?"
WIFI_QUESTION = "What is the guest wifi called?"
NEW_DOCUMENT = Document("lunch", "Lunch is served at noon.")
NAMES = ("birch", "alder", "cedar")


@pytest.fixture
def keeper(index_location):
    return Gatekeeper(index_location, settings=SETTINGS)


def build_procedure(name):
    steps = (f"{n}. Hold {name} button {n} until its lamp turns green." for n in range(1, 10))
    return f"To reset the {name} gateway:\n\n" + "\n".join(steps)


def load_neighbours(keeper, before, after, **filter_options):
    """Return the chunk with step 5 of the "alder" procedure, and the chunks loaded around it."""
    retriever = keeper.create_retriever(DocumentFilter(**filter_options))
    chunks = retriever.search_hybrid("alder button 5", limit=50)
    (chunk,) = (chunk for chunk in chunks if "alder button 5" in chunk.text)
    return chunk, retriever.load_neighbours([(chunk, before, after)])


def assert_only_alder_neighbours(keeper, **filter_options):
    chunk, neighbours = load_neighbours(keeper, 20, 20, **filter_options)
    assert {neighbour.source for neighbour in neighbours} == {chunk.source}
    text = "\n".join(neighbour.text for neighbour in neighbours)
    assert all(f"alder button {number}" in text for number in range(1, 10))
    context = keeper.context(QUESTION, **filter_options)
    assert build_procedure("alder") in context.passages[0].text
    for passage in context.passages:
        assert sum(name in passage.text for name in NAMES) == 1
    return context


def convert_layout_to_format_1(layout):
    chunk = deserialize_chunk("", None, "", layout)
    sentences = list(map(tuple, chunk.sentences))
    trailing_fields = chunk.tokens, chunk.first_line, chunk.english, chunk.position
    return orjson.dumps((chunk.title, chunk.headings, sentences, *trailing_fields))


def read_sqlite_format(directory):
    with closing(sqlite3.connect(directory / "gatekeeper.sqlite")) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def read_postgres_format(url):
    return int(run_sql(url, "SELECT value FROM gatekeeper.facts WHERE name = 'format'")[0][0])


@pytest.fixture
def format_1_directory(tmp_path):
    return shutil.copytree(FIXTURE_DIRECTORY / "index-format-1", tmp_path / "index")


@pytest.fixture
def format_1_url(postgres_url):
    """Return the URL of a PostgreSQL index whose rows have the layout of format 1."""
    documents = [Document(name, build_procedure(name)) for name in NAMES]
    Gatekeeper(postgres_url, settings=SETTINGS).add(documents)
    updates = [
        "UPDATE gatekeeper.chunks SET layout = decode("
        f"'{convert_layout_to_format_1(layout).hex()}', 'hex') "
        f"WHERE id = {chunk_id}"
        for chunk_id, layout in run_sql(postgres_url, "SELECT id, layout FROM gatekeeper.chunks")
    ]
    run_sql(postgres_url, *updates, "UPDATE gatekeeper.facts SET value = '1' WHERE name = 'format'")
    return postgres_url


@pytest.mark.parametrize(("before", "after"), [(1, 0), (0, 1), (1, 1)])
def test_load_neighbours_given_counts_returns_that_range(keeper, before, after):
    keeper.add(Document("alder", build_procedure("alder")))
    chunk, neighbours = load_neighbours(keeper, before, after)
    offsets = sorted(neighbour.position - chunk.position for neighbour in neighbours)
    assert offsets == list(range(-before, after + 1))


def test_load_neighbours_adjacent_documents_returns_own_document_only(keeper):
    keeper.add(Document(name, build_procedure(name)) for name in NAMES)
    assert_only_alder_neighbours(keeper)


def test_context_json_lines_without_ids_separates_records(keeper, tmp_path):
    records = [{"text": build_procedure(name)} for name in NAMES]
    (path := tmp_path / "gateways.jsonl").write_bytes(b"\n".join(map(orjson.dumps, records)))
    keeper.add(path)
    text = keeper.context(QUESTION).text
    assert build_procedure("alder") in text
    assert text.count("To reset") == text.count("\nTo reset")


def test_load_neighbours_json_lines_returns_own_record_only(keeper, tmp_path):
    records = [{"id": name, "text": build_procedure(name)} for name in NAMES]
    (path := tmp_path / "gateways.jsonl").write_bytes(b"\n".join(map(orjson.dumps, records)))
    keeper.add(path)
    _, neighbours = load_neighbours(keeper, 20, 20)
    text = "\n".join(neighbour.text for neighbour in neighbours)
    assert [name for name in NAMES if name in text] == ["alder"]
    assert all(f"alder button {number}" in text for number in range(1, 10))
    for passage in keeper.context(QUESTION).passages:
        assert sum(name in passage.text for name in NAMES) == 1


def test_load_neighbours_tenant_filter_returns_no_other_tenant(keeper):
    keeper.add(Document(name, build_procedure(name), "Gateway", {"tenant": name}) for name in NAMES)
    context = assert_only_alder_neighbours(keeper, where={"tenant": "alder"})
    assert not any(name in str(context.to_dict()) for name in ("birch", "cedar"))


def test_context_after_document_update_joins_current_chunks_in_order(keeper):
    procedure = build_procedure("alder")
    keeper.add(Document("alder", f"{procedure}\n10. Unplug the obsolete modem."))
    updated = procedure.replace("Hold alder button 2", "Tap alder button 2")
    keeper.add(Document("alder", updated))
    assert keeper.context(QUESTION).passages[0].text == updated


def test_sqlite_format_1_when_only_read_answers_and_keeps_format(format_1_directory):
    keeper = Gatekeeper(format_1_directory)
    assert keeper.context(WIFI_QUESTION).passages[0].text == "The guest wifi is called Heron."
    answer = keeper.ask("How many ports does the K-100 have?")
    assert "| Model | Ports |\n|---|---|\n| K-100 | 8 |" in answer.text
    assert keeper.status().documents == 3
    assert read_sqlite_format(format_1_directory) == 1


def test_sqlite_format_1_after_write_has_format_2_and_all_documents(format_1_directory):
    Gatekeeper(format_1_directory).add(NEW_DOCUMENT)
    assert read_sqlite_format(format_1_directory) == 2
    keeper = Gatekeeper(format_1_directory)
    assert set(keeper.documents()) == {"wifi", "models", "warranty", "lunch"}
    assert "Heron" in keeper.context(WIFI_QUESTION, where={"tenant": "a"}).text
    assert NEW_DOCUMENT.text in keeper.context("When is lunch served?").text


def test_postgres_format_1_when_only_read_joins_chunks_and_keeps_format(format_1_url):
    keeper = Gatekeeper(format_1_url, settings=SETTINGS)
    assert load_neighbours(keeper, 0, 0)[0].gap is None
    context = assert_only_alder_neighbours(keeper)
    assert build_procedure("alder") in context.text
    assert context.passages[0].location == "lines 1-11"
    assert read_postgres_format(format_1_url) == 1


def test_postgres_format_1_after_write_has_format_2_and_all_documents(format_1_url):
    Gatekeeper(format_1_url, settings=SETTINGS).add(NEW_DOCUMENT)
    assert read_postgres_format(format_1_url) == 2
    keeper = Gatekeeper(format_1_url, settings=SETTINGS)
    assert set(keeper.documents()) == {*NAMES, "lunch"}
    assert build_procedure("alder") in keeper.context(QUESTION).text
    assert NEW_DOCUMENT.text in keeper.context("When is lunch served?").text
