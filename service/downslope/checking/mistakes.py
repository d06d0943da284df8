"""The catalogue of mistakes. Each gives the loops that it would make of the stated one, and what to say of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from downslope.arrays import Array, Indices
from downslope.checking.replay import Loop, Steps
from downslope.glm.families import ExponentialFamily
from downslope.optimize import algorithms
from downslope.schemas.checks import Explanation, MistakeCode

Suspects = Iterator[tuple[Loop, str]]

LARGEST_BROADCAST = 2048
"""Rows in a batch, where all pairs of them have to be formed."""


def gradient_scale(loop: Loop) -> Suspects:
    stated, batching = loop.transforms.gradient_scale, loop.plan.batching
    fitted = _fitted_scale(loop) if loop.plan.theory.is_linear else []
    for scale in dict.fromkeys([1.0, 2.0, 0.5, *fitted]):
        if scale != stated:
            why = " MSELoss has no ½, which makes it 2." if 2 in (scale, stated) else ""
            why += " A wrong learning rate can look the same." if loop.plan.theory.is_linear else ""
            said = f"The loop multiplies the gradient by {scale:.6g}, not by {stated:g}.{why}"
            yield (
                loop.changed(gradient_scale=scale),
                f"{said} If that is meant, set gradient_scale to {scale:.6g}.",
            )
    for scale in dict.fromkeys([stated, 1.0, 2.0]):
        scaled, also = (
            loop.changed(gradient_scale=scale),
            f" Its gradient_scale is {scale:g}." * (scale != stated),
        )
        if loop.transforms.summed:
            yield (
                scaled.changed(summed=None),
                f"The loop takes the mean over each batch, and not the sum.{also}",
            )
            continue
        said = "The loop sums the loss over each batch. Take its mean"
        yield scaled.changed(summed=batching), f'{said}, or set reduction to "sum".{also}'
        if loop.objective.penalty:  # Beside a sum, a penalty is usually added once.
            summed = replace(
                scaled, batch=lambda steps: replace(steps, factors=steps.factors * steps.sizes)
            )
            yield summed, f"{said}, which the penalty is weighed against.{also}"
        if not batching.full:
            shared = replace(
                scaled,
                batch=lambda steps: replace(
                    steps, factors=steps.factors * steps.sizes / batching.rows
                ),
            )
            yield (
                shared,
                f"The loop divides each batch by all {batching.rows:,} rows. Divide by its own size.{also}",
            )


def _fitted_scale(loop: Loop) -> list[float]:
    """A linear rule's error is linear in the scale, so two trials give the best. A round one is tried first."""
    one, two = (
        np.concatenate(
            [error for error, _ in islice(loop.changed(gradient_scale=scale).errors(), 4)]
        ).ravel()
        for scale in (1.0, 2.0)
    )
    best = float(1 + one @ (one - two) / ((one - two) @ (one - two)))
    if not 0 < best < np.inf or loop.changed(gradient_scale=best / 1000).reproduces():
        return []  # The loop ignores its gradient, and this scale is only rounding.
    return [float(f"{best:.3g}"), best]


def wrong_sign(loop: Loop) -> Suspects:
    yield (
        replace(loop, rates=-loop.rates),
        "The loop climbs: it adds the update, or its residual is y - prediction.",
    )
    if loop.transforms.weight_decay or loop.objective.penalty:
        negated = replace(
            loop, gradient=lambda loop, steps: -_summed(steps, _slopes(loop, steps, steps.y))
        )
        yield negated, "The loop's gradient has the wrong sign. The residual is prediction - y."


def gradients_accumulate(loop: Loop) -> Suspects:
    yield (
        replace(loop, accumulates=True),
        "Each gradient is added to the last. Call zero_grad() in every step.",
    )


def sequential_update(loop: Loop) -> Suspects:
    def gradient(turns: Indices, loop: Loop, steps: Steps) -> Array:
        moves = (steps.rows * (steps.after - steps.before)[:, None]) @ (turns[:, None] < turns)
        p = np.matvec(steps.rows, steps.before)[..., None] + moves
        slopes = loop.objective.family.gradient(p, steps.y[..., None])
        total: Array = (slopes * steps.factors[..., None] * steps.rows).sum(axis=1)
        return total

    places = np.arange(loop.objective.width)
    for turns in (
        places,
        np.roll(places, 1),
        np.sign(places),
        -np.sign(places),
    ):  # The intercept first or last.
        yield (
            replace(loop, gradient=partial(gradient, turns)),
            "Some gradients see parameters that this step has already moved. Find all of them before moving any.",
        )


