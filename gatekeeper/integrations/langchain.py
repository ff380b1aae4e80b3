"""The gate as a LangChain retriever and document compressor."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ConfigDict, Field, InstanceOf

from gatekeeper.api import Gatekeeper
from gatekeeper.errors import InputError, require_extra
from gatekeeper.integrations.excerpts import select_excerpts
from gatekeeper.integrations.index_search import IndexArgument, open_index, search_excerpts
from gatekeeper.results import History
from gatekeeper.runtime import make_async
from gatekeeper.settings import Settings
from gatekeeper.storage.records import MetadataFilter

with require_extra("langchain", "The LangChain adapter"):
    from langchain_core.callbacks import (
        AsyncCallbackManagerForRetrieverRun,
        CallbackManagerForRetrieverRun,
        Callbacks,
    )
    from langchain_core.documents import BaseDocumentCompressor, Document
    from langchain_core.messages import MessageLikeRepresentation, convert_to_openai_messages
    from langchain_core.retrievers import BaseRetriever

Messages = Sequence[MessageLikeRepresentation]


class GatekeeperRetriever(BaseRetriever):
    """Search an index, and return the evidence of each selected passage, best first.

    `invoke` also accepts `budget`, `source`, `where` and `history` for one call. That `where`
    overrides the retriever's key by key.

    Attributes:
        index: An open `Gatekeeper`, or the location of an existing index. By default, the index
            in the settings.
        budget: The maximum tokens of all returned texts together.
        source: A document id or glob to restrict the search to.
        where: Metadata that documents must match.
        settings: The settings with which to open a location. By default, `Settings.load()`.
        embedder: A `TextEmbedder` with which to open a location.
        reranker: A `Reranker` with which to open a location.
    """

    # Ignoring a misspelled filter would search every tenant's documents.
    model_config = ConfigDict(extra="forbid")

    index: IndexArgument = None
    budget: int | None = Field(default=None, gt=0)
    source: str | None = None
    where: Mapping[str, Any] | None = None
    # These may contain API keys, which must not appear in a trace.
    settings: InstanceOf[Settings] | None = Field(default=None, exclude=True, repr=False)
    embedder: Any = Field(default=None, exclude=True, repr=False)
    reranker: Any = Field(default=None, exclude=True, repr=False)

    def model_post_init(self, context: Any, /) -> None:
        """Open the index at construction, so that an invalid location fails early."""
        super().model_post_init(context)
        self._open_index()

    def _open_index(self) -> Gatekeeper:
        self.index = open_index(self.index, self.settings, self.embedder, self.reranker)
        # `configurable_fields` constructs a copy from the fields, which shares the open index.
        self.settings = self.embedder = self.reranker = None
        return self.index

    def _get_relevant_documents(
        self,
        query: str,
        *,
        run_manager: CallbackManagerForRetrieverRun,
        budget: int | None = None,
        source: str | None = None,
        where: MetadataFilter | None = None,
        history: Messages | None = None,
        verbose: bool = False,  # Unused, but LangChain forwards it.
    ) -> list[Document]:
        excerpts = search_excerpts(
            self._open_index(),
            query,
            budget=self.budget if budget is None else budget,
            source=self.source if source is None else source,
            where={**(self.where or {}), **(where or {})},
            history=_convert_history(history),
        )
        return [
            Document(excerpt.text, id=excerpt.metadata["source"], metadata=excerpt.metadata)
            for excerpt in excerpts
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        return await make_async(self._get_relevant_documents)(
            query, run_manager=run_manager.get_sync(), **options
        )


class GatekeeperCompressor(BaseDocumentCompressor):
    """Reduce another retriever's documents to their evidence, and drop those without any.

    Attributes:
        budget: The maximum tokens of all returned texts together.
        settings: The gate's settings. By default, `Settings.load()`.
        embedder: A `TextEmbedder` that replaces the local embedders.
        reranker: A `Reranker` that replaces the cross-encoders.
    """

    model_config = ConfigDict(extra="forbid")

    budget: int | None = Field(default=None, gt=0)
    # These may contain API keys, which must not appear in a trace.
    settings: InstanceOf[Settings] | None = Field(default=None, exclude=True, repr=False)
    embedder: Any = Field(default=None, exclude=True, repr=False)
    reranker: Any = Field(default=None, exclude=True, repr=False)

    def compress_documents(
        self,
        documents: Sequence[Document],
        query: str,
        callbacks: Callbacks | None = None,
        *,
        history: Messages | None = None,
    ) -> list[Document]:
        """Select the evidence for a query.

        Args:
            documents: The retrieved documents, which are not modified.
            query: The question to find evidence for.
            callbacks: Unused; part of LangChain's interface.
            history: Earlier chat messages, used to resolve a follow-up question.

        Returns:
            A copy of each document that has evidence, best first, with the evidence as its content
            and with added `gatekeeper_*` metadata.
        """
        texts = [(document.page_content, document.metadata) for document in documents]
        excerpts = select_excerpts(
            query,
            texts,
            budget=self.budget,
            history=_convert_history(history),
            settings=self.settings,
            embedder=self.embedder,
            reranker=self.reranker,
        )
        return [
            documents[index].model_copy(
                update={
                    "page_content": excerpt.text,
                    "metadata": documents[index].metadata | excerpt.metadata,
                }
            )
            for index, excerpt in excerpts.items()
        ]

    async def acompress_documents(
        self,
        documents: Sequence[Document],
        query: str,
        callbacks: Callbacks | None = None,
        *,
        history: Messages | None = None,
    ) -> list[Document]:
        """Async variant of `compress_documents`."""
        return await make_async(self.compress_documents)(documents, query, history=history)


def _convert_history(messages: Messages | None) -> History | None:
    if isinstance(messages, str):
        raise InputError("history is a str. Pass a list of messages.")
    return convert_to_openai_messages(list(messages)) if messages else None
