"""The chat client for OpenAI-compatible servers.

httpx2 and pydantic are slow to import, so import this module only when a client is needed.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from threading import Lock

import httpx2

from gatekeeper.errors import ModelError
from gatekeeper.inference.memoization import compute_memoized
from gatekeeper.llm import truncation
from gatekeeper.llm.blocking import BlockingRunner
from gatekeeper.llm.endpoint import Endpoint, ServerRole, resolve_endpoint
from gatekeeper.llm.errors import REQUEST_ERRORS, build_model_error
from gatekeeper.llm.model_selection import ModelSelector, fetch_models
from gatekeeper.llm.reply import ChatReply, ReplyParser
from gatekeeper.llm.request import ChatRequest, ParameterBuilder, ServerProfile, mask_request
from gatekeeper.llm.retry import ChatRetryPolicy
from gatekeeper.llm.transport import StatusError, create_http_client, open_response
from gatekeeper.runtime import make_async
from gatekeeper.settings import Settings
from gatekeeper.text.masking import Masker

logger = logging.getLogger(__name__)


class ChatClient:
    """A thread-safe chat completion client for one model on one server.

    Every request that the package builds is sent, and masked, by this class.
    Each call opens and closes its own connections, so the client needs no cleanup.

    Args:
        endpoint: The server's URL and credentials.
        model: The model name, or None to select one from the server's model list.
        timeout: The read timeout in seconds.
        mask: Whether to mask credentials in prompts. It never applies to a loopback endpoint.
    """

    def __init__(
        self, endpoint: Endpoint, *, model: str | None, timeout: float, mask: bool
    ) -> None:
        self.endpoint = endpoint
        self.masks_credentials = mask and not endpoint.is_loopback
        self._selector = ModelSelector(endpoint, model, lambda: fetch_models(endpoint, timeout))
        self._timeout = timeout
        self._lock = Lock()
        # OpenAI rejects a request that has both `max_tokens` and `max_completion_tokens`.
        self._profile = ServerProfile({"max_tokens"} if endpoint.is_openai else set())
        self._last_event_time = 0.0
        self._pending_request_count = 0

    @property
    def host(self) -> str:
        """The server's host and port."""
        return self.endpoint.host

    @property
    def model(self) -> str:
        """The configured model name, or else one selected from the server's list.

        Raises:
            ModelError: The list cannot be fetched, is empty, or has no unambiguous choice.
        """
        return self._selector.select_model()

    def pin_model(self) -> None:
        """Keep the current `model` for all later requests, as if the user had named it."""
        self._selector.named_model = self.model

    def complete(
        self, request: ChatRequest, *, on_text: Callable[[str], None] | None = None
    ) -> ChatReply:
        """Send one request, with retries, and wait for the reply.

        Args:
            request: The request to send.
            on_text: Called on the caller's thread with each text delta as it arrives.

        Returns:
            The complete reply.

        Raises:
            ModelError: The server is unreachable, times out, or returns an error or invalid reply.
        """
        runner = BlockingRunner()

        def forward_text(text: str) -> None:
            if on_text:
                runner.call_in_caller_thread(partial(on_text, text))

        return runner.run_coroutine(self.acomplete(request, on_text=on_text and forward_text))

    async def acomplete(
        self, request: ChatRequest, *, on_text: Callable[[str], None] | None = None
    ) -> ChatReply:
        """Async variant of `complete`. Cancelling it closes the connection to the server."""
        await make_async(self._selector.select_model)()
        http_client = await asyncio.to_thread(
            create_http_client, self.endpoint, timeout=self._timeout
        )
        masker = Masker()
        try:
            async with http_client:
                if self.masks_credentials:
                    request = await asyncio.to_thread(mask_request, request, masker)
                return await self._send_request(http_client, request, masker, on_text)
        finally:
            self._log_masking(masker)

    def complete_all(
        self, requests: Sequence[ChatRequest], *, concurrency: int, log_masking: bool = True
    ) -> list[ChatReply | ModelError]:
        """Send a batch of requests concurrently.

        A request times out only after the server has sent no event for any request during the
        timeout. Waiting in the queue of a server that handles one request at a time does not count.

        Args:
            requests: The requests to send.
            concurrency: The maximum number of requests in flight.
            log_masking: False if the caller reports each reply's `masked_secrets` itself.

        Returns:
            A reply or an error for each request, in order.

        Raises:
            ModelError: No model is configured and none can be selected from the server's list.
        """
        # Reading `model` here makes a failed model selection raise once, not once per request.
        model_key = (self.endpoint.url, self.model, self.masks_credentials)
        masker = Masker()

        def run_batch(batch: Sequence[ChatRequest]) -> list[ChatReply | ModelError]:
            with self._lock:
                self._pending_request_count += len(batch)
            try:
                return BlockingRunner().run_coroutine(self._send_batch(batch, concurrency, masker))
            finally:
                with self._lock:
                    self._pending_request_count -= len(batch)

        replies = compute_memoized(model_key, requests, run_batch)
        if log_masking:
            self._log_masking(masker)
        return replies

    def _log_masking(self, masker: Masker) -> None:
        for warning in masker.build_warnings(f"what is sent to {self.host}"):
            logger.warning(warning)

    async def _send_batch(
        self, requests: Sequence[ChatRequest], concurrency: int, masker: Masker
    ) -> list[ChatReply | ModelError]:
        semaphore = asyncio.Semaphore(concurrency)
        start_time = time.monotonic()
        # Replies to other callers extend the deadline. This bound keeps an unanswered request
        # from waiting indefinitely.
        max_deadline = start_time + self._timeout * self._pending_request_count

        async def send_or_return_error(request: ChatRequest) -> ChatReply | ModelError:
            try:
                async with semaphore:
                    if self.masks_credentials:
                        request = mask_request(request, masker)
                    return await self._send_request(http_client, request, masker)
            except ModelError as error:
                return error

        http_client = create_http_client(
            self.endpoint, timeout=self._timeout, has_read_timeout=False
        )
        async with http_client:
            tasks = [asyncio.create_task(send_or_return_error(request)) for request in requests]
            pending = set(tasks)
            try:
                while pending:
                    last_activity_time = max(start_time, self._last_event_time)
                    deadline = min(last_activity_time + self._timeout, max_deadline)
                    if (remaining_seconds := deadline - time.monotonic()) <= 0:
                        break
                    _, pending = await asyncio.wait(pending, timeout=remaining_seconds)
            finally:
                for task in pending:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        timeout_error = self._build_error(TimeoutError())
        return [timeout_error if task.cancelled() else task.result() for task in tasks]

    async def _send_request(
        self,
        http_client: httpx2.AsyncClient,
        request: ChatRequest,
        masker: Masker,
        on_text: Callable[[str], None] | None = None,
    ) -> ChatReply:
        """Send `request`, which `masker` has masked, and check that the server read all of it."""
        try:
            reply = await self._send_with_retries(http_client, request, self.model, on_text)
            is_truncated = truncation.is_severely_truncated(request, reply)
            if not is_truncated and truncation.needs_truncation_probe(request, reply):
                probe = truncation.build_truncation_probe(request)
                probe_reply = await self._send_with_retries(http_client, probe, self.model)
                is_truncated = probe_reply.prompt_tokens <= reply.prompt_tokens
        except REQUEST_ERRORS as error:
            raise self._build_error(error) from None
        secrets = frozenset(masker.secrets)
        return replace(reply, prompt_truncated=is_truncated, masked_secrets=secrets)

    async def _send_with_retries(
        self,
        http_client: httpx2.AsyncClient,
        request: ChatRequest,
        model: str,
        on_text: Callable[[str], None] | None = None,
    ) -> ChatReply:
        """Send `request` to `model` or its replacement, and record event times for the timeout."""
        parameter_builder = ParameterBuilder(request, model, self._profile)
        retry_policy = ChatRetryPolicy(parameter_builder)

        def emit_text(text: str) -> None:
            if text and on_text:
                retry_policy.has_streamed_text = True
                on_text(text)

        async def send_attempt() -> ChatReply:
            parser = ReplyParser(model)
            body = parameter_builder.build_parameters()
            async with open_response(http_client, "POST", "chat/completions", body) as response:
                async for data in response.aiter_bytes():
                    previous_event_count = parser.event_count
                    for line in data.splitlines(keepends=True):  # One delta for each event.
                        emit_text(parser.feed(line))
                    if parser.event_count > previous_event_count:
                        self._last_event_time = time.monotonic()
            self._last_event_time = time.monotonic()
            emit_text(parser.flush())
            omitted_names = parameter_builder.omitted_sampling_names
            return replace(parser.build_reply(), omitted_parameters=omitted_names)

        try:
            return await retry_policy.run_attempts(send_attempt)
        except StatusError as error:
            next_model = error.status_code == 404 and self._selector.replace_missing_model(model)
            if not next_model:
                raise
        return await self._send_with_retries(http_client, request, next_model, on_text)

    def _build_error(self, error: Exception) -> ModelError:
        return build_model_error(error, self.endpoint, timeout=self._timeout)


def create_chat_client(role: ServerRole, settings: Settings) -> ChatClient:
    """Create a client for the server that has the given role.

    Args:
        role: `ANSWER_ROLE`, `SCORER_ROLE` or `REWRITER_ROLE`.
        settings: Provides the role's URL, key, model and timeout, and `mask`.

    Returns:
        A new client. No request is sent until it is used.

    Raises:
        InputError: No server is configured for `role`, or its URL or key is invalid.
    """
    return ChatClient(
        resolve_endpoint(role, settings),
        model=getattr(settings, role.model_setting),
        timeout=getattr(settings, role.timeout_setting),
        mask=settings.mask,
    )
