"""One schema for each method, with exactly the fields that mean something to it."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self, Union, get_args

from pydantic import Field, model_validator
from typing_extensions import TypeAliasType

from downslope.optimize import algorithms
from downslope.optimize.batches import even_batch_size
from downslope.optimize.steppers import Algorithm
from downslope.schemas.arrays import MOST_LISTED_STEPS, Batches, RowIndices
from downslope.schemas.base import (
    Count,
    Floats,
    Fraction,
    Index,
    NonNegative,
    Positive,
    Request,
    chosen_by,
    invalid,
    member,
    tag,
)
from downslope.schemas.schedules import ScheduleConfig


def _word_or_value(value: object) -> str:
    if isinstance(value, str):
        return "word"
    return "value"


def _kind_of_rate(value: object) -> str:
    if isinstance(value, list):
        return "list"
    return _word_or_value(value)


_BY_STEP = Field(min_length=1, max_length=MOST_LISTED_STEPS, fail_fast=True)
_OneRate = Annotated[Positive, tag("value")]
_RateByStep = Annotated[list[NonNegative], _BY_STEP, tag("list")]
RateWithoutSearch = Annotated[
    _OneRate | _RateByStep | Annotated[Literal["auto"], tag("word")], chosen_by(_kind_of_rate)
]
Rate = Annotated[
    _OneRate | _RateByStep | Annotated[Literal["auto", "exact", "backtracking"], tag("word")],
    chosen_by(_kind_of_rate),
]
Start = Annotated[
    Annotated[Floats, tag("value")] | Annotated[Literal["random"], tag("word")],
    chosen_by(_word_or_value),
]

LOOP_FIELDS = (
    "reduction",
    "gradient_scale",
    "clip_norm",
    "weight_decay",
    "decoupled_weight_decay",
    "momentum_convention",
    "dampening",
    "momentum_by_step",
)
"""The settings of a training loop that change the gradient or the step of any update rule."""
LABELLED_FIELDS = {"learning_rate": "rate", "momentum": "momentum", "batch_size": "batch"}
"""The settings that a default label always names, and its words for them."""
LINE_SEARCHES = ("exact", "backtracking")


class StopRules(Request):
    """Rules that end a run. Each is tested on the whole data set at the end of every epoch."""

    cost_change: NonNegative | None = None
    """Stop once the cost has changed by at most this much since the last test."""
    gradient_norm: NonNegative | None = None
    """Stop once the gradient, in the data's own units, is at most this long."""
    relative_cost_gap: NonNegative | None = None
    """Stop once the relative cost gap is at most this. A run has converged at 1e-6."""

    @model_validator(mode="after")
    def _check_any(self) -> Self:
        if all(threshold is None for _, threshold in self):
            raise invalid("Give cost_change, gradient_norm or relative_cost_gap, or leave stop out")
        return self


class Method(Request):
    method: str
    label: Annotated[str, Field(max_length=200)] | None = None
    """A name for this run in comparisons and plots."""

    @property
    def default_label(self) -> str:
        fields = vars(self)
        parts = [self.method]
        if fields.get("learning_rate") in LINE_SEARCHES:
            parts.append(f"{fields['learning_rate']} search")
        for name, word in LABELLED_FIELDS.items():
            if isinstance(fields.get(name), int | float):
                parts.append(f"{word} {fields[name]:.10g}")
        return ", ".join(parts)

    @model_validator(mode="before")
    @classmethod
    def _without_foreign_nulls(cls, given: object) -> object:
        """Drop other methods' null fields, which a fix that changes the method leaves behind."""
        if not isinstance(given, dict) or all(value is not None for value in given.values()):
            return given
        of_any_method = {name for model in METHODS.values() for name in model.model_fields}
        foreign = of_any_method - cls.model_fields.keys()
        return {
            key: value for key, value in given.items() if value is not None or key not in foreign
        }


class NormalEquation(Method):
    """Solves for the optimum, and takes no steps."""

    method: Literal["normal_equation"]


