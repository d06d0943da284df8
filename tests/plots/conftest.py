import json
from contextlib import contextmanager

import pytest

from downslope.fitting.context import Context
from downslope.fitting.regression import prepare
from downslope.fitting.validation import check
from downslope.plots.build_scene import SceneBuilder
from downslope.plots.layouts import lay_out_film, lay_out_still
from downslope.plots.rendering import page
from downslope.plots.spec import make_spec
from downslope.schemas.decoding import decode
from downslope.schemas.plots import PlotOptions
from downslope.schemas.replies import CompareResponse, FitResponse
from downslope.schemas.requests import FitOrCompareRequest
from downslope.settings import Settings


@pytest.fixture
def context(tmp_path):
    return Context(Settings(data_dir=tmp_path))


@pytest.fixture
def parse():
    return lambda request: decode(json.dumps(request).encode(), FitOrCompareRequest).root


@pytest.fixture
def reply(fit):
    """A request's reply, parsed from its JSON as a job's is."""
    return lambda request: (
        CompareResponse if "optimizers" in request else FitResponse
    ).model_validate(fit(**request))


@pytest.fixture
def stage(context, reply, parse):
    """The scene and the spec of a request, by way of its reply as JSON."""

    def scene(request, kind, **options):
        checked, spec = check(parse(request), context), make_spec(kind, PlotOptions(**options))
        with prepare(checked.request, checked.source, context) as regression:
            return SceneBuilder(checked, spec).scene(regression, reply(request)), spec

    return scene


@pytest.fixture
def laid_out(stage):
    """The figure, and for a GIF its film, so that a test can read what is drawn."""

    @contextmanager
    def figure(request, kind, **options):
        scene, spec = stage(request, kind, **options)
        with page(spec) as sheet:
            yield (
                sheet,
                (lay_out_film if spec.format == "gif" else lay_out_still)(sheet, scene, spec),
            )

    return figure
