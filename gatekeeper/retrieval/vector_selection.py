"""Choose which chunks to embed for a query, when too many lack a vector to embed them all."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from heapq import nlargest
from itertools import islice

import numpy as np

from gatekeeper.chunking.chunk import Chunk, find_main_languages
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.retrieval.fusion import fuse_rankings
from gatekeeper.storage.base import Store
from gatekeeper.storage.records import ChunkIdSet, Space
from gatekeeper.text.stemming import extract_query_terms

MAX_QUERY_TERMS = 128
_KEYWORD_SHARE = 0.3
_FEEDBACK_SHARE = 0.5
_FEEDBACK_ROUNDS = 6
_FEEDBACK_TERM_COUNT = 24
_RIDGE_PENALTY = 0.3
_LANGUAGE_DEPTH = 8
# The number of nearest chunks whose adjacent chunks are candidates in a feedback round.
_NEIGHBOUR_DEPTH = 3


class FeedbackSearch:
    """Finds the chunks nearest to one query by relevance feedback, embedding few of them.

    After a sample and the keyword hits, each round regresses the similarities measured so far on
    features that the index can already search: terms, and English vectors for `Space.BRIDGE`.
    The regression weights are a query in that feature space, so the question need not share a
    word, or a language, with the text.

    Args:
        store: The index.
        allowed_ids: The chunks to search, or None for all.
        measure_similarities: Returns the query's similarity to each given chunk that belongs to
            the searched spaces, and embeds those that lack a vector.
        use_english_vectors: Whether the vectors in `Space.ENGLISH` are features.
    """

    def __init__(
        self,
        store: Store,
        allowed_ids: ChunkIdSet | None,
        measure_similarities: Callable[[Sequence[int]], Mapping[int, float]],
        *,
        use_english_vectors: bool,
    ) -> None:
        self._store = store
        self._allowed_ids = allowed_ids
        self._measure_similarities = measure_similarities
        self._use_english_vectors = use_english_vectors
        self._visited_ids: set[int] = set()
        self._similarities: dict[int, float] = {}
        self._chunks: dict[int, Chunk] = {}
        self._english_vectors: dict[int, FloatArray] = {}

    def visit_chunks(self, question: str, seed_ids: Sequence[int], budget: int) -> None:
        """Measure `seed_ids`, and then fewer than `budget` other chunks for `question`."""
        self._visit_ranking(seed_ids, len(seed_ids))
        nearest_chunks = [self._chunks[key] for key in self._find_nearest_ids(_LANGUAGE_DEPTH)]
        terms = extract_query_terms(question, find_main_languages(nearest_chunks))
        keyword_count = int(budget * _KEYWORD_SHARE)
        keyword_ids = self._search_terms(terms[:MAX_QUERY_TERMS], keyword_count)
        self._visit_ranking(keyword_ids, keyword_count)
        feedback_count = int(budget * (_FEEDBACK_SHARE + _KEYWORD_SHARE)) - len(keyword_ids)
        round_size = feedback_count // _FEEDBACK_ROUNDS
        for _ in range(_FEEDBACK_ROUNDS if self._similarities else 0):
            self._visit_ranking(self._rank_candidates(round_size), round_size)

    def _visit_ranking(self, ranking: Iterable[int], max_count: int) -> None:
        chunk_ids = self._select_unvisited(ranking, max_count)
        self._visited_ids.update(chunk_ids)
        similarities = self._measure_similarities(chunk_ids)
        for chunk_id, (chunk, _) in sorted(self._store.get_chunks(list(similarities)).items()):
            self._chunks[chunk_id], self._similarities[chunk_id] = chunk, similarities[chunk_id]
        if self._use_english_vectors:
            self._english_vectors |= self._store.get_vectors(Space.ENGLISH, list(similarities))

    def _select_unvisited(self, ranking: Iterable[int], max_count: int) -> list[int]:
        return list(islice((key for key in ranking if key not in self._visited_ids), max_count))

    def _find_nearest_ids(self, count: int) -> list[int]:
        return nlargest(count, self._similarities, key=self._similarities.__getitem__)

    def _search_terms(self, terms: Sequence[str], limit: int) -> list[int]:
        return self._store.keyword_index.search_bm25(terms, limit, self._allowed_ids)

    def _rank_candidates(self, count: int) -> list[int]:
        """Rank the unvisited chunks that are predicted to be nearest, `count` for each feature."""
        limit = len(self._visited_ids) + count
        rankings = []
        if english_ids := sorted(self._english_vectors.keys() & self._similarities):
            features = np.array([self._english_vectors[key] for key in english_ids])
            weights = _fit_ridge(features, [self._similarities[key] for key in english_ids])
            english_index = self._store.vector_indexes[Space.ENGLISH]
            hits = english_index.search_nearest(weights, limit, self._allowed_ids)
            rankings.append([chunk_id for chunk_id, _ in hits])
        if len(english_ids) < len(self._similarities):
            rankings.append(self._search_terms(self._select_feedback_terms(), limit))
            ranges = [(chunk_id, 1, 1) for chunk_id in self._find_nearest_ids(_NEIGHBOUR_DEPTH)]
            rankings.append(self._store.find_neighbour_ids(ranges))
        return fuse_rankings([self._select_unvisited(ranking, count) for ranking in rankings])

    def _select_feedback_terms(self) -> list[str]:
        """Return the terms that best predict a high similarity among the visited chunks."""
        chunks = self._chunks.values()
        chunk_counts = Counter(term for chunk in chunks for term in chunk.terms)
        columns = {term: column for column, term in enumerate(sorted(chunk_counts))}
        features = np.zeros((len(chunks), len(columns)), np.float32)
        for row, chunk in zip(features, chunks, strict=True):
            row[[columns[term] for term in chunk.terms]] = 1
        features *= np.log((len(chunks) + 1) / features.sum(axis=0))
        features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1)
        weights = _fit_ridge(features, list(self._similarities.values()))
        return nlargest(_FEEDBACK_TERM_COUNT, columns, key=lambda term: weights[columns[term]])


def _fit_ridge(features: FloatArray, targets: Sequence[float]) -> FloatArray:
    """Return the direction of the ridge regression weights, for one row of `features` a target."""
    kernel = features @ features.T + _RIDGE_PENALTY * np.eye(len(features), dtype=np.float32)
    coefficients = np.linalg.solve(kernel, np.subtract(targets, np.mean(targets)))
    weights: FloatArray = coefficients.astype(np.float32) @ features
    return weights / (np.linalg.norm(weights) or np.float32(1))
