"""Why a run did not converge, and the settings that make it."""

import json
import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from downslope.fitting.planning import to_method
from downslope.schemas.optimizers import LOOP_FIELDS, METHODS, Batched, Iterative, Method
from downslope.schemas.replies import Cause, Notice
from downslope.solvers.batches import Batching, even_batch_size
from downslope.solvers.coordinates import Scaling
from downslope.solvers.monitor import Outcome
from downslope.solvers.plan import ROUNDING_GAP, Plan
from downslope.solvers.regression import Regression
from downslope.solvers.summary import CONVERGED_GAP

Fix = dict[str, Any]

SLOW_CONDITION = 1e3
MOST_ADVISED_STEPS = 10**6
SETTLING_STEPS = 100
ROUNDING_GROWTH = 1e4
"""How much of the rounding in one step a run can heap up."""
_ROUNDING = "That is about as close as floats get on data that lie this far from zero."
_HINDRANCES = ("average", "shuffle", "row_order", "batches", "initial_parameters", *LOOP_FIELDS)


@dataclass(frozen=True)
class Case:
    problem: Regression
    config: Iterative
    """As the user wrote it."""
    plan: Plan
    outcome: Outcome
    direct: bool

    @property
    def gap(self) -> float:
        return float(self.outcome.history.relative_cost_gap[-1])

    @property
    def ended_higher(self) -> bool:
        """Whether the run ended above its first cost, and far from the optimum."""
        return bool(self.gap > max(self.outcome.history.relative_cost_gap[0], 1.0))

    @property
    def limit(self) -> float:
        return self.plan.limit.rate if self.plan.limit else math.inf

    @property
    def condition(self) -> float:
        return self.plan.objective.bowl.spectrum.condition

    @property
    def scaling(self) -> Scaling:
        return self.plan.objective.coordinates.scaling

    @property
    def short_last_batch(self) -> bool:
        batching = self.plan.batching
        return batching.order is None and 4 * batching.last_size <= batching.size


def note_recut(batching: Batching) -> list[Notice]:
    if not batching.recut:
        return []
    message = (
        f"row_order goes through all {batching.rows:,} rows in each epoch, so it was also cut at the end of each, "
        f"which leaves a batch of {batching.last_size:,}. If your batches run on across epochs, give them as batches."
    )
    return [Notice(code="row_order_recut", message=message)]


def advise(case: Case) -> list[Notice]:
    if not case.plan.max_steps:
        return []  # Parameters were scored, and nothing was run.
    if case.problem.closed_form.separating is not None:
        return []  # No run can converge, and the warning about the data says why.
    if _unstable(case):
        reason, fix = _explain_instability(case)
        return [_notice(case, "unstable_learning_rate", "unstable_rate", reason, fix)]
    if case.outcome.converged:
        return []
    ending = f"After {case.outcome.steps:,} steps the relative cost gap is {case.gap:.3g}; converged means 1e-06."
    if _at_rounding_floor(case) and not case.problem.design.intercept:
        remedy = "Set model.fit_intercept to true, so that they can be centred."
        return [
            Notice(code="not_converged", message=f"{ending} {_ROUNDING} {remedy}", cause="rounding")
        ]
    cause, reason, fix = _explain(case)
    return [_notice(case, "not_converged", cause, f"{ending} {reason}", fix)]


def _notice(
    case: Case,
    code: Literal["unstable_learning_rate", "not_converged"],
    cause: Cause,
    reason: str,
    fix: Fix,
) -> Notice:
    config, plan, l1 = case.config, case.plan, case.problem.design.l1
    remedy = _remedy(case, fix)
    # An l1 penalty rules out whitening, which is what cures a high condition number otherwise.
    slow = plan.theory.circles(plan.batching) or case.problem.summary.condition > SLOW_CONDITION
    if not remedy or (l1 and slow and config.method != "newton"):  # Its best settings fall short.
        method = "batch" if plan.objective.quadratic else "newton"
        if method == config.method:
            remedy = "Raise max_steps, or take the optimum from closed_form."
            return Notice(code=code, message=f"{reason} {remedy}", cause=cause)
        fix = to_method(config, method) | _handed_back(case, METHODS[method])
        remedy = f'The method "{method}" needs far fewer steps.'
    return Notice(code=code, message=f"{reason} {remedy}", reason=reason, cause=cause, fix=fix)


