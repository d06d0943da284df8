"""Rows that sum up other rows. One is skipped if its numbers prove it, and asked about if it only looks like one."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downslope.tables.table import Floats
from downslope.tables.values.cells import Cells

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

_CASES = (str.lower, str.upper, str.title, str.capitalize)
_TOTAL = r"(sub-?|grand-?)?totals?|totale|totaal|sum|summe|gesamt|合计|合計|итого|mean|avg"
#: A label that claims to be a summary, one that may be, and one that may open a closing block of statistics.
CLAIM = re.compile(rf"(\w+ ){{0,3}}({_TOTAL})( général| general)?:?", re.IGNORECASE)
_HINT = re.compile(rf"(\w+ ){{0,3}}({_TOTAL}|average|median)\b.*|all|overall", re.IGNORECASE)
_OPENER = re.compile(
    r"(min|max)(imum)?|count|n|range|var(iance)?|s\.?[de]\.?|sem|(std|st\. ?dev|standard ).*",
    re.IGNORECASE,
)
_BARE = {
    case(word)
    for word in ("total", "subtotal", "grand total", "mean", "average")
    for case in _CASES
}
_MOST_LABELS = 10_000
_MOST_WEIGHED = 200_000
_CLOSING_ROWS = 12
_LONGEST_GROUP = 10_000
#: A row that only nearly adds up is in doubt if it is this many times the largest other one.
_DWARFS = 4
#: The evidence that is proof, with a label and without one. Evidence of 3 is a chance of 1 in 1,000.
_LABELLED, _UNLABELLED = 3, 4


def summary_labels(cells: Cells) -> dict[int, str]:
    """The rows of a column that are labelled like a summary."""
    if len(cells.values) <= _MOST_LABELS:
        codes = [
            code
            for code, cell in enumerate(cells.values)
            if isinstance(cell, str) and _HINT.fullmatch(cell)
        ]
    else:  # The commonest labels alone are much quicker to rule out.
        codes = [cells.values.index(word) for word in _BARE.intersection(cells.values)]
    rows = np.flatnonzero(np.isin(cells.codes, codes)).tolist() if codes else []
    return {row: str(cells.values[cells.codes[row]]) for row in rows}


def closing_statistics(columns: list[Floats], labels: list[Cells]) -> tuple[list[int], list[int]]:
    """The proven and the doubtful rows of a last block that holds statistics of all the rows above it."""
    rows = len(columns[0])
    tail = np.arange(max(2, rows - _CLOSING_ROWS), rows)
    words = {
        row: str(cells.values[cells.codes[row]])
        for cells in labels[::-1]
        for row in tail.tolist()
        if _opens(cells, row)
    }
    for start in sorted({*words, *_near_the_mean(columns, tail)}):
        block = np.arange(start, rows)
        above = (values[:start][np.isfinite(values[:start])] for values in columns)
        stated = _Stated.of(columns, block)
        statistics = np.array([_statistics(values) for values in above]).T[:, :, None]
        mostly, evidence, _ = stated.weigh(statistics, np.full(statistics.shape, start), sums=1)
        if not mostly[0] or any(row in words for row in block[~mostly]):
            continue
        if start not in words:
            if mostly.all() and start >= 4 and evidence.min() >= _UNLABELLED:
                return [], block.tolist()
        elif (
            words[start].lower() != "all"
        ):  # One row that is "All" may be a group, which `subtotals` tells apart.
            if evidence[mostly].sum() >= _LABELLED and evidence[mostly].mean() >= 2:
                return block[mostly].tolist(), block[~mostly].tolist()
            if _OPENER.fullmatch(words[start]) and evidence[0] > 1:
                return [], block.tolist()
    return [], []


def subtotals(columns: list[Floats], labels: dict[int, str]) -> tuple[list[int], list[int]]:
    """The proven and the doubtful among labelled rows, by the group above each, the group below, and the table."""
    rows, columns = np.array(sorted(labels)), columns[: max(2, _MOST_WEIGHED // len(labels))]
    names, kinds, counts = np.unique(
        [labels[row] for row in rows], return_inverse=True, return_counts=True
    )
    sums, sizes = np.empty((2, 3, len(columns), len(rows)))
    for at, values in enumerate(columns):
        parts = np.where(np.isfinite(values), values, 0)
        parts[rows] = 0
        sums[:, at], sizes[:, at] = _by_scope(parts, rows), _by_scope(parts != 0, rows)
    stated = _Stated.of(columns, rows)
    mostly, evidence, whole = stated.weigh(sums, sizes, sums=3)
    are_means, of_means, _ = stated.weigh(sums / sizes, sizes, sums=0)
    are_means &= of_means >= _LABELLED
    mostly, evidence = mostly | are_means, np.where(mostly, evidence, of_means * are_means)
    claims = np.array([bool(CLAIM.fullmatch(name)) for name in names])[kinds]
    # A label whose rows seldom add up, or only as small numbers often do, is a category.
    usual = (np.bincount(kinds, evidence) / counts)[kinds]
    agreeing = (
        mostly
        & (2 * np.bincount(kinds, mostly) > counts)[kinds]
        & (claims | (usual >= 1.5) | (names == "")[kinds])
    )
    strong = usual >= _LABELLED
    proven = agreeing & np.where(
        claims, strong | (whole & (evidence[agreeing].sum() > 1)), strong & whole
    )
    alone = (counts == 1)[kinds] & (claims | ((rows == len(columns[0]) - 1) & (names != "")[kinds]))
    partial = np.char.startswith(np.char.lower(names), "sub")[kinds]
    # A total that also counts rows which the file omits is too large to add up, and a brand is of the usual size.
    large = ((sizes[0] > 1) & (stated.values >= 0.9 * sums[0]) & (sums[0] > 0)).mean(axis=0) > 0.5
    partial |= claims & (np.bincount(kinds, large) == counts)[kinds]
    return rows[proven].tolist(), rows[~proven & (agreeing | alone | partial)].tolist()


def unlabelled_total(columns: list[Floats]) -> tuple[list[int], list[int]]:
    """A row anywhere, such as "World", that holds half of a column, and much more than any other row does."""
    for values in columns[:3]:
        sizes = np.nan_to_num(values) if np.isnan(values.sum()) else values
        row, half = int(sizes.argmax()), sizes.sum() / 2
        if (
            abs(sizes[row] - half) < 0.01 * half
            and np.count_nonzero(sizes >= 0.48 * half) == 1
            and _beyond_chance(values, [row])
        ):
            return subtotals(columns, {row: ""})
    return [], []


def unlabelled_subtotals(columns: list[Floats]) -> list[int]:
    """The rows that each end a group with its sums, if such groups make up the table."""
    found: list[int] = []
    start, rows = 0, len(columns[0])
    slacks = [unit if (unit := _units(values[:100]).min()) < 1 else 0 for values in columns]
    while start < rows - 1:
        for reach in (64, _LONGEST_GROUP):
            ends = np.ones(min(reach, rows - start - 1), dtype=bool)
            for values, slack in zip(columns, slacks, strict=True):
                group = np.nan_to_num(values[start : start + len(ends) + 1])
                ends &= abs(np.cumsum(group)[:-1] - group[1:]) <= 2 * slack + 1e-9 * abs(group[1:])
                ends &= (group[1:] != 0) | (values is not columns[-1])
            if ends.any():
                break
        else:
            return []
        found.append(start + 1 + int(ends.argmax()))
        start = found[-1] + 1
        if 3 * len(found) > start + 20:  # Repeated rows, or small numbers that add up by chance.
            return []
    if 1 < len(found) <= rows / 3 and any(_beyond_chance(values, found) for values in columns):
        return found
    return []


def _beyond_chance(values: Floats, sums: list[int]) -> bool:
    """Return whether it means anything that these rows are the sums of the rows before them.

    Among a few small numbers, such as 0 and 1 or -1 and 1, a running sum soon meets the next one.
    True sums are larger than their parts, or else the parts are too varied to meet by chance.
    """
    parts = abs(np.nan_to_num(np.delete(values, sums)))
    parts = parts[parts > 0]
    if not len(parts):
        return False
    if not (values < 0).any() and np.nanmedian(values[sums]) > np.median(parts):
        return True
    return len(np.unique(parts)) > 3 and bool(parts.max() > 20 * _units(parts[:1000]).min())


def nearly_total(columns: list[Floats]) -> list[int]:
    """Return the first or the last row if it dwarfs the others and is near their sum.

    A total misses the sum if the file omits some rows. The first row needs two such columns, since
    a table that is sorted by size often starts with a giant.
    """
    rows = len(columns[0])
    found = []
    for row, others, needed in ((0, slice(1, None), 2), (rows - 1, slice(-1), 1)):
        if rows > 2 and sum(_is_near_sum(each[row], each[others]) for each in columns) >= needed:
            found.append(row)
    return found


def _is_near_sum(value: float, others: Floats) -> bool:
    return bool(
        abs(value) > _DWARFS * abs(np.nan_to_num(others[0]))  # This spares most columns a pass.
        and abs(value) > _DWARFS * np.fmax.reduce(abs(others))
        and 0.75 < value / np.nansum(others) < 1.5
    )


@dataclass(frozen=True)
class _Stated:
    """The numbers of some rows, of shape (columns, rows), and what is usual in each column, of shape (columns, 1)."""

    values: Floats
    #: One unit in the last digit that is written in the other rows.
    unit: Floats
    least: Floats
    greatest: Floats

    @classmethod
    def of(cls, columns: list[Floats], rows: Rows) -> "_Stated":
        others = (np.append(np.delete(values, rows), np.nan) for values in columns)
        usual = np.array(
            [[_units(v[:1000]).min(), np.fmin.reduce(v), np.fmax.reduce(v)] for v in others]
        )
        return cls(np.array([values[rows] for values in columns]), *usual.T[:, :, None])

    def weigh(
        self, computed: Floats, parts: NDArray[np.number], sums: int
    ) -> tuple[Mask, Floats, Mask]:
        """By the best of the explanations `computed`, each from so many `parts`, of shape (any, columns, rows).

        The first `sums` of them are sums, in which rounding errors add up.

        For each row: whether most of its numbers agree within rounding, the evidence in that, and whether the others
        lie within their columns' range, as a rate or an average does.
        """
        values, written = self.values, _units(self.values) / 2
        filled, miss = np.isfinite(values) & (values != 0), abs(computed - values)
        errors = np.where(np.arange(len(computed))[:, None, None] < sums, np.sqrt(parts), 0.5)
        rounding = np.minimum(self.unit * errors, 0.02 * abs(computed))
        agree = filled & (miss <= written + rounding + 1e-9 * abs(values))
        spread = np.fmax(self.greatest, values) - np.fmin(self.least, values)
        odds = spread / (2 * np.maximum(miss, written + 1e-9 * spread))
        evidence = np.log10(np.where(agree & (parts > 1) & (odds > 1), odds, 1)).sum(axis=1)
        best, each = (agree.sum(axis=1) + evidence / 1e3).argmax(axis=0), np.arange(values.shape[1])
        agree = agree[best, :, each].T
        ordinary = agree | ~filled | ((self.least <= values) & (values <= self.greatest))
        whole = ordinary.all(axis=0)
        return (
            2 * agree.sum(axis=0) + (whole & agree.any(axis=0)) > filled.sum(axis=0),
            evidence[best, each],
            whole,
        )


def _units(values: Floats) -> Floats:
    """One unit in each value's last decimal, or 0 if it has many. A gap counts as a whole number."""
    exact = [~(abs(np.round(values, decimals) - values) > 0) for decimals in range(7)]
    return np.select(exact, [10.0**-decimals for decimals in range(7)], 0.0)


