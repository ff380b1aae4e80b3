"""Indexing in real subprocesses that are killed, run out of disk space or run concurrently."""

import resource
import subprocess
import sys
import time

import pytest

from gatekeeper import Document, Gatekeeper

SECTION_COUNT = 900
WIFI_QUESTION = "What is the guest wifi called?"


@pytest.fixture
def large_file(tmp_path):
    path = tmp_path / "large.md"
    sections = (f"# Hall {n}\n\nIt holds {n * 3} racks.\n\n" for n in range(SECTION_COUNT))
    path.write_text("".join(sections))
    return path


@pytest.fixture
def keeper(index_location):
    """Return a `Gatekeeper` whose index contains one document with one chunk."""
    keeper = Gatekeeper(index_location)
    keeper.add(Document("faq", "The guest wifi is called Heron."))
    return keeper


def start_indexing(index_location, path, **options):
    command = [sys.executable, "-m", "gatekeeper", "index", path, "--index", index_location]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)


def count_staged_chunks(keeper):
    return keeper._store._database.fetch_value("SELECT count(*) FROM staged")


def assert_indexing_resumes(index_location, large_file):
    keeper = Gatekeeper(index_location)
    with keeper._store.open_writer():  # The lock waits for any commit that is still in flight.
        staged_count = count_staged_chunks(keeper)
    assert 0 < staged_count < SECTION_COUNT
    assert (keeper.status().chunks, keeper.status().unfinished) == (1, [str(large_file)])
    assert "Heron" in keeper.context(WIFI_QUESTION).text
    assert keeper.add(large_file).embedded == SECTION_COUNT - staged_count
    assert keeper.status().chunks == SECTION_COUNT + 1


def test_index_after_kill_hides_partial_document_and_resumes(keeper, index_location, large_file):
    with start_indexing(index_location, large_file) as process:
        while not count_staged_chunks(keeper):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert_indexing_resumes(index_location, large_file)


@pytest.mark.parametrize("index_location", ["sqlite"], indirect=True)
def test_index_on_full_disk_reports_error_and_keeps_committed_batches(
    keeper, index_location, large_file
):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000))

    with start_indexing(index_location, large_file, preexec_fn=limit_file_size) as process:
        output = process.stdout.read().decode()
    assert process.returncode == 1
    assert "free space" in output and "Traceback" not in output
    assert_indexing_resumes(index_location, large_file)


def test_index_concurrent_writers_are_serialized_and_readers_see_complete_documents(
    keeper, index_location, large_file
):
    with (
        start_indexing(index_location, large_file) as first,
        start_indexing(index_location, large_file) as second,
    ):
        while first.poll() is None or second.poll() is None:
            assert keeper.status().chunks in (1, SECTION_COUNT + 1)
            assert "Heron" in keeper.context(WIFI_QUESTION).text
            time.sleep(0.3)
        output = first.stdout.read() + second.stdout.read()
    assert (first.returncode, second.returncode) == (0, 0)
    assert b"1 added" in output and b"1 unchanged" in output
    database = keeper._store._database
    if keeper._store.directory:
        assert database.fetch_value("PRAGMA integrity_check") == "ok"
        database.execute("INSERT INTO keywords (keywords, rank) VALUES ('integrity-check', 1)")
    else:
        chunk_count = database.fetch_value("SELECT count(DISTINCT chunk) FROM postings")
        assert chunk_count == SECTION_COUNT + 1
