"""Behind a real nginx, under a sub-path."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from downslope.api.app import create_app
from downslope.settings import Settings
from tests.servers import connect, free_port, in_thread, wait_until

CSV = b"x,y\n1,3\n2,5\n"
DOCS = Path(__file__).parents[2] / "docs" / "deployment.md"
CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; {location} }}
}}
"""


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    """A client of an nginx that is set up as the docs say."""
    if not (nginx := shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with in_thread(create_app(Settings(data_dir=folder / "data"))) as direct:
        location = re.search(r"```nginx\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]
        location = location.replace(":8000", f":{direct.base_url.port}")
        (folder / "nginx.conf").write_text(CONFIG.format(port=port, location=location))
        with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
            try:
                wait_until(listening)
                with connect(port) as client:
                    yield client
            finally:
                process.terminate()


@pytest.mark.parametrize("page", ["/downslope", "/downslope/docs"])
def test_a_page_finds_all_that_it_links_to(proxied, page):
    response = proxied.get(page, follow_redirects=True)
    links = re.findall(r"""(?:src=|<link [^>]*href=|url: )["']([^"']+)""", response.text)
    assert len(links) > 2
    for link in links:
        assert proxied.get(response.url.join(link)).status_code == 200, link


def test_the_docs_call_the_service_where_it_is(proxied):
    assert proxied.get("/downslope/openapi.json").json()["servers"][0] == {"url": "/downslope"}


def test_locations_can_be_followed(proxied):
    table = proxied.post("/downslope/v1/datasets", content=CSV + b"3,7\n" * 500_000)
    assert proxied.get(table.headers["location"]).json() == table.json()
    job = proxied.post(
        "/downslope/v1/jobs", json={"dataset": {"id": table.json()["id"], "target": "y"}}
    )
    assert "event: succeeded" in proxied.get(job.headers["location"] + "/events").text
    moved = proxied.post("/downslope/v1/fit/", json={})
    assert moved.headers["location"] == str(proxied.base_url.join("/downslope/v1/fit"))
    assert proxied.get("/downslope/v1/fit").headers["allow"] == "POST"


@pytest.mark.parametrize(("host", "status"), [("192.0.2.7:8080", 201), ("other.example", 403)])
def test_the_guard_sees_the_host_that_the_browser_asked_for(proxied, host, status):
    headers = {"host": host, "origin": f"http://{host}"}
    assert (
        proxied.post("/downslope/v1/datasets", content=CSV, headers=headers).status_code == status
    )


def test_the_setting_serves_proxies_that_keep_the_path_and_those_that_strip_it(serve):
    client = serve(root_path="/ml/lab/")
    for prefix in ("", "/ml/lab"):
        assert (
            client.post(f"{prefix}/v1/datasets", content=CSV)
            .headers["location"]
            .startswith("/ml/lab/v1/datasets/")
        )
        for path in ("/", "/main.js", "/plotly.min.js", "/static-offline-docs/swagger-ui.css"):
            assert client.get(prefix + path).status_code == 200


@pytest.mark.parametrize("prefix", ["//other.example", "/a'><b>", "https://other.example"])
def test_a_prefix_that_is_no_plain_path_is_ignored(client, prefix):
    assert (
        client.get("/docs", headers={"x-forwarded-prefix": prefix}).text == client.get("/docs").text
    )
