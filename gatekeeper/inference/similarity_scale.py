"""Converts any embedder's cosines to the scale of a default embedder.

The thresholds and fitted models that read a cosine assume a default embedder, whose unrelated
texts are near 0. Those of e5, for example, are near 0.7. A few fixed texts measure the difference.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from gatekeeper.inference.encoders import Embedder
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.settings import Settings

Cosines = TypeVar("Cosines", float, FloatArray)

# After conversion, unrelated texts vary at most this much more than with the default embedder.
# Without the limit, a weak embedder's noise would be amplified into matches.
_MAX_NOISE_RATIO = 1.5
# Questions on distinct topics, each with a sentence that answers it.
_PROBE_PAIRS = (
    ("How long should bread dough rise?", "Leave the dough for two hours, until it has doubled."),
    ("When is the rent due?", "The tenant pays the rent on the first day of each month."),
    ("Why did the database crash?", "The server ran out of memory and killed the database."),
    ("Who won the cup final in 1998?", "France beat Brazil by three goals in the final."),
    ("What is the dose for a child?", "Children take 5 ml of the syrup, at most twice a day."),
    ("Which port does the proxy listen on?", "By default the proxy accepts connections on 8080."),
    ("Where do swallows spend the winter?", "In autumn the swallows migrate to southern Africa."),
    ("How much did revenue grow last year?", "Annual sales rose by 12% to $4.1 million."),
    ("Can I get a refund for a cancelled flight?", "If the airline cancels, it repays the fare."),
    ("What causes the tides?", "The gravity of the Moon pulls the oceans towards it."),
    ("Who composed the opera?", "Verdi wrote the music, and it was first staged in Venice."),
    ("How do I change a flat tyre?", "Loosen the nuts, raise the car and fit the spare wheel."),
    ("When did the empire fall?", "The last emperor was deposed in 476, after a long decline."),
    ("How many days of leave do employees get?", "Full-time staff have 25 days of paid holiday."),
    ("Does this function sort in place?", "It returns a sorted copy and leaves the list as it is."),
    ("What soil do tomatoes need?", "Plant tomatoes in rich, well-drained ground in full sun."),
)


@dataclass(frozen=True)
class SimilarityScale:
    """An embedder's cosines between the probe questions and sentences.

    Attributes:
        unrelated_mean: The mean for a question and the answer to another question.
        unrelated_deviation: The standard deviation for those pairs.
        related_mean: The mean for a question and its answer.
        answer_centroid: The mean vector of the answers. A default embedder needs none.
    """

    unrelated_mean: float
    unrelated_deviation: float
    related_mean: float
    answer_centroid: FloatArray | None = field(default=None, compare=False)

    def adapt_to_query(self, query_vector: FloatArray) -> "SimilarityScale":
        """Shift the scale for an English query, since some are closer to all texts than others."""
        if self.answer_centroid is None:
            return self
        mean = float(self.answer_centroid @ query_vector)
        related_mean = mean + self.related_mean - self.unrelated_mean
        return replace(self, unrelated_mean=mean, related_mean=related_mean)

    def convert_cosines(self, cosines: Cosines, target: "SimilarityScale") -> Cosines:
        """Map `cosines` linearly, so that the means of this scale become those of `target`."""
        if self == target:
            return cosines
        divisor = max(
            (self.related_mean - self.unrelated_mean)
            / (target.related_mean - target.unrelated_mean),
            self.unrelated_deviation / target.unrelated_deviation / _MAX_NOISE_RATIO,
        )
        offsets = (cosines - self.unrelated_mean) / (divisor or 1)
        return target.unrelated_mean + offsets  # type: ignore[return-value]


ENGLISH_SCALE = SimilarityScale(0.041, 0.065, 0.583)
"""The result of `measure_scale` for the default `embedder`."""
MULTILINGUAL_SCALE = SimilarityScale(0.024, 0.091, 0.545)
"""The result of `measure_scale` for the default `multilingual_embedder`."""
_local_scales = {
    Settings.embedder: ENGLISH_SCALE,
    Settings.multilingual_embedder: MULTILINGUAL_SCALE,
}


def measure_scale(embed_texts: Callable[..., FloatArray]) -> SimilarityScale:
    """Return the scale of `embed_texts`, which takes texts and `is_query` and normalizes."""
    questions, answers = zip(*_PROBE_PAIRS, strict=True)
    answer_vectors = embed_texts(answers, is_query=False)
    cosines = embed_texts(questions, is_query=True) @ answer_vectors.T
    unrelated = cosines[~np.eye(len(cosines), dtype=bool)]
    return SimilarityScale(
        float(unrelated.mean()),
        float(unrelated.std()),
        float(cosines.diagonal().mean()),
        answer_vectors.mean(axis=0),
    )


def get_local_scale(name: str, settings: Settings) -> SimilarityScale:
    """Return the scale of the local embedder `name`, measuring it once unless it is a default."""
    if name not in _local_scales:
        _local_scales[name] = measure_scale(Embedder(name, settings).embed_texts)
    return _local_scales[name]
