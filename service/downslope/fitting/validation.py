"""The checks of a request that come before any fitting, so that a mistake is refused at once."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Indices
from downslope.errors import Fix, InvalidInputError
from downslope.features.source import Source
from downslope.fitting import scoring
from downslope.fitting.context import Context
from downslope.fitting.regression import held_out_count
from downslope.fitting.sources import open_source
from downslope.optimize.batches import Batching
from downslope.optimize.history import Recording
from downslope.schemas.inference import Residuals
from downslope.schemas.optimizers import (
    METHODS,
    Batched,
    Iterative,
    Method,
    Ordered,
    Transformed,
)
from downslope.schemas.requests import CompareRequest, FitRequest

LONGEST_RUN = 10**12
NUMBERS_PER_RUN = 64
NUMBERS_PER_PARAMETER = 10
"""Outside its history, a run's reply has about this many numbers for each parameter."""
SCORED_ROWS = 3 * 10**7
FEWEST_STATES = 20
"""Where the cost of each state in a history takes a pass, a history visits `SCORED_ROWS` rows by
default, and no more than the run itself does, but keeps at least this many states."""


class Outline(NamedTuple):
    """The part of a plan that needs only the shape of the data."""

    batching: Batching
    length: int | None
    """The number of steps, if the request sets it."""
    pointer: str = ""
    """The JSON pointer to the optimizer in the request."""


@dataclass(frozen=True, eq=False)
class Checked:
    """A request that has passed these checks, and what they found out."""

    request: FitRequest | CompareRequest
    source: Source
    outlines: list[Outline]
    recording: Recording
    new_rows: scoring.Rows | None


def check(request: FitRequest | CompareRequest, context: Context) -> Checked:
    """Open the request's data, and refuse the request if it is inconsistent or past a limit."""
    settings = context.settings
    configs = request.configs
    if len(configs) > settings.max_runs:
        raise InvalidInputError(
            f"There are {len(configs):,} optimizers, and the limit is {settings.max_runs:,}. "
            "Split the comparison.",
            "/optimizers",
            code="past_limit",
        )
    for pointer, config in configs.items():
        if request.model.l1 and isinstance(config, Iterative):
            check_l1(config, pointer)

    source = open_source(request, context)
    names = source.features.parameter_names
    rows = source.rows - held_out_count(request, source.rows)
    outlines = [outline(config, rows, names, pointer) for pointer, config in configs.items()]

    listed_numbers = 0
    new_rows = None
    if request.predict is not None:
        new_rows = scoring.open_rows(source.features, request.predict, "/predict", context)
        per_row = (scoring.NUMBERS_PER_ROW + 1) * len(configs)
        scoring.check_reply_size(new_rows, per_row, "/predict", context)
        listed_numbers += len(new_rows) * per_row
    if request.residuals:
        listed_numbers += _residual_numbers(rows, settings.max_response_numbers)
    recording = _recording(
        request, outlines, len(names), listed_numbers, settings.max_response_numbers
    )
    for config, (_, length, _) in zip(configs.values(), outlines, strict=True):
        may_stop_early = vars(config).get("stop") is not None
        if length and not may_stop_early and not recording.holds(length):
            raise too_many_states(recording, length)
    return Checked(request, source, outlines, recording, new_rows)


def optimizer_fix(pointer: str, **fields: object) -> Fix | None:
    """Return the fix that sets an optimizer's fields.

    It is None in a comparison, because a fix cannot address an item of a list.
    """
    if pointer == "/optimizer":
        return {"optimizer": fields}
    return None


def check_l1(config: Iterative, pointer: str) -> None:
    """Refuse an optimizer that cannot take a lasso term, which acts on each parameter by itself."""

    def refusal(field: str, reason: str, remedy: str, **fields: object) -> InvalidInputError:
        fix = optimizer_fix(pointer, **fields)
        place = f"{pointer}/{field}"
        return InvalidInputError(reason, place, code="conflicting_fields", remedy=remedy, fix=fix)

    if not config.chosen_algorithm.theory.takes_l1:
        takers = [
            name
            for name, model in METHODS.items()
            if issubclass(model, Iterative) and model.algorithm.theory.takes_l1
        ]
        change = config.change_to("newton")
        given = {name: change[name] for name in change if name in config.model_fields_set}
        reason = f"{config.method} cannot take an l1 penalty."
        raise refusal("method", reason, f"Use one of {', '.join(takers)}.", **given)
    if config.learning_rate == "exact":
        reason = "An exact line search cannot take an l1 penalty."
        raise refusal("learning_rate", reason, 'Use "backtracking".', learning_rate="backtracking")
    if config.scaling == "whiten":
        reason = "Whitening mixes the parameters, and an l1 penalty acts on each by itself."
        raise refusal("scaling", reason, 'Use "standardize".', scaling="standardize")
    if isinstance(config, Transformed) and config.clip_norm:
        reason = "An l1 penalty is no part of the gradient, so clipping would move the optimum."
        raise refusal("clip_norm", reason, "Leave clip_norm out.", clip_norm=None)


