"""From an optimizer's config to a plan with every choice made, and back to a config."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.fitting.validation import Outline, optimizer_fix
from downslope.glm.objective import Objective
from downslope.glm.optimum import CONVERGED_GAP
from downslope.glm.problem import Problem
from downslope.glm.scaling import Scaling
from downslope.optimize import schedules
from downslope.optimize.batches import Batching
from downslope.optimize.engines.powers import tightest_gap
from downslope.optimize.plan import Plan, Stop
from downslope.optimize.steppers import Stepper
from downslope.optimize.theory import QUICK_NOISY_CONDITION, Theory
from downslope.optimize.transforms import NO_TRANSFORMS, Transforms
from downslope.schemas import schedules as configs
from downslope.schemas.optimizers import Iterative, StopRules, Transformed

LITERAL_MOMENTUM = 0.5
"""The default momentum beside a numeric learning rate."""
STEEP_START = 1e3
"""A start that curves this many times more than the optimum slows a safe rate by as much."""
SCHEDULES: dict[str, tuple[Any, Any]] = {
    "constant": (configs.ConstantSchedule, schedules.Constant),
    "step": (configs.StepSchedule, schedules.Step),
    "exponential": (configs.ExponentialSchedule, schedules.Exponential),
    "inverse_time": (configs.InverseTimeSchedule, schedules.InverseTime),
    "cosine": (configs.CosineSchedule, schedules.Cosine),
}
"""The schema and the function of each schedule."""


def make_plan(
    config: Iterative, outline: Outline, problem: Problem, include: frozenset[str] = frozenset()
) -> Plan:
    """Make every choice that a config leaves open. `include` is what the history will hold."""
    is_automatic = config.learning_rate == "auto"
    theory = config.chosen_algorithm.theory
    scaling = config.scaling
    if scaling == "auto":
        scaling = mildest_scaling(problem, theory, outline.batching) if is_automatic else "none"
    objective = problem.objective(scaling)

    stepper = _stepper(config, outline.batching, objective, shows_state="state" in include)
    plan = Plan(objective, outline.batching, stepper, _start(config, objective, outline.pointer))
    if is_automatic and _needs_search(config, plan):
        searching = config.model_copy(update={"learning_rate": "backtracking", "scaling": scaling})
        return make_plan(searching, outline, problem, include)
    if is_automatic and vars(config).get("momentum", 0.0) is None and not plan.transforms.momenta:
        plan = plan.with_momentum(theory.best_momentum(plan) or 0.0)

    rate, listed_rates = _learning_rate(config, plan)
    length = outline.length
    if length is None:
        will_arrive = is_automatic and objective.has_optimum and not plan.transforms.weight_decay
        length = theory.default_length(plan, will_arrive=will_arrive)
    schedule: schedules.Schedule = schedules.Constant()
    if config.schedule is not None:
        schedule = _schedule(config.schedule, length)
    elif is_automatic:
        schedule = theory.best_schedule(plan, rate)
    plan = replace(
        plan,
        learning_rate=rate,
        listed_rates=listed_rates,
        max_steps=length,
        schedule=schedule,
        average=config.average,
    )
    if config.stop:
        return replace(plan, stop=Stop(**config.stop.model_dump()))
    if outline.length is None:
        return replace(plan, stop=Stop(relative_cost_gap=_default_goal(config, plan)))
    return plan


def mildest_scaling(problem: Problem, theory: Theory, batching: Batching) -> Scaling:
    """Return `standardize`, unless the method would converge much sooner if it were whitened."""
    if problem.penalty.has_l1:
        return "standardize"
    quick_condition = theory.quick_condition(batching)
    if not problem.family.quadratic:  # Each step is a pass over the rows, so a few must do.
        quick_condition = min(quick_condition, QUICK_NOISY_CONDITION)
    with suppress(OverflowError):
        if problem.hessian(problem.standardized).condition <= quick_condition:
            return "standardize"
    return "whiten"


def _needs_search(config: Iterative, plan: Plan) -> bool:
    """Return whether a constant rate that is safe at the start would crawl near the optimum."""
    objective = plan.objective
    if objective.has_bounded_curvature or not objective.has_optimum:
        return False
    is_plain = plan.stepper.is_bare_rule and not config.scheduled
    can_search = config.rows_per_step == "all" and config.algorithm.with_search is not None
    return is_plain and can_search and plan.smoothness > STEEP_START * objective.curvature.largest


def _stepper(
    config: Iterative, batching: Batching, objective: Objective, *, shows_state: bool
) -> Stepper:
    algorithm = config.chosen_algorithm
    transforms = _transforms(config, batching)
    settings = {name: getattr(config, name) for name in algorithm.setting_names}
    if transforms.momenta and "momentum" in settings:
        settings["momentum"] = max(transforms.momenta)
    elif settings.get("momentum", 0.0) is None:
        settings["momentum"] = LITERAL_MOMENTUM

    rate = config.learning_rate
    search = None
    if rate == "exact" or rate == "backtracking":
        search = rate
    elif rate == "auto" and not config.scheduled:
        search = algorithm.theory.best_search(objective)
    shows_state = shows_state and bool(algorithm.state_names)
    return algorithm.stepper(algorithm, tuple(settings.items()), search, transforms, shows_state)


def _transforms(config: Iterative, batching: Batching) -> Transforms:
    if not isinstance(config, Transformed):
        return NO_TRANSFORMS
    fields = vars(config)
    decay = config.weight_decay
    if decay is None:
        decay = 0.0 if config.learning_rate == "auto" else config.usual_decay
    decoupled = fields.get("decoupled_weight_decay")
    if decoupled is None:
        decoupled = config.decouples
    momenta = tuple(fields.get("momentum_by_step") or ())
    dampening = fields.get("dampening") or 0.0
    if not momenta and fields.get("momentum") == 0:
        dampening = 0.0  # Without a velocity, torch ignores it.
    return Transforms(
        gradient_scale=config.gradient_scale or 1.0,
        clip_norm=config.clip_norm,
        weight_decay=decay,
        decoupled=decoupled and decay > 0,
        rate_outside=fields.get("momentum_convention") == "torch",
        dampening=dampening,
        momenta=momenta,
        summed=batching if config.reduction == "sum" else None,
    )


def _start(config: Iterative, objective: Objective, pointer: str) -> Array | None:
    """Return the first parameters in the user's units, or None for the coordinates' origin."""
    if config.initial_parameters is None:
        return None
    if config.initial_parameters == "random":
        position = np.random.default_rng(config.seed).standard_normal(objective.width)
        start = objective.coordinates.to_user(position)
    else:
        start = np.array(config.initial_parameters)
    if not objective.gap(objective.position(start)) < objective.largest_gap:
        raise InvalidInputError(
            "The cost at initial_parameters is outside the range of a float.",
            f"{pointer}/initial_parameters",
            code="overflow",
            remedy="Start nearer, or leave them out.",
            fix=optimizer_fix(pointer, initial_parameters=None),
        )
    return start


def _learning_rate(config: Iterative, plan: Plan) -> tuple[float, Array | None]:
    """Return the learning rate, and the rate of each step if the config lists them."""
    rate = config.learning_rate
    if isinstance(rate, list):
        return max(rate), np.array(rate)
    if isinstance(rate, str):
        rate = plan.theory.best_rate(plan)
    if not 0 < rate < np.inf:
        raise OverflowError
    return rate, None


def _schedule(config: configs.ScheduleConfig, length: int) -> schedules.Schedule:
    """Return a schedule. By default it brings the rate down to about 1% over the run's length."""
    given = config
    if isinstance(config, str):
        given = SCHEDULES[config][0](type=config)
    assert not isinstance(given, str)
    fields = given.model_dump(exclude={"type"})
    warmup = fields.pop("warmup_steps") or 0
    length = max(1, length - warmup)
    defaults = {
        "every": max(1, length // 10),
        "factor": 0.01 ** (1 / length),
        "decay": 99 / length,
        "steps": length,
    }
    fields |= {name: defaults[name] for name, value in fields.items() if value is None}
    schedule: schedules.Schedule = SCHEDULES[given.type][1](**fields)
    if warmup:
        return schedules.Warmup(warmup, schedule)
    return schedule


def _default_goal(config: Iterative, plan: Plan) -> float:
    """Return the relative gap at which a run ends that has neither a length nor a stop rule."""
    batch_covers_all_rows = config.rows_per_step != "all" and plan.batching.full
    if plan.average or batch_covers_all_rows or not plan.objective.has_optimum:
        return CONVERGED_GAP
    if plan.is_affine and plan.batching.full:
        return tightest_gap(plan)
    return plan.theory.goal(plan.batching)


def echo(config: Iterative, plan: Plan) -> Iterative:
    """Return the config that gives this plan with no choice left to make."""
    fields: dict[str, Any] = vars(config) | dict(plan.stepper.settings)
    fields |= {
        "scaling": plan.objective.coordinates.scaling,
        "schedule": _echo_schedule(plan.schedule),
        "max_steps": plan.max_steps,
        "epochs": None,
        "batch_size": plan.batching.size,
    }
    if plan.listed_rates is None:
        fields["learning_rate"] = plan.stepper.search or plan.learning_rate
    if plan.stop:
        rules = {name: value for name, value in vars(plan.stop).items() if value is not None}
        fields["stop"] = StopRules(**rules)
    if plan.start is not None:
        fields["initial_parameters"] = plan.start.tolist()
    if isinstance(config, Transformed) and config.usual_decay:
        fields["weight_decay"] = plan.transforms.weight_decay
    if plan.batching.order is not None:
        del fields["shuffle"]
    known = type(config).model_fields
    given = {name: value for name, value in fields.items() if name in known and value is not None}
    return config.model_construct(**given)


def _echo_schedule(schedule: schedules.Schedule) -> Any:
    warmup = {}
    if isinstance(schedule, schedules.Warmup):
        warmup["warmup_steps"] = schedule.steps
        schedule = schedule.then
    name = next(name for name, (_, kind) in SCHEDULES.items() if isinstance(schedule, kind))
    return SCHEDULES[name][0].model_construct(type=name, **asdict(schedule), **warmup)
