"""Build the format-independent tables that the terminal, Markdown and HTML reports share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import TypeVar

from gatekeeper.evaluation import metrics
from gatekeeper.evaluation.intervals import Estimate
from gatekeeper.evaluation.leaders import format_budget, list_ranked_metrics
from gatekeeper.evaluation.metrics import Metric
from gatekeeper.evaluation.summary import REFERENCE_METHOD, DatasetSummary, RecordGroup

_KeyT = TypeVar("_KeyT", str, float)

NOT_MEASURED = "not measured"
LEGEND = (
    "Brackets hold 95% intervals. @N is a budget of N evidence tokens. n= marks a figure from "
    "fewer questions than others in its column. * marks a difference from "
    f"{REFERENCE_METHOD} whose interval excludes zero."
)


@dataclass(frozen=True)
class Table:
    """A titled table of formatted cells. The first column contains the row labels."""

    title: str
    header: list[str]
    rows: list[list[str]]
    is_detail: bool = False
    """Whether the terminal report omits the table."""
    scorers: list[str] = field(default_factory=list)
    """The scorer of each row; empty if the rows are not methods."""


def build_tables(summary: DatasetSummary) -> list[Table]:
    """Return the tables for which `summary` has data, in report order."""
    evidence = [metrics.RECALL, metrics.CONTEXT_TOKENS]
    if summary.has_metric(metrics.CONTAINS):
        overview = [metrics.PROMPT_TOKENS, metrics.CONTAINS, metrics.LATENCY, metrics.COST]
    else:
        overview = []
        evidence += [metrics.PROMPT_TOKENS, metrics.LATENCY]
    answers = [metrics.EXACT_MATCH, metrics.F1, metrics.CONTAINS, metrics.UNSUPPORTED_IDENTIFIERS]
    main_differences = [metrics.RECALL, metrics.CONTAINS, metrics.CONTEXT_TOKENS]
    other_differences = [metrics.EXACT_MATCH, metrics.F1, metrics.LATENCY, metrics.COST]
    abstention = [metrics.FALSE_ABSTENTION, metrics.CORRECT_ABSTENTION]
    cost = [
        metrics.TIME_TO_FIRST_TOKEN,
        metrics.OUTPUT_TOKENS,
        metrics.SCORER_PROMPT_TOKENS,
        metrics.SCORER_OUTPUT_TOKENS,
        metrics.COST,
    ]
    flags = [metrics.CORRECT_FLAG, metrics.FALSE_FLAG]
    extractive = [metrics.EXTRACTIVE_RECALL, metrics.EXTRACTIVE_TOKENS]
    gate_summary = replace(
        summary, groups=[group for group in summary.groups if group.records[0].flagged is not None]
    )
    facts = [metrics.WRITTEN_FACTS, metrics.UNSUPPORTED_FACTS]
    fact_summary = replace(
        summary, groups=[group for group in summary.groups if group.estimate_metric(facts[0])]
    )
    tables = [
        _build_summary_table(summary),
        _build_metric_table("Overview", summary, overview),
        _build_metric_table("Evidence", summary, evidence),
        _build_metric_table("Answers", summary, answers),
        _build_difference_table(summary, main_differences),
        _build_difference_table(summary, other_differences, is_detail=True),
        _build_metric_table("Abstention", summary, abstention),
        _build_metric_table("No passages or low confidence", gate_summary, flags),
        _build_metric_table("Answer without a model", gate_summary, extractive),
        _build_metric_table("Scorer's facts per question", fact_summary, facts),
        _build_metric_table("Latency and cost", summary, cost),
        _build_stage_table(summary),
    ]
    for metric in (metrics.RECALL, metrics.CONTAINS):
        tables += [
            _build_breakdown("kind", summary, metric, summary.kinds, RecordGroup.filter_by_kind),
            _build_breakdown("depth", summary, metric, summary.depths, RecordGroup.filter_by_depth),
        ]
    return [table for table in tables if table.rows and len(table.header) > 1]


def build_budget_tables(summary: DatasetSummary) -> list[Table]:
    """Return a table for each ranked metric, with a row per method and a column per budget."""
    groups = {(group.method, group.budget): group for group in summary.groups}
    groups_by_method = {group.method: group for group in summary.groups}
    scorers = _list_scorers(groups_by_method.values())

    def format_cell(group: RecordGroup | None, metric: Metric) -> str:
        if group is None or (mean := group.compute_mean(metric)) is None:
            return "-"
        return f"{mean:.0%} ({group.compute_mean(metrics.ANSWERABLE_CONTEXT_TOKENS) or 0:,.0f})"

    return [
        Table(
            f"{title} (mean context tokens) by budget",
            ["Method", *map(format_budget, summary.budgets)],
            [
                [
                    method,
                    *(
                        format_cell(groups.get((method, budget)), metric)
                        for budget in summary.budgets
                    ),
                ]
                for method in groups_by_method
            ],
            scorers=scorers,
        )
        for title, metric in list_ranked_metrics(summary).items()
    ]


def _build_summary_table(summary: DatasetSummary) -> Table:
    """Build a table of recall, mean tokens and median time on the answerable questions."""
    latency = metrics.restrict_metric(metrics.LATENCY, answerable=True)
    groups, rows = [], []
    for group in summary.groups:
        if (tokens := group.compute_mean(metrics.ANSWERABLE_CONTEXT_TOKENS)) is not None:
            groups.append(group)
            recall, seconds = group.estimate_metric(metrics.RECALL), group.compute_median(latency)
            rows.append(
                [
                    group.label,
                    _format_number(recall.mean, "%", signed=False) if recall else NOT_MEASURED,
                    _format_number(tokens, "tokens", signed=False),
                    "-" if seconds is None else _format_number(seconds, "s", signed=False),
                ]
            )
    header = ["Method", "Recall (%)", "Mean tokens", "Median time (s)"]
    return Table("Summary of answerable questions", header, rows, scorers=_list_scorers(groups))


def _build_stage_table(summary: DatasetSummary) -> Table:
    """Build a table of each stage's mean time over all questions, and the stages' total."""
    stages = metrics.build_stage_metrics(summary.records)
    groups = [group for group in summary.groups if group.compute_mean(metrics.LATENCY) is not None]
    rows = []
    for group in groups:
        means = [group.compute_mean(stage) or 0.0 for stage in stages]
        # Rounding the running totals makes the printed stage times add up to the printed total.
        totals = [round(total, 2) for total in accumulate(means, initial=0.0)]
        cells = [
            f"{end - start:.2f}" if mean else "-"
            for mean, (start, end) in zip(means, pairwise(totals), strict=True)
        ]
        rows.append([group.label, f"{totals[-1]:.2f}", *cells])
    header = ["Method", "Total (s)", *map(_format_metric_name, stages)]
    return Table("Mean time by stage", header, rows, is_detail=True, scorers=_list_scorers(groups))


def _build_metric_table(
    title: str, summary: DatasetSummary, column_metrics: Sequence[Metric]
) -> Table:
    columns = {
        _format_metric_name(metric): _format_cells(
            [group.estimate_metric(metric) for group in summary.groups], metric
        )
        for metric in column_metrics
        if summary.has_metric(metric)
    }
    return _assemble_table(title, summary.groups, columns, is_detail=False)


def _build_difference_table(
    summary: DatasetSummary, column_metrics: Sequence[Metric], *, is_detail: bool = False
) -> Table:
    pairs = summary.comparison_pairs
    columns = {
        _format_metric_name(metric): _format_cells(
            [group.estimate_difference(reference, metric) for group, reference in pairs],
            metric,
            signed=True,
        )
        for metric in column_metrics
        if summary.has_metric(metric)
    }
    title = f"Method minus {REFERENCE_METHOD}, same budget and questions"
    if is_detail:
        title += ": other measures"
    labels = [
        group.label + ("" if group.budget == reference.budget else f" (vs @{reference.budget})")
        for group, reference in pairs
    ]
    return _assemble_table(title, [group for group, _ in pairs], columns, is_detail, labels)


def _build_breakdown(
    dimension: str,
    summary: DatasetSummary,
    metric: Metric,
    keys: Sequence[_KeyT],
    filter_group: Callable[[RecordGroup, _KeyT], RecordGroup],
) -> Table:
    """Build a table of `metric` with one column for each of the `keys` of `dimension`."""
    columns = {}
    for key in keys:
        estimates = [filter_group(group, key).estimate_metric(metric) for group in summary.groups]
        if count := max(estimate.count if estimate else 0 for estimate in estimates):
            name = key if isinstance(key, str) else f"{key:g}"
            columns[f"{name} (n={count})"] = _format_cells(estimates, metric)
    title = f"{_format_metric_name(metric)} by {dimension}"
    # A single column would only repeat the overall value.
    return _assemble_table(
        title, summary.groups, columns if len(columns) > 1 else {}, is_detail=dimension != "kind"
    )


def _assemble_table(
    title: str,
    groups: Sequence[RecordGroup],
    columns: dict[str, list[str]],
    is_detail: bool,
    labels: Sequence[str] = (),
) -> Table:
    """Build a table with a row per group. `labels` replace the labels of `groups`, if given."""
    labels = labels or [group.label for group in groups]
    rows = [
        [label, *(cells[index] for cells in columns.values())] for index, label in enumerate(labels)
    ]
    return Table(title, ["Method", *columns], rows, is_detail, _list_scorers(groups))


def _list_scorers(groups: Iterable[RecordGroup]) -> list[str]:
    """Return the scorers of each group, which has several if its questions used different ones."""
    return [", ".join(dict.fromkeys(record.scorer for record in group.records)) for group in groups]


def _format_metric_name(metric: Metric) -> str:
    return f"{metric.name} ({metric.unit})"


def _format_cells(
    estimates: Sequence[Estimate | None], metric: Metric, *, signed: bool = False
) -> list[str]:
    """Format a column in the notation that `LEGEND` describes."""
    max_count = max((estimate.count for estimate in estimates if estimate), default=0)
    cells = []
    for estimate in estimates:
        if estimate is None:
            cells.append(NOT_MEASURED if metric.unit == "%" else "-")
            continue
        cell = _format_number(estimate.mean, metric.unit, signed)
        if estimate.interval is not None:
            low, high = (_format_number(bound, metric.unit, signed) for bound in estimate.interval)
            cell += f" [{low}, {high}]" if low != high else ""
        cell += "*" if signed and estimate.excludes_zero else ""
        cells.append(cell + (f" n={estimate.count}" if estimate.count < max_count else ""))
    return cells


def _format_number(value: float, unit: str, signed: bool) -> str:
    digits = {"s": 2, "facts": 1, "$": 2 if abs(value) >= 0.1 or not value else 3}.get(unit, 0)
    # Adding zero turns a rounded -0.0 into 0.0.
    rounded = round(100 * value if unit == "%" else value, digits) + 0.0
    return f"{rounded:{'+' if signed and rounded else ''}.{digits}f}"
