"""Requests generated from the OpenAPI document, valid and not, whose replies must keep to it.

For a longer run, use `FUZZ_ARGS="--max-examples 100 --seed 2" pytest -s` on this file.
"""

import os
import subprocess
import sys

LIMITS = {"max_cells": 20_000, "max_columns": 30, "max_response_numbers": 20_000, "max_runs": 4}
TIMES = {"time_limit": 0.1, "job_time_limit": 0.1}
SHORT = "--max-examples 5 --seed 1 --phases examples,fuzzing"
#: The document describes an event as a client sees it, with its data parsed.
HOOKS = """
import json, re, schemathesis

@schemathesis.deserializer("text/event-stream")
def parsed(context, response):
    blocks = response.text.split("\\n\\n")
    events = [dict(re.findall(r"(?m)^(\\w+): (.*)", block)) for block in blocks]
    return [event | {"data": json.loads(event["data"])} for event in events if "data" in event]
"""


def test_generated_requests_get_documented_replies(serve, tmp_path):
    client = serve(api_keys="key", **LIMITS, **TIMES)
    command = [
        *(
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            str(client.base_url.join("/openapi.json")),
        ),
        *("--header", "Authorization: Bearer key", "--no-shrink", "--suppress-health-check", "all"),
        # A schema cannot say that x and y must be equally long, so it allows wrong requests.
        *("--exclude-checks", "positive_data_acceptance"),
        *os.environ.get("FUZZ_ARGS", SHORT).split(),
    ]
    variables = {"no_proxy": "127.0.0.1", "SCHEMATHESIS_HOOKS": "hooks"}
    (tmp_path / "hooks.py").write_text(HOOKS)
    assert subprocess.run(command, cwd=tmp_path, env=os.environ | variables).returncode == 0
