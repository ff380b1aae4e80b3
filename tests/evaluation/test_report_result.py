"""The result that opens each report: leaders, fitted sets, methods, scorers and stage times."""

from dataclasses import replace

import pytest

from gatekeeper.evaluation import metrics
from gatekeeper.evaluation.charts import assign_styles, plot_by_tokens
from gatekeeper.evaluation.compression.cases import NEEDED_METRIC
from gatekeeper.evaluation.compression.measurement import CaseResult, Measurement
from gatekeeper.evaluation.compression.report import write_report
from gatekeeper.evaluation.fitted_sets import compute_question_digests, describe_fitted_sets
from gatekeeper.evaluation.formatting import format_markdown_report, format_terminal_report
from gatekeeper.evaluation.leaders import UNRANKED_MESSAGE, build_findings
from gatekeeper.evaluation.needle import generate
from gatekeeper.evaluation.questions import Question, QuestionSet
from gatekeeper.evaluation.report import render_html_report
from gatekeeper.evaluation.summary import pool_records
from gatekeeper.evaluation.tables import build_tables
from gatekeeper.evaluation.variants import METHOD_LABELS, describe_methods
from gatekeeper.scoring.calibration import load_calibration

from support.records import make_record, make_records, make_result

FITTED_QUESTION = Question("1", "Who signs?", evidence=(("The director signs.",),))
OTHER_QUESTION = replace(FITTED_QUESTION, evidence=(("The auditor signs.",),))


def build_recall_findings(records):
    return build_findings(pool_records(records), metrics.RECALL)


@pytest.mark.parametrize(
    ("baseline_hits", "expected_headline", "expected_detail"),
    [
        (20, "gatekeeper leads with 80%", "Ahead of naive (40%) by 40 points [24, 53]."),
        (39, "gatekeeper leads with 80%, within the noise", "naive (78%)"),
        (40, "naive and gatekeeper tie at 80%", "naive needs the fewest tokens, 300."),
        (50, "naive leads with 100%", "Ahead of gatekeeper (80%) by 20 points"),
    ],
)
def test_findings_distinguish_lead_noise_and_tie(baseline_hits, expected_headline, expected_detail):
    [finding] = build_recall_findings(
        make_records("gatekeeper", 40) + make_records("naive", baseline_hits, context_tokens=300)
    )
    assert finding.headline == expected_headline
    assert expected_detail in finding.detail


def test_findings_rank_each_budget_separately_and_exclude_full_context():
    records = make_records("gatekeeper", 45, budget=None)
    records += make_records("full context", 50, budget=None, context_tokens=90_000)
    records += make_records("gatekeeper", 20, budget=2048) + make_records("naive", 45, budget=2048)
    records += make_records("gatekeeper", 30) + make_records("naive", 10)
    assert [(finding.label, finding.headline) for finding in build_recall_findings(records)] == [
        ("512 tokens", "gatekeeper leads with 60%"),
        ("2,048 tokens", "naive leads with 90%"),
        ("No budget", "gatekeeper reaches 90% in 400 tokens"),
        ("Full context", "100% in 90,000 tokens"),
    ]


def test_findings_compare_leading_gate_with_baseline_instead_of_its_variant():
    records = make_records("gatekeeper, no tail", 50) + make_records("gatekeeper", 30)
    [finding] = build_recall_findings(records + make_records("naive", 20))
    assert finding.headline == "“gatekeeper, no tail” leads with 100%"
    assert finding.detail.startswith("Ahead of naive (40%)")


def test_pool_records_with_equal_question_ids_keeps_each_set():
    records = make_records("gatekeeper", 50, dataset="a") + make_records("gatekeeper", 0)
    [group] = pool_records(records).groups
    estimate = group.estimate_metric(metrics.RECALL)
    assert (estimate.mean, estimate.count) == (0.5, 100)


@pytest.mark.parametrize("render", [format_markdown_report, render_html_report])
def test_report_opens_with_accuracy_then_recall_before_conditions_and_sets(render):
    records = make_records("gatekeeper", 40, contains=0.0) + make_records("RAPTOR", 9, contains=1.0)
    text = render(make_result(records, fitted_sets="Fitted on none."))
    expected_order = [
        "Fitted on none.",
        "RAPTOR leads with 100%",
        "gatekeeper leads with 80%",
        "needle: 50 questions",
    ]
    assert sorted(expected_order, key=text.index) == expected_order
    assert text.index("tree of summaries") < text.index("gatekeeper eval needle")


