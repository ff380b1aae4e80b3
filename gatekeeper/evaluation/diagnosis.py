"""Determine the stage at which a method lost a question's evidence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.evaluation.causes import CAUSES
from gatekeeper.evaluation.evidence_locator import EvidencePart, Occurrence
from gatekeeper.evaluation.packing import BaselinePassage
from gatekeeper.evaluation.questions import Question, normalize_text
from gatekeeper.evaluation.records import EvidenceTrace
from gatekeeper.results import Candidate, Context
from gatekeeper.scoring.embedded import PRIOR_ONLY_JUDGE
from gatekeeper.text.masking import MASK

ChunkKey = tuple[str, int]

_STAGE_INDEXES = {cause: index for index, cause in enumerate(CAUSES)}
_CAUSES_BY_FATE_PREFIX = {
    "kept": "cut_from_passage",
    "over budget": "cut_by_budget",
    "under ": "under_threshold",
    "not in the top ": "outside_top",
    "no facts": "no_facts",
    "duplicate": "duplicate",
}


class ChunkStatus(NamedTuple):
    """What a method did with one chunk."""

    cause: str
    """The key in `CAUSES` that applies if the context lacks evidence from this chunk."""
    rank: int | None = None
    score: float | None = None
    note: str = ""


@dataclass(frozen=True)
class StageResults:
    """The intermediate results of one method for one question."""

    statuses: Mapping[ChunkKey, ChunkStatus] = field(default_factory=dict)
    """The status of each chunk that the method ranked."""
    unranked_cause: str = "not_retrieved"
    """The cause for every other chunk."""
    quoted_text: str = ""
    """The gate's quotes before masking."""
    unlimited_text: str = ""
    """The gate's context without the limit of its budget, if it had one and missed evidence."""
    withheld_reason: str = ""
    """Why the gate withheld a computed value, if it did."""


def extract_gate_stages(context: Context, threshold: float, unlimited_text: str) -> StageResults:
    """Return the results in a `context` that the gate built with `threshold`."""
    return StageResults(
        {
            (candidate.source, candidate.position): ChunkStatus(
                _get_candidate_cause(candidate, threshold, has_abstained=not context.passages),
                rank,
                float(candidate.display_score),
                candidate.reason,
            )
            for rank, candidate in enumerate(context.candidates, start=1)
        },
        quoted_text=" ".join(
            quote.text for passage in context.passages for quote in passage.quotes
        ),
        unlimited_text=unlimited_text,
        withheld_reason=context.computed.reason if context.computed else "",
    )


def extract_baseline_stages(
    ranking: Sequence[BaselinePassage], scores: Mapping[ChunkKey, float], max_rank: int | None
) -> StageResults:
    """Return the results of a baseline that packs `ranking`, up to `max_rank` if that is set."""
    statuses = {}
    for rank, passage in enumerate(ranking, start=1):
        key = passage.source, passage.position
        cause = "outside_top" if max_rank and rank > max_rank else "cut_by_budget"
        statuses[key] = ChunkStatus(cause, rank, round(scores[key], 2) if key in scores else None)
    return StageResults(statuses)


def _get_candidate_cause(candidate: Candidate, threshold: float, *, has_abstained: bool) -> str:
    fate = candidate.fate
    causes = (cause for prefix, cause in _CAUSES_BY_FATE_PREFIX.items() if fate.startswith(prefix))
    cause = next(causes, "replaced")
    if candidate.judge == PRIOR_ONLY_JUDGE:
        return "not_read"
    # A rejected chunk is "kept" if the prompt shows a part of it beside a selected chunk.
    if candidate.score < threshold and cause in ("under_threshold", "cut_from_passage"):
        return "abstained" if has_abstained else "under_threshold"
    return cause


def trace_evidence(
    question: Question,
    occurrences_by_group: Sequence[Sequence[Occurrence]],
    context_text: str,
    stages: StageResults,
) -> list[EvidenceTrace]:
    """Follow each evidence group of `question` through the stages of a method.

    Args:
        question: Supplies the evidence groups.
        occurrences_by_group: The matches of each group in the corpus.
        context_text: The context that the method returned.
        stages: The method's intermediate results.

    Returns:
        One trace for each group. Of several matches, it describes the one that was lost last.
    """
    missing_groups = question.find_missing_groups(context_text)
    always_missing = question.find_missing_groups(stages.unlimited_text)
    tracer = _Tracer(context_text if missing_groups else "", stages)
    traces = []
    for group, occurrences in zip(question.evidence, occurrences_by_group, strict=True):
        chunk: Chunk | None = None
        status = ChunkStatus("not_in_documents")
        if all(map(question.is_count_value, group)):
            status = ChunkStatus("not_computed", note=stages.withheld_reason)
        elif occurrences and group in missing_groups:
            chunk, status = min(map(tracer.find_first_loss, occurrences), key=_get_progress_key)
        elif occurrences:
            chunk, status = tracer.find_best_chunk(occurrences)
        if group not in missing_groups:
            status = status._replace(cause="", note="")
        elif group not in always_missing:
            status = status._replace(cause="cut_by_budget", note="")
        traces.append(
            EvidenceTrace(
                cause=status.cause,
                source=chunk.source if chunk else "",
                location=chunk.location if chunk else "",
                rank=status.rank,
                ranked_count=len(stages.statuses),
                score=status.score,
                note=status.note,
            )
        )
    return traces


def get_first_cause(traces: Sequence[EvidenceTrace]) -> str:
    """Return the earliest stage at which any of `traces` was lost, or "" if none was."""
    causes = [trace["cause"] for trace in traces if trace["cause"]]
    return min(causes, key=_STAGE_INDEXES.__getitem__, default="")


def _get_progress_key(loss: tuple[Chunk, ChunkStatus]) -> tuple[int, float]:
    """Sort by the latest stage, and then by the best rank."""
    _, status = loss
    return -_STAGE_INDEXES[status.cause], status.rank or math.inf


class _Tracer:
    """Compares the matches of evidence with one context."""

    def __init__(self, context_text: str, stages: StageResults) -> None:
        self._stages = stages
        self._shown_text = normalize_text(context_text)
        self._unmasked_text = normalize_text(stages.quoted_text) if MASK in context_text else ""

    def find_first_loss(self, occurrence: Occurrence) -> tuple[Chunk, ChunkStatus]:
        """Return the part of a missing `occurrence` that was lost at the earliest stage."""
        losses = [(part.chunk, self._get_part_status(part)) for part in occurrence]
        return max(losses, key=_get_progress_key)

    def find_best_chunk(self, occurrences: Sequence[Occurrence]) -> tuple[Chunk, ChunkStatus]:
        """Return the chunk of `occurrences` with the best rank."""
        chunks = (part.chunk for occurrence in occurrences for part in occurrence)
        best = min(chunks, key=lambda chunk: self._get_status(chunk).rank or math.inf)
        return best, self._get_status(best)

    def _get_status(self, chunk: Chunk) -> ChunkStatus:
        return self._stages.statuses.get(chunk.key, ChunkStatus(self._stages.unranked_cause))

    def _get_part_status(self, part: EvidencePart) -> ChunkStatus:
        status = self._get_status(part.chunk)
        if part.normalized_text in self._shown_text:
            return status._replace(cause="split", note="")
        if part.normalized_text in self._unmasked_text:
            return status._replace(cause="masked", note="")
        return status
