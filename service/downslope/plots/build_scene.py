"""From the prepared data and the reply about them to the arrays of a scene."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices
from downslope.errors import InvalidInputError
from downslope.fitting.comparison import unique_labels
from downslope.fitting.planning import make_plan
from downslope.fitting.regression import Regression
from downslope.fitting.validation import Checked
from downslope.glm.problem import Problem
from downslope.glm.scaling import Scaling
from downslope.optimize.batches import Batching, BatchStream
from downslope.optimize.history import spread
from downslope.plots.landscape.grid import default_ranges
from downslope.plots.landscape.sample import take_sample
from downslope.plots.landscape.slices import (
    Plane,
    batch_slice,
    choose_parameters,
    local_shape,
    reserve_for_slices,
    user_hessian,
    whole_slice,
)
from downslope.plots.scene import Cloud, Data, Frame, Scene, Trace
from downslope.plots.spec import Spec
from downslope.plots.timing import frame_steps, landmarks, nearest
from downslope.schemas.landscape import Points
from downslope.schemas.optimizers import Iterative, Optimizer
from downslope.schemas.plots import MAX_PARAMETERS
from downslope.schemas.replies import CompareResponse, FitResponse, Run

SAMPLE_ROWS = 1500
STATES_PER_RUN = 2000
STATES_IN_ALL = 40_000
MAX_REPLAYED_ROWS = 2 * 10**7
"""A shuffle cannot be skipped ahead, so `batch_surface` follows a run only this far."""
SCORED_ROWS = 3000
"""Past this many, the cost that needs a pass over the rows for each of its points is estimated."""
BAND_RUNS = 5
BOUNCES = 40
THEORY = ("schedule", "modes", "stability")
SCALED: dict[Scaling, str] = {
    "none": "unscaled",
    "standardize": "standardized",
    "whiten": "whitened",
}
OTHER_COSTS = ("batch_cost", "running_cost", "validation_cost")


class SceneBuilder:
    """Made before the data are read, which is when options that do not suit the request are refused."""

    def __init__(self, checked: Checked, spec: Spec) -> None:
        self._spec, self._configs, self._shapes = (
            spec,
            list(checked.request.configs.values()),
            checked.outlines,
        )
        self._parameters = _parameters(checked, spec)
        self._runs = list(dict.fromkeys(spec.options.runs or range(len(checked.outlines))))
        if (highest := max(self._runs)) >= len(checked.outlines):
            raise InvalidInputError(
                f"There is no run {highest}. In runs, count from 0 to {len(checked.outlines) - 1}.",
                code="unknown_run",
            )
        if spec.kind == "batch_surface":
            self._runs = [min(self._runs, key=lambda run: checked.outlines[run].batching.full)]
        self._batching = checked.outlines[self._runs[0]].batching

    def scene(self, prepared: Regression, reply: FitResponse | CompareResponse) -> Scene:
        problem = prepared.problem
        exact = problem.optimum
        runs = reply.runs if isinstance(reply, CompareResponse) else [reply]
        groups = _groups([self._configs[index] for index in self._runs])
        traces = [
            self._trace(problem, runs[index], index, group, label)
            for index, (group, label) in zip(self._runs, groups, strict=True)
        ]
        # Of many optima, a path is seen to arrive only in the plane through the one that it was heading for.
        end = next(
            (trace.parameters[-1] for trace in traces if not trace.runs_away),
            traces[0].parameters[0],
        )
        endless = (
            exact.ties.dimension and not problem.penalty.has_l1 and problem.family.strictly_convex
        )
        optimum = (
            end if not exact.exists else end - exact.error(end) if endless else exact.parameters
        )
        chosen = self._parameters or _weightiest(prepared, optimum, self._spec)
        plane = Plane.over(chosen[:2], optimum)
        batched = self._spec.kind == "batch_surface" and not self._batching.full
        reserve_for_slices(problem, self._batching.size if batched else 0)
        scene = Scene(
            traces=traces,
            names=prepared.source.features.parameter_names,
            exact=exact.parameters,
            optimum=optimum,
            free=exact.free,
            chosen=chosen,
            **_over(problem, plane),
            data=_data(prepared),
            options=self._spec.options,
            groups=len({trace.group for trace in traces}),
            exists=exact.exists,
        )
        if self._spec.options.coordinates == "run":
            scalings = [runs[index].diagnostics.scaling for index in self._runs]
            panels = [
                _in_run(problem, scene, plane, scalings, scaling)
                for scaling in dict.fromkeys(scalings)
            ]
            if len(panels) > 1 and self._spec.format == "gif":
                message = "These runs move in different coordinates, and a GIF has one panel. Choose some with runs."
                raise InvalidInputError(message, code="conflicting_fields")
            return replace(scene, panels=tuple(panels))
        if self._spec.kind != "batch_surface":
            return scene
        return replace(scene, frames=tuple(self._frames(problem, scene)))

    def _trace(
        self, problem: Problem, run: Run, index: int, group: int, label: str | None
    ) -> Trace:
        control.check()
        history, step, diverged = run.history, run.history.step, run.stop_reason == "diverged"
        usual = (
            [int(step[-1])]
            if len(self._runs) > 1
            else [0, 1, 2, 3, 4]
            if diverged
            else landmarks(int(step[-1]))
        )
        best = [] if history.validation_cost is None else [int(history.validation_cost.argmin())]
        marked = nearest(step, self._spec.options.steps or usual)
        kept = spread(len(step), min(STATES_PER_RUN, max(100, STATES_IN_ALL // len(self._runs))))
        kept = np.union1d(kept, [*marked, *best])

        parameters, gap = (
            history.parameters[kept],
            _gap(problem, history.parameters[kept], history.cost[kept]),
        )
        unstable = any(warning.code == "unstable_learning_rate" for warning in run.warnings)
        rising = gap[-1] > (gap[0] if unstable else 10 * max(gap[0], problem.optimum.cost))
        config = self._configs[index]
        # The zigzag of a rate or a search that the user chose is their lesson, and is drawn as it is.
        automatic = isinstance(config, Iterative) and config.learning_rate == "auto"
        trace = Trace(
            label=label or run.label,
            step=step[kept],
            epoch=history.epoch[kept],
            parameters=parameters,
            cost=history.cost[kept],
            gap=gap,
            other_costs={
                name: costs[kept]
                for name, costs in history
                if name in OTHER_COSTS and costs is not None
            },
            marked=np.searchsorted(kept, marked),
            stop_reason=run.stop_reason,
            runs_away=diverged or bool(rising and not run.converged),
            group=group,
            bounces=automatic
            and self._shapes[index].batching.full
            and _bounces(problem, parameters),
        )
        if trace.early_stop is not None and len(self._runs) == 1 and not self._spec.options.steps:
            trace = replace(trace, marked=np.union1d(trace.marked[[0, -1]], [trace.early_stop]))
        if self._spec.kind not in THEORY or not isinstance(run.optimizer, Iterative):
            return trace
        plan = make_plan(run.optimizer, self._shapes[index], problem)
        if history.learning_rate is None and plan.stepper.search and self._spec.kind == "schedule":
            raise InvalidInputError(
                "A line search chose this run's rates, and its history did not keep them.",
                code="not_recorded",
                remedy='Fit again with "learning_rate" in history.include.',
            )
        rates = (
            plan.rates(trace.step) if history.learning_rate is None else history.learning_rate[kept]
        )
        return replace(trace, plan=plan, rates=rates)

    def _frames(self, problem: Problem, scene: Scene) -> Iterator[Frame]:
        batching, kept = self._batching, scene.watched_steps
        if batching.full:
            steps = frame_steps(kept, self._spec.frames)
            yield from (Frame(step, scene.cost_slice, batching.rows) for step in steps.tolist())
            return
        steps = frame_steps(kept[kept <= MAX_REPLAYED_ROWS // batching.size], self._spec.frames)
        for step, rows in zip(steps.tolist(), _replay(batching, steps), strict=True):
            yield Frame(
                step,
                batch_slice(problem, Plane.over(scene.plane, scene.optimum), rows).thinned(
                    SCORED_ROWS
                ),
                len(rows),
            )
            if step and control.expired():
                return


def _replay(batching: Batching, steps: Indices) -> Iterator[Indices]:
    """The rows of these ascending steps. They follow from the seed alone, so a history need not have kept them."""
    stream = BatchStream(batching)
    for step in steps.tolist():
        stream.skip_to(step)
        (batch,) = stream.take(1)
        yield batch[batch < batching.rows]


def _parameters(checked: Checked, spec: Spec) -> list[int]:
    features = checked.source.features
    names = features.parameter_names
    given = [
        part
        for item in spec.options.parameters
        for part in ([item] if item in names else item.split(","))
    ]
    most = MAX_PARAMETERS if spec.kind == "parameters" else 2
    if len(given) > most:
        raise InvalidInputError(
            f"{spec.kind} shows at most {most} parameters, not {len(given):,}. Name fewer.",
            code="past_limit",
        )
    return choose_parameters(given, names, features.intercept, None)


def _weightiest(prepared: Regression, optimum: Array, spec: Spec) -> list[int]:
    """The parameters whose columns move the predictions most, and a quantity's before an indicator's."""
    features, most = prepared.source.features, MAX_PARAMETERS if spec.kind == "parameters" else 2
    first, quantities = int(features.intercept), features.encoding.quantities
    if len(optimum) <= most:
        return list(range(len(optimum)))
    sizes = np.abs(optimum * prepared.problem.standardized.scales)[first:]
    numeric = np.array(
        [all(factor.feature in quantities for factor in term) for term in features.terms]
    )
    ranked = (first + np.lexsort([-sizes, ~(numeric & (sizes > 0))])).tolist()
    return sorted((list(range(first)) * (spec.kind == "parameters") + ranked)[:most])


def _groups(configs: list[Optimizer]) -> list[tuple[int, str | None]]:
    """Each run's group, and its label if there are bands. A band is enough runs that differ in their seed alone."""
    if len({vars(config).get("seed") for config in configs}) < BAND_RUNS:
        return [(run, None) for run in range(len(configs))]
    settings = [config.model_dump_json(exclude={"seed"}) for config in configs]
    firsts = [
        settings.index(each) if settings.count(each) >= BAND_RUNS else run
        for run, each in enumerate(settings)
    ]
    leaders = sorted(set(firsts))
    labels = unique_labels([configs[run] for run in leaders])
    return [(leaders.index(first), labels[leaders.index(first)]) for first in firsts]


