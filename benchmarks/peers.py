"""The same work, written the way a user of each peer would write it."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDRegressor

torch.set_default_dtype(torch.float64)
jax.config.update("jax_enable_x64", True)
warnings.simplefilter("ignore", ConvergenceWarning)

TORCH = {
    "batch": torch.optim.SGD,
    "minibatch": torch.optim.SGD,
    "momentum": partial(torch.optim.SGD, momentum=0.5),
    "nesterov": partial(torch.optim.SGD, momentum=0.5, nesterov=True),
    "adagrad": torch.optim.Adagrad,
    "rmsprop": torch.optim.RMSprop,
    "adadelta": torch.optim.Adadelta,
    "adam": torch.optim.Adam,
    "adamax": torch.optim.Adamax,
    "nadam": torch.optim.NAdam,
    "amsgrad": partial(torch.optim.Adam, amsgrad=True),
}
OPTAX = {
    "batch": optax.sgd,
    "minibatch": optax.sgd,
    "momentum": partial(optax.sgd, momentum=0.5),
    "nesterov": partial(optax.sgd, momentum=0.5, nesterov=True),
    "adagrad": partial(optax.adagrad, initial_accumulator_value=0.0, eps=1e-20),
    "rmsprop": partial(optax.rmsprop, decay=0.99, eps_in_sqrt=False),
    "adadelta": optax.adadelta,
    "adam": optax.adam,
    "adamax": optax.adamax,
}
"""Optax's Nadam and AMSGrad are other variants, with other iterates."""


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def shuffled(rows, size, epochs):
    """(steps, size). `size` must divide `rows`."""
    random = np.random.default_rng(0)
    return np.concatenate([random.permutation(rows) for _ in range(epochs)]).reshape(-1, size)


def torch_run(x, y, method, rate, batches, loss=lambda p, y: torch.mean((p - y) ** 2) / 2):
    """The parameters after each step. A batch of None is all rows."""
    matrix, target = torch.from_numpy(with_ones(x)), torch.from_numpy(y)
    theta = torch.zeros(matrix.shape[1], requires_grad=True)
    optimizer = TORCH[method]([theta], lr=rate)
    path, costs = [], []
    for rows in batches:
        optimizer.zero_grad()
        cost = (
            loss(matrix @ theta, target)
            if rows is None
            else loss(matrix[rows] @ theta, target[rows])
        )
        cost.backward()
        optimizer.step()
        path.append(theta.detach().numpy().copy())
        costs.append(cost.item())
    return np.array(path)


def optax_runner(x, y, optimizer, l2=0.0):
    """Return a compiled function from a number of steps, or an array of batches, to the path."""
    data = jnp.asarray(with_ones(x)), jnp.asarray(y)

    @partial(jax.jit, static_argnames="steps")
    def scan(matrix, target, batches, steps):
        def cost(theta, rows):
            residual = (
                matrix @ theta - target if rows is None else matrix[rows] @ theta - target[rows]
            )
            return jnp.mean(residual**2) / 2 + (l2 * theta[1:] @ theta[1:] / 2 if l2 else 0.0)

        def step(carry, rows):
            theta, state = carry
            value, gradient = jax.value_and_grad(cost)(theta, rows)
            updates, state = optimizer.update(gradient, state, theta)
            theta = optax.apply_updates(theta, updates)
            return (theta, state), (theta, value)

        start = jnp.zeros(matrix.shape[1])
        return jax.lax.scan(step, (start, optimizer.init(start)), batches, length=steps)[1]

    return lambda steps=None, batches=None: np.asarray(scan(*data, batches, steps)[0])


def sgd_regressor(rate, epochs, kind=SGDRegressor, **options):
    defaults = {"penalty": None, "learning_rate": "constant", "tol": None, "random_state": 0}
    return kind(eta0=rate, max_iter=epochs, **defaults | options)


def coefficients(model):
    return np.append(model.intercept_, model.coef_)


def scored_each_epoch(x, y, rate, epochs):
    model, costs = sgd_regressor(rate, 1, random_state=np.random.RandomState(0)), []
    for _ in range(epochs):
        model.partial_fit(x, y)
        costs.append(np.mean((model.predict(x) - y) ** 2) / 2)
    return costs
