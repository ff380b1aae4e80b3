"""Dense search over an index, which embeds the chunks without a vector that a query needs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gatekeeper.inference.runtime import FloatArray
from gatekeeper.inference.similarity_scale import ENGLISH_SCALE, MULTILINGUAL_SCALE
from gatekeeper.retrieval.vector_selection import FeedbackSearch
from gatekeeper.storage.base import Store
from gatekeeper.storage.embedders import IndexEmbedders
from gatekeeper.storage.missing_vectors import ChunkVector
from gatekeeper.storage.records import ChunkIdSet, Space
from gatekeeper.storage.vectors import search_flat_index, unpack_vectors
from gatekeeper.text.languages import is_english

# The spaces of a group share an embedder, and each chunk has a vector in at most one of them.
_SpaceGroup = tuple[Space, ...]
_ENGLISH_QUERY_GROUPS = ((Space.ENGLISH,), (Space.MULTILINGUAL,))
_OTHER_QUERY_GROUPS = ((Space.MULTILINGUAL, Space.BRIDGE),)
# In the ranking that lacks the nearest chunk, a cosine under both limits means unrelated text.
_RELATED_SIMILARITY = 0.35
_RELATED_SHARE_OF_BEST = 0.7
# The limits apply to the cosines of the default embedders.
_DEFAULT_SCALES = {Space.ENGLISH: ENGLISH_SCALE, Space.MULTILINGUAL: MULTILINGUAL_SCALE}

MAX_FULLY_EMBEDDED_CHUNKS = 160
"""If at most this many searchable chunks lack a vector, a query embeds all of them."""
# Otherwise it embeds about this many. Keyword search finds most candidates within one language.
_BASE_BUDGET = 128
# Across languages the budget is (a share of the missing vectors, its minimum, its maximum).
_CROSS_LANGUAGE_BUDGET = (1 / 16, _BASE_BUDGET, 256)
# Terms predict the similarity less accurately than English vectors do.
_TERMS_ONLY_BUDGET = (1 / 4, 256, 1024)
# The budget of each further query of a question, relative to its first query.
_LATER_QUERY_BUDGET_FACTOR = 0.25
_SAMPLE_SHARE = 0.25
_GOLDEN_RATIO = (1 + 5**0.5) / 2
# A question embeds at least this many chunks, so that questions alone complete the vectors.
_MIN_EMBEDDED_CHUNKS = 32


class DenseSearch:
    """The dense searches of one question. They share query vectors and new chunk vectors.

    If `is_standalone`, no keyword search complements them: they embed every chunk that lacks a
    vector, and use FAISS for an index of any size.
    """

    def __init__(
        self, store: Store, embedders: IndexEmbedders, *, is_standalone: bool = False
    ) -> None:
        self._is_standalone = is_standalone
        self._store = store
        self._embedders = embedders
        self._query_vectors: dict[tuple[_SpaceGroup, str], FloatArray] = {}
        # The snapshot of the question does not show these, even after they are stored.
        self._new_vectors: dict[Space, dict[int, FloatArray]] = {space: {} for space in Space}
        self._unsaved_vectors: dict[Space, list[ChunkVector]] = {}
        self._prepared_queries: set[tuple[_SpaceGroup, str, ChunkIdSet | None]] = set()

    def rank_chunks(
        self, question: str, limit: int, allowed_ids: ChunkIdSet | None
    ) -> list[list[int]]:
        """Return rankings of up to `limit` ids in `allowed_ids` by similarity to `question`.

        There is one ranking for each embedder, since the cosines of two models differ in scale.
        """
        is_english_query = is_english(question, is_question=True)
        groups = _ENGLISH_QUERY_GROUPS if is_english_query else _OTHER_QUERY_GROUPS
        results = [self._search_group(group, question, limit, allowed_ids) for group in groups]
        if sum(map(bool, results)) < 2:
            return [list(result) for result in results if result]
        results = [
            self._convert_to_default_scale(group[0], result)
            for group, result in zip(groups, results, strict=True)
        ]
        best = max(max(result.values()) for result in results)
        # Otherwise a few chunks in another language would lead their ranking for every question.
        floor = min(_RELATED_SIMILARITY, _RELATED_SHARE_OF_BEST * best)
        rankings = (
            list(result)
            if best in result.values()
            else [key for key in result if result[key] >= floor]
            for result in results
        )
        return list(filter(None, rankings))

    def _convert_to_default_scale(
        self, space: Space, cosines: dict[int, float]
    ) -> dict[int, float]:
        scale, target = self._embedders.get_scale(space), _DEFAULT_SCALES[space]
        return {key: scale.convert_cosines(cosine, target) for key, cosine in cosines.items()}

    def _search_group(
        self, group: _SpaceGroup, question: str, limit: int, allowed_ids: ChunkIdSet | None
    ) -> dict[int, float]:
        """Return the similarities of the `limit` nearest chunks in `group`, highest first."""
        find_missing_ids = self._store.missing_vectors.find_chunk_ids
        missing_ids = {space: find_missing_ids(space, allowed_ids) for space in group}
        has_missing_vectors = any(map(len, missing_ids.values()))
        stored_spaces = list(filter(self._store.has_vectors, group))
        if not (stored_spaces or has_missing_vectors):
            return {}
        query_vector = self._embed_query(group, question)
        similarities: dict[int, float] = {}
        for space in stored_spaces:
            vector_index = self._store.vector_indexes[space]
            similarities.update(
                vector_index.search_nearest(
                    query_vector, limit, allowed_ids, use_faiss=self._is_standalone
                )
            )
        if has_missing_vectors:
            if (group, question, allowed_ids) not in self._prepared_queries:
                self._embed_needed_chunks(question, missing_ids, list(similarities), allowed_ids)
                self._prepared_queries.add((group, question, allowed_ids))
            for space, chunk_ids in missing_ids.items():
                new_vectors = self._new_vectors[space]
                new_ids = _intersect_ids(list(new_vectors), chunk_ids)
                if self._is_standalone and new_ids:
                    vectors = np.stack([new_vectors[chunk_id] for chunk_id in new_ids])
                    similarities.update(
                        search_flat_index(np.array(new_ids), vectors, query_vector, limit)
                    )
                else:
                    similarities |= {key: float(new_vectors[key] @ query_vector) for key in new_ids}
        return dict(sorted(similarities.items(), key=lambda item: -item[1])[:limit])

    def _embed_query(self, group: _SpaceGroup, question: str) -> FloatArray:
        if (group, question) not in self._query_vectors:
            embedder = self._embedders.get_embedder(group[-1])
            [self._query_vectors[group, question]] = embedder.embed_texts([question], is_query=True)
        return self._query_vectors[group, question]

    def _embed_needed_chunks(
        self,
        question: str,
        missing_ids: dict[Space, NDArray[np.int64]],
        nearest_ids: Sequence[int],
        allowed_ids: ChunkIdSet | None,
    ) -> None:
        """Embed those of `missing_ids` that `question` needs, and store them after the snapshot.

        Args:
            question: The query text.
            missing_ids: The chunks in `allowed_ids` without a vector, for each space of a group.
            nearest_ids: The nearest chunks among those with a stored vector.
            allowed_ids: The chunks to search, or None for all.
        """
        all_missing_ids = np.concatenate(list(missing_ids.values()))
        if self._is_standalone or len(all_missing_ids) <= MAX_FULLY_EMBEDDED_CHUNKS:
            self._embed_chunks(missing_ids, all_missing_ids.tolist())
        else:
            self._run_feedback_search(question, missing_ids, nearest_ids, allowed_ids)
            embedded_count = sum(len(self._new_vectors[space]) for space in missing_ids)
            if embedded_count < _MIN_EMBEDDED_CHUNKS and self._store.is_writable():
                extra_ids = all_missing_ids[: _MIN_EMBEDDED_CHUNKS - embedded_count]
                self._embed_chunks(missing_ids, extra_ids.tolist())
        while self._unsaved_vectors:
            space, vectors = self._unsaved_vectors.popitem()
            model_name = self._embedders.get_model_name(space)
            self._store.snapshots.defer_write(
                partial(self._embedders.save_vectors, space, vectors, model_name)
            )

    def _run_feedback_search(
        self,
        question: str,
        missing_ids: dict[Space, NDArray[np.int64]],
        nearest_ids: Sequence[int],
        allowed_ids: ChunkIdSet | None,
    ) -> None:
        group = tuple(missing_ids)
        all_missing_ids = np.concatenate(list(missing_ids.values()))
        budget = self._select_budget(missing_ids, allowed_ids)
        sample_ids = _sample_ids(all_missing_ids, int(budget * _SAMPLE_SHARE))
        if any(prepared[0] == group for prepared in self._prepared_queries):
            budget = int(budget * _LATER_QUERY_BUDGET_FACTOR)
        query_vector = self._embed_query(group, question)

        def measure_similarities(chunk_ids: Sequence[int]) -> dict[int, float]:
            self._embed_chunks(missing_ids, chunk_ids)
            vectors: dict[int, FloatArray] = {}
            for space in group:
                new_vectors = self._new_vectors[space]
                vectors |= self._store.get_vectors(space, chunk_ids)
                vectors |= {key: new_vectors[key] for key in chunk_ids if key in new_vectors}
            return {key: float(vector @ query_vector) for key, vector in vectors.items()}

        search = FeedbackSearch(
            self._store,
            allowed_ids,
            measure_similarities,
            use_english_vectors=Space.BRIDGE in group,
        )
        search.visit_chunks(question, [*nearest_ids, *sample_ids], budget)

    def _select_budget(
        self, missing_ids: dict[Space, NDArray[np.int64]], allowed_ids: ChunkIdSet | None
    ) -> int:
        """Return the number of chunks that a question's first query may embed in a group."""
        if Space.ENGLISH in missing_ids:
            return _BASE_BUDGET
        if Space.BRIDGE in missing_ids:
            foreign_count = len(missing_ids[Space.BRIDGE])
            unembedded_ids = self._store.missing_vectors.find_chunk_ids(Space.ENGLISH, allowed_ids)
            has_only_terms = len(unembedded_ids) > foreign_count / 2
        else:  # An English query searches text in other languages.
            foreign_count, has_only_terms = len(missing_ids[Space.MULTILINGUAL]), True
        has_only_terms &= foreign_count > MAX_FULLY_EMBEDDED_CHUNKS
        share, minimum, maximum = _TERMS_ONLY_BUDGET if has_only_terms else _CROSS_LANGUAGE_BUDGET
        return int(min(max(foreign_count * share, minimum), maximum))

    def _embed_chunks(
        self, missing_ids: dict[Space, NDArray[np.int64]], chunk_ids: Sequence[int]
    ) -> None:
        """Embed those of `chunk_ids` that are in `missing_ids` and that no earlier query needed."""
        for space, space_ids in missing_ids.items():
            new_vectors = self._new_vectors[space]
            new_ids = [key for key in chunk_ids if key not in new_vectors]
            for vector in self._embedders.embed_chunks(space, _intersect_ids(new_ids, space_ids)):
                new_vectors[vector.chunk_id] = unpack_vectors([vector.vector])[0]
                self._unsaved_vectors.setdefault(space, []).append(vector)


def _sample_ids(chunk_ids: NDArray[np.int64], count: int) -> list[int]:
    """Return about `count` evenly spaced `chunk_ids`, fewer if an earlier sample was removed.

    A document's chunks have consecutive ids, so this samples the documents by their length. The
    hash depends only on the id, so later questions find the sample already embedded.
    """
    hashes = chunk_ids * _GOLDEN_RATIO % 1
    return [int(chunk_id) for chunk_id in chunk_ids[hashes < count / len(chunk_ids)][: 2 * count]]


def _intersect_ids(chunk_ids: Sequence[int], other_ids: NDArray[np.int64]) -> list[int]:
    id_array = np.array(chunk_ids, np.int64)
    return [int(chunk_id) for chunk_id in id_array[np.isin(id_array, other_ids)]]
