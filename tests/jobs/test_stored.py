"""Data directories that were written before: by earlier versions, and by a backup."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing

import pytest

from tests.jobs.calls import QUICK, ended, submit
from tests.jobs.stored_fixture import ARCHIVES, AUTHORIZED, KEY, NEW_ROWS


@pytest.mark.parametrize("version", ["0.1.0", "format-2"])
def test_a_directory_of_this_version_still_opens(serve, tmp_path, version):
    with tarfile.open(ARCHIVES / f"{version}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    then = json.loads((tmp_path / "answers.json").read_text())
    client = serve(api_keys=KEY)
    client.headers.update(AUTHORIZED)

    assert client.get(f"/v1/datasets/{then['table']['id']}").json().items() >= then["table"].items()
    finished = f"/v1/jobs/{then['finished']['id']}"
    assert client.get(finished).json().items() >= then["finished"].items()
    predictions = client.post(f"{finished}/predict", json=NEW_ROWS).json()
    assert predictions["optimizer"] == pytest.approx(then["predictions"]["optimizer"])
    assert client.get(f"{finished}/plots/cost").headers["content-type"] == "image/png"

    assert submit(client, then["request"], **{"Idempotency-Key": "waiting"}) == then["waiting"]
    result = ended(client, then["waiting"])["result"]
    assert result["parameters"] == pytest.approx(then["finished"]["result"]["parameters"])


def test_a_backup_of_a_live_service_restores(idle, serve, tmp_path):
    location = submit(idle(), QUICK)
    with (
        closing(sqlite3.connect(tmp_path / "data/queue/jobs.sqlite")) as live,
        closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as copy,
    ):
        live.backup(copy)
    shutil.copytree(
        tmp_path / "data",
        tmp_path / "backup",
        ignore=shutil.ignore_patterns("jobs.sqlite*", "partial"),
    )
    shutil.move(tmp_path / "jobs.sqlite", tmp_path / "backup/queue")
    assert ended(serve(data_dir=tmp_path / "backup"), location)["result"]["converged"]
