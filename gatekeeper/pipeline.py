"""The pipeline from a question to its context, which every interface calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, overload

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.document import require_text
from gatekeeper.computing.lines.line_answers import compute_line_value
from gatekeeper.computing.table_answers import compute_table_value
from gatekeeper.errors import InputError
from gatekeeper.llm.endpoint import should_mask_context
from gatekeeper.planning.planner import apply_plan, plan_evidence
from gatekeeper.prompting.computed import ComputedEvidence, pack_computed_value, reserve_budget
from gatekeeper.prompting.context import build_context, build_empty_context
from gatekeeper.prompting.fact_packing import pack_facts
from gatekeeper.prompting.packing import pack_evidence
from gatekeeper.questions.intent import classify_question
from gatekeeper.results import Context, History, Intent, Query
from gatekeeper.retrieval.conversation_subject import add_conversation_subject
from gatekeeper.retrieval.correction import correct_query
from gatekeeper.retrieval.links import expand_links
from gatekeeper.retrieval.list_matches import find_list_matches
from gatekeeper.retrieval.long_questions import MAX_ORDINARY_QUESTION_CHARS, condense_question
from gatekeeper.retrieval.paraphrases import expand_paraphrases
from gatekeeper.retrieval.retriever import Retriever
from gatekeeper.retrieval.temporal.evidence import find_temporal_evidence
from gatekeeper.runtime import StageTimer
from gatekeeper.scoring.answerability import discount_scores, is_probably_unanswered
from gatekeeper.scoring.confidence import needs_sentence_search
from gatekeeper.scoring.merging import merge_scored_chunks
from gatekeeper.scoring.scorer import ScoredChunk, Scorer
from gatekeeper.scoring.selection_types import (
    BudgetShare,
    ListMatches,
    ScoredRegion,
    SelectionResult,
    TemporalEvidence,
)
from gatekeeper.selection.passages import plan_neighbours, score_regions
from gatekeeper.selection.selector import (
    add_list_matches,
    apply_planned_selection,
    promote_temporal_matches,
    remove_computed_chunks,
    select_chunks,
    select_top_chunks,
)
from gatekeeper.settings import Settings

_MAX_PREVIOUS_QUESTION_CHARS = 300


@overload
def run_pipeline(
    query: Query, retriever: Retriever, scorer: Scorer, settings: Settings, timer: StageTimer
) -> Context: ...
@overload
def run_pipeline(
    query: Query,
    retriever: Retriever,
    scorer: Scorer,
    settings: Settings,
    timer: StageTimer,
    *,
    scores_only: Literal[True],
) -> list[ScoredChunk]: ...
def run_pipeline(
    query: Query,
    retriever: Retriever,
    scorer: Scorer,
    settings: Settings,
    timer: StageTimer,
    *,
    scores_only: bool = False,
) -> Context | list[ScoredChunk]:
    """Retrieve, score and select the evidence for a query, and build the prompt.

    Args:
        query: The validated question, from `build_query`.
        retriever: The source of chunks: an index, or passages in memory.
        scorer: Gives each chunk a relevance score and extracts its facts (evidence sentences).
        settings: The thresholds, limits and token budget.
        timer: Records the stage durations that become `Context.seconds`.
        scores_only: Stop before selection, as `rerank` does.

    Returns:
        The context, or with `scores_only` every scored chunk, best first.

    Raises:
        InputError: `settings.scorer_method` requires `scorer_url`, which is not set.
        StoreError: The index cannot be read.
        ModelError: A model cannot be loaded, or the scorer's server fails.
    """
    settings.require_scorer_url()
    with timer.measure_stage(retriever.stage_name):
        if settings.query_correction:
            query = _prepare_query(query, retriever, scorer)
        chunks = retriever.retrieve_chunks(query)  # 1. Retrieve candidate chunks.
    if reason := retriever.get_empty_filter_reason():
        context = replace(build_empty_context(query, reason, settings), seconds=timer.seconds)
        return [] if scores_only else context

    run = _PipelineRun(query, retriever, scorer, settings, timer)
    scored = run.score_chunks(chunks)  # 2. From here on, `scored` is sorted by descending score.
    scored = run.expand_candidates(scored)  # 3 and 4.

    # 5. Chunks on the topic may still lack the answer. If so, their scores must not suggest one.
    with timer.measure_stage("score"):
        low_confidence = settings.low_confidence_check and is_probably_unanswered(query, scored)
    if low_confidence:
        scored = discount_scores(scored)
    if scores_only:
        return scored

    with timer.measure_stage("assemble"):  # Steps 6 to 9 are timed together.
        mask = should_mask_context(settings)
        computed = run.compute_value(scored, mask=mask)
        temporal = run.resolve_dates(scored, computed, is_confident=not low_confidence)
        scored = merge_scored_chunks([*scored, *temporal.rescored_chunks], max_facts=settings.facts)
        selection, matches = run.select_evidence(scored, computed, temporal)  # 6.
        regions = run.extend_chunks(selection.selected, scored)  # 7.

        # For a comparison or summary, add the evidence for each side or section.
        shares: list[BudgetShare] = []
        may_plan = settings.evidence_planning and not temporal.is_primary
        if may_plan and (plan := plan_evidence(query, scored, retriever, scorer, settings)):
            selected, regions, shares = apply_plan(plan, regions)
            selection = apply_planned_selection(selection, selected)
            low_confidence &= not plan.is_confident

        # 8. Pack the most probable spans, or the facts and the best chunk, into the token budget.
        remaining = reserve_budget(settings, computed)
        if settings.passage_expansion:
            evidence = pack_evidence(
                regions, scored, remaining, is_list=bool(matches.chunks), mask=mask, shares=shares
            )
        else:
            evidence = pack_facts(selection.selected, scored, remaining, mask=mask)

        # 9. Build the prompt, and report the status of every candidate.
        context = build_context(
            query,
            scored,
            selection,
            matches,
            evidence,
            settings,
            low_confidence=low_confidence and not temporal.has_answer,
            mask=mask,
            retrieval_warnings=[*retriever.build_warnings(), *temporal.warnings],
            load_metadata=retriever.load_metadata,
            computed=computed,
        )
    return replace(context, seconds=timer.seconds)


def _prepare_query(query: Query, retriever: Retriever, scorer: Scorer) -> Query:
    """Condense a long question, correct its spelling, and add the subject that it omits."""
    query = condense_question(query, retriever, scorer)
    query = correct_query(query, retriever)
    return add_conversation_subject(query, retriever, scorer)


@dataclass(frozen=True)
class _PipelineRun:
    """The steps of `run_pipeline` for one query. Each applies the settings that disable it."""

    query: Query
    retriever: Retriever
    scorer: Scorer
    settings: Settings
    timer: StageTimer

    def score_chunks(self, chunks: Sequence[Chunk]) -> list[ScoredChunk]:
        """Score the candidate `chunks`, and return them best first."""
        order = self.retriever.candidate_order
        with self.timer.measure_stage("score"):
            scored = self.scorer.score_chunks(self.query.search_text, chunks, order)
        scored = merge_scored_chunks(scored, max_facts=self.settings.facts)
        self.retriever.set_ranking(scored)
        return scored

    def expand_candidates(self, scored: list[ScoredChunk]) -> list[ScoredChunk]:
        """Add paraphrases and second-hop chunks to `scored`."""
        text, settings = self.query.search_text, self.settings
        # If no chunk is clearly relevant, search sentence by sentence. This step may abstain.
        if settings.paraphrase_search and needs_sentence_search(scored, settings.threshold):
            with self.timer.measure_stage("paraphrases"):
                scored = expand_paraphrases(text, scored, self.retriever, self.scorer, settings)
        # Follow entities in the best chunks to second-hop chunks.
        if settings.links and scored and scored[0].score >= settings.threshold:
            with self.timer.measure_stage("links"):
                scored = expand_links(text, scored, self.retriever, self.scorer, settings)
        return scored

    def compute_value(self, scored: list[ScoredChunk], *, mask: bool) -> ComputedEvidence | None:
        """For a count, filter or aggregate, compute the value over all rows."""
        if not self.settings.computed_values:
            return None
        value = compute_table_value(self.query, scored, self.retriever)
        value = value or compute_line_value(self.query, scored, self.retriever, self.settings)
        return pack_computed_value(value, self.settings, mask=mask) if value else None

    def resolve_dates(
        self, scored: list[ScoredChunk], computed: ComputedEvidence | None, *, is_confident: bool
    ) -> TemporalEvidence:
        """Unless `computed` has a value, find what a date, time range or version determines."""
        if not self.settings.temporal_search or (computed and computed.result.value):
            return TemporalEvidence()
        return find_temporal_evidence(
            self.query, scored, self.retriever, self.scorer, is_confident=is_confident
        )

    def select_evidence(
        self,
        scored: list[ScoredChunk],
        computed: ComputedEvidence | None,
        temporal: TemporalEvidence,
    ) -> tuple[SelectionResult, ListMatches]:
        """Select the top chunks. For a list or count question, add every matching line."""
        settings = self.settings
        threshold, max_chunks = settings.threshold, settings.keep
        if settings.fact_pruning:
            selection = select_chunks(scored, threshold=threshold, max_chunks=max_chunks)
        else:
            keep_best = settings.tail and not settings.passage_expansion
            selection = select_top_chunks(
                scored, threshold=threshold, max_chunks=max_chunks, keep_best=keep_best
            )
        if computed and computed.result.value:
            return remove_computed_chunks(selection, computed.result), ListMatches()
        if temporal.is_primary:
            return promote_temporal_matches(selection, temporal), temporal.matches
        matches = ListMatches()
        if settings.list_expansion:
            chunks_with_facts = [item for item in selection.selected if item.facts]
            matches = find_list_matches(self.query, chunks_with_facts, self.retriever)
        matches = matches if matches.chunks else temporal.matches
        return add_list_matches(selection, matches, threshold=threshold), matches

    def extend_chunks(
        self, selected: list[ScoredChunk], scored: list[ScoredChunk]
    ) -> list[ScoredRegion]:
        """Join `selected` with their neighbours, and estimate which sentences are needed."""
        settings = self.settings
        if not (settings.passage_expansion or settings.evidence_planning):
            return []
        neighbours = self.retriever.load_neighbours(plan_neighbours(selected, settings))
        return score_regions(self.query, selected, neighbours, scored, facts_only=not settings.tail)


def build_query(question: str, settings: Settings, history: History | None = None) -> Query:
    """Validate a question and resolve its references to earlier chat messages.

    Args:
        question: The question as the user wrote it.
        settings: Supplies `question_chars` and `history_tokens`.
        history: The earlier chat messages, if the question may be a follow-up.

    Returns:
        The input for `run_pipeline`.

    Raises:
        InputError: `question` is not valid text, is blank, or exceeds `question_chars`.
    """
    require_text(question, "The question")
    if not question.strip():
        raise InputError("The question is empty.")
    if len(question) > settings.question_chars:
        raise InputError(
            f"The question has {len(question):,} characters, and the limit is "
            f"{settings.question_chars:,}. Shorten it, or raise --question-chars."
        )
    # `condense_question` classifies a long question, once it has found the sentences that ask.
    is_long = len(question) > MAX_ORDINARY_QUESTION_CHARS
    intent = Intent() if is_long else classify_question(question)
    if not history:
        return Query(question, question, intent=intent)
    # Imported lazily: compiling their regular expressions takes longer than a search.
    from gatekeeper.followups import extract_earlier_texts, standalone
    from gatekeeper.history import parse_turns, recent_turns

    turns = recent_turns(history, settings.history_tokens)
    questions = [text for role, text in parse_turns(history) if role == "user"]
    previous_question = "".join(questions[-1:])[:_MAX_PREVIOUS_QUESTION_CHARS]
    search_text, earlier_texts = standalone(question, history), extract_earlier_texts(history)
    return Query(question, search_text, turns, previous_question, intent, earlier_texts)


def override_budget(settings: Settings, budget: int | None) -> Settings:
    """Return `settings` with `budget`, or unchanged if `budget` is None."""
    return settings if budget is None else replace(settings, budget=budget)
