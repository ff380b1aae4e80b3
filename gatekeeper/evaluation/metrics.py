"""Define the reported metrics and how each is extracted from a record."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from gatekeeper.evaluation.records import FIRST_TOKEN_STAGE, Record

ValueGetter = Callable[[Record], float | None]


@dataclass(frozen=True)
class Metric:
    """A quantity that is measured per record and averaged in the report."""

    name: str
    unit: str
    """`%`, `tokens`, `facts`, `s` or `$`."""
    get_value: ValueGetter
    """Returns a record's value, or None to exclude the record."""
    is_binary: bool = False
    """Whether every value is 0 or 1, which determines the type of confidence interval."""


def build_stage_metrics(records: Iterable[Record]) -> list[Metric]:
    """Return a latency metric for each stage that occurs in `records`.

    A stage that a query did not run counts as 0, so the means add up to the mean of `LATENCY`.
    """

    def build_metric(stage: str) -> Metric:
        return Metric(
            stage, "s", lambda record: record.seconds.get(stage, 0) if _is_timed(record) else None
        )

    stages = dict.fromkeys(stage for record in records for stage in record.seconds)
    return [build_metric(stage) for stage in stages if stage != FIRST_TOKEN_STAGE]


def restrict_metric(metric: Metric, *, answerable: bool) -> Metric:
    """Return `metric` restricted to the records whose `answerable` field has the given value."""
    return replace(
        metric,
        get_value=lambda record: (
            metric.get_value(record) if record.answerable == answerable else None
        ),
    )


def _build_flag_metric(name: str, *, answerable: bool) -> Metric:
    metric = Metric(name, "%", lambda record: record.flagged, is_binary=True)
    return restrict_metric(metric, answerable=answerable)


def _build_accuracy_metric(name: str, get_value: ValueGetter, *, is_binary: bool) -> Metric:
    """Build a metric that covers only answerable questions."""
    return restrict_metric(Metric(name, "%", get_value, is_binary), answerable=True)


def _build_abstention_metric(name: str, *, answerable: bool) -> Metric:
    def get_value(record: Record) -> bool | None:
        return record.abstained if record.answerable == answerable and not record.skipped else None

    return Metric(name, "%", get_value, is_binary=True)


def _is_timed(record: Record) -> bool:
    return bool(record.seconds) and not record.skipped


def _compute_total_seconds(record: Record) -> float | None:
    if not _is_timed(record):
        return None
    return sum(seconds for stage, seconds in record.seconds.items() if stage != FIRST_TOKEN_STAGE)


RECALL = Metric("Recall", "%", lambda record: record.recalled, is_binary=True)
EXACT_MATCH = _build_accuracy_metric("Exact", lambda record: record.exact_match, is_binary=True)
F1 = _build_accuracy_metric("F1", lambda record: record.f1, is_binary=False)
CONTAINS = _build_accuracy_metric("Contains", lambda record: record.contains, is_binary=True)
UNSUPPORTED_IDENTIFIERS = Metric(
    "Invented",
    "%",
    lambda record: None if record.invented is None else bool(record.invented),
    is_binary=True,
)
FALSE_ABSTENTION = _build_abstention_metric("Abstained, answerable", answerable=True)
CORRECT_ABSTENTION = _build_abstention_metric("Abstained, no answer", answerable=False)
FALSE_FLAG = _build_flag_metric("Flagged, answerable", answerable=True)
CORRECT_FLAG = _build_flag_metric("Flagged, no answer", answerable=False)
EXTRACTIVE_RECALL = Metric(
    "Answer recall", "%", lambda record: record.extractive_recalled, is_binary=True
)
EXTRACTIVE_TOKENS = restrict_metric(
    Metric("Answer", "tokens", lambda record: record.extractive_tokens), answerable=True
)
CONTEXT_TOKENS = Metric("Context", "tokens", lambda record: record.context_tokens)
ANSWERABLE_CONTEXT_TOKENS = restrict_metric(CONTEXT_TOKENS, answerable=True)
PROMPT_TOKENS = Metric("Prompt", "tokens", lambda record: record.prompt_tokens)
OUTPUT_TOKENS = Metric(
    "Output", "tokens", lambda record: None if record.answer is None else record.output_tokens
)
SCORER_PROMPT_TOKENS = Metric("Scorer in", "tokens", lambda record: record.scorer_prompt_tokens)
SCORER_OUTPUT_TOKENS = Metric("Scorer out", "tokens", lambda record: record.scorer_output_tokens)
WRITTEN_FACTS = Metric("Written", "facts", lambda record: record.written_fact_count or None)
UNSUPPORTED_FACTS = Metric(
    "Unsupported",
    "facts",
    lambda record: record.unsupported_fact_count if record.written_fact_count else None,
)
COST = Metric(
    "Per 1,000 queries",
    "$",
    lambda record: None if record.dollars is None or record.skipped else 1000 * record.dollars,
)
TIME_TO_FIRST_TOKEN = Metric(
    "First token", "s", lambda record: record.seconds.get(FIRST_TOKEN_STAGE)
)
LATENCY = Metric("Time", "s", _compute_total_seconds)
