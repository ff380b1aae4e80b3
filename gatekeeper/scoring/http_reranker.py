"""The `Reranker` that calls a server's rerank route, in Cohere's format or in TEI's."""

import reprlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from gatekeeper.errors import ModelError
from gatekeeper.llm.endpoint import RERANKER_ROLE, resolve_endpoint
from gatekeeper.llm.json_client import JsonClient
from gatekeeper.llm.reply import InvalidReplyError
from gatekeeper.scoring.reranker import is_finite_number
from gatekeeper.settings import Settings

# Cohere counts up to 100 documents as one search, and TEI accepts 32 by default.
_COHERE_BATCH_SIZE = 100
_TEI_BATCH_SIZE = 32
_CONCURRENCY = 4
# Cohere rejects unknown fields, so one request cannot have both `documents` and `texts`.
_TEI_REJECTION = "missing field `texts`"


class HttpReranker:
    """Implements `Reranker` with the server at `settings.reranker_url`. It masks nothing itself.

    Raises:
        InputError: The URL or the key is invalid.
    """

    def __init__(self, settings: Settings) -> None:
        self.endpoint = resolve_endpoint(RERANKER_ROLE, settings)
        self.endpoint.url = self.endpoint.url.removesuffix("/rerank")
        self._model = settings.reranker_model
        self.name = f"{self._model or ''} at {self.endpoint.host}".lstrip()
        self._client = JsonClient(
            self.endpoint, model=self._model, timeout=settings.reranker_timeout
        )
        self._is_tei = False

    def score_texts(self, query: str, texts: Sequence[str]) -> list[float]:
        """See `Reranker.score_texts`. A text too long for the server gets its best part's score.

        Raises:
            ModelError: The server is unreachable, times out, or returns an error or invalid reply.
        """
        if not self._is_tei:
            try:
                return self._post_texts(query, texts, is_tei=False)
            except ModelError as error:
                if _TEI_REJECTION not in str(error):
                    raise
        scores = self._post_texts(query, texts, is_tei=True)
        self._is_tei = True
        return scores

    def _post_texts(self, query: str, texts: Sequence[str], *, is_tei: bool) -> list[float]:
        return self._client.post_batches(
            "rerank",
            texts,
            partial(self._build_body, query, is_tei=is_tei),
            _parse_reply,
            batch_size=_TEI_BATCH_SIZE if is_tei else _COHERE_BATCH_SIZE,
            concurrency=_CONCURRENCY,
            merge_halves=max,
        )

    def _build_body(self, query: str, texts: Sequence[str], *, is_tei: bool) -> dict[str, Any]:
        if is_tei:
            return {"query": query, "texts": texts, "raw_scores": True}
        body = {"query": query, "documents": texts, "top_n": len(texts)}
        return body | {"model": self._model} if self._model else body


def _parse_reply(reply: Any, text_count: int) -> list[float]:
    """Return the scores in `reply` in the order of the texts, or raise `InvalidReplyError`."""
    results = reply.get("results") if isinstance(reply, dict) else reply
    if not isinstance(results, list) or not all(isinstance(result, dict) for result in results):
        raise InvalidReplyError(f"sent {reprlib.repr(reply)} instead of a list of results")
    if len(results) != text_count:
        raise InvalidReplyError(f"sent {len(results)} results for {text_count} texts")
    scores: dict[int, float] = {}
    for result in results:
        index, score = result.get("index"), result.get("relevance_score", result.get("score"))
        if type(index) is not int or not 0 <= index < text_count:
            raise InvalidReplyError(
                f"sent the index {index!r}, but an index must be from 0 to {text_count - 1}"
            )
        if index in scores:
            raise InvalidReplyError(f"sent the index {index} twice")
        if not is_finite_number(score):
            raise InvalidReplyError(
                f"sent the score {score!r} for the index {index}, but it must be a finite number"
            )
        scores[index] = float(score)
    return [scores[index] for index in range(text_count)]
