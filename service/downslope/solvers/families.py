"""The register of update rules, each with the size of its state and its `theory`."""

from math import sqrt

from downslope.solvers import rules
from downslope.solvers.steppers import Family
from downslope.solvers.theory import Adaptive, Linear


def _balanced_rate(least: float, greatest: float, momentum: float) -> float:
    """The rate at which the flattest and the steepest direction shrink equally fast."""
    return 2 * (1 + momentum) / (least + greatest)


DESCENT = Family(rules.descent, 0, Linear(lambda momentum: 2.0, _balanced_rate))
HEAVY_BALL = Family(
    rules.heavy_ball,
    1,
    Linear(
        reach=lambda momentum: 2 * (1 + momentum),
        rate=_balanced_rate,
        momentum=lambda condition: ((sqrt(condition) - 1) / (sqrt(condition) + 1)) ** 2,
        quick=1e6,
    ),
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
)
ADAGRAD = Family(rules.adagrad, 1, Adaptive(lambda distance, greatest: distance / 2, None, 1000.0))
RMSPROP = Family(rules.rmsprop, 1, Adaptive(lambda distance, greatest: distance / 20, 60.0))
ADADELTA = Family(rules.adadelta, 2, Adaptive(lambda distance, greatest: 1 / greatest, None, 500.0))
ADAM = Family(rules.adam, 2, Adaptive(lambda distance, greatest: distance / 10, 300.0))
AMSGRAD = Family(rules.amsgrad, 3, Adaptive(lambda distance, greatest: distance / 10, None))
ADAMAX = Family(rules.adamax, 2, Adaptive(lambda distance, greatest: distance / 5, 300.0))
NADAM = Family(rules.nadam, 3, Adaptive(lambda distance, greatest: distance / 10, 300.0))
