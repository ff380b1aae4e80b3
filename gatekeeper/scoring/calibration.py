"""Convert features and raw logits to probabilities and scores.

scripts/fit_calibration.py fits the parameters and writes them to calibration.json.
"""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import orjson

from gatekeeper.inference.runtime import FloatArray
from gatekeeper.scoring.features import Features
from gatekeeper.scoring.network import Network

THRESHOLD_SCORE = 0.6
"""The default of the `threshold` setting."""
THRESHOLD_PROBABILITY = 0.01
"""The probability that maps to THRESHOLD_SCORE. It is low, to favour recall over tokens."""
_LOG_ODDS_SCALE = 0.6


@dataclass
class Calibration:
    """The fitted parameters of the embedded scorer."""

    weights: dict[str, dict[str, float]]
    """For each linear model, the weight of each feature in its log-odds."""
    head_weights: dict[str, list[float]]
    """For each cross-encoder, the weight of each attention head in locating the evidence."""
    logit_scales: dict[str, list[list[float]]]
    """For each cross-encoder, quantiles of its logits and the English model's same quantiles."""
    state_weights: dict[str, list[float]]
    """For each cross-encoder, a projection of a sentence's hidden state onto its relevance."""
    probe_logits: list[float]
    """The English cross-encoder's logit for each pair of the probe set."""
    span_model: Network
    """Estimates the probability that an answer needs a sentence."""
    question_digests: list[str]
    """A hash of each question that the parameters were fitted on, for the evaluation report."""

    def compute_log_odds(self, linear_model: str, features: Features) -> FloatArray:
        """Apply the weights named `linear_model` to `features`, giving log-odds for each row."""
        weights = self.weights[linear_model]
        total = sum(weight * features[name] for name, weight in weights.items() if name != "bias")
        return np.asarray(total + weights.get("bias", 0), np.float32)

    def rescale_logit(self, model: str, logit: float) -> float:
        """Map a `logit` of the cross-encoder `model` to the English model's scale."""
        scale = self.logit_scales.get(model)
        return float(np.interp(logit, scale[0], scale[1])) if scale else logit

    def project_states(self, model: str, states: FloatArray) -> FloatArray:
        """Reduce each row of `states` to one value; 0 for an unfitted `model`."""
        weights = self.state_weights.get(model)
        return (
            states @ np.array(weights, np.float32) if weights else np.zeros(len(states), np.float32)
        )

    def combine_attention(self, model: str, attention: FloatArray) -> FloatArray:
        """Reduce `attention` (sentences by heads) to one value for each sentence.

        The heads of a `model` without fitted weights count equally.
        """
        head_count = attention.shape[1]
        weights = np.array(self.head_weights.get(model) or [1 / head_count] * head_count)
        return np.asarray(np.log(attention + 1e-4) @ weights, np.float32)


@cache
def load_calibration() -> Calibration:
    """Return the bundled calibration, which is read once for each process."""
    values = orjson.loads(Path(__file__).with_name("calibration.json").read_bytes())
    return Calibration(**values | {"span_model": Network(**values["span_model"])})


def sigmoid(log_odds: float) -> float:
    """Convert `log_odds` to a probability."""
    return 1 / (1 + math.exp(-max(-30.0, log_odds)))


def to_log_odds(probability: float) -> float:
    """Convert `probability` to log-odds, which stay finite at 0 and 1."""
    probability = min(max(probability, 1e-9), 1 - 1e-9)
    return math.log(probability / (1 - probability))


def probability_to_score(probability: float) -> float:
    """Return the public score of a chunk that contains evidence with this `probability`."""
    offset = to_log_odds(probability) - to_log_odds(THRESHOLD_PROBABILITY)
    return sigmoid(to_log_odds(THRESHOLD_SCORE) + _LOG_ODDS_SCALE * offset)


def score_to_probability(score: float) -> float:
    """Return the probability that a chunk with this public `score` contains evidence."""
    offset = to_log_odds(score) - to_log_odds(THRESHOLD_SCORE)
    return sigmoid(to_log_odds(THRESHOLD_PROBABILITY) + offset / _LOG_ODDS_SCALE)
