"""The scorer whose language model writes a score and facts as one JSON object for each chunk."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel, Field
from pydantic_core import from_json

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.errors import ModelError
from gatekeeper.llm.reply import ChatReply
from gatekeeper.llm.request import ChatRequest
from gatekeeper.scoring.fact_support import find_supporting_sentences
from gatekeeper.scoring.llm_requests import format_passage
from gatekeeper.scoring.llm_scorer import ScoringState, ServerScorer
from gatekeeper.scoring.scorer import CandidateOrder, Fact, ScoredChunk

# It precedes the chunk, so that a server's prefix cache processes it once.
_INSTRUCTION = (
    'Rate a passage for a question. Reply with one JSON object. "score" is a number from 0 (the '
    'passage does not help) to 1 (it answers the question). "facts" lists the {facts} facts of '
    "the passage that are most relevant to the question, best first, or fewer if it has fewer. "
    "Each fact is one sentence or line, copied from the passage.\n\n"
)
# A server does not show the schema to the model.
_FINAL_INSTRUCTION = 'Reply as {"score":<0 to 1>,"facts":["<sentence>","<sentence>"]}'
_JSON_OVERHEAD_TOKENS = 32
_FACT_TOKENS = 64
_SCORE_SCHEMA = {"type": "number", "minimum": 0, "maximum": 1}
# Without a minimum length, a small model writes empty facts.
_FACT_SCHEMA = {"type": "string", "minLength": 3}


class _Rating(BaseModel, strict=True):
    score: float = Field(ge=0, le=1)
    facts: list[str]


class JsonScorer(ServerScorer):
    """Implements `Scorer` with one request for each chunk. It has no fallback scorer.

    A written fact becomes the sentence that supports it, or is dropped and counted.
    """

    def score_chunks(
        self, question: str, chunks: Sequence[Chunk], order: CandidateOrder = "all"
    ) -> list[ScoredChunk]:
        """See `Scorer.score_chunks`. A chunk whose reply is unusable gets the score 0.

        Raises:
            ModelError: A request fails, or no reply is usable.
        """
        states = list(map(self._create_state, chunks))
        requests = [
            _build_request(question, state.masked_chunk, self._settings.facts) for state in states
        ]
        self._send_requests(states, requests)
        if errors := [state.error for state in states if state.error]:
            raise ModelError(errors[0])
        results = list(map(self._build_result, states))
        if results and all(result.reply_error for result in results):
            raise ModelError(results[0].reply_error)
        return results

    def _build_result(self, state: ScoringState) -> ScoredChunk:
        [reply] = state.replies
        result = ScoredChunk(
            state.chunk,
            0.0,
            (),
            reply.model,
            prompt_tokens=reply.prompt_tokens,
            output_tokens=reply.output_tokens,
            masked_secrets=state.masked_secrets.union(reply.masked_secrets),
        )
        try:
            rating = _parse_reply(reply)
        except ValueError:
            cause = "was truncated" if reply.finish_reason == "length" else "violated the schema"
            return replace(
                result,
                reply_error=f"The scorer at {self.client.host} sent a reply that {cause}. "
                "Check that the server enforces JSON schemas.",
            )
        max_facts = self._settings.facts
        supports = [
            find_supporting_sentences(fact, state.masked_chunk)
            for fact in list(filter(str.strip, rating.facts))[:max_facts]
        ]
        indexes = list(dict.fromkeys(index for support in supports for index in support))
        return replace(
            result,
            score=rating.score,
            facts=tuple(Fact(index, 1 / rank) for rank, index in enumerate(indexes[:max_facts], 1)),
            written_fact_count=len(supports),
            unsupported_fact_count=supports.count([]),
        )


def _build_request(question: str, chunk: Chunk, max_facts: int) -> ChatRequest:
    facts = {"type": "array", "items": _FACT_SCHEMA, "minItems": 1, "maxItems": max_facts}
    schema = {
        "type": "object",
        "properties": {"score": _SCORE_SCHEMA, "facts": facts},
        "required": ["score", "facts"],
        "additionalProperties": False,
    }
    passage = format_passage(question, chunk, is_numbered=False)
    content = _INSTRUCTION.format(facts=max_facts) + passage + _FINAL_INSTRUCTION
    max_tokens = _JSON_OVERHEAD_TOKENS + _FACT_TOKENS * max_facts
    return ChatRequest(
        [{"role": "user", "content": content}], max_tokens, schema, quoted_texts=(question,)
    )


def _parse_reply(reply: ChatReply) -> _Rating:
    """Parse `reply`. If it reached the token limit, keep its score and its complete facts.

    Raises:
        ValueError: The reply is not a JSON object with a valid score and a list of facts.
    """
    is_truncated = reply.finish_reason == "length"
    return _Rating.model_validate(from_json(reply.text, allow_partial=is_truncated))
