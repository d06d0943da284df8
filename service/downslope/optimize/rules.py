"""The update rules, each written once.

A rule takes the gradient g, its own state (all zero at first), the learning rate α and the step
number t (from 1). It returns the update, which is subtracted from the parameters, and its new
state. It is a pure function, and broadcasts over any axes. At a constant rate, each gives the
iterates of its namesake in `torch.optim`, if it has one.

Numba may compile a rule for single numbers, so use only arithmetic, numpy's ufuncs and the other
functions of this module.
"""

from typing import Any

import numpy as np

from downslope.arrays import Array

State = tuple[Any, ...]
Rate = float | Array
Update = tuple[Array, State]


def descent(gradient: Array, state: State, rate: Rate, step: int) -> Update:
    """θ ← θ - αg"""
    return rate * gradient, state


def heavy_ball(gradient: Array, state: State, rate: Rate, step: int, *, momentum: float) -> Update:
    """v ← γv + αg;  θ ← θ - v  (Polyak, 1964)

    >>> heavy_ball(2.0, (1.0,), 0.25, 1, momentum=0.5)
    (1.0, (1.0,))
    """
    velocity = momentum * state[0] + rate * gradient
    return velocity, (velocity,)


def nesterov(gradient: Array, state: State, rate: Rate, step: int, *, momentum: float) -> Update:
    """v ← γv + αg;  θ ← θ - (γv + αg)  (Nesterov, 1983)

    This is the form in which θ is the look-ahead point.

    >>> nesterov(2.0, (1.0,), 0.25, 1, momentum=0.5)
    (1.0, (1.0,))
    """
    push = rate * gradient
    velocity = momentum * state[0] + push
    return momentum * velocity + push, (velocity,)


def adagrad(gradient: Array, state: State, rate: Rate, step: int, *, epsilon: float) -> Update:
    """s ← s + g²;  θ ← θ - αg / (√s + ε)  (Duchi, Hazan and Singer, 2011)"""
    squares = state[0] + gradient * gradient
    return rate * gradient / (np.sqrt(squares) + epsilon), (squares,)


def rmsprop(
    gradient: Array, state: State, rate: Rate, step: int, *, rho: float, epsilon: float
) -> Update:
    """s ← ρs + (1 - ρ)g²;  θ ← θ - αg / (√s + ε)  (Tieleman and Hinton, 2012)"""
    square = _blend(state[0], gradient * gradient, rho)
    return rate * gradient / (np.sqrt(square) + epsilon), (square,)


def adadelta(
    gradient: Array, state: State, rate: Rate, step: int, *, rho: float, epsilon: float
) -> Update:
    """s ← ρs + (1 - ρ)g²;  Δ = g√(d + ε) / √(s + ε);  θ ← θ - αΔ  (Zeiler, 2012)

    Afterwards d ← ρd + (1 - ρ)Δ², so that the next step is scaled by the size of the recent ones.
    """
    square = _blend(state[0], gradient * gradient, rho)
    delta = gradient * np.sqrt((state[1] + epsilon) / (square + epsilon))
    return rate * delta, (square, _blend(state[1], delta * delta, rho))


def adam(
    gradient: Array,
    state: State,
    rate: Rate,
    step: int,
    *,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> Update:
    """m ← β₁m + (1 - β₁)g;  s ← β₂s + (1 - β₂)g²;  θ ← θ - αm̂ / (√ŝ + ε)  (Kingma and Ba, 2015)

    m̂ = m / (1 - β₁ᵗ) and ŝ = s / (1 - β₂ᵗ) undo the bias of starting from zero.
    """
    mean = _blend(state[0], gradient, beta1)
    square = _blend(state[1], gradient * gradient, beta2)
    update = _adam_update(mean, square, rate / (1 - beta1**step), 1 - beta2**step, epsilon)
    return update, (mean, square)


def amsgrad(
    gradient: Array,
    state: State,
    rate: Rate,
    step: int,
    *,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> Update:
    """Adam, with the greatest s so far in the place of s  (Reddi, Kale and Kumar, 2018)"""
    mean = _blend(state[0], gradient, beta1)
    square = _blend(state[1], gradient * gradient, beta2)
    peak = np.maximum(state[2], square)
    update = _adam_update(mean, peak, rate / (1 - beta1**step), 1 - beta2**step, epsilon)
    return update, (mean, square, peak)


def adamax(
    gradient: Array,
    state: State,
    rate: Rate,
    step: int,
    *,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> Update:
    """m ← β₁m + (1 - β₁)g;  p ← max(β₂p, |g| + ε);  θ ← θ - αm̂ / p  (Kingma and Ba, 2015)"""
    mean = _blend(state[0], gradient, beta1)
    peak = np.maximum(beta2 * state[1], np.abs(gradient) + epsilon)
    return rate / (1 - beta1**step) * mean / peak, (mean, peak)


def nadam(
    gradient: Array,
    state: State,
    rate: Rate,
    step: int,
    *,
    beta1: float,
    beta2: float,
    epsilon: float,
    momentum_decay: float,
) -> Update:
    """Adam, with m̂ = μₜ₊₁m / (1 - μ₁…μₜ₊₁) + (1 - μₜ)g / (1 - μ₁…μₜ)  (Dozat, 2016)

    The momentum is μₜ = β₁(1 - 0.96^(tψ) / 2), where ψ is `momentum_decay`.
    """
    mean = _blend(state[0], gradient, beta1)
    square = _blend(state[1], gradient * gradient, beta2)
    now = beta1 * (1 - 0.96 ** (step * momentum_decay) / 2)
    ahead = beta1 * (1 - 0.96 ** ((step + 1) * momentum_decay) / 2)
    bias = _blend(state[2], 1.0, now)  # 1 - μ₁…μₜ
    corrected = ahead / _blend(bias, 1.0, ahead) * mean + (1 - now) / bias * gradient
    return _adam_update(corrected, square, rate, 1 - beta2**step, epsilon), (mean, square, bias)


def radam(
    gradient: Array,
    state: State,
    rate: Rate,
    step: int,
    *,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> Update:
    """Adam with a rate that rises towards α as s becomes certain  (Liu et al., 2020)

    While s is in effect a mean of no more than 5 gradients, the step is θ ← θ - αm̂.
    """
    mean = _blend(state[0], gradient, beta1)
    square = _blend(state[1], gradient * gradient, beta2)
    rate = rate / (1 - beta1**step)
    bias = 1 - beta2**step
    most = 2 / (1 - beta2) - 1
    length = most - 2 * step * beta2**step / bias
    if length <= 5:
        return rate * mean, (mean, square)
    share = ((length - 4) * (length - 2) * most / ((most - 4) * (most - 2) * length)) ** 0.5
    return _adam_update(mean, square, rate * share * bias**0.5, 1.0, epsilon), (mean, square)


def lion(
    gradient: Array, state: State, rate: Rate, step: int, *, beta1: float, beta2: float
) -> Update:
    """θ ← θ - α sign(β₁m + (1 - β₁)g);  m ← β₂m + (1 - β₂)g  (Chen et al., 2023)"""
    update = rate * np.sign(_blend(state[0], gradient, beta1))
    return update, (_blend(state[0], gradient, beta2),)


def _blend(average: Any, value: Any, memory: float) -> Any:
    return memory * average + (1 - memory) * value


def _adam_update(mean: Array, square: Array, rate: Rate, bias: float, epsilon: float) -> Array:
    update: Array = rate * mean / (np.sqrt(square / bias) + epsilon)
    return update
