"""Lexical relevance features, which complement the cross-encoder and give priors without it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from itertools import chain

import numpy as np

from gatekeeper.chunking.chunk import Chunk, find_main_languages
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.text.stemming import extract_query_terms
from gatekeeper.text.terms import is_identifier

Features = dict[str, FloatArray]
"""For each feature name, one value for each chunk, sentence or link."""

_NUMBERS = re.compile(r"\d+(?:[./]\d+)*")


def stack_features(rows: Sequence[dict[str, float]]) -> Features:
    """Transpose `rows`, which all have the same keys, into one array for each feature."""
    return {name: np.array([row[name] for row in rows], np.float32) for name in rows[0]}


class FeatureExtractor:
    """Measures overlap with a question's terms, each weighted by its IDF among the candidates."""

    def __init__(self, question: str, chunks: Sequence[Chunk]) -> None:
        languages = find_main_languages(chunks)
        self.query_terms = query_terms = frozenset(extract_query_terms(question, languages))
        sentences = [terms for chunk in chunks for terms in chunk.sentence_terms]
        sentence_counts = _count_occurrences(query_terms, sentences)
        chunk_counts = _count_occurrences(query_terms, (chunk.terms for chunk in chunks))
        self._idf = {
            term: math.log(1 + len(sentences) / max(sentence_counts[term], chunk_counts[term]))
            for term in sorted(chunk_counts)
        }
        self._total_idf = sum(self._idf.values()) or 1.0
        self._coverages: dict[frozenset[str], float] = {}
        self.matched_terms = frozenset(chunk_counts)
        """The query terms that occur in at least one candidate."""
        self._identifier_shapes = {
            term: _get_shape(term) for term in self.matched_terms if is_identifier(term)
        }

    def compute_coverage(self, terms: Set[str]) -> float:
        """Return the IDF-weighted fraction of `matched_terms` that is in `terms`."""
        matched = self.matched_terms & terms
        if (coverage := self._coverages.get(matched)) is None:
            coverage = sum(map(self._idf.__getitem__, sorted(matched))) / self._total_idf
            self._coverages[matched] = coverage
        return coverage

    def compute_novel_coverage(self, terms: Set[str], known_terms: Set[str]) -> float:
        """Return the coverage of those `terms` that are not in `known_terms`."""
        return self.compute_coverage((self.matched_terms & terms) - known_terms)

    def extract_chunk_features(self, chunks: Sequence[Chunk]) -> Features:
        """Return one row for each of `chunks`, which must be in the retriever's order."""
        named_chunks = [
            (chunk, terms) for chunk in chunks if (terms := chunk.name_terms & self.query_terms)
        ]
        features = stack_features(
            [
                {
                    "rank": math.log(rank),
                    "coverage": self.compute_coverage(chunk.terms),
                    "fact coverage": max(map(self.compute_coverage, chunk.fact_terms)),
                    "title overlap": compute_overlap(chunk.title_terms, self.query_terms),
                    "is document start": chunk.position == 0,
                    "near misses": self.count_near_misses(chunk.terms)
                    + self._is_copy_of_named_document(chunk, named_chunks),
                }
                for rank, chunk in enumerate(chunks, start=1)
            ]
        )
        for name in ("coverage", "fact coverage"):
            features[name] -= features[name].max()
        features["near misses"] -= features["near misses"].min()
        return features

    def extract_novelty_features(self, chunks: Sequence[Chunk], logits: FloatArray) -> Features:
        """Return, for each of `chunks`, the coverage that it adds to the best one by `logits`."""
        best = chunks[int(logits.argmax())]
        return stack_features(
            [
                {"novel coverage": self.compute_novel_coverage(chunk.terms, best.terms)}
                for chunk in chunks
            ]
        )

    def extract_sentence_features(self, chunk: Chunk) -> Features:
        """Return one row for each sentence of `chunk`."""
        first = next((sentence for sentence in chunk.sentences if not sentence.is_heading), None)
        return stack_features(
            [
                {
                    "coverage": self.compute_coverage(terms),
                    "coverage without subject": self.compute_novel_coverage(
                        terms, chunk.subject_terms
                    ),
                    "fact coverage": self.compute_coverage(fact_terms),
                    "near misses": self.count_near_misses(fact_terms),
                    "length": math.log(sentence.tokens),
                    "is first": sentence is first,
                    "heading": sentence.is_heading,
                }
                for sentence, terms, fact_terms in zip(
                    chunk.sentences, chunk.sentence_terms, chunk.fact_terms, strict=True
                )
            ]
        )

    def count_near_misses(self, terms: Set[str]) -> int:
        """Count the query's identifiers that `terms` lacks while it has one of the same shape."""
        missing = [shape for term, shape in self._identifier_shapes.items() if term not in terms]
        if not missing:
            return 0
        return len(set(missing).intersection(map(_get_shape, terms - self.query_terms)))

    def _is_copy_of_named_document(
        self, chunk: Chunk, named_chunks: Sequence[tuple[Chunk, Set[str]]]
    ) -> bool:
        """Whether the question names a document with nearly the same text, and not this one."""
        matched = (chunk.name_terms | chunk.terms) & self.query_terms
        return any(
            not name <= matched
            and chunk.name_terms & self.query_terms <= name
            and chunk.is_near_duplicate(named_chunk)
            for named_chunk, name in named_chunks
        )


def compute_overlap(terms: Set[str], other_terms: Set[str]) -> float:
    """Return the fraction of `terms` that is in `other_terms`; 0 if `terms` is empty."""
    return len(terms & other_terms) / len(terms) if terms else 0.0


def _count_occurrences(terms: frozenset[str], term_sets: Iterable[Set[str]]) -> Counter[str]:
    """Return, for each of `terms`, the number of `term_sets` that contain it."""
    return Counter(chain.from_iterable(map(terms.intersection, term_sets)))


@lru_cache(maxsize=50_000)
def _get_shape(term: str) -> str:
    """Replace an identifier's numbers with placeholders; return "" for an ordinary word.

    `Gi0/1` and `Gi0/1/2` have the same shape. An IPv4 address and a version do not.
    """
    if not is_identifier(term):
        return ""
    return _NUMBERS.sub(lambda match: "@" if match[0].count(".") == 3 else "#", term)
