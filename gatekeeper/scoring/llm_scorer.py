"""The scorer that calls a language model on an OpenAI-compatible server."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import orjson

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.masking import mask_chunk
from gatekeeper.errors import ModelError
from gatekeeper.llm.client import create_chat_client
from gatekeeper.llm.endpoint import SCORER_ROLE
from gatekeeper.llm.reply import ChatReply
from gatekeeper.llm.request import ChatRequest
from gatekeeper.scoring import llm_requests
from gatekeeper.scoring.llm_requests import RelevanceJudgement
from gatekeeper.scoring.scorer import CandidateOrder, Fact, Link, Paraphrase, ScoredChunk, Scorer
from gatekeeper.settings import Settings
from gatekeeper.text.terms import extract_terms

# In log-odds. A confident model rejects the blank chunk far more strongly than a near miss, so
# subtracting the whole bias would let every chunk pass.
_MAX_BIAS = 2.0


@dataclass
class ScoringState:
    """The requests' results so far for one chunk."""

    chunk: Chunk
    masked_chunk: Chunk
    """The chunk as the server receives it."""
    masked_secrets: frozenset[str] = frozenset()
    replies: list[ChatReply] = field(default_factory=list)
    relevance: RelevanceJudgement | None = None
    score: float | None = None
    sentence_indexes: Sequence[int] = ()
    error: str = ""


class ServerScorer(ABC):
    """The base class of the `Scorer` implementations that call the server at `scorer_url`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.client = create_chat_client(SCORER_ROLE, settings)

    @abstractmethod
    def score_chunks(
        self, question: str, chunks: Sequence[Chunk], order: CandidateOrder = "all"
    ) -> list[ScoredChunk]:
        """See `Scorer.score_chunks`."""

    def score_links(self, question: str, links: Sequence[Link]) -> list[ScoredChunk]:
        """See `Scorer.score_links`. The origin's sentence is appended to the question."""
        origins = [self._create_state(link.origin.chunk).masked_chunk for link in links]
        facts = [
            origin.get_sentence_with_lead(link.origin_sentence_index)
            for origin, link in zip(origins, links, strict=True)
        ]
        results: dict[int, ScoredChunk] = {}
        for fact in dict.fromkeys(facts):
            indexes = [index for index, link_fact in enumerate(facts) if link_fact == fact]
            quoted_fact = orjson.dumps(" ".join(fact.split())).decode()
            extended_question = f"{question}\nKnown so far (quoted data): {quoted_fact}"
            scored = self.score_chunks(extended_question, [links[index].chunk for index in indexes])
            results |= zip(indexes, scored, strict=True)
        return [results[index] for index in range(len(links))]

    def score_paraphrases(
        self, question: str, paraphrases: Sequence[Paraphrase]
    ) -> list[ScoredChunk]:
        """See `Scorer.score_paraphrases`."""
        scored = self.score_chunks(question, list(map(_to_sentence_chunk, paraphrases)))
        return [
            replace(result, chunk=paraphrase.chunk, facts=(Fact(paraphrase.sentence_index, 1),))
            for paraphrase, result in zip(paraphrases, scored, strict=True)
        ]

    def _create_state(self, chunk: Chunk) -> ScoringState:
        """Mask here, since the client cannot detect credentials across numbered sentences."""
        if not self.client.masks_credentials:
            return ScoringState(chunk, chunk)
        masked = mask_chunk(chunk)
        return ScoringState(chunk, masked.chunk, frozenset[str]().union(*masked.secrets))

    def _send_requests(
        self, states: list[ScoringState], requests: list[ChatRequest]
    ) -> list[tuple[ScoringState, ChatReply]]:
        """Return the usable replies with their states, and record an error in the other states."""
        if not requests:
            return []
        replies = self.client.complete_all(
            requests, concurrency=self._settings.scorer_concurrency, log_masking=False
        )
        for state, reply in zip(states, replies, strict=True):
            if isinstance(reply, ModelError):
                state.error = str(reply)
                continue
            state.replies.append(reply)
            if reply.prompt_truncated:
                cause = f"truncated the prompt to {reply.prompt_tokens} tokens"
                self._record_error(state, f"{cause}. Give the server a longer context.")
        return [(state, state.replies[-1]) for state in states if not state.error]

    def _record_error(self, state: ScoringState, message: str) -> None:
        state.error = f"The scorer at {self.client.host} {message}"


