"""The catalogue of known mistakes.

A mistake is a function of the stated loop. It yields *suspects*: the loops that the mistake would
make of it, each with a message for the user. The first suspect that reproduces the whole trajectory
is reported, under the function's name.

To add a mistake, write such a function, and list it in `CATALOGUE` and in `MistakeCode`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from downslope.arrays import Array, Indices
from downslope.checking.replay import Loop, Steps
from downslope.glm.families import ExponentialFamily
from downslope.optimize import algorithms
from downslope.optimize.rules import State, Update
from downslope.schemas.checks import Explanation

Suspects = Iterator[tuple[Loop, str]]

LARGEST_BROADCAST = 2048
"""A batch may have this many rows, if `broadcast_residual` has to form all pairs of them."""


# Mistakes in the gradient.


def gradient_scale(loop: Loop) -> Suspects:
    """Suspect a wrong factor on the gradient, and then a wrong divisor of the batch's sum."""
    stated = loop.transforms.gradient_scale
    is_linear = loop.plan.theory.is_linear
    scales = [1.0, 2.0, 0.5]
    if is_linear:
        scales += _fitted_scales(loop)
    for scale in scales:
        if scale == stated:
            continue
        message = f"The loop multiplies the gradient by {scale:.6g}, not by {stated:g}."
        if 2 in (scale, stated):
            message += " MSELoss has no ½, which makes it 2."
        if is_linear:
            message += " A wrong learning rate can look the same."
        message += f" If that is meant, set gradient_scale to {scale:.6g}."
        yield loop.with_transforms(gradient_scale=scale), message

    for scale in dict.fromkeys([stated, 1.0, 2.0]):
        for suspect, message in _wrong_divisors(loop.with_transforms(gradient_scale=scale)):
            if scale != stated:
                message += f" Its gradient_scale is {scale:g}."
            yield suspect, message


def _fitted_scales(loop: Loop) -> list[float]:
    """Return the gradient scale that fits the first steps best: rounded, and then exact.

    The errors of a linear rule are linear in the scale, so two replays are enough to find it.
    """

    def first_errors(scale: float) -> Array:
        stretches = islice(loop.with_transforms(gradient_scale=scale).replay(), 4)
        return np.concatenate([errors for errors, _ in stretches]).ravel()

    errors = first_errors(1.0)
    change = errors - first_errors(2.0)
    best = float(1 + errors @ change / (change @ change))
    # If a far smaller scale fits too, the loop ignores its gradient, and the fit is only rounding.
    if not 0 < best < np.inf or loop.with_transforms(gradient_scale=best / 1000).reproduces():
        return []
    return [float(f"{best:.3g}"), best]


def _wrong_divisors(loop: Loop) -> Suspects:
    batching = loop.plan.batching
    if loop.transforms.summed:
        message = "The loop takes the mean over each batch, and not the sum."
        yield loop.with_transforms(summed=None), message
        return
    advice = "The loop sums the loss over each batch. Take its mean"
    yield loop.with_transforms(summed=batching), f'{advice}, or set reduction to "sum".'
    if loop.objective.penalty:  # Beside a sum, a penalty is usually added only once.
        yield replace(loop, divisor=1), f"{advice}, which the penalty is weighed against."
    if not batching.full:
        yield (
            replace(loop, divisor=batching.rows),
            f"The loop divides each batch by all {batching.rows:,} rows. Divide by its own size.",
        )


def short_batch_divisor(loop: Loop) -> Suspects:
    batching = loop.plan.batching
    if batching.order is not None or batching.last_size < batching.size:
        yield (
            replace(loop, divisor=batching.size),
            f"A short batch is divided by {batching.size:,}, as the full ones are. "
            "Divide it by its own size.",
        )


def wrong_sign(loop: Loop) -> Suspects:
    """Suspect the sign of the whole update, and then that of the loss's gradient alone."""
    yield (
        replace(loop, rates=-loop.rates),
        "The loop climbs: it adds the update, or its residual is y - prediction.",
    )
    if loop.transforms.weight_decay or loop.objective.penalty:
        yield (
            replace(loop, gradient=lambda steps: -_true_gradient(loop, steps)),
            "The loop's gradient has the wrong sign. The residual is prediction - y.",
        )


def gradients_accumulate(loop: Loop) -> Suspects:
    yield (
        replace(loop, accumulates=True),
        "Each gradient is added to the last. Call zero_grad() in every step.",
    )


