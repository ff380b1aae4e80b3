"""Report the score, status and reason of every candidate, and why a context is empty."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_FLOOR, Decimal

from gatekeeper.results import Candidate
from gatekeeper.scoring.answerability import MAX_LOW_CONFIDENCE_SCORE
from gatekeeper.scoring.scorer import ScoredChunk
from gatekeeper.scoring.selection_types import Rejection, SelectionResult
from gatekeeper.settings import Settings

_ChunkKey = tuple[str, int]
_MIN_SCORE_DECIMALS = 2


def format_score(score: float, threshold: float) -> str:
    """Round `score` down to the precision of `threshold`, so that it stays on its side of it."""
    decimal_count = max(_MIN_SCORE_DECIMALS, len(format_threshold(threshold).partition(".")[2]))
    rounded = Decimal(str(score)).scaleb(decimal_count).to_integral_value(ROUND_FLOOR)
    return f"{rounded.scaleb(-decimal_count):.{decimal_count}f}"


def format_threshold(threshold: float) -> str:
    """Return `threshold` with all its digits, and without an exponent or trailing zeros."""
    return f"{Decimal(str(threshold)).normalize():f}"


def build_candidates(
    scored_chunks: Sequence[ScoredChunk],
    selection: SelectionResult,
    labels: Mapping[_ChunkKey, str],
    settings: Settings,
    *,
    low_confidence: bool,
) -> dict[_ChunkKey, Candidate]:
    """Return every scored or selected chunk by `Chunk.key`, best first.

    A list, date or plan can select a chunk that the scorer also scored. The higher score counts.

    Args:
        scored_chunks: The scorer's results.
        selection: The selected chunks, and why the others were rejected.
        labels: The passage label of each chunk that the prompt shows.
        settings: Supplies the threshold and the limits that the reasons name.
        low_confidence: Whether to cap the scores that were assigned after the discount.
    """
    scored_by_key = {scored.chunk.key: scored for scored in scored_chunks}
    selected_by_key = {scored.chunk.key: scored for scored in selection.selected}
    max_score = max(MAX_LOW_CONFIDENCE_SCORE, settings.threshold) if low_confidence else 1.0
    candidates = []
    for key in scored_by_key | selected_by_key:
        scored, selected = scored_by_key.get(key), selected_by_key.get(key)
        best = max(filter(None, (scored, selected)), key=lambda result: result.score)
        label = labels.get(key, "")
        if selected:
            fate, reason = _explain_selection(selected, scored, settings, is_shown=bool(label))
        else:
            fate, reason = _explain_rejection(
                best, selection.rejections[key], settings, is_shown=bool(label)
            )
        score = min(best.score, max_score)
        request_result = scored or best
        candidate = Candidate(
            source=best.chunk.source,
            location=best.chunk.location,
            score=score,
            fate=fate,
            judge=best.judge,
            note=request_result.fallback_error or request_result.reply_error,
            tokens=best.chunk.tokens,
            via=best.via,
            label=label,
            unsupported_fact_count=request_result.unsupported_fact_count,
            text=best.chunk.text,
            reason=reason,
            display_score=format_score(score, settings.threshold),
            position=best.chunk.position,
        )
        candidates.append((key, candidate))
    return dict(sorted(candidates, key=lambda entry: -entry[1].score))


def explain_empty_context(
    candidates: Sequence[Candidate],
    scored_chunks: Sequence[ScoredChunk],
    selection: SelectionResult,
    retrieval_warnings: Sequence[str],
    settings: Settings,
) -> str:
    """Return the `Context.reason` for a context without passages. `candidates` is best first."""
    if selection.selected:
        # Without a tail, `head_tokens` limits all of the evidence.
        if not settings.tail and settings.head_tokens < (settings.budget or math.inf):
            return f"No fact fits head_tokens, which is {settings.head_tokens}. Raise it."
        return f"No fact fits a budget of {settings.budget} tokens. Raise the budget."
    if not candidates:
        return " ".join(retrieval_warnings) or "There was no text to judge."
    best, threshold = candidates[0], format_threshold(settings.threshold)
    if best.score >= settings.threshold:
        return f"No passage with a score of at least {threshold} has a fact."
    reason = (
        f"No passage reached a score of {threshold}; "
        f"the best of {len(candidates)} had {best.display_score}."
    )
    if (scored_chunks[0].relative_score or 0) >= settings.threshold:
        reason += " Low confidence lowered the scores: the answer is probably not in the documents."
    return reason


def _explain_selection(
    selected: ScoredChunk, scored: ScoredChunk | None, settings: Settings, *, is_shown: bool
) -> tuple[str, str]:
    """Return the `fate` and `reason` of a `selected` chunk, whose scorer's result is `scored`."""
    threshold = settings.threshold
    model_score = scored.score if scored and scored.is_read else None
    is_outscored = model_score is not None and model_score < selected.score
    if not selected.is_read:
        suffix = ", not read by the model, and given a fixed score" * (model_score is None)
        reason = f"Selected by {selected.judge}{suffix}."
    elif model_score is None or is_outscored:
        reason = "Selected and scored for one side of the comparison."
    else:
        reason = f"Selected: its score reaches the threshold of {format_threshold(threshold)}."
    if model_score is not None and is_outscored:
        reason += f" For the whole question, the model gave {format_score(model_score, threshold)}."
    if is_shown:
        return "kept", reason
    limit = f"the budget of {settings.budget} tokens"
    if not settings.budget or settings.head_tokens < settings.budget:
        limit = f"head_tokens ({settings.head_tokens})" + f" or {limit}" * bool(settings.budget)
    return "over budget", f"{reason} It did not fit {limit}."


def _explain_rejection(
    scored: ScoredChunk, rejection: Rejection, settings: Settings, *, is_shown: bool
) -> tuple[str, str]:
    """Return the `fate` and `reason` of a chunk that was not selected."""
    threshold = format_threshold(settings.threshold)
    fate, reason = {
        Rejection.LOW_SCORE: (
            f"under {threshold}",
            f"Its score is under the threshold of {threshold}.",
        ),
        Rejection.NO_FACTS: ("no facts", "The model found no sentence in it that is evidence."),
        Rejection.DUPLICATE: ("duplicate", "Its facts repeat those of a better candidate."),
        Rejection.LOW_RANK: (
            f"not in the top {settings.keep}",
            f"Its score reaches the threshold, but the keep setting allows only {settings.keep}.",
        ),
        Rejection.COMPUTED: (
            "replaced by the computed value",
            "The value that was computed over all rows replaces it.",
        ),
        Rejection.OUT_OF_RANGE: (
            "outside the range",
            "It is outside the dates or versions in the question.",
        ),
        Rejection.UNCHANGED: (
            "not a difference",
            "The comparison shows only the lines in which the documents differ.",
        ),
    }[rejection]
    if is_shown:
        return "kept", "Shown as context for selected text next to it, which needs no score."
    if not scored.is_read:
        reason = "Not read by the model: its search rank and keywords made it an unlikely match."
    elif scored.reply_error:
        reason = "The model's reply was unusable, so it was given the score 0."
    elif rejection is Rejection.LOW_SCORE and (scored.relative_score or 0) >= settings.threshold:
        reason = f"Low confidence lowered its score to under the threshold of {threshold}."
    return fate, reason
