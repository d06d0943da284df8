"""Why a run did not converge, and the settings that would make it."""

import json
import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from downslope.errors import Fix
from downslope.fitting.planning import mildest_scaling
from downslope.glm.optimum import CONVERGED_GAP
from downslope.glm.problem import Problem
from downslope.optimize.batches import Batching, even_batch_size
from downslope.optimize.monitor import Outcome
from downslope.optimize.plan import ROUNDING_GAP, Plan
from downslope.schemas.optimizers import LOOP_FIELDS, METHODS, Batched, Iterative, Method
from downslope.schemas.replies import Cause, Notice

SLOW_CONDITION = 1e3
"""From this condition number on, the data's shape is named as the cause of a slow run."""
MOST_ADVISED_STEPS = 10**6
SETTLING_STEPS = 100
"""A shorter run cannot show whether it has stopped improving."""
ROUNDING_GROWTH = 1e4
"""A run can heap up about this many times the gap that the rounding of one step causes."""
AT_ROUNDING = "That is about as close as floats get on data that lie this far from zero."
HINDRANCES = ("average", "shuffle", "row_order", "batches", "initial_parameters", *LOOP_FIELDS)
"""The fields of an optimizer that can keep it from converging, and that a fix therefore resets."""


class _Explanation(NamedTuple):
    cause: Cause
    reason: str
    fix: Fix
    """The fields to lay over the reply's optimizer."""


@dataclass(frozen=True)
class _Run:
    """A run that is to be explained."""

    config: Iterative
    """As the user wrote it."""
    plan: Plan
    outcome: Outcome

    @property
    def problem(self) -> Problem:
        return self.plan.objective.problem

    @property
    def scaling(self) -> str:
        return self.plan.objective.coordinates.scaling

    @property
    def condition(self) -> float:
        return self.plan.objective.curvature.condition

    @property
    def relative_gap(self) -> float:
        return float(self.outcome.history.relative_cost_gap[-1])

    @property
    def last_rate(self) -> float:
        return float(self.plan.rates(self.outcome.history.step[-1:])[0])

    @property
    def ended_higher(self) -> bool:
        """Whether the run ended above its first cost, and far from the optimum."""
        return bool(self.relative_gap > max(self.outcome.history.relative_cost_gap[0], 1.0))

    @property
    def is_at_rounding(self) -> bool:
        """Whether the gap is no more than the rounding of the parameters can cause."""
        return self.relative_gap <= ROUNDING_GROWTH * self.problem.optimum.rounding_gap


def advise(config: Iterative, plan: Plan, outcome: Outcome, *, direct: bool) -> list[Notice]:
    """Return the warnings about a run. `direct` says that a job would have had more time."""
    notices = []
    if plan.batching.recut:
        notices.append(_recut_notice(plan.batching))
    # Without steps nothing was run. Without an optimum, the warning about the data says why.
    if not plan.max_steps or not plan.objective.has_optimum:
        return notices

    run = _Run(config, plan, outcome)
    if _is_unstable(run):
        notices.append(_notice(run, "unstable_learning_rate", _explain_instability(run)))
    elif not outcome.converged:
        ending = (
            f"After {outcome.steps:,} steps the relative cost gap is {run.relative_gap:.3g}; "
            "converged means 1e-06."
        )
        if run.is_at_rounding and not run.problem.data.matrix.intercept:
            remedy = "Set model.fit_intercept to true, so that they can be centred."
            message = f"{ending} {AT_ROUNDING} {remedy}"
            notices.append(Notice(code="not_converged", message=message, cause="rounding"))
        else:
            cause, reason, fix = _explain_shortfall(run, direct)
            explanation = _Explanation(cause, f"{ending} {reason}", fix)
            notices.append(_notice(run, "not_converged", explanation))
    return notices


def _recut_notice(batching: Batching) -> Notice:
    message = (
        f"row_order goes through all {batching.rows:,} rows in each epoch, so it was also cut at "
        f"the end of each, which leaves a batch of {batching.last_size:,}. If your batches run on "
        "across epochs, give them as batches."
    )
    return Notice(code="row_order_recut", message=message)


