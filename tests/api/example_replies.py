"""Records the OpenAPI document's example replies, by sending each endpoint its first example."""

import json
import math
import re
import tempfile
from pathlib import Path

from downslope.api.app import create_app
from downslope.api.openapi import EXAMPLE_REPLIES
from downslope.errors import DownslopeError
from downslope.schemas.encoding import encode
from downslope.schemas.problems import Problem
from downslope.settings import Settings
from tests.jobs.calls import events
from tests.servers import in_thread

DIGITS = 6
VARYING = {"id", "created_at", "finished_at", "title"}  # Python 3.13 renamed some statuses.


def record(folder):
    """Each reply under its operation and status, with numbers rounded for reading."""
    # Most errors are hard to bring about, so each is shown with the words that describe its class.
    replies = {
        str(kind.status): json.loads(encode(Problem.of(kind(kind.__doc__))))
        for kind in DownslopeError.__subclasses__()
    }
    settings = {"data_dir": folder, "api_keys": "key"}
    app = create_app(Settings(**settings, embedded_worker=False))
    routes = {
        operation["operationId"]: (method, path, operation)
        for path, operations in app.openapi()["paths"].items()
        for method, operation in operations.items()
    }

    def send(name, id=None, **headers):
        method, path, operation = routes[name]
        media, body = first_example(operation)
        headers |= {"Authorization": "Bearer key"} | ({"Content-Type": media} if media else {})
        response = client.request(
            method, path.format(id=id), content=body, headers=headers
        ).raise_for_status()
        replies[f"{name}.{response.status_code}"] = reply = read(response)
        return reply

    with in_thread(
        app
    ) as client:  # Without a worker a job stays queued, however slow this program is.
        for name in (
            "fit",
            "compare",
            "check",
            "analyze",
            "select",
            "fit_model",
            "synthetic",
            "landscape",
        ):
            send(name)
        for name in ("healthz", "readyz", "metrics"):
            send(name)
        send("get_dataset", send("upload_dataset")["id"])
        send("list_datasets")
        send("cancel_job", send("submit_job")["id"])
    with in_thread(create_app(Settings(**settings))) as client:
        client.headers["Authorization"] = "Bearer key"
        job = send("submit_job", Prefer="wait=60")["id"]
        for name in ("get_job", "watch_job", "predict_with_job", "get_job_model", "list_jobs"):
            send(name, job)
        replies["422"] = client.post(
            "/v1/fit", json={"dataset": {"x": [1], "y": [2]}, "optimizer": {"lr": 0.1}}
        ).json()
    return json.loads(
        json.dumps(replies), parse_float=lambda text: float(f"{float(text):.{DIGITS}g}")
    )


def first_example(operation):
    for media, content in operation.get("requestBody", {}).get("content", {}).items():
        for example in content.get("examples", {}).values():
            return media, example["value"] if isinstance(example["value"], str) else json.dumps(
                example["value"]
            )
    return None, None


def read(response):
    media = response.headers["content-type"]
    if media.startswith("text/event-stream"):
        *_, (id, event, data) = events(response)
        return {"id": str(id), "event": event, "data": data}
    if media.startswith("text/plain"):  # The other metrics count what the whole process has done.
        return "".join(re.findall(r".*downslope_queue_depth.*\n", response.text))
    return response.json()


def differences(old, new, path=""):
    """Find where two replies differ by more than ids, times and another machine's rounding."""
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        return [
            place
            for key in old.keys() - VARYING
            for place in differences(old[key], new[key], f"{path}/{key}")
        ]
    if isinstance(old, float) and isinstance(new, float):
        return [] if math.isclose(old, new, rel_tol=1e-3, abs_tol=1e-9) else [path]
    return [] if old == new else [path]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        kept, fresh = json.loads(EXAMPLE_REPLIES.read_bytes()), record(Path(scratch))
    if differences(kept, fresh):  # Or each run would change the ids.
        lines = ",\n".join(
            f"{json.dumps(name)}: {json.dumps(reply)}" for name, reply in sorted(fresh.items())
        )
        EXAMPLE_REPLIES.write_text(f"{{\n{lines}\n}}\n")
