import subprocess
import sys

import pytest

import downslope
from downslope.interface.calls import shared_context
from tests.servers import environment


def run(code, **settings):
    return subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=environment(**settings)
    )


def test_a_fit_loads_no_web_queue_or_plotting_library_stores_nothing_and_has_no_time_limit(
    tmp_path,
):
    (tmp_path / "a.csv").write_text("x,y\n1,3\n2,5\n4,8\n")
    code = f"""
import sys, downslope
assert "numpy" not in sys.modules
heavy = {{"fastapi", "starlette", "uvicorn", "httpx", "dbos"}}
heavy |= {{"sqlalchemy", "matplotlib", "pandas", "rich", "sklearn"}}
str(downslope.fit([1, 2, 3], [3, 5, 7]))
assert "pyarrow" not in sys.modules
result = downslope.fit({str(tmp_path / "a.csv")!r}, "y", method="adam", max_steps=3000)
print(result.steps, heavy & set(sys.modules))
"""
    assert run(code, data_dir=tmp_path / "data", time_limit=1e-9) == "3000 set()\n"
    assert not (tmp_path / "data").exists()


@pytest.fixture
def settings_read_anew():
    shared_context.cache_clear()
    yield
    shared_context.cache_clear()


def test_a_limit_that_was_met_can_be_raised(monkeypatch, settings_read_anew):
    fit = downslope.fit
    monkeypatch.setenv("DOWNSLOPE_MAX_CELLS", "2")
    with pytest.raises(downslope.DownslopeError, match="2 cells"):
        fit([1, 2, 3], [3, 5, 7])
    monkeypatch.setenv("DOWNSLOPE_MAX_CELLS", "3")
    assert fit([1, 2, 3], [3, 5, 7]).converged


def test_an_id_needs_a_client():
    with pytest.raises(downslope.DownslopeError, match="Client"):
        downslope.fit(id="0" * 32, target="y")


def test_every_public_name_is_there():
    assert [getattr(downslope, name).__name__ for name in downslope.__all__] == downslope.__all__
    assert not hasattr(downslope, "train")
