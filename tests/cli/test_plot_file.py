from xml.etree import ElementTree

import pytest
from PIL import Image

from downslope.cli import main
from tests.tables.samples import houses


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOWNSLOPE_DATA_DIR", str(tmp_path / "data"))
    (tmp_path / "houses.csv").write_text(houses().to_csv(), encoding="utf-8")
    return lambda *more: (
        main(["fit", "houses.csv", "--target", "price", *more]),
        *capsys.readouterr(),
    )


def test_the_picture_is_saved_and_the_report_is_unchanged(run):
    assert run("--plot", "fit.SVG") == run()
    assert {"actual price", "Cost above the optimum"} <= set(
        ElementTree.parse("fit.SVG").getroot().itertext()
    )


def test_a_gif_of_a_chosen_kind(run):
    assert (
        run(
            "--plot", "a.gif", "--plot-kind", "batch_surface", "--method", "sgd", "--max-steps", "3"
        )[0]
        == 0
    )
    with Image.open("a.gif") as image:
        assert image.n_frames == 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--plot", "a.jpg"], ".png, .svg, .pdf or .gif"),
        (["--plot", "missing/a.png"], "no folder"),
        (["--plot", "a.png", "--plot-kind", "pie"], "contour"),
        (["--plot", "a.gif", "--plot-kind", "cost"], "png or svg"),
        (["--plot-kind", "cost"], "--plot FILE"),
        (["--plot", "a" * 300 + ".png", "--plot-kind", "fit"], "Cannot write"),
    ],
)
def test_a_mistake_is_an_error_with_its_remedy(run, arguments, words):
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert words in err