def _notice(
    run: _Run, code: Literal["unstable_learning_rate", "not_converged"], explanation: _Explanation
) -> Notice:
    """Return a warning. If the method's own best settings would fall short, it names another."""
    cause, reason, fix = explanation
    config = run.config
    plan = run.plan
    remedy = _in_words(run, fix)
    # A lasso term rules out whitening, which is what cures a high condition number otherwise.
    is_slow_lasso = run.problem.penalty.has_l1 and (
        plan.theory.has_noise_floor(plan.batching) or run.problem.condition > SLOW_CONDITION
    )
    if not remedy or (is_slow_lasso and config.method != "newton"):
        method = "batch" if plan.objective.is_quadratic else "newton"
        if method == config.method:
            remedy = "Raise max_steps, or take the optimum from closed_form."
            return Notice(code=code, message=f"{reason} {remedy}", cause=cause)
        fix = config.change_to(method) | _reset_hindrances(run, METHODS[method])
        remedy = f'The method "{method}" needs far fewer steps.'
    return Notice(code=code, message=f"{reason} {remedy}", reason=reason, cause=cause, fix=fix)


# The causes.


def _is_unstable(run: _Run) -> bool:
    """Return whether the run's learning rate is too high for it to settle."""
    plan = run.plan
    if run.outcome.stop_reason == "diverged":
        return True
    if plan.stepper.search or (plan.limit and not plan.is_past_limit):
        return False
    if plan.is_steady:  # The limit is exact, so even a run too short to show it is unstable.
        return not (plan.is_poised and run.relative_gap <= ROUNDING_GAP)
    if run.outcome.converged:
        return False
    cannot_settle = plan.learning_rate >= plan.theory.settling_limit(plan)
    if cannot_settle and plan.has_constant_rate and not plan.average:
        return True
    if plan.theory.has_noise_floor(plan.batching):
        return plan.limit is not None and run.ended_higher
    return run.ended_higher or _has_relapsed(run)


def _has_relapsed(run: _Run) -> bool:
    """Return whether the gap rose, in the run's second half, above the least of its first half."""
    history = run.outcome.history
    late = history.step > run.outcome.steps // 2
    if not late.any() or run.is_at_rounding:
        return False
    gaps = history.relative_cost_gap
    return bool(gaps[late].max() > gaps[~late].min() * (1 + CONVERGED_GAP))


def _explain_instability(run: _Run) -> _Explanation:
    plan = run.plan
    rate = f'learning_rate {plan.learning_rate:.6g} with scaling "{run.scaling}"'
    if plan.limit is None or plan.limit.rate == math.inf:
        effect = "so the cost does not keep falling"
        if run.outcome.stop_reason == "diverged":
            effect = "and makes the run blow up"
        return _Explanation("unstable_rate", f"{rate} overshoots, {effect}.", _automatic_fix(run))

    limit, kind = plan.limit
    setting = ""
    if plan.momentum:
        setting += f" at momentum {plan.momentum:.3g}"
    if plan.transforms.largest_scale != 1:
        setting += f" with the gradient multiplied by {plan.transforms.largest_scale:g}"
    if not plan.batching.full:
        reason = (
            f"{rate} makes the run blow up. With batches of {plan.batching.size:,}, one long row "
            f"can do that; rates below {limit:.4g} are safe{setting} for full batches in random "
            f"order. {_short_last_batch(plan.batching)}"
        )
        return _Explanation("unstable_rate", reason.strip(), _automatic_fix(run))

    reason = f"{rate} is not below this data set's stability limit of {limit:.4g}{setting}."
    if kind != "exact":
        where = {"safe_bound": "everywhere", "near_optimum": "near the optimum"}[kind]
        reason = (
            f"{rate} overshoots and cannot settle. Rates below {limit:.4g} are safe "
            f"{where}{setting}."
        )
    fix = _exact_fix(run, _round_down(min(plan.theory.best_rate(plan), 0.9 * limit)))
    if fix is None and plan.is_steady and not plan.average:
        reason += (
            " Below it the run is stable but slow, since the condition number is "
            f"{run.condition:.3g}."
        )
    return _Explanation("unstable_rate", reason, fix or _automatic_fix(run))


