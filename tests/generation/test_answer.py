"""Tests for answer generation and citation parsing."""

import subprocess
import sys
from dataclasses import replace

import pytest

from gatekeeper.errors import ModelError
from gatekeeper.generation.answer import AnswerGenerator
from gatekeeper.generation.citations import find_citation_markers, find_citations
from gatekeeper.results import EXTRACTIVE_ANSWER_HEADER, Citation, Context, Extract, Passage, Quote
from gatekeeper.settings import Settings

from support.servers import build_stream_response

FIRMWARE = ["Firmware 4.1 added SNMP traps.", "Firmware 4.2 fixes BGP flaps."]
FANS = ["The fan tray holds four fans.", "Replace a failed fan within ten minutes."]
QUESTION = "Which firmware fixes BGP flaps?"


def build_test_context(*documents: list[str], prefix: str = "") -> Context:
    passages = []
    for number, lines in enumerate(documents, 1):
        text = "\n".join(lines)
        quotes = [
            Quote(line, f"line {line_number}", text.index(line))
            for line_number, line in enumerate(lines, 1)
        ]
        passages.append(
            Passage(f"{prefix}{number}", f"{number}.md", "", "all", 0.9, lines[::-1], text, quotes)
        )
    evidence = "\n".join(f"[{passage.label}] {passage.text}" for passage in passages)
    messages = [{"role": "user", "content": f"{evidence}\n\nAnswer in one sentence. {QUESTION}"}]
    return Context(QUESTION, messages, evidence, 0, passages, seconds={"score": 1.0})


def generate_answer(context: Context, **settings):
    text_deltas = []
    answer = AnswerGenerator(Settings(**settings)).generate_answer(
        context, on_text=text_deltas.append
    )
    assert "".join(text_deltas) == answer.text
    return answer


def test_generate_answer_without_passages_does_not_call_model(scripted_server):
    context = Context(QUESTION, [], "", 0, [], reason="No chunk scored 0.6.")
    answer = generate_answer(context, base_url=scripted_server.url)
    assert (answer.text, answer.found) == ("Not found. No chunk scored 0.6.", False)
    assert answer.host is None
    assert not scripted_server.received


def test_generate_answer_without_model_extracts_evidence():
    context = build_test_context(FIRMWARE, FANS)
    best = context.passages[0]
    context.passages[0] = replace(best, extract=Extract(FIRMWARE[1], "line 2", best.quotes[1:]))
    answer = generate_answer(context)
    assert answer.extracted and answer.found and answer.model is None
    assert answer.text.splitlines() == [EXTRACTIVE_ANSWER_HEADER, "", FIRMWARE[1], "[1]"]
    assert answer.citations[0] == Citation("1", True, "1.md", "line 2", FIRMWARE[1])


def test_generate_answer_with_model_but_no_server_warns():
    assert (
        "OPENAI_API_KEY"
        in generate_answer(build_test_context(FIRMWARE), model="gpt-4o").warnings[0]
    )


def test_client_without_model_does_not_import_http_library():
    code = (
        "import sys; from gatekeeper.generation.answer import AnswerGenerator, Settings;"
        "assert AnswerGenerator(Settings()).client is None; print('httpx2' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("text", "expected_labels"),
    [
        ("It is so [1].", "1"),
        ("It is so [1, 3].", "1 3"),
        ("It is so [2][1].", "2 1"),
        ("It is so [1-3].", "1 2 3"),
        ("修复了【2】。", "2"),
        ("It is so[2], and more.", "2"),
        ("It is so[1][2].", "1 2"),
        ("It is so [7].", "7?"),
        ("It is so[7].", "7?"),
        ("It is so [3-4].", "3 4?"),
        ("Read array[0].", ""),
        ("It was sshd[123].", ""),
        ("Set ports[1] = 5 and `argv[2]`.", ""),
        ("```\nx = [1, 2]\n```", ""),
        ("See [RFC 2] and [Table 1].", ""),
        ("It returns a[1] or b[2][1].", ""),
        ("Pass sys.argv[1] to it.", ""),
        ("It takes 10 s[1], or 5m[2].", "1 2"),
        ("Write `[1]` or ``f(`x`, [2])`` [3].", "3"),
        ("~~~\nx = [1]\n~~~\nIt is so [2].", "2"),
        ("````\n```\nx = [1]\n````\nIt is so [2].", "2"),
        ("Run:\n\n    x = [1]\n\nIt is so [2].", "2"),
        ("1. Run it.\n\n    It is so [1].", "1"),
        ("Match [0-9] as of [2024].", ""),
    ],
)
def test_find_citations_parses_bracket_formats(text, expected_labels):
    citations = find_citations(text, build_test_context(FIRMWARE, FANS, ["Other."]))
    assert (
        " ".join(citation.label + "?" * (not citation.in_prompt) for citation in citations)
        == expected_labels
    )


