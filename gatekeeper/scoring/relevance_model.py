"""The interface between the embedded scorer and the model that it runs."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.inference.encoders import CrossEncoderOutput
from gatekeeper.scoring.scorer import Paraphrase


class ModelScore(NamedTuple):
    """A model's result for one chunk."""

    model: str
    logit: float
    """Rescaled to the English cross-encoder's scale."""
    output: CrossEncoderOutput
    masked_secrets: frozenset[str] = frozenset()
    """The credentials that were masked in the model's input."""


class RelevanceModel(Protocol):
    """Each method returns one `ModelScore` for each item, or raises `ModelError`."""

    reads_all: bool
    """Whether it gets all candidates in one call, instead of the likely ones in rounds."""

    def score_chunks(
        self, question: str, chunks: Sequence[Chunk], queries: Sequence[str] | None = None
    ) -> list[ModelScore]:
        """Score each of `chunks` for `question`, or for its item of `queries` if given."""

    def score_sentences(self, question: str, paraphrases: Sequence[Paraphrase]) -> list[ModelScore]:
        """Score the sentence of each of `paraphrases`, with its lead, for `question`."""