def _unstable(case: Case) -> bool:
    """Return whether the run's rate is too high for it to settle."""
    plan = case.plan
    if case.outcome.stop_reason == "diverged":
        return True
    if plan.stepper.search or (plan.limit and plan.learning_rate < plan.limit.rate):
        return False
    if plan.steady:  # The limit is exact, so even a run too short to show it is unstable.
        return not (plan.balanced and case.gap <= ROUNDING_GAP)
    if case.outcome.converged:
        return False
    unsettled = plan.learning_rate >= plan.theory.settling_limit(plan)
    if unsettled and plan.constant_rate and not plan.average:
        return True
    if plan.theory.circles(plan.batching):
        return plan.limit is not None and case.ended_higher
    return case.ended_higher or _has_relapsed(case)


def _has_relapsed(case: Case) -> bool:
    """Return whether the gap rose, in the run's second half, above the least of its first half."""
    history = case.outcome.history
    late = history.step > case.outcome.steps // 2
    if not late.any() or _at_rounding_floor(case):
        return False
    gaps = history.relative_cost_gap
    return bool(gaps[late].max() > gaps[~late].min() * (1 + CONVERGED_GAP))


def _at_rounding_floor(case: Case) -> bool:
    return case.gap <= ROUNDING_GROWTH * case.problem.summary.rounding_gap(
        case.problem.closed_form.parameters
    )


def _explain_instability(case: Case) -> tuple[str, Fix]:
    plan = case.plan
    rate = f'learning_rate {plan.learning_rate:.6g} with scaling "{case.scaling}"'
    if case.limit == math.inf:
        if case.outcome.stop_reason == "diverged":
            return f"{rate} overshoots, and makes the run blow up.", _automatic(case)
        return f"{rate} overshoots, so the cost does not keep falling.", _automatic(case)
    with_momentum = f" at momentum {plan.momentum:.3g}" if plan.momentum else ""
    if plan.transforms.greatest_scale != 1:
        with_momentum += f" with the gradient multiplied by {plan.transforms.greatest_scale:g}"
    if plan.batching.full:
        best = plan.theory.best_rate(plan)
        safe = _round_down(min(best, 0.9 * case.limit))
        reason = f"{rate} is not below this data set's stability limit of {case.limit:.4g}{with_momentum}."
        if plan.limit and plan.limit.kind != "exact":
            where = "everywhere" if plan.limit.kind == "safe_bound" else "near the optimum"
            reason = f"{rate} overshoots and cannot settle. Rates below {case.limit:.4g} are safe {where}{with_momentum}."
        fix = _exact_fix(case, safe)
        if fix is None and plan.steady and not plan.average:
            reason += f" Below it the run is stable but slow, since the condition number is {case.condition:.3g}."
        return reason, fix or _automatic(case)
    reason = (
        f"{rate} makes the run blow up. With batches of {plan.batching.size:,}, one long row can do that; rates below "
        f"{case.limit:.4g} are safe{with_momentum} for full batches in random order."
    )
    return reason + _last_batch_note(case), _automatic(case)


