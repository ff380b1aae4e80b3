"""The scorer interface, with its inputs and results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.scoring.calibration import score_to_probability, to_log_odds

_MIN_SENTENCE_WEIGHT = 0.02
_MIN_SCORE = 1e-5  # Keeps the log-odds of the scores 0 and 1 finite.


class Fact(NamedTuple):
    """A reference to one sentence of a chunk, so its text is always verbatim."""

    sentence_index: int
    """Index into `Chunk.sentences`."""
    weight: float
    """The probability that this sentence is the evidence, given that the chunk contains any."""
    is_list_match: bool = False
    """Whether it is one of many matching lines, which are shown without the lines around."""


@dataclass(frozen=True)
class ScoredChunk:
    """A chunk with its relevance score and its facts."""

    chunk: Chunk
    score: float
    """From 0 to 1, on the scale of the `threshold` setting."""
    facts: tuple[Fact, ...]
    """Ordered by descending weight."""
    judge: str
    """The name of the model or method that gave the score."""
    fallback_error: str = ""
    """The language model's error, if the embedded scorer was used as its fallback."""
    prompt_tokens: int = 0
    """Tokens that a model server read for this chunk."""
    output_tokens: int = 0
    """Tokens that a model server generated for this chunk."""
    logit: float | None = None
    """The cross-encoder's logit. Unlike `score`, it does not depend on the other candidates."""
    via: str = ""
    """The entity, or "paraphrase", through which an expansion search found the chunk."""
    masked_secrets: frozenset[str] = frozenset()
    """The credentials that were masked in this chunk's requests to a model server."""
    sentence_weights: tuple[float, ...] = ()
    """`Fact.weight` for every sentence, if the scorer estimates it for more than the facts."""
    relative_score: float | None = None
    """The score before it was discounted for low confidence, if it was."""
    is_exact: bool = False
    """Whether a timestamp or version selected `facts`, so the other sentences are not evidence."""
    written_fact_count: int = 0
    """The number of facts that a language model wrote for this chunk."""
    unsupported_fact_count: int = 0
    """How many of those were dropped, because the chunk does not support them."""
    reply_error: str = ""
    """Why the language model's reply was unusable, if no other scorer replaced it."""
    is_read: bool = True
    """Whether a model read the chunk. If not, `score` is an estimate or a fixed value."""

    def get_sentence_weights(self) -> FloatArray:
        """Return how the chunk's probability is distributed over its sentences."""
        if self.sentence_weights:
            return np.array(self.sentence_weights, np.float32)
        weights = np.full(len(self.chunk.sentences), _MIN_SENTENCE_WEIGHT, np.float32)
        for fact in self.facts:
            weights[fact.sentence_index] += fact.weight
        weights /= weights.sum()
        return weights

    def estimate_logit(self) -> float:
        """Return `logit`, or the log-odds of `score` if a language model scored the chunk."""
        if self.logit is not None:
            return self.logit
        return to_log_odds(min(max(self.score, _MIN_SCORE), 1 - _MIN_SCORE))

    @property
    def probability(self) -> float:
        """The probability that the chunk contains evidence, given that the documents do."""
        return score_to_probability(self.relative_score or self.score)


@dataclass(frozen=True)
class Link:
    """A second-hop candidate: a chunk that mentions an entity from another chunk's fact."""

    chunk: Chunk
    entity: str
    origin: ScoredChunk
    origin_sentence_index: int
    """The sentence of `origin` that contains `entity`."""
    subquery: str
    """The entity, followed by the words of the question that the origin's sentence lacks."""
    features: dict[str, float]


@dataclass(frozen=True)
class Paraphrase:
    """A sentence whose embedding is similar to the question's, even if its chunk's is not."""

    chunk: Chunk
    sentence_index: int
    similarity: float
    """Ten times the cosine on a default embedder's scale, which is about that of a logit."""


CandidateOrder = Literal["ranked", "any", "all"]
"""How the candidates are ordered, and so which of them a scorer may skip.

"ranked": they are in search order. "any": their order is unknown. With either, the scorer may skip
those with a low prior probability. "all": whatever their order, it must run its model on each.
"""


class Scorer(Protocol):
    """Each method returns one `ScoredChunk` for each item, in the order of the items.

    All of them raise `ModelError` if the model cannot be loaded or reached.
    """

    def score_chunks(
        self, question: str, chunks: Sequence[Chunk], order: CandidateOrder = "all"
    ) -> list[ScoredChunk]:
        """Score `chunks` for `question`. One that `order` lets it skip gets its prior."""

    def score_links(self, question: str, links: Sequence[Link]) -> list[ScoredChunk]:
        """Score the chunk of each of `links` for `question`, given the fact that led to it."""

    def score_paraphrases(
        self, question: str, paraphrases: Sequence[Paraphrase]
    ) -> list[ScoredChunk]:
        """Score the sentence of each of `paraphrases` for `question`, without its chunk."""
