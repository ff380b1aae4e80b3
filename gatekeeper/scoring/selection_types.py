"""Groups of scored chunks that the retrieval, selection and prompting stages exchange."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from gatekeeper.chunking.region import Region
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.scoring.scorer import ScoredChunk


class Rejection(Enum):
    """Why a scored chunk was not selected."""

    LOW_SCORE = auto()
    NO_FACTS = auto()
    DUPLICATE = auto()
    LOW_RANK = auto()
    COMPUTED = auto()
    OUT_OF_RANGE = auto()
    UNCHANGED = auto()


class SelectionResult(NamedTuple):
    """The chunks selected for the prompt, and why the others were rejected."""

    selected: list[ScoredChunk]
    """Best first."""
    rejections: dict[tuple[str, int], Rejection]
    """By `Chunk.key`. An entry has no effect if a later step added its chunk to `selected`."""


class ScoredRegion(NamedTuple):
    """Selected chunks with their neighbours, and an estimate for each sentence."""

    region: Region
    probabilities: FloatArray
    """For each sentence, the probability that the answer needs it."""
    selected: Mapping[int, tuple[int, ScoredChunk]]
    """The rank and result of each selected chunk, by its index in `Region.members`."""


class BudgetShare(NamedTuple):
    """A claim on a part of the token budget, such as that of one side of a comparison."""

    probabilities: FloatArray
    """For each sentence of all regions, the probability that this part of the answer needs it."""
    weight: float
    """The size of the part, relative to the other shares."""


class ListMatches(NamedTuple):
    """The lines that match a list or count question."""

    chunks: Sequence[ScoredChunk] = ()
    """The matching chunks, with one fact for each matching line."""
    omitted_chunk_count: int = 0
    """The number of further matching chunks, which exceeded the search limit."""
    is_negated: bool = False
    """Whether the question asks what does not match, which keyword search cannot enumerate."""
    omitted_line_count: int = 0
    """The number of further matching lines, which those in `chunks` represent."""


class TemporalEvidence(NamedTuple):
    """What the dates or versions in a question add to its scored chunks."""

    matches: ListMatches = ListMatches()
    """The lines of the time range, or the sections of the releases."""
    is_primary: bool = False
    """Whether `matches` is the answer, as opposed to an addition to a confident best chunk."""
    replaced_keys: Sequence[tuple[str, int]] = ()
    """The chunks that primary `matches` supersede, since their other lines are out of range."""
    rescored_chunks: Sequence[ScoredChunk] = ()
    """Prose that has the question's date in another notation."""
    warnings: Sequence[str] = ()

    @property
    def has_answer(self) -> bool:
        """Whether this evidence probably answers the question."""
        return self.is_primary or any(item.estimate_logit() > 0 for item in self.rescored_chunks)