def _explain(case: Case) -> tuple[Cause, str, Fix]:
    plan, stop_reason = case.plan, case.outcome.stop_reason
    if stop_reason == "time_limit":
        jobs = " Post the same request to /v1/jobs to give it longer." if case.direct else ""
        return "time_limit", f"The run met the time limit.{jobs}", _automatic(case)
    if _held_by_decay(case):
        reason = (
            f"weight_decay {plan.transforms.weight_decay:g} pulls every parameter towards zero, so the run ends away "
            "from the optimum. For a penalty that the optimum shares, use model.l2."
        )
        return "weight_decay", reason, _automatic(case)
    if case.scaling == "none" and _at_rounding_floor(case):
        return "rounding", _ROUNDING, _automatic(case)
    exact = _exact_fix(case, plan.learning_rate)
    if stop_reason != "max_steps" and (
        exact or case.condition <= SLOW_CONDITION or stop_reason == "relative_cost_gap"
    ):
        threshold = getattr(plan.stop, stop_reason)
        return (
            "loose_stop",
            f"The rule stop.{stop_reason} {threshold:g} ended it too early.",
            exact or _automatic(case),
        )
    noisy = _is_noisy(case)
    if noisy and case.short_last_batch:
        return "short_last_batch", _last_batch_note(case).strip(), _automatic(case)
    if noisy and plan.constant_rate and not plan.average:
        reason = (
            f"At the constant learning_rate {plan.learning_rate:.6g} the run has reached its noise floor: it keeps "
            "circling the optimum, at a distance that only a smaller or decaying rate (schedule) reduces."
        )
        return "noise_floor", reason, _automatic(case)
    if noisy and not plan.theory.settles_under_noise and not plan.batching.full:
        reason = "With partial batches an adaptive rule has a noise floor that even a decaying rate lowers only slowly."
        return "noise_floor", reason, _automatic(case)
    if case.ended_higher and plan.limit is None:
        return "unstable_rate", *_explain_instability(case)
    if not noisy and case.condition > SLOW_CONDITION:
        return _explain_slowness(case)
    last_rate = _last_rate(case)
    if (
        not noisy
        and (case.config.schedule or plan.listed_rates is not None)
        and last_rate < plan.learning_rate / 1000
    ):
        reason = f"The schedule brought the rate down from {plan.learning_rate:.3g} to {last_rate:.3g} before it arrived."
        return "decayed_rate", reason, _automatic(case)
    return (
        "too_few_steps",
        f"It needs more steps than max_steps allowed.{_pace(case)}",
        exact or _automatic(case),
    )


def _last_rate(case: Case) -> float:
    return float(case.plan.rates(case.outcome.history.step[-1:])[0])


def _held_by_decay(case: Case) -> bool:
    """Whether the decay accounts for a good part of the gap, judged by the ridge penalty that it resembles."""
    transforms = case.plan.transforms
    if not transforms.weight_decay:
        return False
    if (
        transforms.decoupled
        and transforms.weight_decay * np.abs(case.outcome.history.parameters[-1]).max() > 0.9
    ):
        return True  # An adaptive step is about as long as the rate, and the decay takes all of that back.
    bowl, ridge = (
        case.problem.objective("none").bowl,
        transforms.weight_decay / transforms.greatest_scale,
    )
    curvatures, optimum = (
        bowl.spectrum.singular**2,
        bowl.spectrum.right @ case.problem.closed_form.parameters,
    )
    shift = optimum * ridge / (curvatures + ridge)
    return bool(curvatures @ shift**2 / 2 / bowl.denominator > case.gap / 10)


def _explain_slowness(case: Case) -> tuple[Cause, str, Fix]:
    scaling, of_data = case.scaling, case.problem.summary.condition
    slow = f'so some directions are very slow: with scaling "{scaling}" the condition number is {case.condition:.3g}'
    cause: Cause = "scale"
    whitened = "" if case.problem.design.l1 else ", against 1 when whitened"
    if of_data > max(SLOW_CONDITION, case.condition**0.5):
        cause, reason = "collinearity", f"The features are nearly collinear, {slow}{whitened}."
    elif case.problem.design.l2:
        reason = f"The features, or the ridge penalties on them, differ in scale, {slow}{whitened}."
    else:
        reason = f"The features differ in scale or lie far from zero, {slow}, against {of_data:.3g} when standardised."
    return cause, reason + _pace(case), _automatic(case)