def _explain_shortfall(run: _Run, direct: bool) -> _Explanation:
    """Return the first cause that applies to a stable run that has not converged."""
    plan = run.plan
    stop_reason = run.outcome.stop_reason
    automatic = _automatic_fix(run)
    if stop_reason == "time_limit":
        reason = "The run met the time limit."
        if direct:
            reason += " Post the same request to /v1/jobs to give it longer."
        return _Explanation("time_limit", reason, automatic)
    if _is_held_by_decay(run):
        reason = (
            f"weight_decay {plan.transforms.weight_decay:g} pulls every parameter towards zero, so "
            "the run ends away from the optimum. For a penalty that the optimum shares, use "
            "model.l2."
        )
        return _Explanation("weight_decay", reason, automatic)
    if run.scaling == "none" and run.is_at_rounding:
        return _Explanation("rounding", AT_ROUNDING, automatic)

    exact = _exact_fix(run, plan.learning_rate)
    is_slow = run.condition > SLOW_CONDITION
    if stop_reason != "max_steps" and (exact or not is_slow or stop_reason == "relative_cost_gap"):
        reason = (
            f"The rule stop.{stop_reason} {getattr(plan.stop, stop_reason):g} ended it too early."
        )
        return _Explanation("loose_stop", reason, exact or automatic)

    is_noisy = _is_noisy(run)
    noise = _explain_noise(run) if is_noisy else None
    if noise:
        return _Explanation(*noise, automatic)
    if run.ended_higher and plan.limit is None:
        return _explain_instability(run)
    if is_slow and not is_noisy:
        return _Explanation(*_explain_slowness(run), automatic)
    is_scheduled = run.config.schedule or plan.listed_rates is not None
    if is_scheduled and not is_noisy and run.last_rate < plan.learning_rate / 1000:
        reason = (
            f"The schedule brought the rate down from {plan.learning_rate:.3g} to "
            f"{run.last_rate:.3g} before it arrived."
        )
        return _Explanation("decayed_rate", reason, automatic)
    reason = f"It needs more steps than max_steps allowed.{_pace(plan)}"
    return _Explanation("too_few_steps", reason, exact or automatic)


def _is_held_by_decay(run: _Run) -> bool:
    """Return whether weight decay accounts for a good part of the gap.

    It is judged by the ridge penalty that it resembles.
    """
    transforms = run.plan.transforms
    decay = transforms.weight_decay
    if not decay:
        return False
    # An adaptive step is about as long as the rate, and such a decay takes all of that back.
    if transforms.decoupled and decay * np.abs(run.outcome.history.parameters[-1]).max() > 0.9:
        return True
    objective = run.problem.objective("none")
    spectrum = objective.curvature.spectrum
    curvatures = spectrum.singular**2
    ridge = decay / transforms.largest_scale
    shift = spectrum.right @ objective.optimal_position * ridge / (curvatures + ridge)
    return bool(curvatures @ shift**2 / 2 / objective.gap_unit > run.relative_gap / 10)