def _gap(problem: Problem, parameters: Array, cost: Array) -> Array:
    """The cost less the optimum cancels, so under least squares the gap is measured from the parameters."""
    exact = problem.optimum
    if not problem.is_least_squares:
        return np.maximum(cost - exact.cost, 0.0)
    residual = user_hessian(problem).root_times(parameters - exact.parameters)
    return np.asarray(np.nan_to_num(np.vecdot(residual, residual) / 2))


def _bounces(problem: Problem, parameters: Array) -> bool:
    """Whether the run turns back on itself, by more than a right angle, in nearly all of its early steps."""
    moves = np.diff(problem.standardized.from_user(parameters[: BOUNCES + 1]), axis=0)
    return len(moves) == BOUNCES and bool(np.mean(np.vecdot(moves[1:], moves[:-1]) < 0) > 0.6)


def _over(problem: Problem, plane: Plane) -> dict[str, Any]:
    """The fields of a scene that depend on its plane."""
    return {
        "cost_slice": whole_slice(problem, plane).thinned(SCORED_ROWS),
        "reach": default_ranges(problem, plane)[:, 1] - plane.origin,
        "shape": local_shape(problem, plane)[:-1, :-1],
    }


def _in_run(
    problem: Problem, scene: Scene, plane: Plane, scalings: list[Scaling], scaling: Scaling
) -> Scene:
    coordinates, word = problem.coordinates(scaling), SCALED[scaling]
    traces = [
        replace(
            trace,
            parameters=coordinates.from_user(trace.parameters),
        )
        for trace, its_scaling in zip(scene.traces, scalings, strict=True)
        if its_scaling == scaling
    ]
    names = (
        [f"direction {at + 1}" for at in range(len(scene.names))]
        if scaling == "whiten"
        else scene.names
    )
    return replace(
        scene,
        traces=traces,
        names=names,
        heading=f"Cost, {word}",
        **_over(problem, plane.in_run(coordinates)),
    )


def _data(prepared: Regression) -> Data:
    sample, features = take_sample(prepared, SAMPLE_ROWS), prepared.source.features

    def cloud(points: Points) -> Cloud:
        order = np.random.default_rng(0).permutation(len(points.y))
        return Cloud(
            np.hstack([np.ones((len(order), int(features.intercept))), points.x[order]]),
            points.y[order],
        )

    return Data(
        used=cloud(sample),
        held_out=cloud(sample.held_out) if sample.held_out else None,
        rows=prepared.source.rows,
        target=sample.target,
        classes=prepared.source.classes,
        loss=prepared.problem.family,
        features=sample.feature_names,
        dated=all(source.type == "date" for source in features.encoding.sources),
        terms=[()] * features.intercept + list(features.terms),
    )
