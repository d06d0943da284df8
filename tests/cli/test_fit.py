import io
import json
import shlex
import subprocess
import sys

import numpy as np
import pytest

from downslope import __version__
from downslope.cli import main
from downslope.interface import progress
from tests.servers import environment
from tests.tables.samples import houses

HOUSES = houses()


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("DOWNSLOPE_DATA_DIR", str(tmp_path / "data"))

    def fit_file(*arguments, content=None):
        path = tmp_path / "table.csv"
        path.write_text(content or HOUSES.to_csv(), encoding="utf-8")
        return main(["fit", str(path), *arguments]), *capsys.readouterr()

    return fit_file


def test_the_report_sets_fitted_beside_exact(run, tmp_path):
    status, out, err = run("--target", "PRICE", "--features", "area,change")
    exact = np.linalg.lstsq(
        np.column_stack([np.ones(24), HOUSES[["area", "change"]]]), HOUSES["price"]
    )[0]
    rows = {line.split()[0]: line.split()[1:3] for line in out.splitlines() if line}
    shown = np.array([rows[name] for name in ("intercept", "area", "change")], dtype=float)
    np.testing.assert_allclose(shown, np.column_stack([exact, exact]), rtol=1e-4)
    assert (status, err) == (0, "")
    assert "Converged after" in out
    assert not (tmp_path / "data").exists()


def test_json_is_the_reply_of_the_service(run, client):
    status, out, _ = run(
        *[
            "--target",
            "price",
            "--json",
            "--method",
            "minibatch",
            "--batch-size",
            "8",
            "--epochs",
            "3",
            "--seed",
            "4",
        ],
        *[
            "--learning-rate",
            "0.01",
            "--scaling",
            "standardize",
            "--l2",
            "0.5",
            "--no-fit-intercept",
        ],
    )
    request = {
        "dataset": {
            "id": client.post("/v1/datasets", content=HOUSES.to_csv()).json()["id"],
            "target": "price",
        },
        "model": {"l2": 0.5, "fit_intercept": False},
        "optimizer": {"method": "minibatch", "batch_size": 8, "epochs": 3, "seed": 4}
        | {"learning_rate": 0.01, "scaling": "standardize"},
    }
    assert (status, json.loads(out)) == (0, client.post("/v1/fit", json=request).json())


def test_what_was_dropped_and_left_out_is_told(run):
    _, out, _ = run(
        "--target",
        "y",
        "--method",
        "normal_equation",
        content="T\nid,x,y\n1,1,3\n2,,4\n3,2,5\n4,4,9\n",
    )
    for part in (
        "Skipped 1 row",
        "3 rows (1 dropped)",
        'Left out "id"',
        "Solved exactly",
        "Warning: 1 of 4 rows",
    ):
        assert part in out


def test_divergence_is_a_report_with_status_1(run):
    status, out, _ = run("--target", "price", "--learning-rate", "1")
    assert status == 1
    assert "Diverged" in out
    assert "Warning: learning_rate 1" in out


@pytest.mark.parametrize(
    "options",
    [
        "--learning-rate 1",
        "--features area --learning-rate 0.3 --scaling standardize --max-steps 3",
        "--method momentum --scaling standardize --learning-rate 9 --epochs 50",
        "--method minibatch --batch-size 5 --learning-rate 0.05 --scaling whiten --epochs 200",
    ],
)
def test_the_flags_that_a_warning_advises_converge(run, options):
    out = " ".join(run("--target", "price", *options.split())[1].split())
    kept = options.split()[:2] if "--features" in options else []
    assert (
        "Converged after"
        in run("--target", "price", *kept, *shlex.split(out.split("options with: ")[1]))[1]
    )


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ("--momentum 0.5", "x,y\n1,3\n2,5\n4,8\n"),
        ("--degree 60", "x,y\n" + "".join(f"{k / 50 - 1},{k % 7}\n" for k in range(101))),
        ("", "x;y\n1,234;5\n2,345;6\n"),
        ("", "x,y\n1,3\n2,5\n-it's gone,6\n4,8\n1,4\n"),
    ],
    ids=["a method", "a degree", "a decimal mark", "a stray word"],
)
def test_the_flags_that_an_error_advises_settle_it(run, options, content):
    err = run("--target", "y", *options.split(), content=content)[2]
    ways = err.split("Run it with ")[1].strip().removesuffix(".").split(", or with ")
    for way in ways:
        assert (
            run(
                "--target",
                "y",
                *options.split(),
                *shlex.split(way.split(" if ")[0]),
                content=content,
            )[0]
            == 0
        )


