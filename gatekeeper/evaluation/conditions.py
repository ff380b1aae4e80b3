"""Describe the experimental conditions of a run: models, settings, hardware and caveats."""

import os
import platform
from collections import Counter
from collections.abc import Sequence

from gatekeeper.evaluation.digests import INCIDENTAL_SETTINGS, compute_source_digest
from gatekeeper.evaluation.records import Record
from gatekeeper.evaluation.runner import RunConfig
from gatekeeper.evaluation.variants import METHOD_LABELS
from gatekeeper.llm.external_embedder import create_external_embedder
from gatekeeper.settings import SENSITIVE_SETTINGS, Settings, get_setting_names


def describe_conditions(config: RunConfig, seed: int) -> dict[str, str]:
    """Return the models in `config` and the environment with `seed`, keyed by report label."""
    settings, models = config.settings, config.models
    external_embedder = create_external_embedder(settings)
    return {
        "Answer model": str(models.reader or "none"),
        "Scorer": str(models.scorer or "embedded"),
        "Cross-encoders": f"{settings.reranker_model or 'the model'} at the reranker's server"
        if settings.reranker_url
        else f"{settings.cross_encoder}, {settings.multilingual_cross_encoder}",
        "Embedders": external_embedder.name
        if external_embedder
        else f"{settings.embedder}, {settings.multilingual_embedder}",
    } | describe_environment(settings, seed)


def describe_environment(settings: Settings, seed: int) -> dict[str, str]:
    """Return the non-default `settings`, `seed`, hardware and source digest, by report label.

    API keys, URLs and `INCIDENTAL_SETTINGS` are omitted.
    """
    overrides = [
        f"{name}={value}"
        for name in get_setting_names(Settings)
        if name not in SENSITIVE_SETTINGS and name not in INCIDENTAL_SETTINGS
        if (value := getattr(settings, name)) != getattr(Settings, name)
    ]
    return {
        "Settings": ", ".join(overrides) or "defaults",
        "Seed": str(seed),
        "Hardware": f"{os.cpu_count()} {platform.machine()} cores, {platform.system()}",
        "Source digest": compute_source_digest(),
    }


def build_notes(config: RunConfig, records: Sequence[Record]) -> list[str]:
    """Return the notes needed to interpret the `records` that a run with `config` produced."""
    models, methods = config.models, {variant.method for variant in config.variants}
    notes = []
    if not models.reader:
        if models.price:
            notes.append(
                f"No answer model was called. Dollars price the prompts at {models.price}."
            )
        window = models.context_window
        oversized_datasets = Counter(
            record.dataset
            for record in records
            if record.method == METHOD_LABELS["full"] and window and record.prompt_tokens >= window
        )
        if oversized_datasets:
            notes.append(
                f"The full context of {', '.join(oversized_datasets)} exceeds a window of "
                f"{window:,} tokens, so its recall and cost hold only for a model with a longer "
                "one."
            )
    elif "full" in methods:
        notes.append(
            "Full contexts are sent in a row, so a server's prefix cache shortens their times. "
            "Dollars have no discount for caching."
        )
    if models.scorer and not models.scorer.price and models.price:
        notes.append("Dollars leave out the scorer, which has no price.")
    if "raptor" in methods:
        summary_type = (
            "written by the answer model; recall credits only what they quote word for word"
            if config.use_llm_summaries
            else "extractive: sentences chosen from each cluster, not written by a model"
        )
        notes.append(f"RAPTOR's summaries are {summary_type}. Building its tree is not charged.")
    if warnings := [record.warnings[0] for record in records if record.warnings]:
        notes.append(f"The gate warned in {len(warnings)} records, such as: {warnings[0]}")
    return notes