def _statistics(values: Floats) -> list[float]:
    if len(values) < 2:
        return [np.nan] * 13
    quartiles, deviation = np.percentile(values, [0, 25, 50, 75, 100]), values.std(ddof=1)
    spreads = [
        deviation,
        deviation**2,
        deviation / np.sqrt(len(values)),
        values.std(),
        np.ptp(values),
    ]
    return [values.sum(), values.mean(), len(values), *quartiles, *spreads]


def _by_scope(parts: NDArray[np.float64 | np.bool_], rows: Rows) -> Floats:
    running = np.cumsum(parts)
    groups = np.diff(running[rows], prepend=0, append=running[-1])
    return np.array([groups[:-1], groups[1:], np.full(len(rows), running[-1])])


def _opens(cells: Cells, row: int) -> bool:
    """A word that other rows have too is a category, even if it is "Total"."""
    word = str(cells.values[cells.codes[row]])
    return (
        bool(_HINT.fullmatch(word) or _OPENER.fullmatch(word))
        and (cells.codes == cells.codes[row]).sum() == 1
    )


def _near_the_mean(columns: list[Floats], rows: Rows) -> list[int]:
    """Those of the last rows that are the mean of all rows above. Small whole numbers often are, and do not count."""
    near, exact = np.ones(len(rows), dtype=bool), np.zeros(len(rows), dtype=bool)
    for values in columns:
        if near.any():  # One column nearly always rules them out.
            last, gaps = values[rows], np.isnan(values)
            above = values.sum(where=~gaps) - np.nancumsum(last[::-1])[::-1]
            near &= ~(abs(above / (rows - gaps.sum()) - last) > _units(last) + 1e-9 * abs(last))
            exact |= (last % 1 > 0) | (abs(last) > 100)
    return list(rows[near & exact].tolist())
