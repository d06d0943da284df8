"""Write this version's data directory for later versions to open.

Run with `python -m tests.jobs.stored_fixture NAME`.

Add an archive whenever a stored format changes, and never replace one.
"""

import json
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from downslope.api.app import create_app
from downslope.settings import Settings
from tests.jobs.calls import ended, submit, upload
from tests.servers import in_thread

ARCHIVES = Path(__file__).parent / "stored"
KEY = "not-a-secret"
AUTHORIZED = {"Authorization": f"Bearer {KEY}"}
NEW_ROWS = {"records": [{"area": 70, "district": "south"}]}


def fill(data):
    """Returns what the service answered."""
    with in_thread(create_app(Settings(data_dir=data, api_keys=KEY))) as client:
        client.headers.update(AUTHORIZED)
        table = client.get(f"/v1/datasets/{upload(client)}").json()
        request = {"dataset": {"id": table["id"], "target": "price"}, "history": {"max_points": 5}}
        finished = ended(client, location := submit(client, request))
        predictions = client.post(f"{location}/predict", json=NEW_ROWS).json()
    with in_thread(
        create_app(Settings(data_dir=data, api_keys=KEY, embedded_worker=False))
    ) as client:
        waiting = submit(client, request, **AUTHORIZED, **{"Idempotency-Key": "waiting"})
    return {
        "table": table,
        "request": request,
        "finished": finished,
        "predictions": predictions,
        "waiting": waiting,
    }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "answers.json").write_text(json.dumps(fill(folder / "data"), indent=1))
        with closing(sqlite3.connect(folder / "data/queue/jobs.sqlite")) as database:
            database.execute("VACUUM")
        with tarfile.open(ARCHIVES / f"{sys.argv[1]}.tar.gz", "x:gz") as archive:
            archive.add(folder, ".", filter=anonymous)
