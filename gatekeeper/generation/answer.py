"""Generates a cited answer with the answer model, or extracts one if no model is configured."""

import inspect
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import cached_property
from typing import TYPE_CHECKING

from gatekeeper.errors import InputError, ModelError
from gatekeeper.generation.citations import find_citations
from gatekeeper.generation.extracted_answer import build_extracted_answer
from gatekeeper.llm.endpoint import ANSWER_ROLE, resolve_answer_endpoint
from gatekeeper.llm.request import ChatRequest
from gatekeeper.results import NOT_FOUND_ANSWER, Answer, Citation, Context
from gatekeeper.runtime import iterate_callback_values, make_async
from gatekeeper.settings import AnswerOptions, Settings, apply_answer_options
from gatekeeper.text.not_found import find_answer_language, is_not_found_answer

if TYPE_CHECKING:
    from gatekeeper.generation.events import StreamEvent
    from gatekeeper.llm.client import ChatClient
    from gatekeeper.llm.reply import ChatReply

TextCallback = Callable[[str], object]
_ASYNC_CALLBACK_ERROR = (
    "on_text is async, and a synchronous call cannot await it. Use `await keeper.aask(…)`."
)


class AnswerGenerator:
    """Turns a context into an answer, with the answer model that `settings` configures."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def client(self) -> "ChatClient | None":
        """The answer model's client, or None if no answer model is configured."""
        if resolve_answer_endpoint(self._settings) is None:
            return None
        from gatekeeper.llm.client import create_chat_client

        return create_chat_client(ANSWER_ROLE, self._settings)

    def generate_answer(
        self,
        context: Context,
        *,
        on_text: TextCallback | None = None,
        options: AnswerOptions | None = None,
    ) -> Answer:
        """Answer the context's question from its passages.

        Args:
            context: The prompt and the selected passages.
            on_text: Called with each text delta. The deltas add up to the answer's text.
            options: Overrides the settings for this call. `context` already has the instructions.

        Returns:
            The model's answer; an extractive answer if no model is configured; or a "not found"
            answer, without a model call, if the context has no passages.

        Raises:
            InputError: The answer model's URL or key, or an option, is invalid, or `on_text` is
                async.
            ModelError: The request fails, the server truncates the prompt, or the reply is empty.
        """
        if inspect.iscoroutinefunction(on_text):
            raise InputError(_ASYNC_CALLBACK_ERROR)

        def emit_text(text: str) -> None:
            if on_text and inspect.iscoroutine(result := on_text(text)):
                result.close()
                raise InputError(_ASYNC_CALLBACK_ERROR)

        call = self._prepare_call(context, options)
        if isinstance(call, Answer):
            emit_text(call.text)
            return call
        reply = call.client.complete(call.request, on_text=call.wrap_callback(emit_text))
        return call.build_answer(reply)

    async def agenerate_answer(
        self,
        context: Context,
        *,
        on_text: TextCallback | None = None,
        options: AnswerOptions | None = None,
    ) -> Answer:
        """Async variant of `generate_answer`. Cancelling it closes the connection to the server.

        The calls to `on_text` do not overlap. An async one is awaited, and any other runs on a
        worker thread, since it may block.
        """
        call = await make_async(self._prepare_call)(context, options)
        async with aclosing(_stream_deltas(call)) as items:
            while isinstance(item := await anext(items), str):
                if on_text:
                    is_async = inspect.iscoroutinefunction(on_text)
                    result = on_text(item) if is_async else await make_async(on_text)(item)
                    if inspect.isawaitable(result):
                        await result
        return item

    async def stream_events(
        self, context: Context, options: AnswerOptions | None = None
    ) -> AsyncGenerator["StreamEvent", None]:
        """Yield `context`, then the answer's text deltas and citations, and last the answer.

        Closing the generator closes the connection to the server. It raises the errors of
        `generate_answer`.
        """
        # Imported lazily: only streaming needs them, and defining dataclasses is slow.
        from gatekeeper.generation import events
        from gatekeeper.generation.citation_tracking import CitationTracker

        yield events.ContextEvent(context)
        tracker = CitationTracker(context)
        call = await make_async(self._prepare_call)(context, options)
        # An extracted answer may quote brackets, and lists its own citations.
        has_markers = isinstance(call, _AnswerCall)
        async with aclosing(_stream_deltas(call)) as items:
            while isinstance(item := await anext(items), str):
                yield events.TextEvent(item)
                if has_markers and tracker.add_text(item):
                    for citation in await make_async(tracker.resolve_markers)():
                        yield events.CitationEvent(citation)
        citations = item.citations
        if has_markers:
            citations = await make_async(tracker.resolve_remaining_markers)()
        for citation in citations:
            yield events.CitationEvent(citation)
        yield events.AnswerEvent(item)

    def _prepare_call(
        self, context: Context, options: AnswerOptions | None
    ) -> "_AnswerCall | Answer":
        """Return the call to the answer model, or the answer if it needs no call."""
        settings = apply_answer_options(self._settings, options)
        if not context.passages:
            language = find_answer_language(settings.answer_language or "")
            text = f"{language.not_found_answer if language else NOT_FOUND_ANSWER} {context.reason}"
            return Answer(text.strip(), False, [], context, seconds=dict(context.seconds))
        if self.client is None:
            return build_extracted_answer(context, settings.model)
        request = ChatRequest(
            context.messages,
            settings.answer_tokens,
            sampling=settings.sampling_parameters,
            has_caller_values=settings.answer_tokens != self._settings.answer_tokens
            or settings.sampling_parameters != self._settings.sampling_parameters,
        )
        return _AnswerCall(self.client, request, context)


