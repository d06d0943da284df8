"""From an optimizer's config to a plan with every choice made, and back to the config that repeats it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from downslope.errors import InvalidInputError
from downslope.schemas import schedules as configs
from downslope.schemas.optimizers import Batched, Iterative, Ordered, StopRules
from downslope.solvers import schedules, tuning
from downslope.solvers.arrays import Array
from downslope.solvers.batches import Batching
from downslope.solvers.families import Rule
from downslope.solvers.frame import Frame
from downslope.solvers.plan import Plan, Stop
from downslope.solvers.problem import Problem
from downslope.solvers.summary import CONVERGED_GAP

LITERAL_MOMENTUM = 0.5
FULL_BATCH_STEPS = 10**6
LONGEST_RUN = 10**12

_SCHEDULES: dict[str, tuple[Any, Any]] = {
    "constant": (configs.ConstantSchedule, schedules.Constant),
    "step": (configs.StepSchedule, schedules.Step),
    "exponential": (configs.ExponentialSchedule, schedules.Exponential),
    "inverse_time": (configs.InverseTimeSchedule, schedules.InverseTime),
    "cosine": (configs.CosineSchedule, schedules.Cosine),
}


@dataclass(frozen=True)
class Outline:
    """The part of a plan that needs only the shape of the data."""

    batching: Batching
    length: int | None
    """In steps, if the request sets it."""
    pointer: str = ""
    """To the config in the request."""


def outline(config: Iterative, rows: int, names: list[str], pointer: str) -> Outline:
    """Checks everything about a config that depends on the data."""
    start = config.initial_parameters
    if isinstance(start, list) and len(start) != len(names):
        shown = ", ".join(name[:40] for name in names[:6]) + ", …" * (len(names) > 6)
        raise InvalidInputError(
            f"initial_parameters has length {len(start)}; give {len(names)} numbers, for {shown}.",
            f"{pointer}/initial_parameters",
        )
    batching = _batching(config, rows, pointer)
    lengths = {"max_steps": config.max_steps, "epochs": config.epochs and config.epochs * batching.steps_per_epoch}
    length, name = min(((steps, name) for name, steps in lengths.items() if steps), default=(None, ""))
    most = LONGEST_RUN if batching.order is None else len(batching.cycle)
    if length is not None and length > most:
        limit = "a run can take" if batching.order is None else "row_order lasts for"
        raise InvalidInputError(
            f"{name} asks for {length:,} steps, and {limit} {most:,}. Lower it.", f"{pointer}/{name}"
        )
    return Outline(batching, length if batching.order is None else length or most, pointer)


def _batching(config: Iterative, rows: int, pointer: str) -> Batching:
    size = config.batch_size if isinstance(config, Batched) else None
    size = size or {"all": rows, "one": 1, "some": None}[config.rows_per_step] or tuning.even_batch_size(rows)
    size = min(size, rows)
    if not isinstance(config, Ordered) or (size == rows and config.row_order is None):
        return Batching(rows, size)
    if config.row_order is None:
        return Batching(rows, size, config.shuffle, config.seed)
    check_row_indices(config.row_order, rows, f"{pointer}/row_order")
    return Batching(rows, size, order=tuple(config.row_order))


def check_row_indices(indices: list[int], rows: int, pointer: str) -> None:
    if (highest := max(indices)) >= rows:
        raise InvalidInputError(
            f"There is no row {highest}; the {rows:,} rows used are numbered from 0 to {rows - 1}.",
            f"{pointer}/{indices.index(highest)}",
        )


def make_plan(config: Iterative, shape: Outline, problem: Problem) -> Plan:
    automatic, batching = config.learning_rate == "auto", shape.batching
    scaling = config.scaling
    if scaling == "auto":
        scaling = tuning.mildest_scaling(problem, config.family, batching) if automatic else "none"
    frame = problem.frame(scaling)
    start = _start(config, frame)
    if start is not None and not frame.gap(frame.state(start)) < frame.largest_gap:
        raise InvalidInputError(
            "The cost at initial_parameters is outside the range of a float. Start nearer, or leave them out.",
            f"{shape.pointer}/initial_parameters",
        )

    settings = {name: getattr(config, name) for name in config.family.settings}
    if settings.get("momentum", 0.0) is None:
        settings["momentum"] = tuning.best_momentum(frame, config.family, batching) if automatic else LITERAL_MOMENTUM
    rule = Rule(config.family, tuple(settings.items()))
    rate = config.learning_rate
    if rate == "auto":
        rate = tuning.best_rate(problem, scaling, rule, batching, start)
        if not 0 < rate < np.inf:
            raise OverflowError

    length = shape.length or _default_length(rule, batching, automatic)
    schedule: schedules.Schedule = schedules.Constant()
    if config.schedule is not None:
        schedule = _schedule(config.schedule, length)
    elif automatic:
        schedule = tuning.best_schedule(frame, rule, batching, rate, start)

    stop = Stop(**config.stop.model_dump()) if config.stop else None
    if stop is None and shape.length is None:
        exact = rule.linear and batching.full and config.rows_per_step == "all" and not config.average
        stop = Stop(relative_cost_gap=tuning.tightest_gap(frame, start) if exact else CONVERGED_GAP)
    return Plan(rule, scaling, rate, batching, length, schedule, stop, start, config.average)


def _start(config: Iterative, frame: Frame) -> Array | None:
    if config.initial_parameters == "random":
        return frame.to_user(np.random.default_rng(config.seed).standard_normal(frame.width))
    return None if config.initial_parameters is None else np.array(config.initial_parameters)


def _default_length(rule: Rule, batching: Batching, automatic: bool) -> int:
    epoch = batching.steps_per_epoch
    if rule.linear and batching.full:
        return FULL_BATCH_STEPS
    if not automatic:
        return max(1000, 100 * epoch)
    return max(1000 * epoch, 3 * 10**7 // batching.size) if rule.linear else max(100 * epoch, 10**5)


def _schedule(config: configs.ScheduleConfig, length: int) -> schedules.Schedule:
    name = config if isinstance(config, str) else config.type
    model, build = _SCHEDULES[name]
    fields = (model(type=name) if isinstance(config, str) else config).model_dump(exclude={"type"})
    by_length = {"every": max(1, length // 10), "factor": 0.01 ** (1 / length), "decay": 99 / length, "steps": length}
    schedule: schedules.Schedule = build(
        **{key: by_length[key] if value is None else value for key, value in fields.items()}
    )
    return schedule


def echo(config: Iterative, plan: Plan) -> Iterative:
    """The config that gives this plan with no choice left to make."""
    name, model = next((name, model) for name, (model, kind) in _SCHEDULES.items() if isinstance(plan.schedule, kind))
    rules = plan.stop and {key: value for key, value in vars(plan.stop).items() if value is not None}
    fields = {
        **vars(config),
        **dict(plan.rule.settings),
        "learning_rate": plan.learning_rate,
        "scaling": plan.scaling,
        "schedule": model.model_construct(type=name, **asdict(plan.schedule)),
        "max_steps": plan.max_steps,
        "epochs": None,
        "stop": rules and StopRules.model_validate(rules),
        "initial_parameters": None if plan.start is None else plan.start.tolist(),
        "batch_size": plan.batching.size,
    }
    if plan.batching.order is not None:
        del fields["shuffle"]
    known = type(config).model_fields
    return config.model_construct(**{key: value for key, value in fields.items() if key in known and value is not None})