class Iterative(Method):
    algorithm: ClassVar[Algorithm]
    """The method's update rule, whose keyword arguments are fields of the same name."""
    rows_per_step: ClassVar[Literal["all", "one", "some"]] = "all"
    """How many rows a step uses if no `batch_size` is given."""
    title: ClassVar[str] = ""
    """What the playground calls the method, if not by the name of its class."""

    learning_rate: Rate = "auto"
    """The share of its full step that the method takes: a number, a list with one for each step, or
    the line search `exact` or `backtracking`. `auto` is the method's usual search."""
    scaling: Literal["auto", "none", "standardize", "whiten"] = "auto"
    """The coordinates that the run moves in. With a numeric rate, `auto` is `none`. Otherwise it is
    `standardize` if that converges quickly, and else `whiten`."""
    schedule: ScheduleConfig | None = None
    """How the rate changes during the run. By default a numeric rate stays constant, and an
    automatic one gets a schedule that converges."""
    max_steps: Annotated[Index, Field(le=10**12)] | None = None
    """The most updates to make. Without `stop`, exactly this many are made. With 0, the reply
    describes `initial_parameters`."""
    epochs: Count | None = None
    """The most times to go through all the rows. With `max_steps` too, the shorter length holds."""
    stop: StopRules | None = None
    """When to end early. With no `max_steps`, `epochs` or `stop`, the run goes on until it
    converges."""
    initial_parameters: Start | None = None
    """Where the run starts: `random`, or a list in the data's own units with the intercept first.
    By default zero in the coordinates that the run moves in."""
    seed: Index = 0
    """The seed for shuffling the rows and for a random start."""
    average: bool = False
    """Report the running (Polyak) average of the iterates."""

    @property
    def chosen_algorithm(self) -> Algorithm:
        """The method's algorithm, or the one that takes its place under a line search."""
        if self.learning_rate in LINE_SEARCHES and self.algorithm.with_search:
            return self.algorithm.with_search
        return self.algorithm

    def change_to(self, method: str) -> dict[str, object]:
        """Return the fields that turn this config into another method at its automatic settings."""
        foreign = type(self).model_fields.keys() - METHODS[method].model_fields.keys()
        automatic = {"method": method, "learning_rate": "auto", "scaling": "auto", "schedule": None}
        return {**automatic, **dict.fromkeys(sorted(foreign))}

    @property
    def scheduled(self) -> bool:
        """Whether a schedule or a warm-up changes the rate during the run."""
        if self.schedule is None or isinstance(self.schedule, str):
            return self.schedule not in (None, "constant")
        return self.schedule.type != "constant" or bool(self.schedule.warmup_steps)

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        if self.scheduled and self.learning_rate in LINE_SEARCHES:
            raise invalid(
                "A line search sets each step's rate. Leave schedule out, or give a numeric rate",
                "schedule",
            )
        if self.scheduled and isinstance(self.learning_rate, list):
            raise invalid(
                "The list in learning_rate sets each step's rate, so leave schedule out", "schedule"
            )
        return self


class Transformed(Iterative):
    """A method whose rule sees only a gradient. These fields act as in torch, in this order."""

    usual_decay: ClassVar[float] = 0.0
    """The default `weight_decay` with a numeric rate."""
    decouples: ClassVar[bool] = False
    """Whether its weight decay is decoupled by default."""

    reduction: Literal["mean", "sum"] | None = None
    """How a batch's gradients are combined. `sum` is the mean times the number of rows. By default
    `mean`."""
    gradient_scale: Positive | None = None
    """A factor on every gradient. 2 gives the gradient of torch's `MSELoss`."""
    clip_norm: Positive | None = None
    """A longer gradient is shortened to this length, as by torch's `clip_grad_norm_`."""
    weight_decay: NonNegative | None = None
    """The weight decay on every parameter, the intercept too. By default none, or 0.01 for `adamw`
    with a numeric rate."""

    @model_validator(mode="after")
    def _check_unsearched(self) -> Self:
        if self.learning_rate not in LINE_SEARCHES:
            return self
        for name in LOOP_FIELDS:
            if vars(self).get(name):
                raise invalid(
                    f"A line search follows the cost itself. "
                    f"Leave {name} out, or give a numeric rate",
                    name,
                )
        return self


class Ordered(Iterative):
    learning_rate: RateWithoutSearch = "auto"
    """The learning rate: a number, which is taken literally, or a list with one for each step.
    `auto` chooses one that converges."""
    shuffle: bool = True
    """Reshuffle the rows every epoch."""
    row_order: RowIndices | None = None
    """The indices of the rows to use, batch after batch. They set the length of the run."""
    batches: Batches | None = None
    """A list of row indices for each step. They set the length of the run."""

    def rows_in_batch(self, rows: int) -> int:
        """Return the size of a full batch on data of this many rows, unless `batches` is given."""
        if batch_size := vars(self).get("batch_size"):
            return min(int(batch_size), rows)
        if self.rows_per_step == "some":
            return even_batch_size(rows)
        return {"all": rows, "one": 1}[self.rows_per_step]

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        given = [name for name in ("row_order", "batches") if getattr(self, name) is not None]
        if len(given) > 1:
            raise invalid("Give either batches or row_order", "row_order")
        if given and self.shuffle and "shuffle" in self.model_fields_set:
            raise invalid(
                f"{given[0]} fixes the order of the rows, so leave shuffle out", "shuffle"
            )
        return self


