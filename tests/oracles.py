"""Slow, obvious versions of what the service computes. They share no code with it."""

import math
from fractions import Fraction

import numpy as np


def noisy_plane(rows, features, seed=0, noise=0.5):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)) * random.uniform(0.5, 1.5, features) + random.uniform(-0.5, 0.5, features)
    return x, 1.5 + x @ random.normal(size=features) + noise * random.normal(size=rows)


class Objective:
    """The cost, straight from its definition."""

    def __init__(self, x, y, weights=None, fit_intercept=True, l2=0.0):
        x = np.asarray(x, float).reshape(len(y), -1)
        self.matrix = np.column_stack([np.ones(len(y)), x]) if fit_intercept else x
        self.y = np.asarray(y, float)
        self.weights = np.ones(len(y)) if weights is None else np.asarray(weights) / np.mean(weights)
        self.penalty = np.array([0.0] * fit_intercept + [l2] * x.shape[1])

    def cost(self, theta, rows=slice(None)):
        residual = self.matrix[rows] @ theta - self.y[rows]
        return np.mean(self.weights[rows] * residual**2) / 2 + self.penalty @ theta**2 / 2

    def gradient(self, theta, rows=slice(None)):
        residual = self.matrix[rows] @ theta - self.y[rows]
        return (self.weights[rows] * residual) @ self.matrix[rows] / len(residual) + self.penalty * theta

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


def naive_rate(rate, schedule, step):
    match schedule:
        case {"type": "step", "every": every, "factor": factor}:
            return rate * factor ** (step // every)
        case {"type": "exponential", "factor": factor}:
            return rate * factor**step
        case {"type": "inverse_time", "decay": decay}:
            return rate / (1 + decay * step)
        case {"type": "cosine", "steps": steps, "final": final}:
            return rate * (final + (1 - final) * (1 + math.cos(math.pi * min(step, steps) / steps)) / 2)
    return rate


def rational_optimum(columns, y, weights=None):
    """The normal equations solved with no rounding at all. Entries are floats or Fractions."""
    columns = [[Fraction(value) for value in np.asarray(column).tolist()] for column in [*columns, y]]
    weights = [Fraction(value) for value in ([1] * len(y) if weights is None else weights)]
    system = [[sum(w * p * q for w, p, q in zip(weights, a, b, strict=True)) for b in columns] for a in columns[:-1]]
    for index in range(len(system)):
        pivot = [value / system[index][index] for value in system[index]]
        system = [[value - row[index] * part for value, part in zip(row, pivot, strict=True)] for row in system]
        system[index] = pivot
    return np.array([float(row[-1]) for row in system])


def assert_close(got, want, tolerance=1e-9):
    """Relative to the largest value so far, which suits paths that pass through zero or blow up."""
    got, want = np.asarray(got, float), np.asarray(want, float)
    assert got.shape == want.shape
    size = np.maximum.accumulate(np.abs(want).reshape(len(want), -1).max(axis=1))
    error = np.abs(got - want).reshape(len(want), -1).max(axis=1)
    assert (error <= tolerance * size + 1e-13).all(), f"off by {(error / (size + 1e-300)).max():.2g}"
