import sys
from html.parser import HTMLParser

import pytest

from gatekeeper.errors import InputError
from gatekeeper.evaluation import metrics
from gatekeeper.evaluation.formatting import format_markdown_report, format_terminal_report
from gatekeeper.evaluation.intervals import (
    estimate_mean,
    estimate_paired_difference,
    estimate_proportion,
)
from gatekeeper.evaluation.report import render_html_report
from gatekeeper.evaluation.summary import summarize_records

from support.records import make_record, make_result

CORRECT_ANSWER_FIELDS = {
    "answer": "x",
    "exact_match": 1.0,
    "f1": 1.0,
    "contains": 1.0,
    "invented": [],
}


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


def test_intervals_match_known_values():
    assert estimate_proportion([1] * 8 + [0] * 2).interval == pytest.approx(
        (0.490, 0.943), abs=1e-3
    )
    assert estimate_proportion([1] * 10).interval == pytest.approx((0.722, 1), abs=1e-3)
    assert estimate_mean(range(100)).interval == pytest.approx((43.8, 55.2), abs=0.6)
    assert estimate_mean([3]).interval is None


def test_paired_difference_small_sample_has_wide_interval():
    low, high = estimate_paired_difference([0] * 10).interval
    assert low < -0.2 and high > 0.2
    assert not estimate_paired_difference([1, 1]).excludes_zero
    assert estimate_paired_difference([1] * 10).excludes_zero


def test_estimate_difference_pairs_same_budget_and_questions():
    records = [make_record(index, recalled=index < 10) for index in range(20)]
    records += [make_record(index, budget=2048) for index in range(20)]
    records += [make_record(index, "naive", recalled=index < 4) for index in reversed(range(10))]
    records += [make_record(index, "naive", budget=64) for index in range(10)]
    [(naive, gatekeeper)] = summarize_records(records)[0].comparison_pairs
    difference = naive.estimate_difference(gatekeeper, metrics.RECALL)
    assert (difference.mean, difference.count) == (-0.6, 10)
    assert "-60 [-87, -13]*" in format_terminal_report(make_result(records))


def test_metrics_unanswerable_questions_count_only_for_correct_abstention():
    records = [
        make_record(index, abstained=index == 0, **CORRECT_ANSWER_FIELDS) for index in range(4)
    ]
    unanswerable_fields = CORRECT_ANSWER_FIELDS | {
        "contains": 0.0,
        "answerable": False,
        "recalled": None,
    }
    records += [make_record(index, abstained=index == 4, **unanswerable_fields) for index in (4, 5)]
    [group] = summarize_records(records)[0].groups
    assert group.estimate_metric(metrics.FALSE_ABSTENTION).mean == 0.25
    assert group.estimate_metric(metrics.CORRECT_ABSTENTION).mean == 0.5
    assert group.estimate_metric(metrics.CONTAINS).mean == 1
    assert group.estimate_metric(metrics.RECALL).count == 4


def test_latency_counts_first_token_once_and_cost_is_per_thousand_queries():
    seconds = {"search": 1, "first token": 2, "answer": 3}
    [group] = summarize_records([make_record(0, seconds=seconds, dollars=0.002)])[0].groups
    assert group.estimate_metric(metrics.LATENCY).mean == 4
    assert group.estimate_metric(metrics.COST).mean == 2


@pytest.mark.parametrize(
    "render", [format_terminal_report, format_markdown_report, render_html_report]
)
def test_report_without_answer_model_marks_accuracy_not_measured(render):
    text = render(make_result([make_record(index) for index in range(6)]))
    assert "Answer accuracy: not measured" in text
    assert "Recall (%)" in text
    assert "F1 (%)" not in text and "Scorer in (tokens)" not in text


@pytest.mark.parametrize(
    "render", [format_terminal_report, format_markdown_report, render_html_report]
)
def test_report_with_skipped_prompts_states_count_and_reason(render):
    records = [make_record(index, **CORRECT_ANSWER_FIELDS) for index in range(6)]
    records += [make_record(index, "full", skipped="over the window") for index in range(6)]
    records += [
        make_record(index, "naive", **(CORRECT_ANSWER_FIELDS if index else {"skipped": "long"}))
        for index in range(6)
    ]
    text = " ".join(render(make_result(records)).split())
    assert "full @512: 6 of 6 prompts were too long for the answer model (over the window)" in text
    assert "100 [57, 100] n=5" in text
    assert "not measured" in text


