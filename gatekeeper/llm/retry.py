"""The retry policies for requests to model servers."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time
from typing import TypeVar

import httpx2
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, retry_if_result

from gatekeeper.llm.errors import (
    get_rejection_message,
    is_context_overflow,
    is_input_too_large,
    is_quota_exhausted,
)
from gatekeeper.llm.reply import ChatReply, extract_error_message
from gatekeeper.llm.request import ParameterBuilder
from gatekeeper.llm.transport import StatusError, UnreachableError

T = TypeVar("T")

_BACKOFF_SECONDS = (0.5, 1.5)
# Indexing can exhaust a rate limit, which usually resets within a minute.
_RATE_LIMIT_BACKOFF_SECONDS = (*_BACKOFF_SECONDS, 4.0, 15.0, 20.0, 20.0)
_MAX_RETRY_DELAY_SECONDS = 20.0


class ChatRetryPolicy:
    """Decides whether and when to retry one chat request.

    - After a rejected parameter or role, or a reply with only reasoning, the request is adapted
      and resent at once.
    - A connection error, or status 429 or 5xx, is retried twice with backoff.
    - A timeout, an exhausted quota or any other error is not retried.

    Args:
        parameter_builder: The request's parameters, which the policy adjusts after a rejection.

    Attributes:
        has_streamed_text: Set once the caller has received text. That disables retries, which
            would repeat the text.
    """

    def __init__(self, parameter_builder: ParameterBuilder) -> None:
        self.has_streamed_text = False
        self._parameter_builder = parameter_builder
        self._remaining_backoffs = list(_BACKOFF_SECONDS)
        self._delay_seconds = 0.0

    async def run_attempts(self, send: Callable[[], Awaitable[ChatReply]]) -> ChatReply:
        """Call the coroutine function `send` until it returns a final reply or error."""
        # No `stop` condition is needed: each retry uses up a backoff or an adaptation.
        retry = retry_if_exception(self._prepare_retry) | retry_if_result(self._prepare_resend)
        return await AsyncRetrying(retry=retry, wait=lambda _state: self._delay_seconds)(send)

    def _prepare_resend(self, reply: ChatReply) -> bool:
        self._delay_seconds = 0.0
        return not self.has_streamed_text and self._parameter_builder.adapt_to_reply(reply)

    def _prepare_retry(self, error: BaseException) -> bool:
        """Set the parameters and delay for the next attempt; return False if there is none."""
        if self.has_streamed_text or not isinstance(error, StatusError | UnreachableError):
            return False
        self._delay_seconds = 0.0
        if is_context_overflow(error):
            # vLLM rejects a token limit that exceeds the rest of the context window.
            # Without the parameter, the window is the limit.
            return self._parameter_builder.adapt_to_overflow()
        # llama-server reports a chat template's exception with status 500.
        body = error.body if isinstance(error, StatusError) else None
        if self._parameter_builder.adapt_to_role_error(extract_error_message(body)):
            return True
        if message := get_rejection_message(error):
            return self._parameter_builder.adapt_to_rejection(message)
        if not self._remaining_backoffs or not _is_transient(error):
            return False
        delay = max(self._remaining_backoffs.pop(0), _get_retry_after_seconds(error))
        self._delay_seconds = min(delay, _MAX_RETRY_DELAY_SECONDS)
        return True


async def retry_transient_errors(send: Callable[[], Awaitable[T]]) -> T:
    """Return the result of `send`, an idempotent request, retrying it with backoff.

    A connection error, an interrupted reply or status 5xx is retried twice, and status 429 for
    about a minute. A timeout, an exhausted quota or an oversized input is not retried.
    """
    delay_seconds = 0.0

    def prepare_retry(state: RetryCallState) -> bool:
        nonlocal delay_seconds
        error = state.outcome.exception() if state.outcome else None
        if isinstance(error, httpx2.NetworkError | httpx2.RemoteProtocolError):
            error = UnreachableError()
        if not isinstance(error, StatusError | UnreachableError) or not _is_transient(error):
            return False
        if isinstance(error, StatusError) and is_input_too_large(error):
            return False
        is_rate_limit = isinstance(error, StatusError) and error.status_code == 429
        backoffs = _RATE_LIMIT_BACKOFF_SECONDS if is_rate_limit else _BACKOFF_SECONDS
        if state.attempt_number > len(backoffs):
            return False
        delay_seconds = _get_retry_after_seconds(error) or backoffs[state.attempt_number - 1]
        return True

    async def send_attempt() -> T:  # tenacity awaits only coroutine functions.
        return await send()

    return await AsyncRetrying(
        retry=prepare_retry, wait=lambda _state: min(delay_seconds, _MAX_RETRY_DELAY_SECONDS)
    )(send_attempt)


def _is_transient(error: StatusError | UnreachableError) -> bool:
    return isinstance(error, UnreachableError) or (
        (error.status_code == 429 or error.status_code >= 500) and not is_quota_exhausted(error)
    )


def _get_retry_after_seconds(error: StatusError | UnreachableError) -> float:
    if not isinstance(error, StatusError):
        return 0.0
    headers = error.headers
    with suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1000
    with suppress(ValueError):
        return float(headers.get("retry-after", ""))
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time()
    return 0.0