class Batched(Ordered, Transformed):
    batch_size: Count | None = None
    """The number of rows in each step, or all if there are fewer. By default all rows, or about 64
    for `minibatch`."""


class Batch(Transformed):
    """Gradient descent on all rows."""

    title = "Batch descent"
    algorithm = algorithms.DESCENT
    method: Literal["batch"] = "batch"
    learning_rate: Rate = "auto"
    """The learning rate: a number, which is taken literally, or a list with one for each step.
    `auto` chooses one, and `exact` and `backtracking` search for one in each step."""


class Sgd(Ordered, Transformed):
    """Gradient descent on one row at a time."""

    title = "SGD"
    algorithm = algorithms.DESCENT
    rows_per_step = "one"
    method: Literal["sgd"]


class Minibatch(Batched):
    """Gradient descent on some rows at a time."""

    title = "Mini-batch"
    algorithm = algorithms.DESCENT
    rows_per_step = "some"
    method: Literal["minibatch"]


class WithMomentum(Batched):
    momentum: Fraction | None = None
    """The share of the velocity that each step keeps. By default 0.5 with a numeric rate, and the
    best value with an automatic one."""
    momentum_convention: Literal["classical", "torch"] | None = None
    """Where the rate is applied. `classical`, the default, puts it inside the velocity, and `torch`
    outside. They differ once the rate changes."""
    momentum_by_step: Annotated[list[Fraction], _BY_STEP] | None = None
    """A value of `momentum` for each step, as torch's `OneCycleLR` sets it. The list sets the
    length of the run."""


class Momentum(WithMomentum):
    """Gradient descent with a velocity: Polyak's heavy ball."""

    algorithm = algorithms.HEAVY_BALL
    method: Literal["momentum"]
    dampening: Fraction | None = None
    """The share of each gradient after the first that is kept out of the velocity. It needs
    `momentum_convention` to be `torch`."""

    @model_validator(mode="after")
    def _check_dampening(self) -> Self:
        if self.dampening and self.momentum_convention != "torch":
            raise invalid(
                'dampening belongs to torch\'s momentum, so set momentum_convention to "torch"',
                "dampening",
            )
        return self


class Nesterov(WithMomentum):
    """Momentum that takes its step from where the velocity leads."""

    algorithm = algorithms.NESTEROV
    method: Literal["nesterov"]


class Adagrad(Batched):
    """Divides each gradient by the root of the sum of its squares so far."""

    title = "AdaGrad"
    algorithm = algorithms.ADAGRAD
    method: Literal["adagrad"]
    epsilon: Positive = 1e-10
    """A small number that keeps the divisor of the gradient above zero."""


class Rmsprop(Batched):
    """Divides each gradient by the root of a running mean of its squares."""

    title = "RMSProp"
    algorithm = algorithms.RMSPROP
    method: Literal["rmsprop"]
    rho: Fraction = 0.99
    """The share of the mean square that each step keeps. torch calls it `alpha`."""
    epsilon: Positive = 1e-8
    """A small number that keeps the divisor of the gradient above zero."""


class Adadelta(Batched):
    """RMSProp, with each step also scaled by the size of the recent steps."""

    title = "AdaDelta"
    algorithm = algorithms.ADADELTA
    method: Literal["adadelta"]
    rho: Fraction = 0.9
    """The share of the mean squares, of gradients and of steps, that each step keeps."""
    epsilon: Positive = 1e-6
    """A small number that is added to both mean squares. It sets the size of the first steps."""


class WithMoments(Batched):
    beta1: Fraction = 0.9
    """The share of the mean gradient that each step keeps."""
    beta2: Fraction = 0.999
    """The share of the gradient's mean square (for `adamax`, its maximum) that each step keeps."""
    epsilon: Positive = 1e-8
    """A small number that keeps the divisor of the gradient above zero."""
    decoupled_weight_decay: bool | None = None
    """Shrink the parameters by rate · `weight_decay`, and add nothing to the gradient. By default
    only `adamw` does."""
    momentum_by_step: Annotated[list[Fraction], _BY_STEP] | None = None
    """A value of `beta1` for each step, as torch's `OneCycleLR` sets it. The list sets the length
    of the run."""


