"""`Network`, a small multilayer perceptron over named features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatekeeper.inference.runtime import FloatArray
from gatekeeper.scoring.features import Features


@dataclass(frozen=True)
class Network:
    """Fitted layers with ReLU between them and a sigmoid at the end."""

    feature_names: list[str]
    matrices: list[list[list[float]]]
    """For each layer, one row for each input and one column for each output."""
    biases: list[list[float]]

    def predict(self, features: Features) -> FloatArray:
        """Return a probability for each row of `features`."""
        values = np.column_stack([features[name] for name in self.feature_names]).astype(np.float32)
        for depth, (matrix, bias) in enumerate(self._layers):
            # Unlike `@`, einsum starts no BLAS threads, which would compete with the encoders'.
            values = np.einsum("ri,io->ro", values.clip(0) if depth else values, matrix) + bias
        return np.asarray(1 / (1 + np.exp(-values[:, 0].clip(-30, 30))), np.float32)

    @cached_property
    def _layers(self) -> list[tuple[FloatArray, FloatArray]]:
        return [
            (np.array(matrix, np.float32), np.array(bias, np.float32))
            for matrix, bias in zip(self.matrices, self.biases, strict=True)
        ]
