"""Estimate the token usage and cost of a run before it sends any request."""

from collections.abc import Sequence
from dataclasses import dataclass

from gatekeeper.evaluation.corpus import Corpus
from gatekeeper.evaluation.endpoints import ModelEndpoint
from gatekeeper.evaluation.methods import TOP_K
from gatekeeper.evaluation.questions import Question
from gatekeeper.evaluation.raptor import SUMMARY_TOKENS, TARGET_CLUSTER_SIZE
from gatekeeper.evaluation.runner import RunConfig, Runner
from gatekeeper.evaluation.variants import PIPELINE_OVERRIDES, Variant, get_method_overrides

_PROMPT_TEMPLATE_TOKENS = 150
_ANSWER_TOKENS = 100
_SCORER_REPLY_TOKENS = {"logprobs": 30, "json": 100}
# The summarizer reads the leaves, the upper levels, and nodes in two clusters a second time.
_TREE_OVERHEAD_FACTOR = 1.4
_MAX_AUTO_SUMMARY_DOLLARS = 1.0
_MAX_AUTO_SUMMARY_TOKENS = 50_000


@dataclass
class _TokenUsage:
    prompt_tokens: int = 0
    output_tokens: int = 0

    def add_tokens(self, prompt_tokens: int, output_tokens: int) -> None:
        self.prompt_tokens += prompt_tokens
        self.output_tokens += output_tokens


def describe_pending_costs(runners: Sequence[Runner], config: RunConfig) -> list[str]:
    """Estimate the cost of the unfinished tasks, assuming that every budget is fully used.

    Args:
        runners: One runner per question set.
        config: The configuration that the runners share.

    Returns:
        One message for each paid model that the tasks will call.
    """
    settings, models = config.settings, config.models
    if not any(endpoint and endpoint.is_paid for endpoint in (models.reader, models.scorer)):
        return []
    reader_usage, scorer_usage = _TokenUsage(), _TokenUsage()
    for runner in runners:
        raptor_questions = []
        for question, variants in runner.list_pending_tasks():
            for variant in variants:
                evidence_tokens = _estimate_evidence_tokens(runner.corpus, question, variant)
                tokens = evidence_tokens + _PROMPT_TEMPLATE_TOKENS
                if not models.context_window or tokens < models.context_window:
                    reader_usage.add_tokens(tokens, min(_ANSWER_TOKENS, settings.answer_tokens))
            methods = {variant.method for variant in variants}
            # The methods with the same `scorer_method` share their requests.
            for scorer_method in {
                get_method_overrides(method, settings).get("scorer_method", settings.scorer_method)
                for method in methods & (PIPELINE_OVERRIDES.keys() - {"embedded"})
            }:
                scorer_usage.add_tokens(
                    settings.candidates * (settings.chunk_tokens + _PROMPT_TEMPLATE_TOKENS),
                    settings.candidates * _SCORER_REPLY_TOKENS[str(scorer_method)],
                )
            if config.use_llm_summaries and "raptor" in methods:
                raptor_questions.append(question)
        _add_summary_usage(reader_usage, runner.corpus, raptor_questions)
    return [
        _format_cost(role, endpoint, usage)
        for role, endpoint, usage in (
            ("answer model", models.reader, reader_usage),
            ("scorer", models.scorer, scorer_usage),
        )
        if endpoint and endpoint.is_paid and usage.prompt_tokens
    ]


def is_summary_cost_within_limit(corpora: Sequence[Corpus], reader: ModelEndpoint) -> bool:
    """Return whether `--raptor auto` may use `reader` to generate the summaries of `corpora`.

    The limit is in dollars for a paid model with a known price, and otherwise in prompt tokens.
    """
    usage = _TokenUsage()
    for corpus in corpora:
        _add_summary_usage(usage, corpus, corpus.question_set.questions)
    if reader.price and reader.is_paid:
        dollars = reader.price.compute_cost(usage.prompt_tokens, usage.output_tokens)
        return dollars <= _MAX_AUTO_SUMMARY_DOLLARS
    return usage.prompt_tokens <= _MAX_AUTO_SUMMARY_TOKENS


def _add_summary_usage(usage: _TokenUsage, corpus: Corpus, questions: Sequence[Question]) -> None:
    """Add the tokens needed to build the RAPTOR trees that `questions` search."""
    cluster_tokens = TARGET_CLUSTER_SIZE * corpus.settings.chunk_tokens
    for document_id in {question.document for question in questions}:
        tokens = int(corpus.get_full_context(document_id).token_count * _TREE_OVERHEAD_FACTOR)
        usage.add_tokens(tokens, tokens * SUMMARY_TOKENS // cluster_tokens)


def _estimate_evidence_tokens(corpus: Corpus, question: Question, variant: Variant) -> int:
    settings = corpus.settings
    full_tokens = corpus.get_full_context(question.document).token_count
    if variant.method == "full":
        return full_tokens
    if variant.method == "top5":
        return min(full_tokens, TOP_K * settings.chunk_tokens)
    return min(full_tokens, variant.budget or settings.head_tokens + settings.chunk_tokens)


def _format_cost(role: str, endpoint: ModelEndpoint, usage: _TokenUsage) -> str:
    cost = "Its price is unknown."
    if endpoint.price:
        dollars = endpoint.price.compute_cost(usage.prompt_tokens, usage.output_tokens)
        cost = f"Estimated cost: ${dollars:,.2f}."
    return (
        f"The {role} {endpoint.client.model} at {endpoint.client.host} will use about "
        f"{usage.prompt_tokens:,} prompt tokens and {usage.output_tokens:,} output tokens. {cost}"
    )
