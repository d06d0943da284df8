"""The reply to a check: whether the trajectory matches, where it departs, and why."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from downslope.checking.judging import MAY_BE_SHIFTED, Judgement, judge
from downslope.checking.mistakes import explain
from downslope.checking.replay import Loop
from downslope.fitting.context import Context
from downslope.schemas.checks import CheckRequest, CheckResponse, Explanation
from downslope.wording import counted, printable

TORCH_DEFAULTS = {"huber_delta": 1}
"""The values that torch's losses give to settings which Downslope would choose from the data."""


def check(request: CheckRequest, context: Context) -> CheckResponse:
    """Return the verdict on a request's trajectory."""
    with judge(request, context) as judgement:
        return _reply(judgement, request)


def _reply(judgement: Judgement, request: CheckRequest) -> CheckResponse:
    loop = judgement.loop
    method = request.optimizer.method
    steps = len(judgement.errors)
    step = judgement.first_mismatch
    sizes = np.abs(judgement.errors)
    explanations = []
    expected = actual = None

    if step is None:
        message = f"All {counted(steps, 'step')} match {method} in {loop.rounding.precision}."
    elif step > steps:
        expected = judgement.missing_update
        actual = np.zeros(loop.objective.width)
        message = (
            f"The trajectory matches {method} as far as it goes, "
            f"but it ends after {steps:,} of {loop.plan.max_steps:,} steps."
        )
    else:
        sizes[~judgement.wrong] = 0.0  # The reply gives the greatest error that is a mismatch.
        expected, actual = judgement.updates(step)
        explanations = explain(loop, judgement.frozen_names)
        message = _describe_step(judgement, step, method)
        if not explanations:
            message += " No known mistake reproduces the trajectory."
            for remark in _remarks(judgement, step, request):
                message += f" {remark}"
    if judgement.missing_update is not None:
        explanations += _stopped_early(loop, explanations, request)

    worst = sizes.argmax()
    return CheckResponse(
        matches=step is None,
        message=message,
        steps=steps,
        first_mismatch=step,
        max_error=sizes.item(worst),
        tolerance=judgement.tolerances.item(worst),
        precision=loop.rounding.precision,
        parameter_names=judgement.names,
        expected_update=expected,
        actual_update=actual,
        explanations=explanations,
    )


def _describe_step(judgement: Judgement, step: int, method: str) -> str:
    """Describe a wrong step by the parameter whose error is furthest past its tolerance."""
    expected, actual = judgement.updates(step)
    errors = np.abs(judgement.errors[step - 1])
    tolerances = judgement.tolerances[step - 1]
    place = (errors - tolerances).argmax()
    return (
        f"Step {step:,} of {len(judgement.errors):,} is the first that {method} would not take: "
        f"{printable(judgement.names[place])} moved by {actual[place]:.6g} "
        f"and should have moved by {expected[place]:.6g}. That is off by {errors[place]:.2g}, "
        f"and rounding in {judgement.loop.rounding.precision} explains {tolerances[place]:.2g}."
    )


def _stopped_early(
    loop: Loop, others: list[Explanation], request: CheckRequest
) -> list[Explanation]:
    """Return the explanation of a short trajectory, unless a missing start accounts for it."""
    steps = len(loop.rates)
    stated = loop.plan.max_steps
    message = f"The loop took {steps:,} of the {stated:,} steps that the optimizer states"
    if vars(request.optimizer)["stop"]:
        message += ", and no rule in stop holds where it ended."
    else:
        message += ". If it has a stop rule, give that as stop."
    message += f" Look for an early break or return, or set max_steps to {steps} if that is meant."
    if steps == stated - 1:
        if any(each.code == "shifted_trajectory" for each in others):
            return []
        message += f" {MAY_BE_SHIFTED}"
    return [Explanation(code="stopped_early", message=message)]


def _remarks(judgement: Judgement, step: int, request: CheckRequest) -> Iterator[str]:
    """Yield hints for a wrong step that no known mistake explains."""
    loop = judgement.loop
    expected, actual = judgement.updates(step)
    ratio = actual @ expected / (expected @ expected)
    is_parallel = (abs(actual - ratio * expected) <= judgement.tolerances[step - 1] * ratio).all()
    if len(actual) > 1 and ratio > 0 and is_parallel:
        yield f"That step has the right direction, and {ratio:.5g} times the length."

    # A float16 or a bfloat16 leaves the last 13 bits of a float32 zero. So do a few round numbers.
    last_bits = loop.trajectory.astype(np.float32).view(np.uint32) % 2**13
    if not last_bits.any() and len(np.unique(loop.trajectory)) > 20:
        yield "Its numbers are in half precision, which cannot be checked. Run the loop in float32."

    if judgement.frozen_names:
        yield f"The loop never moves {judgement.frozen_names}."

    for name, value in asdict(loop.objective.problem.family).items():
        if value != getattr(request.model.family, name):
            setting = f"{request.model.loss}_{name}"
            remark = f"model.{setting} was chosen from the data. Give the loop's own"
            if setting in TORCH_DEFAULTS:
                remark += f", which in torch is {TORCH_DEFAULTS[setting]} by default"
            yield f"{remark}."

    batching = loop.plan.batching
    if batching.shuffled:
        yield (
            "The optimizer has no batches, so Downslope drew its own. "
            "Give the loop's rows as batches."
        )
    elif batching.full:
        yield (
            "Every step was judged on all rows. "
            "If the loop takes some at a time, give them as batches."
        )
    elif batching.recut:
        yield (
            "row_order was also cut at the end of each epoch. "
            "If the loop's batches run on, give them as batches."
        )
