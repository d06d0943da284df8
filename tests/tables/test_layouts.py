"""Seeded tables in every combination of separator, decimal mark, header and surroundings."""

import csv
import io
import random

from downslope.errors import InvalidInputError
from tests.tables.samples import contents, read

NAMES = ["area", "price", "Net weight", "x1", "temp (C)", "kind", "Y"]
WORDS = ["red", "Lyon", "New York", "b", "north"]
ABOVE = [
    "",
    "Report",
    "Sales by region",
    "Sales, north",
    "Survey 2024",
    "# made by hand",
    "Source: the lab",
    "Run 12",
]
BELOW = ["", "# end", "Source: the lab"]
KINDS = {
    "whole": lambda draw: draw.randint(-50, 900),
    "fraction": lambda draw: draw.randint(-5000, 90000) / 100,
    "word": lambda draw: draw.choice(WORDS),
}


def sample(seed):
    """A file, the columns that were written to it, and whether its layout is open to doubt."""
    draw = random.Random(seed)
    kinds = [*draw.choices(list(KINDS), k=draw.randint(1, 4)), "fraction"]
    draw.shuffle(kinds)
    rows = [[KINDS[kind](draw) for kind in kinds] for _ in range(draw.choice([4, 6, 12, 40]))]
    names = draw.sample(NAMES, len(kinds)) if draw.random() < 0.5 else None
    delimiter, mark = draw.choice(",;\t| "), draw.choice("..,")

    out = io.StringIO()
    out.writelines(f"{line}\n" for line in draw.sample(ABOVE, draw.randint(0, 2)))
    above = out.getvalue()
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    writer.writerows([names] if names else [])
    writer.writerows([str(cell).replace(".", mark) for cell in row] for row in rows)
    out.writelines(f"{line}\n" for line in draw.sample(BELOW, draw.randint(0, 1)))

    # A title that holds the separator may be as good a header, or row of data, as the real one.
    doubtful = delimiter.replace("\t", " ") in above
    names = names or [f"column_{at + 1}" for at in range(len(kinds))]
    return (
        out.getvalue(),
        dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)),
        doubtful,
    )


def outcome(content, columns):
    try:
        table, _ = read(content)
    except InvalidInputError:
        return "refused"
    found = contents(table)
    if any(column.doubts for column in table.columns) or any(
        doubt.blanked for doubt in table.doubts
    ):
        return "refused"
    return (
        "exact"
        if found == columns
        else "renamed"
        if [*found.values()] == [*columns.values()]
        else "misread"
    )


def test_no_layout_is_misread():
    inexact = 0
    for seed in range(600):
        content, columns, doubtful = sample(seed)
        found = outcome(content, columns)
        assert found == "exact" or (doubtful and found != "misread"), content
        inexact += found != "exact"
    assert inexact <= 24
