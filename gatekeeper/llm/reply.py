"""Parses a chat completion response, streamed or not."""

from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import orjson
from pydantic import AliasChoices, BaseModel, Field

from gatekeeper.llm.reasoning import ReasoningFilter, remove_unopened_reasoning


class TokenLogprob(BaseModel):
    """A token and its log probability."""

    token: str
    logprob: float | None = None


class GeneratedToken(TokenLogprob):
    """An output token, with the most probable tokens at its position."""

    top_logprobs: list[TokenLogprob] | None = None


class _Logprobs(BaseModel):
    content: list[GeneratedToken] | None = None


class _Delta(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None


class _Choice(BaseModel):
    delta: _Delta | None = Field(None, validation_alias=AliasChoices("delta", "message"))
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Event(BaseModel):
    model: str | None = None
    system_fingerprint: str | None = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


@dataclass(frozen=True)
class ChatReply:
    """A finished chat completion.

    Attributes:
        text: The generated text, without the model's reasoning.
        model: The model name that the server reported, or else the requested name.
        finish_reason: Why generation ended, such as `stop` or `length`.
        prompt_tokens: The server's count of input tokens; 0 if it reports no usage.
        output_tokens: The server's count of generated tokens; 0 if it reports no usage.
        tokens: The tokens of `text` with log probabilities, if those were requested and returned.
        has_reasoning: Whether the model generated reasoning before `text`.
        is_from_ollama: Whether the response has Ollama's fingerprint.
        prompt_truncated: Whether the client found that the server silently truncated the prompt.
        masked_secrets: The credentials that the client masked in the request.
        omitted_parameters: The requested sampling parameters that the model does not accept.
    """

    text: str
    model: str
    finish_reason: str
    prompt_tokens: int
    output_tokens: int
    tokens: list[GeneratedToken]
    has_reasoning: bool
    is_from_ollama: bool
    prompt_truncated: bool = False
    masked_secrets: frozenset[str] = field(default=frozenset(), repr=False)
    omitted_parameters: tuple[str, ...] = ()


class InvalidReplyError(Exception):
    """The response is not a valid, complete chat completion.

    The message is a predicate, such as "sent no list of models", that follows the server's name.
    """


class ReplyParser:
    """Incremental parser for the body of one chat completion response.

    Args:
        model: The requested model name, used if the response reports none.
    """

    def __init__(self, model: str) -> None:
        self.event_count = 0
        self._model = model
        self._reasoning_filter = ReasoningFilter()
        self._has_reasoning_field = False
        self._partial_line = b""
        self._non_event_lines: list[bytes] = []
        self._text_deltas: list[str] = []
        self._tokens: list[GeneratedToken] = []
        self._usage = _Usage()
        self._finish_reason = ""
        self._is_ollama = False

    def feed(self, data: bytes) -> str:
        """Parse `data`, the next bytes of the body, and return the text that it adds.

        Raises:
            InvalidReplyError: An event is malformed or reports an error.
        """
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        return "".join(map(self._parse_line, lines))

    def flush(self) -> str:
        """End the body and return the remaining text: all of it if the server does not stream.

        Raises:
            InvalidReplyError: The body is malformed or ended before the reply was finished.
        """
        text = self.feed(b"\n")
        if not self.event_count:
            text = self._parse_event(b"\n".join(self._non_event_lines))
            self._finish_reason = self._finish_reason or "stop"
        if not self._finish_reason:
            raise InvalidReplyError("closed the stream before the reply was finished")
        remainder = self._reasoning_filter.flush_buffer(is_cut_off=self._finish_reason == "length")
        self._text_deltas.append(remainder)
        return text + remainder

    def build_reply(self) -> ChatReply:
        """Return the parsed reply. Call `flush` first."""
        streamed_text = "".join(self._text_deltas)
        text = remove_unopened_reasoning(streamed_text)
        has_reasoning = (
            self._has_reasoning_field
            or self._reasoning_filter.has_reasoning
            or text != streamed_text
        )
        return ChatReply(
            text=text,
            model=self._model,
            finish_reason=self._finish_reason,
            prompt_tokens=self._usage.prompt_tokens or 0,
            output_tokens=self._usage.completion_tokens or 0,
            tokens=_drop_reasoning_tokens(self._tokens, text) if has_reasoning else self._tokens,
            has_reasoning=has_reasoning,
            is_from_ollama=self._is_ollama,
        )

    def _parse_line(self, line: bytes) -> str:
        if not line.startswith(b"data:"):
            self._non_event_lines.append(line)
            return ""
        payload = line.removeprefix(b"data:").strip()
        if payload == b"[DONE]":
            self._finish_reason = self._finish_reason or "stop"
        return "" if payload in (b"", b"[DONE]") else self._parse_event(payload)

    def _parse_event(self, payload: bytes) -> str:
        try:
            event = _Event.model_validate(orjson.loads(payload))
        except ValueError:
            raise InvalidReplyError("sent something that is not a chat completion") from None
        if event.error:
            raise InvalidReplyError(f"failed while replying: {extract_error_message(event.error)}")
        self.event_count += 1
        self._model = event.model or self._model
        self._usage = event.usage or self._usage
        self._is_ollama |= event.system_fingerprint == "fp_ollama"
        if not event.choices:
            return ""
        choice = event.choices[0]
        self._finish_reason = choice.finish_reason or self._finish_reason
        self._tokens += (choice.logprobs and choice.logprobs.content) or []
        delta = choice.delta or _Delta()
        self._has_reasoning_field |= bool(delta.reasoning or delta.reasoning_content)
        text = self._reasoning_filter.filter_delta(delta.content or delta.refusal or "")
        self._text_deltas.append(text)
        return text


def _drop_reasoning_tokens(tokens: list[GeneratedToken], text: str) -> list[GeneratedToken]:
    """Return `tokens` from the last occurrence of `text`, or none if it does not occur."""
    start = "".join(token.token for token in tokens).rfind(text.strip())
    ends = accumulate(len(token.token) for token in tokens)
    return [token for token, end in zip(tokens, ends, strict=True) if 0 <= start < end]


def extract_error_message(body: object) -> str:
    """Return the message in the error response `body`, whose structure varies between servers."""
    if isinstance(body, dict):
        for key in ("error", "message", "detail"):
            if body.get(key):
                return extract_error_message(body[key])
    return str(body or "")
