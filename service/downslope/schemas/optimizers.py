"""One model for each method, with exactly the fields that mean something to it."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self, Union, get_args

from pydantic import Field, model_validator
from typing_extensions import TypeAliasType

from downslope.optimize import algorithms
from downslope.optimize.steppers import Algorithm
from downslope.schemas.base import (
    MOST_LISTED_STEPS,
    Batches,
    Count,
    Floats,
    Fraction,
    Index,
    NonNegative,
    Positive,
    Request,
    RowIndices,
    chosen_by,
    invalid,
    member,
    tag,
)
from downslope.schemas.schedules import ScheduleConfig

_word_or_value = chosen_by(lambda value: "word" if isinstance(value, str) else "value")


_BY_STEP = Field(min_length=1, max_length=MOST_LISTED_STEPS, fail_fast=True)
_Listed = Annotated[list[NonNegative], _BY_STEP, tag("list")]
_list_or_one = chosen_by(
    lambda value: (
        "list" if isinstance(value, list) else "word" if isinstance(value, str) else "value"
    )
)
ListedRate = Annotated[
    Annotated[Positive, tag("value")] | _Listed | Annotated[Literal["auto"], tag("word")],
    _list_or_one,
]
AnyRate = Annotated[
    Annotated[Positive, tag("value")]
    | _Listed
    | Annotated[Literal["auto", "exact", "backtracking"], tag("word")],
    _list_or_one,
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
"""The settings that act around a rule."""
LABELLED_FIELDS = {"learning_rate": "rate", "momentum": "momentum", "batch_size": "batch"}
"""The settings that a default label always names, and its words for them."""
LINE_SEARCHES = ("exact", "backtracking")


class StopRules(Request):
    """Tested on the whole data set at the end of each epoch. The first that holds ends the run."""

    cost_change: NonNegative | None = None
    """The cost has changed by at most this much since the last test."""
    gradient_norm: NonNegative | None = None
    """The gradient, in the data's own units, is at most this long."""
    relative_cost_gap: NonNegative | None = None
    """The relative cost gap is at most this. A run has converged at 1e-6."""

    @model_validator(mode="after")
    def _check_any(self) -> Self:
        if (
            self.cost_change is None
            and self.gradient_norm is None
            and self.relative_cost_gap is None
        ):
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
        """A fix that changes the method sets the old one's fields to null."""
        if not isinstance(given, dict) or all(value is not None for value in given.values()):
            return given
        foreign = {
            name for model in METHODS.values() for name in model.model_fields
        } - cls.model_fields.keys()
        return {
            key: value for key, value in given.items() if value is not None or key not in foreign
        }


class NormalEquation(Method):
    """The closed form alone."""

    method: Literal["normal_equation"]


class Iterative(Method):
    algorithm: ClassVar[Algorithm]
    """Its update rule. The rule's keyword arguments are fields of the same name."""
    rows_per_step: ClassVar[Literal["all", "one", "some"]] = "all"
    """Without a `batch_size`."""
    title: ClassVar[str] = ""
    """What the playground calls it, if not by the name of its class."""

    learning_rate: AnyRate = "auto"
    """The share of its step that the method takes, a list of them, or a line search. `auto` is its usual search."""
    scaling: Literal["auto", "none", "standardize", "whiten"] = "auto"
    """The coordinates that the run moves in. `auto` is `none` with a numeric rate, and otherwise the mildest of the
    other two that converges quickly."""
    schedule: ScheduleConfig | None = None
    """How the rate changes. By default constant with a numeric rate, and whatever converges with an automatic one."""
    max_steps: Annotated[Index, Field(le=10**12)] | None = None
    """The most updates to make. Without `stop`, exactly this many are made. 0 scores `initial_parameters`."""
    epochs: Count | None = None
    """The same in passes over the data. With both, the shorter holds."""
    stop: StopRules | None = None
    """When to end early. With no length and no `stop`, the run goes on until it converges."""
    initial_parameters: (
        Annotated[
            Annotated[Floats, tag("value")] | Annotated[Literal["random"], tag("word")],
            _word_or_value,
        ]
        | None
    ) = None
    """Intercept first, in the data's own units. By default zero in the coordinates that the run moves in."""
    seed: Index = 0
    """For the shuffle and a random start."""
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
        kind = (
            self.schedule
            if isinstance(self.schedule, str)
            else self.schedule and self.schedule.type
        )
        return kind not in (None, "constant") or bool(member(self.schedule, "warmup_steps"))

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
    """A method whose rule sees only a gradient. These fields mean what they do in torch, and act in this order."""

    usual_decay: ClassVar[float] = 0.0
    """With a numeric rate."""
    decouples: ClassVar[bool] = False
    """Whether its weight decay is decoupled by default."""

    reduction: Literal["mean", "sum"] | None = None
    """`sum` multiplies each step's gradient by its number of rows. By default `mean`."""
    gradient_scale: Positive | None = None
    """Multiplies the gradient. 2 is torch's `MSELoss`."""
    clip_norm: Positive | None = None
    """A longer gradient is shortened to this length, as by `clip_grad_norm_`."""
    weight_decay: NonNegative | None = None
    """On every parameter, the intercept too. By default none, or 0.01 for `adamw` with a numeric rate."""

    @model_validator(mode="after")
    def _check_unsearched(self) -> Self:
        for name in LOOP_FIELDS if self.learning_rate in LINE_SEARCHES else ():
            if vars(self).get(name):
                raise invalid(
                    f"A line search follows the cost itself. Leave {name} out, or give a numeric rate",
                    name,
                )
        return self


