"""Build the `Context` result: the prompt, its warnings, and the status of every candidate."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.chunking.document import Metadata
from gatekeeper.llm.endpoint import should_mask_context
from gatekeeper.prompting.candidates import build_candidates, explain_empty_context
from gatekeeper.prompting.computed import ComputedEvidence
from gatekeeper.prompting.coverage import build_coverage_warning, build_missing_entity_warning
from gatekeeper.prompting.messages import PARTIAL_COVERAGE_INSTRUCTION, build_messages
from gatekeeper.prompting.passages import build_passage
from gatekeeper.prompting.rendering import PackedEvidence
from gatekeeper.results import LOW_CONFIDENCE_WARNING, Context, Query
from gatekeeper.scoring.scorer import ScoredChunk
from gatekeeper.scoring.selection_types import ListMatches, SelectionResult
from gatekeeper.settings import Settings
from gatekeeper.text.masking import Masker
from gatekeeper.text.tokens import count_tokens


class _ShownChunk(NamedTuple):
    label: str
    sentence_indexes: set[int]


def build_context(
    query: Query,
    scored_chunks: Sequence[ScoredChunk],
    selection: SelectionResult,
    matches: ListMatches,
    evidence: PackedEvidence,
    settings: Settings,
    *,
    low_confidence: bool,
    mask: bool,
    retrieval_warnings: Sequence[str],
    load_metadata: Callable[[Sequence[tuple[str, int]]], list[Metadata]],
    computed: ComputedEvidence | None = None,
) -> Context:
    """Combine the outputs of the pipeline's stages into its result.

    Args:
        query: The question and its history.
        scored_chunks: Every scored chunk, best first.
        selection: The selected chunks, including list matches, and the rejection reasons.
        matches: The lines that match a list question.
        evidence: The part of the selection that fits the budget.
        settings: Supplies the instructions, and the limits that `Context.reason` names.
        low_confidence: Whether the chunks probably do not answer the question.
        mask: Whether to mask credentials in the question, the history and the prompt's warnings.
        retrieval_warnings: The retriever's warnings, such as for stale files.
        load_metadata: Returns the document metadata for each `Chunk.key`.
        computed: The value computed for an aggregate question, if any.

    Returns:
        The context, without `seconds`.
    """
    low_confidence &= bool(evidence.passages) and not (computed and computed.shown)
    shown_chunks = _find_shown_chunks(evidence)
    labels = {key: shown.label for key, shown in shown_chunks.items()}
    candidates_by_key = build_candidates(
        scored_chunks, selection, labels, settings, low_confidence=low_confidence
    )
    candidates = list(candidates_by_key.values())
    passages = [
        build_passage(packed, candidates_by_key, max_facts=settings.facts)
        for packed in evidence.passages
    ]
    passage_keys = [packed.excerpt.chunk.key for packed in evidence.passages]
    coverage_warning = entity_warning = reason = ""
    if passages:
        shown_sentences = {key: shown.sentence_indexes for key, shown in shown_chunks.items()}
        coverage_warning = build_coverage_warning(matches, shown_sentences, evidence.omitted_share)
        entity_warning = build_missing_entity_warning(
            query.search_text, scored_chunks, evidence.text
        )
    text, masker = evidence.text, Masker(set(evidence.secrets))
    if computed and computed.shown:
        prefix = passages[0].label.rstrip("0123456789") if passages else ""
        label = f"{prefix}{len(passages) + 1}"
        if computed.result.value:  # It is the whole of an extracted answer.
            passages = [replace(passage, extract=None) for passage in passages]
        passages.insert(0, computed.build_passage(label))
        passage_keys.insert(0, (computed.result.source, 0))
        text = f"[{label}] {computed.shown}\n\n{text}".rstrip()
        masker.secrets |= computed.secrets
        coverage_warning, entity_warning = computed.warning, ""
    elif computed and passages:
        coverage_warning = f"{computed.warning} {coverage_warning}".rstrip()
    if not passages:
        reason = explain_empty_context(
            candidates, scored_chunks, selection, retrieval_warnings, settings
        )

    prompt_query, system_prompt = query, settings.system_prompt
    prompt_warnings = [
        entity_warning,
        coverage_warning and f"{coverage_warning} {PARTIAL_COVERAGE_INSTRUCTION}",
    ]
    if mask:
        prompt_query = _mask_query(query, masker)
        system_prompt = system_prompt and masker.mask_text(system_prompt)
        prompt_warnings = [masker.mask_secret_words(warning) for warning in prompt_warnings]
    return Context(
        question=query.question,
        query=query.search_text,
        messages=build_messages(
            prompt_query.question,
            text,
            first_label=passages[0].label if passages else "1",
            warnings=prompt_warnings,
            turns=prompt_query.turns,
            low_confidence=low_confidence,
            system_prompt=system_prompt,
            answer_language=settings.answer_language,
        ),
        text=text,
        tokens=count_tokens(text),
        passages=[
            replace(passage, metadata=deepcopy(dict(metadata)))
            for passage, metadata in zip(passages, load_metadata(passage_keys), strict=True)
        ],
        candidates=candidates,
        tail_shrunk=evidence.tail_shrunk,
        partial=bool(coverage_warning),
        is_list=bool(matches.chunks or (computed and computed.result.is_list)),
        computed=computed.result if computed else None,
        low_confidence=low_confidence,
        reason=reason,
        warnings=[
            *[LOW_CONFIDENCE_WARNING] * low_confidence,
            *retrieval_warnings,
            *filter(None, [entity_warning, coverage_warning]),
            *_build_fallback_warnings(scored_chunks),
            *_build_json_scorer_warnings(scored_chunks),
            *masker.build_warnings("the prompt"),
            *_build_scorer_masking_warnings(scored_chunks),
        ],
        threshold=settings.threshold,
        scorer_prompt_tokens=sum(scored.prompt_tokens for scored in scored_chunks),
        scorer_output_tokens=sum(scored.output_tokens for scored in scored_chunks),
        written_fact_count=sum(scored.written_fact_count for scored in scored_chunks),
        unsupported_fact_count=sum(scored.unsupported_fact_count for scored in scored_chunks),
    )


def build_empty_context(query: Query, reason: str, settings: Settings) -> Context:
    """Build a context without evidence, for a query that had nothing to search.

    Args:
        query: The question and its history.
        reason: The value of `Context.reason`.
        settings: Supplies the instructions, and determines whether credentials are masked.

    Returns:
        A context with no passages or candidates.
    """
    masker = Masker()
    prompt_query, system_prompt = query, settings.system_prompt
    if should_mask_context(settings):
        prompt_query = _mask_query(query, masker)
        system_prompt = system_prompt and masker.mask_text(system_prompt)
    return Context(
        question=query.question,
        query=query.search_text,
        messages=build_messages(
            prompt_query.question,
            "",
            turns=prompt_query.turns,
            system_prompt=system_prompt,
            answer_language=settings.answer_language,
        ),
        text="",
        tokens=0,
        passages=[],
        reason=reason,
        threshold=settings.threshold,
        warnings=masker.build_warnings("the prompt"),
    )


def _mask_query(query: Query, masker: Masker) -> Query:
    *turns, question = masker.mask_messages([*query.turns, {"content": query.question}])
    return replace(query, question=question["content"], turns=turns)


def _build_fallback_warnings(scored_chunks: Sequence[ScoredChunk]) -> list[str]:
    """Return one warning for each reason that the language model scorer failed on a chunk."""
    note_counts = Counter(
        scored.fallback_error for scored in scored_chunks if scored.fallback_error
    )
    return [
        f"The embedded scorer judged {count} of {len(scored_chunks)} chunks: {note}"
        for note, count in note_counts.items()
    ]


def _build_json_scorer_warnings(scored_chunks: Sequence[ScoredChunk]) -> list[str]:
    """Return warnings for the scorer's unusable replies and unsupported facts."""
    error_counts = Counter(scored.reply_error for scored in scored_chunks if scored.reply_error)
    warnings = [
        f"{count} of {len(scored_chunks)} chunks were given the score 0: {error}"
        for error, count in error_counts.items()
    ]
    if unsupported_count := sum(scored.unsupported_fact_count for scored in scored_chunks):
        written_count = sum(scored.written_fact_count for scored in scored_chunks)
        warnings.append(
            f"Dropped {unsupported_count} of {written_count} facts that the scorer wrote, "
            "because their chunks do not support them."
        )
    return warnings


def _build_scorer_masking_warnings(scored_chunks: Sequence[ScoredChunk]) -> list[str]:
    secrets = {secret for scored in scored_chunks for secret in scored.masked_secrets}
    return Masker(secrets).build_warnings("the scorer's prompts")


def _find_shown_chunks(evidence: PackedEvidence) -> dict[tuple[str, int], _ShownChunk]:
    """Return the label and the shown sentences of each chunk in the prompt, by `Chunk.key`."""
    shown_chunks: dict[tuple[str, int], _ShownChunk] = {}
    for passage in evidence.passages:
        region = passage.excerpt.region
        for index in passage.excerpt.indexes:
            member = region.member_indexes[index]
            key = region.members[member].key
            shown = shown_chunks.setdefault(key, _ShownChunk(passage.label, set()))
            shown.sentence_indexes.add(index - region.member_starts[member])
    return shown_chunks
