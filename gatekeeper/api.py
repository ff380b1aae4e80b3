"""The public API for an index: `Gatekeeper`."""

import os
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Unpack

from gatekeeper.document_index import DocumentIndex, Paths, resolve_paths
from gatekeeper.generation.answer import AnswerGenerator, TextCallback
from gatekeeper.indexing.monitor import add_warnings
from gatekeeper.llm.external_embedder import TextEmbedder
from gatekeeper.pipeline import build_query, override_budget, run_pipeline
from gatekeeper.results import Answer, Context, History
from gatekeeper.retrieval.context_cache import ContextCache
from gatekeeper.retrieval.index_retriever import IndexRetriever
from gatekeeper.runtime import StageTimer, make_async
from gatekeeper.scoring.factory import get_scorer
from gatekeeper.scoring.reranker import Reranker, get_reranker_identity
from gatekeeper.settings import AnswerOptions, Settings, apply_answer_options
from gatekeeper.storage.records import DocumentFilter, MetadataFilter
from gatekeeper.storage.source_patterns import resolve_source

if TYPE_CHECKING:
    from gatekeeper.generation.events import StreamEvent


class Gatekeeper(DocumentIndex):
    """A document index that returns evidence and answers for questions.

    An instance is thread-safe. Methods prefixed with `a`, such as `acontext`, are async variants
    that do their blocking work on a worker thread.
    """

    def __init__(
        self,
        index: str | os.PathLike[str] | None = None,
        *,
        settings: Settings | None = None,
        embedder: TextEmbedder | None = None,
        reranker: Reranker | None = None,
        create: bool = True,
    ) -> None:
        """Open or create an index.

        Args:
            index: A directory or a `postgresql://` URL. Defaults to `settings.index`.
            settings: Defaults to `Settings.load()`.
            embedder: An object with `name` and `embed_texts(texts, is_query=False)` that replaces
                the local embedders and `settings.embedder_url`.
            reranker: An object with `score_texts(query, texts)` that replaces the cross-encoders.
            create: Whether to create a missing index now. If false, only `add` creates it.

        Raises:
            InputError: `embedder` or `reranker` lacks a required member.
            StoreError: The index cannot be opened or created, or `embedder` did not build it.
        """
        super().__init__(index, settings or Settings.load(), embedder)
        self.reranker = reranker
        self._scorer = get_scorer(self.settings, reranker)
        self._reranker_identity = get_reranker_identity(self.settings, reranker)
        if create:
            self._store.create()

    @cached_property
    def answer_generator(self) -> AnswerGenerator:
        """The generation stage, which turns a `Context` into an `Answer`."""
        return AnswerGenerator(self.settings)

    def create_retriever(self, document_filter: DocumentFilter) -> IndexRetriever:
        """Return a retriever for one query over the documents that match `document_filter`.

        Raises:
            EmptyIndexError: The index does not exist or is empty.
        """
        self._require_index()
        self._embedders.check_external_embedder()
        self._monitor.reread_outdated_files()
        return self._build_retriever(document_filter)

    def context(
        self,
        question: str,
        *,
        budget: int | None = None,
        source: str | None = None,
        where: MetadataFilter | None = None,
        paths: Paths | None = None,
        history: History | None = None,
        system_prompt: str | None = None,
        answer_language: str | None = None,
    ) -> Context:
        """Find the evidence for a question and build the prompt, without calling the answer model.

        Args:
            question: The question.
            budget: The maximum number of evidence tokens. Defaults to `settings.budget`.
            source: Search only the document with this id, or the ids that match this glob.
            where: Search only documents whose metadata meets these conditions.
            paths: Search only these files and directories.
            history: Earlier chat messages, used to resolve a follow-up question.
            system_prompt: Overrides the setting for this call.
            answer_language: Overrides the setting for this call.

        Returns:
            The context. If nothing is relevant, `passages` is empty and `reason` says why.

        Raises:
            InputError: The question, the budget or a filter is invalid.
            EmptyIndexError: The index does not exist or is empty.
            ModelError: A model cannot be loaded, or the scorer's server fails.
        """
        timer = StageTimer()
        instructions = {"system_prompt": system_prompt, "answer_language": answer_language}
        settings = apply_answer_options(override_budget(self.settings, budget), instructions)
        query = build_query(question, settings, history)
        document_filter = DocumentFilter(source, where, resolve_paths(paths))
        # An id such as `./notes` takes precedence over the path.
        if document_filter.source and not self.documents([document_filter.source]):
            document_filter = replace(
                document_filter, source=resolve_source(document_filter.source)
            )
        self._require_index()
        self._embedders.check_external_embedder()
        self._monitor.reread_outdated_files()
        edited_ids, reader_warnings = self._monitor.refresh_edited_files(document_filter)

        def read_context() -> tuple[Context, list[str], Callable[[], None] | None]:
            gaps = self._monitor.find_gaps(document_filter, edited_ids)
            cache = ContextCache(
                self._store, settings, query, document_filter, self._reranker_identity
            )
            if context := cache.load_context():
                return context, gaps.build_warnings(), None

            # The constructor resolves `document_filter` to chunk ids, which is timed as search.
            with timer.measure_stage(IndexRetriever.stage_name):
                retriever = self._build_retriever(document_filter)
            context = run_pipeline(query, retriever, self._scorer, settings, timer)
            return (
                context,
                gaps.build_warnings({record.id for record in retriever.file_states}),
                partial(cache.save_context, context, retriever.file_states),
            )

        with self._completer.pause_background():
            context, gap_warnings, save_context = self._store.snapshots.run_in_snapshot(
                read_context
            )
        if save_context:  # After the snapshot, which hides a concurrent removal from the cache.
            save_context()
        # The gaps can change within one index generation, so their warnings are never cached.
        context = add_warnings(context, [*reader_warnings, *gap_warnings])
        seconds = timer.measure_remainder("other" if save_context else "cache")
        return replace(context, seconds=seconds)

    def ask(
        self,
        question: str,
        *,
        budget: int | None = None,
        source: str | None = None,
        where: MetadataFilter | None = None,
        paths: Paths | None = None,
        history: History | None = None,
        on_text: TextCallback | None = None,
        **options: Unpack[AnswerOptions],
    ) -> Answer:
        """Answer a question from the indexed documents, with citations.

        Args:
            question: The question.
            budget: The maximum number of evidence tokens. Defaults to `settings.budget`.
            source: Search only the document with this id, or the ids that match this glob.
            where: Search only documents whose metadata meets these conditions.
            paths: Search only these files and directories.
            history: Earlier chat messages, used to resolve a follow-up question.
            on_text: Called with each fragment of the answer as it is streamed.
            **options: Overrides `system_prompt`, `answer_language`, `answer_tokens` or a sampling
                setting, such as `temperature`, for this call.

        Returns:
            The answer. If no answer model is configured, its text is verbatim evidence.

        Raises:
            InputError: The question, the budget, a filter or an option is invalid, or `on_text`
                is async, which needs `aask`.
            EmptyIndexError: The index does not exist or is empty.
            ModelError: A model cannot be loaded, or a model server fails.
        """
        context = self._build_context(question, budget, source, where, paths, history, options)
        return self.answer_generator.generate_answer(context, on_text=on_text, options=options)

    async def aask(
        self,
        question: str,
        *,
        budget: int | None = None,
        source: str | None = None,
        where: MetadataFilter | None = None,
        paths: Paths | None = None,
        history: History | None = None,
        on_text: TextCallback | None = None,
        **options: Unpack[AnswerOptions],
    ) -> Answer:
        """Async variant of `ask`. An async `on_text` is awaited before the next delta is passed."""
        context = await self._abuild_context(
            question, budget, source, where, paths, history, options
        )
        return await self.answer_generator.agenerate_answer(
            context, on_text=on_text, options=options
        )

    async def astream(
        self,
        question: str,
        *,
        budget: int | None = None,
        source: str | None = None,
        where: MetadataFilter | None = None,
        paths: Paths | None = None,
        history: History | None = None,
        **options: Unpack[AnswerOptions],
    ) -> AsyncGenerator["StreamEvent", None]:
        """Answer a question as a stream of events, with the arguments and errors of `ask`.

        Closing or cancelling the generator closes the connection to the answer model.

        Yields:
            A `ContextEvent`, then `TextEvent` and `CitationEvent` objects, then an `AnswerEvent`.
        """
        context = await self._abuild_context(
            question, budget, source, where, paths, history, options
        )
        async with aclosing(self.answer_generator.stream_events(context, options)) as events:
            async for event in events:
                yield event

    def _build_context(
        self,
        question: str,
        budget: int | None,
        source: str | None,
        where: MetadataFilter | None,
        paths: Paths | None,
        history: History | None,
        options: AnswerOptions,
    ) -> Context:
        """Validate all `options`, and return the context with their instructions."""
        apply_answer_options(self.settings, options)
        return self.context(
            question,
            budget=budget,
            source=source,
            where=where,
            paths=paths,
            history=history,
            system_prompt=options.get("system_prompt"),
            answer_language=options.get("answer_language"),
        )

    def _build_retriever(self, document_filter: DocumentFilter) -> IndexRetriever:
        self._require_documents(document_filter)
        return IndexRetriever(
            self._store,
            self._embedders,
            self.settings,
            document_filter,
            reindex_files=self._monitor.reindex_files,
        )

    acontext = make_async(context)
    _abuild_context = make_async(_build_context)
