"""The register of algorithms. Each joins a function to the size of its state and to its theory.

The constants of the adaptive rules are tuned: with them, every rule's defaults converge on the real
data sets of the tests, raw and rescaled.
"""

from math import inf, sqrt

from downslope.optimize import directions, proximal, rules
from downslope.optimize.directions import (
    DirectionStepper,
    NewtonStepper,
    SteepestStepper,
    SweepStepper,
)
from downslope.optimize.steppers import Algorithm
from downslope.optimize.theory import Adaptive, Guaranteed, Linear, Searching


def _balanced_rate(smallest: float, largest: float, momentum: float) -> float:
    """Return the rate at which the flattest and the steepest direction shrink equally fast."""
    return 2 * (1 + momentum) / (smallest + largest)


STEEPEST = Algorithm(
    directions.steepest,
    slots=0,
    theory=Searching(quick_up_to=2e3, takes_l1=True, overshooting_rate=inf),
    stepper=SteepestStepper,
)
DESCENT = Algorithm(
    rules.descent,
    slots=0,
    theory=Linear(lambda momentum: 2.0, _balanced_rate, takes_l1=True),
    with_search=STEEPEST,
)
HEAVY_BALL = Algorithm(
    rules.heavy_ball,
    slots=1,
    theory=Linear(
        stability_bound=lambda momentum: 2 * (1 + momentum),
        full_batch_rate=_balanced_rate,
        full_batch_momentum=lambda kappa: ((sqrt(kappa) - 1) / (sqrt(kappa) + 1)) ** 2,
        quick_up_to=1e6,
    ),
    state_names=("velocity",),
)
NESTEROV = Algorithm(
    rules.nesterov,
    slots=1,
    theory=Linear(
        stability_bound=lambda momentum: 2 * (1 + momentum) / (1 + 2 * momentum),
        full_batch_rate=lambda smallest, largest, momentum: 4 / (3 * largest + smallest),
        full_batch_momentum=lambda kappa: (sqrt(3 * kappa + 1) - 2) / (sqrt(3 * kappa + 1) + 2),
        quick_up_to=1e6,
    ),
    state_names=("velocity",),
)

ADAGRAD = Algorithm(
    rules.adagrad,
    slots=1,
    theory=Adaptive(lambda distance, _: distance / 2, decay_steps=None, noisy_decay_steps=1000.0),
    state_names=("v",),
)
RMSPROP = Algorithm(
    rules.rmsprop,
    slots=1,
    theory=Adaptive(lambda distance, _: distance / 20, decay_steps=60.0),
    state_names=("v",),
)
ADADELTA = Algorithm(
    rules.adadelta,
    slots=2,
    theory=Adaptive(lambda _, largest: 1 / largest, decay_steps=None, noisy_decay_steps=500.0),
    state_names=("v", "d"),
)
ADAM = Algorithm(
    rules.adam,
    slots=2,
    theory=Adaptive(lambda distance, _: distance / 10, decay_steps=300.0),
    state_names=("m", "v"),
)
AMSGRAD = Algorithm(
    rules.amsgrad,
    slots=3,
    theory=Adaptive(lambda distance, _: distance / 10, decay_steps=None),
    state_names=("m", "v", "v_max"),
)
ADAMAX = Algorithm(
    rules.adamax,
    slots=2,
    theory=Adaptive(lambda distance, _: distance / 5, decay_steps=300.0),
    state_names=("m", "p"),
)
NADAM = Algorithm(
    rules.nadam,
    slots=3,
    theory=Adaptive(lambda distance, _: distance / 10, decay_steps=300.0),
    state_names=("m", "v"),
)
RADAM = Algorithm(
    rules.radam,
    slots=2,
    theory=Adaptive(lambda distance, largest: min(distance, 1 / largest), decay_steps=1000.0),
    state_names=("m", "v"),
)
LION = Algorithm(
    rules.lion,
    slots=1,
    theory=Adaptive(lambda distance, _: distance / 20, decay_steps=100.0, retraces=True),
    state_names=("m",),
)

NEWTON = Algorithm(
    directions.newton,
    slots=0,
    theory=Searching(quick_up_to=1e6, takes_l1=True),
    stepper=NewtonStepper,
)
CONJUGATE_GRADIENT = Algorithm(
    directions.conjugate_gradient,
    slots=2,
    theory=Searching(quick_up_to=1e4, search="exact", overshooting_rate=inf),
    stepper=DirectionStepper,
)
LBFGS = Algorithm(
    directions.lbfgs,
    slots=4,
    theory=Searching(quick_up_to=1e4),
    stepper=DirectionStepper,
)
COORDINATE_DESCENT = Algorithm(
    directions.coordinate_descent,
    slots=0,
    theory=Searching(quick_up_to=100, takes_l1=True, exact_on_squares=True),
    stepper=SweepStepper,
)
FISTA = Algorithm(
    proximal.fista,
    slots=2,
    theory=Guaranteed(share=1.0, quick_up_to=2e3),
    stepper=proximal.FistaStepper,
)
SAGA = Algorithm(
    proximal.saga,
    slots=1,
    theory=Guaranteed(share=1 / 3, quick_up_to=10.0),
    stepper=proximal.SagaStepper,
)
