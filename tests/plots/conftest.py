import json
from contextlib import contextmanager

import pytest

from downslope.fitting.runs import check
from downslope.fitting.study import open_study
from downslope.fitting.workspace import Call, Workspace
from downslope.plots.brief import make_brief
from downslope.plots.rendering import page
from downslope.plots.sheets import lay_out_film, lay_out_still
from downslope.plots.staging import Staging
from downslope.schemas.decoding import decode
from downslope.schemas.plots import PlotOptions
from downslope.schemas.requests import FitOrCompareRequest
from downslope.settings import Settings


@pytest.fixture
def call(tmp_path):
    return Call(Workspace(Settings(data_dir=tmp_path)))


@pytest.fixture
def parse():
    return lambda request: decode(json.dumps(request).encode(), FitOrCompareRequest).root


@pytest.fixture
def stage(call, fit, parse):
    """The scene and the brief of a request, by way of its reply as JSON."""

    def scene(request, kind, **options):
        checked, brief = check(parse(request), call), make_brief(kind, PlotOptions(**options))
        with open_study(checked.request, checked.source, call) as study:
            return Staging(checked, brief).scene(study, fit(**request)), brief

    return scene


@pytest.fixture
def laid_out(stage):
    """The figure, and for a GIF its film, so that a test can read what is drawn."""

    @contextmanager
    def figure(request, kind, **options):
        scene, brief = stage(request, kind, **options)
        with page(brief) as sheet:
            yield sheet, (lay_out_film if brief.format == "gif" else lay_out_still)(sheet, scene, brief)

    return figure
