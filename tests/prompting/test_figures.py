"""The scores, statuses, token counts and durations of a context agree with each other."""

import random
import re
from decimal import Decimal
from time import perf_counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper import Document, Gatekeeper, Settings, gate
from gatekeeper.chunking.chunker import build_single_chunk
from gatekeeper.prompting.candidates import build_candidates, format_score, format_threshold
from gatekeeper.prompting.coverage import build_coverage_warning
from gatekeeper.results import Query
from gatekeeper.scoring.scorer import Fact, ScoredChunk
from gatekeeper.scoring.selection_types import ListMatches
from gatekeeper.selection.selector import add_list_matches, select_chunks
from gatekeeper.text.tokens import count_tokens

from support.pipeline import build_context_from_scores

EXAMPLE_QUESTIONS = [
    "How do I upgrade the firmware?",
    "Which firmware fixes the BGP flaps?",
    "Which interfaces are in VLAN 20?",
    "List all log lines about BGP.",
    "How many times did the BGP session go down?",
    "What changed in the latest version?",
    "Summarise the support contract.",
    "Compare the release notes and the support contract.",
    "Who signed the support contract?",
    "How do I bake sourdough bread?",
]
THRESHOLDS = [0, 0.3, 0.6, 0.6, 0.6, 0.625, 0.75, 0.9, 1]
BUDGETS = [None, None, 5, 40, 90, 200, 2000]
DEVICE_QUESTION = "Which devices run 15.2(4)?"
DEVICES = [Document(f"d{n}", f"Device sw-{n} runs 15.2(4) in hall {n}.") for n in range(8)]


def build_scored_chunk(name, score, **fields):
    chunk = build_single_chunk(Document(name, f"Device {name} has 8 ports."), 200)
    return ScoredChunk(chunk, score, (Fact(0, 1),), "test", **fields)


def assert_candidates_agree(context):
    threshold = format_threshold(context.threshold)
    scores = [candidate.score for candidate in context.candidates]
    assert scores == sorted(scores, reverse=True)
    for candidate in context.candidates:
        is_passing = candidate.score >= context.threshold
        assert (Decimal(candidate.display_score) >= Decimal(threshold)) == is_passing
        assert float(candidate.display_score) == pytest.approx(candidate.score, abs=0.01)
        assert candidate.text.strip() and candidate.reason.endswith(".")
        assert (candidate.fate == "kept") == bool(candidate.label)
        if candidate.fate != "kept" and not candidate.reason.startswith("Selected by"):
            assert (candidate.fate == f"under {threshold}") != is_passing
        elif not is_passing:
            assert candidate.reason.startswith(("Shown as context", "Selected by"))
    if context.low_confidence:
        assert scores[0] <= max(0.7, context.threshold)
    if match := re.search(r"the best of (\d+) had ([\d.]+)\.", context.reason):
        assert (int(match[1]), match[2]) == (len(scores), context.candidates[0].display_score)
        assert scores[0] < context.threshold


def assert_passages_agree(context):
    assert bool(context.passages) != bool(context.reason)
    passages = {passage.label: passage for passage in context.passages}
    for label in {candidate.label for candidate in context.candidates} - {""}:
        shown = [candidate for candidate in context.candidates if candidate.label == label]
        assert passages[label].score == shown[0].score
        assert all(candidate.text in passages[label].text for candidate in shown)


@given(st.floats(0, 1), st.one_of(st.sampled_from(THRESHOLDS), st.floats(0, 1)), st.booleans())
def test_format_score_stays_on_its_side_of_threshold(score, threshold, is_near):
    score = max(0, threshold - score / 1000) if is_near else score
    is_passing = Decimal(format_score(score, threshold)) >= Decimal(format_threshold(threshold))
    assert is_passing == (score >= threshold)


@pytest.mark.parametrize(
    ("score", "threshold", "expected"),
    [(0.5999, 0.6, "0.59"), (0.29, 0.6, "0.29"), (0.6259, 0.625, "0.625"), (1e-9, 0, "0.00")],
)
def test_format_score_rounds_down(score, threshold, expected):
    assert format_score(score, threshold) == expected


