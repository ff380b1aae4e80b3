"""Compute a segment's priority, and map the priority to a compression level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gatekeeper.compression.json_pruning import RetentionCriteria
from gatekeeper.compression.profiles import is_reasoning_step
from gatekeeper.compression.records import mentions_error
from gatekeeper.compression.result import CLEANED, DIGESTED, DROPPED, TRIMMED, UNCHANGED
from gatekeeper.compression.segments import Segment
from gatekeeper.settings import Settings
from gatekeeper.text.terms import extract_terms

_MAX_FACTS_PER_TOKEN = 0.2
"""The density of a text that consists only of facts."""
_MIN_DENSITY_TOKENS = 20
_MAX_SHORT_EXAMPLE_TOKENS = 60


class PriorityFeatures(NamedTuple):
    """The inputs to a segment's priority, each from 0 to 1. Reports show the field names."""

    similarity: float
    density: float
    recency: float
    type: float
    """The prior importance of the message type, such as a user turn or a tool result."""

    def compute_priority(self, settings: Settings) -> float:
        """Return the sum of the features, weighted by the `*_weight` fields of `settings`."""
        return (
            settings.similarity_weight * self.similarity
            + settings.density_weight * self.density
            + settings.recency_weight * self.recency
            + settings.type_weight * self.type
        )

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:.2f}" for name, value in self._asdict().items())


@dataclass(frozen=True)
class Decision:
    """The compression level of one segment, with its reason and the inputs to rendering."""

    level: int
    reason: str
    priority: float = 1.0
    max_level: int = DROPPED
    """The highest level allowed, even to meet a budget."""
    is_pinned: bool = False
    """To meet a budget, all unpinned segments are compressed first."""
    sentence_weights: Mapping[int, float] = field(default_factory=dict)
    """For prose, the probability that a sentence is the evidence, by index."""
    retention: RetentionCriteria = field(
        default_factory=lambda: RetentionCriteria(frozenset[str]().__contains__)
    )
    """For structured data, which records to keep."""


Plan = dict[Segment, Decision]


def compute_fact_density(segment: Segment, known_terms: frozenset[str] = frozenset()) -> float:
    """Return the fact density of `segment` from 0 to 1, ignoring facts made of `known_terms`."""
    facts = [
        fact
        for fact in segment.facts
        if not (known_terms and known_terms.issuperset(extract_terms(fact)))
    ]
    return min(1.0, len(facts) / max(segment.tokens, _MIN_DENSITY_TOKENS) / _MAX_FACTS_PER_TOKEN)


def decide_level(
    segment: Segment, features: PriorityFeatures, profile: str, settings: Settings
) -> Decision:
    """Choose the compression level of a segment from its priority.

    Args:
        segment: The segment to decide on.
        features: The inputs to its priority.
        profile: The prompt's profile, which can cap the level.
        settings: Provides the feature weights and the priority threshold of each level.
    """
    priority = features.compute_priority(settings)
    thresholds = settings.keep_priority, settings.trim_priority, settings.digest_priority
    level = next(
        (level for level, threshold in enumerate(thresholds, CLEANED) if priority >= threshold),
        DROPPED,
    )
    max_level, cap_reason = _get_max_level(segment, profile)
    if level > max_level:
        return Decision(max_level, cap_reason, priority, max_level)
    if level > DIGESTED and segment.is_structured:
        return Decision(DIGESTED, "data shrinks by the record", priority, max_level)
    return Decision(level, str(features), priority, max_level)


def find_uncertain_segments(
    plan: Plan, segments: Sequence[Segment], settings: Settings
) -> list[Segment]:
    """Return the prose and code `segments` that the scorer should rescore, highest priority first.

    Their priority in `plan` is between `settings.doubt_from` and `settings.doubt_to`.
    """
    low, high = settings.doubt_from, settings.doubt_to
    uncertain_segments = [
        segment
        for segment in segments
        if not segment.is_structured and low <= plan[segment].priority <= high
    ]
    return sorted(uncertain_segments, key=lambda segment: -plan[segment].priority)


def _get_max_level(segment: Segment, profile: str) -> tuple[int, str]:
    """Return the highest level allowed for `segment`, and the reason for that cap."""
    is_reply = segment.part.role == "assistant"
    if profile == "reasoning" and (is_reply or is_reasoning_step(segment.text)):
        return TRIMMED, "a step of reasoning"
    if profile == "few-shot" and segment.kind != "prose":
        return UNCHANGED, "an example keeps its format"
    if profile == "few-shot":
        is_long_input = segment.tokens > _MAX_SHORT_EXAMPLE_TOKENS and not is_reply
        return TRIMMED if is_long_input else CLEANED, "an example keeps its format"
    if segment.is_structured and mentions_error(segment.text):
        return DIGESTED, "errors stay"
    if segment.is_tool_result and mentions_error(segment.text[:100]):
        return TRIMMED, "errors stay"
    return DROPPED, ""
