import pytest

import downslope


@pytest.fixture(params=["local", "client"])
def door(request, client):
    """The library in this process, and then a client of a live service."""
    if request.param == "local":
        yield downslope
    else:
        with downslope.Client(str(client.base_url), trust_env=False) as remote:
            yield remote
