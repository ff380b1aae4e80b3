"""Sends HTTP requests with only an endpoint's own credentials, to its own host."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
import orjson

from gatekeeper.llm.endpoint import CONNECT_TIMEOUT_SECONDS, Endpoint
from gatekeeper.version import __version__

_ACCOUNT_VARIABLES = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class UnreachableError(Exception):
    """The connection failed, other than by a timeout, before the response headers arrived."""


class StatusError(Exception):
    """The server replied with a status outside 2xx.

    Attributes:
        status_code: The HTTP status.
        headers: The response headers.
        body: The `error` member of a JSON body, or else the whole body.
    """

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(response.status_code)
        self.status_code, self.headers = response.status_code, response.headers
        body: object = response.text.strip()
        with suppress(ValueError):
            body = orjson.loads(response.content)
        self.body = body.get("error", body) if isinstance(body, dict) else body


def create_http_client(
    endpoint: Endpoint, *, timeout: float, has_read_timeout: bool = True
) -> httpx2.AsyncClient:
    """Return a client for `endpoint`, which the caller must close.

    Args:
        endpoint: The server's URL and credentials.
        timeout: The read timeout in seconds, and the upper bound of the connect timeout.
        has_read_timeout: False if the caller enforces its own deadline.
    """
    headers = httpx2.Headers({"Accept": "application/json"})
    headers["User-Agent"] = f"gatekeeper/{__version__}"
    headers["Authorization"] = f"Bearer {endpoint.key or 'none'}"
    if endpoint.uses_openai_account:
        headers.update(_read_account_headers())
    if endpoint.basic_auth:
        headers["Authorization"] = f"Basic {endpoint.basic_auth}"
    connect_timeout = min(timeout, CONNECT_TIMEOUT_SECONDS)
    return httpx2.AsyncClient(
        base_url=endpoint.url,
        headers=headers,
        params=endpoint.query,
        timeout=httpx2.Timeout(timeout if has_read_timeout else None, connect=connect_timeout),
        limits=httpx2.Limits(max_connections=None),  # The caller limits the concurrency.
        # A redirect, or an HTTP proxy in front of a loopback server, would send the prompt to a
        # host that the user did not configure.
        follow_redirects=False,
        trust_env=not endpoint.is_loopback,
    )


@asynccontextmanager
async def open_response(
    http_client: httpx2.AsyncClient, method: str, path: str, body: dict[str, Any] | None = None
) -> AsyncIterator[httpx2.Response]:
    """Send `body` as JSON, and yield the successful response with its body unread.

    Raises:
        StatusError: The status is outside 2xx.
        UnreachableError: The connection failed before the response headers arrived.
        httpx2.HTTPError: The request timed out, or the body was interrupted.
    """
    request = http_client.build_request(method, path, json=body)
    try:
        response = await http_client.send(request, stream=True)
    except httpx2.HTTPError as error:
        if isinstance(error, httpx2.TimeoutException):
            raise
        raise UnreachableError(str(error) or "Connection error") from error
    try:
        if not response.is_success:
            await response.aread()
            raise StatusError(response)
        yield response
    finally:
        await response.aclose()


def _read_account_headers() -> dict[str, str]:
    """Return the headers that OpenAI's SDKs derive from the `OPENAI_*` variables."""
    headers = {name: os.environ.get(variable, "") for name, variable in _ACCOUNT_VARIABLES.items()}
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"):
        name, _, value = line.partition(":")
        headers[name.strip()] = value.strip()
    return {name: value for name, value in headers.items() if value}
