"""`low_confidence` marks passages that are on the topic but lack the answer."""

import orjson
import pytest

from gatekeeper import gate, rerank
from gatekeeper.results import LOW_CONFIDENCE_WARNING

from support.paths import EXAMPLE_DIRECTORY

UNANSWERABLE_QUESTION = "What is the warranty period?"
MAX_LOW_CONFIDENCE_SCORE = 0.8


@pytest.fixture
def example_texts():
    return [path.read_text() for path in sorted(EXAMPLE_DIRECTORY.iterdir())]


def test_context_unanswerable_question_warns_first_in_prompt_and_warnings(example_keeper):
    context = example_keeper.context(UNANSWERABLE_QUESTION)
    assert context.low_confidence is True
    assert context.messages[-1]["role"] == "user"
    assert context.messages[-1]["content"].startswith(LOW_CONFIDENCE_WARNING)
    assert context.warnings[0] == LOW_CONFIDENCE_WARNING
    assert context.to_dict()["low_confidence"] is True


def test_context_unanswerable_question_has_no_score_near_1(example_keeper):
    context = example_keeper.context(UNANSWERABLE_QUESTION)
    scores = [candidate.score for candidate in context.candidates]
    assert scores == sorted(scores, reverse=True)
    assert max(scores + [passage.score for passage in context.passages]) < MAX_LOW_CONFIDENCE_SCORE


def test_ask_command_unanswerable_question_prints_warning_first(run_cli, example_index):
    result = run_cli("ask", UNANSWERABLE_QUESTION, "--index", example_index)
    assert result.returncode == 0
    assert result.stdout.startswith(LOW_CONFIDENCE_WARNING)


def test_ask_command_unanswerable_question_has_flag_in_json(run_cli, example_index):
    result = run_cli("ask", UNANSWERABLE_QUESTION, "--index", example_index, "--json")
    values = orjson.loads(result.stdout)
    assert values["low_confidence"] is True
    assert values["answer"].startswith(LOW_CONFIDENCE_WARNING)
    assert values["warnings"][0] == LOW_CONFIDENCE_WARNING
    assert max(passage["score"] for passage in values["passages"]) < MAX_LOW_CONFIDENCE_SCORE


def test_gate_unanswerable_question_is_flagged_or_not_found(example_texts):
    context = gate(UNANSWERABLE_QUESTION, example_texts)
    assert context.low_confidence or not context.passages


def test_rerank_unanswerable_question_has_no_score_near_1(example_texts):
    assert rerank(UNANSWERABLE_QUESTION, example_texts)[0].score < MAX_LOW_CONFIDENCE_SCORE


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Which firmware fixes the BGP flaps?", "Firmware 7.2"),
        ("How many ports does the K-200 have?", "| K-200 | 24 |"),
        ("What is the MTU of Gi0/1?", "mtu 9000"),
        ("Which law governs the agreement?", "Latvia"),
        ("When did fan 2 stop?", "13:41:09"),
        ("List all steps before an upgrade", "900 MB"),
    ],
)
def test_ask_answerable_question_is_not_flagged(example_keeper, question, expected):
    answer = example_keeper.ask(question)
    assert expected in answer.text
    assert answer.to_dict()["low_confidence"] is False
    assert LOW_CONFIDENCE_WARNING not in str([answer.text, answer.all_warnings])
    assert answer.context.messages[-1]["content"].startswith("<evidence>")


def test_context_without_passages_is_not_flagged(example_keeper):
    context = example_keeper.context(UNANSWERABLE_QUESTION, budget=1)
    assert context.reason
    assert not context.low_confidence
    assert LOW_CONFIDENCE_WARNING not in context.warnings
