"""Build the context for a question with each evaluated method: the baselines and the pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from gatekeeper.api import Gatekeeper
from gatekeeper.chunking.chunk import Chunk
from gatekeeper.evaluation.corpus import Corpus
from gatekeeper.evaluation.diagnosis import (
    ChunkKey,
    StageResults,
    extract_baseline_stages,
    extract_gate_stages,
)
from gatekeeper.evaluation.neighbours import MAX_NEIGHBOUR_DISTANCE, rank_with_neighbours
from gatekeeper.evaluation.packing import BaselinePassage, chunk_to_passage, pack_passages
from gatekeeper.evaluation.questions import Question
from gatekeeper.evaluation.variants import PIPELINE_OVERRIDES, Variant, get_method_overrides
from gatekeeper.generation.answer import AnswerGenerator
from gatekeeper.inference.encoders import CrossEncoder
from gatekeeper.inference.memoization import memoize_inference
from gatekeeper.pipeline import build_query
from gatekeeper.prompting.messages import build_messages
from gatekeeper.results import Context, Query
from gatekeeper.retrieval.fusion import fuse_rankings
from gatekeeper.retrieval.index_retriever import IndexRetriever
from gatekeeper.runtime import StageTimer
from gatekeeper.scoring.cross_encoders import build_pair
from gatekeeper.scoring.reranker_model import RerankerModel
from gatekeeper.text.tokens import count_tokens

if TYPE_CHECKING:
    from gatekeeper.llm.client import ChatClient

TOP_K = 5
"""The number of chunks that the `top5` baseline returns."""
_MIN_SEARCH_LIMIT = 50
# The search limit grows with the budget, so that passages of this size can still fill it.
_SHORT_PASSAGE_TOKENS = 40
# The gate's other limits end a context before it reaches this budget.
_UNLIMITED_BUDGET = 1_000_000


@dataclass(frozen=True)
class MethodContext:
    """The context that a method built for a question. Most fields match those of `Context`."""

    text: str
    tokens: int
    messages: list[Any]
    seconds: dict[str, float] = field(default_factory=dict)
    scorer_prompt_tokens: int = 0
    scorer_output_tokens: int = 0
    warnings: Sequence[str] = ()
    flagged: bool | None = None
    """Whether the gate returned no passages or reported low confidence; None for a baseline."""
    extractive_answer: str | None = None
    """The answer that the gate prints without an answer model; None for a baseline."""
    written_fact_count: int = 0
    unsupported_fact_count: int = 0
    stages: StageResults = field(default_factory=StageResults)

    @property
    def prompt_tokens(self) -> int:
        """The token count of the evidence plus the rest of the messages."""
        templates = (message["content"].replace(self.text, "", 1) for message in self.messages)
        return self.tokens + sum(map(count_tokens, templates))


class _Ranking(NamedTuple):
    passages: list[BaselinePassage]
    seconds: dict[str, float]
    scores: Mapping[ChunkKey, float] = {}


class _Candidates(NamedTuple):
    retriever: IndexRetriever
    hybrid: list[Chunk]
    reranked: list[Chunk]
    seconds: dict[str, float]
    logits: dict[ChunkKey, float]


class _ExtractiveAnswerGenerator(AnswerGenerator):
    """Never calls a server, even if the settings or the `OPENAI_*` variables configure one."""

    @cached_property
    def client(self) -> None:
        """None, which selects the extractive answer."""
        return None


def build_contexts(
    corpus: Corpus,
    question: Question,
    variants: Sequence[Variant],
    summary_client: "ChatClient | None",
) -> list[MethodContext]:
    """Build a context for a question with each variant.

    Inference is memoized across the variants, but the latency of each variant includes the
    original duration of every result that it reused, in the stage that reused it.

    Args:
        corpus: The documents to search.
        question: The question to find evidence for.
        variants: The methods and budgets to run.
        summary_client: The model that generates RAPTOR summaries; None for extractive summaries.

    Returns:
        One context per variant, in the order of `variants`.
    """
    search_limit = max(
        _MIN_SEARCH_LIMIT, *((variant.budget or 0) // _SHORT_PASSAGE_TOKENS for variant in variants)
    )
    with memoize_inference():
        query = build_query(question.question, corpus.settings, question.history)
        builder = _ContextBuilder(corpus, question, query, search_limit, summary_client)
        if any(variant.method != "full" for variant in variants):
            builder.preload_models()
        return [builder.build_context(variant) for variant in variants]


@dataclass
class _ContextBuilder:
    """Runs the methods for one question, computing each ranking once for all budgets."""

    corpus: Corpus
    question: Question
    query: Query
    search_limit: int
    summary_client: "ChatClient | None"
    unlimited_texts: dict[str, str] = field(default_factory=dict)

    def preload_models(self) -> None:
        """Build the index and load the models, to exclude that from the measured latency."""
        retriever = self.corpus.create_retriever(self.question.document)
        if chunks := retriever.search_hybrid(self.query.search_text, limit=TOP_K):
            self._load_reranker(chunks)

    def build_context(self, variant: Variant) -> MethodContext:
        """Run the method of `variant` with its budget."""
        method, budget = variant
        if method in PIPELINE_OVERRIDES:
            return self._run_pipeline(method, budget)
        if method == "full":
            text, token_count = self.corpus.get_full_context(self.question.document)
            stages = StageResults(unranked_cause="not_in_documents")
            return MethodContext(text, token_count, self._build_messages(text), stages=stages)
        if method == "raptor":
            passages, seconds, scores = self._raptor_ranking
        elif method in ("top5", "naive"):
            passages, seconds, scores = self._dense_ranking
        elif method == "neighbours":
            passages, seconds, scores = self._neighbour_ranking
        else:
            passages, seconds, scores = self._cross_encoder_ranking
        max_rank = TOP_K if method == "top5" else None
        timer = StageTimer()
        with timer.measure_stage("assemble"):
            sort_key = self._get_corpus_position if method in ("ordered", "neighbours") else None
            text = pack_passages(passages[:max_rank], budget, sort_key)
        return MethodContext(
            text,
            count_tokens(text),
            self._build_messages(text),
            seconds | timer.seconds,
            stages=extract_baseline_stages(passages, scores, max_rank),
        )

    def _build_messages(self, text: str) -> list[dict[str, str]]:
        settings = self.corpus.settings
        return build_messages(
            self.query.question,
            text,
            turns=self.query.turns,
            system_prompt=settings.system_prompt,
            answer_language=settings.answer_language,
        )

    def _get_context(self, keeper: Gatekeeper, budget: int | None) -> Context:
        question = self.question
        return keeper.context(
            question.question, budget=budget, source=question.document, history=question.history
        )

    def _run_pipeline(self, method: str, budget: int | None) -> MethodContext:
        keeper = self.corpus.get_gatekeeper(**get_method_overrides(method, self.corpus.settings))
        context = self._get_context(keeper, budget)
        unlimited_text = ""
        if (budget or keeper.settings.budget) and not self.question.is_covered_by(context.text):
            # Only another run shows whether the budget is what excluded a sentence.
            if method not in self.unlimited_texts:
                self.unlimited_texts[method] = self._get_context(keeper, _UNLIMITED_BUDGET).text
            unlimited_text = self.unlimited_texts[method]
        answer = _ExtractiveAnswerGenerator(keeper.settings).generate_answer(context)
        return MethodContext(
            context.text,
            context.tokens,
            context.messages,
            context.seconds,
            context.scorer_prompt_tokens,
            context.scorer_output_tokens,
            context.warnings,
            flagged=not context.passages or context.low_confidence,
            extractive_answer=answer.text,
            written_fact_count=context.written_fact_count,
            unsupported_fact_count=context.unsupported_fact_count,
            stages=extract_gate_stages(context, keeper.settings.threshold, unlimited_text),
        )

    @cached_property
    def _dense_ranking(self) -> _Ranking:
        timer = StageTimer()
        with timer.measure_stage("search"):
            retriever = self.corpus.create_retriever(self.question.document)
            rankings = retriever.search_dense(self.query.search_text, self.search_limit)
            chunks = retriever.load_chunks(fuse_rankings(rankings))
        return _Ranking([chunk_to_passage(chunk) for chunk in chunks], timer.seconds)

    @cached_property
    def _candidates(self) -> _Candidates:
        query, timer = self.query.search_text, StageTimer()
        with timer.measure_stage("search"):
            retriever = self.corpus.create_retriever(self.question.document)
            chunks = retriever.search_hybrid(query, limit=self.corpus.settings.candidates)
        if not chunks:
            return _Candidates(retriever, [], [], timer.seconds, {})
        reranker = self._load_reranker(chunks)
        with timer.measure_stage("score"):
            if isinstance(reranker, RerankerModel):
                outputs = [item.output for item in reranker.score_whole_chunks(query, chunks)]
            else:
                outputs = reranker.score_pairs([build_pair(query, chunk) for chunk in chunks])
        logits = {
            chunk.key: float(output.logit) for chunk, output in zip(chunks, outputs, strict=True)
        }
        reranked = sorted(chunks, key=lambda chunk: -logits[chunk.key])
        return _Candidates(retriever, chunks, reranked, timer.seconds, logits)

    @cached_property
    def _cross_encoder_ranking(self) -> _Ranking:
        candidates = self._candidates
        passages = list(map(chunk_to_passage, candidates.reranked))
        return _Ranking(passages, candidates.seconds, candidates.logits)

    @cached_property
    def _neighbour_ranking(self) -> _Ranking:
        retriever, hybrid, reranked, seconds, logits = self._candidates
        timer = StageTimer()
        with timer.measure_stage("neighbours"):
            neighbours = retriever.load_neighbours(
                [(chunk, MAX_NEIGHBOUR_DISTANCE, MAX_NEIGHBOUR_DISTANCE) for chunk in hybrid]
            )
            chunks = rank_with_neighbours(reranked, hybrid, neighbours)
        return _Ranking(list(map(chunk_to_passage, chunks)), seconds | timer.seconds, logits)

    @cached_property
    def _raptor_ranking(self) -> _Ranking:
        tree = self.corpus.get_tree(self.question.document, self.summary_client)
        timer = StageTimer()
        with timer.measure_stage("search"):
            passages = tree.search_nodes(self.query.search_text, self.search_limit)
        return _Ranking(passages, timer.seconds)

    def _load_reranker(self, chunks: Sequence[Chunk]) -> CrossEncoder | RerankerModel:
        if self.corpus.settings.reranker_url:
            return RerankerModel(self.corpus.settings, None)
        model_names = self.corpus.select_baseline_models(self.query.search_text, chunks)
        return CrossEncoder(model_names.cross_encoder, self.corpus.settings)

    def _get_corpus_position(self, passage: BaselinePassage) -> tuple[int, int]:
        return self.corpus.document_positions[passage.source], passage.position
