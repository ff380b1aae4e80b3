"""Rank the methods at each budget, and state the result in sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

from gatekeeper.evaluation import metrics
from gatekeeper.evaluation.intervals import Estimate
from gatekeeper.evaluation.metrics import Metric
from gatekeeper.evaluation.summary import DatasetSummary, RecordGroup

RANKED_METRICS = {"Answer accuracy": metrics.CONTAINS, "Evidence recall": metrics.RECALL}
"""The metrics by which methods are ranked, by title, most important first."""
LEGEND = (
    "Brackets hold the 95% interval of a difference on the same questions. A lead is within the "
    "noise if that interval includes zero."
)
UNRANKED_MESSAGE = "No method is ranked: no question has evidence, and no answer was scored."
_MAX_LISTED_METHODS = 2


@dataclass(frozen=True)
class Finding:
    """The result at one budget, or that of the full context."""

    label: str
    """The budget, such as `512 tokens`."""
    headline: str
    detail: str
    """The comparison with the other methods; empty if there are none."""
    leader: str = ""
    """The headline without figures; empty if there is no other method."""


def list_ranked_metrics(summary: DatasetSummary) -> dict[str, Metric]:
    """Return the entries of `RANKED_METRICS` for which `summary` has data."""
    return {title: metric for title, metric in RANKED_METRICS.items() if summary.has_metric(metric)}


def build_findings(summary: DatasetSummary, metric: Metric) -> list[Finding]:
    """Return the leader by `metric` at each budget of `summary`, and then the full context.

    The full context is not ranked, since it has no token limit and always contains the evidence.
    """
    groups = [group for group in summary.groups if group.estimate_metric(metric)]
    ranked = sorted(
        (group for group in groups if not group.is_full_context),
        key=lambda group: (-_get_mean(group, metric), _get_mean_tokens(group)),
    )
    findings = [
        _describe_leader(budget_groups, metric)
        for budget in summary.budgets
        if (budget_groups := [group for group in ranked if group.budget == budget])
    ]
    return findings + [
        _describe_full_context(group, ranked[0] if ranked else None, metric)
        for group in groups
        if group.is_full_context
    ]


def summarize_leaders(summary: DatasetSummary) -> str:
    """Return one line that names the leaders of `summary` by its first ranked metric."""
    metric = next(iter(list_ranked_metrics(summary).values()), None)
    findings = build_findings(summary, metric) if metric else []
    return " ".join(f"{item.label}: {item.leader}." for item in findings if item.leader)


def format_budget(budget: int | None) -> str:
    """Format `budget` as a label, such as `2,048 tokens`."""
    return "No budget" if budget is None else f"{budget:,} tokens"


def _describe_leader(ranked: Sequence[RecordGroup], metric: Metric) -> Finding:
    """Compare the first of the `ranked` groups, which have one budget, with each of the others."""
    leader, *others = ranked
    tied, within_noise, behind = [], [], []
    for group in others:
        difference = leader.estimate_difference(group, metric)
        if _get_mean(group, metric) == _get_mean(leader, metric):
            tied.append(group)
        elif difference and difference.mean > 0 and difference.excludes_zero:
            behind.append((group, difference))
        else:
            within_noise.append(group)
    leader_name = _quote_name(leader.method)
    score, sentences = f"{_get_mean(leader, metric):.0%}", []
    tokens = f"{_get_mean_tokens(leader):,.0f}"
    if tied:
        names = [_quote_name(group.method) for group in [leader, *tied]]
        headline = f"{_join_names(names)} tie at {score}"
        sentences.append(f"{leader_name} needs the fewest tokens, {tokens}.")
    else:
        headline = f"{leader_name} {'leads with' if others else 'reaches'} {score}"
        headline += f" in {tokens} tokens" if leader.budget is None else ""
        headline += ", within the noise" if within_noise else ""
    if within_noise:
        names = [_format_score(group, metric) for group in within_noise]
        sentences.append(f"Not significantly ahead of {_join_names(names)}.")
    if behind:
        # The gate's margin over a baseline is more informative than that over its own variants.
        group, difference = min(behind, key=lambda item: item[0].is_gate == leader.is_gate)
        sentences.append(
            f"Ahead of {_format_score(group, metric)} by {_format_points(difference)}."
        )
    name = "tie" if tied else f"{leader_name} leads{' within the noise' if within_noise else ''}"
    return Finding(
        format_budget(leader.budget), headline, " ".join(sentences), name if others else ""
    )


def _describe_full_context(full: RecordGroup, best: RecordGroup | None, metric: Metric) -> Finding:
    headline = f"{_get_mean(full, metric):.0%} in {_get_mean_tokens(full):,.0f} tokens"
    detail = ""
    if best and (difference := full.estimate_difference(best, metric)):
        detail = f"Difference from {_quote_name(best.label)}, the best other result: "
        detail += _format_points(difference)
        detail += "." if difference.excludes_zero else ", within the noise."
    return Finding("Full context", headline, detail)


def _format_score(group: RecordGroup, metric: Metric) -> str:
    tokens = f" in {_get_mean_tokens(group):,.0f} tokens" if group.budget is None else ""
    return f"{_quote_name(group.method)} ({_get_mean(group, metric):.0%}{tokens})"


def _format_points(difference: Estimate) -> str:
    points, low, high = (
        round(100 * value) for value in (difference.mean, *(difference.interval or (-1, 1)))
    )
    return f"{points} point{'' if abs(points) == 1 else 's'} [{low}, {high}]"


def _quote_name(name: str) -> str:
    """Quote `name` if it contains a comma, which would otherwise read as part of the sentence."""
    return f"“{name}”" if "," in name else name


def _join_names(names: Sequence[str]) -> str:
    """Join `names`, or give the first and a count if there are over `_MAX_LISTED_METHODS`."""
    if len(names) > _MAX_LISTED_METHODS:
        return f"{names[0]} and {len(names) - 1} other methods"
    return " and ".join(names)


def _get_mean(group: RecordGroup, metric: Metric) -> float:
    return group.compute_mean(metric) or 0.0


def _get_mean_tokens(group: RecordGroup) -> float:
    return _get_mean(group, metrics.ANSWERABLE_CONTEXT_TOKENS)
