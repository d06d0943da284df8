"""Slow, obvious versions of what the service computes. They share no code with it."""

import math
from fractions import Fraction

import numpy as np


def noisy_plane(rows, features, seed=0, noise=0.5):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)) * random.uniform(0.5, 1.5, features) + random.uniform(
        -0.5, 0.5, features
    )
    return x, 1.5 + x @ random.normal(size=features) + noise * random.normal(size=rows)


class Objective:
    """The cost, straight from its definition."""

    def __init__(self, x, y, weights=None, fit_intercept=True, l2=0.0):
        x = np.asarray(x, float).reshape(len(y), -1)
        self.matrix = np.column_stack([np.ones(len(y)), x]) if fit_intercept else x
        self.y = np.asarray(y, float)
        self.weights = (
            np.ones(len(y)) if weights is None else np.asarray(weights) / np.mean(weights)
        )
        self.penalty = np.array([0.0] * fit_intercept + [l2] * x.shape[1])

    def cost(self, theta, rows=slice(None)):
        residual = self.matrix[rows] @ theta - self.y[rows]
        return np.mean(self.weights[rows] * residual**2) / 2 + self.penalty @ theta**2 / 2

    def gradient(self, theta, rows=slice(None)):
        residual = self.matrix[rows] @ theta - self.y[rows]
        return (self.weights[rows] * residual) @ self.matrix[rows] / len(
            residual
        ) + self.penalty * theta

    def optimum(self):
        root = np.sqrt(self.weights / len(self.y))
        stacked = np.vstack([self.matrix * root[:, None], np.diag(np.sqrt(self.penalty))])
        return np.linalg.lstsq(stacked, np.append(self.y * root, 0 * self.penalty))[0]

    def relative_gap(self, theta):
        best = self.cost(self.optimum())
        spread = np.mean(self.weights * (self.y - np.mean(self.weights * self.y)) ** 2) / 2
        return (self.cost(theta) - best) / max(best, 1e-6 * spread)


def naive_path(objective, start, batches, rates, momentum=0.0, nesterov=False):
    theta, velocity, path = np.array(start, float), 0.0, [np.array(start, float)]
    for rows, rate in zip(batches, rates, strict=True):
        gradient = objective.gradient(theta, rows)
        velocity = momentum * velocity + rate * gradient
        theta = theta - (momentum * velocity + rate * gradient if nesterov else velocity)
        path.append(theta)
    return np.array(path)


def naive_adaptive_path(objective, method, batches, rate, **settings):
    """Return the path of an adaptive rule, computed as its paper states it.

    It takes one parameter at a time, and sums over the whole past where the paper does.
    """
    memory = {"rmsprop": 0.99, "adadelta": 0.9}.get(method)
    rho, beta1, beta2 = (
        settings.get("rho", memory),
        settings.get("beta1", 0.9),
        settings.get("beta2", 0.999),
    )
    epsilon = settings.get("epsilon", {"adagrad": 1e-10, "adadelta": 1e-6}.get(method, 1e-8))

    def average(values, decay):
        return (1 - decay) * float(np.dot(decay ** np.arange(len(values))[::-1], values))

    def move(g, past):
        t, squares = len(g), np.square(g)
        if method == "adagrad":
            return g[-1] / (math.sqrt(squares.sum()) + epsilon)
        if method == "rmsprop":
            return g[-1] / (math.sqrt(average(squares, rho)) + epsilon)
        if method == "adadelta":
            past.append(
                g[-1]
                * math.sqrt(
                    (average(np.square(past), rho) + epsilon) / (average(squares, rho) + epsilon)
                )
            )
            return past[-1]
        first, second = average(g, beta1) / (1 - beta1**t), average(squares, beta2)
        if method == "adamax":
            return first / max(beta2 ** np.arange(t)[::-1] * (np.abs(g) + epsilon))
        if method == "amsgrad":
            past.append(second)
            second = max(past)
        if method == "nadam":
            mu = beta1 * (
                1 - 0.96 ** (np.arange(1, t + 2) * settings.get("momentum_decay", 0.004)) / 2
            )
            first = mu[-1] * average(g, beta1) / (1 - mu.prod()) + (1 - mu[-2]) * g[-1] / (
                1 - mu[:-1].prod()
            )
        return first / (math.sqrt(second / (1 - beta2**t)) + epsilon)

    path, gradients = [np.zeros(objective.matrix.shape[1])], []
    pasts = [[] for _ in path[0]]
    for rows in batches:
        gradients.append(objective.gradient(path[-1], rows))
        path.append(path[-1] - rate * np.array(list(map(move, np.transpose(gradients), pasts))))
    return np.array(path)


def naive_rate(rate, schedule, step):
    match schedule:
        case {"type": "step", "every": every, "factor": factor}:
            return rate * factor ** (step // every)
        case {"type": "exponential", "factor": factor}:
            return rate * factor**step
        case {"type": "inverse_time", "decay": decay}:
            return rate / (1 + decay * step)
        case {"type": "cosine", "steps": steps, "final": final}:
            return rate * (
                final + (1 - final) * (1 + math.cos(math.pi * min(step, steps) / steps)) / 2
            )
    return rate


def rational_optimum(columns, y, weights=None):
    """The normal equations solved with no rounding at all. Entries are floats or Fractions."""
    columns = [
        [Fraction(value) for value in np.asarray(column).tolist()] for column in [*columns, y]
    ]
    weights = [Fraction(value) for value in ([1] * len(y) if weights is None else weights)]
    system = [
        [sum(w * p * q for w, p, q in zip(weights, a, b, strict=True)) for b in columns]
        for a in columns[:-1]
    ]
    for index in range(len(system)):
        pivot = [value / system[index][index] for value in system[index]]
        system = [
            [value - row[index] * part for value, part in zip(row, pivot, strict=True)]
            for row in system
        ]
        system[index] = pivot
    return np.array([float(row[-1]) for row in system])


def assert_close(got, want, tolerance=1e-9):
    """Relative to the largest value so far, which suits paths that pass through zero or blow up."""
    got, want = np.asarray(got, float), np.asarray(want, float)
    assert got.shape == want.shape
    size = np.maximum.accumulate(np.abs(want).reshape(len(want), -1).max(axis=1))
    error = np.abs(got - want).reshape(len(want), -1).max(axis=1)
    assert (error <= tolerance * size + 1e-13).all(), (
        f"off by {(error / (size + 1e-300)).max():.2g}"
    )
