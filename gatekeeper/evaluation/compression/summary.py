"""Build the table that compares all compressors on all workloads."""

from collections.abc import Sequence
from statistics import median

from gatekeeper.evaluation.compression.cases import TASK_METRIC, VALUE_METRICS
from gatekeeper.evaluation.compression.measurement import (
    LOSSLESS_LABEL,
    UNCOMPRESSED_LABEL,
    CaseResult,
    Measurement,
    compute_replay_cost,
)
from gatekeeper.evaluation.tables import Table
from gatekeeper.llm.prices import PRICES

SUMMARY_LEGEND = (
    "Needed: needed values or answers kept. Task: inputs whose task statement is kept verbatim. "
    "ms: the median time per input. Under each model: the change in replay cost at its "
    "cached-token prices, against no compression / against level 1."
)
_COMPRESSOR_DESCRIPTIONS = {
    LOSSLESS_LABEL: "lossless; it writes repeated keys, lines and instructions once.",
    "up to level 2": "also trims prose and long lists.",
    "up to level 3": "also reduces old messages to their likely evidence.",
    "default": "all levels, each applied by a message's priority; it may drop messages.",
}


def describe_leaders(measurements: Sequence[Measurement]) -> list[str]:
    """Return a line per workload that names the compressor with the fewest output tokens."""
    lines = []
    for measurement in measurements:
        ranked = sorted(
            _group_by_level(measurement).items(),
            key=lambda item: sum(result.tokens_after for result in item[1]),
        )
        scores = [
            f"{level} saves {format_saving(results)}"
            + (
                ""
                if (kept := _format_kept_count(results, VALUE_METRICS)) == "-"
                else f" and keeps {kept} needed values"
            )
            for level, results in ranked[:2]
        ]
        if scores:
            lines.append(f"{measurement.label}: {'; next, '.join(scores)}.")
    return lines


def describe_compressors(measurements: Sequence[Measurement]) -> list[str]:
    """Return a line that explains each of the built-in compressors in `measurements`."""
    levels = {result.level for measurement in measurements for result in measurement.outcomes}
    return [
        f"{level}: {text}" for level, text in _COMPRESSOR_DESCRIPTIONS.items() if level in levels
    ]


def build_summary_table(measurements: Sequence[Measurement]) -> Table:
    """Return one row for each workload and compressor in `measurements`."""
    rows = []
    for measurement in measurements:
        for level, results in _group_by_level(measurement).items():
            rows.append(
                [
                    measurement.label,
                    level,
                    format_saving(results),
                    _format_kept_count(results, VALUE_METRICS),
                    _format_kept_count(results, [TASK_METRIC]),
                    f"{1000 * median(result.seconds for result in results):,.0f}",
                    *(_format_cost_changes(measurement, level, model) for model in PRICES),
                ]
            )
    return Table("Summary", ["Set", "Compressor", "Saved", "Needed", "Task", "ms", *PRICES], rows)


def format_saving(results: Sequence[CaseResult]) -> str:
    """Return the fraction of tokens removed, pooled over `results`, as a percentage."""
    tokens_before = sum(result.tokens_before for result in results)
    tokens_after = sum(result.tokens_after for result in results)
    return f"{1 - tokens_after / tokens_before:.1%}" if tokens_before else "-"


def _group_by_level(measurement: Measurement) -> dict[str, list[CaseResult]]:
    results_by_level: dict[str, list[CaseResult]] = {}
    for result in measurement.outcomes:
        results_by_level.setdefault(result.level, []).append(result)
    return results_by_level


def _format_kept_count(results: Sequence[CaseResult], metrics: Sequence[str]) -> str:
    flags = [flag for result in results for name in metrics for flag in result.kept.get(name, ())]
    return f"{sum(flags)}/{len(flags)}" if flags else "-"


def _format_cost_changes(measurement: Measurement, level: str, model: str) -> str:
    cost, *baseline_costs = (
        compute_replay_cost(
            [replay for replay in measurement.replays if replay.level == label], model
        )
        for label in (level, UNCOMPRESSED_LABEL, LOSSLESS_LABEL)
    )
    return " / ".join(
        f"{cost / baseline_cost - 1:+.1%}" if baseline_cost else "-"
        for baseline_cost in baseline_costs
    )
