"""What the endpoints that fit answer. Parameters are intercept first, and everything is in the data's own units."""

from typing import Any, Literal

from pydantic import Field

from downslope.glm.optimum import FoundBy
from downslope.glm.scaling import Scaling
from downslope.optimize.engines import EngineName
from downslope.optimize.monitor import StopReason
from downslope.optimize.theory import LimitKind
from downslope.schemas.base import (
    Integers,
    Matrix,
    OptionalMatrix,
    OptionalVector,
    Ragged,
    Reply,
    Vector,
)
from downslope.schemas.datasets import Model
from downslope.schemas.inference import Inference, Residuals, Unscored
from downslope.schemas.optimizers import ResolvedOptimizer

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
    "weight_decay",
]


class Notice(Reply):
    code: Literal[
        "unstable_learning_rate",
        "not_converged",
        "separable",
        "rank_deficient",
        "unproved_optimum",
        "far_from_zero",
        "rows_dropped",
        "doubtful_values",
        "row_order_recut",
        "missing_value_code",
        "extrapolation",
        "rows_not_predicted",
        "rows_sorted",
    ]
    """What kind of warning this is. It stays the same between releases, while the wording may change."""
    message: str
    """The cause and the setting to change."""
    reason: str | None = None
    """With `fix`: `message` without its remedy, for a front end that words its own."""
    cause: Cause | None = None
    """Why a run did not converge."""
    fix: dict[str, Any] | None = None
    """Lay these fields over the reply's `optimizer` to get a run that converges. Absent if none can."""
    model_fix: dict[str, Any] | None = None
    """In the place of `fix`, where no optimizer would help: lay these fields over `model`."""


class History(Reply):
    """Parallel lists, one entry for each kept state. Step 0 is the starting point."""

    step: Integers
    """How many updates had been made."""
    epoch: Vector
    """The same in turns through all the rows."""
    passes: Vector | None = None
    """The work so far, for the methods that take more than one pass over the data in an epoch."""
    cost: Vector
    """Over the whole data set."""
    parameters: Matrix
    """One list for each state, in the order of `parameter_names`."""
    gradient: Matrix | None = None
    """Of the batch that the next update uses."""
    learning_rate: Vector | None = None
    """Of the next update."""
    cost_gap: Vector | None = None
    """The cost less the closed form's."""
    distance: Vector | None = None
    """To the nearest optimum."""
    rows: Ragged | None = None
    """The batch that the next update uses, as indices into the rows used."""
    batch_cost: Vector | None = None
    """Of the batch that the next update uses."""
    running_cost: Vector | None = None
    """The mean of `batch_cost` over all steps so far."""
    state: dict[str, Matrix] | None = None
    """What the rule remembers, such as Adam's `m` and `v`, in the coordinates that the run moves in."""
    validation_cost: Vector | None = None
    """The mean loss on the rows held out. A logistic or Poisson one stops at 1e100."""


class ClosedForm(Reply):
    parameters: OptionalVector | None
    """If not unique, the optimum of least norm in standardised coordinates. If some rows are
    predicted perfectly, the optimum of the others, with null for each parameter that has no finite
    one. Null as a whole if no rows are left."""
    rows_set_aside: int | None = None
    """How many rows are predicted perfectly, if some are. The errors and tests leave them out."""
    cost: float
    """The least that any parameters can reach or approach."""
    found_by: FoundBy | None = None
    """How the optimum was found, apart from any run. Results stored by the first release lack it."""
    certified_gap: float | None = None
    """A proven bound on the relative cost gap of `parameters`. Null if there is no optimum, or no proof."""
    rank: int
    """How many independent combinations of the parameters the data determine."""
    unique: bool
    """Whether there is exactly one optimum."""
    r_squared: float | None
    """The share of a constant prediction's loss that the fit removes. Null if the target does not vary."""
    residual_sd: float | None
    """The estimated standard deviation of the noise. Null with no degrees of freedom, or without least squares."""
    standard_errors: OptionalVector
    """Null with a penalty, for `huber`, with no degrees of freedom, and where the data leave a parameter free."""
    t_values: OptionalVector | None = None
    """Each parameter over its standard error. Results stored by earlier releases lack it."""
    p_values: OptionalVector
    """Two-sided, that each is zero. Null with no error. The test is z for `HC0` to `HC3`, for
    `hac`, and for classical errors of `logistic` and `poisson`. Otherwise it is t."""
    confidence_intervals: OptionalMatrix
    """At `inference.level`, as [low, high]."""
    degrees_of_freedom: int | None = None
    """The rows less the rank. This and the next five are null where there are no standard errors."""
    adjusted_r_squared: float | None = None
    """For least squares: R², less what so many parameters would explain by chance."""
    f_statistic: float | None = None
    """For least squares: tests that all parameters but the constant are zero, with the covariance asked for."""
    f_p_value: float | None = None
    """Of `f_statistic`."""
    aic: float | None = None
    """Akaike's criterion: -2 log-likelihood + 2 rank."""
    bic: float | None = None
    """Schwarz's criterion: -2 log-likelihood + log(rows) rank."""
    dispersion: float | None = None
    """Pearson's χ² over the degrees of freedom. It is near 1 for counts that are Poisson, and for
    least squares it is the variance of a row of weight 1. Absent without standard errors."""
    clusters: int | None = None
    """With clustered errors: how many clusters have rows in the fit."""
    validation_rmse: float | None = None
    """With `validation_fraction`: the root mean squared error on the rows held out."""
    validation_r_squared: float | None = None
    """With `validation_fraction`: R² on the rows held out, against their own mean."""
    validation_cost: float | None = None
    """With `validation_fraction`: the mean loss on the rows held out."""


