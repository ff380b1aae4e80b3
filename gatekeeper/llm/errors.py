"""Classifies a model server's failures and converts them to errors with a cause and a fix."""

import re

import httpx2

from gatekeeper.errors import ModelError
from gatekeeper.llm.endpoint import Endpoint
from gatekeeper.llm.reply import InvalidReplyError, extract_error_message
from gatekeeper.llm.transport import StatusError, UnreachableError

REQUEST_ERRORS = (StatusError, UnreachableError, httpx2.HTTPError, InvalidReplyError, TimeoutError)
"""The exception types that a request to a model server can raise."""

_CONTEXT_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|max_model_len|too (large|long)", re.IGNORECASE
)
_INPUT_TOO_LARGE = re.compile(
    rf"{_CONTEXT_OVERFLOW.pattern}|batch size|less than \d+ tokens|tokens per request",
    re.IGNORECASE,
)
_MAX_QUOTED_CHARS = 300


def get_rejection_message(error: Exception) -> str:
    """Return the server's message if `error` rejects the request as invalid, otherwise ""."""
    if isinstance(error, StatusError) and error.status_code in (400, 413, 422):
        return extract_error_message(error.body)
    return ""


def is_context_overflow(error: Exception) -> bool:
    """Return whether `error` reports that the request exceeds the model's context window."""
    message = get_rejection_message(error)
    return bool(_CONTEXT_OVERFLOW.search(message)) and "logprobs" not in message


def is_input_too_large(error: StatusError) -> bool:
    """Return whether `error` rejects an embeddings or rerank batch, or a text, for its size."""
    # llama-server reports a text that exceeds its physical batch size with status 500.
    return error.status_code == 413 or (
        error.status_code in (400, 422, 500)
        and bool(_INPUT_TOO_LARGE.search(extract_error_message(error.body)))
    )


def is_quota_exhausted(error: StatusError) -> bool:
    """Return whether `error` reports that the account has no credit, which no retry can fix."""
    body = error.body if isinstance(error.body, dict) else {}
    return "insufficient_quota" in (body.get("code"), body.get("type"))


def build_model_error(error: Exception, endpoint: Endpoint, *, timeout: float) -> ModelError:
    """Convert a failed request's exception to an error for the user.

    Args:
        error: An instance of one of `REQUEST_ERRORS`.
        endpoint: The server that the request was sent to.
        timeout: The read timeout in seconds, which a timeout message states.

    Returns:
        An error that names the host, the cause and the fix, and contains no credentials.
    """
    role = endpoint.role
    if isinstance(error, StatusError):
        message = _sanitize_message(extract_error_message(error.body), endpoint)
        # Omit an HTML error page, which has no useful detail.
        detail = f" ({message})" if message and not message.startswith("<") else ""
        problem = f"replied {error.status_code}{detail}. {_suggest_fix(error, endpoint)}"
    elif isinstance(error, UnreachableError | httpx2.ConnectTimeout):
        cause = _sanitize_message(str(error) or "Request timed out", endpoint)
        problem = f"cannot be reached ({cause}). Start the server, or check {role.url_option}."
    elif isinstance(error, httpx2.TimeoutException | TimeoutError):
        problem = f"sent nothing for {timeout:g} s. {role.timeout_hint}"
    elif isinstance(error, InvalidReplyError):
        cause = _sanitize_message(str(error), endpoint)
        problem = f"{cause}. Check {role.url_option} and the server's log."
    else:
        problem = "interrupted its reply. Try again, and check the server's log."
    return ModelError(f"The {endpoint} {problem}")


def _suggest_fix(error: StatusError, endpoint: Endpoint) -> str:
    role, status = endpoint.role, error.status_code
    if status < 400:
        return f"Redirects are not followed: set {role.url_option} to the final address."
    if status in (401, 403):
        return f"{'Check' if endpoint.key else 'Set'} {endpoint.key_variable}."
    if status in (404, 405):
        return f"Check {role.model_option} and {role.url_option}, which usually ends in /v1."
    if is_quota_exhausted(error):
        return f"The quota is used up: add credit to the account of {endpoint.key_variable}."
    if status == 429:
        return "Check the account's quota and rate limit, or try again later."
    if status >= 500:
        return "Try again, and check the server's log."
    if status == 413 or is_context_overflow(error):
        return role.context_overflow_hint
    return f"Check that {role.model_option} names {role.model_kind} that accepts this request."


def _sanitize_message(message: str, endpoint: Endpoint) -> str:
    """Remove credentials and control characters from a server's message, and truncate it."""
    # OpenAI echoes an invalid key with only its middle masked.
    message = re.sub(r"\bsk-[\w*-]+", "***", endpoint.redact(message))
    message = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", message).split())
    return message[:_MAX_QUOTED_CHARS].rstrip(".")
