"""Questions that a file leaves open: how they are put, and which fits they stop."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.errors import Choice, InvalidInputError
from downslope.schemas.tables import ReadOptions
from downslope.tables.table import Doubt, Table
from downslope.wording import quoted

#: What each reading means, in words that follow "if", and the upload parameters that select it.
Readings = Mapping[str, Mapping[str, Any]]

CATEGORIES = "the values are categories"
_LONGEST_FIX = 500


def review(
    table: Table, used: Mapping[int, str], features: Collection[int], categories: Collection[int]
) -> tuple[str, ...]:
    """Refuse a fit that depends on a doubt, or return its notes. `used` maps columns to pointers into the request."""
    sure = [at for at in used if table.columns[at].missing and not table.columns[at].doubts]

    def matters(doubt: Doubt) -> bool:
        """Rows with a gap in another column are dropped, whatever else they hold."""
        return (
            doubt.blanked
            or not doubt.rows
            or not np.isnan(table.numbers[np.ix_(doubt.rows, sure)]).any(axis=1).all()
        )

    for doubt in filter(matters, table.doubts):
        raise refusal(doubt, "/dataset")
    for at, pointer in used.items():
        for doubt in filter(matters, table.columns[at].doubts):
            if (
                doubt.code != "ambiguous_type" or at not in categories
            ):  # Each reading gives the same categories.
                raise refusal(doubt, pointer, is_feature=at in features)
    return (*table.notes, *(note for at in used for note in table.columns[at].notes))


def refusal(
    doubt: Doubt, pointer: str | None = None, *, is_feature: bool = False
) -> InvalidInputError:
    """Only a feature can be text, or be left out."""
    choices = [choice for choice in doubt.choices if is_feature or choice.meaning != CATEGORIES]
    ways = [f"Read the file with {', or with '.join(map(_in_words, choices))}."] if choices else []
    ways += [doubt.rewrite] if doubt.rewrite else []
    ways += ["A fit without this column is not affected."] if is_feature else []
    return InvalidInputError(
        doubt.reason,
        doubt.pointer or pointer,
        code=doubt.code,
        remedy=" ".join(ways),
        choices=choices,
    )


def offered(options: ReadOptions, readings: Readings) -> tuple[Choice, ...]:
    """A fix replaces a parameter, so a list repeats what the upload already had. One too long to send is left out."""
    given = options.model_dump()
    fixes = {
        meaning: {
            name: given[name] + value if isinstance(value, list) else value
            for name, value in changes.items()
        }
        for meaning, changes in readings.items()
    }
    return tuple(
        Choice(meaning, {"upload": fix})
        for meaning, fix in fixes.items()
        if len(str(fix)) < _LONGEST_FIX
    )


def read_as(name: str, forms: Mapping[str, str]) -> dict[str, dict[str, list[str]]]:
    """Readings of one column, from the form that each meaning stands for."""
    return {meaning: {"read_as": [f"{name}:{form}"]} for meaning, form in forms.items()}


def layout_question(
    options: ReadOptions, code: str, reason: str, readings: Readings
) -> InvalidInputError:
    """Every fit would depend on it, so the upload is refused."""
    return refusal(Doubt(code, reason, offered(options, readings)))


def second_table(
    options: ReadOptions, start: int, header: int, *, repeated: bool = False
) -> InvalidInputError:
    readings: dict[str, dict[str, Any]] = {
        "the first is meant": {"skip_rows": [f"{start}-"]},
        "the second is meant": {"header_row": header},
    }
    if repeated:
        readings["they are one table"] = {"skip_rows": spans(range(start, header + 1))}
    reason = f"The file holds a second table, whose names are on line {header}."
    return layout_question(options, "several_tables", reason, readings)


def spans(lines: Sequence[int]) -> list[int | str]:
    """Rising line numbers, with each run written as "4-7"."""
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
    return [int(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs if len(run)]


def among(lines: NDArray[np.int64], given: Sequence[int | str]) -> NDArray[np.bool_]:
    """Which of the rising `lines` are in a list such as [2, "4-7", "20-"]."""
    found = np.zeros(len(lines), dtype=bool)
    for first, *last in (str(span).split("-") for span in given):
        end = float((last or [first])[0] or "inf")
        found[lines.searchsorted(int(first)) : lines.searchsorted(end, "right")] = True
    return found


def _in_words(choice: Choice) -> str:
    settings = [
        f"{name}={text if text.isprintable() and ' ' not in text else quoted(text)}"
        for name, values in choice.fix["upload"].items()
        for text in map(str, values if isinstance(values, list) else [values])
    ]
    return f"{' and '.join(settings)} if {choice.meaning}"