class Comparison(Reply):
    """The end of the run against the nearest optimum."""

    parameter_error: OptionalVector
    """The run's parameters less the optimum's. Null for each that has no finite optimum."""
    parameter_error_in_standard_errors: OptionalVector
    """Each error over its standard error. Null where there is none, or the fit is exact."""
    parameter_distance: float | None
    """The Euclidean length of `parameter_error`."""
    cost_gap: float
    """The run's cost less the optimum's."""
    relative_cost_gap: float
    """`cost_gap` without units: 0 at the optimum, and at most 1e-6 in a run that has converged."""


class Metrics(Reply):
    mse: float
    """The mean squared error."""
    rmse: float
    """The root of `mse`, in the target's units."""
    mae: float
    """The mean absolute error."""
    r_squared: float | None
    """The share of a constant prediction's loss that the run removes. Null if the target does not vary."""
    deviance: float | None = None
    """For `logistic` and `poisson`: the mean deviance, which is twice the mean loss."""
    log_loss: float | None = None
    """For `logistic`: the mean loss."""
    accuracy: float | None = None
    """For `logistic`: the share of rows whose class has a probability above a half."""


class Diagnostics(Reply):
    """For one method, batch size and scaling. A rate means something only together with its scaling."""

    scaling: Scaling
    """The coordinates that these figures hold in."""
    condition_number: float | None
    """Of the Hessian at the optimum, without the directions in which the cost is flat."""
    batch_size: int | None
    """The rows in each step. Null for the closed form."""
    max_stable_learning_rate: float | None
    """At this run's momentum. Adaptive methods have none."""
    limit_kind: LimitKind | None
    """Above an `exact` limit the run diverges. A `safe_bound` holds everywhere, and higher rates may work. A limit
    that is `near_optimum` holds only there."""
    best_learning_rate: float | None
    """Goes with `best_momentum`. With partial batches or an adaptive method, the rate to start a decay from."""
    best_momentum: float | None
    """Goes with `best_learning_rate`. Null for a method without momentum."""
    predicted_steps: int | None
    """To reach `stop.relative_cost_gap`, or else to converge. Known for stable full-batch runs of `batch`, `momentum`
    and `nesterov` at a constant rate."""
    engine: EngineName | None = None
    """What took the steps: `compiled` needs the `fast` extra, and the others are numpy. Null if nothing was run."""


class LeftOut(Reply):
    name: str
    """The column."""
    reason: str
    """Why it is not a feature. Name it in `features` to use it all the same."""


class DataReport(Reply):
    target: str
    """The name of what is predicted."""
    rows_used: int
    """The rows that were fitted."""
    rows_dropped: int
    """The rows left out because they lack a value."""
    rows_held_out: int
    """The rows that `validation_fraction` kept out of the fit."""
    columns_left_out: list[LeftOut]
    """The columns that were not taken as default features."""
    baseline_levels: dict[str, str] = Field(default={})
    """For each category, the level that has no parameter, and that its other levels are measured from."""
    classes: list[str] | None = None
    """Under the logistic loss: the negative class, and then the positive one, whose probability is
    predicted."""


class _Predicted(Reply):
    closed_form: OptionalVector | None
    """For each new row, from the closed form. Null if there is no optimum, and for a row like those
    that the fit predicts perfectly."""
    confidence_intervals: OptionalMatrix | None = None
    """For the mean of such rows, as [low, high]. Null where there are no standard errors."""
    prediction_intervals: OptionalMatrix | None = None
    """For least squares: where one new row, of mean weight, will lie."""
    units: str | None = None
    """What is predicted, such as `log(wage)`. A transformed target is not transformed back."""
    unscored: list[Unscored] = Field(default=[])
    """The rows whose predictions are null, and why."""


