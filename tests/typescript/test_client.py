"""A program on the generated TypeScript client compiles with no cast, and works."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
DOCUMENT = HERE.parents[1] / "openapi/openapi.json"
ROWS = [
    {"area": area, "age": age, "price": 5 + 2 * area - 3 * age}
    for area, age in [(1, 4), (2, 1), (5, 2), (7, 7)]
]


def test_the_program_has_no_cast():
    code = re.sub(r"// .*", "", (HERE / "client.ts").read_text())
    assert re.findall(r"\b(?:as|any|unknown)\b|[\w)\]]!", code) == []
    assert "@ts-" not in (HERE / "client.ts").read_text()


def test_it_uploads_fits_and_follows_a_job(client, fit, tmp_path):
    if not (shutil.which("node") and (HERE / "node_modules").is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs Node and `npm ci --prefix tests/typescript`"
        )
    for name in ("client.ts", "package.json", "tsconfig.json", "node_modules"):
        (shutil.copy if (HERE / name).is_file() else os.symlink)(HERE / name, tmp_path / name)
    (tmp_path / "houses.csv").write_text(
        "\n".join(",".join(map(str, row)) for row in [ROWS[0], *map(dict.values, ROWS)])
    )

    def node(*arguments):
        done = subprocess.run(
            ["node", *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines()

    node("node_modules/.bin/openapi-typescript", DOCUMENT, "-o", "downslope.d.ts")
    node("node_modules/.bin/tsc")
    chosen = fit(dataset={"records": ROWS, "target": "price"}, optimizer={"method": "momentum"})[
        "optimizer"
    ]
    assert node("client.js", str(client.base_url), "houses.csv", "price") == [
        "table.csv: 4 rows",
        "intercept 5.000, area 2.000, age -3.000",
        "repeated: true",
        "momentum {learning_rate:.3f} {scaling} constant {momentum:.3f}".format(**chosen),
        "the closed form",
    ]
