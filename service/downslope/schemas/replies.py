"""What the endpoints that fit answer. Parameters are intercept first, and everything is in the data's own units."""

from typing import Annotated, Any, Literal

from pydantic import SkipValidation

from downslope.schemas.base import Integers, Matrix, OptionalMatrix, OptionalVector, Reply, Vector
from downslope.schemas.optimizers import Optimizer
from downslope.solvers.frame import Scaling
from downslope.solvers.monitor import StopReason

Cause = Literal[
    "unstable_rate",
    "scale",
    "collinearity",
    "noise_floor",
    "short_last_batch",
    "loose_stop",
    "too_few_steps",
    "decayed_rate",
    "rounding",
    "time_limit",
]


class Notice(Reply):
    code: Literal[
        "unstable_learning_rate", "not_converged", "rank_deficient", "precision_lost", "rows_dropped", "doubtful_values"
    ]
    message: str
    """The cause and the setting to change."""
    cause: Cause | None = None
    """Why a run did not converge."""
    fix: dict[str, Any] | None = None
    """Lay these fields over the reply's `optimizer` to get a run that converges. Absent if none can."""


class History(Reply):
    """Parallel lists, one entry for each kept state. Step 0 is the starting point."""

    step: Integers
    epoch: Vector
    cost: Vector
    """Over the whole data set."""
    parameters: Matrix
    gradient: Matrix | None = None
    """Of the batch that the next update uses."""
    learning_rate: Vector | None = None
    """Of the next update."""
    cost_gap: Vector | None = None
    distance: Vector | None = None
    """To the nearest optimum."""
    rows: SkipValidation[list[Integers] | None] = None
    """The batch that the next update uses, as indices into the rows used."""
    batch_cost: Vector | None = None
    running_cost: Vector | None = None
    """The mean of `batch_cost` over all steps so far."""
    validation_cost: Vector | None = None
    """Half the mean squared error on the rows held out."""


class ClosedForm(Reply):
    parameters: Vector
    """If not unique, the optimum of least norm in standardised coordinates."""
    cost: float
    rank: int
    unique: bool
    r_squared: float | None
    residual_sd: float | None
    standard_errors: OptionalVector
    """Null with ridge, with no degrees of freedom, and for a parameter that the data do not determine."""
    p_values: OptionalVector
    confidence_intervals: OptionalMatrix
    """95%, as [low, high]."""
    validation_cost: float | None = None


class Comparison(Reply):
    """The end of the run against the nearest optimum."""

    parameter_error: Vector
    parameter_error_in_standard_errors: OptionalVector
    parameter_distance: float
    cost_gap: float
    relative_cost_gap: float


class Metrics(Reply):
    mse: float
    rmse: float
    mae: float
    r_squared: float | None


class Diagnostics(Reply):
    """For one method, batch size and scaling. A rate means something only together with its scaling."""

    scaling: Scaling
    condition_number: float | None
    """Of the Hessian, without the directions in which the cost is flat."""
    batch_size: int | None
    max_stable_learning_rate: float | None
    """At this run's momentum. Adaptive methods have none."""
    limit_kind: Literal["exact", "safe_bound"] | None
    """With partial batches only a safe bound is known, and somewhat higher rates may work."""
    best_learning_rate: float | None
    """Goes with `best_momentum`. With partial batches or an adaptive method, the rate to start a decay from."""
    best_momentum: float | None
    predicted_steps: int | None
    """To reach `stop.relative_cost_gap`, or else to converge. Known for stable full-batch runs of `batch`, `momentum`
    and `nesterov` at a constant rate."""


class LeftOut(Reply):
    name: str
    reason: str


class DataReport(Reply):
    target: str
    rows_used: int
    rows_dropped: int
    rows_held_out: int
    columns_left_out: list[LeftOut]


class Predictions(Reply):
    optimizer: Vector
    closed_form: Vector


class Run(Reply):
    label: str
    parameter_names: list[str]
    parameters: Vector
    cost: float
    steps: int
    epochs: float
    converged: bool
    """Whether the relative cost gap is at most 1e-6, whatever stopped the run."""
    stop_reason: StopReason
    warnings: list[Notice]
    comparison: Comparison
    metrics: Metrics
    diagnostics: Diagnostics
    optimizer: Annotated[Optimizer, SkipValidation]
    """With every automatic choice filled in. Posting it back repeats the run."""
    predictions: Predictions | None = None
    history: History


class Baseline(Reply):
    parameter_names: list[str]
    closed_form: ClosedForm
    data: DataReport
    warnings: list[Notice]


class FitResponse(Baseline, Run):
    pass


class Placing(Reply):
    run: int
    """An index into `runs`."""
    label: str
    converged: bool
    steps_to_converge: int | None
    epochs_to_converge: float | None
    """The work needed, in passes over the data."""
    relative_cost_gap: float


class CompareResponse(Baseline):
    ranking: list[Placing]
    """Best first: the runs that converged by the work they needed, then the others by how close they came."""
    runs: list[Run]
    """In the order of the request."""


class ScalingAnalysis(Reply):
    eigenvalues: Vector
    """Of the Hessian, greatest first."""
    condition_number: float | None
    methods: dict[str, Diagnostics]
    """Each at its default batch size and its best settings."""


class AnalyzeResponse(Reply):
    parameter_names: list[str]
    rank: int
    unique: bool
    data: DataReport
    warnings: list[Notice]
    scalings: dict[Scaling, ScalingAnalysis]
    """Without any in which a run would leave the range of a float."""
    recommended: dict[str, Annotated[Optimizer, SkipValidation]]
    """For each method, the optimizer that its defaults come to."""


class SyntheticResponse(Reply):
    x: Matrix
    y: Vector
    feature_names: list[str]
    intercept: float
    coefficients: Vector
