"""List the stages at which a method can lose evidence, with what the user can change."""

from typing import NamedTuple


class Cause(NamedTuple):
    """The report's description of a stage that lost evidence."""

    label: str
    advice: str
    baseline_advice: str = ""
    """Replaces `advice` for a baseline, if it is not empty."""


CAUSES = {
    "not_in_documents": Cause(
        "Not in the documents as read",
        "Check that the evidence is verbatim, that the question's document is the right one, and "
        "that the file was read without a warning.",
    ),
    "not_computed": Cause(
        "Count not computed",
        "Counts are computed over one table or log: word the condition as its columns and values "
        "are written.",
        "This method only quotes text, and computes no counts.",
    ),
    "not_retrieved": Cause(
        "Not retrieved",
        "Raise --candidates, use a stronger embedder, or give the text a heading that names its "
        "subject.",
        "Use a stronger embedder, or give the text a heading that names its subject.",
    ),
    "not_read": Cause(
        "Not read by the scorer", "Set --read-all true, so that the scorer reads every candidate."
    ),
    "abstained": Cause(
        "Abstained",
        "No chunk reached the threshold. Lower --threshold, or set --paraphrase-search false, "
        "which disables the off-topic check.",
    ),
    "under_threshold": Cause(
        "Under the threshold",
        "Lower --threshold to this score, or use a stronger scorer with --reranker-url.",
    ),
    "no_facts": Cause(
        "No fact extracted",
        "The scorer marked no sentence of the chunk as evidence. Use another --scorer-model.",
    ),
    "duplicate": Cause(
        "Dropped as a duplicate",
        "A better chunk of the same section has the same facts. Set --fact-pruning false.",
    ),
    "outside_top": Cause(
        "Outside the top chunks",
        "Raise --keep to this rank.",
        "This method returns five chunks. Use one that fills a budget.",
    ),
    "replaced": Cause(
        "Replaced by a computed value, date range or comparison",
        "If the question is a lookup, set --computed-values, --temporal-search or "
        "--evidence-planning to false.",
    ),
    "cut_from_passage": Cause(
        "Selected, but cut from the passage",
        "Set a large --budget, which admits less likely sentences, or raise --facts.",
    ),
    "cut_by_budget": Cause(
        "Cut by the budget",
        "Raise the budget. If the context is already shorter than that, raise --head-tokens.",
        "Raise the budget.",
    ),
    "split": Cause(
        "Split between chunks",
        "The evidence crosses a chunk boundary. Raise --chunk-tokens, or label its parts "
        "separately.",
    ),
    "masked": Cause(
        "Masked as a credential", "Set --mask false, if the answer model may read credentials."
    ),
}
"""The values of `Record.cause`, in the order of the pipeline."""
