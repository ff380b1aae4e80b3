"""The public API for passages in memory: `gate` and `rerank`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from gatekeeper.chunking.document import Document
from gatekeeper.chunking.front_matter import merge_metadata, parse_reserved_names
from gatekeeper.chunking.markdown import read_document_front_matter
from gatekeeper.errors import InputError
from gatekeeper.llm.external_embedder import TextEmbedder, create_external_embedder
from gatekeeper.pipeline import build_query, override_budget, run_pipeline
from gatekeeper.results import Context, History, Ranked
from gatekeeper.retrieval.retriever import InMemoryRetriever
from gatekeeper.runtime import StageTimer, make_async
from gatekeeper.scoring.factory import get_scorer
from gatekeeper.scoring.reranker import Reranker
from gatekeeper.scoring.scorer import ScoredChunk
from gatekeeper.selection.selector import select_passage_facts
from gatekeeper.settings import Settings


def gate(
    question: str,
    passages: Iterable[str | Document],
    *,
    budget: int | None = None,
    history: History | None = None,
    embedder: TextEmbedder | None = None,
    reranker: Reranker | None = None,
    settings: Settings | None = None,
) -> Context:
    """Find the evidence for a question in passages from any retriever, without an index.

    Args:
        question: The question.
        passages: Strings or documents. Strings get the ids `passage 1`, `passage 2` and so on.
        budget: The maximum number of evidence tokens. Defaults to `settings.budget`.
        history: Earlier chat messages, used to resolve a follow-up question.
        embedder: Replaces the local embedders in the sentence search, as in `Gatekeeper`.
        reranker: An object with `score_texts(query, texts)` that replaces the cross-encoders.
        settings: Defaults to `Settings.load()`.

    Returns:
        The context. If nothing is relevant, `passages` is empty and `reason` says why.

    Raises:
        InputError: The question, budget or history is invalid, or `passages` is one string.
        ModelError: A model cannot be loaded, or the scorer's server fails.
    """
    timer = StageTimer()
    settings = override_budget(settings or Settings.load(), budget)
    query = build_query(question, settings, history)
    retriever = InMemoryRetriever(
        [_add_front_matter(document, settings) for document in _convert_to_documents(passages)],
        settings.chunk_tokens,
        external_embedder=create_external_embedder(settings, embedder),
    )
    context = run_pipeline(query, retriever, get_scorer(settings, reranker), settings, timer)
    return replace(context, seconds=timer.measure_remainder("other"))


def rerank(
    question: str,
    passages: Iterable[str | Document],
    *,
    embedder: TextEmbedder | None = None,
    reranker: Reranker | None = None,
    settings: Settings | None = None,
) -> list[Ranked]:
    """Rank passages by their relevance to a question.

    Args:
        question: The question.
        passages: Strings or documents.
        embedder: Replaces the local embedders in the sentence search, as in `Gatekeeper`.
        reranker: An object with `score_texts(query, texts)` that replaces the cross-encoders.
        settings: Defaults to `Settings.load()`.

    Returns:
        One result for every passage, best first. Those that reach the threshold include facts.

    Raises:
        InputError: The question is invalid, or `passages` is a single string.
        ModelError: A model cannot be loaded, or the scorer's server fails.
    """
    settings = settings or Settings.load()
    query = build_query(question, settings)
    documents, index_by_id = assign_unique_ids(_convert_to_documents(passages))
    retriever = InMemoryRetriever(
        documents,
        settings.chunk_tokens,
        candidate_order="all",
        external_embedder=create_external_embedder(settings, embedder),
    )
    scored_chunks = run_pipeline(
        query, retriever, get_scorer(settings, reranker), settings, StageTimer(), scores_only=True
    )
    chunks_by_index: defaultdict[int, list[ScoredChunk]] = defaultdict(list)
    for scored in scored_chunks:
        chunks_by_index[index_by_id[scored.chunk.source]].append(scored)
    ranking = [
        Ranked(
            index,
            chunks[0].score,
            select_passage_facts(chunks, threshold=settings.threshold, max_facts=settings.facts),
        )
        for index, chunks in chunks_by_index.items()
    ]
    empty_indexes = (index for index in index_by_id.values() if index not in chunks_by_index)
    return ranking + [Ranked(index, 0.0, []) for index in empty_indexes]


agate = make_async(gate)
arerank = make_async(rerank)


def assign_unique_ids(documents: Iterable[Document]) -> tuple[list[Document], dict[str, int]]:
    """Give `documents` the ids `passage 1`, `passage 2`, ..., since a caller's ids may repeat.

    Returns:
        The renamed copies, and the zero-based input index for each new id.
    """
    renamed = [
        replace(document, id=f"passage {number}")
        for number, document in enumerate(documents, start=1)
    ]
    return renamed, {document.id: index for index, document in enumerate(renamed)}


def _add_front_matter(document: Document, settings: Settings) -> Document:
    if not (front_matter := read_document_front_matter(document)):
        return document
    reserved_names = parse_reserved_names(settings.reserved_metadata)
    return replace(
        document, metadata=merge_metadata(document.metadata, front_matter, reserved_names)
    )


def _convert_to_documents(passages: Iterable[str | Document]) -> list[Document]:
    if isinstance(passages, str):
        raise InputError("passages must be a list, but is a single string. Pass [passages].")
    return [
        passage if isinstance(passage, Document) else Document(f"passage {number}", passage)
        for number, passage in enumerate(passages, start=1)
    ]
