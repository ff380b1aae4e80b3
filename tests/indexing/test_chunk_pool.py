"""Chunking in worker processes."""

import sys

import pytest

from gatekeeper import Document, Gatekeeper, Settings
from gatekeeper.indexing import chunk_pool
from gatekeeper.indexing.chunk_worker import ChunkRequest, chunk_source


@pytest.fixture(autouse=True)
def use_two_workers(monkeypatch):
    monkeypatch.setattr(chunk_pool, "BYTES_PER_WORKER", 1)
    monkeypatch.setattr(chunk_pool, "count_cpu_cores", lambda: 2)


@pytest.fixture
def requests(tmp_path):
    (tmp_path / "menu.txt").write_bytes("Le café coûte trois euros.".encode("cp1252"))
    (tmp_path / "guide.md").write_text("# Reset\n\nHold the button for ten seconds.\n" * 40)
    sources = [tmp_path / "guide.md", Document("note", "Lunch is at noon."), tmp_path / "menu.txt"]
    return [ChunkRequest(source, "cp1252") for source in sources]


def read_results(results):
    return [(list(chunks), *other_fields) for chunks, *other_fields in results]


def test_chunk_sources_in_workers_equals_serial_results(requests, monkeypatch):
    expected = read_results(chunk_source(request, Settings()) for request in requests)
    monkeypatch.delattr(chunk_pool, "chunk_source")  # No request may run in this process.
    assert read_results(chunk_pool.chunk_sources(requests, Settings())) == expected


@pytest.mark.parametrize("executable", ["/bin/false", "/missing/python"])
def test_chunk_sources_with_failing_workers_chunks_in_process(requests, monkeypatch, executable):
    expected = read_results(chunk_source(request, Settings()) for request in requests)
    monkeypatch.setattr(sys, "executable", executable)
    assert read_results(chunk_pool.chunk_sources(requests, Settings())) == expected


def test_add_with_unreadable_file_in_worker_reports_cause(tmp_path):
    directory = tmp_path / "docs"
    directory.mkdir()
    (directory / "long.txt").write_text("word " * 100)
    (directory / "short.txt").write_text("Lunch is at noon.")
    keeper = Gatekeeper(tmp_path / "index", settings=Settings(line_chars=100))
    report = keeper.add(directory, embed="later")
    assert report.added == 1
    assert "--line-chars" in report.failed[str(directory / "long.txt")]
