"""The client for an OpenAI-compatible embeddings server. It is slow to import."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from gatekeeper.llm.endpoint import EMBEDDER_ROLE, resolve_endpoint
from gatekeeper.llm.json_client import JsonClient
from gatekeeper.llm.reply import InvalidReplyError
from gatekeeper.settings import Settings

_ROUTE = "embeddings"
# OpenAI and TEI reject an empty input, which a chunk of only markup would give.
_BLANK_TEXT_PLACEHOLDER = "-"


class _Embedding(BaseModel):
    embedding: list[float | None]
    """Some JSON encoders write NaN as null."""
    index: int | None = None


class _EmbeddingList(BaseModel):
    data: list[_Embedding]


class HttpEmbedder:
    """A `TextEmbedder` for the server at `settings.embedder_url`.

    Raises:
        InputError: The URL or the key is invalid.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        endpoint = resolve_endpoint(EMBEDDER_ROLE, settings)
        endpoint.url = endpoint.url.removesuffix(f"/{_ROUTE}")  # Servers document the full route.
        named_model = None if settings.embedder == Settings.embedder else settings.embedder
        self.client = JsonClient(
            endpoint,
            model=settings.embedder_model or named_model,
            timeout=settings.embedder_timeout,
        )

    @property
    def name(self) -> str:
        """The model's name, without the default tag that Ollama adds in its model list."""
        return self.client.model.removesuffix(":latest")

    def embed_texts(self, texts: list[str], is_query: bool = False) -> list[list[float]]:
        """Return the server's vector for each of `texts`. `is_query` selects the prefix.

        A text that the server rejects as too long gets the sum of its halves' vectors.

        Raises:
            ModelError: The server is unreachable, times out, or returns an error or invalid reply.
        """
        settings, model = self._settings, self.client.model
        prefix = settings.embedder_query_prefix if is_query else settings.embedder_text_prefix

        def build_body(batch: Sequence[str]) -> dict[str, Any]:
            inputs = [text if text.strip() else _BLANK_TEXT_PLACEHOLDER for text in batch]
            inputs = [(prefix or "") + text for text in inputs]
            return {"model": model, "input": inputs, "encoding_format": "float"}

        return self.client.post_batches(
            _ROUTE,
            texts,
            build_body,
            _parse_vectors,
            batch_size=settings.embedder_batch_size,
            concurrency=settings.embedder_concurrency,
            merge_halves=_add_vectors,
        )


def _parse_vectors(reply: Any, text_count: int) -> list[list[float]]:
    try:
        items = _EmbeddingList.model_validate(reply).data
    except ValidationError:
        raise InvalidReplyError("sent something that is not a list of embeddings") from None
    if len(items) != text_count:
        raise InvalidReplyError(f"sent {len(items)} vectors for {text_count} texts")
    vectors = {
        position if item.index is None else item.index: item.embedding
        for position, item in enumerate(items)
    }
    if missing_indexes := set(range(text_count)) - vectors.keys():
        raise InvalidReplyError(f"sent no vector with index {min(missing_indexes)}")
    return [
        [float("nan") if value is None else value for value in vectors[index]]
        for index in range(text_count)
    ]


def _add_vectors(first: list[float], second: list[float]) -> list[float]:
    if len(first) != len(second):
        raise InvalidReplyError(f"sent vectors of {len(first)} and {len(second)} dimensions")
    return [sum(values) for values in zip(first, second, strict=True)]
