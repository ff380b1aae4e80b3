"""Check each request's origin, API key, concurrency and body size, then log and count it."""

import logging
from contextlib import AsyncExitStack, suppress
from time import perf_counter
from urllib.parse import urlsplit

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatekeeper.llm.endpoint import is_loopback
from gatekeeper.server.auth import Principal
from gatekeeper.server.errors import build_error_response, to_http_exception
from gatekeeper.server.scheduling import FairQuota
from gatekeeper.server.service import Service

_PUBLIC_PATHS = ("/", "/health", "/docs", "/openapi.json")
_ASSETS_PREFIX = "/assets/"
_MONITORING_PATHS = ("/health", "/metrics")
_POLLED_PATHS = (*_MONITORING_PATHS, "/v1/overview")
_BODY_TIMEOUT_SECONDS = 120
_MAX_BUFFERED_BODIES = 16
_WRITE_BYTES = 65_536
_CLIENT_DISCONNECTED_STATUS = 499
_logger = logging.getLogger(__name__)


class RequestMiddleware:
    """ASGI middleware that applies the access checks and limits before any route runs.

    It sets `request.state.principal`, and `request.state.exit_stack`, which is closed after the
    response has been sent. It converts exceptions to error responses.

    Args:
        app: The wrapped application.
        service: Supplies the API keys, limits and metrics.
    """

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service
        settings = service.settings
        self._request_quota = FairQuota(
            settings.open_requests, f"{settings.open_requests:,} open requests (--open-requests)"
        )
        self._max_body_bytes = settings.body_megabytes * 10**6
        self._body_quota = FairQuota(
            _MAX_BUFFERED_BODIES * self._max_body_bytes,
            f"{_MAX_BUFFERED_BODIES * settings.body_megabytes:,} MB of request bodies "
            f"({_MAX_BUFFERED_BODIES} times --body-megabytes)",
            min_share=self._max_body_bytes,
        )
        service.metrics.open_requests.set_function(lambda: self._request_quota.total)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, status, start_time = Request(scope, receive), 0, perf_counter()
        request.state.principal = Principal()

        async def send_message(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await _send_in_parts(message, send)

        try:
            with suppress(ClientDisconnect):
                await self._handle_request(request, send_message)
        except Exception as error:
            if status:
                # The response has started. Leaving it incomplete signals the error to the client.
                status = to_http_exception(error).status_code
            else:
                await build_error_response(error, request)(scope, receive, send_message)
        seconds = perf_counter() - start_time
        return self._record_request(request, status or _CLIENT_DISCONNECTED_STATUS, seconds)

    async def _handle_request(self, request: Request, send: Send) -> None:
        api_keys, path = self._service.api_keys, request.scope["path"]
        _check_origin(request, has_api_keys=bool(api_keys))
        is_public = path in _PUBLIC_PATHS or path.startswith(_ASSETS_PREFIX)
        if not is_public:
            request.state.principal = api_keys.authenticate_request(request.headers)
        if is_public or path in _MONITORING_PATHS:
            if request.method not in ("GET", "HEAD"):
                raise HTTPException(405, "This path accepts only GET requests.", {"Allow": "GET"})
            return await self._app(request.scope, request.receive, send)
        with self._request_quota.reserve_amount(request.state.principal):
            async with AsyncExitStack() as request.state.exit_stack:
                body = await self._read_body(request)
                return await self._run_until_disconnect(request, body, send)

    async def _read_body(self, request: Request) -> bytes:
        """Read the whole body, which counts against the body quota until the request ends.

        Raises:
            HTTPException: 413 if it is too large, 408 on a timeout, or 429 if the quota is used.
        """
        settings, principal = self._service.settings, request.state.principal
        self._check_body_size(int(request.headers.get("content-length", 0)))
        body, byte_count = bytearray(), 0
        request.state.exit_stack.callback(
            lambda: self._body_quota.release_amount(principal, byte_count)
        )
        with (
            anyio.move_on_after(_BODY_TIMEOUT_SECONDS),
            anyio.move_on_after(settings.client_timeout) as idle_scope,
        ):
            async for data in request.stream():
                self._check_body_size(byte_count + len(data))
                if data:
                    self._body_quota.acquire_amount(principal, len(data))
                byte_count += len(data)
                body += data
                idle_scope.deadline = anyio.current_time() + settings.client_timeout
            return bytes(body)
        raise HTTPException(
            408,
            f"The body must arrive within {_BODY_TIMEOUT_SECONDS} s, with no pause of "
            f"{settings.client_timeout} s (--client-timeout).",
            {"Connection": "close"},
        )

    def _check_body_size(self, byte_count: int) -> None:
        if byte_count > self._max_body_bytes:
            max_megabytes = self._service.settings.body_megabytes
            raise HTTPException(
                413, f"The body exceeds {max_megabytes} MB. Send less, or raise --body-megabytes."
            )

    async def _run_until_disconnect(self, request: Request, body: bytes, send: Send) -> None:
        """Run the application. Cancel it, upstream calls included, if the client disconnects."""
        pending_messages = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            if not pending_messages:
                await anyio.sleep_forever()
            return pending_messages.pop()

        async def cancel_on_disconnect() -> None:
            await request.receive()  # After the body, the only possible message is http.disconnect.
            task_group.cancel_scope.cancel()

        async with anyio.create_task_group() as task_group:
            task_group.start_soon(cancel_on_disconnect)
            await self._app(request.scope, replay_body, send)
            task_group.cancel_scope.cancel()

    def _record_request(self, request: Request, status: int, seconds: float) -> None:
        # Record the route template, since the actual path may contain a document id.
        route = getattr(request.scope.get("route"), "path_format", "-")
        metrics = self._service.metrics
        metrics.requests.labels(route, status).inc()
        metrics.request_seconds.labels(route).observe(seconds)
        is_routine = route in _POLLED_PATHS or request.scope["path"].startswith(_ASSETS_PREFIX)
        _logger.log(
            logging.DEBUG if is_routine and status < 400 else logging.INFO,
            "%s %s %d %.0f ms key=%s",
            request.method,
            route,
            status,
            seconds * 1000,
            request.state.principal.name,
        )


async def _send_in_parts(message: Message, send: Send) -> None:
    """Send a large body in parts, so that an unread response keeps its request slot."""
    body, offset = message.get("body", b""), 0
    while len(body) - offset > _WRITE_BYTES:
        await send({**message, "body": body[offset : offset + _WRITE_BYTES], "more_body": True})
        offset += _WRITE_BYTES
    await send({**message, "body": body[offset:]} if offset else message)


def _check_origin(request: Request, *, has_api_keys: bool) -> None:
    """Raise 403 for a cross-origin browser request, except a top-level GET navigation."""
    headers = request.headers
    host = headers.get("host", "")
    # DNS rebinding: a site can resolve its name to 127.0.0.1, and then counts as same-origin.
    if not has_api_keys and not is_loopback(_parse_hostname(host)):
        raise HTTPException(403, "Without an API key, the Host header must be localhost.")
    if fetch_site := headers.get("sec-fetch-site"):
        is_navigation = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        is_allowed = fetch_site in ("same-origin", "none") or is_navigation
    else:
        is_allowed = headers.get("origin", f"://{host}").partition("://")[2] == host
    if not is_allowed:
        raise HTTPException(403, "Cross-origin requests from web pages are not allowed.")


def _parse_hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
