"""The cost on a grid over two parameters."""

import numpy as np

from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.features.source import Source
from downslope.fitting.context import Context
from downslope.fitting.regression import held_out_count, prepare
from downslope.fitting.sources import open_source
from downslope.fitting.validation import row_indices
from downslope.glm.problem import Problem
from downslope.plots.landscape.sample import take_sample
from downslope.plots.landscape.slices import (
    Plane,
    batch_slice,
    choose_parameters,
    local_shape,
    reserve_for_slices,
    whole_slice,
)
from downslope.schemas.landscape import LandscapeRequest, LandscapeResponse
from downslope.settings import Settings
from downslope.wording import counted

MARGIN = 1.25
USUAL_LOSSES, LOSSES_PER_SECOND = 10**8, 2.5e7
"""Rows times points: at most by default, and at most for each second of the time limit."""


def cost_grid(request: LandscapeRequest, context: Context) -> LandscapeResponse:
    source = open_source(request, context)
    names = source.features.parameter_names
    indices = choose_parameters(request.parameters, names, source.features.intercept, "/parameters")
    _check_ranges(request, len(indices))
    _check_rows(request, source, context.settings)
    _check_reply_size(request, source, len(indices), context.settings)
    resolution = _resolution(request, source, len(indices), context.settings)
    with prepare(request, source, context) as prepared:
        problem, exact = prepared.problem, prepared.problem.optimum
        plane = Plane.over(indices, exact.parameters)
        ranges = request.ranges or default_ranges(problem, plane).tolist()
        reserve_for_slices(problem, 0 if request.rows is None else len(request.rows))
        if request.rows is None:
            cost_slice = whole_slice(problem, plane)
        else:
            cost_slice = batch_slice(problem, plane, np.array(request.rows))
        axes = np.array([np.linspace(low, high, resolution) for low, high in ranges])
        cost = np.atleast_2d(cost_slice.cost(*np.meshgrid(*axes, sparse=True)))
        if not (np.isfinite(cost).all() and np.isfinite(axes).all()):
            raise InvalidInputError(
                "The cost on this grid overflows.",
                "/ranges",
                code="overflow",
                remedy="Give ranges nearer to the optimum.",
                fix={"ranges": None} if request.ranges else None,
            )
        reply = LandscapeResponse(
            parameter_names=names,
            parameters=[names[index] for index in indices],
            indices=indices,
            axes=axes,
            cost=cost,
            quadratic=cost_slice.quadratic,
            through=exact.parameters,
            optimum=cost_slice.origin if exact.exists else None,
            optimal_cost=exact.cost,
            unique=exact.is_unique,
        )
        if request.sample:
            reply.sample = take_sample(prepared, request.sample)
        return reply


def default_ranges(problem: Problem, plane: Plane) -> Array:
    """(k, 2): about the optimum, out to zero and to where each parameter alone moves predictions by y's spread."""
    origin, slopes = plane.origin, np.hypot.reduce(local_shape(problem, plane)[:, :-1], axis=0)
    reach = np.where(slopes > 0, problem.standardized.unit / slopes, 1.0)
    return np.asarray(
        origin[:, None] + np.outer(np.maximum(np.abs(origin), reach), [-MARGIN, MARGIN])
    )


def _resolution(request: LandscapeRequest, source: Source, count: int, settings: Settings) -> int:
    """Only the squared loss knows a point's cost without a pass over the rows."""
    if request.model.family.quadratic:
        return request.resolution
    rows = source.rows if request.rows is None else len(request.rows)
    allowed = LOSSES_PER_SECOND * settings.time_limit
    usual, most = (
        max(3, int((losses / rows) ** (1 / count))) for losses in (USUAL_LOSSES, allowed)
    )
    if "resolution" not in request.model_fields_set:
        return min(request.resolution, usual, most)
    if request.resolution > most:
        raise InvalidInputError(
            f"Under the {request.model.loss} loss each point takes a pass over {counted(rows, 'row')}, and "
            f"{request.resolution**count:,} of them would not end within the time limit.",
            "/resolution",
            code="past_limit",
            remedy=f"Lower resolution to {min(usual, most):,}, or leave it out.",
            fix={"resolution": min(usual, most)},
        )
    return request.resolution


def _check_ranges(request: LandscapeRequest, count: int) -> None:
    ranges = request.ranges or []
    if ranges and len(ranges) != count:
        raise InvalidInputError(
            f"The grid is over {counted(count, 'parameter')}, with {counted(len(ranges), 'range')}.",
            "/ranges",
            code="wrong_ranges",
            remedy="Give one [low, high] for each parameter that varies, or leave ranges out.",
            fix={"ranges": None},
        )
    for position, (low, high) in enumerate(ranges):
        if not low < high:
            raise InvalidInputError(
                f"The range from {low:g} to {high:g} is empty.",
                f"/ranges/{position}",
                code="wrong_ranges",
                remedy="Give the low end first, and a high end above it.",
                fix={"ranges": list(map(sorted, ranges))}
                if all(start != end for start, end in ranges)
                else None,
            )


def _check_rows(request: LandscapeRequest, source: Source, settings: Settings) -> None:
    if request.rows is None:
        return
    used, most = (
        source.rows - held_out_count(request, source.rows),
        settings.max_cells // len(source.features.terms),
    )
    if len(request.rows) > most:
        raise InvalidInputError(
            f"A batch of these data can have at most {most:,} rows. Choose fewer.",
            "/rows",
            code="past_limit",
        )
    row_indices(request.rows, used, "/rows")


def _check_reply_size(
    request: LandscapeRequest, source: Source, count: int, settings: Settings
) -> None:
    limit, per_row = settings.max_response_numbers, len(source.features.terms) + 4
    grid, sample = (
        request.resolution**count + count * request.resolution,
        min(request.sample, source.rows) * per_row,
    )
    if grid + sample > limit:
        sides = [
            side
            for side in range(2, request.resolution)
            if side**count + count * side + sample <= limit
        ]
        rows = (limit - grid) // per_row
        field, most = ("resolution", max(sides, default=-1)) if grid > sample else ("sample", rows)
        raise InvalidInputError(
            f"The reply would hold {grid + sample:,} numbers, and the limit is {limit:,}.",
            f"/{field}",
            code="past_limit",
            remedy=f"Lower {field} to {most:,}." if most >= 0 else "Lower resolution and sample.",
            fix={field: most} if most >= 0 else None,
        )
