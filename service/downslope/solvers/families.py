"""The register of methods, each with the size of its state and its `theory`."""

from math import inf, sqrt

from downslope.solvers import directions, proximal, rules
from downslope.solvers.searching import (
    DirectionStepper,
    GradientSearch,
    NewtonStepper,
    SweepStepper,
)
from downslope.solvers.steppers import Family
from downslope.solvers.theory import Adaptive, Guaranteed, Linear, Searching


def _balanced_rate(least: float, greatest: float, momentum: float) -> float:
    """The rate at which the flattest and the steepest direction shrink equally fast."""
    return 2 * (1 + momentum) / (least + greatest)


STEEPEST = Family(directions.steepest, 0, Searching(2e3, takes_l1=True, reach=inf), GradientSearch)
DESCENT = Family(
    rules.descent,
    0,
    Linear(lambda momentum: 2.0, _balanced_rate, takes_l1=True),
    searching=STEEPEST,
)
HEAVY_BALL = Family(
    rules.heavy_ball,
    1,
    Linear(
        reach=lambda momentum: 2 * (1 + momentum),
        rate=_balanced_rate,
        momentum=lambda condition: ((sqrt(condition) - 1) / (sqrt(condition) + 1)) ** 2,
        quick=1e6,
    ),
    state_names=("velocity",),
)
NESTEROV = Family(
    rules.nesterov,
    1,
    Linear(
        reach=lambda momentum: 2 * (1 + momentum) / (1 + 2 * momentum),
        rate=lambda least, greatest, momentum: 4 / (3 * greatest + least),
        momentum=lambda condition: (sqrt(3 * condition + 1) - 2) / (sqrt(3 * condition + 1) + 2),
        quick=1e6,
    ),
    state_names=("velocity",),
)
ADAGRAD = Family(
    rules.adagrad,
    1,
    Adaptive(lambda distance, greatest: distance / 2, None, 1000.0),
    state_names=("v",),
)
RMSPROP = Family(
    rules.rmsprop, 1, Adaptive(lambda distance, greatest: distance / 20, 60.0), state_names=("v",)
)
ADADELTA = Family(
    rules.adadelta,
    2,
    Adaptive(lambda distance, greatest: 1 / greatest, None, 500.0),
    state_names=("v", "d"),
)
ADAM = Family(
    rules.adam, 2, Adaptive(lambda distance, greatest: distance / 10, 300.0), state_names=("m", "v")
)
AMSGRAD = Family(
    rules.amsgrad,
    3,
    Adaptive(lambda distance, greatest: distance / 10, None),
    state_names=("m", "v", "v_max"),
)
ADAMAX = Family(
    rules.adamax,
    2,
    Adaptive(lambda distance, greatest: distance / 5, 300.0),
    state_names=("m", "p"),
)
NADAM = Family(
    rules.nadam,
    3,
    Adaptive(lambda distance, greatest: distance / 10, 300.0),
    state_names=("m", "v"),
)
RADAM = Family(
    rules.radam,
    2,
    Adaptive(lambda distance, greatest: min(distance, 1 / greatest), 1000.0),
    state_names=("m", "v"),
)
LION = Family(
    rules.lion,
    1,
    Adaptive(lambda distance, greatest: distance / 20, 100.0, retraces=True),
    state_names=("m",),
)
NEWTON = Family(directions.newton, 0, Searching(1e6, takes_l1=True), NewtonStepper)
CONJUGATE_GRADIENT = Family(
    directions.conjugate_gradient, 2, Searching(1e4, "exact", reach=inf), DirectionStepper
)
LBFGS = Family(directions.lbfgs, 4, Searching(1e4), DirectionStepper)
COORDINATE_DESCENT = Family(
    directions.coordinate_descent,
    0,
    Searching(100, takes_l1=True, exact_on_squares=True),
    SweepStepper,
)
FISTA = Family(proximal.fista, 2, Guaranteed(1.0, 2e3), proximal.FistaStepper)
SAGA = Family(proximal.saga, 1, Guaranteed(1 / 3, 10.0), proximal.SagaStepper)