def test_overview_table_has_tokens_accuracy_and_latency():
    fields = CORRECT_ANSWER_FIELDS | {"prompt_tokens": 90, "seconds": {"answer": 1.0}}
    text = format_markdown_report(make_result([make_record(0, **fields)]))
    assert "### Overview\n\n| Method | Prompt (tokens) | Contains (%) | Time (s) |" in text


def test_difference_table_method_without_budget_uses_largest_reference():
    records = [make_record(0, budget=2048), make_record(0), make_record(0, "full", budget=None)]
    assert "| full (vs @2048) |" in format_markdown_report(make_result(records))


def test_report_counts_questions_excluded_from_recall():
    assert "Recall covers 1 of 2" in format_markdown_report(
        make_result([make_record(0), make_record(1, recalled=None)])
    )


def test_report_has_breakdowns_by_kind_and_depth():
    text = format_markdown_report(
        make_result([make_record(index, recalled=index % 3 != 1) for index in range(12)])
    )
    assert "| Method | log (n=6) | prose (n=6) |" in text
    assert "| gatekeeper @512 | 100 [51, 100] | 0 [0, 49] | 100 [51, 100] |" in text


def test_terminal_report_wraps_wide_tables():
    records = [
        make_record(
            index, "a method with a very long name " * 2, f1=index / 9, contains=1, exact_match=0
        )
        for index in range(9)
    ]
    text = format_terminal_report(make_result(records))
    assert max(map(len, text.splitlines())) <= 100
    assert "Contains (%)" in text


def test_html_report_is_self_contained_and_escapes_user_text():
    markup = r"_<b>a|b</b> $\oops$"
    records = [
        make_record(
            index, markup, dataset=markup, kind=markup + str(index % 2), **CORRECT_ANSWER_FIELDS
        )
        for index in range(6)
    ]
    page = ParsedPage(render_html_report(make_result(records, notes=["<i>"])))
    assert page.tags.count("svg") == 5
    assert not {"b", "i", "img"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert markup in page.text and "<i>" in page.text
    assert r"\_\<b>a\|b\</b>" in format_markdown_report(make_result(records))


def test_terminal_report_without_records_prints_message():
    assert format_terminal_report(make_result([])) == "No questions were run."


@pytest.mark.parametrize("package", ["jinja2", "matplotlib"])
def test_html_report_without_package_raises_with_install_command(monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=r"pip install .*\[eval\]"):
        render_html_report(make_result([make_record(0)]))


def test_summary_table_has_recall_mean_tokens_and_median_time_of_answerable_questions():
    records = [
        make_record(index, recalled=index > 0, context_tokens=tokens, seconds={"search": seconds})
        for index, (tokens, seconds) in enumerate([(100, 1), (100, 2), (400, 9)])
    ]
    records.append(make_record(3, answerable=False, recalled=None, context_tokens=0))
    assert "| gatekeeper @512 | 67 | 200 | 2.00 |" in format_markdown_report(make_result(records))
    assert "Median time (s)" in format_terminal_report(make_result(records))


def test_report_lists_flags_and_extractive_answers_only_for_the_gate():
    records = [
        make_record(0, flagged=False, extractive_recalled=True, extractive_tokens=50),
        make_record(1, flagged=True, extractive_tokens=10, answerable=False, recalled=None),
        make_record(0, "naive"),
    ]
    text = format_markdown_report(make_result(records))
    flags, answers = (
        text.split(f"### {title}\n\n")[1].split("\n\n")[0]
        for title in ("No passages or low confidence", "Answer without a model")
    )
    assert flags.endswith("| gatekeeper @512 | 100 [21, 100] | 0 [0, 79] | embedded |")
    assert answers.endswith("| gatekeeper @512 | 100 [21, 100] | 50 | embedded |\n")
