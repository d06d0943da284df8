"""What the endpoints that fit answer.

Parameters come with the intercept first, and everything is in the data's own units.
"""

from typing import Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from downslope.glm.optimum import FoundBy
from downslope.glm.scaling import Scaling
from downslope.optimize.engines import EngineName
from downslope.optimize.monitor import StopReason
from downslope.optimize.theory import LimitKind
from downslope.schemas.arrays import (
    Integers,
    Matrix,
    OptionalMatrix,
    OptionalVector,
    Ragged,
    Vector,
)
from downslope.schemas.base import Reply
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
        "sampled_bowl",
    ]
    """The kind of warning. It stays the same between releases, while the wording may change."""
    message: str
    """The cause and the setting to change."""
    reason: str | None = None
    """The text of `message` without its remedy, for a front end that words its own. It comes with a
    fix."""
    cause: Cause | None = None
    """Why a run did not converge."""
    fix: dict[str, Any] | None = None
    """Lay these fields over the reply's `optimizer` to get a run that converges. Absent if no run
    can."""
    model_fix: dict[str, Any] | None = None
    """Lay these fields over `model`. They come in the place of `fix` where no optimizer would
    help."""


class History(Reply):
    """Parallel lists, one entry for each kept state. Step 0 is the starting point."""

    step: Integers
    """The number of updates made so far."""
    epoch: Vector
    """The number of times that the run has gone through all the rows so far."""
    passes: Vector | None = None
    """The work so far in passes over the data, for methods that take more than one in an epoch."""
    cost: Vector
    """The cost over the whole data set."""
    parameters: Matrix
    """The parameters of each state, in the order of `parameter_names`."""
    gradient: Matrix | None = None
    """The gradient on the batch that the next update uses."""
    learning_rate: Vector | None = None
    """The learning rate of the next update."""
    cost_gap: Vector | None = None
    """The cost less the optimum's."""
    distance: Vector | None = None
    """The distance from the parameters to the nearest optimum."""
    rows: Ragged | None = None
    """The batch that the next update uses, as indices into the rows used."""
    batch_cost: Vector | None = None
    """The cost on the batch that the next update uses."""
    running_cost: Vector | None = None
    """The mean of `batch_cost` over all steps so far."""
    state: dict[str, Matrix] | None = None
    """What the update rule remembers, such as Adam's `m` and `v`, in the coordinates that the run
    moves in."""
    validation_cost: Vector | None = None
    """The mean loss on the rows held out. A logistic or Poisson one stops at 1e100."""


class ClosedForm(Reply):
    parameters: OptionalVector | None
    """The optimum. If there are many, it is the one of least norm in standardised coordinates. If
    some rows are predicted perfectly, it is the optimum of the others, with null for each parameter
    that has no finite value. It is null as a whole if no rows are left."""
    rows_set_aside: int | None = None
    """The number of rows that are predicted perfectly, if any. Errors and tests leave them out."""
    cost: float
    """The least cost that any parameters can reach or approach."""
    found_by: FoundBy | None = None
    """How the optimum was found, apart from any run. Results stored by release 0.1 lack it."""
    certified_gap: float | None = None
    """A proven bound on the relative cost gap of `parameters`. Null if there is no optimum, or no
    proof."""
    rank: int
    """How many independent combinations of the parameters the data determine."""
    unique: bool
    """Whether there is exactly one optimum."""
    r_squared: float | None
    """R²: the share of a constant prediction's loss that the optimum removes. Null if the target
    does not vary."""
    residual_sd: float | None
    """The estimated standard deviation of the noise. Null unless the fit is least squares with
    degrees of freedom left."""
    standard_errors: OptionalVector
    """The standard error of each parameter. Null with a penalty, for `huber`, with no degrees of
    freedom, and where the data leave a parameter free."""
    t_values: OptionalVector | None = None
    """Each parameter over its standard error. Results stored by earlier releases lack it."""
    p_values: OptionalVector
    """The two-sided p-value of the test that each parameter is zero, or null without a standard
    error. The test is z for `HC0` to `HC3`, for `hac`, and for classical errors under a loss with
    a fixed dispersion, such as `logistic` and `poisson`. Otherwise it is t."""
    confidence_intervals: OptionalMatrix
    """The confidence interval of each parameter at `inference.level`, as [low, high]."""
    degrees_of_freedom: int | None = None
    """The number of rows less the rank. Null without standard errors."""
    adjusted_r_squared: float | None = None
    """R², less what so many parameters would explain by chance. Only least squares with standard
    errors has it."""
    f_statistic: float | None = None
    """The F statistic of the test that all parameters but the constant are zero, with the
    covariance asked for. Only least squares with standard errors has it."""
    f_p_value: float | None = None
    """The p-value of `f_statistic`."""
    aic: float | None = None
    """Akaike's criterion: -2 log-likelihood + 2 rank. Null without standard errors."""
    bic: float | None = None
    """Schwarz's criterion: -2 log-likelihood + log(rows) rank. Null without standard errors."""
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
    """Each of `parameter_error` over that parameter's standard error. Null where there is none, or
    the fit is exact."""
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
    """R²: the share of a constant prediction's loss that the run removes. Null if the target does
    not vary."""
    deviance: float | None = None
    """Twice the mean loss, if that is a likelihood other than `squared`, such as `logistic`."""
    log_loss: float | None = None
    """For `logistic`: the mean loss."""
    accuracy: float | None = None
    """For `logistic`: the share of rows whose class has a probability above a half."""


