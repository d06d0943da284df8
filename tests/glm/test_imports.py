import ast
import sys
from pathlib import Path

import downslope

ROOT = Path(downslope.__file__).parent
NUMERICAL = ["glm", "optimize", "inference", "arrays", "control", "caching", "threads"]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_solvers_import_only_numpy_and_the_standard_library():
    paths = [
        path
        for path in ROOT.rglob("*.py")
        if Path(path.relative_to(ROOT).parts[0]).stem in NUMERICAL
    ]
    own = tuple(f"downslope.{name}" for name in NUMERICAL)
    imported = {name for path in paths for name in imported_by(path) if not name.startswith(own)}
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names == {"numpy"}
