import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ENDINGS = {
    "textbook.json": ["max_steps"],
    "rate_too_high.json": ["diverged"],
    "timestamps.json": ["relative_cost_gap"],
    "compare_ravine.json": ["relative_cost_gap"] * 3,
}
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.json")), ids=lambda path: path.name)
def test_request_files_do_what_their_names_say(client, path):
    request = json.loads(path.read_bytes())
    reply = (
        client.post("/v1/compare" if "optimizers" in request else "/v1/fit", json=request)
        .raise_for_status()
        .json()
    )
    assert [run["stop_reason"] for run in reply.get("runs", [reply])] == ENDINGS[path.name]


def test_the_httpx_script_agrees_with_the_service(client):
    command = [sys.executable, ROOT / "examples/check_my_optimizer.py", str(client.base_url)]
    assert (
        subprocess.run(command, capture_output=True, text=True, check=True).stdout
        == "All 200 steps agree.\n"
    )


def assert_shows(shown, reply):
    if isinstance(shown, dict):
        for key, value in shown.items():
            assert_shows(value, reply[key])
    elif isinstance(shown, list):
        for value, part in zip(shown, reply, strict=True):
            assert_shows(value, part)
    else:
        assert shown == (pytest.approx(reply, rel=1e-9) if isinstance(shown, float) else reply)


def test_the_readme_shows_the_real_reply(client):
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    request, shown = (
        re.search(r"--json '(.*?)'", text, re.S)[1],
        re.search(r"```json\n(.*?)```", text, re.S)[1],
    )
    assert_shows(json.loads(shown), client.post("/v1/fit", json=json.loads(request)).json())


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_between_pages_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
