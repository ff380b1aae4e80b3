"""Tests for fact protection and for segment rewriting by a chat model."""

import threading
from dataclasses import replace

import pytest

from gatekeeper.compression.rewriting import RewriteJob, rewrite_segments
from gatekeeper.inference.cache import cache_for
from gatekeeper.settings import Settings
from gatekeeper.text.protected_facts import extract_protected_facts, find_missing_facts
from gatekeeper.text.tokens import count_tokens

from support.servers import build_error_response, build_stream_response

TEXT = "As was said before, Alice did in fact not pay the $19.90 for order A17 on 2024-05-20."
JOB = RewriteJob(TEXT, TEXT, 2)
VALID_REWRITE = "Alice did not pay $19.90 for order A17 on 2024-05-20."


@pytest.fixture
def settings(scripted_server):
    settings = Settings(rewriter_url=scripted_server.url, rewriter_model="gpt-4o")
    cache_for(settings).forget("rewrite:")
    return settings


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        (
            "Please don't bill Alice Smith 5% on Gi0/1. However, Bob owes $19.90 since Monday.",
            {"don't", "Alice Smith", "5%", "Gi0/1", "Bob", "$19.90", "Monday"},
        ),
        (
            "Клиент Иван Петров не оплатил 1500 рублей до 5 марта.",
            {"Иван Петров", "не", "1500", "5", "марта"},
        ),
        (
            "张伟在2024年没有向华为公司支付三百元，订单AB123。",
            {"张伟", "2024年", "没", "华为公司", "三百", "AB123"},
        ),
        ("Thanks, that is fine. Unfortunately I have to go.", set()),
    ],
)
def test_extract_protected_facts_finds_names_numbers_and_negations(text, facts):
    assert extract_protected_facts(text) == facts


@pytest.mark.parametrize(
    ("text", "rewritten_text", "expected"),
    [
        ("It is -5 now.", "It is 5 now.", {"-5"}),
        ("Use 10.0.0.1 here.", "Use 10.0.0.10 here.", {"10.0.0.1"}),
        ("Do not stop, and never wait.", "Do not stop, and wait.", {"never"}),
        ("It does not work.", "It doesn't work.", set()),
        ("Он уехал из Москвы.", "Москва позади.", set()),
        ("他不能退款。", "他能退款。", {"不"}),
    ],
)
def test_find_missing_facts_reports_changed_facts(text, rewritten_text, expected):
    assert find_missing_facts(text, rewritten_text) == expected


def test_rewrite_without_server_returns_verbatim_text():
    result = rewrite_segments([RewriteJob(TEXT, "Alice did not pay.", 3)], "Who paid?", Settings())
    assert (result.texts, result.dollars) == (["Alice did not pay."], 0)


def test_rewrite_uses_valid_draft_and_bills_it_once(scripted_server, settings, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-answers")
    usage = {"prompt_tokens": 100, "completion_tokens": 20}
    scripted_server.script = lambda request: build_stream_response(VALID_REWRITE, usage=usage)
    first, second = (rewrite_segments([JOB, JOB], "Who paid?", settings) for _ in range(2))
    assert first.texts == second.texts == [VALID_REWRITE, VALID_REWRITE]
    assert (first.dollars, second.dollars) == (pytest.approx(0.00045), 0)
    [request] = scripted_server.received
    assert request.body["temperature"] <= 0.2
    assert "sk-for-answers" not in str(request.headers)


def test_rewrite_cache_key_includes_text_question_level_and_model(scripted_server, settings):
    long_question = "Why? " * 300
    rewrite_segments(
        [JOB, replace(JOB, level=3), replace(JOB, text=f"So: {TEXT}")],
        f"{long_question} A",
        settings,
    )
    rewrite_segments([JOB], f"{long_question} B", settings)
    rewrite_segments([JOB], f"{long_question} B", replace(settings, rewriter_model="other"))
    assert len(scripted_server.received) == 5


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (build_stream_response(VALID_REWRITE.replace(" not", "")), "lost"),
        (build_stream_response(VALID_REWRITE.replace("19.90", "19.9")), "lost"),
        (build_stream_response(VALID_REWRITE.replace("Alice", "She")), "lost"),
        (build_stream_response(VALID_REWRITE.replace("pay", "pay Carol")), "added"),
        (build_stream_response(VALID_REWRITE.replace("not", "not never")), "added"),
        (build_stream_response(f"{TEXT} That is all."), "no shorter"),
        (build_stream_response(VALID_REWRITE, finish="length"), "cut off"),
        (build_error_response(401, "Bad key"), "GATEKEEPER_REWRITER_API_KEY"),
    ],
)
def test_rewrite_with_invalid_draft_returns_verbatim_text(
    scripted_server, settings, response, cause
):
    scripted_server.script = lambda request: response
    result = rewrite_segments([JOB], "Who paid?", settings)
    assert result.texts == [TEXT]
    assert cause in result.notes[0]


def test_rewrite_allows_omitted_facts_only_in_digest(scripted_server, settings):
    scripted_server.script = lambda request: build_stream_response(VALID_REWRITE)
    jobs = [RewriteJob(f"{TEXT} It was 20 degrees outside.", TEXT, level) for level in (2, 3)]
    assert rewrite_segments(jobs, "Who paid?", settings).texts == [TEXT, VALID_REWRITE]


def test_rewrite_sends_requests_concurrently(scripted_server, settings):
    barrier = threading.Barrier(3, timeout=10)
    scripted_server.script = lambda request: (barrier.wait(), build_stream_response(VALID_REWRITE))[
        1
    ]
    jobs = [replace(JOB, text=f"{word}, {TEXT}") for word in ("so", "well", "and")]
    assert rewrite_segments(jobs, "", settings).texts == [VALID_REWRITE] * 3


def test_rewrite_with_unreachable_server_returns_verbatim_text(closed_url):
    result = rewrite_segments([JOB], "Who paid?", Settings(rewriter_url=closed_url))
    assert result.texts == [TEXT]
    assert "--rewriter-url" in result.notes[0]


def test_rewrite_with_ollama_preserves_protected_facts(ollama_url):
    result = rewrite_segments(
        [JOB], "Who paid?", Settings(rewriter_url=ollama_url, rewriter_timeout=120)
    )
    [text] = result.texts
    assert result.output_tokens > 0
    assert all(fact in text for fact in ("Alice", "$19.90", "A17", "2024-05-20"))
    assert count_tokens(text) <= count_tokens(TEXT)
