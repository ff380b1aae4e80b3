"""Weighted fits for the calibration: ridge regressions and a small neural network."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from gatekeeper.scoring.features import Features
from gatekeeper.scoring.network import Network

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""Maps coefficients to the loss and its gradient."""


class Example(NamedTuple):
    """The labelled rows of one question."""

    features: Features
    labels: np.ndarray
    """For each row of `features`, whether it is the evidence."""
    weight: float


def fit_logistic(
    examples: Sequence[Example], names: Sequence[str], ridge: float = 1e-3
) -> dict[str, float]:
    """Return a "bias" and a coefficient for each of `names`, treating rows as independent."""
    rows, labels = _stack_examples(examples, names)
    rows = np.column_stack([rows, np.ones(len(rows))])
    weights = np.concatenate([np.full(len(example.labels), example.weight) for example in examples])
    penalties = np.r_[np.full(len(names), ridge), 0]

    def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = rows @ coefficients
        loss = weights @ np.logaddexp(0, np.where(labels, -log_odds, log_odds))
        gradient = (weights * (expit(log_odds) - labels)) @ rows
        return loss + penalties @ coefficients**2, gradient + 2 * penalties * coefficients

    return _minimize_loss(compute_loss, [*names, "bias"])


def fit_softmax(examples: Sequence[Example], ridges: dict[str, float]) -> dict[str, float]:
    """Return coefficients for the features in `ridges` that pick a labelled row per example."""
    rows, labels = _stack_examples(examples, list(ridges))
    groups = np.repeat(np.arange(len(examples)), [len(example.labels) for example in examples])
    weights = np.array([example.weight for example in examples])
    penalties = np.array(list(ridges.values()))

    def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = rows @ coefficients
        mass = np.exp(logits - logits.mean())
        total, positive = np.bincount(groups, mass), np.bincount(groups, mass * labels)
        row_gradients = weights[groups] * mass * (1 / total[groups] - labels / positive[groups])
        loss = weights @ np.log(total / positive) + penalties @ coefficients**2
        return loss, row_gradients @ rows + 2 * penalties * coefficients

    return _minimize_loss(compute_loss, list(ridges))


def _stack_examples(
    examples: Sequence[Example], names: Sequence[str], dtype: type = float
) -> tuple[np.ndarray, np.ndarray]:
    rows = [np.column_stack([example.features[name] for name in names]) for example in examples]
    labels = np.concatenate([example.labels for example in examples])
    return np.vstack(rows, dtype=dtype), labels.astype(bool)


def _minimize_loss(loss: Loss, names: Sequence[str]) -> dict[str, float]:
    coefficients = minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    return dict(zip(names, coefficients.round(3).tolist(), strict=True))


def fit_projection(examples: Sequence[Example], name: str, ridge: float) -> list[float]:
    """Return coefficients for the matrix feature `name` that rank labelled rows first.

    The other features are fitted beside it, so that the projection learns only what they lack.
    """
    names = [other for other in examples[0].features if other != name]
    rows, labels = _stack_examples(examples, [*names, name], np.float32)
    rows -= rows.mean(0)
    scales = rows.std(0) + 1e-3
    rows /= scales
    groups = np.repeat(np.arange(len(examples)), [len(example.labels) for example in examples])
    targets = labels / np.bincount(groups, labels)[groups]
    weights = np.array([example.weight for example in examples])
    weights /= weights.sum()
    penalties = np.where(np.arange(rows.shape[1]) < len(names), 0, ridge)

    def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (rows @ coefficients.astype(np.float32)).astype(float)
        totals = np.bincount(groups, np.exp(logits))
        loss = weights @ (np.log(totals) - np.bincount(groups, targets * logits))
        errors = weights[groups] * (np.exp(logits) / totals[groups] - targets)
        gradient = errors.astype(np.float32) @ rows + 2 * penalties * coefficients
        return loss + penalties @ coefficients**2, gradient

    options = {"maxiter": 60}
    result = minimize(
        compute_loss, np.zeros(len(scales)), jac=True, method="L-BFGS-B", options=options
    )
    return (result.x / scales)[len(names) :].round(4).tolist()


def fit_network(
    examples: Sequence[Example],
    hidden_sizes: Sequence[int],
    *,
    epochs: int,
    weight_decay: float,
) -> Network:
    """Fit a multilayer perceptron that predicts each row's label from all its features."""
    import torch

    torch.manual_seed(0)
    names = list(examples[0].features)
    rows, labels = _stack_examples(examples, names, np.float32)
    means, scales = rows.mean(0), rows.std(0) + 0.05
    inputs, targets = torch.tensor((rows - means) / scales), torch.tensor(labels).float()
    weights = torch.tensor(
        np.concatenate([np.full(len(item.labels), item.weight) for item in examples])
    ).float()
    weights /= weights.mean()
    layers = [torch.nn.Linear(*sizes) for sizes in pairwise([len(names), *hidden_sizes, 1])]
    modules = [torch.nn.Dropout(0.05)]
    for layer in layers[:-1]:
        modules += [layer, torch.nn.ReLU()]
    network = torch.nn.Sequential(*modules, layers[-1])
    batch_size = min(2048, len(rows) // 16)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=weight_decay)
    step_count = epochs * -(-len(rows) // batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=step_count)
    for _ in range(epochs):
        for batch in torch.randperm(len(rows)).split(batch_size):
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(
                network(inputs[batch])[:, 0], targets[batch], weights[batch]
            ).backward()
            optimizer.step()
            schedule.step()
    matrices = [layer.weight.detach().double().numpy().T for layer in layers]
    biases = [layer.bias.detach().double().numpy() for layer in layers]
    # Folding the standardization into the first layer leaves nothing else to store.
    matrices[0] = matrices[0] / scales[:, None]
    biases[0] = biases[0] - means @ matrices[0]
    return Network(
        names,
        [matrix.round(4).tolist() for matrix in matrices],
        [bias.round(4).tolist() for bias in biases],
    )
