"""Stage times add up to the time of a query."""

from time import perf_counter, sleep

import pytest

from gatekeeper.evaluation import metrics
from gatekeeper.evaluation.questions import Question
from gatekeeper.evaluation.summary import summarize_records
from gatekeeper.inference.memoization import compute_memoized, memoize_inference
from gatekeeper.runtime import StageTimer

from support.question_sets import EXAMPLE_QUESTION_SET, FIRMWARE_QUESTION, run_questions

MODEL_SECONDS = 0.05


def run_slow_model(items):
    sleep(MODEL_SECONDS)
    return list(items)


def test_stage_timer_adds_reused_inference_to_the_stage_that_reused_it():
    with memoize_inference():
        timer = StageTimer()
        start = perf_counter()
        compute_memoized("model", ["a"], run_slow_model)
        original_seconds = perf_counter() - start
        with timer.measure_stage("paraphrases"):
            compute_memoized("model", ["a"], pytest.fail)
        with timer.measure_stage("score"):
            pass
    assert timer.seconds["paraphrases"] >= MODEL_SECONDS
    assert timer.seconds["score"] < original_seconds / 2


def test_stage_means_add_up_to_mean_latency_when_queries_run_different_stages(tmp_path):
    questions = [FIRMWARE_QUESTION, Question("2", "How do I bake sourdough bread?")]
    records = run_questions(
        tmp_path, EXAMPLE_QUESTION_SET.documents, questions, ["gatekeeper", "rerank"], [100, 400]
    )
    assert "paraphrases" not in records[0].seconds and "paraphrases" in records[4].seconds
    assert all(seconds >= 0 for record in records for seconds in record.seconds.values())
    [summary] = summarize_records(records)
    for group in summary.groups:
        means = [
            group.estimate_metric(stage).mean for stage in metrics.build_stage_metrics(records)
        ]
        assert sum(means) == pytest.approx(group.estimate_metric(metrics.LATENCY).mean)