class Predictions(_Predicted):
    optimizer: OptionalVector
    """For each new row, from the parameters that the run ended at."""


class RunPredictions(Reply):
    label: str
    """The run's label in the comparison."""
    optimizer: OptionalVector
    """With the parameters that the run ended on, for each new row."""


class ModelPredictions(_Predicted):
    optimizer: OptionalVector | None = None
    """For a fit."""
    runs: list[RunPredictions] | None = None
    """For a comparison, in the order of its request."""
    warnings: list[Notice] = Field(default=[])
    """About the new rows, if there are any."""


class Run(Reply):
    label: str
    """The optimizer's `label`, or one made from its settings."""
    parameter_names: list[str]
    """The order of every list of parameters, intercept first."""
    parameters: Vector
    """Where the run ended."""
    cost: float
    """At `parameters`, over all the rows used."""
    steps: int
    """How many updates were made."""
    epochs: float
    """The same in turns through all the rows."""
    passes: float | None = None
    """The work done, in passes over the data, with line searches and Hessians. The first release did not store it."""
    converged: bool
    """Whether the relative cost gap is at most 1e-6, whatever stopped the run."""
    stop_reason: StopReason
    """What ended the run."""
    warnings: list[Notice]
    """Why the run fell short, if it did, and what to change."""
    comparison: Comparison
    """How close the run came to the closed form."""
    metrics: Metrics
    """The errors of `parameters` on the rows used."""
    diagnostics: Diagnostics
    """The stable and the best settings for this method on these data."""
    optimizer: ResolvedOptimizer
    """With every automatic choice filled in. Posting it back repeats the run."""
    predictions: Predictions | None = None
    """For the rows in `predict`."""
    history: History
    """The states along the way."""


class Baseline(Reply):
    parameter_names: list[str]
    """The order of every list of parameters, intercept first."""
    model: Model | None = None
    """With every choice filled in, such as `huber_delta`. Results stored by the first release lack it."""
    closed_form: ClosedForm
    """The exact optimum and its statistics."""
    data: DataReport
    """Which rows and columns were used."""
    warnings: list[Notice]
    """About the data."""
    inference: Inference | None = None
    """With the covariance that was used. Results stored by earlier releases may lack it."""
    residuals: Residuals | None = None
    """If they were asked for. Null if there is no optimum."""


class FitResponse(Baseline, Run):
    warnings: list[Notice]
    """About the data, and then about the run."""


class Placing(Reply):
    run: int
    """An index into `runs`."""
    label: str
    """That run's label."""
    converged: bool
    """Whether that run ended with a relative cost gap of at most 1e-6."""
    steps_to_converge: int | None
    """The updates that it needed to converge. Null if it did not."""
    epochs_to_converge: float | None
    """The same in turns through all the rows."""
    passes_to_converge: float | None = None
    """The work that it needed, in passes over the data, with line searches and Hessians."""
    relative_cost_gap: float
    """At its end."""


class CompareResponse(Baseline):
    ranking: list[Placing]
    """Best first: the runs that converged by the work they needed, then the others by how close they came."""
    runs: list[Run]
    """In the order of the request."""


class ScalingAnalysis(Reply):
    eigenvalues: Vector
    """Of the Hessian, greatest first."""
    condition_number: float | None
    """Of the Hessian at the optimum, without the directions in which the cost is flat."""
    methods: dict[str, Diagnostics]
    """Each at its default batch size and its best settings."""


class AnalyzeResponse(Reply):
    parameter_names: list[str]
    """The model's parameters, intercept first."""
    rank: int
    """How many independent combinations of the parameters the data determine."""
    unique: bool
    """Whether `rank` equals the number of parameters, so that there is one optimum."""
    data: DataReport
    """Which rows and columns were used."""
    warnings: list[Notice]
    """About the data."""
    scalings: dict[Scaling, ScalingAnalysis]
    """Without any in which a run would leave the range of a float."""
    recommended: dict[str, ResolvedOptimizer]
    """For each method, the optimizer that its defaults come to."""


class SyntheticResponse(Reply):
    x: Matrix
    """One list for each row."""
    y: Vector
    """One number for each row, with the noise."""
    feature_names: list[str]
    """One for each column of `x`."""
    intercept: float
    """The true one, which `y` was made with."""
    coefficients: Vector
    """The true ones, one for each feature."""
