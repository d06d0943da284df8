import ast
import sys
from pathlib import Path

from downslope import solvers


def test_the_solvers_import_only_numpy_and_the_standard_library():
    imported = set()
    for path in Path(solvers.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {node.module} if isinstance(node, ast.ImportFrom) else {name.name for name in node.names}
    outside = {name.partition(".")[0] for name in imported if not name.startswith("downslope.solvers")}
    assert outside - sys.stdlib_module_names == {"numpy"}