def outline(config: Method, rows: int, names: list[str], pointer: str) -> Outline:
    """Return an optimizer's batches and length, after checking them against the data's shape."""
    if not isinstance(config, Iterative):
        return Outline(Batching(rows, rows), 0, pointer)
    start = config.initial_parameters
    if isinstance(start, list) and len(start) != len(names):
        shown = [name[:40] for name in names[:6]]
        if len(names) > len(shown):
            shown.append("…")
        raise InvalidInputError(
            f"initial_parameters has length {len(start)}; give {len(names)} numbers, "
            f"for {', '.join(shown)}.",
            f"{pointer}/initial_parameters",
            code="wrong_shape",
        )
    batching = _batching(config, rows, pointer)
    return Outline(batching, _length(config, batching, pointer), pointer)


def _listed_numbers(config: Method, batching: Batching) -> dict[str, int]:
    """Return how many numbers each of an optimizer's long lists holds."""
    fields = vars(config)
    names = ("learning_rate", "momentum_by_step")
    counts = {name: len(fields[name]) for name in names if isinstance(fields.get(name), list)}
    if batching.order is not None:
        counts["row_order" if batching.cuts is None else "batches"] = len(batching.order)
    return counts


def _length(config: Iterative, batching: Batching, pointer: str) -> int | None:
    """Return the steps that an optimizer asks for, or that its lists last for, if it says."""
    lasting = _listed_numbers(config, batching)
    for name in lasting.keys() & {"row_order", "batches"}:
        lasting[name] = batching.order_steps
    asked = {}
    if config.epochs is not None:
        asked["epochs"] = config.epochs * batching.steps_per_epoch
    if config.max_steps is not None:
        asked["max_steps"] = config.max_steps
    if not asked:
        return min(lasting.values(), default=None)

    field = min(asked, key=asked.__getitem__)
    most = min(lasting.values(), default=LONGEST_RUN)
    if asked[field] > most:
        limit = "a run can take"
        if lasting:
            limit = f"{min(sorted(lasting), key=lasting.__getitem__)} lasts for"
        raise InvalidInputError(
            f"{field} asks for {asked[field]:,} steps, and {limit} {most:,}.",
            f"{pointer}/{field}",
            code="past_limit",
            remedy="Lower it.",
            fix=optimizer_fix(pointer, max_steps=most, epochs=None),
        )
    return asked[field]


def _batching(config: Iterative, rows: int, pointer: str) -> Batching:
    if not isinstance(config, Ordered):
        return Batching(rows, rows)
    if config.batches is not None:
        return _given_batches(config, config.batches, rows, pointer)
    size = config.rows_in_batch(rows)
    if config.row_order is not None:
        order = row_indices(config.row_order, rows, f"{pointer}/row_order")
        return Batching(rows, size, order=order)
    if size == rows:
        return Batching(rows, size)
    return Batching(rows, size, config.shuffle, config.seed)


def _given_batches(config: Ordered, batches: list[Any], rows: int, pointer: str) -> Batching:
    sizes = np.fromiter(map(len, batches), np.int64)
    longest = int(sizes.max())

    def too_long(limit: str, allowed: int, remedy: str, **fields: object) -> InvalidInputError:
        return InvalidInputError(
            f"This batch has {longest:,} rows, and {limit} allows {allowed:,}.",
            f"{pointer}/batches/{sizes.argmax()}",
            code="conflicting_fields",
            remedy=remedy,
            fix=optimizer_fix(pointer, **fields),
        )

    if not isinstance(config, Batched):
        if longest > 1:
            raise too_long(config.method, 1, "Use method minibatch.", method="minibatch")
    elif config.batch_size and longest > config.batch_size:
        raise too_long("batch_size", config.batch_size, "Leave batch_size out.", batch_size=None)
    order = np.concatenate(batches)
    cuts = np.append(0, sizes.cumsum())
    with_highest_row = int(np.searchsorted(cuts, order.argmax(), "right")) - 1
    row_indices(batches[with_highest_row], rows, f"{pointer}/batches/{with_highest_row}")
    return Batching(rows, longest, order=order, cuts=cuts)


