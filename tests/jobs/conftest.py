import os
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from downslope.api.app import create_app
from downslope.settings import Settings
from tests.jobs import postgres as server
from tests.jobs.calls import ANN, KEYS, SLOW
from tests.jobs.fleet import Fleet
from tests.servers import in_thread


@pytest.fixture(scope="session")
def postgres():
    if server.binaries() is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("PostgreSQL's initdb is not installed (on Debian: apt-get install postgresql)")
    with server.cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def fleet(request):
    database = (
        {"database_url": request.getfixturevalue("postgres").new_url()}
        if request.param == "postgres"
        else {}
    )
    # A short path, since the fork server's socket goes into it.
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Fleet(Path(folder), job_concurrency=2, **database)) as fleet,
    ):
        yield fleet
        print(fleet.logs())  # Shown if the test fails.


@pytest.fixture
def front(fleet, serve):
    """A client of the fleet's API, for tests in which only workers come to harm."""
    return serve(**fleet.settings, embedded_worker=False)


@pytest.fixture
def idle(serve):
    """Starts a service whose jobs stay queued."""
    return lambda **settings: serve(embedded_worker=False, **settings)


@pytest.fixture(scope="session")
def shared_idle(tmp_path_factory):
    """A client of one such service with default settings, and its data directory's parent."""
    folder = tmp_path_factory.mktemp("idle")
    with in_thread(create_app(Settings(data_dir=folder / "data", embedded_worker=False))) as client:
        yield client, folder


@pytest.fixture(scope="session")
def slow_result(fit):
    return fit(**SLOW)


@pytest.fixture(scope="session")
def keyed(tmp_path_factory):
    """Ann's client of one service with keys, two job slots and a worker, and its data directory."""
    data = tmp_path_factory.mktemp("data")
    with in_thread(create_app(Settings(data_dir=data, api_keys=KEYS, job_concurrency=2))) as client:
        client.headers.update(ANN)
        yield client, data
