"""Describe which questions a summary covers, and what its tables exclude."""

from collections import Counter

from gatekeeper.evaluation import metrics
from gatekeeper.evaluation.summary import DatasetSummary
from gatekeeper.evaluation.tables import NOT_MEASURED


def describe_scope(summary: DatasetSummary) -> str:
    """Return a sentence that counts the answerable questions of `summary` and names their sets."""
    records = summary.records
    count = len({(record.dataset, record.question_id) for record in records if record.answerable})
    names = list(dict.fromkeys(record.dataset for record in records))
    origin = f"pooled from {len(names)} sets:" if len(names) > 1 else "from"
    return f"{count:,} answerable question{'' if count == 1 else 's'} {origin} {', '.join(names)}."


def build_heading(summary: DatasetSummary) -> str:
    """Return the dataset name of `summary` with its total and unanswerable question counts."""
    answerable_by_id = {record.question_id: record.answerable for record in summary.records}
    question_count = len(answerable_by_id)
    unanswerable_count = question_count - sum(answerable_by_id.values())
    heading = f"{summary.dataset}: {question_count} question{'' if question_count == 1 else 's'}"
    return heading + (f", {unanswerable_count} with no answer" if unanswerable_count else "")


def build_caveats(summary: DatasetSummary) -> list[str]:
    """Return notes on the metrics and questions that the tables of `summary` exclude."""
    records = summary.records
    has_reader = any(record.answer is not None or record.skipped for record in records)
    caveats = []
    if not summary.has_metric(metrics.CONTAINS):
        reason = "no answer could be scored" if has_reader else "there was no answer model"
        caveats.append(f"Answer accuracy: {NOT_MEASURED}, as {reason}.")
    if not has_reader:
        caveats.append(
            "With no answer model, abstaining means returning no evidence, which the baselines "
            "never choose to do."
        )
    answerable_ids = {record.question_id for record in records if record.answerable}
    ids_with_evidence = {record.question_id for record in records if record.recalled is not None}
    if answerable_ids - ids_with_evidence:
        caveats.append(
            f"Recall covers {len(ids_with_evidence)} of {len(answerable_ids)} answerable "
            "questions. The others have no evidence to look for."
        )
    for group in summary.groups:
        reasons = Counter(record.skipped for record in group.records if record.skipped)
        if reasons:
            # A reason may contain a token count and differ per question, so show only one.
            reason = reasons.most_common(1)[0][0].rstrip(".")
            caveats.append(
                f"{group.label}: {reasons.total()} of {len(group.records)} prompts were too long "
                f"for the answer model ({'for example: ' if len(reasons) > 1 else ''}{reason}). "
                "They count for recall and tokens only."
            )
    return caveats
