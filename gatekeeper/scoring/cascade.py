"""A two-stage scorer for slow servers: a cheap scorer chooses what an expensive one scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.scoring.scorer import CandidateOrder, Link, Paraphrase, ScoredChunk, Scorer

Item = TypeVar("Item")


@dataclass(frozen=True)
class CascadeScorer:
    """Implements `Scorer` by rescoring the best `limit` chunks, and half as many expansions."""

    first_stage: Scorer
    second_stage: Scorer
    limit: int

    def score_chunks(
        self, question: str, chunks: Sequence[Chunk], order: CandidateOrder = "all"
    ) -> list[ScoredChunk]:
        """See `Scorer.score_chunks`."""
        scored = self.first_stage.score_chunks(question, chunks, order)
        return _rescore_best(question, chunks, scored, self.second_stage.score_chunks, self.limit)

    def score_links(self, question: str, links: Sequence[Link]) -> list[ScoredChunk]:
        """See `Scorer.score_links`."""
        scored = self.first_stage.score_links(question, links)
        rescore = self.second_stage.score_links
        return _rescore_best(question, links, scored, rescore, self.limit // 2)

    def score_paraphrases(
        self, question: str, paraphrases: Sequence[Paraphrase]
    ) -> list[ScoredChunk]:
        """See `Scorer.score_paraphrases`."""
        scored = self.first_stage.score_paraphrases(question, paraphrases)
        rescore = self.second_stage.score_paraphrases
        return _rescore_best(question, paraphrases, scored, rescore, self.limit // 2)


def _rescore_best(
    question: str,
    items: Sequence[Item],
    scored: list[ScoredChunk],
    rescore: Callable[[str, Sequence[Item]], list[ScoredChunk]],
    limit: int,
) -> list[ScoredChunk]:
    """Replace the best `limit` results, and cap the other scores at the lowest new score."""
    best = sorted(range(len(scored)), key=lambda index: -scored[index].score)[: max(1, limit)]
    rescored = dict(zip(best, rescore(question, [items[index] for index in best]), strict=True))
    ceiling = min((result.score for result in rescored.values()), default=1)
    return [
        rescored.get(index) or replace(result, score=min(result.score, ceiling), logit=None)
        for index, result in enumerate(scored)
    ]