def test_find_citation_markers_skips_name_that_evidence_subscripts():
    text = "Use slots[1] here [1-2]."
    [marker] = find_citation_markers(text, build_test_context(["Set slots[i] to 0."], FANS))
    assert (text[marker.start : marker.end], marker.labels) == ("[1-2]", ["1", "2"])


def test_find_citations_ignores_brackets_copied_from_evidence():
    context = build_test_context(["See the survey [3] and cron[1]."], FANS, prefix="S")
    citations = find_citations("See the survey [3] and cron[1]. [S1-S2] Also [S9].", context)
    assert [(citation.label, citation.in_prompt) for citation in citations] == [
        ("S1", True),
        ("S2", True),
        ("S9", False),
    ]


@pytest.mark.parametrize(
    ("lines", "text", "expected_lines"),
    [
        (FIRMWARE, "SNMP traps came first [1]. The flapping was fixed later [1].", [1, 2]),
        (FIRMWARE, "SNMP traps came first. [1] The flapping was fixed later. [1]", [1, 2]),
        (FIRMWARE, "One added SNMP traps [1], and one fixed BGP flaps [1].", [1, 2]),
        (FIRMWARE, "According to [1], traps were added.", [1]),
        (FIRMWARE, "[1]", [2]),
        (["Вентилятор меняют за час.", "Прошивка вышла."], "Замена вентилятора [1].", [1]),
        (["风扇需要更换。", "固件已经发布。"], "请更换风扇[1]。固件发布了[1]。", [1, 2]),
    ],
)
def test_find_citations_resolves_supporting_quote(lines, text, expected_lines):
    actual = [
        (citation.location, citation.quote)
        for citation in find_citations(text, build_test_context(lines))
    ]
    assert actual == [
        (f"line {line_number}", lines[line_number - 1]) for line_number in expected_lines
    ]


@pytest.mark.parametrize(
    ("response", "expected_warning"),
    [
        (build_stream_response("4.2 [", "9]."), "[9], which was not in the prompt"),
        (build_stream_response("4.2."), "cites nothing"),
        (build_stream_response("4.2 [1] and", finish="length"), "cut off"),
    ],
)
def test_generate_answer_warns_about_unreliable_reply(scripted_server, response, expected_warning):
    scripted_server.script = lambda request: response
    (actual_warning,) = generate_answer(
        build_test_context(FIRMWARE), base_url=scripted_server.url
    ).warnings
    assert expected_warning in actual_warning


@pytest.mark.parametrize(
    ("text", "expected_found"),
    [("Not found.", False), ("**not found**\n", False), ("Not found errors mean 404 [1].", True)],
)
def test_generate_answer_detects_not_found_reply(scripted_server, text, expected_found):
    scripted_server.script = lambda request: build_stream_response(text)
    answer = generate_answer(build_test_context(FIRMWARE), base_url=scripted_server.url)
    assert (answer.found, answer.warnings) == (expected_found, [])


def test_generate_answer_with_truncated_prompt_raises_error(scripted_server):
    scripted_server.script = lambda request: build_stream_response(
        "4.2 [1].", usage={"prompt_tokens": 2050}, system_fingerprint="fp_ollama"
    )
    with pytest.raises(ModelError, match=r"truncated the prompt to 2050 tokens.*--budget"):
        generate_answer(build_test_context(FIRMWARE), base_url=scripted_server.url)


def test_generate_answer_with_reasoning_detects_not_found_reply(scripted_server):
    scripted_server.script = lambda request: build_stream_response(
        "<th", "ink>Maybe [1].</", "think>", " Not found."
    )
    answer = generate_answer(build_test_context(FIRMWARE), base_url=scripted_server.url)
    assert (answer.text, answer.found, answer.citations) == ("Not found.", False, [])


def test_generate_answer_with_empty_reply_raises_error(scripted_server):
    scripted_server.script = lambda request: build_stream_response(finish="length")
    with pytest.raises(ModelError, match="--answer-tokens"):
        generate_answer(build_test_context(FIRMWARE), base_url=scripted_server.url)


def test_generate_answer_with_unreachable_server_raises_error(closed_url):
    with pytest.raises(ModelError, match=r"cannot be reached.*--base-url"):
        generate_answer(build_test_context(FIRMWARE), base_url=closed_url)


def test_generate_answer_with_ollama_uses_evidence(ollama_url):
    # The context has only one version number, because a 360M model confuses two.
    answer = generate_answer(
        build_test_context(FIRMWARE[1:], FANS), base_url=ollama_url, answer_tokens=40
    )
    assert "4.2" in answer.text
    assert answer.found and not answer.extracted
    assert answer.model.startswith("smollm2-360m") and answer.host in ollama_url
    assert answer.prompt_tokens > answer.output_tokens > 0
    assert list(answer.seconds) == ["score", "first token", "answer"]
    assert answer.seconds["first token"] < answer.seconds["answer"]
