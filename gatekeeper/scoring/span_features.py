"""Features from which the span model estimates whether an answer needs a sentence.

The scorer's estimates (the anchors) say where the answer is. Spreading them along the document's
structure says how far it extends.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.region import Region
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.results import Query
from gatekeeper.scoring.features import FeatureExtractor, Features, compute_overlap, stack_features
from gatekeeper.scoring.scorer import ScoredChunk
from gatekeeper.text.terms import extract_terms

# The distances, in tokens, over which an anchor's influence falls by a factor of e.
_DECAY_TOKENS = (30, 120, 480)
# The distance that a boundary adds.
_UNIT_DISTANCE = 30
_SECTION_DISTANCE = 240
_REGION_DISTANCE = 10_000
_MIN_PROBABILITY = 1e-4
_SENTENCE_ENDINGS = tuple(".!?。！？")


def build_span_features(
    query: Query,
    regions: Sequence[Region],
    scored_chunks: Sequence[ScoredChunk],
) -> Features:
    """Return one row of features for each sentence of `regions`, in order.

    Args:
        query: The question.
        regions: The selected chunks with their neighbours.
        scored_chunks: Every scored chunk, best first.
    """
    candidates = [scored.chunk for scored in scored_chunks]
    extractor = FeatureExtractor(query.search_text, candidates)
    members = [member for region in regions for member in region.members]
    sizes = [len(member.sentences) for member in members]
    scored_by_key = {scored.chunk.key: scored for scored in scored_chunks}
    chunk_features = _build_chunk_features(members, scored_chunks, extractor)
    history = FeatureExtractor(query.previous_question, candidates)
    history_coverage = np.array([history.compute_coverage(member.terms) for member in members])
    chunk_features["history coverage gap"] = history_coverage - history_coverage.max()
    features = {name: np.repeat(values, sizes) for name, values in chunk_features.items()}
    features |= _build_sentence_features(regions, extractor)
    features |= _build_model_features(members, scored_by_key)
    anchors = np.exp(features["chunk probability"] + features["sentence weight"])
    features |= _spread_anchors(anchors, regions)
    question_features = {
        "question terms": math.log1p(len(extract_terms(query.search_text))),
        "total probability": math.log(
            sum(scored.probability for scored in scored_chunks) + _MIN_PROBABILITY
        ),
        "source count": math.log(len({member.source for member in members})),
    }
    return features | {
        name: np.full(len(anchors), value, np.float32) for name, value in question_features.items()
    }


def _spread_anchors(anchors: FloatArray, regions: Sequence[Region]) -> Features:
    """Sum `anchors` over each sentence's block, unit, section and region, and over its vicinity."""
    tokens = np.array([item.tokens for region in regions for item in region.chunk.sentences])
    sections = [flag for region in regions for flag in _find_section_starts(region, None)]
    parents = [flag for region in regions for flag in _find_section_starts(region, -1)]
    starts = {
        "block": np.concatenate([region.starts_block for region in regions]),
        "unit": np.concatenate([region.starts_unit for region in regions]),
        "section": np.array(sections),
        "parent section": np.array(parents),
        "region": np.concatenate([np.arange(len(region.texts)) == 0 for region in regions]),
    }
    features = {"anchor": _log(anchors), "anchor share": _log(anchors / anchors.max())}
    for level, flags in starts.items():
        groups, first_indexes = np.cumsum(flags) - 1, np.flatnonzero(flags)
        cumulative = np.cumsum(anchors, dtype=float) - anchors
        total = np.bincount(groups, anchors)[groups]
        features[f"{level} anchors"] = _log(total)
        if level in ("block", "unit", "section"):
            preceding = cumulative - cumulative[first_indexes][groups]
            offsets = np.cumsum(tokens) - tokens
            features[f"{level} preceding anchors"] = _log(np.maximum(preceding, 0))
            features[f"{level} opening anchor"] = _log(anchors[first_indexes][groups])
            features[f"{level} tokens"] = np.log(np.bincount(groups, tokens)[groups] + 1)
            features[f"{level} offset"] = np.log1p(offsets - offsets[first_indexes][groups])
    steps = (
        (tokens + np.roll(tokens, 1)) / 2
        + _UNIT_DISTANCE * starts["unit"]
        + _SECTION_DISTANCE * starts["section"]
        + _REGION_DISTANCE * starts["region"]
    )
    positions = np.cumsum(steps)
    for decay in _DECAY_TOKENS:
        features[f"anchors before {decay}"] = _sum_preceding(anchors, positions / decay)
        features[f"anchors after {decay}"] = _sum_preceding(
            anchors[::-1], -positions[::-1] / decay
        )[::-1]
    return {name: values.astype(np.float32) for name, values in features.items()}


