"""Build and cache the index, full context and RAPTOR tree of a question set."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gatekeeper.api import Gatekeeper
from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.errors import InputError
from gatekeeper.evaluation.digests import compute_digest
from gatekeeper.evaluation.evidence_locator import EvidenceLocator
from gatekeeper.evaluation.packing import BaselinePassage, format_passages
from gatekeeper.evaluation.questions import QuestionSet
from gatekeeper.evaluation.raptor import RaptorTree, build_tree
from gatekeeper.inference.encoders import Embedder
from gatekeeper.llm.external_embedder import create_external_embedder
from gatekeeper.readers.files import chunk_file
from gatekeeper.retrieval.index_retriever import IndexRetriever
from gatekeeper.scoring.model_selection import ModelNames, select_models
from gatekeeper.settings import Settings
from gatekeeper.storage.embedders import build_search_text
from gatekeeper.storage.factory import open_store
from gatekeeper.storage.records import DocumentFilter, Space
from gatekeeper.text.tokens import count_tokens

if TYPE_CHECKING:
    from gatekeeper.llm.client import ChatClient


class FullContext(NamedTuple):
    """The concatenated documents that the full-context baseline sends."""

    text: str
    token_count: int


class Corpus:
    """The documents of a question set in each representation that a method needs.

    Each representation is built on first use. A `document_id` argument restricts it to that
    document; None selects all documents.

    Args:
        question_set: One corpus and its questions, as from `QuestionSet.split_by_corpus`.
        settings: The settings for chunking, embedding and retrieval.
        work_directory: The directory that stores indexes and trees between runs.
    """

    def __init__(self, question_set: QuestionSet, settings: Settings, work_directory: Path) -> None:
        if question_set.corpora:
            raise ValueError(
                f"question_set {question_set.name!r} has separate corpora. "
                "Pass a result of its split_by_corpus()."
            )
        self.question_set = question_set
        self.settings = settings
        self.document_positions = {
            document.id: position for position, document in enumerate(question_set.documents)
        }
        self._work_directory = work_directory
        self._gatekeepers: dict[Settings, Gatekeeper] = {}
        self._full_contexts: dict[str | None, FullContext] = {}
        self._trees: dict[str | None, RaptorTree] = {}

    @cached_property
    def _chunks_by_document(self) -> dict[str, list[Chunk]]:
        settings = self.settings
        if files := self.question_set.files:
            return {
                file.id: list(
                    chunk_file(Path(file.path), settings, [], source=file.id, title=file.title)
                )
                for file in files
            }
        return {
            document.id: list(chunk_document(document, settings.chunk_tokens))
            for document in self.question_set.documents
        }

    @cached_property
    def evidence_locator(self) -> EvidenceLocator:
        """Finds evidence in the chunks that the index contains."""
        return EvidenceLocator(self._chunks_by_document)

    @cached_property
    def index_directory(self) -> Path:
        """The index's path. It includes a digest of the chunks, so the index is never stale."""
        settings, chunks = self.settings, list(self._chunks_by_document.values())
        models: tuple[object, ...] = (settings.embedder, settings.multilingual_embedder)
        if external := create_external_embedder(settings):
            models = (external.name, settings.embedder_text_prefix, external.masks_credentials)
        digest = compute_digest(chunks, *models, settings.language)
        return self._work_directory / f"{self.question_set.name}-{digest}"

    def get_gatekeeper(self, **overrides: object) -> Gatekeeper:
        """Return a `Gatekeeper` over the corpus, indexing the documents on the first call.

        Args:
            overrides: Settings that replace those of the corpus.

        Raises:
            InputError: A document cannot be indexed.
        """
        # Disable the context cache: a hit would understate the pipeline's latency.
        settings = replace(self.settings, cache_seconds=0, **overrides)  # type: ignore[arg-type]
        if settings not in self._gatekeepers:
            keeper = Gatekeeper(self.index_directory, settings=settings)
            if not self._gatekeepers:
                report = keeper.add(self.question_set.files or self.question_set.documents)
                for name, cause in report.failed.items():
                    if name not in report.partial:  # Loading the set logged the omitted parts.
                        raise InputError(f"Cannot index {name}: {cause}")
            # Load the vectors and the embedder now, to exclude that from per-question latency.
            warm_up_query = self.question_set.questions[0].question
            keeper.create_retriever(DocumentFilter()).search_dense(warm_up_query, 1)
            keeper.add([])  # Completes the vectors that a query in another language started.
            self._gatekeepers[settings] = keeper
        return self._gatekeepers[settings]

    def create_retriever(self, document_id: str | None) -> IndexRetriever:
        """Create a retriever over the chunks of `document_id`."""
        return self.get_gatekeeper().create_retriever(DocumentFilter(source=document_id))

    def get_full_context(self, document_id: str | None) -> FullContext:
        """Return the complete text of `document_id`, formatted as numbered passages."""
        if document_id not in self._full_contexts:
            text = format_passages(
                BaselinePassage(document.title or document.id, document.text)
                for document in self.question_set.documents
                if document_id in (None, document.id)
            )
            self._full_contexts[document_id] = FullContext(text, count_tokens(text))
        return self._full_contexts[document_id]

    def get_tree(self, document_id: str | None, summary_client: "ChatClient | None") -> RaptorTree:
        """Return the RAPTOR tree of `document_id`.

        `summary_client` generates the summaries; if it is None, they are extractive.
        """
        if document_id not in self._trees:
            self._trees[document_id] = self._build_tree(document_id, summary_client)
        return self._trees[document_id]

    def select_baseline_models(self, question: str, chunks: Sequence[Chunk]) -> ModelNames:
        """Select local models for `question` by the majority language of `chunks`.

        A baseline applies the same model to all chunks, so that their scores are comparable.
        """
        is_english = fmean(chunk.english for chunk in chunks) > 0.5
        return select_models(question, self.settings, text_is_english=is_english)

    def _build_tree(
        self, document_id: str | None, summary_client: "ChatClient | None"
    ) -> RaptorTree:
        """Build the tree from the index's vectors, embedding only the chunks that have none."""
        retriever = self.create_retriever(document_id)
        store = open_store(self.index_directory, self.settings)
        vectors_by_space = {space: store.get_vectors(space) for space in Space}
        if allowed := store.select_chunk_ids(DocumentFilter(source=document_id)):
            chunk_ids = allowed.ids.tolist()
        else:
            chunk_ids = sorted(set().union(*vectors_by_space.values()))
        chunks = retriever.load_chunks(chunk_ids)

        all_questions = " ".join(question.question for question in self.question_set.questions)
        embedder_name = self.select_baseline_models(all_questions, chunks).embedder
        external = create_external_embedder(self.settings)
        if external or embedder_name == self.settings.multilingual_embedder:
            vectors_by_id = vectors_by_space[Space.MULTILINGUAL] | vectors_by_space[Space.BRIDGE]
        else:
            vectors_by_id = vectors_by_space[Space.ENGLISH]
        embedder = external or Embedder(embedder_name, self.settings)
        if missing_ids := [chunk_id for chunk_id in chunk_ids if chunk_id not in vectors_by_id]:
            texts = [build_search_text(chunk) for chunk in retriever.load_chunks(missing_ids)]
            vectors_by_id |= zip(missing_ids, embedder.embed_texts(texts), strict=True)
        vectors = np.array([vectors_by_id[chunk_id] for chunk_id in chunk_ids])
        return build_tree(chunks, vectors, embedder, summary_client, self.index_directory)
