import re

import pytest

from downslope.api.app import create_app
from downslope.settings import Settings
from tests.servers import in_thread

CSV = b"x,y\n1,3\n2,5\n"
REBOUND = {"origin": "http://other.example", "host": "other.example"}


def test_a_foreign_page_is_refused_on_all_of_v1(client):
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method in operations if path.startswith("/v1") else ():
            refusal = client.request(method, re.sub(r"{\w+}", "cost", path), headers=REBOUND).json()
            assert (refusal["status"], refusal["code"]) == (403, "foreign_origin"), path
            assert "DOWNSLOPE_CORS_ORIGINS" in refusal["detail"]


@pytest.mark.parametrize(
    ("origin", "host", "status"),
    [
        (None, "other.example", 201),
        ("https://app.example", "localhost", 201),
        ("http://localhost:5173", "other.example", 201),
        ("http://192.0.2.7:8000", "192.0.2.7:8000", 201),
        ("http://192.0.2.7:8000", "192.0.2.7", 201),
        ("http://[2001:db8::7]:8000", "[2001:db8::7]:8000", 201),
        ("http://192.0.2.7:9000", "192.0.2.7:8000", 403),
        ("http://192.0.2.8:8000", "192.0.2.7:8000", 403),
        ("http://192.0.2.7.other.example", "192.0.2.7.other.example", 403),
        ("https://other.example", "other.example", 403),
        ("https://other.example", "localhost", 403),
        ("https://app-example", "localhost", 403),
        ("http://[", "localhost", 403),
        ("null", "localhost", 403),
    ],
)
def test_only_allowed_pages_may_upload_or_delete(guarded, origin, host, status):
    headers = {"host": host} | ({"origin": origin} if origin else {})
    location = guarded.post("/v1/datasets", content=CSV).headers["location"]
    assert guarded.post("/v1/datasets", content=CSV, headers=headers).status_code == status
    assert guarded.delete(location, headers=headers).status_code == (204 if status == 201 else 403)
    assert guarded.get(location).is_success == (status == 403)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """The socket's address is a container's, where `docker compose up` listens."""
    app = create_app(
        Settings(data_dir=tmp_path_factory.mktemp("data"), cors_origins="https://app.example/")
    )

    async def in_a_container(scope, receive, send):
        await app(scope | {"server": ("172.18.0.2", 8000)}, receive, send)

    with in_thread(in_a_container) as client:
        yield client


def test_a_valid_key_lets_any_page_in(serve):
    client = serve(api_keys="secret")
    for key, status in (("secret", 201), ("wrong", 401)):
        headers = REBOUND | {"authorization": f"Bearer {key}"}
        assert client.post("/v1/datasets", content=CSV, headers=headers).status_code == status


def test_a_refused_preflight_names_the_setting_and_a_star_allows_all(client, serve):
    asked = {"origin": "https://other.example", "access-control-request-method": "POST"}
    assert "DOWNSLOPE_CORS_ORIGINS" in client.options("/v1/fit", headers=asked).json()["detail"]
    anyone = serve(cors_origins="*")
    assert (
        anyone.options("/v1/fit", headers=asked).headers["access-control-allow-origin"]
        == asked["origin"]
    )
    assert anyone.post("/v1/datasets", content=CSV, headers=REBOUND).status_code == 201