def broadcast_residual(loop: Loop) -> Suspects:
    def gradient(summed: bool, loop: Loop, steps: Steps) -> Array:
        shares = (np.arange(steps.y.shape[1]) < steps.sizes) / (1 if summed else steps.sizes)
        if not _is_canonical(loop):
            slopes = sum(
                share[:, None] * _slopes(loop, steps, y[:, None])
                for y, share in zip(steps.y.T, shares.T, strict=True)
            )
            return _summed(steps, np.asarray(slopes))
        predicted = loop.objective.family.mean(
            np.matvec(steps.rows, steps.before)
        )  # The slope is this less y.
        return _summed(
            steps,
            predicted * shares.sum(axis=1, keepdims=True) - np.vecdot(steps.y, shares)[:, None],
        )

    if _is_canonical(loop) or loop.plan.batching.size <= LARGEST_BROADCAST:
        for summed in (False, True):
            yield (
                replace(loop, gradient=partial(gradient, summed)),
                "Every prediction is held against every target, as (n, 1) minus (n,) does. Give both the same shape.",
            )


def short_batch_divisor(loop: Loop) -> Suspects:
    batching = loop.plan.batching
    if batching.order is not None or batching.last_size < batching.size:
        yield (
            replace(
                loop,
                batch=lambda steps: replace(
                    steps, factors=steps.factors * steps.sizes / batching.size
                ),
            ),
            f"A short batch is divided by {batching.size:,}, as the full ones are. Divide it by its own size.",
        )


def schedule_off_by_one(loop: Loop) -> Suspects:
    plan, steps = loop.plan, np.arange(len(loop.rates))
    if plan.has_constant_rate:
        return
    ahead = plan.rates(steps + 1)
    if plan.listed_rates is not None and len(plan.listed_rates) == len(steps):
        ahead = ahead[:-1]  # The list does not say what the last step's rate would be.
    if len(ahead) == len(steps) or not replace(loop, rates=loop.rates[:-1]).reproduces():
        yield (
            replace(loop, rates=ahead),
            "Each step has the next one's rate. Count steps from 0, and call scheduler.step() after optimizer.step().",
        )
    late = replace(loop, rates=plan.rates(np.maximum(steps - 1, 0)))
    yield (
        late,
        "Each step has the rate of the one before it. The schedule is advanced one step late.",
    )


def momentum_convention(loop: Loop) -> Suspects:
    if loop.plan.momentum and not loop.plan.has_constant_rate:
        outside = not loop.transforms.rate_outside
        where, name = ("outside", "torch") if outside else ("inside", "classical")
        said = f'The loop keeps the rate {where} the velocity. If that is meant, set momentum_convention to "{name}".'
        yield loop.changed(rate_outside=outside), said


def no_bias_correction(loop: Loop) -> Suspects:
    if loop.plan.stepper.algorithm in (algorithms.ADAM, algorithms.AMSGRAD, algorithms.ADAMAX):
        aged = replace(
            loop,
            rule=lambda gradient, state, rate, _, **now: loop.rule(
                gradient, state, rate, 10**15, **now
            ),
        )
        yield (
            aged,
            "The running means are not corrected for starting at zero. Divide each by 1 - βᵗ, with t from 1.",
        )


@dataclass(frozen=True)
class _UnderRoot:
    """An ε that turns a rule's own √v + ε into √(v + ε)."""

    epsilon: float
    __array_ufunc__ = None

    def __radd__(self, root: Array) -> Array:
        return np.sqrt(root * root + self.epsilon)


def epsilon_inside_root(loop: Loop) -> Suspects:
    stepper = loop.plan.stepper
    if "v" in stepper.algorithm.state_names and stepper.algorithm is not algorithms.ADADELTA:
        rule = partial(loop.rule, epsilon=_UnderRoot(dict(stepper.settings)["epsilon"]))
        yield (
            replace(loop, rule=rule),
            "The loop divides by √(v + ε). Add ε after taking the root: √v + ε.",
        )