def test_categories_and_their_baselines(run):
    content = "hour,a,b,y\n1,1,3,10\n2,5,1,50\n10,2,2,20\n1,7,4,12\n2,3,9,52\n"
    out = run("--target", "y", "--categorical", "hour", "--exclude", "a,b", content=content)[1]
    assert all(part in out for part in ('"hour" are measured from "1"', 'Left out "b"', "hour=10"))


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"downslope {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        (["--target", "prize"], None, 'The closest: "price"'),
        (["--target", "max_steps"], None, 'no column "max_steps"'),
        (
            ["--target", "price", "--learning-rate", "-1"],
            None,
            "--learning-rate: Input should be greater than 0",
        ),
        (["--target", "price", "--learning-rate", "fast"], None, "--learning-rate"),
        (
            ["--target", "price", "--momentum", "0.5"],
            None,
            '--momentum: "momentum" means nothing here',
        ),
        (["--target", "price", "--separator", "x"], None, "--separator: Input should be"),
        (["--target", "y"], "x;y\n1,234;5\n2,345;6\n", "--decimal=comma"),
    ],
)
def test_an_error_names_the_flag_and_has_status_2(run, arguments, content, message):
    status, out, err = run(*arguments, content=content)
    assert (status, out) == (2, "")
    assert message in err


def test_a_missing_file(tmp_path, capsys):
    assert main(["fit", str(tmp_path / "absent.csv"), "--target", "y"]) == 2
    assert "absent.csv" in capsys.readouterr().err


def test_names_cannot_drive_the_terminal(run):
    _, out, _ = run("--target", "y", content="[red]a\x1b[2J,y\n1,3\n2,5\n4,8\n")
    assert r"[red]a\x1b[2J" in out
    assert "\x1b" not in out


def test_long_work_shows_a_bar_on_a_terminal_only(run, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    assert run("--target", "price")[2] == ""
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    run("--target", "price", "--method", "adam")
    assert "Reading" in terminal.getvalue()
    assert "Fitting" in terminal.getvalue()


def test_a_pipe_in_an_ascii_locale_without_pandas(tmp_path):
    (tmp_path / "pandas.py").write_text("raise ImportError")
    done = subprocess.run(
        [sys.executable, "-m", "downslope", "fit", "-", "--target", "price"],
        input=HOUSES.to_csv().encode(),
        capture_output=True,
        env=environment() | {"PYTHONIOENCODING": "ascii", "PYTHONPATH": str(tmp_path)},
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"city=Malm\xf6" in done.stdout


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "downslope", "fit", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "--target COLUMN" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "pydantic", "rich", "fastapi"))


@pytest.mark.parametrize(("flag", "rows_used"), [("--missing-codes", 26), ("--real-values", 30)])
@pytest.mark.parametrize("repeated", [False, True])
def test_codes_of_several_columns_can_be_settled_at_once(run, flag, rows_used, repeated):
    numbers = np.random.default_rng(0).integers(20, 60, (30, 3))
    numbers[:2, 0] = -9999
    numbers[2:4, 1] = -999
    content = "a,b,y\n" + "".join(f"{a},{b},{y}\n" for a, b, y in numbers)
    settings = [[flag, "a:-9999", "b:-999"], [flag, "-9999", "-999"]]
    if repeated:
        settings = [[f"{flag}=a:-9999", f"{flag}=b:-999"]]
    for codes in settings:
        _, out, _ = run("--target", "y", "--json", *codes, content=content)
        assert json.loads(out)["data"]["rows_used"] == rows_used


@pytest.mark.parametrize(
    ("flag", "example"),
    [("--read-as", "shipped:serial"), ("--missing-codes", "age:-9999"), ("--real-values", "age:")],
)
def test_a_value_of_the_wrong_form_gets_a_sentence(run, flag, example):
    status, _, err = run("--target", "price", flag, "area:what")
    assert status == 2
    assert err.startswith(f'downslope: {flag}: "area:what" cannot be used. Give a column')
    assert example in err
