import doctest
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["python.md", "tutorial.md"])
def test_the_examples_give_what_the_page_shows(serve, tmp_path, monkeypatch, name):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    text = (ROOT / "docs" / name).read_text(encoding="utf-8").replace("http://127.0.0.1:8000", str(serve().base_url))
    # A blank line inside an example belongs to its output.
    blocks = re.findall(r"```pycon\n(.*?)```", text, re.S)
    code = "\n".join(block.replace("\n\n", "\n<BLANKLINE>\n") for block in blocks)
    examples = doctest.DocTestParser().get_doctest(code, {}, name, name, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert (outcome.failed, outcome.attempted > 15) == (0, True)
    assert (tmp_path / "race.png").exists()