def _is_noisy(run: _Run) -> bool:
    """Return whether the gap is mostly jitter about the optimum, and not distance still to go."""
    plan = run.plan
    if not plan.theory.has_noise_floor(plan.batching):
        return False
    steps = max(1, run.outcome.steps)
    gap = run.relative_gap * plan.objective.gap_unit
    if plan.has_modes:
        # Batches disagree at the optimum only as far as it leaves residuals.
        if gap > 1000 * plan.objective.optimal_cost:
            return False
        mean_rate = float(plan.rates(np.linspace(0, steps, 256, dtype=np.int64)).mean())
        return bool(plan.noiseless_modes(mean_rate).gaps(np.array([steps]))[0] < gap / 4)
    if gap < plan.theory.noise_floor(plan, run.last_rate) / 4:
        return True

    # A run that is on its way keeps improving, even while it swings. One that circles does not.
    history = run.outcome.history
    late = history.relative_cost_gap[history.step >= steps // 2]
    third = len(late) // 3
    if steps < SETTLING_STEPS or third < 2:
        return False
    often_rises = np.mean(np.diff(late) > 0) > 0.2
    return bool(often_rises and np.median(late[-third:]) > np.median(late[:third]) / 2)


def _explain_noise(run: _Run) -> tuple[Cause, str] | None:
    plan = run.plan
    if _short_last_batch(plan.batching):
        return "short_last_batch", _short_last_batch(plan.batching)
    if plan.has_constant_rate and not plan.average:
        return "noise_floor", (
            f"At the constant learning_rate {plan.learning_rate:.6g} the run has reached its noise "
            "floor: it keeps circling the optimum, at a distance that only a smaller or decaying "
            "rate (schedule) reduces."
        )
    if not plan.theory.settles_under_noise and not plan.batching.full:
        return "noise_floor", (
            "With partial batches an adaptive rule has a noise floor that even a decaying rate "
            "lowers only slowly."
        )
    return None


def _explain_slowness(run: _Run) -> tuple[Cause, str]:
    penalty = run.problem.penalty
    standardized_condition = run.problem.condition
    slow = (
        f'so some directions are very slow: with scaling "{run.scaling}" the condition number is '
        f"{run.condition:.3g}"
    )
    whitened = "" if penalty.has_l1 else ", against 1 when whitened"
    pace = _pace(run.plan)
    if standardized_condition > max(SLOW_CONDITION, run.condition**0.5):
        return "collinearity", f"The features are nearly collinear, {slow}{whitened}.{pace}"
    if penalty.has_l2:
        return "scale", (
            f"The features, or the ridge penalties on them, differ in scale, "
            f"{slow}{whitened}.{pace}"
        )
    return "scale", (
        f"The features differ in scale or lie far from zero, {slow}, against "
        f"{standardized_condition:.3g} when standardised.{pace}"
    )


def _short_last_batch(batching: Batching) -> str:
    """Return a sentence about an epoch's last batch if it is much shorter than the others."""
    if batching.order is not None or 4 * batching.last_size > batching.size:
        return ""
    return (
        f"batch_size {batching.size:,} leaves a last batch of {batching.last_size:,} out of "
        f"{batching.rows:,} rows, which counts as much as a full one and so jolts the run at the "
        "end of every epoch."
    )


def _pace(plan: Plan) -> str:
    needed = plan.predicted_steps(CONVERGED_GAP)
    if needed is None:
        return ""
    return f" At learning_rate {plan.learning_rate:.6g} it takes about {needed:,} steps."


# The fixes.


def _exact_fix(run: _Run, rate: float) -> Fix | None:
    """Return the least change that makes a steady run converge at this rate, if it soon would."""
    plan = run.plan
    fix: Fix = {}
    if rate != plan.learning_rate:
        fix["learning_rate"] = rate
        plan = replace(plan, learning_rate=rate)
    needed = plan.predicted_steps(CONVERGED_GAP / 2)
    if needed is None or needed > MOST_ADVISED_STEPS:
        return None
    is_too_short = needed > plan.max_steps
    if is_too_short or run.config.stop is not None or plan.momentum or not fix:
        fix["stop"] = {"relative_cost_gap": CONVERGED_GAP}
    if is_too_short:
        fix |= _length_fix(run, math.ceil(1.1 * needed))
    return fix


def _length_fix(run: _Run, steps: int | None) -> Fix:
    if run.config.epochs:
        return {"max_steps": steps, "epochs": None}
    return {"max_steps": steps}


def _automatic_fix(run: _Run) -> Fix:
    """Return the fix that hands back every choice which can keep a run from converging."""
    config = run.config
    rows = run.plan.batching.rows
    size = run.plan.batching.size
    if isinstance(config, Batched) and not run.plan.theory.settles_under_noise:
        size = rows
    elif isinstance(config, Batched) and run.plan.batching.last_size < size:
        size = even_batch_size(rows, size)
    scaling = mildest_scaling(run.problem, config.algorithm.theory, Batching(rows, size))
    fix: Fix = {"learning_rate": "auto", "scaling": scaling, "schedule": None}
    if "momentum" in config.algorithm.setting_names:
        fix["momentum"] = (
            None  # The reply's optimizer has it filled in, even if the request did not.
        )
    if isinstance(config, Batched) and (
        size != run.plan.batching.size or config.batches is not None
    ):
        fix["batch_size"] = size
    return fix | _reset_hindrances(run, type(config))


def _reset_hindrances(run: _Run, method: type[Method]) -> Fix:
    """Return the fix that drops the length and the stop rule, and resets the method's settings."""
    fix = _length_fix(run, None) | {"stop": None}
    if run.plan.transforms.weight_decay:
        fix["weight_decay"] = None  # The reply's optimizer has it filled in too.
    given = vars(run.config)
    for name, field in method.model_fields.items():
        may_hinder = name in HINDRANCES or name in run.config.algorithm.setting_names
        if may_hinder and _differs(given.get(name, field.default), field.default):
            fix[name] = field.default
    return fix


def _in_words(run: _Run, fix: Fix) -> str:
    """Return a fix as changes to the request that was sent, or "" if it changes nothing there."""
    config = run.config
    changes = {name: value for name, value in fix.items() if _differs(getattr(config, name), value)}
    if config.scaling == "auto" and config.learning_rate == "auto":
        if "learning_rate" in changes:
            changes["scaling"] = run.scaling  # A numeric rate would otherwise turn scaling off.
        else:
            changes.pop("scaling", None)
    to_set = [
        f"{name} to {json.dumps(value)}" for name, value in changes.items() if value is not None
    ]
    to_drop = [name for name, value in changes.items() if value is None]
    clauses = []
    if to_set:
        clauses.append(f"set {_joined(to_set)}")
    if to_drop:
        clauses.append(f"leave out {_joined(to_drop)}")
    if not clauses:
        return ""
    return f"To converge, {', and '.join(clauses)}."


def _differs(given: object, other: object) -> bool:
    return isinstance(given, np.ndarray) or given != other


def _joined(items: list[str]) -> str:
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} and {items[-1]}"


def _round_down(value: float) -> float:
    """Round down to two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.floor(value / unit) * unit:.2g}")
