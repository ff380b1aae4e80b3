"""Run the pipeline on chunks that a test has already scored."""

from collections.abc import Sequence

from gatekeeper.pipeline import run_pipeline
from gatekeeper.results import Context, Query
from gatekeeper.retrieval.retriever import InMemoryRetriever
from gatekeeper.runtime import StageTimer
from gatekeeper.scoring.scorer import ScoredChunk
from gatekeeper.settings import Settings


class _FixedScorer:
    """Returns the given scores, whatever chunks it is asked to score."""

    def __init__(self, scored_chunks: Sequence[ScoredChunk]) -> None:
        self._scored_chunks = scored_chunks

    def score_chunks(self, question, chunks, order="all"):
        return list(self._scored_chunks)

    def score_links(self, question, links):
        return []

    def score_paraphrases(self, question, paraphrases):
        return []


class _EmptyRetriever(InMemoryRetriever):
    """Finds no paraphrases, links or list matches."""

    def __init__(self) -> None:
        super().__init__([], chunk_tokens=200)

    def set_ranking(self, scored_chunks):
        pass


def build_context_from_scores(
    query: Query, scored_chunks: Sequence[ScoredChunk], settings: Settings
) -> Context:
    """Return the context for `query` if the scorer returns exactly `scored_chunks`."""
    scorer = _FixedScorer(scored_chunks)
    return run_pipeline(query, _EmptyRetriever(), scorer, settings, StageTimer())