class _AnswerCall:
    """The request and the timings of one call to the answer model."""

    def __init__(self, client: "ChatClient", request: ChatRequest, context: Context) -> None:
        self.client, self.request, self._context = client, request, context
        self._timings, self._start_time = dict(context.seconds), time.perf_counter()

    def wrap_callback(self, on_text: Callable[[str], None]) -> Callable[[str], None]:
        """Return a callback that records the time to the first token, and calls `on_text`."""

        def forward_text(text: str) -> None:
            self._timings.setdefault("first token", time.perf_counter() - self._start_time)
            on_text(text)

        return forward_text

    async def asend_request(self, on_text: Callable[[str], None]) -> Answer:
        """Send the request, pass each text delta to `on_text`, and return the answer."""
        reply = await self.client.acomplete(self.request, on_text=self.wrap_callback(on_text))
        return await make_async(self.build_answer)(reply)

    def build_answer(self, reply: "ChatReply") -> Answer:
        """Convert `reply` to an answer; raise `ModelError` if it is unusable."""
        host = self.client.host
        timings = self._timings | {"answer": time.perf_counter() - self._start_time}
        if reply.prompt_truncated:
            raise ModelError(
                f"{reply.model} at {host} truncated the prompt to {reply.prompt_tokens} tokens, "
                f"so its answer is invalid. {ANSWER_ROLE.context_overflow_hint}"
            )
        if not reply.text.strip():
            fix = "Raise --answer-tokens" if reply.finish_reason == "length" else "Check --model"
            if reply.finish_reason == "stop" and "stop" in self.request.sampling:
                fix = "Check --stop and --model"
            raise ModelError(
                f"{reply.model} at {host} returned an empty reply ({reply.finish_reason}). {fix}."
            )
        has_answer = not is_not_found_answer(reply.text)
        citations = find_citations(reply.text, self._context)
        return Answer(
            text=reply.text,
            found=has_answer,
            citations=citations,
            context=self._context,
            model=reply.model,
            host=host,
            warnings=_build_warnings(reply, citations, has_answer=has_answer),
            prompt_tokens=reply.prompt_tokens,
            output_tokens=reply.output_tokens,
            seconds=timings,
            finish_reason=reply.finish_reason,
        )


async def _stream_deltas(call: _AnswerCall | Answer) -> AsyncGenerator[str | Answer, None]:
    """Yield each text delta, and then the answer."""
    if isinstance(call, Answer):
        yield call.text
        yield call
        return
    async with aclosing(iterate_callback_values(call.asend_request)) as items:
        async for item in items:
            yield item


def _build_warnings(
    reply: "ChatReply", citations: list[Citation], *, has_answer: bool
) -> list[str]:
    warnings = [
        f"The answer cites [{citation.label}], which was not in the prompt."
        for citation in citations
        if not citation.in_prompt
    ]
    if has_answer and not citations:
        warnings.append("The answer cites nothing, so check it against the evidence.")
    if names := ", ".join(reply.omitted_parameters):
        warnings.append(f"{reply.model} rejects {names}, so the request used the model's default.")
    if reply.finish_reason == "length":
        warnings.append("The answer is cut off. Raise --answer-tokens, or the server's context.")
    elif reply.finish_reason in ("content_filter", "abort", "error"):
        warnings.append(f"The answer is cut off: the server stopped it ({reply.finish_reason}).")
    return warnings
