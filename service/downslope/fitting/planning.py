"""From an optimizer's config to a plan with every choice made, and back to the config that repeats it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from downslope.errors import Fix, InvalidInputError
from downslope.schemas import schedules as configs
from downslope.schemas.optimizers import (
    METHODS,
    Batched,
    Iterative,
    Ordered,
    StopRules,
    Transformed,
)
from downslope.solvers import schedules
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import Batching, even_batch_size
from downslope.solvers.coordinates import Coordinates
from downslope.solvers.modes import tightest_gap
from downslope.solvers.plan import Plan, Stop
from downslope.solvers.regression import Regression
from downslope.solvers.steppers import ChainStepper, Family, RuleStepper
from downslope.solvers.summary import CONVERGED_GAP
from downslope.solvers.theory import Setup
from downslope.solvers.transforms import NO_TRANSFORMS, Transforms

LITERAL_MOMENTUM = 0.5
LONGEST_RUN = 10**12
_BY_STEP = ("learning_rate", "momentum_by_step")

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
    lists: dict[str, int] = field(default_factory=dict)
    """How many numbers each of the config's long lists holds."""
    slots: int = 0
    """Of the rule's state, as a history shows it."""


def outline(config: Iterative, rows: int, names: list[str], pointer: str) -> Outline:
    """Checks everything about a config that depends on the data."""
    start = config.initial_parameters
    if isinstance(start, list) and len(start) != len(names):
        shown = ", ".join(name[:40] for name in names[:6]) + ", …" * (len(names) > 6)
        raise InvalidInputError(
            f"initial_parameters has length {len(start)}; give {len(names)} numbers, for {shown}.",
            f"{pointer}/initial_parameters",
            code="wrong_shape",
        )
    batching = _batching(config, rows, pointer)
    lists = {
        name: len(given) for name in _BY_STEP if isinstance(given := vars(config).get(name), list)
    }
    lasting = dict(lists)
    if batching.order is not None:
        name = "row_order" if batching.cuts is None else "batches"
        lists[name], lasting[name] = len(batching.order), batching.order_steps
    most, shortest = min(
        ((steps, name) for name, steps in lasting.items()), default=(LONGEST_RUN, "")
    )
    lengths = {
        "max_steps": config.max_steps,
        "epochs": config.epochs and config.epochs * batching.steps_per_epoch,
    }
    length, name = min(
        ((steps, name) for name, steps in lengths.items() if steps is not None), default=(None, "")
    )
    if length is not None and length > most:
        limit = f"{shortest} lasts for" if shortest else "a run can take"
        raise InvalidInputError(
            f"{name} asks for {length:,} steps, and {limit} {most:,}.",
            f"{pointer}/{name}",
            code="past_limit",
            remedy="Lower it.",
            fix=_optimizer_fix(pointer, max_steps=most, epochs=None),
        )
    length = most if length is None and lasting else length
    return Outline(batching, length, pointer, lists, len(config.family.state_names))


def _batching(config: Iterative, rows: int, pointer: str) -> Batching:
    if isinstance(config, Ordered) and config.batches is not None:
        return _given_batches(config, config.batches, rows, pointer)
    size = config.batch_size if isinstance(config, Batched) else None
    size = (
        size or {"all": rows, "one": 1, "some": None}[config.rows_per_step] or even_batch_size(rows)
    )
    size = min(size, rows)
    if not isinstance(config, Ordered) or (size == rows and config.row_order is None):
        return Batching(rows, size)
    if config.row_order is None:
        return Batching(rows, size, config.shuffle, config.seed)
    return Batching(rows, size, order=row_indices(config.row_order, rows, f"{pointer}/row_order"))


def _given_batches(config: Ordered, batches: list[Any], rows: int, pointer: str) -> Batching:
    sizes = np.fromiter(map(len, batches), np.int64)
    order, cuts, longest = np.concatenate(batches), np.append(0, sizes.cumsum()), int(sizes.max())
    allowed = (config.batch_size or longest) if isinstance(config, Batched) else 1
    if longest > allowed:
        batched = isinstance(config, Batched)
        raise InvalidInputError(
            f"This batch has {longest:,} rows, and {'batch_size' if batched else config.method} allows {allowed:,}.",
            f"{pointer}/batches/{sizes.argmax()}",
            code="conflicting_fields",
            remedy="Leave batch_size out." if batched else "Use method minibatch.",
            fix=_optimizer_fix(pointer, batch_size=None)
            if batched
            else _optimizer_fix(pointer, method="minibatch"),
        )
    highest = int(np.searchsorted(cuts, order.argmax(), "right")) - 1
    row_indices(batches[highest], rows, f"{pointer}/batches/{highest}")
    return Batching(rows, longest, order=order, cuts=cuts)


