"""Group records by dataset, method and budget, and aggregate their metrics."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import Self

from gatekeeper.evaluation.intervals import (
    Estimate,
    estimate_mean,
    estimate_paired_difference,
    estimate_proportion,
)
from gatekeeper.evaluation.metrics import Metric
from gatekeeper.evaluation.records import Record
from gatekeeper.evaluation.variants import METHOD_LABELS, PIPELINE_OVERRIDES

REFERENCE_METHOD = "gatekeeper"
"""The method with which all others are compared."""


@dataclass(frozen=True)
class RecordGroup:
    """The records of one method with one budget."""

    method: str
    budget: int | None
    records: list[Record]

    @property
    def label(self) -> str:
        """The row label, such as `gatekeeper @512`."""
        return self.method if self.budget is None else f"{self.method} @{self.budget}"

    @property
    def is_full_context(self) -> bool:
        """Whether the method sends every document."""
        return self.method == METHOD_LABELS["full"]

    @property
    def is_gate(self) -> bool:
        """Whether the method is the gate or one of its variants, as opposed to a baseline."""
        return any(self.method == METHOD_LABELS[method] for method in PIPELINE_OVERRIDES)

    def estimate_metric(self, metric: Metric) -> Estimate | None:
        """Return the mean of `metric`, or None if no record has a value for it."""
        values = list(self._get_values_by_question(metric).values())
        if not values:
            return None
        return estimate_proportion(values) if metric.is_binary else estimate_mean(values)

    def compute_mean(self, metric: Metric) -> float | None:
        """Return the mean of `metric` without an interval, or None if no record has a value."""
        values = self._get_values_by_question(metric).values()
        return fmean(values) if values else None

    def compute_median(self, metric: Metric) -> float | None:
        """Return the median of `metric`, or None if no record has a value for it."""
        values = self._get_values_by_question(metric).values()
        return median(values) if values else None

    def estimate_difference(self, other: "RecordGroup", metric: Metric) -> Estimate | None:
        """Return the mean of `metric` in this group minus that in `other`, paired by question.

        Only questions with a value in both groups count; without any, the result is None.
        """
        other_values = other._get_values_by_question(metric)
        differences = [
            value - other_values[key]
            for key, value in self._get_values_by_question(metric).items()
            if key in other_values
        ]
        if not differences:
            return None
        if metric.is_binary:
            return estimate_paired_difference(differences)
        return estimate_mean(differences)

    def filter_by_kind(self, kind: str) -> Self:
        """Return a group with only the records of question category `kind`."""
        return replace(self, records=[record for record in self.records if record.kind == kind])

    def filter_by_depth(self, depth: float) -> Self:
        """Return a group with only the records whose needle is at `depth`."""
        return replace(self, records=[record for record in self.records if record.depth == depth])

    def _get_values_by_question(self, metric: Metric) -> dict[tuple[str, str], float]:
        return {
            (record.dataset, record.question_id): float(value)
            for record in self.records
            if (value := metric.get_value(record)) is not None
        }


@dataclass(frozen=True)
class DatasetSummary:
    """The groups of one dataset or of all, sorted by budget and then by run order."""

    dataset: str
    groups: list[RecordGroup]

    @property
    def records(self) -> list[Record]:
        """The records of all groups."""
        return [record for group in self.groups for record in group.records]

    @property
    def budgets(self) -> list[int | None]:
        """The distinct budgets in ascending order, with None last."""
        budgets = {group.budget for group in self.groups}
        return sorted(budgets, key=lambda budget: (budget is None, budget or 0))

    @property
    def kinds(self) -> list[str]:
        """The distinct question categories, sorted."""
        return sorted({record.kind for record in self.records if record.kind})

    @property
    def depths(self) -> list[float]:
        """The distinct needle depths, sorted."""
        return sorted({record.depth for record in self.records if record.depth is not None})

    @property
    def comparison_pairs(self) -> list[tuple[RecordGroup, RecordGroup]]:
        """Each other group paired with the reference method's group of equal budget, if any."""
        references = {
            group.budget: group for group in self.groups if group.method == REFERENCE_METHOD
        }
        if references:
            # `full` and `top5` have no budget, so they fall back to the largest reference budget.
            references.setdefault(None, [*references.values()][-1])
        return [
            (group, references[group.budget])
            for group in self.groups
            if group.method != REFERENCE_METHOD and group.budget in references
        ]

    def has_metric(self, metric: Metric) -> bool:
        """Return whether any record has a value for `metric`; a token count must be nonzero."""
        values = [
            value for record in self.records if (value := metric.get_value(record)) is not None
        ]
        return any(values) if metric.unit == "tokens" else bool(values)


def summarize_records(records: Iterable[Record]) -> list[DatasetSummary]:
    """Group `records` by method and budget, and return one summary per dataset."""
    records_by_dataset: dict[str, list[Record]] = {}
    for record in records:
        records_by_dataset.setdefault(record.dataset, []).append(record)
    return [pool_records(items, dataset) for dataset, items in records_by_dataset.items()]


def pool_records(records: Iterable[Record], name: str = "all sets") -> DatasetSummary:
    """Group `records` by method and budget in one summary called `name`, ignoring datasets."""
    groups: dict[tuple[str, int | None], RecordGroup] = {}
    for record in records:
        key = (record.method, record.budget)
        groups.setdefault(key, RecordGroup(*key, [])).records.append(record)
    return DatasetSummary(name, sorted(groups.values(), key=lambda group: group.budget or 0))
