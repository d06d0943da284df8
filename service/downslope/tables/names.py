"""Column names are made unique when a table is read, and found again even if spelled loosely."""

import difflib
import unicodedata
from collections.abc import Sequence

from downslope.errors import InvalidInputError
from downslope.tables.values.cells import tidy
from downslope.wording import quoted, quoted_list

_LONGEST_COMPARED = 100
"""Only so many characters are compared for a suggestion, since `difflib` takes quadratic time."""


def unique_names(labels: Sequence[str | None]) -> list[str]:
    """Return a different name for each label: `column_3` for none, and `x_2` for a second `x`."""
    taken = set(labels)
    given = set()
    copies: dict[str, int] = {}
    names = []
    for number, label in enumerate(labels, 1):
        stem = label or f"column_{number}"
        name = stem
        if not label or label in given:
            while name in taken:
                copies[stem] = copies.get(stem, 1) + 1
                name = f"{stem}_{copies[stem]}"
        given.add(name)
        taken.add(name)
        names.append(name)
    return names


def normalized(text: str) -> str:
    """Return the text without its padding, odd spaces and full-width forms."""
    return " ".join(unicodedata.normalize("NFKC", tidy(text)).split())


def folded(text: str) -> str:
    """Return the text without its padding, odd spaces, full-width forms and capitals."""
    return normalized(text).casefold()


class NameIndex:
    """The index finds a column by its exact name, or else by one in another case or spacing."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._exact: dict[str, int] = {}
        self._loose: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._exact[name] = position
            self._loose.setdefault(folded(name), []).append(position)

    def matches(self, name: str) -> list[int]:
        """Return the positions of all the columns that a name may mean."""
        for spelling in (name, tidy(name)):
            if spelling in self._exact:
                return [self._exact[spelling]]
        return self._loose.get(folded(name), [])

    def find(self, name: str, pointer: str | None = None) -> int:
        """Return the position of the one column that a name means, or raise at `pointer`."""
        matches = self.matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            alike = quoted_list([self._names[position] for position in matches])
            message = f"{quoted(name)} could be any of the columns {alike}. Spell it exactly."
        else:
            message = self._describe_unknown(name)
        raise InvalidInputError(message, pointer)

    def _describe_unknown(self, name: str) -> str:
        """Return the message for a name that no column has, with the closest ones."""
        names = self._names
        name_of = {key[:_LONGEST_COMPARED]: names[found[0]] for key, found in self._loose.items()}
        closest = difflib.get_close_matches(folded(name)[:_LONGEST_COMPARED], name_of, cutoff=0.5)
        message = f"There is no column {quoted(name)}."
        if closest:
            message += f" The closest: {quoted_list([name_of[key] for key in closest])}."
        if names[0].startswith("column_") and names[-1].startswith("column_"):
            message += (
                " No header was found in the file; if it has one, read it with header_row set to "
                "its line."
            )
        return f"{message} The columns are {quoted_list(names)}."