def _is_noisy(case: Case) -> bool:
    """Whether the remaining gap is mostly jitter around the optimum, and not distance still to be covered."""
    plan, history, steps = case.plan, case.outcome.history, max(1, case.outcome.steps)
    if not plan.theory.circles(plan.batching):
        return False
    if not plan.affine:
        if (
            case.gap * plan.objective.denominator
            < plan.theory.noise_floor(plan, _last_rate(case)) / 4
        ):
            return True
        # A run that is on its way keeps improving, even while it swings; one that circles does not.
        late = history.relative_cost_gap[history.step >= steps // 2]
        third = len(late) // 3
        if steps < SETTLING_STEPS or third < 2:
            return False
        return bool(
            np.mean(np.diff(late) > 0) > 0.2
            and np.median(late[-third:]) > np.median(late[:third]) / 2
        )
    gap = case.gap * plan.objective.denominator
    if gap > 1000 * plan.objective.optimal_cost:
        return False  # Batches disagree at the optimum only as far as it leaves residuals.
    mean_rate = float(plan.rates(np.linspace(0, steps, 256, dtype=np.int64)).mean())
    return bool(plan.noiseless_modes(mean_rate).gaps(np.array([steps]))[0] < gap / 4)


def _last_batch_note(case: Case) -> str:
    batching = case.plan.batching
    if not case.short_last_batch:
        return ""
    return (
        f" batch_size {batching.size:,} leaves a last batch of {batching.last_size:,} out of {batching.rows:,} rows, "
        "which counts as much as a full one and so jolts the run at the end of every epoch."
    )


def _pace(case: Case) -> str:
    needed = case.plan.predicted_steps(CONVERGED_GAP)
    return (
        ""
        if needed is None
        else f" At learning_rate {case.plan.learning_rate:.6g} it takes about {needed:,} steps."
    )


def _exact_fix(case: Case, rate: float) -> Fix | None:
    """The smallest change that makes a full-batch linear run converge at this rate, if that is quick enough."""
    plan = case.plan
    advised = plan if rate == plan.learning_rate else replace(plan, learning_rate=rate)
    needed = advised.predicted_steps(CONVERGED_GAP / 2)
    if needed is None or needed > MOST_ADVISED_STEPS:
        return None
    fix: Fix = {} if advised is plan else {"learning_rate": rate}
    goal = {"relative_cost_gap": CONVERGED_GAP}
    if needed > plan.max_steps or case.config.stop is not None or plan.momentum:
        fix["stop"] = goal
    if needed > plan.max_steps:
        fix |= _length(case, math.ceil(1.1 * needed))
    return fix or {"stop": goal}


def _length(case: Case, steps: int | None) -> Fix:
    return {"max_steps": steps} | ({"epochs": None} if case.config.epochs else {})


def _automatic(case: Case) -> Fix:
    """Hand back every choice that can keep a run from converging."""
    config, batching = case.config, case.plan.batching
    if isinstance(config, Batched) and not case.plan.theory.settles_under_noise:
        batching = replace(batching, size=batching.rows, order=None)
    elif isinstance(config, Batched) and batching.last_size < batching.size:
        batching = replace(batching, size=even_batch_size(batching.rows, batching.size))
    scaling = case.problem.mildest_scaling(
        config.family.theory.quick_condition(replace(batching, order=None))
    )
    fix: Fix = {"learning_rate": "auto", "scaling": scaling, "schedule": None}
    if "momentum" in config.family.settings:
        fix["momentum"] = (
            None  # The reply's optimizer has it filled in, even if the request did not.
        )
    if isinstance(config, Batched) and (
        batching.size != case.plan.batching.size or config.batches is not None
    ):
        fix["batch_size"] = batching.size
    return fix | _handed_back(case, type(config))


def _handed_back(case: Case, model: type[Method]) -> Fix:
    """The length, and the defaults of the other fields of this model that stand in the way."""
    fix = _length(case, None) | {"stop": None}
    config, given = case.config, vars(case.config)
    if case.plan.transforms.weight_decay:
        fix["weight_decay"] = (
            None  # The reply's optimizer has it filled in, even if the request did not.
        )
    for name, field in model.model_fields.items():
        if name in (*_HINDRANCES, *config.family.settings) and _differs(
            given.get(name, field.default), field.default
        ):
            fix[name] = field.default
    return fix


def _remedy(case: Case, fix: Fix) -> str:
    """The fix in words, as changes to the request that was sent. Empty if it changes nothing."""
    config = case.config
    changes = {name: value for name, value in fix.items() if _differs(getattr(config, name), value)}
    if config.scaling == "auto" and config.learning_rate == "auto":
        if "learning_rate" in changes:
            changes["scaling"] = case.scaling
        else:
            changes.pop("scaling", None)
    to_set = [
        f"{name} to {json.dumps(value)}" for name, value in changes.items() if value is not None
    ]
    to_drop = [name for name, value in changes.items() if value is None]
    parts = [
        f"{verb} {_joined(items)}"
        for verb, items in (("set", to_set), ("leave out", to_drop))
        if items
    ]
    return f"To converge, {', and '.join(parts)}." if parts else ""


def _differs(given: object, other: object) -> bool:
    return isinstance(given, np.ndarray) or given != other


def _joined(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _round_down(value: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.floor(value / unit) * unit:.2g}")
