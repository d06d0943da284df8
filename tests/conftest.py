import json
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from downslope.api.app import create_app
from downslope.api.workspace import Workspace
from downslope.compiled import engine
from downslope.fitting.fit import solve
from downslope.schemas.decoding import decode
from downslope.schemas.encoding import encode
from downslope.schemas.requests import FitOrCompareRequest
from downslope.settings import Settings
from tests.servers import in_thread

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path):
    """Helper modules hold no doctests, and some import optional packages such as torch."""
    if collection_path.suffix == ".py" and not collection_path.name.startswith("test_"):
        return True
    return None


def pytest_addoption(parser):
    parser.addoption(
        "--compile-all",
        action="store_true",
        help="give the compiled engine small runs too; needs Numba",
    )


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # The workers fill the cores, and BLAS would spin for them.
        threadpool_limits(1)
    if config.getoption("--compile-all"):
        assert engine.installed(), 'pip install ".[fast]" first'
        engine.MANY_VISITS = 0


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """A client of one live service with the default settings."""
    with in_thread(create_app(Settings(data_dir=tmp_path_factory.mktemp("data")))) as connected:
        yield connected


@pytest.fixture
def serve(tmp_path):
    """Starts a service with the settings given, and returns its client."""
    with ExitStack() as stack:
        yield lambda **given: stack.enter_context(
            in_thread(create_app(Settings(**{"data_dir": tmp_path / "data"} | given)))
        )


@pytest.fixture(scope="session")
def fit(tmp_path_factory):
    """A fit or a comparison from JSON to JSON, with no server. numpy arrays may stand for lists."""
    workspace = Workspace(Settings(data_dir=tmp_path_factory.mktemp("data")))

    def run(**request):
        body = json.dumps(request, default=lambda array: array.tolist()).encode()
        return json.loads(
            encode(solve(decode(body, FitOrCompareRequest).root, workspace.context()))
        )

    return run
