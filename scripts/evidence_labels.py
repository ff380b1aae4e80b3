"""Label sentences from a question's evidence strings, for fitting."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from gatekeeper.chunking.region import Region
from gatekeeper.evaluation.questions import normalize_text

MAX_MATCHES = 50
# Two matches further apart than this many sentences are unrelated.
MAX_DISTANCE = 30

normalize_cached = lru_cache(maxsize=500_000)(normalize_text)


def label_sentences(
    texts_by_group: Sequence[Sequence[str]], prior: np.ndarray, evidence: Sequence[Sequence[str]]
) -> np.ndarray:
    """Flag one occurrence of each evidence group among the sentences of some chunks or regions.

    A short string, such as a header row, occurs many times. The occurrence nearest to the less
    ambiguous groups is chosen, and then the one with the highest `prior`.

    Args:
        texts_by_group: The sentences of each chunk or region.
        prior: A relevance estimate for each sentence, concatenated.
        evidence: Groups of alternative strings.
    """
    offsets = [0, *accumulate(map(len, texts_by_group))]
    options: list[list[tuple[int, int, int]]] = [[] for _ in evidence]
    for owner, texts in enumerate(texts_by_group):
        sentences = list(map(normalize_cached, texts))
        ends, joined = np.cumsum(list(map(len, sentences))), "".join(sentences)
        for matches, group in zip(options, evidence, strict=True):
            for string in filter(None, map(normalize_cached, group)):
                start = joined.find(string)
                while start >= 0 and len(matches) < MAX_MATCHES:
                    first = offsets[owner] + np.searchsorted(ends, start, "right")
                    last = offsets[owner] + np.searchsorted(ends, start + len(string))
                    matches.append((owner, first, last + 1))
                    start = joined.find(string, start + len(string))
    labels, chosen = np.zeros(offsets[-1], bool), []

    def rate_match(match: tuple[int, int, int]) -> tuple[int, float]:
        distances = [abs(match[1] - other[1]) for other in chosen if other[0] == match[0]]
        return -min([*distances, MAX_DISTANCE]), prior[match[1] : match[2]].max()

    for matches in sorted(filter(None, options), key=len):
        chosen.append(max(matches, key=rate_match))
        labels[chosen[-1][1] : chosen[-1][2]] = True
    return labels


def fill_units(labels: np.ndarray, regions: Sequence[Region]) -> np.ndarray:
    """Also flag the sentences between two labelled ones of a unit, unless they are table rows.

    Evidence strings often sample a list or procedure instead of covering it.
    """
    units = np.cumsum(np.concatenate([region.starts_unit for region in regions]))
    is_row = np.concatenate([region.is_row for region in regions])
    filled = labels.copy()
    for first, last in pairwise(np.flatnonzero(labels)):
        if units[first] == units[last] and last - first <= MAX_DISTANCE:
            filled[first:last] |= ~is_row[first:last]
    return filled
