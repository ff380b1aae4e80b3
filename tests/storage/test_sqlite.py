"""Behavior specific to the SQLite backend. Shared behavior is in test_store_contract.py."""

import shutil
import sqlite3
from contextlib import closing

import orjson
import pytest

from gatekeeper import Document, Gatekeeper
from gatekeeper.errors import StoreError
from gatekeeper.storage.keywords import hash_term
from gatekeeper.storage.records import DocumentFilter
from gatekeeper.storage.sqlite import vectors

from support.paths import FIXTURE_DIRECTORY

WIFI_QUESTION = "What is the guest wifi called?"


@pytest.fixture
def notes_directory(tmp_path):
    directory = tmp_path / "notes"
    directory.mkdir()
    (directory / "wifi.txt").write_text("The guest wifi is called Heron.")
    (directory / "halls.md").write_text("The hall holds three racks.")
    return directory


def test_index_unreadable_file_keeps_old_version_but_omits_it_from_context(
    run_cli, notes_directory, tmp_path
):
    assert run_cli("index", notes_directory).returncode == 0
    (notes_directory / "wifi.txt").write_bytes(bytes(range(256)) * 40)
    (notes_directory / "new.txt").write_text("The printer is upstairs.")
    result = run_cli("index", notes_directory)
    assert result.returncode == 1 and "1 added" in result.stdout
    assert "wifi.txt" in result.stderr and "earlier version" in result.stderr
    assert "Heron" not in Gatekeeper(tmp_path / "index").context(WIFI_QUESTION).text
    assert orjson.loads(run_cli("status", "--json").stdout)["files"] == 3


def test_remove_erases_text_from_disk_and_keeps_unrelated_files(keeper, notes_directory):
    index_directory, wifi_path = keeper._store.directory, notes_directory / "wifi.txt"
    (index_directory / "unrelated.faiss").write_text("unrelated")
    keeper.add([notes_directory, Document("faq", "The vault code word is zanzibar. " * 400)])
    assert keeper.remove(["faq", wifi_path]) == ["faq", str(wifi_path)]
    stored_bytes = b"".join(path.read_bytes() for path in index_directory.iterdir())
    assert b"racks" in stored_bytes
    for removed_text in ("zanzibar", "Heron", hash_term("zanzibar")[2:]):
        assert removed_text.encode() not in stored_bytes
    assert (index_directory / "unrelated.faiss").read_text() == "unrelated"


def test_dense_search_with_corrupt_faiss_file_returns_same_chunks(keeper, monkeypatch):
    monkeypatch.setattr(vectors, "MAX_EXACT_VECTORS", 100)
    keeper.add(Document(f"d{n}", f"Server srv{n} is in rack {n}.") for n in range(300))
    expected = keeper.create_retriever(DocumentFilter()).find_similar_chunks("srv77 rack 77", 5)
    (faiss_path,) = keeper._store.directory.glob("*.faiss")
    faiss_path.write_bytes(faiss_path.read_bytes()[:-9] + b"different")
    retriever = Gatekeeper(keeper.location).create_retriever(DocumentFilter())
    assert retriever.find_similar_chunks("srv77 rack 77", 5) == expected


def test_open_format_1_index_finds_all_documents(tmp_path):
    shutil.copytree(FIXTURE_DIRECTORY / "index-format-1", tmp_path / "index")
    keeper = Gatekeeper(tmp_path / "index")
    assert keeper.status().documents == 3
    assert "Heron" in keeper.context(WIFI_QUESTION, where={"tenant": "a"}).text
    assert "пять лет" in keeper.context("Какая гарантия на коммутатор?").text


def test_open_newer_format_raises_store_error(keeper):
    with closing(sqlite3.connect(keeper._store.directory / "gatekeeper.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="newer release"):
        Gatekeeper(keeper._store.directory)
