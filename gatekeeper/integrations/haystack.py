"""The gate as a Haystack retriever and ranker."""

from dataclasses import fields, replace
from typing import Any, Self

from gatekeeper.api import Gatekeeper
from gatekeeper.errors import InputError, require_extra
from gatekeeper.in_memory import rerank
from gatekeeper.integrations.excerpts import select_excerpts
from gatekeeper.integrations.filters import (
    COMPARISON_OPERATORS,
    Where,
    combine_filters,
    convert_comparison,
)
from gatekeeper.integrations.haystack_serialization import (
    deserialize_component,
    serialize_component,
    serialize_url,
)
from gatekeeper.integrations.index_search import (
    IndexArgument,
    build_excerpt_id,
    open_index,
    search_excerpts,
)
from gatekeeper.llm.external_embedder import TextEmbedder
from gatekeeper.results import History
from gatekeeper.runtime import make_async
from gatekeeper.scoring.reranker import Reranker
from gatekeeper.settings import Settings
from gatekeeper.storage.records import DocumentFilter

with require_extra("haystack", "The Haystack adapter"):
    from haystack import Document, component
    from haystack.core.errors import SerializationError
    from haystack.dataclasses import ChatMessage

_OPERATORS = COMPARISON_OPERATORS | {"in": "eq", "not in": "ne"}
_DOCUMENT_FIELDS = {field.name for field in fields(Document)}
_WARM_UP_TEXT = "ready"


@component
class GatekeeperRetriever:
    """Search an index, and return a document with the evidence of each passage, best first.

    Args:
        index: An open `Gatekeeper`, or the location of an existing index. By default, the index
            in the settings.
        filters: A Haystack filter that applies to every run.
        budget: The maximum tokens of all returned texts together.
        source: A document id or glob to restrict the search to.
        settings: The settings with which to open a location. By default, `Settings.load()`.
        embedder: The embedder with which to open a location.
        reranker: The reranker with which to open a location.

    Raises:
        InputError: `filters` has no equivalent `where`.
    """

    def __init__(
        self,
        index: IndexArgument = None,
        *,
        filters: dict[str, Any] | None = None,
        budget: int | None = None,
        source: str | None = None,
        settings: Settings | None = None,
        embedder: TextEmbedder | None = None,
        reranker: Reranker | None = None,
    ) -> None:
        self.index, self.filters, self.budget, self.source = index, filters, budget, source
        self.settings, self.embedder, self.reranker = settings, embedder, reranker
        self._keeper: Gatekeeper | None = None
        DocumentFilter(source, _convert_filters(filters))  # Validates both.

    def warm_up(self) -> None:
        """Open the index and load the models. Later calls do nothing."""
        self._load_index()

    def _load_index(self) -> Gatekeeper:
        if self._keeper is None:
            keeper = open_index(self.index, self.settings, self.embedder, self.reranker)
            keeper.create_retriever(DocumentFilter()).search_hybrid(_WARM_UP_TEXT, limit=1)
            if keeper is not self.index:  # An open index may have a reranker of its own.
                _load_scorer(keeper.settings, self.embedder, self.reranker)
            self._keeper = keeper
        return self._keeper

    @component.output_types(documents=list[Document])
    def run(
        self,
        query: str,
        filters: dict[str, Any] | None = None,
        top_k: int | None = None,
        budget: int | None = None,
        history: list[ChatMessage] | None = None,
    ) -> dict[str, list[Document]]:
        """Find the evidence for a query.

        Args:
            query: The question.
            filters: A filter that documents must match in addition to the constructor's, so that
                a run cannot remove a tenant's filter.
            top_k: The maximum number of documents.
            budget: Overrides the constructor's for this run.
            history: Earlier chat messages, used to resolve a follow-up question.

        Returns:
            The `documents`, with their document's metadata and `gatekeeper_*` keys in `meta`.
        """
        where = combine_filters("AND", [_convert_filters(self.filters), _convert_filters(filters)])
        excerpts = search_excerpts(
            self._load_index(),
            query,
            budget=self.budget if budget is None else budget,
            source=self.source,
            where=where,
            history=_convert_history(history),
        )
        documents = [
            Document(build_excerpt_id(item), item.text, meta=item.metadata, score=item.score)
            for item in excerpts
        ]
        return _build_output(documents, top_k)

    @component.output_types(documents=list[Document])
    async def run_async(
        self,
        query: str,
        filters: dict[str, Any] | None = None,
        top_k: int | None = None,
        budget: int | None = None,
        history: list[ChatMessage] | None = None,
    ) -> dict[str, list[Document]]:
        """Async variant of `run`."""
        return await make_async(self.run)(query, filters, top_k, budget, history)

    def to_dict(self) -> dict[str, Any]:
        """Serialise the component without API keys.

        Raises:
            SerializationError: `index` is an open `Gatekeeper`, or a URL has credentials.
        """
        if isinstance(self.index, Gatekeeper):
            raise SerializationError(
                "index is an open Gatekeeper, which cannot be serialised. Pass its location."
            )
        return serialize_component(
            self,
            index=self.index and serialize_url("index", str(self.index)),
            filters=self.filters,
            source=self.source,
        )

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Restore the component. API keys come from the environment or the config file."""
        return deserialize_component(cls, data)


@component
class GatekeeperRanker:
    """Reduce another retriever's documents to their evidence, and drop those without any.

    Args:
        budget: The maximum tokens of all returned texts together.
        settings: The gate's settings. By default, `Settings.load()`.
        embedder: Replaces the local embedders.
        reranker: Replaces the cross-encoders.
    """

    def __init__(
        self,
        *,
        budget: int | None = None,
        settings: Settings | None = None,
        embedder: TextEmbedder | None = None,
        reranker: Reranker | None = None,
    ) -> None:
        self.budget, self.settings = budget, settings
        self.embedder, self.reranker = embedder, reranker
        self._is_warm = False

    def warm_up(self) -> None:
        """Load the models. Later calls do nothing."""
        if not self._is_warm:
            _load_scorer(self.settings, self.embedder, self.reranker)
            self._is_warm = True

    @component.output_types(documents=list[Document])
    def run(
        self,
        query: str,
        documents: list[Document],
        top_k: int | None = None,
        budget: int | None = None,
        history: list[ChatMessage] | None = None,
    ) -> dict[str, list[Document]]:
        """Select the evidence for a query.

        Args:
            query: The question.
            documents: The retrieved documents, which are not modified.
            top_k: The maximum number of documents.
            budget: Overrides the constructor's for this run.
            history: Earlier chat messages, used to resolve a follow-up question.

        Returns:
            As `documents`, a copy of each input that has evidence, best first, with the evidence
            as its content, the gate's score, and `gatekeeper_*` keys in `meta`. The gate cannot
            score a `blob`, so the other inputs that have one follow, without content.
        """
        excerpts = select_excerpts(
            query,
            [(document.content or "", document.meta) for document in documents],
            budget=self.budget if budget is None else budget,
            history=_convert_history(history),
            settings=self.settings,
            embedder=self.embedder,
            reranker=self.reranker,
        )
        evidence_documents = [
            replace(
                _replace_content(documents[index], excerpt.text),
                score=excerpt.score,
                meta=documents[index].meta | excerpt.metadata,
            )
            for index, excerpt in excerpts.items()
        ]
        blob_documents = [
            _replace_content(document, None)
            for index, document in enumerate(documents)
            if index not in excerpts and document.blob is not None
        ]
        return _build_output(evidence_documents + blob_documents, top_k)

    @component.output_types(documents=list[Document])
    async def run_async(
        self,
        query: str,
        documents: list[Document],
        top_k: int | None = None,
        budget: int | None = None,
        history: list[ChatMessage] | None = None,
    ) -> dict[str, list[Document]]:
        """Async variant of `run`."""
        return await make_async(self.run)(query, documents, top_k, budget, history)

    def to_dict(self) -> dict[str, Any]:
        """Serialise the component without API keys.

        Raises:
            SerializationError: A URL in the settings has credentials.
        """
        return serialize_component(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Restore the component. API keys come from the environment or the config file."""
        return deserialize_component(cls, data)


