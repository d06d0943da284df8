import subprocess
import sys

import pytest

from downslope.api.playground import WEB

TYPES = {
    ".js": "text/javascript",
    ".css": "text/css",
    ".html": "text/html",
    ".svg": "image/svg+xml",
}


def test_every_file_is_served_with_its_type_and_the_policy(client):
    paths = {f"/{file.relative_to(WEB).as_posix()}": file.suffix for file in WEB.rglob("*.*")}
    for path, suffix in (paths | {"/": ".html", "/plotly.min.js": ".js"}).items():
        response = client.get(path)
        assert response.status_code == 200, path
        assert response.headers["content-type"].startswith(TYPES[suffix])
        assert response.headers["x-content-type-options"] == "nosniff"
        policy = dict(
            rule.split(" ", 1) for rule in response.headers["content-security-policy"].split("; ")
        )
        assert policy["default-src"] == "'none'"
        assert policy["script-src"] == policy["connect-src"] == policy["img-src"] == "'self'"


@pytest.mark.parametrize("path", ["/main.js", "/plotly.min.js"])
def test_files_are_revalidated_and_not_sent_twice(client, path):
    first = client.head(path)
    assert first.headers["cache-control"] == "no-cache"
    assert client.get(path, headers={"if-none-match": first.headers["etag"]}).status_code == 304


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/fitt", 404),
        ("POST", "/v1/fitt", 404),
        ("POST", "/fit", 404),
        ("GET", "/charts/", 404),
        ("GET", "/widgetbundle.js", 404),
        ("GET", "/%2e%2e/settings.py", 404),
        ("GET", "/v1/fit", 405),
        ("POST", "/", 405),
        ("DELETE", "/plotly.min.js", 405),
    ],
)
def test_the_page_does_not_answer_for_other_paths(client, method, path, status):
    response = client.request(method, path, headers={"accept": "text/html"})
    assert (response.status_code, response.headers["content-type"]) == (
        status,
        "application/problem+json",
    )


@pytest.mark.parametrize(
    "path", ["/main.js", "/plotly.min.js", "/static-offline-docs/swagger-ui.css"]
)
@pytest.mark.parametrize("part", ["bytes=999999999-", "nonsense"])
def test_a_bad_range_gets_the_whole_file(client, path, part):
    assert client.head(path, headers={"range": part}).status_code == 200


def test_plotly_is_not_imported():
    program = "import sys, downslope.api.playground; print('plotly' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
        == "False\n"
    )
