"""The two panels of a check's picture: the parameters over the steps, and each step's error."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from downslope.arrays import Indices
from downslope.checking.judging import Judgement
from downslope.optimize.history import History
from downslope.plots.lettering import plain, power_of_ten
from downslope.plots.style import EXACT, INK, MUTED, OKABE_ITO, add_legend, entry

SHOWN_PARAMETERS = 6
SHOWN_STEPS = 2000
LARGEST = 1e150
"""Numbers are clipped to this size, because an axis cannot span the whole range of a float."""
USERS_LOOP: dict[str, Any] = {"linewidth": 3.5, "alpha": 0.4}
MISMATCH: dict[str, Any] = {"color": MUTED, "linestyle": ":", "linewidth": 1.5}


def lay_out_check(figure: Figure, judgement: Judgement, reference: History) -> None:
    """Draw a check. `reference` is the stated optimizer's own run from the same start."""
    panels = figure.subplots(1, 2, width_ratios=(3, 2))
    steps = np.unique(np.linspace(0, len(judgement.errors), SHOWN_STEPS, dtype=np.int64))
    legend = _draw_parameters(panels[0], judgement, steps, reference)
    _draw_errors(panels[1], judgement, steps)
    legend += entry("your loop", color=INK, **USERS_LOOP) + entry("the stated optimizer", **EXACT)

    mismatch = judgement.first_mismatch
    for axes in panels:
        axes.set_xlabel("step")
        axes.locator_params(axis="x", integer=True)
        if mismatch:
            axes.axvline(mismatch, **MISMATCH)
    if mismatch:
        legend += entry(f"first mismatch, step {mismatch:,}", **MISMATCH)
    add_legend(figure, legend)


def _draw_parameters(
    axes: Axes, judgement: Judgement, steps: Indices, reference: History
) -> list[Any]:
    """Draw the parameters with the greatest errors, and return their entries in the legend."""
    greatest_errors = np.abs(judgement.errors).max(axis=0)
    places = sorted(np.argsort(-greatest_errors)[:SHOWN_PARAMETERS])
    positions = judgement.loop.trajectory[steps].clip(-LARGEST, LARGEST)
    legend = []
    for place, colour in zip(places, OKABE_ITO, strict=False):
        axes.plot(steps, positions[:, place], color=colour, **USERS_LOOP)
        style: dict[str, Any] = EXACT | {"color": colour}
        axes.plot(reference.step, reference.parameters[:, place], **style)
        legend += entry(plain(judgement.names[place]), color=colour)
    title = "Parameters"
    if len(judgement.names) > SHOWN_PARAMETERS:
        title += f": the {SHOWN_PARAMETERS} with the greatest errors"
    axes.set_title(title)
    return legend


def _draw_errors(axes: Axes, judgement: Judgement, steps: Indices) -> None:
    """Draw the greatest error since the last shown step, in tolerances and on a log scale."""
    ratios = np.nan_to_num(np.abs(judgement.errors).clip(max=LARGEST) / judgement.tolerances)
    exponents = np.log10(ratios.max(axis=1).clip(1e-4, LARGEST))
    axes.plot(steps[1:], np.maximum.reduceat(exponents, steps[:-1]), ".", color=INK, markersize=4)
    axes.axhspan(-4.3, 0, color=OKABE_ITO[2], alpha=0.12, linewidth=0)
    axes.set(title="Each step's error, in tolerances", ylim=(-4.3, max(1, exponents.max() + 0.5)))
    axes.locator_params(axis="y", integer=True)
    axes.yaxis.set_major_formatter(lambda exponent, _: power_of_ten(exponent))
