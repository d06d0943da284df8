"""Validating a request for a check, and replaying its trajectory under the stated optimizer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope import control
from downslope.arrays import Array, Mask
from downslope.checking.ending import missing_update
from downslope.checking.precision import find_rounding
from downslope.checking.replay import TRIALS, Loop
from downslope.errors import InvalidInputError
from downslope.features.source import Source
from downslope.fitting.context import Context
from downslope.fitting.planning import make_plan
from downslope.fitting.regression import held_out_count, prepare
from downslope.fitting.sources import open_source
from downslope.fitting.validation import check_l1, outline
from downslope.glm.objective import Objective
from downslope.schemas.checks import CheckRequest
from downslope.schemas.optimizers import METHODS, Transformed
from downslope.wording import counted, listed, printable

MAY_BE_SHIFTED = (
    "It may be shifted by one state: give the parameters before the first step, and after each."
)

_conflict = partial(InvalidInputError, code="conflicting_fields")
_wrong_shape = partial(InvalidInputError, pointer="/trajectory", code="wrong_shape")


@dataclass(frozen=True, eq=False)
class Judgement:
    """How each step of a trajectory compares with the stated optimizer's."""

    loop: Loop
    source: Source
    errors: Array
    """The user's position after each step less the expected one, of shape (steps, width)."""
    tolerances: Array
    """The size of each error that rounding could explain."""
    missing_update: Array | None
    """The update that should have come next, if the loop stopped early."""

    @property
    def names(self) -> list[str]:
        return self.source.features.parameter_names

    @property
    def wrong(self) -> Mask:
        """Whether each error is past its tolerance."""
        return np.abs(self.errors) > self.tolerances

    @property
    def first_mismatch(self) -> int | None:
        """The first step that is wrong or missing, counted from 1."""
        if self.wrong.any():
            return int(self.wrong.any(axis=1).argmax()) + 1
        if self.missing_update is not None:
            return len(self.errors) + 1
        return None

    @property
    def frozen_names(self) -> str:
        """The parameters that should move and never do, as a list in words that may be empty."""
        places = np.flatnonzero(self.loop.unmoved & self.wrong.any(axis=0))
        return _in_words([self.names[place] for place in places])

    def updates(self, step: int) -> tuple[Array, Array]:
        """Return what the optimizer adds to the position in a step, and what the loop added."""
        actual = self.loop.trajectory[step] - self.loop.trajectory[step - 1]
        return actual - self.errors[step - 1], actual


@contextmanager
def judge(request: CheckRequest, context: Context) -> Iterator[Judgement]:
    """Yield the judgement of a request's trajectory. Its data stay open until the block ends."""
    stated = _checkable_optimizer(request)
    source = open_source(request, context)
    names = source.features.parameter_names
    rows = source.rows - held_out_count(request, source.rows)
    trajectory = _shaped(request.trajectory, names)
    steps = len(trajectory) - 1
    stated_steps = outline(stated, rows, names, "/optimizer").length
    if stated_steps is None:
        stated_steps = steps
    _check_ends(trajectory, stated, stated_steps)

    config = stated.model_copy(
        update={
            "initial_parameters": trajectory[0].tolist(),
            "max_steps": stated_steps,
            "stop": None,
        }
    )
    with prepare(request, source, context) as regression:
        problem = regression.problem
        plan = make_plan(config, outline(config, rows, names, "/optimizer"), problem)
        control.reserve(8 * (len(names) + 1) * (6 * plan.batching.size + TRIALS * steps))
        loop = Loop(
            plan,
            Objective(problem, plan.objective.coordinates, copies_rows=False),
            trajectory,
            find_rounding(trajectory, request.precision),
            plan.stepper.function,
            plan.transforms,
            plan.rates(np.arange(steps)),
        )
        errors, tolerances = map(np.concatenate, zip(*loop.replay(), strict=True))
        errors = np.nan_to_num(errors, nan=np.finfo(float).max)
        yield Judgement(loop, source, errors, tolerances, missing_update(loop, stated.stop))


def _checkable_optimizer(request: CheckRequest) -> Transformed:
    """Return the optimizer, or raise unless it says exactly what each step should do."""
    config = request.optimizer
    if not isinstance(config, Transformed):
        methods = [name for name, model in METHODS.items() if issubclass(model, Transformed)]
        raise _conflict(
            f"{config.method} cannot be checked step by step.",
            "/optimizer/method",
            remedy=f"Compare with the history of a fit, or use one of {', '.join(methods)}.",
        )
    if isinstance(config.learning_rate, str):
        raise _conflict(
            "A check needs the loop's own rate.",
            "/optimizer/learning_rate",
            remedy="Give a number, or a list.",
        )
    if config.scaling not in ("auto", "none"):
        raise _conflict(
            "A check follows the loop in the data's own units.",
            "/optimizer/scaling",
            remedy="Leave scaling out, and send the data as the loop saw them.",
            fix={"optimizer": {"scaling": None}},
        )
    if config.average:
        raise _conflict(
            "A check needs the iterates themselves.",
            "/optimizer/average",
            remedy="Send those, and leave average out.",
            fix={"optimizer": {"average": None}},
        )
    if request.model.l1:
        check_l1(config, "/optimizer")
    return config


def _shaped(trajectory: Array, names: list[str]) -> Array:
    """Return the trajectory with the shape (steps + 1, width), or raise if it does not have it."""
    if trajectory.ndim == 1 and len(names) == 1:
        trajectory = trajectory[:, None]
    trajectory = np.atleast_2d(trajectory)
    length, width = trajectory.shape
    if width == len(names) and length > 1:
        return trajectory

    remedy = (
        f"Give the start and each later state as {counted(len(names), 'number')}, "
        f"for {_in_words(names)}."
    )
    if width != len(names) and length == len(names):
        remedy += " It may be transposed."
    elif width == len(names) - 1 and names[0] == "intercept":
        remedy += " If the model has no intercept, set model.fit_intercept to false."
    reason = f"The trajectory has {counted(length, 'state')} of {counted(width, 'number')}."
    raise _wrong_shape(reason, remedy=remedy)


def _check_ends(trajectory: Array, config: Transformed, stated_steps: int) -> None:
    """Raise if the trajectory goes on past the stated steps, or starts elsewhere than is stated."""
    surplus = len(trajectory) - 1 - stated_steps
    if surplus > 0:
        raise _wrong_shape(
            f"The trajectory has {len(trajectory):,} states, "
            f"and the optimizer's {stated_steps:,} steps give {stated_steps + 1:,}.",
            remedy=MAY_BE_SHIFTED if surplus == 1 else "",
        )
    start = config.initial_parameters
    if isinstance(start, list) and not np.allclose(trajectory[0], start, rtol=1e-4, atol=1e-4):
        reason = "The trajectory does not begin with initial_parameters."
        raise _conflict(reason, "/trajectory/0", remedy=MAY_BE_SHIFTED)


def _in_words(names: list[str]) -> str:
    return printable(listed(names))[:500]
