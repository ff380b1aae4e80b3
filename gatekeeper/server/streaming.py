"""Stream answers as server-sent events."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import aclosing
from typing import TypeVar

import orjson
from starlette.responses import StreamingResponse

from gatekeeper.server.errors import build_error_body, to_http_exception

_EventT = TypeVar("_EventT")


def encode_event(data: object, name: str = "") -> bytes:
    """Encode `data` as the JSON payload of a server-sent event, with an optional event `name`."""
    name_line = f"event: {name}\n".encode() if name else b""
    return name_line + b"data: " + orjson.dumps(data) + b"\n\n"


def build_event_response(
    events: AsyncGenerator[_EventT, None],
    encode_parts: Callable[[_EventT], Iterable[bytes]],
    *,
    error_event_name: str = "",
) -> StreamingResponse:
    """Return a response that streams an answer, with caching and buffering disabled.

    Args:
        events: The events of the answer. The generator is closed when the response ends.
        encode_parts: Converts one of `events` to any number of server-sent events.
        error_event_name: The name of the event that reports an exception and ends the stream.
    """

    async def generate_parts() -> AsyncIterator[bytes]:
        try:
            async with aclosing(events):
                async for event in events:
                    for part in encode_parts(event):
                        yield part
        except Exception as error:
            yield encode_event(build_error_body(to_http_exception(error)), error_event_name)

    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(generate_parts(), headers=headers, media_type="text/event-stream")