def _build_chunk_features(
    members: Sequence[Chunk], scored_chunks: Sequence[ScoredChunk], extractor: FeatureExtractor
) -> Features:
    ranks = {scored.chunk.key: rank for rank, scored in enumerate(scored_chunks)}
    best = scored_chunks[0]
    source_probabilities: dict[str, float] = {}
    for scored in scored_chunks:
        source = scored.chunk.source
        source_probabilities[source] = source_probabilities.get(source, 0) + scored.probability
    rows = []
    for member in members:
        rank = ranks.get(member.key)
        probability = 0 if rank is None else scored_chunks[rank].probability
        heading_terms = frozenset(extract_terms("".join(member.headings[-1:])))
        rows.append(
            {
                "chunk probability": math.log(probability + _MIN_PROBABILITY),
                "chunk rank": math.log1p(100 if rank is None else rank),
                "source probability": math.log(
                    source_probabilities.get(member.source, 0) + _MIN_PROBABILITY
                ),
                "is best source": member.source == best.chunk.source,
                "chunk coverage": extractor.compute_coverage(member.terms),
                "chunk novelty": extractor.compute_novel_coverage(member.terms, best.chunk.terms),
                "heading coverage": extractor.compute_coverage(heading_terms),
                "heading named": compute_overlap(heading_terms, extractor.query_terms),
                "name coverage": extractor.compute_coverage(member.name_terms),
                "has headings": bool(member.headings),
                "opens document": member.position == 0,
                "chunk sentences": math.log(len(member.sentences)),
            }
        )
    return stack_features(rows)


def _build_sentence_features(regions: Sequence[Region], extractor: FeatureExtractor) -> Features:
    rows = []
    for region in regions:
        terms = [item for member in region.members for item in member.sentence_terms]
        for index, sentence in enumerate(region.chunk.sentences):
            text = region.texts[index].rstrip("*_")
            rows.append(
                {
                    "tokens": math.log(sentence.tokens + 1),
                    "coverage": extractor.compute_coverage(terms[index]),
                    "is heading": sentence.is_heading,
                    "is exception": sentence.is_exception,
                    "has lead": bool(sentence.lead),
                    "is code": bool(region.fences[index]),
                    "is row": region.is_row[index],
                    "is item": region.is_item[index],
                    "is lead-in": region.ends_with_colon[index],
                    "is question": region.is_question[index],
                    "is prose": text.endswith(_SENTENCE_ENDINGS),
                    "has digit": any(map(str.isdigit, text)),
                    "follows lead-in": index > 0 and region.ends_with_colon[index - 1],
                    "follows question": index > 0 and region.is_question[index - 1],
                    "starts line": "\n" in region.gaps[index],
                }
            )
    features = stack_features(rows)
    units = np.cumsum(np.concatenate([region.starts_unit for region in regions])) - 1
    for name in ("is code", "is row", "is item", "is lead-in", "is prose"):
        features[f"unit {name}"] = (np.bincount(units, features[name]) / np.bincount(units))[units]
    features["coverage gap"] = features["coverage"] - features["coverage"].max()
    return features


def _build_model_features(
    members: Sequence[Chunk], scored_by_key: Mapping[tuple[str, int], ScoredChunk]
) -> Features:
    """Return what the scorer says of each sentence; a neutral value for a chunk it did not read."""
    logits = [scored.logit for scored in scored_by_key.values() if scored.logit is not None]
    best_logit = max(logits, default=0)
    weights, rows = [], []
    for member in members:
        scored, size = scored_by_key.get(member.key), len(member.sentences)
        logit = scored.logit if scored else None
        weights.append(scored.get_sentence_weights() if scored else np.full(size, 1 / size))
        rows.append(
            {
                "is read": bool(scored and scored.facts),
                "logit gap": 0 if logit is None else logit - best_logit,
                "best logit": best_logit,
                "is expansion": bool(scored and scored.via),
            }
        )
    sizes = list(map(len, weights))
    features = {name: np.repeat(values, sizes) for name, values in stack_features(rows).items()}
    return features | {"sentence weight": _log(np.concatenate(weights))}


def _find_section_starts(region: Region, depth: int | None) -> list[bool]:
    """Flag the sentences at which the heading path, cut at `depth`, changes."""
    paths = [region.get_headings(index)[:depth] for index in range(len(region.texts))]
    return [not index or path != paths[index - 1] for index, path in enumerate(paths)]


def _sum_preceding(values: FloatArray, positions: NDArray[np.float64]) -> FloatArray:
    """Return the log of the sum of earlier `values`, each decayed by e to its distance."""
    cumulative = np.logaddexp.accumulate(np.log(values + 1e-9) + positions)
    return _log(np.exp(np.r_[-np.inf, cumulative[:-1]] - positions))


def _log(values: NDArray[np.floating]) -> FloatArray:
    return np.log(values + _MIN_PROBABILITY).astype(np.float32)
