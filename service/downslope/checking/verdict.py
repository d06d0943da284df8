"""From a request to check a trajectory to its reply."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from downslope import control
from downslope.arrays import Array, Mask
from downslope.checking.ending import missing_update
from downslope.checking.mistakes import explain
from downslope.checking.precision import find_rounding
from downslope.checking.replay import LANES, Loop
from downslope.errors import Fix, InvalidInputError
from downslope.features.source import Source
from downslope.fitting.context import Context
from downslope.fitting.planning import make_plan
from downslope.fitting.regression import held_out_count, prepare
from downslope.fitting.sources import open_source
from downslope.fitting.validation import check_l1, outline
from downslope.glm.objective import Objective
from downslope.schemas.checks import CheckRequest, CheckResponse, Explanation
from downslope.schemas.optimizers import METHODS, Transformed
from downslope.wording import counted, listed, printable

SHIFTED = (
    "It may be shifted by one state: give the parameters before the first step, and after each."
)


@dataclass(frozen=True, eq=False)
class Judged:
    loop: Loop
    source: Source
    errors: Array
    """(steps, parameters): each state less the expected one."""
    tolerances: Array
    missing: Array | None
    """The update that should have come next, if the loop stopped early."""

    @property
    def names(self) -> list[str]:
        return self.source.features.parameter_names

    @property
    def wrong(self) -> Mask:
        """(steps, parameters): whether each error is past its tolerance."""
        return np.abs(self.errors) > self.tolerances

    @property
    def first_mismatch(self) -> int | None:
        """The first step that is wrong or missing."""
        if self.wrong.any():
            return int(self.wrong.any(axis=1).argmax()) + 1
        return None if self.missing is None else len(self.errors) + 1

    @property
    def frozen(self) -> str:
        """The names of the parameters that should have moved and never do, or "" if none."""
        places = np.flatnonzero(self.loop.still & self.wrong.any(axis=0))
        if not places.size:
            return ""
        return printable(listed([self.names[place] for place in places]))[:500]


@contextmanager
def judged(request: CheckRequest, context: Context) -> Iterator[Judged]:
    config, source = _stated(request), open_source(request, context)
    names, rows = (
        source.features.parameter_names,
        source.rows - held_out_count(request, source.rows),
    )
    trajectory = _trajectory(request.trajectory, names)
    steps, length = len(trajectory) - 1, outline(config, rows, names, "/optimizer").length
    if length is not None and steps > length:
        reason = f"The trajectory has {steps + 1:,} states, and the optimizer's {length:,} steps give {length + 1:,}."
        raise InvalidInputError(
            reason, "/trajectory", code="wrong_shape", remedy=SHIFTED if steps == length + 1 else ""
        )
    if isinstance(start := config.initial_parameters, list) and not np.allclose(
        trajectory[0], start, 1e-4, 1e-4
    ):
        reason = "The trajectory does not begin with initial_parameters."
        raise InvalidInputError(reason, "/trajectory/0", code="conflicting_fields", remedy=SHIFTED)
    stop = config.stop
    config = config.model_copy(
        update={
            "initial_parameters": trajectory[0].tolist(),
            "max_steps": length or steps,
            "stop": None,
        }
    )
    with prepare(request, source, context) as prepared:
        problem = prepared.problem
        plan = make_plan(config, outline(config, rows, names, "/optimizer"), problem)
        control.reserve(8 * (len(names) + 1) * (6 * plan.batching.size + LANES * steps))
        objective = Objective(problem, plan.objective.coordinates, copies_rows=False)
        states, rounding = (
            trajectory,
            find_rounding(trajectory, request.precision),
        )
        loop = Loop(
            plan,
            objective,
            states,
            rounding,
            plan.stepper.function,
            plan.transforms,
            plan.rates(np.arange(steps)),
        )
        errors, tolerances = map(np.concatenate, zip(*loop.errors(), strict=True))
        errors = np.nan_to_num(errors, nan=np.finfo(float).max)
        yield Judged(loop, source, errors, tolerances, missing_update(loop, stop))


def check(request: CheckRequest, context: Context) -> CheckResponse:
    with judged(request, context) as found:
        loop, step, errors = found.loop, found.first_mismatch, np.abs(found.errors)
        ranked = np.where(found.wrong, errors, 0.0) if found.wrong.any() else errors
        worst = np.unravel_index(ranked.argmax(), errors.shape)
        explanations: list[Explanation] = []
        actual = expected = None
        message = f"All {counted(len(errors), 'step')} match {request.optimizer.method} in {loop.rounding.precision}."
        if step and step <= len(errors):
            explanations = explain(loop, found.frozen)
            actual = loop.states[step] - loop.states[step - 1]
            expected = actual - found.errors[step - 1]
            place = int((errors[step - 1] - found.tolerances[step - 1]).argmax())
            message = (
                f"Step {step:,} of {len(errors):,} is the first that {request.optimizer.method} would not take: "
                f"{printable(found.names[place])} moved by {actual[place]:.6g} and should have "
                f"moved by {expected[place]:.6g}. That is off by {errors[step - 1, place]:.2g}, and rounding in "
                f"{loop.rounding.precision} explains {found.tolerances[step - 1, place]:.2g}."
            )
            if not explanations:
                message = " ".join(
                    [
                        message,
                        "No known mistake reproduces the trajectory.",
                        *_remarks(found, step, request),
                    ]
                )
        elif found.missing is not None:
            expected = found.missing
            actual = np.zeros_like(expected)
            message = (
                f"The trajectory matches {request.optimizer.method} as far as it goes, but it "
                f"ends after {len(errors):,} of {loop.plan.max_steps:,} steps."
            )
        if found.missing is not None:
            explanations += _stopped_early(loop, explanations, request)
        return CheckResponse(
            matches=step is None,
            message=message,
            steps=len(errors),
            first_mismatch=step,
            max_error=float(errors[worst]),
            tolerance=float(found.tolerances[worst]),
            precision=loop.rounding.precision,
            parameter_names=found.names,
            expected_update=expected,
            actual_update=actual,
            explanations=explanations,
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
        message += f" {SHIFTED}"
    return [Explanation(code="stopped_early", message=message)]


def _remarks(found: Judged, step: int, request: CheckRequest) -> Iterator[str]:
    """Facts about the step, and about the request, that would make a right loop look wrong."""
    loop = found.loop
    actual = loop.states[step] - loop.states[step - 1]
    expected = actual - found.errors[step - 1]
    ratio = actual @ expected / (expected @ expected)
    if (
        len(actual) > 1
        and ratio > 0
        and (abs(actual - ratio * expected) <= found.tolerances[step - 1] * ratio).all()
    ):
        yield f"That step has the right direction, and {ratio:.5g} times the length."
    if (
        not (loop.states.astype(np.float32).view(np.uint32) % 2**13).any()
        and len(np.unique(loop.states)) > 20
    ):
        yield "Its numbers are in half precision, which cannot be checked. Run the loop in float32."
    if found.frozen:
        yield f"The loop never moves {found.frozen}."
    if loop.objective.problem.family != request.model.family:
        yield "model.huber_delta was chosen from the data. Give the loop's own, which in torch is 1 by default."
    if loop.plan.batching.shuffled:
        yield "The optimizer has no batches, so Downslope drew its own. Give the loop's rows as batches."
    elif loop.plan.batching.full:
        yield "Every step was judged on all rows. If the loop takes some at a time, give them as batches."
    elif loop.plan.batching.recut:
        yield "row_order was also cut at the end of each epoch. If the loop's batches run on, give them as batches."


def _stated(request: CheckRequest) -> Transformed:
    """The optimizer, if it says exactly what each step does to the caller's own parameters."""
    config = request.optimizer
    fix: Fix | None = None
    if not isinstance(config, Transformed):
        methods = ", ".join(
            name for name, model in METHODS.items() if issubclass(model, Transformed)
        )
        name, reason = "method", f"{config.method} cannot be checked step by step."
        remedy = f"Compare with the history of a fit, or use one of {methods}."
    elif isinstance(config.learning_rate, str):
        name, reason, remedy = (
            "learning_rate",
            "A check needs the loop's own rate.",
            "Give a number, or a list.",
        )
    elif config.scaling not in ("auto", "none"):
        name, reason = "scaling", "A check follows the loop in the data's own units."
        remedy, fix = (
            "Leave scaling out, and send the data as the loop saw them.",
            {"optimizer": {"scaling": None}},
        )
    elif config.average:
        name, reason = "average", "A check needs the iterates themselves."
        remedy, fix = "Send those, and leave average out.", {"optimizer": {"average": None}}
    else:
        if request.model.l1:
            check_l1(config, "/optimizer")
        return config
    raise InvalidInputError(
        reason, f"/optimizer/{name}", code="conflicting_fields", remedy=remedy, fix=fix
    )


def _trajectory(given: Array, names: list[str]) -> Array:
    trajectory = (
        given.reshape(-1, 1) if given.ndim == 1 and len(names) == 1 else np.atleast_2d(given)
    )
    states, width = trajectory.shape
    if width == len(names) and states > 1:
        return trajectory
    remedy = f"Give the start and each later state as {counted(len(names), 'number')}, for {printable(listed(names))[:500]}."
    if width != len(names) and states == len(names):
        remedy += " It may be transposed."
    elif width == len(names) - 1 and names[0] == "intercept":
        remedy += " If the model has no intercept, set model.fit_intercept to false."
    reason = f"The trajectory has {counted(states, 'state')} of {counted(width, 'number')}."
    raise InvalidInputError(reason, "/trajectory", code="wrong_shape", remedy=remedy)
