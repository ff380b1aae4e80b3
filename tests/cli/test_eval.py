import logging

import orjson
import pytest

from gatekeeper.cli import main

from support.paths import EXAMPLE_DIRECTORY
from support.question_sets import FIRMWARE_QUESTION, write_multi_corpus_set
from support.servers import build_stream_response


@pytest.fixture
def run_cli_in_process(tmp_path, monkeypatch, capsys, caplog):
    """Return a function that runs the CLI without the import time of a subprocess."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "gatekeeper")  # Restores the log level after the test.

    def run_command(*arguments):
        monkeypatch.setattr("sys.argv", ["gatekeeper", *map(str, arguments)])
        return main(), capsys.readouterr().err

    return run_command


def test_eval_qa_paid_model_is_not_called_before_confirmation(
    run_cli_in_process, tmp_path, scripted_server
):
    (tmp_path / "q.csv").write_text(f"question,answer\n{FIRMWARE_QUESTION.question},Firmware 7.2\n")
    scripted_server.script = lambda request: build_stream_response(
        "x", usage={"prompt_tokens": 100}
    )
    url = scripted_server.url.replace("://", "://user:secret@")
    command = ["eval", "qa", EXAMPLE_DIRECTORY, "--questions-file", "q.csv", "--methods", "full"]
    command += ["--base-url", url, "--model", "gpt-4o", "--cache-seconds", 5]
    command += ["--index=postgresql://localhost/db?password=an@secret"]
    command += ["--rewriter-url", "http://localhost/v1?key=an@secret"]
    exit_code, stderr = run_cli_in_process(*command)
    assert exit_code == 1 and "Estimated cost: $" in stderr
    assert not scripted_server.received

    assert run_cli_in_process(*command, "--yes")[0] == 0
    records_json = (tmp_path / "eval-results" / "records.json").read_text()
    [record] = orjson.loads(records_json)["records"]
    assert record["dollars"] == pytest.approx((100 * 2.5 + 1 * 10) / 1e6)
    assert "secret" not in records_json and "cache-seconds" not in records_json
    assert "Resuming: 1 of 1 records" in run_cli_in_process(*command)[1]


def test_eval_needle_with_fit_pools_questions_of_all_haystacks(run_cli, tmp_path):
    options = "--fit 2000 --questions 10 --methods full,gatekeeper --budgets 256 --out o --work w"
    process = run_cli("eval", "needle", *options.split())
    assert "not measured" in process.stdout, process.stderr
    records = orjson.loads((tmp_path / "o" / "records.json").read_bytes())["records"]
    full_records = [record for record in records if record["method"] == "full context"]
    assert len({record["question_id"] for record in full_records}) == 10
    assert all(
        record["context_tokens"] <= 2000 and record["recalled"] is not False
        for record in full_records
    )
    file_names = sorted(path.name for path in (tmp_path / "o").iterdir())
    assert file_names == ["records.json", "report.html", "summary.md"]


def test_eval_qa_with_corpora_reports_one_set_overall_and_by_kind(run_cli, tmp_path):
    directory = write_multi_corpus_set(tmp_path / "manuals")
    process = run_cli("eval", "qa", directory, "--budgets", "256", "--no-reader", "--out", "o")
    assert "manuals: 3 questions, 1 with no answer" in process.stdout, process.stderr
    for text in ("Recall (%) by kind", "reranker with neighbouring chunks @256", "Flagged"):
        assert text in process.stdout
    records = orjson.loads((tmp_path / "o" / "records.json").read_bytes())["records"]
    assert all(record["recalled"] for record in records if record["answerable"])
    gate_records = [record for record in records if record["method"] == "gatekeeper"]
    assert {record["question_id"]: record["extractive_recalled"] for record in gate_records} == {
        "1": True,
        "2": True,
        "3": None,
    }
