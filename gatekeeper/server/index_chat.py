"""Expose the index as the chat model `gatekeeper`, so that any chat client can query it."""

import secrets
import time
from collections.abc import Iterator
from typing import Any

from starlette.responses import JSONResponse, Response

from gatekeeper.compression.messages import find_last_index, get_message_text, validate_messages
from gatekeeper.errors import InputError
from gatekeeper.generation.citations import format_source_lines
from gatekeeper.generation.events import AnswerEvent, ContextEvent, StreamEvent, TextEvent
from gatekeeper.results import Answer, History
from gatekeeper.server.auth import Principal
from gatekeeper.server.schemas import IndexChatRequest, validate_request
from gatekeeper.server.service import Service
from gatekeeper.server.streaming import build_event_response, encode_event
from gatekeeper.settings import AnswerOptions

MODEL_NAME = "gatekeeper"
MODEL_ENTRY: dict[str, Any] = {
    "id": MODEL_NAME,
    "object": "model",
    "created": 0,
    "owned_by": MODEL_NAME,
}
"""The model's entry in `GET /v1/models`."""
_SOURCES_HEADING = "\n\nSources:\n"


async def answer_from_index(
    fields: dict[str, Any], service: Service, principal: Principal
) -> Response:
    """Answer a chat completion request from the index.

    The last user message is the question, and the messages before it are its history. System and
    developer messages follow the server's system prompt.

    Args:
        fields: The parsed request body.
        service: The server's shared state.
        principal: The requester, whose tenant filter is applied.

    Returns:
        A chat completion, or a stream of completion chunks if `stream` is set. Its extra
        `gatekeeper` field contains the complete answer.

    Raises:
        InputError: `messages` is malformed or has no user message.
        RequestValidationError: Another field is invalid.
    """
    request, question, history, options = await service.parse_executor.run_in_thread(
        principal, _parse_chat_request, fields, service.settings.system_prompt
    )
    context = await service.retrieve_context(
        principal,
        question,
        budget=request.budget,
        source=request.source,
        where=request.where,
        history=history,
        options=options,
    )
    generator = service.keeper.answer_generator
    common_fields = {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "created": int(time.time()),
        "model": MODEL_NAME,
    }

    def encode_chunk(
        delta: dict[str, str], finish_reason: str | None = None, **overrides: object
    ) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        chunk = common_fields | {"object": "chat.completion.chunk", "choices": [choice]}
        return encode_event(chunk | overrides)

    def encode_parts(event: StreamEvent) -> Iterator[bytes]:
        match event:  # Chat clients have no use for citation events, and get the footer instead.
            case ContextEvent():
                yield encode_chunk({"role": "assistant", "content": ""})
            case TextEvent(text):
                yield encode_chunk({"content": text})
            case AnswerEvent(answer):
                yield encode_chunk({"content": _format_footer(answer)})
                yield encode_chunk({}, answer.finish_reason, gatekeeper=answer.to_dict())
                if request.stream_options and request.stream_options.get("include_usage"):
                    yield encode_chunk({}, choices=[], usage=_build_usage(answer))
                yield b"data: [DONE]\n\n"

    if request.stream:
        return build_event_response(generator.stream_events(context, options), encode_parts)
    answer = await generator.agenerate_answer(context, options=options)
    message = {"role": "assistant", "content": answer.text + _format_footer(answer)}
    completion = {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": answer.finish_reason}],
        "usage": _build_usage(answer),
        "gatekeeper": answer.to_dict(),
    }
    return JSONResponse(common_fields | completion)


def _parse_chat_request(
    fields: dict[str, Any], server_prompt: str | None
) -> tuple[IndexChatRequest, str, History, AnswerOptions]:
    """Return the validated `fields`, the question, its history without sources, and the options."""
    request = validate_request(IndexChatRequest, fields)
    messages = validate_messages(request.messages)
    if (question_index := find_last_index(messages, "user")) < 0:
        raise InputError("messages has no user message, so there is no question.")
    history = [
        {
            "role": message["role"],
            "content": get_message_text(message).partition(_SOURCES_HEADING)[0],
        }
        for message in messages[:question_index]
    ]
    instructions = [
        server_prompt if request.system_prompt is None else request.system_prompt,
        *(get_message_text(item) for item in messages if item["role"] in ("system", "developer")),
    ]
    options = request.get_answer_options()
    # The proxy accepts lone surrogates, which cannot be sent to a server.
    system_prompt = "\n\n".join(filter(None, instructions))
    options["system_prompt"] = system_prompt.encode(errors="replace").decode()
    return request, get_message_text(messages[question_index]), history, options


def _format_footer(answer: Answer) -> str:
    """Format the sources and warnings as text, since a chat client displays no other field."""
    sources = "\n".join(f"- {line}" for line in format_source_lines(answer))
    warnings = "".join(f"\n\nNote: {warning}" for warning in answer.all_warnings)
    return (sources and _SOURCES_HEADING + sources) + warnings


def _build_usage(answer: Answer) -> dict[str, int]:
    return {
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.prompt_tokens + answer.output_tokens,
    }
