"""Every door draws the same picture of a selection's candidates."""

import numpy as np
import pytest

import downslope
from downslope.cli import main

X = np.arange(12.0)
Y = np.round(np.sin(X / 2), 3)
CANDIDATES = [{"model": {"degree": degree}} for degree in (1, 3)]


def test_the_fit_is_the_services_picture_until_the_data_change(door, client):
    body = {"dataset": {"x": X.tolist(), "y": Y.tolist()}, "candidates": CANDIDATES}
    expected = client.post("/v1/select/plot?kind=fit", json=body).content
    y = Y.copy()
    result = door.select(X, y, candidates=CANDIDATES)
    assert result.plot(kind="fit").content == expected
    y[0] = 5
    with pytest.raises(downslope.DownslopeError, match="changed since"):
        result.plot(kind="fit")
    with pytest.raises(downslope.DownslopeError, match="errors or fit"):
        result.plot(kind="cost")


def test_the_command_line_draws_the_fit(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("a,y\n" + "".join(f"{x**2},{y}\n" for x, y in zip(X, Y, strict=True)))
    picture = tmp_path / "fit.png"
    command = ["select", str(table), "--target=y", "--degree", "1", "3", "--plot-kind=fit"]
    assert main(command) == 2
    assert main([*command, f"--plot={picture}"]) == 0
    result = downslope.select(table, "y", candidates=CANDIDATES)
    assert picture.read_bytes() == result.plot(kind="fit").content