def row_indices(given: list[int] | Indices, rows: int, pointer: str) -> Indices:
    indices = np.asarray(given, dtype=np.int64)
    if (highest := indices.max()) >= rows:
        raise InvalidInputError(
            f"There is no row {highest}; the {rows:,} rows used are numbered from 0 to {rows - 1}.",
            f"{pointer}/{indices.argmax()}",
            code="unknown_row",
        )
    return indices


def _optimizer_fix(pointer: str, **fields: object) -> Fix | None:
    """A fix is laid over the body key by key, so it cannot reach one of a comparison's optimizers."""
    return {"optimizer": fields} if pointer == "/optimizer" else None


def family_of(config: Iterative) -> Family:
    searched = config.learning_rate in ("exact", "backtracking")
    return (searched and config.family.searching) or config.family


def check_l1(config: Iterative, pointer: str) -> None:
    """Soft thresholding needs a step that treats each parameter by itself, in the parameters' own directions."""
    fix: Fix
    if not family_of(config).theory.takes_l1:
        name, reason = "method", f"{config.method} cannot take an l1 penalty."
        fix = {
            key: value
            for key, value in to_method(config, "newton").items()
            if key in config.model_fields_set
        }
        takers = [
            method
            for method, model in METHODS.items()
            if issubclass(model, Iterative) and model.family.theory.takes_l1
        ]
        remedy = f"Use one of {', '.join(takers)}."
    elif config.learning_rate == "exact":
        name, reason = "learning_rate", "An exact line search cannot take an l1 penalty."
        remedy, fix = 'Use "backtracking".', {"learning_rate": "backtracking"}
    elif config.scaling == "whiten":
        name, reason = (
            "scaling",
            "Whitening mixes the parameters, and an l1 penalty acts on each by itself.",
        )
        remedy, fix = 'Use "standardize".', {"scaling": "standardize"}
    elif isinstance(config, Transformed) and config.clip_norm:
        name, reason = (
            "clip_norm",
            "An l1 penalty is no part of the gradient, so clipping would move the optimum.",
        )
        remedy, fix = "Leave clip_norm out.", {"clip_norm": None}
    else:
        return
    raise InvalidInputError(
        reason,
        f"{pointer}/{name}",
        code="conflicting_fields",
        remedy=remedy,
        fix=_optimizer_fix(pointer, **fix),
    )


def to_method(config: Iterative, method: str) -> Fix:
    """The change to another method at its automatic settings."""
    foreign = dict.fromkeys(
        sorted(type(config).model_fields.keys() - METHODS[method].model_fields.keys())
    )
    return {
        "method": method,
        "learning_rate": "auto",
        "scaling": "auto",
        "schedule": None,
    } | foreign


def _transforms(config: Iterative, batching: Batching) -> Transforms:
    if not isinstance(config, Transformed):
        return NO_TRANSFORMS
    given, usual = vars(config), 0.0 if config.learning_rate == "auto" else config.usual_decay
    decay = usual if config.weight_decay is None else config.weight_decay
    decoupled, momenta = (
        given.get("decoupled_weight_decay"),
        tuple(given.get("momentum_by_step") or ()),
    )
    has_velocity = (
        bool(momenta) or given.get("momentum") != 0
    )  # Without one, torch ignores dampening.
    return Transforms(
        gradient_scale=config.gradient_scale or 1.0,
        clip_norm=config.clip_norm,
        weight_decay=decay,
        decoupled=bool(decay) and (config.decouples if decoupled is None else decoupled),
        rate_outside=given.get("momentum_convention") == "torch",
        dampening=(given.get("dampening") or 0.0) if has_velocity else 0.0,
        momenta=momenta,
        summed=batching if config.reduction == "sum" else None,
    )


