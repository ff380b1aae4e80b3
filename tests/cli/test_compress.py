"""Tests of `gatekeeper compress` and its input formats."""

import json

import pytest

from gatekeeper.cli.transcripts import parse_transcript
from gatekeeper.errors import InputError

from support.conversations import FLIGHT_MESSAGES, FLIGHT_ROWS


def to_json_lines(values):
    return "\n".join(json.dumps(value, ensure_ascii=False) for value in values)


@pytest.mark.parametrize(
    ("text", "conversation_count"),
    [
        (json.dumps(FLIGHT_MESSAGES, indent=2, ensure_ascii=False), 1),
        (json.dumps({"model": "m", "messages": FLIGHT_MESSAGES}, indent=2, ensure_ascii=False), 1),
        (to_json_lines(FLIGHT_MESSAGES), 1),
        (to_json_lines([{"id": index, "messages": FLIGHT_MESSAGES} for index in range(2)]), 2),
    ],
    ids=["array", "request", "message lines", "conversation lines"],
)
def test_parse_transcript_round_trips_each_format(text, conversation_count):
    transcript = parse_transcript(text, "chat")
    assert transcript.inputs == [FLIGHT_MESSAGES] * conversation_count
    assert transcript.serialize_outputs(transcript.inputs) == text


@pytest.mark.parametrize(
    "text",
    [
        "Plain words.",
        "[12:00] up\n[12:01] down",
        to_json_lines(FLIGHT_ROWS),
        '[{"name": "a", "role": "admin"}]',
    ],
    ids=["prose", "log", "records", "accounts"],
)
def test_parse_transcript_without_messages_returns_text(text):
    assert parse_transcript(text, "file").inputs == [text]


def test_parse_transcript_strips_markdown_fence():
    assert parse_transcript(f"```json\n{json.dumps(FLIGHT_MESSAGES)}\n```\n", "chat").inputs == [
        FLIGHT_MESSAGES
    ]


@pytest.mark.parametrize(
    "text",
    [
        to_json_lines(FLIGHT_MESSAGES)[:-9],
        repr(FLIGHT_MESSAGES),
        f"// exported\n{to_json_lines(FLIGHT_MESSAGES)}",
    ],
    ids=["truncated", "python", "comment"],
)
def test_parse_transcript_rejects_malformed_messages(text):
    with pytest.raises(InputError, match=r"chat looks like messages.* line \d"):
        parse_transcript(text, "chat")


def test_compress_request_shrinks_messages_and_keeps_other_fields(run_cli, tmp_path):
    request = {"model": "m", "messages": FLIGHT_MESSAGES}
    (tmp_path / "chat.json").write_text(json.dumps(request), encoding="utf-16")
    process = run_cli("compress", "chat.json", "--max-level", 1)
    output = json.loads(process.stdout)
    assert (output["model"], output["messages"][:3]) == ("m", FLIGHT_MESSAGES[:3])
    assert len(output["messages"][3]["content"]) < len(FLIGHT_MESSAGES[3]["content"]) / 2
    assert "% saved" in process.stderr


def test_compress_json_and_dry_run_report_same_totals(run_cli):
    arguments = ("compress", "-", "--level", 1)
    result = json.loads(run_cli(*arguments, "--json", stdin=to_json_lines(FLIGHT_MESSAGES)).stdout)
    total = run_cli(
        *arguments, "--dry-run", stdin=to_json_lines(FLIGHT_MESSAGES)
    ).stdout.splitlines()[-1]
    assert total.split() == ["total", f"{result['tokens_before']:,}", f"{result['tokens_after']:,}"]


def test_compress_short_text_is_unchanged(run_cli):
    assert run_cli("compress", "-", "--query", "Кто?", stdin="Иван\t在\n").stdout == "Иван\t在\n"


@pytest.mark.parametrize(("file", "cause"), [("-", "empty"), (".", "directory"), ("no", "no file")])
def test_compress_invalid_input_reports_cause(run_cli, file, cause):
    process = run_cli("compress", file, stdin="")
    assert (process.returncode, process.stdout) == (1, "")
    assert cause in process.stderr
