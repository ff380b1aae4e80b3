"""A chat request, and its conversion to the parameters that a particular server accepts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

from gatekeeper.text.masking import Masker

if TYPE_CHECKING:  # It imports pydantic, which an extracted answer does not need.
    from gatekeeper.llm.reply import ChatReply

_REASONING_MODEL = re.compile(r"(openai/)?(o\d|gpt-([5-9]|\d\d(?!-turbo))(?!.*chat))")
_MIN_REASONING_TOKENS = 2048
_TOKEN_LIMIT_PARAMETERS = ("max_tokens", "max_completion_tokens")
# Ollama reads the first parameter; vLLM and llama-server pass the second to the chat template.
_REASONING_OFF_PARAMETERS = {
    "reasoning_effort": "none",
    "chat_template_kwargs": {"enable_thinking": False},
}
_OPTIONAL_PARAMETERS = (
    *_TOKEN_LIMIT_PARAMETERS,
    *_REASONING_OFF_PARAMETERS,
    "temperature",
    "logprobs",
    "stream_options",
)
_NON_REASONING_PARAMETERS = (
    "temperature", "top_p", "presence_penalty", "frequency_penalty", "max_tokens", "logprobs",
)  # fmt: skip
_ROLE_REJECTION = re.compile(
    r"\bsystem\W+(role|message|prompt|instruction)|\broles?\b.*\b(system|alternat|user)"
    r"|\balternat(e|ing)\b|only user and|developer instruction",
    re.IGNORECASE,
)
# OpenAI and vLLM allow 20, and some versions of Azure 5.
_TOP_LOGPROB_COUNTS = (20, 5, 2)


@dataclass(frozen=True)
class ChatRequest:
    """A chat completion request that is independent of the server and the model.

    Attributes:
        messages: The prompt, as Chat Completions messages.
        max_tokens: The maximum number of tokens to generate.
        schema: A JSON schema that the reply must follow.
        logprobs: Whether to request the log probabilities of the output tokens.
        needs_text: Whether to resend the request if reasoning uses all of `max_tokens`.
        quoted_texts: User texts that occur verbatim in `messages`. Each is also masked on its
            own, because the text around it can prevent a credential's detection.
        sampling: Further API parameters, such as `seed`. `temperature` defaults to 0.
        has_caller_values: Whether `max_tokens` or `sampling` apply to this request alone. The
            server may reject just their values, so a rejection does not affect other requests.
    """

    messages: Sequence[Mapping[str, Any]]
    max_tokens: int
    schema: Mapping[str, Any] | None = None
    logprobs: bool = False
    needs_text: bool = True
    quoted_texts: Sequence[str] = ()
    sampling: Mapping[str, Any] = field(default_factory=dict)
    has_caller_values: bool = False


def mask_request(request: ChatRequest, masker: Masker) -> ChatRequest:
    """Return a copy of `request` without credentials, which `masker` records."""
    messages = request.messages
    for text in request.quoted_texts:
        masked_text = masker.mask_text(text)
        messages = [
            {**message, "content": message["content"].replace(text, masked_text)}
            for message in messages
        ]
    return replace(request, messages=masker.mask_messages(messages), quoted_texts=())


@dataclass
class ServerProfile:
    """What a client has learned about its server and model. All its requests share one.

    Attributes:
        unsupported_parameters: The optional parameters that the server rejects.
        top_logprob_count: The highest `top_logprobs` that the server has not rejected.
        requires_alternation: Whether the chat template accepts only alternating user and
            assistant messages.
        disables_reasoning: Whether requests ask the model not to reason.
        reserves_reasoning_tokens: Whether the model reasons regardless.
    """

    unsupported_parameters: set[str] = field(default_factory=set)
    top_logprob_count: int = _TOP_LOGPROB_COUNTS[0]
    requires_alternation: bool = False
    disables_reasoning: bool = False
    reserves_reasoning_tokens: bool = False


class ParameterBuilder:
    """Builds the API parameters for each attempt of one request, and adapts them to the server.

    Each `adapt_*` method returns whether the next attempt will differ from the last one.

    Args:
        request: The request to send.
        model: The model name.
        profile: The server's known restrictions, which the `adapt_*` methods add to.
    """

    def __init__(self, request: ChatRequest, model: str, profile: ServerProfile) -> None:
        self._request = request
        self._model = model
        self._profile = profile
        # Concurrent requests update `profile`, so each attempt keeps the version that it used.
        self._sent_profile = profile
        self._sent_parameters: dict[str, Any] = {}
        self._rejected_parameters = (
            set() if request.has_caller_values else profile.unsupported_parameters
        )
        self._has_token_limit = True
        self._reserves_reasoning_tokens = False

    def build_parameters(self) -> dict[str, Any]:
        """Return the JSON body of the next attempt."""
        request = self._request
        profile = self._sent_profile = replace(self._profile)
        omitted = profile.unsupported_parameters | self._rejected_parameters
        if not self._has_token_limit:
            omitted.update(_TOKEN_LIMIT_PARAMETERS)
        self._reserves_reasoning_tokens |= profile.reserves_reasoning_tokens and request.needs_text
        # Reasoning tokens count toward the limit.
        max_tokens = request.max_tokens + _MIN_REASONING_TOKENS * self._reserves_reasoning_tokens
        if _REASONING_MODEL.match(self._model):
            omitted.update(_NON_REASONING_PARAMETERS)
            max_tokens = max(max_tokens, _MIN_REASONING_TOKENS)
        messages = request.messages
        parameters: dict[str, Any] = {
            "model": self._model,
            "messages": _alternate_roles(messages) if profile.requires_alternation else messages,
            "stream": True,
            "stream_options": {"include_usage": True},
            "temperature": 0,
            # Ollama reads only `max_tokens`; reasoning models accept only `max_completion_tokens`.
            "max_tokens": max_tokens,
            "max_completion_tokens": max_tokens,
            **request.sampling,
        }
        if request.schema:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            parameters["response_format"] = {"type": "json_schema", "json_schema": schema}
        if request.logprobs and "logprobs" not in omitted:
            parameters |= {"logprobs": True, "top_logprobs": profile.top_logprob_count}
        if profile.disables_reasoning:
            parameters |= _REASONING_OFF_PARAMETERS
        self._sent_parameters = {
            name: value for name, value in parameters.items() if name not in omitted
        }
        return self._sent_parameters

    @property
    def omitted_sampling_names(self) -> tuple[str, ...]:
        """The parameters in the request's `sampling` that the last attempt did not send."""
        return tuple(name for name in self._request.sampling if name not in self._sent_parameters)

    def adapt_to_overflow(self) -> bool:
        """Omit the output token limit from later attempts."""
        had_token_limit, self._has_token_limit = self._has_token_limit, False
        return had_token_limit

    def adapt_to_role_error(self, message: str) -> bool:
        """Alternate the roles if the error `message` says that the chat template rejects them."""
        if self._sent_profile.requires_alternation or not _ROLE_REJECTION.search(message):
            return False
        roles = [chat_message["role"] for chat_message in self._request.messages]
        if roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]:
            return False
        self._profile.requires_alternation = True
        return True

    def adapt_to_rejection(self, message: str) -> bool:
        """Lower or omit the optional parameter that the server's rejection `message` names."""
        # The rejected name comes first: "'max_tokens' is not supported. Use 'max_completion_…'".
        sampling_names = [name for name in self._request.sampling if name in self._sent_parameters]
        pattern = "|".join([*_OPTIONAL_PARAMETERS, *sampling_names])
        names = re.findall(rf"(?<![a-z])(?:{pattern})(?![a-z])", message)[:1]
        if not names and re.search("think|reasoning", message, re.IGNORECASE):
            names = list(_REASONING_OFF_PARAMETERS)
        if not (names := [name for name in names if name in self._sent_parameters]):
            return False
        sent_count = self._sent_profile.top_logprob_count
        lower_counts = [count for count in _TOP_LOGPROB_COUNTS if count < sent_count]
        if names == ["logprobs"] and lower_counts:
            self._profile.top_logprob_count = min(self._profile.top_logprob_count, lower_counts[0])
        else:
            self._rejected_parameters.update(names)
        return True

    def adapt_to_reply(self, reply: "ChatReply") -> bool:
        """If reasoning left no tokens for `reply.text`, disable it, or else raise the limit."""
        was_disabled = self._sent_profile.disables_reasoning
        self._profile.reserves_reasoning_tokens |= was_disabled and reply.has_reasoning
        if reply.text or reply.finish_reason != "length" or not self._request.needs_text:
            return False
        if not was_disabled:
            self._profile.disables_reasoning = True
            return True
        had_reserve, self._reserves_reasoning_tokens = self._reserves_reasoning_tokens, True
        return not had_reserve


def _alternate_roles(messages: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    """Give every non-assistant message the user role, and join consecutive messages of a role."""
    groups = groupby(
        messages, key=lambda message: "assistant" if message["role"] == "assistant" else "user"
    )
    return [
        {"role": role, "content": "\n\n".join(message["content"] for message in group)}
        for role, group in groups
    ]
