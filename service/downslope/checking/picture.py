"""A check as an image."""

from dataclasses import replace
from functools import partial

from downslope.checking.judging import judge
from downslope.fitting.context import Context
from downslope.optimize.driver import descend
from downslope.optimize.history import Recording
from downslope.plots.pictures import easel
from downslope.plots.scene import modelled_class
from downslope.plots.spec import Spec, make_spec
from downslope.schemas.checks import CheckPlotOptions, CheckRequest
from downslope.schemas.plots import PlotOptions


def check_spec(options: CheckPlotOptions) -> Spec:
    """Return the layout of the `cost` picture, which also has two panels."""
    return make_spec("cost", PlotOptions(**options.model_dump()))


def plot_check(request: CheckRequest, spec: Spec, context: Context) -> bytes:
    """Return the image of a trajectory over the stated optimizer's own run."""
    with judge(request, context) as judgement:
        plan = replace(judgement.loop.plan, max_steps=len(judgement.errors))
        (reference,) = descend([plan], Recording())
    with easel(context):
        from downslope.checking.drawing import lay_out_check
        from downslope.plots.rendering import render_still

        lay_out = partial(lay_out_check, judgement=judgement, reference=reference.history)
        return render_still(
            lay_out, spec, modelled_class(judgement.source.target, judgement.source.classes)
        )