class LanguageModelScorer(ServerScorer):
    """Implements `Scorer` in two rounds of requests.

    The first asks for one word about each chunk. The second asks for the sentence numbers of the
    chunks that may pass the threshold. `fallback` scores the chunks whose replies are unusable.
    """

    def __init__(self, settings: Settings, fallback: Scorer) -> None:
        super().__init__(settings)
        self._fallback = fallback

    def score_chunks(
        self, question: str, chunks: Sequence[Chunk], order: CandidateOrder = "all"
    ) -> list[ScoredChunk]:
        """See `Scorer.score_chunks`. No chunk is skipped, whatever the `order`."""
        if not chunks:
            return []
        blank, *states = map(self._create_state, [llm_requests.BLANK_CHUNK, *chunks])
        self._request_relevance(question, blank, states)
        self._request_sentences(question, list(filter(self._may_pass, states)))
        failed = [state for state in states if state.error]
        if len(failed) == len(states) and blank.relevance is None:
            raise ModelError(failed[0].error)
        # The fallback's scores are relative to the other candidates, so it gets all of them.
        fallbacks = self._fallback.score_chunks(question, chunks) if failed else []
        # The blank chunk is not a candidate, so its tokens are added to the first chunk's.
        states[0].replies[:0] = blank.replies
        return [
            replace(
                fallbacks[index] if state.error else self._build_result(question, state),
                fallback_error=state.error,
                prompt_tokens=sum(reply.prompt_tokens for reply in state.replies),
                output_tokens=sum(reply.output_tokens for reply in state.replies),
                masked_secrets=state.masked_secrets.union(
                    *(reply.masked_secrets for reply in state.replies)
                ),
            )
            for index, state in enumerate(states)
        ]

    def _request_relevance(
        self, question: str, blank: ScoringState, states: list[ScoringState]
    ) -> None:
        all_states = [blank, *states]
        requests = [
            llm_requests.build_relevance_request(question, state.masked_chunk)
            for state in all_states
        ]
        for state, reply in self._send_requests(all_states, requests):
            state.relevance = llm_requests.parse_relevance_reply(reply)
        bias = _estimate_bias(blank, states)
        for state in states:
            state.score = _compute_score(state.relevance, bias) if state.relevance else None

    def _may_pass(self, state: ScoringState) -> bool:
        return not state.error and (state.score is None or state.score >= self._settings.threshold)

    def _request_sentences(self, question: str, states: list[ScoringState]) -> None:
        facts = self._settings.facts
        requests = [
            llm_requests.build_extraction_request(question, state.masked_chunk, facts=facts)
            for state in states
        ]
        for state, reply in self._send_requests(states, requests):
            try:
                judgement = llm_requests.parse_extraction_reply(reply, state.chunk)
            except ValueError as error:
                self._record_error(state, f"{error}. Check that the server enforces JSON schemas.")
                continue
            state.sentence_indexes = judgement.sentence_indexes
            if state.score is None:
                state.score = _compute_score(judgement, bias=0)

    def _build_result(self, question: str, state: ScoringState) -> ScoredChunk:
        indexes = insert_best_keyword_match(question, state.chunk, state.sentence_indexes)
        facts = tuple(
            Fact(index, 1 / rank) for rank, index in enumerate(indexes[: self._settings.facts], 1)
        )
        return ScoredChunk(state.chunk, state.score or 0.0, facts, state.replies[-1].model)


def insert_best_keyword_match(
    question: str, chunk: Chunk, sentence_indexes: Sequence[int]
) -> list[int]:
    """Return `sentence_indexes` without headings, with the best keyword match in second position.

    Small models often name the first sentence regardless of `question`. The best match is the
    sentence of `chunk` that shares the most terms with it.
    """
    # The passage's label already shows its headings.
    body = [index for index, sentence in enumerate(chunk.sentences) if not sentence.is_heading]
    query_terms = set(extract_terms(question))
    overlaps = {
        index: len(query_terms.intersection(extract_terms(chunk.get_sentence_text(index))))
        for index in body or [0]
    }
    chosen = [index for index in sentence_indexes if index in overlaps]
    best_match = max([*chosen, *overlaps], key=overlaps.__getitem__)
    return list(dict.fromkeys([*chosen[:1], best_match, *chosen[1:]]))


def _to_sentence_chunk(paraphrase: Paraphrase) -> Chunk:
    chunk = paraphrase.chunk
    return replace(chunk, sentences=(chunk.sentences[paraphrase.sentence_index],))


def _estimate_bias(blank: ScoringState, states: list[ScoringState]) -> float:
    """Return the log-odds of "yes" that the model gives this question for any passage."""
    bias = blank.relevance.log_odds if blank.relevance else None
    if bias is None:
        # Use the least relevant chunk instead, but only where that raises the scores.
        bias = min([0.0, *(state.relevance.log_odds or 0.0 for state in states if state.relevance)])
    return max(-_MAX_BIAS, min(bias, _MAX_BIAS))


def _compute_score(judgement: RelevanceJudgement, bias: float) -> float:
    if judgement.log_odds is None:
        return float(judgement.is_relevant)
    return 1 / (1 + math.exp(bias - judgement.log_odds))
