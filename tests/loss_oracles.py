"""Oracles for the losses and for the methods that need more than a gradient.

They are written from the definitions, and share no code with the service.
"""

import numpy as np
from scipy.optimize import linprog, minimize_scalar
from scipy.special import expit, xlogy

from tests.oracles import Objective, noisy_plane


def outcomes(loss, rows, features, seed=0):
    x, y = noisy_plane(rows, features, seed, noise=0.0)
    random, signal = np.random.default_rng(seed), (y - y.mean()) / (y.std() or 1)
    if loss == "logistic":
        return x, 1.0 * (random.random(rows) < expit(signal))
    return x, 1.0 * random.poisson(
        np.exp(1 + signal / 2)
    ) if loss == "poisson" else y + random.standard_t(2, rows)


class LossObjective(Objective):
    def __init__(
        self,
        x,
        y,
        weights=None,
        fit_intercept=True,
        l2=0.0,
        l1=0.0,
        loss="squared",
        huber_delta=np.inf,
    ):
        super().__init__(x, y, weights, fit_intercept, l2)
        self.loss, self.delta = loss, huber_delta
        self.l1 = np.array([0.0] * fit_intercept + [l1] * (len(self.penalty) - fit_intercept))

    def mean(self, p):
        return {"logistic": expit, "poisson": np.exp}.get(self.loss, np.asarray)(p)

    def losses(self, p, y):
        if self.loss == "logistic":
            return np.logaddexp(0, p) - y * p
        if self.loss == "poisson":
            return np.exp(p) - y * p - y + xlogy(y, y)
        size = np.minimum(np.abs(p - y), self.delta)
        return size**2 / 2 + size * (np.abs(p - y) - size)

    def cost(self, theta, rows=slice(None)):
        losses = self.losses(self.matrix[rows] @ theta, self.y[rows])
        return (
            np.mean(self.weights[rows] * losses)
            + self.penalty @ theta**2 / 2
            + self.l1 @ np.abs(theta)
        )

    def gradient(self, theta, rows=slice(None)):
        slopes = np.clip(
            self.mean(self.matrix[rows] @ theta) - self.y[rows], -self.delta, self.delta
        )
        return (self.weights[rows] * slopes) @ self.matrix[rows] / len(
            slopes
        ) + self.penalty * theta

    def hessian(self, theta):
        mean = self.mean(self.matrix @ theta)
        curvature = {"logistic": mean * (1 - mean), "poisson": mean}.get(
            self.loss, np.abs(mean - self.y) <= self.delta
        )
        return self.matrix.T * (self.weights * curvature) @ self.matrix / len(mean) + np.diag(
            self.penalty
        )

    def shrink(self, theta, rate):
        return np.sign(theta) * np.maximum(np.abs(theta) - rate * self.l1, 0)

    def violation(self, theta):
        """Return the worst violation of the optimality conditions, relative to its column."""
        gradient = self.gradient(theta)
        left = np.where(theta == 0, self.shrink(gradient, 1), gradient + self.l1 * np.sign(theta))
        sizes = np.abs(self.matrix).mean(axis=0) * min(self.delta, np.abs(self.y).mean())
        return np.max(np.abs(left) / np.where(sizes > 0, sizes, 1))

    def constant_cost(self):
        return minimize_scalar(
            lambda p: np.mean(self.weights * self.losses(p, self.y)), (0, 0.1), tol=1e-12
        ).fun

    def is_separable(self):
        """Return whether some direction lowers a row's loss for ever, and raises no row's."""
        matrix, y = self.matrix[self.weights > 0], self.y[self.weights > 0]
        free = np.ones(len(y), bool) if self.loss == "logistic" else y == 0
        rows = matrix[free] * np.where(y[free] > 0, 1, -1)[:, None]
        bounds = np.append(np.zeros(len(rows)), np.ones(len(rows)))
        best = linprog(
            -rows.sum(axis=0),
            np.vstack([-rows, rows]),
            bounds,
            matrix[~free],
            0 * y[~free],
            (None, None),
        )
        return -best.fun > 0.5


def fista_path(objective, rate, steps):
    path, ahead, t = [np.zeros(len(objective.l1))], np.zeros(len(objective.l1)), 1
    for _ in range(steps):
        path.append(objective.shrink(ahead - rate * objective.gradient(ahead), rate))
        t, last = (1 + np.sqrt(1 + 4 * t**2)) / 2, t
        ahead = path[-1] + (last - 1) / t * (path[-1] - path[-2])
    return path


def saga_path(objective, rate, batches):
    path, table = [np.zeros(len(objective.l1))], np.zeros(objective.matrix.shape)
    for (row,) in batches:
        gradient = objective.gradient(path[-1], [row])
        step = gradient - table[row] + table.mean(axis=0)
        table[row] = gradient - objective.penalty * path[-1]
        path.append(objective.shrink(path[-1] - rate * step, rate))
    return path


def sweep_path(objective, steps):
    """For the squared loss."""
    path, curvatures = [np.zeros(len(objective.l1))], objective.hessian(0 * objective.l1).diagonal()
    for _ in range(steps):
        theta = path[-1].copy()
        for j, curvature in enumerate(curvatures):
            theta[j] = objective.shrink(
                theta - objective.gradient(theta) / curvature, 1 / curvature
            )[j]
        path.append(theta)
    return path


def bfgs_path(objective, rate, steps, memory):
    """With the inverse Hessian as a full matrix, rebuilt in each step from the last pairs."""
    path, identity = [np.zeros(len(objective.l1))], np.eye(len(objective.l1))
    for _ in range(steps):
        moves = np.diff(path, axis=0)[-memory:]
        changes = np.diff([objective.gradient(theta) for theta in path], axis=0)[-memory:]
        inverse = identity * (
            moves[-1] @ changes[-1] / (changes[-1] @ changes[-1]) if len(moves) else 1
        )
        for s, y in zip(moves, changes, strict=True):
            turn = identity - np.outer(s, y) / (s @ y)
            inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
        path.append(path[-1] - rate * inverse @ objective.gradient(path[-1]))
    return path
