"""Generate the questions, and the facts that the corpus must contain for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from math import gcd
from typing import TypeVar

from gatekeeper.evaluation.needle.network import Fact, SyntheticNetwork
from gatekeeper.evaluation.needle.topics import (
    FACILITIES,
    FACILITY_TOPICS,
    SINGLE_HOP_TOPICS,
    TWO_HOP_TOPICS,
)
from gatekeeper.evaluation.questions import Question

QUESTION_KINDS = (
    "prose",
    "joined",
    "table",
    "paraphrase",
    "decoy",
    "config",
    "no answer",
    "log",
    "no keywords",
)
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Needle:
    """A question and the facts to insert for it.

    Attributes:
        question: The question, with its answer and depth.
        facts: The evidence, to insert at the question's depth, on separate pages.
        decoys: Up to two distractors, for the first and the last part of the corpus.
    """

    question: Question
    facts: tuple[Fact, ...]
    decoys: tuple[Fact, ...] = ()


def generate_needles(
    network: SyntheticNetwork, count: int, depths: Sequence[float], *, rotation: int
) -> list[Needle]:
    """Generate needles, assigning question kinds and depths round-robin.

    Args:
        network: Supplies the subjects and values.
        count: The number of needles.
        depths: The depths to distribute the answerable questions over.
        rotation: Starts the round-robin at `rotation * count`, so that haystacks with consecutive
            values are balanced when their results are pooled.
    """
    answerable_kinds = [kind for kind in QUESTION_KINDS if kind != "no answer"]
    # A stride that is coprime with the number of depths pairs each kind with every depth.
    stride = len(answerable_kinds)
    while gcd(stride, len(depths)) > 1:
        stride += 1
    facility_pair_count = len(FACILITIES) * len(FACILITY_TOPICS)
    factory, needles = _NeedleFactory(network), []
    for index in range(count):
        round_index, kind_index = divmod(rotation * count + index, len(QUESTION_KINDS))
        kind, depth = QUESTION_KINDS[kind_index], None
        if kind in answerable_kinds:
            depth = depths[(round_index * stride + answerable_kinds.index(kind)) % len(depths)]
        # Each pair of facility and topic can be stated only once.
        if kind == "no keywords" and index // len(QUESTION_KINDS) >= facility_pair_count:
            kind = "paraphrase"
        needles.append(factory.create_needle(f"needle-{index + 1}", kind, depth))
    return needles


class _NeedleFactory:
    """Creates needles of each kind, using the topics evenly."""

    def __init__(self, network: SyntheticNetwork) -> None:
        self._network = network
        self._two_hop_topics = self._cycle_shuffled(TWO_HOP_TOPICS)
        self._facility_pairs = self._cycle_shuffled(list(product(FACILITY_TOPICS, FACILITIES)))
        topics_by_kind = {
            "paraphrase": [topic for topic in SINGLE_HOP_TOPICS if topic.paraphrase],
            "decoy": list(SINGLE_HOP_TOPICS),
            "no answer": list(SINGLE_HOP_TOPICS),
        } | {
            text_format: [topic for topic in SINGLE_HOP_TOPICS if topic.text_format == text_format]
            for text_format in ("prose", "config", "table", "log")
        }
        self._topics_by_kind = {
            kind: self._cycle_shuffled(topics) for kind, topics in topics_by_kind.items()
        }

    def create_needle(self, question_id: str, kind: str, depth: float | None) -> Needle:
        question_text, facts, decoys = self._generate_content(kind)
        question = Question(
            id=question_id,
            question=question_text,
            answers=(facts[-1].answer,) if facts else (),
            evidence=tuple((fact.text.strip(),) for fact in facts),
            kind=kind,
            depth=depth,
        )
        return Needle(question, tuple(facts), tuple(decoys))

    def _generate_content(self, kind: str) -> tuple[str, list[Fact], list[Fact]]:
        """Return the question text, the evidence and the decoys for a question of `kind`."""
        network = self._network
        if kind == "joined":
            two_hop = next(self._two_hop_topics)
            first = network.generate_fact(two_hop.first, network.reserve_device(two_hop.first))
            second = network.generate_fact(two_hop.second, first.answer)
            return two_hop.question.format(subject=first.subject), [first, second], []
        if kind == "no keywords":
            topic, facility = next(self._facility_pairs)
            network.reserve_subject(topic, facility)
            question_text = topic.question.format(subject=FACILITIES[facility])
            return question_text, [network.generate_fact(topic, facility)], []

        topic = next(self._topics_by_kind[kind])
        fact = network.generate_fact(topic, network.reserve_device(topic))
        template = topic.paraphrase if kind == "paraphrase" else topic.question
        question_text = template.format(subject=fact.subject)
        if kind == "no answer":
            # `fact` is reserved but never inserted. Its device and topic occur in separate decoys.
            other_topic = network.random.choice(
                [candidate for candidate in SINGLE_HOP_TOPICS if candidate != topic]
            )
            decoys = [self._generate_decoy(fact)]
            if network.reserve_subject(other_topic, fact.subject):
                decoys.append(network.generate_fact(other_topic, fact.subject))
            return question_text, [], decoys
        decoy_count = 2 if kind == "decoy" else 0
        return question_text, [fact], [self._generate_decoy(fact) for _ in range(decoy_count)]

    def _generate_decoy(self, fact: Fact) -> Fact:
        """Return a fact on the same topic, with a similar device name and a different answer."""
        device = self._network.generate_similar_name(fact.subject)
        return self._network.generate_fact(fact.topic, device, excluded_answers=[fact.answer])

    def _cycle_shuffled(self, items: Sequence[_Item]) -> Iterator[_Item]:
        return cycle(self._network.random.sample(items, len(items)))
