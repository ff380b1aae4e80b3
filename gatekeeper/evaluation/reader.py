"""Call the answer model (the reader), and detect prompts that exceed its context window."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from gatekeeper.errors import ModelError
from gatekeeper.evaluation.digests import compute_digest
from gatekeeper.evaluation.methods import MethodContext
from gatekeeper.evaluation.records import FIRST_TOKEN_STAGE
from gatekeeper.llm.client import ChatClient
from gatekeeper.llm.endpoint import ANSWER_ROLE
from gatekeeper.llm.request import ChatRequest
from gatekeeper.llm.truncation import build_truncation_probe


@dataclass(frozen=True)
class ReaderResult:
    """An answer with the server's token counts, or the reason why the prompt was skipped."""

    text: str = ""
    skip_reason: str = ""
    prompt_tokens: int = 0
    output_tokens: int = 0
    seconds: dict[str, float] = field(default_factory=dict)


class Reader:
    """Generates answers, and discards any answer to a truncated prompt.

    Args:
        client: The answer model's client.
        max_tokens: The output token limit.
        context_window: The model's context window in tokens, if known.
        may_truncate: Whether the server might truncate a long prompt instead of rejecting it.
        sampling: The sampling parameters of each answer.
    """

    def __init__(
        self,
        client: ChatClient,
        *,
        max_tokens: int,
        context_window: int | None,
        may_truncate: bool,
        sampling: Mapping[str, Any] | None = None,
    ) -> None:
        self._client = client
        self._max_tokens = max_tokens
        self._sampling = sampling or {}
        self._context_window = context_window
        self._may_truncate = may_truncate
        self._results_by_prompt: dict[str, ReaderResult] = {}
        self._skipped_by_evidence: dict[str, ReaderResult] = {}
        # The longest prompts known to be untruncated, by the local and the server's token count.
        self._max_verified_local_tokens = 0
        self._max_verified_server_tokens = 0

    def generate_answer(self, context: MethodContext) -> ReaderResult:
        """Return the answer to `context.messages`, or a `skip_reason` if the prompt is too long.

        Raises:
            ModelError: The request fails for a reason other than the prompt's length.
        """
        if self._context_window and context.prompt_tokens >= self._context_window:
            return ReaderResult(
                skip_reason=f"the prompt exceeds the window of {self._context_window:,} tokens"
            )
        if skipped_result := self._skipped_by_evidence.get(context.text):
            return skipped_result
        # Resending a prompt would cost money, and the server's cache would understate its latency.
        key = compute_digest(context.messages)
        if key not in self._results_by_prompt:
            self._results_by_prompt[key] = self._request_answer(context)
        result = self._results_by_prompt[key]
        if result.skip_reason:
            self._skipped_by_evidence[context.text] = result
        return result

    def _request_answer(self, context: MethodContext) -> ReaderResult:
        seconds: dict[str, float] = {}
        start = perf_counter()

        def record_first_token(_: str) -> None:
            seconds.setdefault(FIRST_TOKEN_STAGE, perf_counter() - start)

        try:
            request = ChatRequest(context.messages, self._max_tokens, sampling=self._sampling)
            reply = self._client.complete(request, on_text=record_first_token)
            seconds["answer"] = perf_counter() - start
            is_truncated = reply.prompt_truncated or self._detect_truncation(
                context, reply.prompt_tokens
            )
        except ModelError as error:
            if not str(error).endswith(ANSWER_ROLE.context_overflow_hint):
                raise
            return ReaderResult(
                skip_reason="the server refused the prompt as longer than its window"
            )
        if is_truncated:
            return ReaderResult(
                skip_reason=f"the server cut the prompt to {reply.prompt_tokens:,} tokens"
            )
        return ReaderResult(reply.text, "", reply.prompt_tokens, reply.output_tokens, seconds)

    def _detect_truncation(self, context: MethodContext, server_tokens: int) -> bool:
        """Resend the prompt with padding: it was truncated if the server's count does not grow.

        `server_tokens` alone cannot show truncation, because the server's tokenizer and context
        window are unknown. The probe is cheap: it shares the prompt's prefix, and it is sent only
        for the longest prompts so far.
        """
        if not self._may_truncate or not server_tokens:
            return False
        if (
            context.prompt_tokens <= self._max_verified_local_tokens
            and server_tokens < self._max_verified_server_tokens
        ):
            return False
        probe = build_truncation_probe(ChatRequest(context.messages, self._max_tokens))
        probe_tokens = self._client.complete(probe).prompt_tokens
        if probe_tokens <= server_tokens:
            return True
        self._max_verified_local_tokens = max(
            self._max_verified_local_tokens, context.prompt_tokens
        )
        self._max_verified_server_tokens = max(self._max_verified_server_tokens, probe_tokens)
        return False
