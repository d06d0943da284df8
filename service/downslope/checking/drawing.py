"""A caller's trajectory over the one that its optimizer gives, and the error of each of its steps."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from downslope.checking.verdict import Judged
from downslope.optimize.history import History
from downslope.plots.lettering import plain, power_of_ten
from downslope.plots.style import EXACT, INK, MUTED, OKABE_ITO, add_legend, entry

SHOWN_PARAMETERS, SHOWN_STEPS = 6, 2000
LARGEST = 1e150
"""An axis cannot span all of a float's range."""
MISMATCH: dict[str, Any] = {"color": MUTED, "linestyle": ":", "linewidth": 1.5}


def lay_out_check(figure: Figure, judged: Judged, reference: History) -> None:
    paths, errors = figure.subplots(1, 2, width_ratios=(3, 2))
    sizes, first = np.abs(judged.errors).clip(max=LARGEST), judged.first_mismatch
    steps, key = np.unique(np.linspace(0, len(sizes), SHOWN_STEPS, dtype=np.int64)), []
    for place, colour in zip(
        sorted(np.argsort(-sizes.max(axis=0))[:SHOWN_PARAMETERS]), OKABE_ITO, strict=False
    ):
        paths.plot(
            steps,
            judged.loop.states[steps, place].clip(-LARGEST, LARGEST),
            color=colour,
            lw=3.5,
            alpha=0.4,
        )
        paths.plot(reference.step, reference.parameters[:, place], **EXACT | {"color": colour})
        key += entry(plain(judged.names[place]), color=colour)
    some = (
        f": the {SHOWN_PARAMETERS} with the greatest errors"
        if len(judged.names) > SHOWN_PARAMETERS
        else ""
    )
    paths.set(title=f"Parameters{some}", xlabel="step")

    shares = np.log10(np.nan_to_num(sizes / judged.tolerances).max(axis=1).clip(1e-4, LARGEST))
    errors.plot(steps[1:], np.maximum.reduceat(shares, steps[:-1]), ".", color=INK, markersize=4)
    errors.axhspan(-4.3, 0, color=OKABE_ITO[2], alpha=0.12, linewidth=0)
    errors.set(
        title="Each step's error, in tolerances",
        xlabel="step",
        ylim=(-4.3, max(1, shares.max() + 0.5)),
    )
    errors.locator_params(axis="y", integer=True)
    errors.yaxis.set_major_formatter(lambda exponent, _: power_of_ten(exponent))
    key += entry("your loop", color=INK, lw=3.5, alpha=0.4) + entry("the stated optimizer", **EXACT)
    for axes in (paths, errors):
        axes.locator_params(axis="x", integer=True)
        if first:
            axes.axvline(first, **MISMATCH)
    add_legend(
        figure, key + (entry(f"first mismatch, step {first:,}", **MISMATCH) if first else [])
    )