class Diagnostics(Reply):
    """Limits and best settings for one method, batch size and scaling."""

    scaling: Scaling
    """The coordinates that these figures hold in. A rate means nothing apart from its scaling."""
    condition_number: float | None
    """The condition number of the Hessian at the optimum, without the directions in which the cost
    is flat."""
    batch_size: int | None
    """The number of rows in each step. Null for `normal_equation`."""
    max_stable_learning_rate: float | None
    """The greatest learning rate that is stable at this run's momentum. Adaptive methods have
    none."""
    limit_kind: LimitKind | None
    """How to read `max_stable_learning_rate`. Above an `exact` limit the run diverges. A
    `safe_bound` holds everywhere, and higher rates may work. A limit that is `near_optimum` holds
    only there."""
    best_learning_rate: float | None
    """The rate that converges fastest, together with `best_momentum`. With partial batches or an
    adaptive method, it is the rate to start a decay from."""
    best_momentum: float | None
    """The momentum that goes with `best_learning_rate`. Null for a method without momentum."""
    predicted_steps: int | None
    """The steps that theory predicts to reach `stop.relative_cost_gap`, or else to converge. It is
    known for stable full-batch runs of `batch`, `momentum` and `nesterov` at a constant rate."""
    engine: EngineName | None = None
    """What took the steps. `compiled` needs the `fast` extra, and the others use numpy. Null if
    nothing was run."""


class LeftOut(Reply):
    name: str
    """The name of the column."""
    reason: str
    """Why the column is not a feature. Name it in `features` to use it all the same."""


class DataReport(Reply):
    target: str
    """The name of what is predicted."""
    rows_used: int
    """The number of rows that were fitted."""
    rows_dropped: int
    """The number of rows that were left out for a missing value."""
    rows_held_out: int
    """The number of rows that `validation_fraction` kept out of the fit."""
    columns_left_out: list[LeftOut]
    """The columns that were not taken as default features."""
    baseline_levels: dict[str, str] = Field(default={})
    """The baseline of each category: the level that has no parameter, and that the others are
    measured from."""
    classes: list[str] | None = None
    """Under the logistic loss: the negative class, and then the positive one, whose probability is
    predicted."""


class _Predicted(Reply):
    closed_form: OptionalVector | None
    """The optimum's prediction for each new row. Null if there is no optimum, and for a row like
    those that the fit predicts perfectly."""
    confidence_intervals: OptionalMatrix | None = None
    """The interval for the mean target at each new row, as [low, high]. Null without standard
    errors."""
    prediction_intervals: OptionalMatrix | None = None
    """The interval for the target of each new row itself, at the mean weight, as [low, high]. Only
    least squares has it."""
    units: str | None = None
    """What is predicted, such as `log(wage)`. A transformed target is not transformed back."""
    unscored: list[Unscored] = Field(default=[])
    """The rows whose predictions are null, and why."""


class Predictions(_Predicted):
    optimizer: OptionalVector
    """The prediction for each new row from the parameters that the run ended at."""


