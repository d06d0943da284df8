import os
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.jobs import postgres as server
from tests.jobs.calls import SLOW
from tests.jobs.fleet import Fleet


@pytest.fixture(scope="session")
def postgres():
    if server.binaries() is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("PostgreSQL's initdb is not installed (on Debian: apt-get install postgresql)")
    with server.cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def fleet(request):
    database = {"database_url": request.getfixturevalue("postgres").new_url()} if request.param == "postgres" else {}
    # A short path, since the fork server's socket goes into it.
    with tempfile.TemporaryDirectory() as folder, closing(Fleet(Path(folder), job_concurrency=2, **database)) as fleet:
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
def slow_result(fit):
    return fit(**SLOW)