def make_plan(
    config: Iterative, shape: Outline, problem: Regression, include: frozenset[str] = frozenset()
) -> Plan:
    """`include` is what the history will hold."""
    automatic, batching, family = config.learning_rate == "auto", shape.batching, family_of(config)
    scaling, theory = config.scaling, family.theory
    if scaling == "auto":
        scaling = problem.mildest_scaling(theory.quick_condition(batching)) if automatic else "none"
    objective = problem.objective(scaling)
    start = _start(config, objective.coordinates)
    if (
        start is not None
        and not objective.gap(objective.coordinates.state(start)) < objective.largest_gap
    ):
        raise InvalidInputError(
            "The cost at initial_parameters is outside the range of a float.",
            f"{shape.pointer}/initial_parameters",
            code="overflow",
            remedy="Start nearer, or leave them out.",
            fix=_optimizer_fix(shape.pointer, initial_parameters=None),
        )

    settings = {name: getattr(config, name) for name in family.settings}
    transforms = _transforms(config, batching)
    if transforms.momenta and "momentum" in settings:
        settings["momentum"] = max(transforms.momenta)
    if settings.get("momentum", 0.0) is None:
        bare = Setup(objective, batching, 0.0, start, transforms=transforms)
        settings["momentum"] = theory.best_momentum(bare) if automatic else LITERAL_MOMENTUM
    setup = Setup(objective, batching, settings.get("momentum", 0.0), start, transforms=transforms)
    given = config.learning_rate
    listed = np.array(given) if isinstance(given, list) else None
    rate = (
        theory.best_rate(setup)
        if isinstance(given, str)
        else max(given)
        if isinstance(given, list)
        else given
    )
    search = None if config.scheduled else theory.best_search(objective)
    if given != "auto":
        search = given if isinstance(given, str) else None
    if listed is None and not 0 < rate < np.inf:
        raise OverflowError

    arrives = automatic and objective.optimum.separating is None and not transforms.weight_decay
    length = (
        theory.default_length(setup, automatic=arrives) if shape.length is None else shape.length
    )
    schedule: schedules.Schedule = schedules.Constant()
    if config.schedule is not None:
        schedule = _schedule(config.schedule, length)
    elif automatic:
        schedule = theory.best_schedule(setup, rate)

    stop, stepper = (
        Stop(**config.stop.model_dump()) if config.stop else None,
        family.configured(search, **settings),
    )
    shows_state = "state" in include and bool(family.state_names)
    if family.stepper is RuleStepper and (transforms != NO_TRANSFORMS or shows_state):
        stepper = ChainStepper(family, stepper.settings, None, transforms, shows_state)
    plan = Plan(
        objective,
        batching,
        setup.momentum,
        start,
        stepper,
        rate,
        length,
        schedule,
        stop,
        config.average,
        listed,
        transforms=transforms,
    )
    if stop is not None or shape.length is not None:
        return plan
    if (
        config.average
        or objective.optimum.separating is not None
        or (config.rows_per_step != "all" and batching.full)
    ):
        return replace(plan, stop=Stop(CONVERGED_GAP))
    exact = plan.affine and batching.full
    return replace(
        plan,
        stop=Stop(
            tightest_gap(objective.bowl, plan.first_state) if exact else theory.goal(batching)
        ),
    )


def _start(config: Iterative, coordinates: Coordinates) -> Array | None:
    if config.initial_parameters == "random":
        return coordinates.to_user(
            np.random.default_rng(config.seed).standard_normal(coordinates.width)
        )
    return None if config.initial_parameters is None else np.array(config.initial_parameters)


def _schedule(config: configs.ScheduleConfig, length: int) -> schedules.Schedule:
    name = config if isinstance(config, str) else config.type
    model, build = _SCHEDULES[name]
    fields = (model(type=name) if isinstance(config, str) else config).model_dump(exclude={"type"})
    warmup = fields.pop("warmup_steps") or 0
    length = max(1, length - warmup)
    by_length = {
        "every": max(1, length // 10),
        "factor": 0.01 ** (1 / length),
        "decay": 99 / length,
        "steps": length,
    }
    schedule: schedules.Schedule = build(
        **{key: by_length[key] if value is None else value for key, value in fields.items()}
    )
    return schedules.Warmup(warmup, schedule) if warmup else schedule


def echo(config: Iterative, plan: Plan) -> Iterative:
    """The config that gives this plan with no choice left to make."""
    schedule, warmup = plan.schedule, dict[str, int]()
    if isinstance(schedule, schedules.Warmup):
        warmup, schedule = {"warmup_steps": schedule.steps}, schedule.then
    name, model = next(
        (name, model) for name, (model, kind) in _SCHEDULES.items() if isinstance(schedule, kind)
    )
    rules = plan.stop and {
        key: value for key, value in vars(plan.stop).items() if value is not None
    }
    fields = {
        **vars(config),
        **dict(plan.stepper.settings),
        "learning_rate": plan.stepper.search or plan.learning_rate,
        "scaling": plan.objective.coordinates.scaling,
        "schedule": model.model_construct(type=name, **asdict(schedule), **warmup),
        "max_steps": plan.max_steps,
        "epochs": None,
        "stop": rules and StopRules.model_validate(rules),
        "initial_parameters": None if plan.start is None else plan.start.tolist(),
        "batch_size": plan.batching.size,
    }
    if plan.listed_rates is not None:
        fields["learning_rate"] = config.learning_rate
    if isinstance(config, Transformed) and config.usual_decay:
        fields["weight_decay"] = plan.transforms.weight_decay
    if plan.batching.order is not None:
        del fields["shuffle"]
    known = type(config).model_fields
    return config.model_construct(
        **{key: value for key, value in fields.items() if key in known and value is not None}
    )
