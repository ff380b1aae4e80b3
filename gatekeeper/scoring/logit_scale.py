"""Map an unknown model's scores to the English cross-encoder's logits, by quantile matching.

Both models score the pairs of probe.toml, and a score maps to the logit of the same quantile.
"""

import logging
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import RLock

import numpy as np
import orjson
from cachetools import LRUCache

from gatekeeper.errors import ModelError
from gatekeeper.inference.cache import cache_key
from gatekeeper.scoring.calibration import load_calibration

logger = logging.getLogger(__name__)

ScoreFunction = Callable[[str, Sequence[str]], list[float]]
"""Returns one finite score for each text, given a query and the texts."""

_QUANTILE_LEVELS = np.linspace(0, 1, 25)
_UNRELATED_TOPIC_COUNT = 4
# Scores beyond the probe's range approach this distance from its lowest or highest logit.
_TAIL_LOGITS = 2.0
# A model whose ranking correlates with the reference by less than this is inverted.
_MIN_CORRELATION = -0.5
# Stored scores are valid if the model reproduces them within this fraction of their range.
_SCORE_TOLERANCE = 0.02


@dataclass(frozen=True)
class LogitScale:
    """A strictly increasing, piecewise linear map from a model's `scores` to `logits`."""

    scores: Sequence[float]
    logits: Sequence[float]

    def convert_scores(self, scores: Sequence[float]) -> list[float]:
        """Return the logit of each of `scores`."""
        low, high = self.scores[0], self.scores[-1]
        values = np.array(scores, float)
        excess = (values - values.clip(low, high)) / (high - low or 1)
        tails = _TAIL_LOGITS * excess / (np.abs(excess) + 0.1)
        return list(map(float, np.interp(values, self.scores, self.logits) + tails))


_scales: LRUCache[str, LogitScale] = LRUCache(64)
# Held during the probe, so that concurrent first questions run it once.
_scales_lock = RLock()


def get_logit_scale(
    score_texts: ScoreFunction, *, identity: str, name: str, cache_directory: Path | None
) -> LogitScale:
    """Return a model's scale, which is fitted on first use.

    Args:
        score_texts: Runs the model.
        identity: Identifies the model within this process.
        name: Identifies it in messages and in `cache_directory`.
        cache_directory: Stores the probe's scores for later processes. None stores nothing.

    Raises:
        ModelError: The model fails, or gives relevant texts lower scores than unrelated ones.
    """
    with _scales_lock:
        if identity not in _scales:
            _scales[identity] = _fit_scale(_score_probe(score_texts, name, cache_directory), name)
        return _scales[identity]


def build_probe() -> list[tuple[str, list[str]]]:
    """Return each probe question with its texts: relevant, related and unrelated ones."""
    topics = tomllib.loads(Path(__file__).with_name("probe.toml").read_text("utf-8"))["topics"]
    probe = []
    for index, topic in enumerate(topics):
        passages = topic["passages"]
        others = [topics[index - offset - 1] for offset in range(_UNRELATED_TOPIC_COUNT)]
        # Joined passages have about the length of a chunk.
        groups = [passages[4:0:-1], passages[2:], *(other["passages"][1:5] for other in others)]
        probe.append((topic["question"], [*passages, *map("\n".join, groups)]))
    return probe


def _score_probe(
    score_texts: ScoreFunction, name: str, cache_directory: Path | None
) -> list[float]:
    """Return the model's score for each pair of the probe, from `cache_directory` if possible."""
    probe = build_probe()
    path = cache_directory and cache_directory / "scales" / f"{cache_key(name, probe)[:24]}.json"
    first_scores = score_texts(*probe[0])
    if path and (stored_scores := _load_scores(path, first_scores)):
        return stored_scores
    logger.info("Calibrating the %s.", name)
    scores = first_scores + [score for pair in probe[1:] for score in score_texts(*pair)]
    if path:
        with suppress(OSError):  # A read-only cache only costs each process the whole probe.
            path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(orjson.dumps(scores))
    return scores


def _load_scores(path: Path, first_scores: list[float]) -> list[float] | None:
    """Return the scores at `path`, unless `first_scores` shows that the model has changed."""
    with suppress(OSError, ValueError, TypeError):
        scores = list(map(float, orjson.loads(path.read_bytes())))
        error = np.abs(np.subtract(scores[: len(first_scores)], first_scores)).max()
        is_complete = len(scores) == len(load_calibration().probe_logits)
        if is_complete and error <= _SCORE_TOLERANCE * np.ptp(scores):
            return scores
    return None


def _fit_scale(scores: Sequence[float], name: str) -> LogitScale:
    """Match the quantiles of the probe's `scores` to those of its reference logits."""
    reference = load_calibration().probe_logits
    if min(scores) == max(scores):
        logger.warning(
            "The %s gave all %d calibration texts the score %g, so the threshold and "
            "low_confidence are unreliable.",
            *(name, len(scores), scores[0]),
        )
        return LogitScale(scores[:1], [0.0])
    correlation = np.corrcoef(np.searchsorted(np.sort(scores), scores), reference)[0, 1]
    if correlation < _MIN_CORRELATION:
        raise ModelError(
            f"The {name} scores relevant texts lower than unrelated ones (correlation "
            f"{correlation:.2f}). A higher score must mean more relevant: negate a distance."
        )
    # Quantiles with the same score share the mean of their logits.
    knots, groups = np.unique(np.quantile(scores, _QUANTILE_LEVELS), return_inverse=True)
    logits = np.bincount(groups, np.quantile(reference, _QUANTILE_LEVELS)) / np.bincount(groups)
    return LogitScale(knots.tolist(), logits.tolist())
