"""Column names: made unique when a table is read, and found again when a request spells them loosely."""

import difflib
import unicodedata
from collections.abc import Sequence

from downslope.errors import InvalidInputError
from downslope.tables.values.cells import tidy
from downslope.wording import quoted, quoted_list

_LONGEST_COMPARED = 100


def unique_names(labels: Sequence[str]) -> list[str]:
    """Name an unnamed column `column_3`, and a second `x` `x_2`."""
    taken = set(labels)
    given: set[str] = set()
    copies: dict[str, int] = {}
    names = []
    for position, text in enumerate(labels, 1):
        stem = name = text or f"column_{position}"
        if not text or text in given:
            while name in taken:
                copies[stem] = copies.get(stem, 1) + 1
                name = f"{stem}_{copies[stem]}"
        given.add(name)
        taken.add(name)
        names.append(name)
    return names


def normalized(text: str) -> str:
    """The text without its padding, odd spaces and full-width forms."""
    return " ".join(unicodedata.normalize("NFKC", tidy(text)).split())


def folded(text: str) -> str:
    return normalized(text).casefold()


class NameIndex:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._exact = {name: position for position, name in enumerate(names)}
        self._loose: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._loose.setdefault(folded(name), []).append(position)

    def matches(self, name: str) -> list[int]:
        for spelling in (name, tidy(name)):
            if spelling in self._exact:
                return [self._exact[spelling]]
        return self._loose.get(folded(name), [])

    def find(self, name: str, pointer: str | None = None) -> int:
        matches = self.matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            alike = quoted_list([self._names[position] for position in matches])
            raise InvalidInputError(
                f"{quoted(name)} could be any of the columns {alike}. Spell it exactly.", pointer
            )
        short = {
            key[:_LONGEST_COMPARED]: self._names[found[0]] for key, found in self._loose.items()
        }
        closest = difflib.get_close_matches(
            folded(name)[:_LONGEST_COMPARED], short, n=3, cutoff=0.5
        )
        advice = f" The closest: {quoted_list([short[key] for key in closest])}." if closest else ""
        if self._names[-1].startswith("column_") and self._names[0].startswith("column_"):
            advice += " No header was found in the file; if it has one, read it with header_row set to its line."
        raise InvalidInputError(
            f"There is no column {quoted(name)}.{advice} The columns are {quoted_list(self._names)}.",
            pointer,
        )