class Ordered(Iterative):
    learning_rate: ListedRate = "auto"
    """A number is taken literally, and a list has one for each step. `auto` chooses one that converges."""
    shuffle: bool = True
    """Reshuffle the rows every epoch."""
    row_order: RowIndices | None = None
    """The row indices to consume, batch after batch. It sets the length of the run."""
    batches: Batches | None = None
    """The row indices of each step. It sets the length of the run."""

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
    """The rows in each step, or all if there are fewer. By default all rows, or about 64 for `minibatch`."""


class Batch(Transformed):
    """Gradient descent on all rows."""

    title = "Batch descent"
    algorithm = algorithms.DESCENT
    method: Literal["batch"] = "batch"
    learning_rate: AnyRate = "auto"
    """A number is taken literally, a list has one for each step, and `auto` chooses one. `exact` and `backtracking`
    search for one in each step."""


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
    """The share of the velocity that each step keeps. By default 0.5, or the best with an automatic rate."""
    momentum_convention: Literal["classical", "torch"] | None = None
    """`torch` keeps the rate outside the velocity. By default it is inside, which differs once the rate changes."""
    momentum_by_step: Annotated[list[Fraction], _BY_STEP] | None = None
    """In the place of `momentum`, one for each step, as `OneCycleLR` sets it. It sets the length of the run."""


class Momentum(WithMomentum):
    """Gradient descent with a velocity: Polyak's heavy ball."""

    algorithm = algorithms.HEAVY_BALL
    method: Literal["momentum"]
    dampening: Fraction | None = None
    """The share of each gradient after the first that is kept out of the velocity. Needs torch's convention."""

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
    """Keeps the divisor above zero."""


class Rmsprop(Batched):
    """Divides each gradient by the root of a running mean of its squares."""

    title = "RMSProp"
    algorithm = algorithms.RMSPROP
    method: Literal["rmsprop"]
    rho: Fraction = 0.99
    """The share of the mean square that each step keeps. torch calls it `alpha`."""
    epsilon: Positive = 1e-8
    """Keeps the divisor above zero."""


class Adadelta(Batched):
    """RMSProp, with each step also scaled by the size of the recent steps."""

    title = "AdaDelta"
    algorithm = algorithms.ADADELTA
    method: Literal["adadelta"]
    rho: Fraction = 0.9
    """The share of both mean squares that each step keeps."""
    epsilon: Positive = 1e-6
    """Added under both roots, so it also sets the size of the first steps."""


class WithMoments(Batched):
    beta1: Fraction = 0.9
    """The share of the mean gradient that each step keeps."""
    beta2: Fraction = 0.999
    """The same for the measure of the gradient's size."""
    epsilon: Positive = 1e-8
    """Keeps the divisor above zero."""
    decoupled_weight_decay: bool | None = None
    """Shrink the parameters by rate · `weight_decay`, and add nothing to the gradient. By default only for `adamw`."""
    momentum_by_step: Annotated[list[Fraction], _BY_STEP] | None = None
    """In the place of `beta1`, one for each step, as `OneCycleLR` sets it. It sets the length of the run."""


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
    """Moves every parameter by the rate, in the direction of a mean gradient. Its weight decay is decoupled."""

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
    """Steps to the least of the parabola that the gradient and the Hessian describe."""

    algorithm = algorithms.NEWTON
    method: Literal["newton"]


class ConjugateGradient(Iterative):
    """Each direction spoils none of the earlier ones, so least squares takes one step for each parameter."""

    title = "Conjugate gradient"
    algorithm = algorithms.CONJUGATE_GRADIENT
    method: Literal["conjugate_gradient"]


class Lbfgs(Iterative):
    """Newton's method with a Hessian that is inferred from the last few steps."""

    title = "L-BFGS"
    algorithm = algorithms.LBFGS
    method: Literal["lbfgs"]
    memory: Annotated[Count, Field(le=100)] = 10
    """How many steps it remembers."""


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
    learning_rate: ListedRate = "auto"
    """A number is taken literally, and a list has one for each step. `auto` is one over the greatest curvature."""


class Saga(Ordered):
    """SGD that remembers each row's last gradient, and so has no noise floor at a constant rate."""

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
"""In a reply, with no choice left open. The same models hold it, and the OpenAPI document narrows their schemas."""
