"""The `compress` function, which the Python API, the command line and the server all call."""

from collections.abc import Sequence
from dataclasses import replace

from numpy.typing import ArrayLike

from gatekeeper.chunking.document import require_text
from gatekeeper.compression.agent_planning import pin_agent_essentials
from gatekeeper.compression.arguments import omit_argument_values
from gatekeeper.compression.assembly import Assembler, Draft, fit_to_budget
from gatekeeper.compression.conversation import Conversation
from gatekeeper.compression.hints import Scores
from gatekeeper.compression.history_planning import plan_for_history
from gatekeeper.compression.priorities import Decision, Plan
from gatekeeper.compression.profiles import PROFILES, has_label, infer_profile
from gatekeeper.compression.prompt import Prompt
from gatekeeper.compression.question_planning import plan_for_question
from gatekeeper.compression.recall import build_recall_text, count_recall_tokens
from gatekeeper.compression.relevance import SegmentScorer
from gatekeeper.compression.report import CompressionOutcome, build_result
from gatekeeper.compression.result import CLEANED, DIGESTED, DROPPED, TRIMMED, UNCHANGED, Compressed
from gatekeeper.compression.rewriting import RewriteJob, RewriteResult, rewrite_segments
from gatekeeper.compression.spans import PrefixMismatchBehavior, Span, is_prefix_bound, iter_spans
from gatekeeper.compression.token_counting import cache_token_counts
from gatekeeper.errors import InputError
from gatekeeper.runtime import StageTimer, make_async
from gatekeeper.scoring.reranker import Reranker, require_reranker
from gatekeeper.settings import Settings

_MIN_SEGMENT_TOKENS = 30
_BUDGET_MARKER_TOKENS = 30
"""The part of a budget that is reserved for the omission markers around the best segment."""


def compress(
    messages: Sequence[object] | str,
    query: str | None = None,
    *,
    budget: int | None = None,
    profile: str | None = None,
    max_level: int | None = None,
    scores: Scores | None = None,
    embeddings: ArrayLike | None = None,
    dry_run: bool = False,
    prefix_mismatch_behavior: PrefixMismatchBehavior | None = None,
    reranker: Reranker | None = None,
    settings: Settings | None = None,
) -> Compressed:
    """Compress chat messages or a string, keeping what the question needs.

    Args:
        messages: Chat Completions messages, Anthropic Messages, Responses items, or a string.
            Pass the originals, never an earlier result.
        query: The question. Defaults to the last user message.
        budget: The maximum total token count. It overrides `compress_floor` and checkpoints.
        profile: "qa", "reasoning", "few-shot" or "agent". Inferred by default.
        max_level: The highest compression level allowed, from 0 to 4. Level 1 is lossless and
            loads no model.
        scores: A relevance score or None for each message, or for each paragraph of a string; or
            a mapping from index to score.
        embeddings: A vector for each message or paragraph, followed by the question's vector.
        dry_run: Report the statistics, but return the messages unchanged and call no model server.
        prefix_mismatch_behavior: "drop_block" lets messages before an Anthropic thinking block
            change between turns. Otherwise `query`, `budget` and model servers apply only before
            the first thinking block, or nowhere with "error", and scores are ignored.
        reranker: Replaces the cross-encoders. It counts as a model server.
        settings: Defaults to `Settings.load()`.

    Returns:
        The compressed messages and their statistics. If `budget` cannot be met, `over_budget`
        gives the reason.

    Raises:
        InputError: An argument has an invalid type or value.
    """
    _validate_arguments(query, budget, profile, max_level)
    require_reranker(reranker)
    settings = settings or Settings.load()
    if dry_run:
        settings = replace(settings, reranker_url=None, scorer_url=None, rewriter_url=None)
        reranker = None
    timer = StageTimer()
    max_level = DROPPED if max_level is None else max_level
    with cache_token_counts():
        request = Span(messages, query, budget, scores, embeddings, settings, reranker)
        with timer.measure_stage("split"):
            conversation = None if isinstance(messages, str) else Conversation(messages)
        is_bound = is_prefix_bound(conversation, prefix_mismatch_behavior)
        results = []
        for span in iter_spans(conversation, request, prefix_mismatch_behavior):
            with timer.measure_stage("split"):
                prompt = Prompt(
                    span.messages, span.query, span.scores, span.embeddings, span.settings
                )
            scorer = SegmentScorer(span.settings, span.reranker)
            compressor = _Compressor(prompt, profile, max_level, scorer, span.settings, timer)
            results.append((prompt, compressor.run_stages(span.budget)))
        return build_result(conversation, results, budget, dry_run, is_bound, settings, timer)