def row_indices(given: list[int] | Indices, rows: int, pointer: str) -> Indices:
    """Return a request's row indices as an array, after checking that they all exist."""
    indices = np.asarray(given, dtype=np.int64)
    if indices.max() >= rows:
        raise InvalidInputError(
            f"There is no row {indices.max()}; the {rows:,} rows used are numbered from 0 to "
            f"{rows - 1}.",
            f"{pointer}/{indices.argmax()}",
            code="unknown_row",
        )
    return indices


def _residual_numbers(rows: int, limit: int) -> int:
    count = rows * len(Residuals.model_fields)
    if count > limit:
        raise InvalidInputError(
            f"The residuals would be {count:,} numbers, and the limit is {limit:,}.",
            "/residuals",
            code="past_limit",
            remedy="Leave them out. The plot `residuals` shows those that matter.",
            fix={"residuals": None},
        )
    return count


def _recording(
    request: FitRequest | CompareRequest,
    outlines: list[Outline],
    width: int,
    listed_numbers: int,
    limit: int,
) -> Recording:
    """Return what the histories keep. They share what the rest of the reply leaves of its limit.

    `listed_numbers` are those of the reply's predictions and residuals.
    """
    options = request.history
    include = frozenset(options.include)
    scalars = 3 + len(include - {"gradient", "rows", "state"}) + bool(request.validation_fraction)
    per_state = 0
    echoed: dict[tuple[str, str], int] = {}
    for config, (batching, _, pointer) in zip(request.configs.values(), outlines, strict=True):
        vectors = 1 + ("gradient" in include)
        if "state" in include and isinstance(config, Iterative):
            vectors += len(config.algorithm.state_names)
        per_state += scalars + width * vectors
        if "rows" in include:
            per_state += batching.size
        echoed |= {(pointer, name): n for name, n in _listed_numbers(config, batching).items()}

    fixed = len(outlines) * (NUMBERS_PER_RUN + NUMBERS_PER_PARAMETER * width) + listed_numbers
    states = (limit - fixed - sum(echoed.values())) // per_state
    if states < 2:
        raise _reply_too_large(fixed, 2 * per_state, echoed, listed_numbers, limit)
    if options.every:
        return Recording(states, options.every, include)
    states = min(states, options.max_points)
    if not request.model.family.quadratic and "max_points" not in options.model_fields_set:
        states = min(states, _affordable_states(outlines, options.max_points))
    return Recording(states, None, include)


def _affordable_states(outlines: list[Outline], wanted: int) -> int:
    """Return how many states to keep by default if the cost of each takes a pass over the rows."""
    affordable = SCORED_ROWS // sum(each.batching.rows for each in outlines)
    if affordable >= wanted or any(each.length is None for each in outlines):
        return max(FEWEST_STATES, affordable)
    epochs = max((each.length or 0) // each.batching.steps_per_epoch for each in outlines)
    return max(FEWEST_STATES, min(affordable, epochs))


def _reply_too_large(
    fixed: int, histories: int, echoed: dict[tuple[str, str], int], listed: int, limit: int
) -> InvalidInputError:
    """Return the error for a reply that has no room for two states, naming its largest part."""
    total = fixed + histories + sum(echoed.values())
    if fixed + histories <= limit and sum(echoed.values()) > histories:
        pointer, name = max(echoed, key=echoed.__getitem__)
        return InvalidInputError(
            f"The reply repeats {name}, and would hold {total:,} numbers; the limit is {limit:,}.",
            f"{pointer}/{name}",
            code="past_limit",
            remedy=f"Shorten {name}, or raise DOWNSLOPE_MAX_RESPONSE_NUMBERS.",
        )
    pointer = ""
    if fixed < limit:
        pointer = "/history/include"
    elif listed:
        pointer = "/predict"
    return InvalidInputError(
        f"Even with only the first and the last state, the reply would hold {total:,} numbers, and "
        f"the limit is {limit:,}. Use fewer runs, fewer rows to predict, or less in "
        "history.include.",
        pointer,
        code="past_limit",
    )


def too_many_states(recording: Recording, steps: int) -> InvalidInputError:
    """Return the error for a `history.every` that keeps more of a run than fits in a reply."""
    enough = -(-steps // max(1, recording.max_points - 2))
    return InvalidInputError(
        f"history.every {recording.every} keeps more states of this run than the "
        f"{recording.max_points:,} that fit in a reply.",
        "/history/every",
        code="past_limit",
        remedy=f"Use every {enough} for all {steps:,} steps, shorten the run, or leave every out.",
        fix={"history": {"every": enough}},
    )
