"""Run every variant on every question, saving each record as soon as it is complete."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gatekeeper.evaluation.answer_metrics import (
    Accuracy,
    compute_accuracy,
    find_unsupported_identifiers,
)
from gatekeeper.evaluation.corpus import Corpus
from gatekeeper.evaluation.diagnosis import get_first_cause, trace_evidence
from gatekeeper.evaluation.digests import (
    compute_digest,
    compute_settings_digest,
    compute_source_digest,
)
from gatekeeper.evaluation.endpoints import ModelConfig
from gatekeeper.evaluation.journal import Journal
from gatekeeper.evaluation.methods import MethodContext, build_contexts
from gatekeeper.evaluation.questions import Question, QuestionSet
from gatekeeper.evaluation.records import EvidenceTrace, Record
from gatekeeper.evaluation.transcripts import TranscriptBuilder
from gatekeeper.evaluation.variants import METHOD_LABELS, Variant, describe_scorer
from gatekeeper.llm.prices import get_price
from gatekeeper.results import NOT_FOUND_ANSWER
from gatekeeper.runtime import track_progress
from gatekeeper.settings import Settings
from gatekeeper.storage.freshness import hash_file
from gatekeeper.text.not_found import is_not_found_answer
from gatekeeper.text.tokens import count_tokens

if TYPE_CHECKING:
    from gatekeeper.evaluation.reader import Reader

Task = tuple[Question, list[Variant]]
"""A question and the variants to run on it together."""


@dataclass(frozen=True)
class RunConfig:
    """The variants, settings and models of a run."""

    variants: Sequence[Variant]
    settings: Settings
    models: ModelConfig
    work_directory: Path
    """Stores the indexes, RAPTOR trees and completed records."""
    use_llm_summaries: bool = False
    """Whether the answer model generates the RAPTOR summaries; otherwise they are extractive."""


class Runner:
    """Evaluates `question_set` with `config`, reusing records saved under identical conditions.

    The set must have one corpus, as those from `QuestionSet.split_by_corpus` do.
    """

    def __init__(self, question_set: QuestionSet, config: RunConfig) -> None:
        self.corpus = Corpus(question_set, config.settings, config.work_directory)
        self._question_set = question_set
        self._config = config
        self._models = models = config.models
        file_paths = [Path(file.path) for file in question_set.files]
        conditions_digest = compute_digest(
            question_set.documents,
            [hash_file(path, path.stat().st_size) for path in file_paths],
            compute_settings_digest(config.settings),
            [
                endpoint and (endpoint.client.host, str(endpoint))
                for endpoint in (models.reader, models.scorer)
            ],
            models.price,
            models.context_window,
            compute_source_digest(),
        )
        journal_name = f"{question_set.name}-{conditions_digest}.jsonl"
        self._journal = Journal(config.work_directory / "records" / journal_name)

    def list_pending_tasks(self) -> list[Task]:
        """Return the questions and variants that have no saved record, in execution order.

        Full-context tasks run first, grouped by document, so they hit the server's prefix cache.
        """
        questions = sorted(
            self._question_set.questions, key=lambda question: question.document or ""
        )
        full_variants = [variant for variant in self._config.variants if variant.method == "full"]
        other_variants = [variant for variant in self._config.variants if variant.method != "full"]
        return [
            (question, pending)
            for variants in (full_variants, other_variants)
            for question in questions
            if (pending := self._filter_pending_variants(question, variants))
        ]

    def run_evaluation(self) -> list[Record]:
        """Run the pending tasks, and return one record per question and variant.

        Raises:
            InputError: A document cannot be indexed.
            ModelError: A model request fails. The records completed so far remain saved.
        """
        reader = self._models.reader
        summary_client = reader.client if reader and self._config.use_llm_summaries else None
        tasks = self.list_pending_tasks()
        for question, variants in track_progress(tasks, self._question_set.name, "steps"):
            contexts = build_contexts(self.corpus, question, variants, summary_client)
            for variant, record in self._evaluate_contexts(question, variants, contexts):
                self._journal.append_entry(self._build_record_key(question, variant), record)
        return [
            Record(**self._journal.entries[self._build_record_key(question, variant)])
            for question in self._question_set.questions
            for variant in self._config.variants
        ]

    def _filter_pending_variants(
        self, question: Question, variants: list[Variant]
    ) -> list[Variant]:
        return [
            variant
            for variant in variants
            if self._build_record_key(question, variant) not in self._journal.entries
        ]

    def _build_record_key(self, question: Question, variant: Variant) -> str:
        return compute_digest(question, self._get_method_label(variant), variant.budget)

    def _get_method_label(self, variant: Variant) -> str:
        if variant.method == "raptor" and not self._config.use_llm_summaries:
            return f"{METHOD_LABELS[variant.method]} (extractive)"
        return METHOD_LABELS[variant.method]

    @cached_property
    def _reader(self) -> "Reader | None":
        if (endpoint := self._models.reader) is None:
            return None
        from gatekeeper.evaluation.reader import Reader

        return Reader(
            endpoint.client,
            max_tokens=self._config.settings.answer_tokens,
            sampling=self._config.settings.sampling_parameters,
            context_window=self._models.context_window,
            # The hosted models with a built-in price reject a long prompt and never truncate it.
            may_truncate=get_price(endpoint.client.model) is None,
        )

    def _evaluate_contexts(
        self, question: Question, variants: list[Variant], contexts: list[MethodContext]
    ) -> Iterator[tuple[Variant, Record]]:
        """Yield the record of each of `variants`, with its evidence traces and transcript."""
        occurrences = [
            self.corpus.evidence_locator.find_occurrences(group, question.document)
            for group in question.evidence
        ]
        builder = TranscriptBuilder(question, occurrences, mask=self._config.settings.mask)
        for variant, context in zip(variants, contexts, strict=True):
            traces = trace_evidence(question, occurrences, context.text, context.stages)
            for trace in traces:  # A location may quote a heading.
                trace["location"] = builder.mask_text(trace["location"])
            record = self._evaluate_context(question, variant, context, traces)
            transcript = builder.build_transcript(
                context.text, record.answer, is_full_context=variant.method == "full"
            )
            yield variant, replace(record, transcript=transcript)

    def _evaluate_context(
        self,
        question: Question,
        variant: Variant,
        context: MethodContext,
        traces: list[EvidenceTrace],
    ) -> Record:
        """Measure recall and cost and, with an answer model, generate and score an answer."""
        cause, scorer = get_first_cause(traces), self._models.scorer
        scorer_model = scorer.client.model if scorer else ""
        record = Record(
            dataset=self._question_set.name,
            question_id=question.id,
            question=question.question,
            method=self._get_method_label(variant),
            budget=variant.budget,
            kind=question.kind,
            depth=question.depth,
            answerable=question.is_answerable,
            recalled=not cause if question.evidence else None,
            abstained=not context.text,
            context_tokens=context.tokens,
            # As in `Gatekeeper.ask`, an empty context is not sent to the answer model.
            prompt_tokens=context.prompt_tokens if context.text else 0,
            scorer_prompt_tokens=context.scorer_prompt_tokens,
            scorer_output_tokens=context.scorer_output_tokens,
            seconds=context.seconds,
            warnings=list(context.warnings),
            flagged=context.flagged,
            written_fact_count=context.written_fact_count,
            unsupported_fact_count=context.unsupported_fact_count,
            scorer=describe_scorer(variant.method, self._config.settings, scorer_model),
            cause=cause,
            evidence=traces,
        )
        if (answer := context.extractive_answer) is not None:
            record = replace(
                record,
                extractive_recalled=question.is_covered_by(answer) if question.evidence else None,
                extractive_tokens=count_tokens(answer),
            )
        if self._reader is None:
            return self._add_cost(record, record.prompt_tokens)
        if not context.text:
            return self._add_cost(_score_answer(record, question, NOT_FOUND_ANSWER, ""), 0)
        result = self._reader.generate_answer(context)
        if result.skip_reason:
            return replace(record, skipped=result.skip_reason)
        record = replace(
            _score_answer(record, question, result.text, context.text),
            output_tokens=result.output_tokens or count_tokens(result.text),
            seconds=record.seconds | result.seconds,
        )
        return self._add_cost(record, result.prompt_tokens or record.prompt_tokens)

    def _add_cost(self, record: Record, prompt_tokens: int) -> Record:
        """Return `record` with `dollars` set, if the answer model's price is known."""
        price, scorer = self._models.price, self._models.scorer
        if price is None:
            return record
        dollars = price.compute_cost(prompt_tokens, record.output_tokens)
        if scorer and scorer.price:
            dollars += scorer.price.compute_cost(
                record.scorer_prompt_tokens, record.scorer_output_tokens
            )
        return replace(record, dollars=dollars)


def _score_answer(record: Record, question: Question, answer: str, evidence: str) -> Record:
    """Return `record` with `answer` and its metrics. Unanswerable questions expect abstention."""
    abstained = is_not_found_answer(answer)
    unsupported = find_unsupported_identifiers(
        answer, evidence=evidence, question=question.question
    )
    record = replace(record, answer=answer, abstained=abstained, invented=unsupported)
    if not question.is_answerable:
        accuracy = Accuracy(*[float(abstained)] * 3)
    elif question.answers:
        accuracy = compute_accuracy("" if abstained else answer, question.answers)
    else:
        return record
    return replace(record, **accuracy._asdict())
