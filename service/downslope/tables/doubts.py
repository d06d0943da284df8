"""What a fit makes of a table's doubts: it is refused if it depends on one, and otherwise told what was read how."""

from collections.abc import Collection, Mapping

import numpy as np

from downslope.errors import Choice, InvalidInputError
from downslope.tables.table import Doubt, Table
from downslope.wording import printable


def review(table: Table, used: Mapping[int, str], features: Collection[int]) -> tuple[str, ...]:
    """The notes on the rows and on the columns `used`, each of which maps to its JSON pointer in the request."""
    sure = [at for at in used if table.columns[at].missing and not table.columns[at].doubts]

    def matters(doubt: Doubt) -> bool:
        """Rows with a gap in another column are dropped, whatever else they hold."""
        return not doubt.rows or not np.isnan(table.numbers[np.ix_(doubt.rows, sure)]).any(axis=1).all()

    for doubt in filter(matters, table.doubts):
        raise refusal(doubt, "/dataset")
    for at, pointer in used.items():
        for doubt in filter(matters, table.columns[at].doubts):
            raise refusal(doubt, pointer, is_feature=at in features)
    return (*table.notes, *(note for at in used for note in table.columns[at].notes))


def refusal(doubt: Doubt, pointer: str | None = None, *, is_feature: bool = False) -> InvalidInputError:
    """Only a feature can be text, or be left out."""
    choices = [choice for choice in doubt.choices if is_feature or choice.meaning != "the values are categories"]
    ways = [f"Read the file with {', or with '.join(map(_in_words, choices))}."] if choices else []
    ways += [doubt.rewrite] if doubt.rewrite else []
    ways += ["A fit without this column is not affected."] if is_feature else []
    return InvalidInputError(
        doubt.reason, doubt.pointer or pointer, code=doubt.code, remedy=" ".join(ways), choices=choices
    )


def _in_words(choice: Choice) -> str:
    settings = [
        f"{name}={printable(str(value))}"
        for name, values in choice.fix["upload"].items()
        for value in (values if isinstance(values, list) else [values])
    ]
    return f"{' and '.join(settings)} if {choice.meaning}"
