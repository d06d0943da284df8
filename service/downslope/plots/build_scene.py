"""From a regression and the reply about it to the arrays of a scene."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from downslope import control
from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.fitting.comparison import unique_labels
from downslope.fitting.fit import AnyReply, runs_of
from downslope.fitting.planning import make_plan
from downslope.fitting.regression import Regression
from downslope.fitting.validation import Checked
from downslope.glm.data import Data
from downslope.glm.matrix import Matrix
from downslope.glm.problem import Problem
from downslope.glm.scaling import Scaling
from downslope.optimize.batches import BatchStream
from downslope.optimize.history import spread
from downslope.plots.landscape.grid import choose_parameters
from downslope.plots.landscape.sample import take_sample
from downslope.plots.landscape.slices import Plane, reserve_for_slices, user_hessian
from downslope.plots.scene import Batch, Scatter, Scene, Trace
from downslope.plots.spec import Spec
from downslope.plots.timing import frame_steps, landmarks, nearest
from downslope.schemas.datasets import QuadraticData
from downslope.schemas.optimizers import Iterative, Optimizer
from downslope.schemas.plots import MAX_PARAMETERS
from downslope.schemas.replies import Run

SAMPLE_ROWS = 1500
STATES_PER_RUN = 2000
STATES_IN_ALL = 40_000
MAX_REPLAYED_ROWS = 2 * 10**7
"""A shuffle cannot be skipped ahead, so `batch_surface` follows a run only this far."""
SCORED_ROWS = 3000
"""A cost that takes a pass over the rows for each point is estimated from this many."""
BAND_RUNS = 5
"""This many runs that differ in their seed alone are drawn as one band."""
BOUNCES = 40
"""Whether a run bounces is judged from this many of its first steps."""
KINDS_WITH_PLANS = ("schedule", "modes", "stability")
SCALING_WORDS = {"none": "unscaled", "standardize": "standardized", "whiten": "whitened"}
OTHER_COSTS = ("batch_cost", "running_cost", "validation_cost")


class SceneBuilder:
    """It is made before the runs, so that it refuses in time any option that does not suit them."""

    def __init__(self, checked: Checked, spec: Spec) -> None:
        self._spec = spec
        self._configs = list(checked.request.configs.values())
        self._outlines = outlines = checked.outlines
        self._most_parameters = MAX_PARAMETERS if spec.kind == "parameters" else 2
        self._named_parameters = self._look_up(checked.source.features.parameter_names)
        self._runs = list(dict.fromkeys(spec.options.runs or range(len(outlines))))
        if max(self._runs) >= len(outlines):
            raise InvalidInputError(
                f"There is no run {max(self._runs)}. In runs, count from 0 to {len(outlines) - 1}.",
                code="unknown_run",
            )
        partial = [run for run in self._runs if not outlines[run].batching.full]
        self._samples_a_bowl = bool(partial) and isinstance(checked.request.dataset, QuadraticData)
        if spec.kind == "batch_surface":
            self._runs = (partial or self._runs)[:1]

    def _look_up(self, names: list[str]) -> list[int]:
        """Return the indices of the parameters that the options name."""
        given = []
        for item in self._spec.options.parameters:
            if item in names:  # A name may have a comma of its own.
                given.append(item)
            else:
                given += item.split(",")
        if len(given) > self._most_parameters:
            raise InvalidInputError(
                f"{self._spec.kind} shows at most {self._most_parameters} parameters, not "
                f"{len(given):,}. Name fewer.",
                code="past_limit",
            )
        return choose_parameters(given, names, None)

    def scene(self, regression: Regression, reply: AnyReply) -> Scene:
        problem = regression.problem
        runs = runs_of(reply)
        groups = _groups([self._configs[index] for index in self._runs])
        traces = [
            self._trace(problem, runs[index], index, *group)
            for index, group in zip(self._runs, groups, strict=True)
        ]
        optimum = _destination(problem, traces)
        chosen = self._named_parameters or self._weightiest(regression, optimum)
        plane = Plane.over(problem, chosen[:2], optimum)
        reserve_for_slices(problem)
        scene = Scene(
            traces=traces,
            names=regression.parameter_names,
            optimum=optimum,
            has_optimum=problem.optimum.exists,
            closed_form=problem.optimum.parameters,
            free=problem.optimum.free,
            chosen=chosen,
            cost_slice=plane.whole_slice().thinned(SCORED_ROWS),
            scatter=scatter_of(regression),
            options=self._spec.options,
            groups=len({trace.group for trace in traces}),
            samples_a_bowl=self._samples_a_bowl,
        )
        if self._spec.kind == "batch_surface":
            return replace(scene, batches=dict(self._batches(plane, scene)))
        if self._spec.options.coordinates != "run":
            return scene

        traces_in: dict[Scaling, list[Trace]] = {}
        for index, trace in zip(self._runs, traces, strict=True):
            traces_in.setdefault(runs[index].diagnostics.scaling, []).append(trace)
        if len(traces_in) > 1 and self._spec.format == "gif":
            raise InvalidInputError(
                "These runs move in different coordinates, and a GIF has one panel. "
                "Choose some with runs.",
                code="conflicting_fields",
            )
        panels = tuple(_scaled(scene, plane, *item) for item in traces_in.items())
        return replace(scene, panels=panels)

    def _weightiest(self, regression: Regression, optimum: Array) -> list[int]:
        """Return the parameters that move the predictions most, quantities before indicators."""
        if len(optimum) <= self._most_parameters:
            return list(range(len(optimum)))
        features = regression.source.features
        first = int(features.intercept)
        sizes = np.abs(optimum * regression.problem.standardized.scales)[first:]
        quantities = features.encoding.quantities
        numeric = [all(factor.feature in quantities for factor in term) for term in features.terms]
        ranked = (first + np.lexsort([-sizes, ~((sizes > 0) & numeric)])).tolist()
        if features.intercept and self._spec.kind == "parameters":
            ranked.insert(0, 0)
        return sorted(ranked[: self._most_parameters])

    def _steps_to_mark(self, run: Run) -> list[int]:
        if self._spec.options.steps:
            return self._spec.options.steps
        if len(self._runs) > 1:
            return [run.steps]
        if run.stop_reason == "diverged":
            return [0, 1, 2, 3, 4]
        return landmarks(run.steps)

    def _trace(self, problem: Problem, run: Run, index: int, group: int, label: str) -> Trace:
        """Return some states of the request's run with this index."""
        control.check()
        history = run.history
        outline = self._outlines[index]
        marked = nearest(history.step, self._steps_to_mark(run))
        count = min(STATES_PER_RUN, max(100, STATES_IN_ALL // len(self._runs)))
        kept = np.union1d(spread(len(history.step), count), marked)
        if history.validation_cost is not None:
            kept = np.union1d(kept, history.validation_cost.argmin())

        passes = history.epoch if history.passes is None else history.passes
        parameters = history.parameters[kept]
        gap = _gap(problem, parameters, history.cost[kept])
        # The zigzag of a rate or a search that the user chose is a lesson, and is drawn as it is.
        config = self._configs[index]
        is_automatic = isinstance(config, Iterative) and config.learning_rate == "auto"
        trace = Trace(
            label=label or run.label,
            step=history.step[kept],
            epoch=history.epoch[kept],
            passes=passes[kept],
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
            runs_away=_runs_away(problem, run, gap),
            group=group,
            bounces=is_automatic and outline.batching.full and _bounces(problem, parameters),
        )
        if trace.early_stop is not None and len(self._runs) == 1 and not self._spec.options.steps:
            trace = replace(trace, marked=np.union1d(trace.marked[[0, -1]], trace.early_stop))
        if self._spec.kind not in KINDS_WITH_PLANS or not isinstance(run.optimizer, Iterative):
            return trace

        plan = make_plan(run.optimizer, outline, problem)
        if history.learning_rate is not None:
            return replace(trace, plan=plan, rates=history.learning_rate[kept])
        if plan.stepper.search and self._spec.kind == "schedule":
            raise InvalidInputError(
                "A line search chose this run's rates, and its history did not keep them.",
                code="not_recorded",
                remedy='Fit again with "learning_rate" in history.include.',
            )
        return replace(trace, plan=plan, rates=plan.rates(trace.step))

    def _batches(self, plane: Plane, scene: Scene) -> Iterator[tuple[int, Batch]]:
        """Yield each frame's step and batch. The rows follow from the run's seed alone."""
        batching = self._outlines[self._runs[0]].batching
        steps = scene.watched_steps
        if batching.full:
            for step in frame_steps(steps, self._spec.frames).tolist():
                yield step, Batch(scene.cost_slice, batching.rows)
            return
        reserve_for_slices(plane.problem, batching.size)
        stream = BatchStream(batching)
        steps = steps[steps <= MAX_REPLAYED_ROWS // batching.size]
        for step in frame_steps(steps, self._spec.frames).tolist():
            stream.skip_to(step)
            (padded,) = stream.take(1)
            rows = padded[padded < batching.rows]
            yield step, Batch(plane.batch_slice(rows).thinned(SCORED_ROWS), len(rows))
            if step and control.expired():
                return


def scatter_of(regression: Regression) -> Scatter:
    """Return the rows of a regression that are drawn."""
    sample = take_sample(regression, SAMPLE_ROWS)
    samples = []
    for points in filter(None, [sample, sample.held_out]):
        data = Data(Matrix((points.x,), regression.source.features.intercept), points.y)
        samples.append(data.take(np.random.default_rng(0).permutation(data.rows)))
    return Scatter(regression.source, regression.problem.family, samples)


def _groups(configs: list[Optimizer]) -> list[tuple[int, str]]:
    """Return each run's group and the group's label, which is empty if there can be no band."""
    if len({vars(config).get("seed") for config in configs}) < BAND_RUNS:
        return [(run, "") for run in range(len(configs))]
    settings = [config.model_dump_json(exclude={"seed"}) for config in configs]
    leader_of = list(range(len(configs)))
    for run, own in enumerate(settings):
        if settings.count(own) >= BAND_RUNS:
            leader_of[run] = settings.index(own)
    leaders = sorted(set(leader_of))
    labels = unique_labels([configs[run] for run in leaders])
    return [(group, labels[group]) for group in map(leaders.index, leader_of)]


def _destination(problem: Problem, traces: list[Trace]) -> Array:
    """Return the optimum that the first stable run was heading for, or else where it ended.

    If there are many optima, a path is seen to arrive only in a plane through that one.
    """
    optimum = problem.optimum
    ends = (trace.parameters[-1] for trace in traces if not trace.runs_away)
    end: Array = next(ends, traces[0].parameters[0])
    if not optimum.exists:
        return end
    if optimum.ties.dimension and not problem.penalty.has_l1 and problem.family.strictly_convex:
        return end - optimum.error(end)
    return optimum.parameters


def _gap(problem: Problem, parameters: Array, cost: Array) -> Array:
    """Return the gaps of some states. Least squares has them to full precision from its Hessian."""
    if not problem.is_least_squares:
        return np.maximum(cost - problem.optimum.cost, 0.0)
    residual = user_hessian(problem).root_times(parameters - problem.optimum.parameters)
    return np.asarray(np.nan_to_num(np.vecdot(residual, residual) / 2))


def _runs_away(problem: Problem, run: Run, gap: Array) -> bool:
    """Return whether a run diverged, or ended too far above its start to be coming back."""
    limit = 10 * max(gap[0], problem.optimum.cost)
    if any(warning.code == "unstable_learning_rate" for warning in run.warnings):
        limit = gap[0]
    return run.stop_reason == "diverged" or bool(gap[-1] > limit and not run.converged)


def _bounces(problem: Problem, parameters: Array) -> bool:
    """Return whether a path turns by more than a right angle in most of its early steps."""
    moves = np.diff(problem.standardized.from_user(parameters[: BOUNCES + 1]), axis=0)
    return len(moves) == BOUNCES and bool(np.mean(np.vecdot(moves[1:], moves[:-1]) < 0) > 0.6)


def _scaled(scene: Scene, plane: Plane, scaling: Scaling, traces: list[Trace]) -> Scene:
    """Return the scene of the runs that have this scaling, in the coordinates that they move in."""
    coordinates = plane.problem.coordinates(scaling)
    names = scene.names
    if scaling == "whiten":
        names = [f"direction {index + 1}" for index in range(len(names))]
    return replace(
        scene,
        traces=[replace(own, parameters=coordinates.from_user(own.parameters)) for own in traces],
        names=names,
        heading=f"Cost, {SCALING_WORDS[scaling]}",
        cost_slice=plane.in_coordinates(coordinates).whole_slice().thinned(SCORED_ROWS),
    )