def test_terminal_report_ends_with_result():
    text = format_terminal_report(make_result(make_records("gatekeeper", 40)))
    assert "512 tokens: gatekeeper reaches 80%." in text.partition("Result\n======")[2]


@pytest.mark.parametrize("render", [format_markdown_report, render_html_report])
def test_report_without_evidence_or_answers_ranks_no_method(render):
    assert UNRANKED_MESSAGE in render(make_result([make_record(0, recalled=None)]))


def test_describe_methods_covers_every_method():
    labels = [*METHOD_LABELS.values()]
    assert set(describe_methods(labels)) == set(labels)
    assert list(describe_methods(["RAPTOR (extractive)"])) == ["RAPTOR (extractive)"]


def test_tables_name_the_scorer_of_each_row():
    records = make_records("gatekeeper", 9, scorer="judge") + make_records(
        "naive", 9, scorer="none"
    )
    tables = build_tables(pool_records(records))
    assert {
        (row[0], scorer)
        for table in tables
        for row, scorer in zip(table.rows, table.scorers, strict=True)
    } == {("gatekeeper @512", "judge"), ("naive @512", "none")}


def test_stage_table_with_rare_stage_adds_up_to_total():
    seconds = {"search": 0.014, "score": 0.104, "assemble": 0.014}
    records = [make_record(index, seconds=seconds) for index in range(9)]
    records.append(make_record(9, seconds=seconds | {"paraphrases": 1.24}))
    [table] = [table for table in build_tables(pool_records(records)) if "stage" in table.title]
    total, *stage_seconds = map(float, table.rows[0][1:])
    assert total == 0.26
    assert sum(stage_seconds) == pytest.approx(total)


def test_chart_with_full_context_keeps_x_range_of_other_methods():
    records = make_records("gatekeeper", 40)
    records += make_records("full context", 50, budget=None, context_tokens=180_000)
    summary = pool_records(records)
    figure = plot_by_tokens(summary, metrics.RECALL, "Recall", assign_styles(summary))
    assert figure.axes[0].get_xlim()[1] < 1000
    assert figure.legends[0].get_texts()[-1].get_text() == "full context, 180,000 tokens"


@pytest.mark.parametrize(
    ("questions", "expected"),
    [
        (
            [replace(FITTED_QUESTION, id="9", question="WHO signs")],
            "was fitted on the questions of nq.",
        ),
        ([FITTED_QUESTION, OTHER_QUESTION], "nq (1 of 2 questions)"),
        ([OTHER_QUESTION], "was not fitted on the questions of nq."),
    ],
)
def test_describe_fitted_sets_matches_content_not_name(monkeypatch, questions, expected):
    digests = compute_question_digests([FITTED_QUESTION])
    monkeypatch.setattr(load_calibration(), "question_digests", digests)
    assert expected in describe_fitted_sets([QuestionSet("nq", [], questions)])


def test_describe_fitted_sets_recognizes_needle_generator_and_fitted_seed():
    haystack = replace(generate(seed=3, pages=20, questions=5), name="mine")
    assert "tuned on the generator of mine" in describe_fitted_sets([haystack])
    fitted = generate(seed=101, depths=(0.1, 0.3, 0.5, 0.7, 0.9), questions=120)
    assert "was fitted on the questions of needle." in describe_fitted_sets([fitted])


def test_compression_report_opens_with_largest_saving_and_its_losses(tmp_path):
    results = [
        CaseResult("1", level, 100, tokens_after, {NEEDED_METRIC: [True, is_kept]}, [], 0.1)
        for level, tokens_after, is_kept in [("level 1", 90, True), ("default", 40, False)]
    ]
    write_report([Measurement("Runs", results, [], [], "runs")], [], "gatekeeper", {}, tmp_path)
    text = (tmp_path / "compression.md").read_text()
    assert text.startswith("# Results\n\n- runs: default saves 60.0% and keeps 1/2 needed values")
    assert "- level 1: lossless" in text