def sequential_update(loop: Loop) -> Suspects:
    """Suspect that the parameters move in turns, and that each sees the moves of earlier turns."""

    def gradient(turns: Indices, steps: Steps) -> Array:
        is_earlier = turns[:, None] < turns
        moves = steps.rows * (steps.after - steps.before)[:, None]
        # Each parameter sees its own p, so this has the shape (steps, size, width).
        p = steps.predictor[..., None] + moves @ is_earlier
        derivatives = loop.objective.family.gradient(p, steps.y[..., None])
        total: Array = (derivatives * steps.factors[..., None] * steps.rows).sum(axis=1)
        return total

    # The coefficients move one by one or all together, and the intercept before or after them.
    one_by_one = np.arange(loop.objective.width)
    together = np.sign(one_by_one)
    for turns in (one_by_one, np.roll(one_by_one, 1), together, -together):
        yield (
            replace(loop, gradient=partial(gradient, turns)),
            "Some gradients see parameters that this step has already moved. "
            "Find all of them before moving any.",
        )


def broadcast_residual(loop: Loop) -> Suspects:
    """Suspect that each prediction meets every target of its batch, in a mean or in a sum."""
    family = loop.objective.family
    is_canonical = isinstance(family, ExponentialFamily) and family.canonical

    def gradient(summed: bool, steps: Steps) -> Array:
        p = steps.predictor
        shares = 1.0 * (np.arange(steps.y.shape[1]) < steps.sizes)
        if not summed:
            shares /= steps.sizes
        if is_canonical:  # ∂ℓ/∂p is the mean less y, so the targets can be summed first.
            targets = np.vecdot(steps.y, shares)[:, None]
            return steps.gradient(family.mean(p) * shares.sum(axis=1, keepdims=True) - targets)
        derivatives = np.zeros_like(p)
        for y, share in zip(steps.y.T, shares.T, strict=True):
            derivatives += share[:, None] * family.gradient(p, y[:, None])
        return steps.gradient(derivatives)

    if is_canonical or loop.plan.batching.size <= LARGEST_BROADCAST:
        for summed in (False, True):
            yield (
                replace(loop, gradient=partial(gradient, summed)),
                "Every prediction is held against every target, as (n, 1) minus (n,) does. "
                "Give both the same shape.",
            )


def _true_gradient(loop: Loop, steps: Steps) -> Array:
    return steps.gradient(loop.objective.family.gradient(steps.predictor, steps.y))


# Mistakes in the update.


def schedule_off_by_one(loop: Loop) -> Suspects:
    plan = loop.plan
    if plan.has_constant_rate:
        return
    steps = np.arange(len(loop.rates))
    early = plan.rates(steps + 1)
    if plan.listed_rates is not None and len(plan.listed_rates) == len(steps):
        early = early[:-1]  # The list does not say what the last step's rate would be.
    # If the last step cannot be replayed, an earlier one must be wrong for this to be the cause.
    if len(early) == len(steps) or not replace(loop, rates=loop.rates[:-1]).reproduces():
        yield (
            replace(loop, rates=early),
            "Each step has the next one's rate. "
            "Count steps from 0, and call scheduler.step() after optimizer.step().",
        )
    yield (
        replace(loop, rates=plan.rates(np.maximum(steps - 1, 0))),
        "Each step has the rate of the one before it. The schedule is advanced one step late.",
    )


def momentum_convention(loop: Loop) -> Suspects:
    if not loop.plan.momentum or loop.plan.has_constant_rate:
        return  # The two conventions then take the same steps.
    message = (
        "The loop keeps the rate {} the velocity. "
        'If that is meant, set momentum_convention to "{}".'
    )
    if loop.transforms.rate_outside:
        yield loop.with_transforms(rate_outside=False), message.format("inside", "classical")
    else:
        yield loop.with_transforms(rate_outside=True), message.format("outside", "torch")


def no_bias_correction(loop: Loop) -> Suspects:
    def rule(gradient: Array, state: State, rate: float, _: int, **settings: float) -> Update:
        """Take the step as if it were so late that the correction 1 - βᵗ is 1."""
        return loop.rule(gradient, state, rate, 10**15, **settings)

    if loop.plan.stepper.algorithm in (algorithms.ADAM, algorithms.AMSGRAD, algorithms.ADAMAX):
        yield (
            replace(loop, rule=rule),
            "The running means are not corrected for starting at zero. "
            "Divide each by 1 - βᵗ, with t from 1.",
        )


@dataclass(frozen=True)
class _EpsilonUnderRoot:
    """An ε that makes a rule compute √(v + ε) where its code says √v + ε."""

    epsilon: float
    __array_ufunc__ = None  # This makes numpy leave the addition to `__radd__`.

    def __radd__(self, root: Array) -> Array:
        return np.sqrt(root * root + self.epsilon)


