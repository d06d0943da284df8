"""Run the suites named, or all, and print a Markdown table for each.

A suite is a module whose `run(bench)` yields rows. Its goals are in those rows.
"""

import importlib
import sys
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks.harness import Bench
from tests.servers import in_process

SUITES = (
    "targets",
    "batches",
    "features",
    "losses",
    "python",
    "loops",
    "analysis",
    "service",
    "tables",
    "plots",
    "playground",
    "jobs",
)


def show(value, unit):
    if unit == "s":
        return f"{value:.3g} s" if value >= 1 else f"{value * 1000:.3g} ms"
    return f"{value / 1e6:,.0f} MB" if unit == "bytes" else f"{value:.2g}{unit}"


def times(ratio):
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.2g}×"


def line(row):
    ratio = row.theirs / row.ours if row.ours > 0 else float("inf")
    goal = (
        ""
        if row.target is None
        else f"{row.target:g}×" + ("" if ratio >= row.target else ", **missed**")
    )
    ours, shown = show(row.ours, row.unit), times(ratio)
    if row.plain:
        ours, shown = (
            f"{ours} ({show(row.plain, row.unit)})",
            f"{shown} ({times(row.theirs / row.plain)})",
        )
    return f"| {row.work} | {ours} | {row.peer} | {show(row.theirs, row.unit)} | {shown} | {goal} |"


def main(names):
    if unknown := set(names) - set(SUITES):
        sys.exit(f"There is no suite {unknown.pop()}. Choose from: {', '.join(SUITES)}")
    print(
        "BLAS kernel:",
        next(pool["architecture"] for pool in threadpool_info() if "architecture" in pool),
    )
    for name in names or SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        print(f"\n### {suite.__doc__.splitlines()[0].rstrip('.')}\n")
        print(
            "| Work | Downslope | Beside | Its figure | Ratio | Goal |\n"
            "| --- | --: | --- | --: | --: | --- |"
        )
        with (
            tempfile.TemporaryDirectory() as scratch,
            in_process(data_dir=Path(scratch, "data"), time_limit=120, compiled=False) as service,
        ):
            for row in suite.run(Bench(service, Path(scratch))):
                print(line(row), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
