"""`make quick` runs the files that are listed in quick.txt. These checks keep that list true."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
ENTRIES = (ROOT / "tests/quick.txt").read_text(encoding="utf-8").split()
SLOW_FOLDERS = {"compiled", "jobs", "typescript", "web"}
"""Their tests need Numba, job processes, Node or a browser."""


def test_every_listed_file_exists():
    assert [entry for entry in ENTRIES if not (ROOT / entry).is_file()] == []


def test_every_folder_has_a_quick_test():
    folders = {path.parent.name for path in ROOT.glob("tests/*/test_*.py")}
    listed = {Path(entry).parent.name for entry in ENTRIES}
    assert folders - listed == SLOW_FOLDERS
