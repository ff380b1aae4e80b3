"""The gate as a LlamaIndex retriever and node postprocessor."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ConfigDict, Field, InstanceOf

from gatekeeper.errors import InputError, require_extra
from gatekeeper.integrations.excerpts import Excerpt, select_excerpts
from gatekeeper.integrations.filters import (
    COMPARISON_OPERATORS,
    Where,
    combine_filters,
    convert_comparison,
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

with require_extra("llamaindex", "The LlamaIndex adapter"):
    from llama_index.core.base.base_retriever import BaseRetriever
    from llama_index.core.base.llms.types import ChatMessage
    from llama_index.core.callbacks import CallbackManager
    from llama_index.core.postprocessor.types import BaseNodePostprocessor
    from llama_index.core.schema import (
        BaseNode,
        ImageNode,
        MetadataMode,
        Node,
        NodeRelationship,
        NodeWithScore,
        QueryBundle,
        RelatedNodeInfo,
        TextNode,
    )
    from llama_index.core.vector_stores.types import MetadataFilter, MetadataFilters

Messages = Sequence[ChatMessage | Mapping[str, Any]]
_ROLES = {"chatbot": "assistant", "model": "assistant"}
_OPERATORS = COMPARISON_OPERATORS | {"in": "eq", "nin": "ne", "any": "eq", "contains": "eq"}


class GatekeeperRetriever(BaseRetriever):
    """Search an index, and return a node with the evidence of each passage, best first.

    Args:
        index: An open `Gatekeeper`, or the location of an existing index. By default, the index
            in the settings.
        budget: The maximum tokens of all returned texts together.
        source: A document id or glob to restrict the search to.
        filters: Metadata that documents must match.
        history: Earlier chat messages, used to resolve a follow-up question.
        settings: The settings with which to open a location. By default, `Settings.load()`.
        embedder: The embedder with which to open a location.
        reranker: The reranker with which to open a location.
        callback_manager: Receives LlamaIndex's retrieval events.

    Raises:
        InputError: `filters` has no equivalent `where`.
    """

    def __init__(
        self,
        index: IndexArgument = None,
        *,
        budget: int | None = None,
        source: str | None = None,
        filters: MetadataFilters | None = None,
        history: Messages | None = None,
        settings: Settings | None = None,
        embedder: TextEmbedder | None = None,
        reranker: Reranker | None = None,
        callback_manager: CallbackManager | None = None,
    ) -> None:
        super().__init__(callback_manager)
        self._where = None if filters is None else _convert_filters(filters)
        self._keeper = open_index(index, settings, embedder, reranker)
        self.budget, self.source, self.history = budget, source, history

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        excerpts = search_excerpts(
            self._keeper,
            query_bundle.query_str,
            budget=self.budget,
            source=self.source,
            where=self._where,
            history=_convert_history(self.history),
        )
        return [NodeWithScore(node=_build_node(item), score=item.score) for item in excerpts]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await make_async(self._retrieve)(query_bundle)


class GatekeeperPostprocessor(BaseNodePostprocessor):
    """Reduce nodes to their evidence, best first, and drop those without any.

    The gate cannot score images, audio or video, so a node with media is always returned. If it
    has no evidence, it comes last, with empty text and its original score.

    Attributes:
        budget: The maximum tokens of all returned texts together.
        history: Earlier chat messages, used to resolve a follow-up question.
        settings: The gate's settings. By default, `Settings.load()`.
        embedder: A `TextEmbedder` that replaces the local embedders.
        reranker: A `Reranker` that replaces the cross-encoders.
    """

    model_config = ConfigDict(extra="forbid")

    budget: int | None = Field(default=None, gt=0)
    # These may contain API keys, which must not be serialised.
    history: Any = Field(default=None, exclude=True, repr=False)
    settings: InstanceOf[Settings] | None = Field(default=None, exclude=True, repr=False)
    embedder: Any = Field(default=None, exclude=True, repr=False)
    reranker: Any = Field(default=None, exclude=True, repr=False)

    @classmethod
    def class_name(cls) -> str:
        """Return the name under which LlamaIndex serialises this component."""
        return "GatekeeperPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if query_bundle is None:
            raise InputError("The gate needs the question. Pass query_str or query_bundle.")
        texts = [
            (scored_node.node.get_content(MetadataMode.NONE), scored_node.node.metadata)
            for scored_node in nodes
        ]
        excerpts = select_excerpts(
            query_bundle.query_str,
            texts,
            budget=self.budget,
            history=_convert_history(self.history),
            settings=self.settings,
            embedder=self.embedder,
            reranker=self.reranker,
        )
        evidence_nodes = [
            NodeWithScore(
                node=_copy_node(nodes[index].node, excerpt.text, excerpt.metadata),
                score=excerpt.score,
            )
            for index, excerpt in excerpts.items()
        ]
        media_nodes = [
            NodeWithScore(node=_copy_node(scored_node.node, "", {}), score=scored_node.score)
            for index, scored_node in enumerate(nodes)
            if index not in excerpts and _has_media(scored_node.node)
        ]
        return evidence_nodes + media_nodes


def _convert_filters(filters: MetadataFilters | MetadataFilter) -> Where:
    if isinstance(filters, MetadataFilter):
        return convert_comparison(filters.key, filters.operator.value, filters.value, _OPERATORS)
    if not isinstance(filters, MetadataFilters):
        raise InputError(f"filters is {filters!r}. Pass LlamaIndex's MetadataFilters.")
    return combine_filters(
        filters.condition.name if filters.condition else "AND",
        [_convert_filters(operand) for operand in filters.filters],
    )


def _convert_history(messages: Messages | None) -> History:
    return [
        {"role": _ROLES.get(message.role.value, message.role.value), "content": message.content}
        if isinstance(message, ChatMessage)
        else message
        for message in messages or []
    ]


def _build_node(excerpt: Excerpt) -> TextNode:
    """Build a node whose metadata, apart from the title, is hidden from the LLM and embedder."""
    hidden_keys = [key for key in excerpt.metadata if key != "title"]
    return TextNode(
        id_=build_excerpt_id(excerpt),
        text=excerpt.text,
        metadata=excerpt.metadata,
        excluded_llm_metadata_keys=hidden_keys,
        excluded_embed_metadata_keys=hidden_keys,
        relationships={
            NodeRelationship.SOURCE: RelatedNodeInfo(node_id=excerpt.metadata["source"])
        },
    )


def _has_media(node: BaseNode) -> bool:
    if isinstance(node, Node):
        return any((node.image_resource, node.audio_resource, node.video_resource))
    return isinstance(node, ImageNode)


def _copy_node(node: BaseNode, text: str, new_metadata: dict[str, Any]) -> BaseNode:
    """Copy `node` with `text`, adding `new_metadata` hidden from the LLM and the embedder."""
    copy = node.model_copy(
        update={
            "metadata": node.metadata | new_metadata,
            "excluded_llm_metadata_keys": [*node.excluded_llm_metadata_keys, *new_metadata],
            "excluded_embed_metadata_keys": [*node.excluded_embed_metadata_keys, *new_metadata],
            "relationships": dict(node.relationships),
        }
    )
    if text != node.get_content(MetadataMode.NONE):
        if isinstance(copy, TextNode):
            copy.start_char_idx, copy.end_char_idx = _find_offsets(copy, text)
        copy.set_content(text)
        copy.embedding = None
    return copy


def _find_offsets(node: TextNode, text: str) -> tuple[int, int] | tuple[None, None]:
    """Return the offsets of `text` in the document of `node`, if it is one verbatim span."""
    start, offset = node.start_char_idx, node.text.find(text)
    if start is None or node.end_char_idx != start + len(node.text) or offset < 0 or not text:
        return None, None
    return start + offset, start + offset + len(text)
