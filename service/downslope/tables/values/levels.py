"""Which spellings in a text column are one level."""

import re
from collections.abc import Iterable, Mapping

from downslope.tables.names import folded, normalized

# Case may be all that tells two codes apart, as in mW and MW, or the genotypes AaBb and AABB.
_CODE = re.compile(r"(?!no$)..?|(?:(.)\1)+")


def level_key(text: str) -> str:
    """What the spellings of one level share. They may differ in spacing, width, a final period and a word's case."""
    text = normalized(text).removesuffix(".")
    return text if _CODE.fullmatch(text.casefold()) else text.casefold()


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each spelling, the commonest one of its level."""
    usual: dict[str, str] = {}
    return {
        text: usual.setdefault(level_key(text), text)
        for text in sorted(counts, key=lambda text: -counts[text])
    }


def case_twins(levels: Iterable[str]) -> tuple[str, str] | None:
    """Two levels that differ only in case."""
    seen: dict[str, str] = {}
    for level in levels:
        if (other := seen.setdefault(folded(level), level)) != level:
            return other, level
    return None
