import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

from downslope.cli import main

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["python.md", "tutorial.md"])
def test_the_examples_give_what_the_page_shows(serve, tmp_path, monkeypatch, name):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    text = (
        (ROOT / "docs" / name)
        .read_text(encoding="utf-8")
        .replace("http://127.0.0.1:8000", str(serve().base_url))
    )
    # A blank line inside an example belongs to its output.
    blocks = re.findall(r"```pycon\n(.*?)```", text, re.S)
    code = "\n".join(block.replace("\n\n", "\n<BLANKLINE>\n") for block in blocks)
    examples = doctest.DocTestParser().get_doctest(code, {}, name, name, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert (outcome.failed, outcome.attempted > 15) == (0, True)
    assert (tmp_path / "race.png").exists()


def words(text):
    """With long numbers rounded, since their last digits depend on the machine."""
    return re.sub(r"\d+\.\d{9,}", lambda number: f"{float(number[0]):.6g}", text).split()


def test_the_analysis_guide_goes_from_a_raw_file_to_a_scored_one(
    tmp_path, monkeypatch, capfd, client
):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/analysis.md").read_text(encoding="utf-8")
    steps = re.findall(r"^\$ (\w+) ([^\n]*)\n(.*?)(?=^\$|^```)", text, re.S | re.M)
    assert len(steps) == 4
    capfd.readouterr()
    for program, arguments, shown in steps:
        assert program == "cat" or main(shlex.split(arguments)) == 0
        assert words(
            Path(arguments).read_text() if program == "cat" else "".join(capfd.readouterr())
        ) == words(shown)
    code = re.search(r"```pycon\n(.*?)```", text, re.S)[1]
    assert (
        not doctest.DocTestRunner()
        .run(doctest.DocTestParser().get_doctest(code, {}, "guide", None, 0))
        .failed
    )

    scoring, selection = re.findall(r"--json '(.*?)'", text, re.S)
    for name in ("houses", "for_sale"):
        table = client.post("/v1/datasets", content=Path(f"{name}.csv").read_bytes()).json()
        scoring = scoring.replace(name.upper(), table["id"])
    headers = {"Content-Type": "application/json", "Accept": "text/csv"}
    assert words(client.post("/v1/fit", content=scoring, headers=headers).text) == words(
        steps[-1][2]
    )
    client.post("/v1/select", content=selection, headers=headers).raise_for_status()