acompress = make_async(compress)


class _Compressor:
    """The state of one `compress` call."""

    def __init__(
        self,
        prompt: Prompt,
        profile: str | None,
        max_level: int,
        scorer: SegmentScorer,
        settings: Settings,
        timer: StageTimer,
    ) -> None:
        self._prompt, self._explicit_profile, self._max_level = prompt, profile, max_level
        self._profile = profile or ("agent" if prompt.is_agent else infer_profile(prompt.messages))
        self._settings, self._timer = settings, timer
        self._scorer = scorer

    def run_stages(self, budget: int | None) -> CompressionOutcome:
        """Plan levels, assemble a draft, recall omitted text, enforce `budget`, and rewrite."""
        prompt, settings, timer = self._prompt, self._settings, self._timer
        max_tokens = prompt.tokens if budget is None else min(prompt.tokens, budget)
        max_text_tokens = max_tokens - prompt.argument_tokens
        is_skipped = (
            prompt.tokens < settings.compress_floor and prompt.text_tokens <= max_text_tokens
        )
        is_lossy = self._max_level > CLEANED and not is_skipped
        checkpoint = prompt.checkpoint if is_lossy else 0
        may_drop = is_lossy and self._max_level == DROPPED
        argument_edits = omit_argument_values(prompt.obsolete_values if may_drop else ())
        max_text_tokens += sum(edit.saved_tokens for edit in argument_edits)
        with timer.measure_stage("prioritise"):
            if is_skipped:
                decision = Decision(UNCHANGED, "under compress_floor", max_level=self._max_level)
                plan = dict.fromkeys(prompt.segments, decision)
            elif not is_lossy:
                plan = self._complete_plan({})
            elif prompt.is_conversation:
                plan = self._plan_by_history()
            else:
                plan = self._plan_by_question()
        with timer.measure_stage("shrink"):
            assembler = Assembler(prompt.messages, settings)
            draft = assembler.build_draft(plan)
        with timer.measure_stage("recall"):
            # Among few-shot examples, a message of quotes would read as another example.
            is_example_list = self._profile == "few-shot" and all(
                decision.level <= TRIMMED for decision in draft.plan.values()
            )
            recall_text = ""
            if checkpoint and not is_example_list:
                recall_text = build_recall_text(prompt, draft, self._scorer, settings)
        if is_lossy and draft.tokens + count_recall_tokens(recall_text) > max_text_tokens:
            with timer.measure_stage("budget"):
                if self._split_for_budget(max_text_tokens) or prompt.is_conversation:
                    plan = self._plan_by_question()
                assembler = Assembler(prompt.messages, settings)
                draft = fit_to_budget(plan, max_text_tokens, assembler)
                recall_text, checkpoint = "", 0
        cost_dollars, notes = self._scorer.cost_dollars, self._scorer.notes
        if settings.rewriter_url and is_lossy:
            with timer.measure_stage("rewrite"):
                question = prompt.get_question_before(checkpoint) if checkpoint else prompt.question
                draft, result = self._rewrite_draft(draft, question, assembler)
                cost_dollars, notes = cost_dollars + result.dollars, [*notes, *result.notes]
        return CompressionOutcome(
            draft, recall_text, checkpoint, self._profile, cost_dollars, notes, argument_edits
        )

    def _split_for_budget(self, max_tokens: int) -> bool:
        """Split the prompt so that any segment fits in `max_tokens`; return whether it had to."""
        prompt = self._prompt
        locked_tokens = sum(part.tokens for part in prompt.parts if part.lock_reason)
        limit = max(_MIN_SEGMENT_TOKENS, max_tokens - locked_tokens - _BUDGET_MARKER_TOKENS)
        is_too_coarse = any(
            segment.tokens > limit and not segment.is_structured
            for segment in prompt.editable_segments
        )
        if is_too_coarse:
            prompt.split_parts(limit)
        return is_too_coarse

    def _plan_by_question(self) -> Plan:
        """Plan all messages by relevance to the question, keeping an agent's latest results."""
        prompt = self._prompt
        plan = plan_for_question(
            prompt.editable_segments,
            prompt.question,
            self._profile,
            prompt.caller_scores,
            self._scorer,
            self._settings,
        )
        if self._profile == "agent":
            for segment, pinned in pin_agent_essentials(prompt).items():
                level = min(plan[segment].level, pinned.level)
                plan[segment] = replace(
                    plan[segment], level=level, reason=pinned.reason, is_pinned=True
                )
        return self._complete_plan(plan)

    def _plan_by_history(self) -> Plan:
        """Plan a conversation so that its output changes only at a checkpoint."""
        prompt = self._prompt
        prefix = prompt.messages[: prompt.checkpoint + 1]
        profile = self._explicit_profile or ("agent" if prompt.is_agent else infer_profile(prefix))
        plan = plan_for_history(prompt, profile, self._scorer, self._settings)
        return self._complete_plan(plan)

    def _complete_plan(self, partial_plan: Plan) -> Plan:
        """Return a decision for every segment, in order, with levels capped at `max_level`."""
        prompt, max_level = self._prompt, self._max_level
        cap_reason = f"max_level is {max_level}"
        lossless_reason = "since the checkpoint" if max_level > CLEANED else cap_reason
        lossless_decision = Decision(CLEANED, lossless_reason, max_level=max_level)
        cached_decision = Decision(
            UNCHANGED, "a prompt cache holds it as it was sent", max_level=max_level
        )
        plan = {}
        for segment in prompt.segments:
            part = segment.part
            default = cached_decision if prompt.was_sent_unchanged(part) else lossless_decision
            decision = partial_plan.get(segment, default)
            if part.lock_reason or segment.kind == "frame":
                reason = part.lock_reason or "has no words"
                decision = Decision(UNCHANGED, reason, max_level=UNCHANGED)
            elif decision.level > max_level:
                decision = replace(decision, level=max_level, reason=cap_reason)
            if decision.max_level > max_level:
                decision = replace(decision, max_level=max_level)
            plan[segment] = decision
        return plan

    def _rewrite_draft(
        self, draft: Draft, question: str, assembler: Assembler
    ) -> tuple[Draft, RewriteResult]:
        """Rewrite trimmed and digested prose. Keep `draft` if the rewritten draft is longer."""
        jobs = {
            segment: RewriteJob(
                segment.text.strip(), draft.rendered_segments[segment].text.strip(), decision.level
            )
            for segment, decision in draft.plan.items()
            if segment.kind == "prose" and decision.level in (TRIMMED, DIGESTED)
            if not has_label(segment.text)
        }
        result = rewrite_segments(list(jobs.values()), question, self._settings)
        rewrites = {
            segment: text
            for (segment, job), text in zip(jobs.items(), result.texts, strict=True)
            if text != job.excerpt
        }
        rewritten_draft = assembler.build_draft(draft.plan, rewrites)
        return (rewritten_draft if rewritten_draft.tokens <= draft.tokens else draft), result


def _validate_arguments(query: object, budget: object, profile: object, max_level: object) -> None:
    if query is not None:
        require_text(query, "The query")
    if budget is not None and (type(budget) is not int or budget < 1):
        raise InputError(f"budget is {budget!r}, but must be an integer token count of at least 1.")
    if profile is not None and profile not in PROFILES:
        raise InputError(f"profile is {profile!r}. Use one of {', '.join(PROFILES)}.")
    if max_level is not None and (type(max_level) is not int or not 0 <= max_level <= DROPPED):
        raise InputError(f"max_level is {max_level!r}, but must be from 0 to {DROPPED}.")
