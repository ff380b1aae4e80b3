"""Format compression measurements for the terminal, and write them as Markdown and JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path

import orjson

from gatekeeper.evaluation.compression.measurement import (
    UNCOMPRESSED_LABEL,
    CaseResult,
    Measurement,
    ReplayResult,
    compute_replay_cost,
)
from gatekeeper.evaluation.compression.replay import TokenUsage
from gatekeeper.evaluation.compression.summary import (
    SUMMARY_LEGEND,
    build_summary_table,
    describe_compressors,
    describe_leaders,
    format_saving,
)
from gatekeeper.evaluation.formatting import (
    format_markdown_conditions,
    format_markdown_list,
    format_markdown_table,
    format_terminal_table,
    wrap_lines,
)
from gatekeeper.evaluation.intervals import estimate_proportion
from gatekeeper.evaluation.tables import Table
from gatekeeper.llm.prices import PRICES, REFERENCE_MODEL

_LEGEND = "Tokens leave out the system prompt, except in replays. Brackets hold 95% intervals."
FILE_NAMES = ("compression.md", "compression.json")


def format_terminal_report(measurement: Measurement) -> str:
    """Return the title, tables and notes of `measurement` as plain text."""
    title = f"{measurement.name}\n{'=' * len(measurement.name)}"
    tables = map(format_terminal_table, build_tables(measurement))
    return "\n\n".join(filter(None, [title, *tables, wrap_lines(list(measurement.notes))]))


def format_terminal_summary(measurements: Sequence[Measurement], notes: Sequence[str]) -> str:
    """Return the table over all `measurements`, the legends and `notes` as plain text."""
    table = format_terminal_table(build_summary_table(measurements))
    return f"{table}\n\n{wrap_lines([SUMMARY_LEGEND, _LEGEND, *notes])}"


def write_report(
    measurements: Sequence[Measurement],
    notes: Sequence[str],
    command: str,
    environment: Mapping[str, str],
    output_directory: Path,
) -> None:
    """Write the tables to compression.md and the individual results to compression.json.

    Args:
        measurements: The results of each workload.
        notes: Printed under the summary table.
        command: The command line that produced them.
        environment: The result of `describe_environment`.
        output_directory: Created if it does not exist.
    """
    output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    summary = format_markdown_table(build_summary_table(measurements))
    blocks = ["# Results", format_markdown_list(describe_leaders(measurements)), summary]
    blocks += [SUMMARY_LEGEND, format_markdown_list(describe_compressors(measurements)), *notes]
    blocks.append(format_markdown_conditions(command, environment))
    for measurement in measurements:
        tables = map(format_markdown_table, build_tables(measurement))
        blocks += [f"## {measurement.name}", *tables, *measurement.notes]
    markdown_path, json_path = (output_directory / name for name in FILE_NAMES)
    markdown_path.write_text("\n\n".join([*blocks, _LEGEND]) + "\n", encoding="utf-8")
    report = {"command": command, "about": environment, "workloads": measurements}
    json_path.write_bytes(orjson.dumps(report, option=orjson.OPT_INDENT_2))


def build_tables(measurement: Measurement) -> list[Table]:
    """Return the saving table and the replay cost table of `measurement`, omitting an empty one."""
    tables = [_build_saving_table(measurement.outcomes)] if measurement.outcomes else []
    if measurement.replays:
        tables.append(_build_cost_table(measurement.replays))
    return tables


def _build_saving_table(results: Sequence[CaseResult]) -> Table:
    metrics = list(dict.fromkeys(metric for result in results for metric in result.kept))
    rows = []
    for level in dict.fromkeys(result.level for result in results):
        level_results = [result for result in results if result.level == level]
        tokens_before = sum(result.tokens_before for result in level_results)
        tokens_after = sum(result.tokens_after for result in level_results)
        recalls = [_format_recall(level_results, metric) for metric in metrics]
        saving = format_saving(level_results)
        rows.append([level, f"{tokens_before:,}", f"{tokens_after:,}", saving, *recalls])
    title = f"Saving and recall, pooled over {len(results) // len(rows)} inputs"
    return Table(title, ["Level", "Tokens", "After", "Saved", *metrics], rows)


def _format_recall(results: Sequence[CaseResult], metric: str) -> str:
    flags = [is_met for result in results for is_met in result.kept.get(metric, ())]
    estimate = estimate_proportion(flags)
    low, high = estimate.interval or (0, 1)
    return f"{sum(flags)}/{len(flags)} {estimate.mean:.1%} [{100 * low:.0f}, {100 * high:.0f}]"


def _build_cost_table(replays: Sequence[ReplayResult]) -> Table:
    rows, baseline_costs = [], dict[str, float]()
    for level in dict.fromkeys(replay.level for replay in replays):
        level_replays = [replay for replay in replays if replay.level == level]
        usages = [
            astuple(replay.bill) for replay in level_replays if replay.model == REFERENCE_MODEL
        ]
        total = TokenUsage(*map(sum, zip(*usages, strict=True)))
        cached_fraction = total.cached_tokens / max(1, total.prompt_tokens)
        row = [level, f"{total.prompt_tokens:,}", f"{cached_fraction:.0%}"]
        for model in PRICES:
            cost = compute_replay_cost(level_replays, model)
            # The first row is the uncompressed baseline.
            baseline_cost = baseline_costs.setdefault(model, cost)
            is_comparable = level != UNCOMPRESSED_LABEL and baseline_cost
            change = f" ({cost / baseline_cost - 1:+.1%})" if is_comparable else ""
            row.append(f"${cost:.4f}{change}")
        rows.append(row)
    title = (
        f"Turn by turn with a prompt cache: {len(usages)} conversations, {total.requests} requests"
    )
    return Table(title, ["Level", "Prompt tokens", "Cached", *PRICES], rows)
