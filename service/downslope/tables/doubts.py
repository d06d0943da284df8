"""This module words the questions that a file leaves open, and decides which fits they stop."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.errors import Choice, InvalidInputError
from downslope.schemas.tables import ReadOptions
from downslope.tables.table import Doubt, Table
from downslope.wording import quoted

Readings = dict[str, dict[str, Any]]
"""The upload parameters of each reading, by its meaning in words that can follow "if"."""

CATEGORIES = "the values are categories"
"""The meaning of the reading that makes a column text."""
_LONGEST_FIX = 500
"""The characters that a reading's parameters may take, since they have to fit in a URL."""


def review(
    table: Table, used: Mapping[int, str], features: Collection[int], categories: Collection[int]
) -> tuple[str, ...]:
    """Return the notes that a fit should repeat, or raise if it depends on a doubt.

    `used` maps the position of each column of the fit to a JSON pointer into the request. Of those,
    `features` are its features, and `categories` are the ones that it uses as categories.
    """
    columns = table.columns
    incomplete = [
        position for position in used if columns[position].missing and not columns[position].doubts
    ]

    def matters(doubt: Doubt) -> bool:
        """Return False if the fit drops all the rows in doubt anyway, for a missing value."""
        if doubt.blanked or not doubt.rows:
            return True
        return not np.isnan(table.numbers[np.ix_(doubt.rows, incomplete)]).any(axis=1).all()

    for doubt in filter(matters, table.doubts):
        raise refusal(doubt, "/dataset")
    notes = table.notes
    for position, pointer in used.items():
        for doubt in filter(matters, columns[position].doubts):
            # Whichever type the column has, it gives the same categories.
            if doubt.code != "ambiguous_type" or position not in categories:
                raise refusal(doubt, pointer, is_feature=position in features)
        notes += columns[position].notes
    return notes


def refusal(
    doubt: Doubt, pointer: str | None = None, *, is_feature: bool = False
) -> InvalidInputError:
    """Return the error for a fit that depends on a doubt.

    A feature has two more remedies than other columns: to be read as text, and to be left out.
    """
    choices = [choice for choice in doubt.choices if is_feature or choice.meaning != CATEGORIES]
    remedies = []
    if choices:
        remedies.append(f"Read the file with {', or with '.join(map(_in_words, choices))}.")
    if doubt.rewrite:
        remedies.append(doubt.rewrite)
    if is_feature:
        remedies.append("A fit without this column is not affected.")
    return InvalidInputError(
        doubt.reason,
        doubt.pointer or pointer,
        code=doubt.code,
        remedy=" ".join(remedies),
        choices=choices,
    )


def _in_words(choice: Choice) -> str:
    """Return a reading as a phrase, such as "skip_rows=8 if it sums up other rows"."""
    settings = []
    for name, values in choice.fix["upload"].items():
        if not isinstance(values, list):
            values = [values]
        for text in map(str, values):
            if " " in text or not text.isprintable():
                text = quoted(text)
            settings.append(f"{name}={text}")
    return f"{' and '.join(settings)} if {choice.meaning}"


def offered(options: ReadOptions, readings: Readings) -> tuple[Choice, ...]:
    """Return the readings as the choices of an error, without any that is too long to send."""
    choices = []
    for meaning, changes in readings.items():
        fix = dict(changes)
        for name, value in changes.items():
            # A fix replaces a parameter, so a list repeats what the upload already had.
            if isinstance(value, list):
                fix[name] = getattr(options, name) + value
        if len(str(fix)) < _LONGEST_FIX:
            choices.append(Choice(meaning, {"upload": fix}))
    return tuple(choices)


def read_as(name: str, forms: Mapping[str, str]) -> Readings:
    """Return readings that each give the column `name` a form. `forms` has them by meaning."""
    return {meaning: {"read_as": [f"{name}:{form}"]} for meaning, form in forms.items()}


def layout_question(
    options: ReadOptions, code: str, reason: str, readings: Readings
) -> InvalidInputError:
    """Return the error that refuses an upload, for a doubt that every fit would depend on."""
    return refusal(Doubt(code, reason, offered(options, readings)))


def second_table(
    options: ReadOptions, start: int, header: int, *, repeated: bool = False
) -> InvalidInputError:
    """Return the error for a second table that begins on line `start`, with names on `header`.

    `repeated` says that these names are those of the first table.
    """
    readings: Readings = {
        "the first is meant": {"skip_rows": [f"{start}-"]},
        "the second is meant": {"header_row": header},
    }
    if repeated:
        readings["they are one table"] = {"skip_rows": spans(range(start, header + 1))}
    reason = f"The file holds a second table, whose names are on line {header}."
    return layout_question(options, "several_tables", reason, readings)


def spans(lines: Sequence[int]) -> list[int | str]:
    """Return rising line numbers as `skip_rows` takes them, so [2, 4, 5, 6] as [2, "4-6"]."""
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
    return [int(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs if len(run)]


def among(lines: NDArray[np.int64], given: Sequence[int | str]) -> NDArray[np.bool_]:
    """Return whether each of the rising `lines` is in a list such as [2, "4-7", "20-"]."""
    found = np.zeros(len(lines), dtype=bool)
    for span in given:
        ends = str(span).split("-")
        start = lines.searchsorted(int(ends[0]))
        stop = lines.searchsorted(float(ends[-1] or "inf"), "right")
        found[start:stop] = True
    return found