@pytest.mark.parametrize("question", EXAMPLE_QUESTIONS)
def test_context_with_random_settings_has_consistent_figures(example_index, question):
    generator = random.Random(question)
    for _ in range(5):
        threshold, budget = generator.choice(THRESHOLDS), generator.choice(BUDGETS)
        settings = Settings(threshold=threshold, budget=budget, keep=generator.choice([1, 2, 10]))
        keeper = Gatekeeper(example_index, settings=settings)
        start_time = perf_counter()
        context = keeper.context(question)
        elapsed_seconds = perf_counter() - start_time
        assert sum(context.seconds.values()) == pytest.approx(elapsed_seconds, rel=0.1, abs=0.1)
        assert min(context.seconds.values()) >= 0
        assert context.threshold == threshold
        assert_candidates_agree(context)
        assert_passages_agree(context)
        values = context.to_dict()
        assert values["tokens"] == count_tokens(context.text) <= (budget or values["tokens"])
        assert values["tokens_before"] == sum(item["tokens"] for item in values["candidates"])
        assert values["tokens_saved"] == values["tokens_before"] - values["tokens"]


@pytest.mark.parametrize("budget", [40, 90, None])
def test_gate_list_warning_counts_shown_lines(budget):
    context = gate(DEVICE_QUESTION, DEVICES, budget=budget, settings=Settings(keep=2))
    shown_count = context.text.count("runs 15.2(4)")
    warning = f"Coverage is partial: {shown_count} of 8 matching lines are shown."
    assert (warning in context.warnings) == (shown_count < 8) == bool(budget)
    assert {candidate.fate for candidate in context.candidates} <= {"kept", "over budget"}
    assert_candidates_agree(context)
    assert_passages_agree(context)


def test_context_with_one_short_passage_has_negative_tokens_saved():
    query = Query("Ports?", "Ports?")
    context = build_context_from_scores(query, [build_scored_chunk("a", 0.9)], Settings())
    assert context.to_dict()["tokens_saved"] == context.tokens_before - context.tokens < 0


def test_build_candidates_list_matches_report_higher_score_and_reason():
    scored_chunks = [
        build_scored_chunk("best", 0.9),
        build_scored_chunk("second", 0.83),
        build_scored_chunk("low", 0.318),
        build_scored_chunk("unread", 0.2, is_read=False),
        build_scored_chunk("other", 0.1, is_read=False),
    ]
    matches = [
        ScoredChunk(scored.chunk, 0.9, scored.facts, "matching words", is_read=False)
        for scored in scored_chunks[1:4]
    ]
    selection = select_chunks(scored_chunks, threshold=0.6, max_chunks=1)
    selection = add_list_matches(selection, ListMatches(matches), threshold=0.6)
    labels = {scored.chunk.key: "1" for scored in scored_chunks[:3]}
    _, second, low, unread, other = build_candidates(
        scored_chunks, selection, labels, Settings(budget=50), low_confidence=False
    ).values()
    assert (second.display_score, second.judge, second.fate) == ("0.83", "test", "kept")
    assert (low.display_score, low.judge) == ("0.60", "matching words")
    assert low.reason.endswith("the model gave 0.31.")
    assert unread.fate == "over budget" and "budget of 50 tokens" in unread.reason
    assert "not read by the model" in unread.reason
    assert other.fate == "under 0.6" and other.reason.startswith("Not read by the model")


@pytest.mark.parametrize(
    ("shown_count", "expected"),
    [
        (1, "Coverage is partial: 1 of at least 2 matching lines are shown."),
        (2, "Coverage may be partial: the search stopped after 2 matching lines."),
    ],
)
def test_build_coverage_warning_with_truncated_search_states_lower_bound(shown_count, expected):
    chunks = [build_scored_chunk(name, 0.9) for name in "ab"]
    shown_sentences = {scored.chunk.key: {0} for scored in chunks[:shown_count]}
    assert build_coverage_warning(ListMatches(chunks, 5), shown_sentences, 0) == expected
