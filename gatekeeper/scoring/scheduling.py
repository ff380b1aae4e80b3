"""Choose the candidates that the cross-encoder reads, in rounds.

The first round reads the chunks with the highest priors. After each round, a fitted model estimates
for every other chunk the probability that it has evidence that the chunks read so far lack.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, count

import numpy as np

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.scoring.calibration import load_calibration, sigmoid, to_log_odds
from gatekeeper.scoring.features import FeatureExtractor, Features
from gatekeeper.scoring.scorer import CandidateOrder

FIRST_ROUND_SIZE = 6
# The maximum number of chunks in each later round. None is no limit.
_LATER_ROUND_SIZES = (6, None)
# The minimum probability of new evidence for which a chunk is read.
_MIN_GAIN = 0.008
# Input order is probably a ranking if it correlates with keyword coverage by more than this.
_MIN_RANK_CORRELATION = 0.25
_CORRELATION_SLOPE = 12
# Lets a chunk that resembles no read chunk get their mean logit.
_SIMILARITY_OFFSET = 0.02
_LOGIT_TEMPERATURE = 2


class ReadScheduler:
    """Schedules the cross-encoder's passes over the candidates of one question.

    Args:
        chunks: The candidates, in the retriever's order.
        extractor: Measures their overlap with the question.
        order: What the retriever's order means.
    """

    def __init__(
        self, chunks: Sequence[Chunk], extractor: FeatureExtractor, order: CandidateOrder
    ) -> None:
        self._chunks, self._extractor, self._order = chunks, extractor, order
        self.lexical_features = lexical = extractor.extract_chunk_features(chunks)
        self._coverage = lexical["coverage"] + lexical["fact coverage"]
        self._keyword_rank = compute_log_ranks(self._coverage)
        if order != "ranked":  # Use the better of each chunk's position and its keyword rank.
            lexical = lexical | {"rank": np.minimum(lexical["rank"], self._keyword_rank)}
        log_odds = load_calibration().compute_log_odds("prior", lexical)
        self.priors = list(map(sigmoid, log_odds.tolist()))
        """For each chunk, the probability that it has evidence, estimated without the model."""
        self.indexes_by_prior: list[int] = np.argsort(-log_odds, kind="stable").tolist()

    def iterate_rounds(self, logits: dict[int, float]) -> Iterator[list[int]]:
        """Yield the chunk indexes of each round. The caller adds their results to `logits`."""
        if self._order == "all":
            yield self.indexes_by_prior
            return
        yield self.indexes_by_prior[:FIRST_ROUND_SIZE]
        min_log_odds = to_log_odds(_MIN_GAIN)
        for size in _LATER_ROUND_SIZES:
            if len(logits) == len(self._chunks):
                return
            gains = load_calibration().compute_log_odds("gain", self.build_features(logits))
            indexes = [
                index
                for index in np.argsort(-gains, kind="stable").tolist()
                if index not in logits and gains[index] >= min_log_odds
            ]
            if not indexes:
                return
            yield indexes[:size]

    def build_features(self, logits: dict[int, float]) -> Features:
        """Return the features of every chunk, given the `logits` of those read so far, by index."""
        read_indexes, values = list(logits), np.array(list(logits.values()), np.float32)
        gaps = values - values.max()
        weights = np.exp(gaps / _LOGIT_TEMPERATURE)
        weights /= weights.sum()
        similarity = self._term_matrix.compute_cosines(read_indexes)
        kernel = (similarity + _SIMILARITY_OFFSET) ** 2
        sources = np.array([hash(chunk.source) for chunk in self._chunks])
        trust = self._order_trust
        best = self._chunks[read_indexes[values.argmax()]]
        compute_novelty = partial(self._extractor.compute_novel_coverage, known_terms=best.terms)
        constants = {
            "question terms": math.log1p(len(self._extractor.query_terms)),
            "uncovered by best": compute_novelty(self._extractor.matched_terms),
            "best logit": values.max(),
            "mean logit gap": gaps.mean(),
            "read count": math.log(len(values)),
            "order trust": trust,
        }
        return {
            **self.lexical_features,
            **{name: np.full(len(sources), value, np.float32) for name, value in constants.items()},
            "novel coverage": np.array([compute_novelty(chunk.terms) for chunk in self._chunks]),
            "rank": trust * self.lexical_features["rank"],
            "keyword rank": (1 - trust) * self._keyword_rank,
            "expected logit gap": (kernel * gaps).sum(axis=1) / kernel.sum(axis=1),
            "similarity to best": (similarity * weights).sum(axis=1),
            "is source of best": ((sources[:, None] == sources[read_indexes]) * weights).sum(
                axis=1
            ),
        }

    @cached_property
    def _order_trust(self) -> float:
        """The probability that the order of the chunks is a ranking by relevance."""
        if self._order == "ranked":
            return 1
        if not self._coverage.std():
            return 0
        correlation = -np.corrcoef(self.lexical_features["rank"], self._coverage)[0, 1]
        return sigmoid(_CORRELATION_SLOPE * (correlation - _MIN_RANK_CORRELATION))

    @cached_property
    def _term_matrix(self) -> "_TermMatrix":
        return _TermMatrix(self._chunks)


class _TermMatrix:
    """A sparse unit vector for each chunk, with the IDF of each of its terms among the chunks."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        column_by_term: defaultdict[str, int] = defaultdict(count().__next__)
        terms = chain.from_iterable(chunk.terms for chunk in chunks)
        self._columns = np.fromiter(map(column_by_term.__getitem__, terms), np.intp)
        self._rows = np.repeat(np.arange(len(chunks)), [len(chunk.terms) for chunk in chunks])
        self._shape = len(chunks), len(column_by_term)
        idf = np.log((len(chunks) + 1) / np.bincount(self._columns))[self._columns]
        self._values = idf / np.sqrt(np.bincount(self._rows, idf**2))[self._rows]

    def compute_cosines(self, rows: Sequence[int]) -> FloatArray:
        """Return the cosine of each chunk to each of the chunks at `rows`, one column for each."""
        row_count, column_count = self._shape
        cosines = np.zeros((row_count, len(rows)), np.float32)
        for index, row in enumerate(rows):
            is_in_row = self._rows == row
            dense = np.zeros(column_count)
            dense[self._columns[is_in_row]] = self._values[is_in_row]
            products = self._values * dense[self._columns]
            cosines[:, index] = np.bincount(self._rows, products, minlength=row_count)
        return cosines


def compute_log_ranks(values: FloatArray) -> FloatArray:
    """Return the logarithm of the rank of each of `values`, where the largest has rank 1."""
    return np.log1p(np.argsort(np.argsort(-values, kind="stable"))).astype(np.float32)
