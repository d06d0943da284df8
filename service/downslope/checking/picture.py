"""A check as an image."""

from dataclasses import replace
from functools import partial

from downslope.checking.verdict import judged
from downslope.fitting.context import Context
from downslope.optimize.driver import descend
from downslope.optimize.history import Recording
from downslope.plots.pictures import easel
from downslope.plots.scene import modelled_class
from downslope.plots.spec import Spec, make_spec
from downslope.schemas.checks import CheckPlotOptions, CheckRequest
from downslope.schemas.plots import PlotOptions


def check_spec(options: CheckPlotOptions) -> Spec:
    """Its page is that of `cost`, which also has two panels."""
    return make_spec("cost", PlotOptions(**options.model_dump()))


def plot_check(request: CheckRequest, spec: Spec, context: Context) -> bytes:
    with judged(request, context) as found:
        (reference,) = descend([replace(found.loop.plan, max_steps=len(found.errors))], Recording())
    with easel(context):
        from downslope.checking.drawing import lay_out_check
        from downslope.plots.rendering import render_still

        lay_out = partial(lay_out_check, judged=found, reference=reference.history)
        return render_still(
            lay_out, spec, modelled_class(found.source.target, found.source.classes)
        )
