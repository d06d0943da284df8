"""The reply of `/v1/landscape`: the cost on a grid over one or two parameters."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from downslope.errors import Fix, InvalidInputError
from downslope.features.source import Source
from downslope.fitting.context import Context
from downslope.fitting.regression import held_out_count, prepare
from downslope.fitting.sources import open_source
from downslope.fitting.validation import row_indices
from downslope.plots.landscape.sample import take_sample
from downslope.plots.landscape.slices import Plane, reserve_for_slices
from downslope.schemas.landscape import LandscapeRequest, LandscapeResponse
from downslope.settings import Settings
from downslope.wording import counted, quoted, quoted_list

LARGEST_COST = 1e300
USUAL_LOSSES = 10**8
"""By default, the rows times the points of a grid are at most this many."""
LOSSES_PER_SECOND = 2.5e7
"""A request may ask for this many for each second of the time limit."""


def cost_grid(request: LandscapeRequest, context: Context) -> LandscapeResponse:
    source = open_source(request, context)
    names = source.features.parameter_names
    first = int(source.features.intercept and len(names) > 2)
    wanted = request.parameters or range(len(names))[first : first + 2]
    indices = choose_parameters(wanted, names, "/parameters")
    _check_ranges(request.ranges or [], len(indices))
    _check_rows(request, source, context.settings)
    _check_reply_size(request, source, len(indices), context.settings)
    resolution = _resolution(request, source, len(indices), context.settings)

    with prepare(request, source, context) as regression:
        problem = regression.problem
        optimum = problem.optimum
        plane = Plane.over(problem, indices, optimum.parameters)
        if request.rows is None:
            reserve_for_slices(problem)
            cost_slice = plane.whole_slice()
        else:
            reserve_for_slices(problem, len(request.rows))
            cost_slice = plane.batch_slice(np.array(request.rows))
        ranges = request.ranges or plane.origin[:, None] + np.outer(cost_slice.reach, [-1, 1])
        axes = np.array([np.linspace(low, high, resolution) for low, high in ranges])
        cost = np.atleast_2d(cost_slice.cost(*np.meshgrid(*axes, sparse=True)))
        if problem.family.largest_hessian is None:
            # A loss that grows exponentially can overflow on half of a sensible grid.
            cost = np.fmin(cost, LARGEST_COST)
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
            quadratic=cost_slice.is_quadratic,
            through=optimum.parameters,
            optimum=plane.origin if optimum.exists else None,
            optimal_cost=optimum.cost,
            unique=optimum.is_unique,
        )
        if request.sample:
            reply.sample = take_sample(regression, request.sample)
        return reply


def choose_parameters(
    given: Sequence[str | int], names: list[str], pointer: str | None
) -> list[int]:
    """Return the indices of some parameters. A text that is no name may spell an index.

    `pointer` leads to `given` in the request's body. Without one they came in the query string,
    which a fix cannot change.
    """
    index_of: dict[str | int, int] = {}
    for index in range(len(names)):
        index_of[index] = index_of[str(index)] = index
    index_of.update({name: index for index, name in enumerate(names)})

    indices: list[int] = []
    for place, wanted in enumerate(given):
        own_pointer = pointer and f"{pointer}/{place}"
        if wanted not in index_of:
            guesses = get_close_matches(str(wanted), names, cutoff=0.8)
            fix: Fix | None = None
            if pointer and len(guesses) == 1 and guesses[0] not in given:
                fix = {"parameters": [*given[:place], *guesses, *given[place + 1 :]]}
            raise InvalidInputError(
                f"There is no parameter {quoted(wanted) if isinstance(wanted, str) else wanted}.",
                own_pointer,
                code="unknown_parameter",
                remedy=f"In parameters, give an index from 0 to {len(names) - 1} or one of "
                f"{quoted_list(names)}.",
                fix=fix,
            )
        index = index_of[wanted]
        if index in indices:
            message = f"parameters names {quoted(names[index])} twice. Give different ones."
            raise InvalidInputError(message, own_pointer, code="repeated_parameter")
        indices.append(index)
    return indices


def _resolution(request: LandscapeRequest, source: Source, axes: int, settings: Settings) -> int:
    """Return the points along each axis. Under the squared loss, any number is quick."""
    if request.model.family.quadratic:
        return request.resolution
    rows = source.rows if request.rows is None else len(request.rows)

    def affordable(losses: float) -> int:
        return max(3, int((losses / rows) ** (1 / axes)))

    most = affordable(LOSSES_PER_SECOND * settings.time_limit)
    usual = min(most, affordable(USUAL_LOSSES))
    if "resolution" not in request.model_fields_set:
        return min(request.resolution, usual)
    if request.resolution > most:
        raise InvalidInputError(
            f"Under the {request.model.loss} loss each point takes a pass over "
            f"{counted(rows, 'row')}, and {request.resolution**axes:,} of them would not end "
            "within the time limit.",
            "/resolution",
            code="past_limit",
            remedy=f"Lower resolution to {usual:,}, or leave it out.",
            fix={"resolution": usual},
        )
    return request.resolution


def _check_ranges(ranges: list[list[float]], axes: int) -> None:
    if ranges and len(ranges) != axes:
        raise InvalidInputError(
            f"The grid is over {counted(axes, 'parameter')}, with {counted(len(ranges), 'range')}.",
            "/ranges",
            code="wrong_ranges",
            remedy="Give one [low, high] for each parameter that varies, or leave ranges out.",
            fix={"ranges": None},
        )
    fix: Fix | None = None
    if all(low != high for low, high in ranges):
        fix = {"ranges": list(map(sorted, ranges))}
    for axis, (low, high) in enumerate(ranges):
        if not low < high:
            raise InvalidInputError(
                f"The range from {low:g} to {high:g} is empty.",
                f"/ranges/{axis}",
                code="wrong_ranges",
                remedy="Give the low end first, and a high end above it.",
                fix=fix,
            )


def _check_rows(request: LandscapeRequest, source: Source, settings: Settings) -> None:
    if request.rows is None:
        return
    most = settings.max_cells // len(source.features.terms)
    if len(request.rows) > most:
        message = f"A batch of these data can have at most {most:,} rows. Choose fewer."
        raise InvalidInputError(message, "/rows", code="past_limit")
    row_indices(request.rows, source.rows - held_out_count(request, source.rows), "/rows")


def _check_reply_size(
    request: LandscapeRequest, source: Source, axes: int, settings: Settings
) -> None:
    """Refuse a reply of too many numbers, and offer to shrink its larger part."""

    def grid_size(side: int) -> int:
        return int(side**axes + axes * side)

    limit = settings.max_response_numbers
    per_row = len(source.features.terms) + 4
    grid = grid_size(request.resolution)
    sample = min(request.sample, source.rows) * per_row
    if grid + sample <= limit:
        return
    if grid > sample:
        field = "resolution"
        sides = (side for side in range(2, request.resolution) if grid_size(side) + sample <= limit)
        most = max(sides, default=-1)
    else:
        field = "sample"
        most = (limit - grid) // per_row
    remedy = "Lower resolution and sample."
    fix: Fix | None = None
    if most >= 0:
        remedy = f"Lower {field} to {most:,}."
        fix = {field: most}
    message = f"The reply would hold {grid + sample:,} numbers, and the limit is {limit:,}."
    raise InvalidInputError(message, f"/{field}", code="past_limit", remedy=remedy, fix=fix)
