"""Requests and client calls that the tests of jobs share."""

import json

from tests.servers import wait_until

KEYS = "first-secret-key, second-secret-key, third-secret-key"
ANN, BOB, CAT = ({"Authorization": f"Bearer {key}"} for key in KEYS.split(", "))
QUICK = {"dataset": {"x": [1, 2, 3, 4], "y": [3.1, 4.9, 7.2, 8.8]}}
HOUSES = (
    b"area,district,price\n"
    b"52,north,210\n75,south,340\n61,north,255\n90,south,395\n83,north,330\n70,south,322\n"
)


def stepping(steps, seed=0):
    """A run that no numpy engine can shorten, at some tens of thousands of steps a second."""
    return {
        "dataset": {"synthetic": {"rows": 64, "features": 3, "seed": seed}},
        "optimizer": {
            "method": "adam",
            "batch_size": 8,
            "learning_rate": 0.01,
            "max_steps": steps,
            "seed": seed,
        },
        "history": {"max_points": 20},
    }


SLOW = stepping(99_999)  # One step more, and the compiled engine would make it quick.
ENDLESS = stepping(10**11)


def submit(client, request, **headers):
    response = client.post("/v1/jobs", json=request, headers=headers)
    assert response.status_code == 202, response.text
    return response.headers["location"]


def upload(client, **headers):
    response = client.post("/v1/datasets", content=HOUSES, headers=headers)
    assert response.status_code == 201, response.text
    return response.json()["id"]


def under_way(client, location):
    """The job, once it has done some steps."""
    job = wait_until(lambda: (job := client.get(location).json()).get("progress") and job, 120)
    assert job["status"] == "running"
    return job


def ended(client, location):
    def look():
        job = client.get(location, headers={"Prefer": "wait=30"}).json()
        return job.get("finished_at") and job

    return wait_until(look, 180)


def events(response):
    """Each server-sent event as (id, name, data)."""
    fields = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line:
            if "data" in fields:
                yield int(fields.get("id", -1)), fields["event"], json.loads(fields["data"])
            fields = {}


def refusal(response, status):
    assert (response.status_code, response.headers["content-type"]) == (
        status,
        "application/problem+json",
    )
    return response.json()["detail"]
