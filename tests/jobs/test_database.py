import logging
from contextlib import closing

import pytest

from downslope.api.jobs.service import JobService
from downslope.api.workspace import Workspace
from downslope.errors import UnavailableError
from downslope.settings import Settings


def queue(folder, url):
    return closing(JobService(Workspace(Settings(data_dir=folder, database_url=url))).queue)


def test_the_password_may_come_from_the_environment_as_in_the_compose_file(
    postgres, tmp_path, monkeypatch
):
    with queue(tmp_path, "postgresql://downslope@" + postgres.new_url().partition("@")[2]) as jobs:
        with pytest.raises(UnavailableError):
            jobs.check()
        monkeypatch.setenv("PGPASSWORD", postgres.password)
        assert jobs.depth() == {"queued": 0, "running": 0}


def test_a_refused_login_is_logged_with_its_cause_and_without_its_password(
    postgres, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("dbos"), "propagate", True)
    url = f"postgresql://downslope:hunter%2F2@127.0.0.1:{postgres.port}/postgres"
    with queue(tmp_path, url) as jobs, pytest.raises(UnavailableError):
        jobs.check()
    logging.getLogger("dbos").error(
        "Workflow %s at %s\n[parameters: 'north']", "12345678" + "f" * 24, url
    )
    for _ in range(3):
        logging.getLogger("dbos").warning("still down")
    assert caplog.text.count("still down") == 1
    assert "password authentication failed" in caplog.text
    assert "Workflow 12345678… at postgresql://downslope:***@" in caplog.text
    assert not [secret for secret in ("hunter", "north", "ffff") if secret in caplog.text]
