"""Estimate means and proportions with 95% confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

_Z_95 = 1.959964
_BOOTSTRAP_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """The mean of `count` observations, with its 95% confidence interval."""

    mean: float
    count: int
    interval: tuple[float, float] | None
    """None for the mean of a single observation, whose variance is unknown."""

    @property
    def excludes_zero(self) -> bool:
        """Whether the interval lies entirely above or below zero."""
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


def estimate_proportion(outcomes: Sequence[float]) -> Estimate:
    """Return the proportion of ones in binary `outcomes`, with a Wilson score interval.

    This interval has nonzero width at 0% and 100%.
    """
    count = len(outcomes)
    proportion, correction = sum(outcomes) / count, _Z_95**2 / count
    center = (proportion + correction / 2) / (1 + correction)
    variance = (proportion * (1 - proportion) + correction / 4) / count
    margin = _Z_95 * sqrt(variance) / (1 + correction)
    return Estimate(proportion, count, (max(0.0, center - margin), min(1.0, center + margin)))


def estimate_paired_difference(differences: Sequence[float]) -> Estimate:
    """Return the mean of `differences` between paired binary outcomes (each -1, 0 or 1).

    The interval is Bonett and Price's, which has nonzero width even if all differences are 0.
    """
    count = len(differences)
    win_rate = (sum(difference > 0 for difference in differences) + 1) / (count + 2)
    loss_rate = (sum(difference < 0 for difference in differences) + 1) / (count + 2)
    center = win_rate - loss_rate
    margin = _Z_95 * sqrt((win_rate + loss_rate - center**2) / (count + 2))
    interval = (max(-1.0, center - margin), min(1.0, center + margin))
    return Estimate(sum(differences) / count, count, interval)


def estimate_mean(values: Sequence[float]) -> Estimate:
    """Return the mean of `values`, with a percentile bootstrap interval.

    The bootstrap suits skewed latencies and token counts. Its fixed seed makes it reproducible.
    """
    sample = np.asarray(values, dtype=float)
    count = len(sample)
    if count == 1:
        return Estimate(float(sample[0]), 1, None)
    indices = np.random.default_rng(0).integers(count, size=(_BOOTSTRAP_RESAMPLES, count))
    low, high = np.quantile(sample[indices].mean(axis=1), [0.025, 0.975])
    return Estimate(float(sample.mean()), count, (float(low), float(high)))
