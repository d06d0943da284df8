"""Fitting histories into the limit on the numbers in a response."""

from downslope.errors import InvalidInputError
from downslope.fitting.planning import Outline
from downslope.schemas.requests import RunOptions
from downslope.solvers.history import Recording

NUMBERS_PER_PARAMETER = 10
"""Outside a run's history: its parameters, its errors, its start, and the closed form's statistics."""
SCORED_ROWS, FEWEST_STATES = 3 * 10**7, 20
"""Only least squares knows a state's cost without a pass over the rows, so by default large data keep fewer states,
and no more than the run itself makes passes."""


def plan_recording(
    request: RunOptions, shapes: list[Outline], parameters: int, predicted: int, limit: int
) -> Recording:
    """Histories get what the rest of the reply leaves, with the same number of states for every run."""
    options, include = request.history, frozenset(request.history.include)
    scalars = 3 + len(include - {"gradient", "rows", "state"}) + bool(request.validation_fraction)
    per_state = sum(
        scalars
        + parameters * (1 + ("gradient" in include) + shape.slots * ("state" in include))
        + shape.batching.size * ("rows" in include)
        for shape in shapes
    )
    fixed = len(shapes) * (64 + NUMBERS_PER_PARAMETER * parameters) + predicted
    echoed = sum(sum(shape.lists.values()) for shape in shapes)
    states = (limit - fixed - echoed) // per_state
    least = fixed + echoed + 2 * per_state
    if states < 2 <= (limit - fixed) // per_state and echoed > 2 * per_state:
        _, name, pointer = max(
            (size, name, shape.pointer) for shape in shapes for name, size in shape.lists.items()
        )
        raise InvalidInputError(
            f"The reply repeats {name}, and would hold {least:,} numbers; the limit is {limit:,}.",
            f"{pointer}/{name}",
            code="past_limit",
            remedy=f"Shorten {name}, or raise DOWNSLOPE_MAX_RESPONSE_NUMBERS.",
        )
    if states < 2:
        raise InvalidInputError(
            f"Even with only the first and the last state, the reply would hold {least:,} numbers, and "
            f"the limit is {limit:,}. Use fewer runs, fewer rows to predict, or less in history.include.",
            "/history/include" if fixed < limit else "/predict" if predicted else "",
            code="past_limit",
        )
    if (
        request.model.loss != "squared"
        and not options.every
        and "max_points" not in options.model_fields_set
    ):
        scored = SCORED_ROWS // sum(shape.batching.rows for shape in shapes)
        epochs = max(
            scored if shape.length is None else shape.length // shape.batching.steps_per_epoch
            for shape in shapes
        )
        states = min(
            states,
            scored if scored >= options.max_points else max(FEWEST_STATES, min(scored, epochs)),
        )
    return Recording(
        states if options.every else min(states, options.max_points), options.every, include
    )


def too_many_states(recording: Recording, steps: int) -> InvalidInputError:
    enough = -(-steps // max(1, recording.max_points - 2))
    return InvalidInputError(
        f"history.every {recording.every} keeps more states of this run than the {recording.max_points:,} that fit in "
        "a reply.",
        "/history/every",
        code="past_limit",
        remedy=f"Use every {enough} for all {steps:,} steps, shorten the run, or leave every out.",
        fix={"history": {"every": enough}},
    )