def state_reset_each_epoch(loop: Loop) -> Suspects:
    batching = loop.plan.batching
    periods = {
        batching.steps_per_epoch,
        max(1, batching.rows // batching.size),
    }  # A short batch may be dropped.
    for period in sorted(periods) if loop.plan.stepper.algorithm.slots else ():
        for keeps_count in (False, True):
            yield (
                replace(loop, reset_every=period, keeps_count=keeps_count),
                f"The optimizer's state starts afresh every {period:,} steps. Create it once, outside the epochs.",
            )


def coupled_decay(loop: Loop) -> Suspects:
    if loop.transforms.decoupled:
        said = "The weight decay is added to the gradient, as in Adam. Shrink the parameters themselves, as AdamW does."
        yield loop.changed(decoupled=False), said
    elif loop.transforms.weight_decay:
        said = "The weight decay shrinks the parameters themselves, as in AdamW. Add it to the gradient."
        yield loop.changed(decoupled=True), said


def shifted_trajectory(loop: Loop) -> Suspects:
    states, steps = loop.states, np.arange(len(loop.rates) + 1)
    if len(states) > 2 and (states[0] == states[1]).all():
        twice = replace(loop, states=states[1:], rates=loop.rates[:-1])
        yield twice, "The trajectory is shifted by one state: it holds the start twice. Drop one."
    yield (
        replace(
            loop,
            states=np.vstack([np.zeros(loop.objective.width), states]),
            rates=loop.plan.rates(steps),
        ),
        "The trajectory is shifted by one state: it lacks the start, which was zero. Record it before the first step.",
    )


def intercept_last(loop: Loop) -> Suspects:
    if loop.objective.problem.data.matrix.intercept:
        states = np.roll(loop.states, 1, axis=1)
        yield (
            replace(loop, states=states),
            "Each state has the intercept last, as torch lists it. Put it first.",
        )


def frozen_parameters(loop: Loop, names: str) -> Suspects:
    """`names` lists the parameters that should have moved and never do."""
    still = loop.still

    def gradient(loop: Loop, steps: Steps) -> Array:
        whole = _summed(steps, _slopes(loop, steps, steps.y))
        return np.where(still, 0.0, whole)

    if still.all():
        said = (
            "No parameter ever moves. Either the update is not applied, as without backward() "
            "or step(), or each state was recorded without a copy."
        )
    else:
        said = (
            f"The loop never moves {names}. Give every parameter a gradient and an update, "
            "and record each with a copy."
        )
    yield replace(loop, ignored=still), said
    if loop.transforms.clip_norm:  # A parameter without a gradient adds nothing to the norm.
        yield replace(loop, ignored=still, gradient=gradient), said


def _is_canonical(loop: Loop) -> bool:
    """Return whether the loss's gradient is the predicted mean less the target."""
    family = loop.objective.family
    return isinstance(family, ExponentialFamily) and family.canonical


def _slopes(loop: Loop, steps: Steps, y: Array) -> Array:
    return loop.objective.family.gradient(np.matvec(steps.rows, steps.before), y)


def _summed(steps: Steps, slopes: Array) -> Array:
    gradient: Array = np.vecmat(slopes * steps.factors, steps.rows)
    return gradient


CATALOGUE: dict[MistakeCode, Callable[[Loop], Suspects]] = {
    "gradient_scale": gradient_scale,
    "wrong_sign": wrong_sign,
    "gradients_accumulate": gradients_accumulate,
    "sequential_update": sequential_update,
    "broadcast_residual": broadcast_residual,
    "short_batch_divisor": short_batch_divisor,
    "schedule_off_by_one": schedule_off_by_one,
    "momentum_convention": momentum_convention,
    "no_bias_correction": no_bias_correction,
    "epsilon_inside_root": epsilon_inside_root,
    "state_reset_each_epoch": state_reset_each_epoch,
    "coupled_decay": coupled_decay,
    "shifted_trajectory": shifted_trajectory,
    "intercept_last": intercept_last,
}


def explain(loop: Loop, frozen: str) -> list[Explanation]:
    """Return the mistakes that reproduce the loop. `frozen` lists what wrongly never moves."""
    catalogue = {} if loop.still.all() else dict(CATALOGUE)
    if frozen:
        catalogue["frozen_parameters"] = partial(frozen_parameters, names=frozen)
    explanations = []
    for code, mistake in catalogue.items():
        if message := next(
            (message for suspect, message in mistake(loop) if suspect.reproduces()), None
        ):
            explanations.append(Explanation(code=code, message=message))
    return explanations