class RunPredictions(Reply):
    label: str
    """The run's label in the comparison."""
    optimizer: OptionalVector
    """The prediction for each new row from the parameters that the run ended at."""


class ModelPredictions(_Predicted):
    optimizer: OptionalVector | None = None
    """The prediction for each new row from where the run ended. A comparison has `runs` instead."""
    runs: list[RunPredictions] | None = None
    """The predictions of each run of a comparison, in the order of its request."""
    warnings: list[Notice] = Field(default=[])
    """Warnings about the new rows, if there are any."""


class Run(Reply):
    label: str
    """The optimizer's `label`, or one made from its settings."""
    parameter_names: list[str]
    """The order of every list of parameters, intercept first."""
    parameters: Vector
    """The parameters that the run ended at."""
    cost: float
    """The cost at `parameters`, over all the rows used."""
    steps: int
    """The number of updates made."""
    epochs: float
    """The number of times that the run went through all the rows."""
    passes: float | None = None
    """The work done in passes over the data, counting line searches and Hessians. Results stored by
    release 0.1 lack it."""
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
    """The optimizer with every automatic choice filled in. Posting it back repeats the run."""
    predictions: Predictions | None = None
    """The predictions for the rows in `predict`."""
    history: History
    """The states along the way."""


class OptimumReport(Reply):
    # `model` and `inference` can be absent but never null, so they can be posted back as they are.
    parameter_names: list[str]
    """The order of every list of parameters, intercept first."""
    model: Model | SkipJsonSchema[None] = None
    """The model with every choice filled in, such as `huber_delta`. Results stored by release 0.1
    lack it."""
    closed_form: ClosedForm
    """The exact optimum and its statistics."""
    data: DataReport
    """Which rows and columns were used."""
    warnings: list[Notice]
    """Warnings about the data."""
    inference: Inference | SkipJsonSchema[None] = None
    """How the standard errors were found, with `auto` replaced by its choice. Results stored by
    earlier releases may lack it."""
    residuals: Residuals | None = None
    """Each row's residual and influence, if they were asked for. Null if there is no optimum."""


class FitResponse(OptimumReport, Run):
    warnings: list[Notice]
    """Warnings about the data, and then about the run."""


class Placing(Reply):
    run: int
    """The run, as an index into `runs`."""
    label: str
    """The run's label."""
    converged: bool
    """Whether the run ended with a relative cost gap of at most 1e-6."""
    steps_to_converge: int | None
    """The number of updates that the run needed to converge. Null if it did not."""
    epochs_to_converge: float | None
    """The number of epochs that the run needed to converge. Null if it did not."""
    passes_to_converge: float | None = None
    """The passes over the data that the run needed to converge, counting line searches and
    Hessians."""
    relative_cost_gap: float
    """The relative cost gap at the end of the run."""


class CompareResponse(OptimumReport):
    ranking: list[Placing]
    """The runs, best first: those that converged by the work that they needed, and then the others
    by how close they came."""
    runs: list[Run]
    """The result of each run, in the order of the request."""


class ScalingAnalysis(Reply):
    eigenvalues: Vector
    """The eigenvalues of the Hessian, greatest first."""
    condition_number: float | None
    """The condition number of the Hessian at the optimum, without the directions in which the cost
    is flat."""
    methods: dict[str, Diagnostics]
    """The limits and best settings of each method, at its default batch size."""


class AnalyzeResponse(Reply):
    parameter_names: list[str]
    """The names of the model's parameters, intercept first."""
    rank: int
    """How many independent combinations of the parameters the data determine."""
    unique: bool
    """Whether `rank` equals the number of parameters, so that there is one optimum."""
    data: DataReport
    """Which rows and columns were used."""
    warnings: list[Notice]
    """Warnings about the data."""
    scalings: dict[Scaling, ScalingAnalysis]
    """The analysis under each scaling, except any in which a run would leave the range of a
    float."""
    recommended: dict[str, ResolvedOptimizer]
    """For each method, the optimizer that its defaults come to."""


class SyntheticResponse(Reply):
    x: Matrix
    """The features, as one list for each row."""
    y: Vector
    """The target of each row, with its noise."""
    feature_names: list[str]
    """The name of each column of `x`."""
    intercept: float
    """The true intercept, which `y` was made with."""
    coefficients: Vector
    """The true coefficient of each feature, which `y` was made with."""
