"""Tests of `gatekeeper ask` and `gatekeeper index`, run as subprocesses."""

import orjson

from gatekeeper import Document

QUESTION = "Which firmware fixes BGP flaps?"


def test_ask_example_answers_without_writing_to_working_directory(run_cli, tmp_path):
    process = run_cli("ask", QUESTION, "--example")
    assert "Firmware 7.2" in process.stdout
    assert "release-notes.md, line" in process.stdout
    assert list(tmp_path.iterdir()) == []


def test_ask_with_paths_indexes_and_searches_only_those_paths(run_cli, tmp_path):
    for name, version in [("old.txt", "5.0"), ("new.txt", "7.2")]:
        (tmp_path / name).write_text(f"Firmware {version} fixes BGP flaps.")
    assert run_cli("index", "old.txt").stdout.startswith("1 added")
    result = orjson.loads(run_cli("ask", QUESTION, "--json", "new.txt").stdout)
    assert result["found"]
    assert [passage["facts"] for passage in result["passages"]] == [
        ["Firmware 7.2 fixes BGP flaps."]
    ]


def test_status_after_deferred_add_shows_vectors_left(run_cli, keeper):
    keeper.add(Document("note", "Lunch is at noon."), embed="later")
    assert "Vectors left to embed: 1." in run_cli("status", "--index", keeper.location).stdout


def test_ask_missing_index_fails_without_creating_it(run_cli, tmp_path):
    process = run_cli("ask", QUESTION)
    assert (process.returncode, process.stdout) == (1, "")
    assert "does not exist" in process.stderr and "Traceback" not in process.stderr
    assert list(tmp_path.iterdir()) == []


def test_ask_not_found_exits_with_zero(run_cli, example_index):
    process = run_cli("ask", QUESTION, "--index", example_index, "--source", "*.pdf")
    assert process.returncode == 0
    assert process.stdout.startswith("Not found. No document matches")


def test_ask_prompt_only_with_explain_prints_messages_and_candidates(run_cli, example_index):
    process = run_cli("ask", QUESTION, "--index", example_index, "--prompt-only", "--explain")
    assert [message["role"] for message in orjson.loads(process.stdout)] == ["system", "user"]
    for expected in ("kept", "under 0.6", "before", "score"):
        assert expected in process.stderr
