"""Insert needles between the paragraphs of the user's documents."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

from gatekeeper.chunking.document import Document
from gatekeeper.errors import InputError
from gatekeeper.evaluation.needle.filler import FillerGenerator
from gatekeeper.evaluation.needle.needles import Needle
from gatekeeper.evaluation.needle.network import Fact
from gatekeeper.evaluation.needle.pages import LABEL_TOKENS, PART_COUNT
from gatekeeper.text.tokens import count_tokens

_BOUNDARY_PATTERNS = (
    r"(?<=\n\n)(?!\n)",  # paragraph
    r"(?<=\n)(?=\S)",  # line
    r"(?<=[.!?] )|(?<=[。！？])",  # sentence
    r"(?<=\s)(?=\S)",  # word
)
_MAX_SEGMENT_TOKENS = 200
_MAX_DEPTH_DRIFT = 0.05
"""How far other needles or a long paragraph may push a needle beyond the depth tolerance."""


@dataclass(frozen=True)
class _Insertion:
    text: str
    target_depth: float
    required_depth: float | None = None
    """The question's depth, or None for a decoy, whose position is not checked."""


def insert_needles(
    needles: Sequence[Needle],
    filler: FillerGenerator,
    random: Random,
    *,
    documents: Sequence[Document],
    max_tokens: int | None,
    depth_tolerance: float,
) -> list[Document]:
    """Return copies of `documents` with each needle inserted at its depth.

    Args:
        needles: The evidence and decoys to insert.
        filler: Generates the statements next to each needle.
        random: The source of randomness.
        documents: The user's documents, in corpus order.
        max_tokens: If set, keep only the leading paragraphs that fit together with the needles.
        depth_tolerance: The maximum distance of a needle from its depth, as a corpus fraction.

    Raises:
        InputError: The documents are too short to hold the needles at their depths.
    """
    # Neighboring statements make a needle harder to find, but do not fit in a small token limit.
    neighbor_count = 0 if max_tokens else 2
    insertions = _plan_insertions(needles, filler, random, depth_tolerance, neighbor_count)
    insertions.sort(key=lambda insertion: -insertion.target_depth)
    needle_tokens = sum(count_tokens(insertion.text) for insertion in insertions)
    # Allow two tokens for each insertion, since tokenization can change at its boundaries.
    text_budget = None if max_tokens is None else max_tokens - needle_tokens - 2 * len(insertions)
    segments = list(_take_leading_segments(documents, text_budget))
    text_tokens = sum(token_count for _, _, token_count in segments)
    total_tokens = needle_tokens + text_tokens
    overflow_error = InputError(
        f"{len(needles)} questions need {needle_tokens:,} tokens of needles, which do not fit at "
        f"their depths in {text_tokens:,} tokens of documents. Use fewer questions, more depths, "
        "or more text."
    )
    if not segments:
        raise overflow_error

    texts_by_document: dict[int, list[str]] = {}
    token_offset = 0
    # The sentinel segment is long enough to trigger all remaining insertions.
    for document_index, segment, token_count in [*segments, (segments[-1][0], "", total_tokens)]:
        texts = texts_by_document.setdefault(document_index, [])
        while (
            insertions
            and insertions[-1].target_depth * total_tokens <= token_offset + token_count / 2
        ):
            insertion = insertions.pop()
            if insertion.required_depth is not None:
                depth_error = abs(token_offset / total_tokens - insertion.required_depth)
                if depth_error > depth_tolerance + _MAX_DEPTH_DRIFT:
                    raise overflow_error
            texts.append(insertion.text)
            token_offset += count_tokens(insertion.text)
        texts.append(segment)
        token_offset += token_count
    return [
        replace(documents[index], text="".join(texts)) for index, texts in texts_by_document.items()
    ]


def _plan_insertions(
    needles: Sequence[Needle],
    filler: FillerGenerator,
    random: Random,
    depth_tolerance: float,
    neighbor_count: int,
) -> list[_Insertion]:
    """Build the text of each decoy and evidence fact, and choose its target depth."""
    decoy_ranges = [(0.0, 1 / PART_COUNT), (1 - 1 / PART_COUNT, 1.0)]
    insertions = []
    for needle in needles:
        placements: list[tuple[Fact, tuple[float, float], float | None]] = [
            (fact, depth_range, None)
            for fact, depth_range in zip(needle.decoys, decoy_ranges, strict=False)
        ]
        if (depth := needle.question.depth) is not None:
            low, high = max(0.0, depth - depth_tolerance), min(1.0, depth + depth_tolerance)
            third = (high - low) / 3
            # Two-hop facts go to opposite ends of the range, so that no chunk contains both.
            end_ranges = random.sample([(low, low + third), (high - third, high)], 2)
            fact_ranges = end_ranges if len(needle.facts) > 1 else [(low, high)]
            placements += [
                (fact, depth_range, depth)
                for fact, depth_range in zip(needle.facts, fact_ranges, strict=True)
            ]
        for fact, depth_range, required_depth in placements:
            text = f"\n\n{filler.build_fact_block(fact, neighbor_count)}\n\n"
            insertions.append(_Insertion(text, random.uniform(*depth_range), required_depth))
    return insertions


def _take_leading_segments(
    documents: Sequence[Document], token_budget: int | None
) -> Iterator[tuple[int, str, int]]:
    """Yield `(document_index, segment, token_count)` until `token_budget` is used up."""
    used_tokens = 0
    for document_index, document in enumerate(documents):
        used_tokens += count_tokens(document.title or document.id) + LABEL_TOKENS
        for segment, token_count in _split_segments(document.text, _BOUNDARY_PATTERNS):
            used_tokens += token_count
            if token_budget is not None and used_tokens > token_budget:
                return
            yield document_index, segment, token_count


def _split_segments(text: str, patterns: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Split `text` losslessly, at the coarsest of `patterns` that gives short segments."""
    for segment in re.split(patterns[0], text):
        token_count = count_tokens(segment)
        if token_count > _MAX_SEGMENT_TOKENS and len(patterns) > 1:
            yield from _split_segments(segment, patterns[1:])
        else:
            yield segment, token_count
