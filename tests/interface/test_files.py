"""No output destroys an earlier file by failing, or an input by having another name for it."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import downslope
from downslope.cli import main
from tests.servers import environment

TRAIN = "x,y\n1,3\n2,5\n4,8\n"
NEW = "x\n3\n5\n"
OUTPUTS = {
    "save": lambda result, path: result.save(path),
    "score": lambda result, path: result.fitted_model().score("new.csv", path),
    "plot": lambda result, path: result.plot("fit", path, width=240),
}


@pytest.fixture(autouse=True)
def result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.csv").write_text(TRAIN)
    Path("new.csv").write_text(NEW)
    fitted = downslope.fit("train.csv", "y")
    fitted.save("model.json")
    return fitted


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@contextmanager
def full_disk():
    """Make every write past a file's first bytes fail."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("write", OUTPUTS.values(), ids=OUTPUTS)
def test_a_failed_write_leaves_everything_as_it_was(result, write):
    write(result, "out.png")
    before = contents()
    for name in ("out.png", "other.png"):
        with pytest.raises(downslope.DownslopeError, match="Cannot write"), full_disk():
            write(result, name)
    assert contents() == before


def test_a_row_that_cannot_be_scored_leaves_the_earlier_output(result):
    before = contents()
    with pytest.raises(downslope.DownslopeError, match="overflows"):
        result.fitted_model().score([1.7e308], "new.csv")
    assert contents() == before


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("write", OUTPUTS.values(), ids=OUTPUTS)
def test_no_output_replaces_the_fitted_file(result, write, link):
    link("train.csv", "alias.png")
    with pytest.raises(downslope.DownslopeError, match="in use"):
        write(result, "alias.png")
    assert Path("alias.png").read_text() == TRAIN


def test_scoring_spares_its_rows_and_its_model_but_a_model_can_be_saved_again():
    before = contents()
    model = downslope.load("model.json")
    with Path("new.csv").open("rb") as rows, Path("new.csv").open("ab") as output:
        for pair in ((rows, "new.csv"), ("new.csv", output), ("new.csv", "model.json")):
            with pytest.raises(downslope.DownslopeError, match="in use"):
                model.score(*pair)
    model.save("model.json")
    assert contents() == before


@pytest.mark.parametrize(
    ("aliased", "command"),
    [
        ("new.csv", "predict model.json new.csv --output alias.png"),
        ("model.json", "predict model.json new.csv --output alias.png"),
        ("train.csv", "fit train.csv --target y --predict new.csv --output alias.png"),
        ("new.csv", "fit train.csv --target y --predict new.csv --output a --save alias.png"),
        ("train.csv", "fit train.csv --target y --plot alias.png"),
        ("train.csv", "select train.csv --target y --folds 2 --plot alias.png"),
        ("train.csv", "fit train.csv --target y --plot a.png --save ./a.png"),
    ],
)
def test_the_command_line_refuses_a_hard_link(capsys, aliased, command):
    os.link(aliased, "alias.png")
    before = contents()
    assert main(command.split()) == 2
    assert "in use" in capsys.readouterr().err
    assert contents() == before


def test_a_link_and_the_permissions_outlast_a_save(result):
    Path("kept").write_text("earlier")
    Path("kept").chmod(0o640)
    Path("link").symlink_to("kept")
    result.save("link")
    assert Path("link").is_symlink()
    assert Path("kept").read_bytes() == Path("model.json").read_bytes()
    assert Path("kept").stat().st_mode & 0o777 == 0o640
    assert Path("model.json").stat().st_mode == Path("new.csv").stat().st_mode


def test_a_named_pipe_is_written_and_not_replaced(result):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        result.save("pipe")
        assert reader.read() == Path("model.json").read_bytes()


def test_standard_output_goes_on_where_the_shell_has_put_it():
    Path("log").write_text("earlier\n")
    command = "-m downslope fit train.csv --target y --save /dev/stdout"
    with Path("log").open("ab") as log:
        subprocess.run(
            [sys.executable, *command.split()], stdout=log, env=environment(), check=True
        )
    assert Path("log").read_text().startswith(f"earlier\n{Path('model.json').read_text()}Read:")