def epsilon_inside_root(loop: Loop) -> Suspects:
    stepper = loop.plan.stepper
    if "v" in stepper.algorithm.state_names and stepper.algorithm is not algorithms.ADADELTA:
        epsilon = _EpsilonUnderRoot(dict(stepper.settings)["epsilon"])
        yield (
            replace(loop, rule=partial(loop.rule, epsilon=epsilon)),
            "The loop divides by √(v + ε). Add ε after taking the root: √v + ε.",
        )


def state_reset_each_epoch(loop: Loop) -> Suspects:
    if not loop.plan.stepper.algorithm.slots:
        return
    batching = loop.plan.batching
    without_short_batch = max(1, batching.rows // batching.size)
    for epoch in sorted({batching.steps_per_epoch, without_short_batch}):
        for keeps_count in (False, True):
            yield (
                replace(loop, reset_every=epoch, keeps_count=keeps_count),
                f"The optimizer's state starts afresh every {epoch:,} steps. "
                "Create it once, outside the epochs.",
            )


def coupled_decay(loop: Loop) -> Suspects:
    if loop.transforms.decoupled:
        yield (
            loop.with_transforms(decoupled=False),
            "The weight decay is added to the gradient, as in Adam. "
            "Shrink the parameters themselves, as AdamW does.",
        )
    elif loop.transforms.weight_decay:
        yield (
            loop.with_transforms(decoupled=True),
            "The weight decay shrinks the parameters themselves, as in AdamW. "
            "Add it to the gradient.",
        )


# Mistakes in recording the trajectory.


def shifted_trajectory(loop: Loop) -> Suspects:
    trajectory = loop.trajectory
    if len(trajectory) > 2 and (trajectory[0] == trajectory[1]).all():
        yield (
            replace(loop, trajectory=trajectory[1:], rates=loop.rates[:-1]),
            "The trajectory is shifted by one state: it holds the start twice. Drop one.",
        )
    from_zero = np.insert(trajectory, 0, 0.0, axis=0)
    yield (
        replace(loop, trajectory=from_zero, rates=loop.plan.rates(np.arange(len(trajectory)))),
        "The trajectory is shifted by one state: it lacks the start, which was zero. "
        "Record it before the first step.",
    )


def intercept_last(loop: Loop) -> Suspects:
    if loop.objective.problem.data.matrix.intercept:
        yield (
            replace(loop, trajectory=np.roll(loop.trajectory, 1, axis=1)),
            "Each state has the intercept last, as torch lists it. Put it first.",
        )


def frozen_parameters(loop: Loop, names: str) -> Suspects:
    """Suspect that the loop is right but for `names`, which should move and never do."""
    unmoved = loop.unmoved

    def gradient(steps: Steps) -> Array:
        return np.where(unmoved, 0.0, _true_gradient(loop, steps))

    if unmoved.all():
        message = (
            "No parameter ever moves. Either the update is not applied, as without backward() "
            "or step(), or each state was recorded without a copy."
        )
    else:
        message = (
            f"The loop never moves {names}. Give every parameter a gradient and an update, "
            "and record each with a copy."
        )
    yield replace(loop, ignored=unmoved), message
    if loop.transforms.clip_norm:  # A parameter without a gradient adds nothing to the norm.
        yield replace(loop, ignored=unmoved, gradient=gradient), message


CATALOGUE: list[Callable[[Loop], Suspects]] = [
    gradient_scale,
    wrong_sign,
    gradients_accumulate,
    sequential_update,
    broadcast_residual,
    short_batch_divisor,
    schedule_off_by_one,
    momentum_convention,
    no_bias_correction,
    epsilon_inside_root,
    state_reset_each_epoch,
    coupled_decay,
    shifted_trajectory,
    intercept_last,
]


def explain(loop: Loop, frozen_names: str) -> list[Explanation]:
    """Return each mistake that reproduces the trajectory.

    `frozen_names` lists the parameters that should move and never do, if there are any.
    """
    suspects = {}
    if not loop.unmoved.all():  # Many mistakes can fit a loop that never moves, and mislead.
        suspects = {mistake.__name__: mistake(loop) for mistake in CATALOGUE}
    if frozen_names:
        suspects["frozen_parameters"] = frozen_parameters(loop, frozen_names)

    explanations = []
    for code in suspects:
        for suspect, message in suspects[code]:
            if suspect.reproduces():
                explanations.append(Explanation(code=code, message=message))
                break
    return explanations