def _load_scorer(
    settings: Settings | None, embedder: TextEmbedder | None, reranker: Reranker | None
) -> None:
    rerank(_WARM_UP_TEXT, [_WARM_UP_TEXT], settings=settings, embedder=embedder, reranker=reranker)


def _build_output(documents: list[Document], top_k: int | None) -> dict[str, list[Document]]:
    if top_k is not None and top_k < 0:
        raise InputError(f"top_k is {top_k}, but must be at least 0.")
    return {"documents": documents[:top_k]}


def _replace_content(document: Document, content: str | None) -> Document:
    """Return `document` with `content`, and without the embeddings of a different content."""
    if content == document.content:
        return document
    embeddings: dict[str, Any] = {name: None for name in _DOCUMENT_FIELDS if "embedding" in name}
    return replace(document, content=content, **embeddings)


def _convert_history(messages: list[ChatMessage] | None) -> History:
    return [
        {"role": message.role.value, "content": message.texts}
        if isinstance(message, ChatMessage)
        else message
        for message in messages or []
    ]


def _convert_filters(filters: object) -> Where:
    match filters:
        case None | {} if not filters:
            return {}
        case {"field": str(field), "operator": str(operator), "value": value}:
            if field in _DOCUMENT_FIELDS:
                raise InputError(
                    f"The filter's field is {field!r}, but only meta.KEY is supported. "
                    "To select documents by id, use source."
                )
            return convert_comparison(field.removeprefix("meta."), operator, value, _OPERATORS)
        case {"operator": str(operator), "conditions": [*conditions]}:
            return combine_filters(operator, [_convert_filters(item) for item in conditions])
    raise InputError(
        f"{filters!r} is not a Haystack filter. Pass a dict with field, operator and value, "
        "or with operator and conditions."
    )
