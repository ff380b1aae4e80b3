"""List the evaluated methods and combine them with token budgets."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.errors import InputError
from gatekeeper.settings import PRESETS, Settings

METHOD_LABELS = {
    "full": "full context",
    "top5": "naive RAG, top 5",
    "naive": "naive RAG",
    "rerank": "search + rerank",
    "ordered": "search + rerank, document order",
    "neighbours": "reranker with neighbouring chunks",
    "raptor": "RAPTOR",
    "gatekeeper": "gatekeeper",
    "no-tail": "gatekeeper, no tail",
    "no-head": "gatekeeper, no head",
    "embedded": "gatekeeper, embedded scorer",
    "reference": "reference preset",
}
"""The report label of each value of `--methods`."""
_METHOD_DESCRIPTIONS = {
    "gatekeeper": "The gate: it searches, scores the candidates and keeps the passages that the "
    "answer is likely to need.",
    "no-tail": "The gate with the selected facts only, without the text around them.",
    "no-head": "The gate with its best passage only.",
    "embedded": "The gate with its built-in cross-encoder instead of the configured server.",
    "reference": "The gate with a chat model that scores each chunk and writes its facts.",
    "full": "Every document, with no search and no token limit.",
    "top5": "The five chunks nearest to the question by embedding.",
    "naive": "The nearest chunks by embedding, until the budget is full.",
    "rerank": "Keyword and embedding search, then the reranker's best whole chunks.",
    "ordered": "The chunks of search + rerank, in the order of their documents.",
    "neighbours": "The reranker's best chunks, and the chunks before and after them.",
    "raptor": "The nearest chunks and summaries from a tree of summaries.",
}
PIPELINE_OVERRIDES: dict[str, dict[str, object]] = {
    "gatekeeper": {},
    "no-tail": {"tail": False},
    "no-head": {"head_tokens": 0},
    "embedded": {"scorer_url": None, "scorer_method": "logprobs", "reranker_url": None},
    "reference": {"preset": "reference"},
}
"""The methods that call `Gatekeeper.context`, with the settings that each overrides."""
_METHODS_WITHOUT_BUDGET = ("full", "top5")
_RERANKING_BASELINES = ("rerank", "ordered", "neighbours")


class Variant(NamedTuple):
    """A method with a limit on evidence tokens, or None for no limit."""

    method: str
    budget: int | None


def list_default_methods(settings: Settings) -> list[str]:
    """Return all methods, except those that need a server which `settings` does not name."""
    servers = {
        "embedded": settings.scorer_url or settings.reranker_url,
        "reference": settings.scorer_url,
    }
    return [method for method in METHOD_LABELS if servers.get(method, True)]


def describe_methods(labels: Iterable[str]) -> dict[str, str]:
    """Return a one-line description of each known method in `labels`, keyed by label.

    A label may end with a parenthesized qualifier, as in `RAPTOR (extractive)`.
    """
    labels_by_prefix = {label.partition(" (")[0]: label for label in labels}
    return {
        labels_by_prefix[METHOD_LABELS[method]]: description
        for method, description in _METHOD_DESCRIPTIONS.items()
        if METHOD_LABELS[method] in labels_by_prefix
    }


def get_method_overrides(method: str, settings: Settings) -> dict[str, object]:
    """Return the settings that `method`, a key of `PIPELINE_OVERRIDES`, changes in `settings`.

    Its preset, if it has one, replaces only those values that equal the built-in defaults.
    """
    overrides = PIPELINE_OVERRIDES[method]
    preset = overrides.get("preset", settings.preset)
    preset_values = {} if preset == settings.preset else PRESETS[str(preset)]
    return {
        name: value
        for name, value in preset_values.items()
        if getattr(settings, name) == getattr(Settings, name)
    } | overrides


def describe_scorer(method: str, settings: Settings, scorer_model: str) -> str:
    """Return `Record.scorer` for `method`. `scorer_model` is the model at `settings.scorer_url`."""
    if method in PIPELINE_OVERRIDES:
        settings = replace(settings, **get_method_overrides(method, settings))  # type: ignore[arg-type]
    reranker = settings.reranker_url and (settings.reranker_model or "reranker server")
    if method not in PIPELINE_OVERRIDES:
        return (reranker or "cross-encoder") if method in _RERANKING_BASELINES else "none"
    first_stage = reranker or "embedded"
    if not settings.scorer_url:
        return first_stage
    return f"{first_stage}, then {scorer_model}" if settings.cascade else scorer_model


def build_variants(methods: Sequence[str], budgets: Sequence[int | None]) -> list[Variant]:
    """Combine each method with each budget that applies to it, ignoring duplicates.

    Args:
        methods: Keys of `METHOD_LABELS`. `full` and `top5` run once, without a budget.
        budgets: Token limits. None selects the pipeline's defaults and applies to no baseline.

    Raises:
        InputError: A method is unknown, or no budget applies to it.
    """
    variants = []
    for method in dict.fromkeys(methods):
        if method not in METHOD_LABELS:
            raise InputError(
                f"--methods has the unknown value {method!r}. "
                f"Choose from {', '.join(METHOD_LABELS)}."
            )
        method_budgets = [
            budget for budget in dict.fromkeys(budgets) if budget or method in PIPELINE_OVERRIDES
        ]
        if method in _METHODS_WITHOUT_BUDGET:
            method_budgets = [None]
        if not method_budgets:
            raise InputError(f"The method {method} requires a numeric value in --budgets.")
        variants += [Variant(method, budget) for budget in method_budgets]
    return variants
