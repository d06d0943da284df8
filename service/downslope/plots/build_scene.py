"""From the prepared data and the reply about them to the arrays of a scene."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from downslope.errors import InvalidInputError
from downslope.fitting.preparation import PreparedData
from downslope.fitting.runs import Checked
from downslope.landscape.grid import default_ranges
from downslope.landscape.sample import take_sample
from downslope.landscape.slices import batch_slice, choose_parameters, whole_slice
from downslope.plots.scene import Cloud, Data, Frame, Scene, Trace
from downslope.plots.spec import Spec
from downslope.plots.timing import frame_steps, landmarks, nearest
from downslope.schemas.landscape import Points
from downslope.schemas.plots import MAX_PARAMETERS
from downslope.schemas.replies import CompareResponse, FitResponse, Run
from downslope.solvers.arrays import Indices
from downslope.solvers.batches import Batching, BatchStream
from downslope.solvers.control import Control
from downslope.solvers.problem import Problem
from downslope.solvers.thinning import spread

SAMPLE_ROWS = 1500
STATES_PER_RUN = 2000
STATES_IN_ALL = 40_000
MAX_REPLAYED_ROWS = 2 * 10**7
"""A shuffle cannot be skipped ahead, so `batch_surface` follows a run only this far."""
OTHER_COSTS = ("batch_cost", "running_cost", "validation_cost")


class SceneBuilder:
    """Made before the data are read, which is when options that do not suit the request are refused."""

    def __init__(self, checked: Checked, spec: Spec) -> None:
        self._spec = spec
        self._parameters = _parameters(checked, spec)
        self._runs = list(dict.fromkeys(spec.options.runs or range(len(checked.shapes))))
        if (highest := max(self._runs)) >= len(checked.shapes):
            raise InvalidInputError(
                f"There is no run {highest}. In runs, count from 0 to {len(checked.shapes) - 1}.", code="unknown_run"
            )
        if spec.kind == "batch_surface":
            self._runs = [min(self._runs, key=lambda run: checked.shapes[run].batching.full)]
        self._batching = checked.shapes[self._runs[0]].batching

    def scene(self, prepared: PreparedData, reply: FitResponse | CompareResponse) -> Scene:
        problem, exact, plane = prepared.problem, prepared.problem.closed_form, self._parameters[:2]
        runs = reply.runs if isinstance(reply, CompareResponse) else [reply]
        traces = [self._trace(problem, runs[index]) for index in self._runs]
        # Of many optima, a path is seen to arrive only in the plane through the one that it was heading for.
        end = next((trace.parameters[-1] for trace in traces if not trace.runs_away), traces[0].parameters[0])
        optimum = end - exact.error(end) if len(exact.null) else exact.parameters
        cost_slice = whole_slice(problem, plane, optimum)
        scene = Scene(
            traces=traces,
            names=prepared.source.features.parameter_names,
            exact=exact.parameters,
            optimum=optimum,
            free=exact.free,
            chosen=self._parameters,
            cost_slice=cost_slice,
            reach=default_ranges(problem, plane, optimum)[:, 1] - cost_slice.origin,
            data=_data(prepared),
        )
        if self._spec.kind != "batch_surface":
            return scene
        return replace(scene, frames=tuple(self._frames(problem, scene)))

    def _trace(self, problem: Problem, run: Run) -> Trace:
        problem.control.check()
        history, step, diverged = run.history, run.history.step, run.stop_reason == "diverged"
        usual = [int(step[-1])] if len(self._runs) > 1 else [0, 1, 2, 3, 4] if diverged else landmarks(int(step[-1]))
        marked = nearest(step, self._spec.options.steps or usual)
        kept = np.union1d(spread(len(step), min(STATES_PER_RUN, max(100, STATES_IN_ALL // len(self._runs)))), marked)

        # The cost less the optimum would cancel, so the gap is measured from the parameters.
        summary, parameters = problem.summary, history.parameters[kept]
        residual = (parameters - problem.closed_form.parameters) @ summary.standardization.rows_to_user(summary.root).T
        gap = np.nan_to_num(np.vecdot(residual, residual) / 2)
        unstable = any(warning.code == "unstable_learning_rate" for warning in run.warnings)
        rising = gap[-1] > (gap[0] if unstable else 10 * max(gap[0], problem.closed_form.cost))
        return Trace(
            label=run.label,
            step=step[kept],
            epoch=history.epoch[kept],
            parameters=parameters,
            cost=history.cost[kept],
            gap=gap,
            other_costs={name: costs[kept] for name, costs in history if name in OTHER_COSTS and costs is not None},
            marked=np.searchsorted(kept, marked),
            stop_reason=run.stop_reason,
            runs_away=diverged or bool(rising and not run.converged),
        )

    def _frames(self, problem: Problem, scene: Scene) -> Iterator[Frame]:
        batching, kept = self._batching, scene.watched_steps
        if batching.full:
            steps = frame_steps(kept, self._spec.frames)
            yield from (Frame(step, scene.cost_slice, batching.rows) for step in steps.tolist())
            return
        steps = frame_steps(kept[kept <= MAX_REPLAYED_ROWS // batching.size], self._spec.frames)
        for step, rows in zip(steps.tolist(), _replay(batching, steps, problem.control), strict=True):
            yield Frame(step, batch_slice(problem, scene.plane, scene.optimum, rows), len(rows))
            if step and problem.control.expired:
                return


def _replay(batching: Batching, steps: Indices, control: Control) -> Iterator[Indices]:
    """The rows of these ascending steps. They follow from the seed alone, so a history need not have kept them."""
    stream = BatchStream(batching)
    for step in steps.tolist():
        stream.skip_to(step, control)
        (batch,) = stream.take(1)
        yield batch[batch < batching.rows]


def _parameters(checked: Checked, spec: Spec) -> list[int]:
    features = checked.source.features
    names = features.parameter_names
    given = [part for item in spec.options.parameters for part in ([item] if item in names else item.split(","))]
    most = MAX_PARAMETERS if spec.kind == "parameters" else 2
    if len(given) > most:
        raise InvalidInputError(
            f"{spec.kind} shows at most {most} parameters, not {len(given):,}. Name fewer.", code="past_limit"
        )
    if spec.kind == "parameters" and not given:
        return list(range(len(names)))[:most]
    return choose_parameters(given or None, names, features.intercept, None)


def _data(prepared: PreparedData) -> Data:
    sample, features = take_sample(prepared, SAMPLE_ROWS), prepared.source.features

    def cloud(points: Points) -> Cloud:
        order = np.random.default_rng(0).permutation(len(points.y))
        return Cloud(np.hstack([np.ones((len(order), int(features.intercept))), points.x[order]]), points.y[order])

    return Data(
        used=cloud(sample),
        held_out=cloud(sample.held_out) if sample.held_out else None,
        rows=prepared.source.rows,
        target=sample.target,
        feature=sample.feature_names[0] if len(sample.feature_names) == 1 else None,
        dated=all(source.type == "date" for source in features.encoding.sources),
        centres=[[]] * features.intercept + sample.centres,
    )