class Adam(WithMoments):
    """Running means of the gradient and of its square, corrected for starting at zero."""

    algorithm = algorithms.ADAM
    method: Literal["adam"]


class Adamw(WithMoments):
    """Adam with a weight decay that the mean square does not divide."""

    title = "AdamW"
    algorithm = algorithms.ADAM
    usual_decay = 0.01
    decouples = True
    method: Literal["adamw"]


class Radam(WithMoments):
    """Adam that holds its rate back while the mean square is still uncertain."""

    title = "RAdam"
    algorithm = algorithms.RADAM
    method: Literal["radam"]


class Lion(Batched):
    """Moves each parameter by the rate, by the sign of a mean gradient. Its decay is decoupled."""

    algorithm = algorithms.LION
    decouples = True
    method: Literal["lion"]
    beta1: Fraction = 0.9
    """The mean gradient's share in the direction of a step."""
    beta2: Fraction = 0.99
    """The share of the mean gradient that each step keeps."""


class Adamax(WithMoments):
    """Adam with a decaying maximum in the place of the mean square."""

    title = "AdaMax"
    algorithm = algorithms.ADAMAX
    method: Literal["adamax"]


class Nadam(WithMoments):
    """Adam with Nesterov's momentum."""

    title = "NAdam"
    algorithm = algorithms.NADAM
    method: Literal["nadam"]
    momentum_decay: NonNegative = 0.004
    """How quickly the momentum rises from half of `beta1` to all of it."""


class Amsgrad(WithMoments):
    """Adam with the greatest mean square so far."""

    title = "AMSGrad"
    algorithm = algorithms.AMSGRAD
    method: Literal["amsgrad"]


class Newton(Iterative):
    """Steps to the minimum of the quadratic that the gradient and the Hessian describe."""

    algorithm = algorithms.NEWTON
    method: Literal["newton"]


class ConjugateGradient(Iterative):
    """Searches along conjugate directions, so least squares takes one step for each parameter."""

    title = "Conjugate gradient"
    algorithm = algorithms.CONJUGATE_GRADIENT
    method: Literal["conjugate_gradient"]


class Lbfgs(Iterative):
    """Newton's method with a Hessian that is inferred from the last few steps."""

    title = "L-BFGS"
    algorithm = algorithms.LBFGS
    method: Literal["lbfgs"]
    memory: Annotated[Count, Field(le=100)] = 10
    """The number of recent steps that the Hessian is inferred from."""


class CoordinateDescent(Iterative):
    """Minimises over one parameter after another. A step is one sweep over all of them."""

    title = "Coordinate descent"
    algorithm = algorithms.COORDINATE_DESCENT
    method: Literal["coordinate_descent"]


class Fista(Iterative):
    """Nesterov's acceleration with a momentum that grows, which also takes an l1 penalty."""

    title = "FISTA"
    algorithm = algorithms.FISTA
    method: Literal["fista"]
    learning_rate: RateWithoutSearch = "auto"
    """The learning rate: a number, which is taken literally, or a list with one for each step.
    `auto` is one over the Hessian's greatest eigenvalue."""


class Saga(Ordered):
    """SGD that remembers each row's last gradient, and so converges at a constant rate."""

    title = "SAGA"
    algorithm = algorithms.SAGA
    rows_per_step = "one"
    method: Literal["saga"]


AnyMethod = (
    Batch | Sgd | Minibatch | Momentum | Nesterov | NormalEquation
    | Adagrad | Rmsprop | Adadelta | Adam | Adamax | Nadam | Amsgrad | Adamw | Radam | Lion
    | Newton | ConjugateGradient | Lbfgs | CoordinateDescent | Fista | Saga
)  # fmt: skip

METHODS: dict[str, type[AnyMethod]] = {
    get_args(model.model_fields["method"].annotation)[0]: model for model in get_args(AnyMethod)
}

if TYPE_CHECKING:
    Optimizer = AnyMethod
else:
    Optimizer = Annotated[
        Union[tuple(Annotated[model, tag(name)] for name, model in METHODS.items())],  # noqa: UP007
        chosen_by(
            lambda value: member(value, "method", "batch"),
            f"Give an object whose method is one of {', '.join(METHODS)}",
        ),
    ]

ResolvedOptimizer = TypeAliasType("ResolvedOptimizer", Optimizer)
"""An optimizer in a reply, with no choice left open. It is held by the same classes as in a
request, and the OpenAPI document narrows their schemas."""
