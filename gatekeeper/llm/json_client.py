"""The client for model servers that take one JSON request and return one JSON reply.

httpx2 and pydantic are slow to import, so import this module only when a client is needed.
"""

import asyncio
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import httpx2

from gatekeeper.llm.blocking import BlockingRunner
from gatekeeper.llm.endpoint import Endpoint
from gatekeeper.llm.errors import REQUEST_ERRORS, build_model_error, is_input_too_large
from gatekeeper.llm.model_selection import ModelSelector, fetch_models
from gatekeeper.llm.reply import InvalidReplyError
from gatekeeper.llm.retry import retry_transient_errors
from gatekeeper.llm.transport import StatusError, create_http_client, open_response

Result = TypeVar("Result")
_MIN_SPLIT_CHARS = 100


class JsonClient:
    """A thread-safe client for an embeddings or rerank server. It needs no cleanup.

    Args:
        endpoint: The server's URL and credentials.
        model: The model name, or None to select the only one in the server's model list.
        timeout: The read timeout in seconds.
    """

    def __init__(self, endpoint: Endpoint, *, model: str | None, timeout: float) -> None:
        self.endpoint = endpoint
        self._timeout = timeout
        self._selector = ModelSelector(endpoint, model, lambda: fetch_models(endpoint, timeout))

    @property
    def model(self) -> str:
        """The configured model name, or else the only one in the server's list.

        Raises:
            ModelError: The list cannot be fetched, is empty, or has several models.
        """
        return self._selector.select_model()

    def post_batches(
        self,
        path: str,
        texts: Sequence[str],
        build_body: Callable[[Sequence[str]], dict[str, Any]],
        parse_reply: Callable[[Any, int], list[Result]],
        *,
        batch_size: int,
        concurrency: int,
        merge_halves: Callable[[Result, Result], Result],
    ) -> list[Result]:
        """Send `texts` in concurrent batches, with retries, and return one result for each.

        If the server rejects a batch as too large, its halves are sent instead. The same applies
        to a single text. The first failure cancels the other requests.

        Args:
            path: The route, relative to the endpoint's URL.
            texts: The texts. The caller masks their credentials.
            build_body: Returns the request body for a batch.
            parse_reply: Converts the reply's JSON and the batch's size to one result for each
                text. It raises `InvalidReplyError` if the reply is malformed.
            batch_size: The maximum number of texts in a request.
            concurrency: The maximum number of requests in flight.
            merge_halves: Combines the results for the two halves of a text that is too long.

        Raises:
            ModelError: The server is unreachable, times out, or returns an error or invalid reply.
        """

        async def send_batch(http_client: httpx2.AsyncClient, batch: Sequence[str]) -> list[Result]:
            try:
                reply = await retry_transient_errors(
                    lambda: _post_json(http_client, path, build_body(batch))
                )
            except StatusError as error:
                if not is_input_too_large(error):
                    raise
                if middle := len(batch) // 2:
                    first_results = await send_batch(http_client, batch[:middle])
                    return first_results + await send_batch(http_client, batch[middle:])
                if not (halves := _split_text(batch[0])):
                    raise
                return [merge_halves(*await send_batch(http_client, halves))]
            return parse_reply(reply, len(batch))

        async def send_batches() -> list[Result]:
            results: dict[int, list[Result]] = {}
            starts = range(0, len(texts), batch_size)
            unsent_starts = iter(starts)

            async def run_worker() -> None:
                for start in unsent_starts:
                    results[start] = await send_batch(client, texts[start : start + batch_size])

            async with create_http_client(self.endpoint, timeout=self._timeout) as client:
                workers = [asyncio.create_task(run_worker()) for _ in starts[:concurrency]]
                try:
                    await asyncio.gather(*workers)
                finally:
                    for worker in workers:
                        worker.cancel()
                    await asyncio.gather(*workers, return_exceptions=True)
            return [result for start in starts for result in results[start]]

        try:
            return BlockingRunner().run_coroutine(send_batches()) if texts else []
        except REQUEST_ERRORS as error:
            raise build_model_error(error, self.endpoint, timeout=self._timeout) from None


def _split_text(text: str) -> list[str]:
    """Return the halves of `text`, or none if it is too short to exceed any model's limit."""
    if len(text) < _MIN_SPLIT_CHARS:
        return []
    middle = len(text) // 2
    space_index = text.rfind(" ", middle // 2, middle + 1)
    boundary = space_index if space_index > 0 else middle
    return [text[:boundary], text[boundary:]]


async def _post_json(http_client: httpx2.AsyncClient, path: str, body: dict[str, Any]) -> Any:
    async with open_response(http_client, "POST", path, body) as response:
        await response.aread()
    try:
        return json.loads(response.content)  # Unlike orjson it accepts NaN, which callers report.
    except ValueError as error:
        raise InvalidReplyError(f"sent a reply that is not valid JSON ({error})") from None
