"""This module finds the rows that sum up other rows, such as totals and means.

Such a row is proven if its numbers could hardly agree by chance, and doubtful if it only looks like
one. `columns` is always a list of the table's numeric columns, each of shape (rows,).
"""

import re

import numpy as np
from numpy.typing import NDArray

from downslope.tables.layout.evidence import ROUNDOFF, Suspects, last_digits, precision
from downslope.tables.table import Floats
from downslope.tables.values.cells import Cells

Rows = NDArray[np.intp]
ProvenAndDoubtful = tuple[list[int], list[int]]

_TOTAL = r"(sub-?|grand-?)?totals?|totale|totaal|sum|summe|gesamt|合计|合計|итого|mean|avg"
CLAIM = re.compile(rf"(\w+ ){{0,3}}({_TOTAL})( général| general)?:?", re.IGNORECASE)
"""A label that claims to be a summary, such as "North total"."""
_HINT = re.compile(rf"(\w+ ){{0,3}}({_TOTAL}|average|median)\b.*|all|overall", re.IGNORECASE)
"""A label that may be a summary or a name, such as "Total Energies" or "All"."""
_STATISTIC = re.compile(
    r"(min|max)(imum)?|count|n|range|var(iance)?|s\.?[de]\.?|sem|(std|st\. ?dev|standard ).*",
    re.IGNORECASE,
)
"""A label that counts only in the last rows of a table, such as "SD"."""
_COMMONEST_LABELS = {
    case(word)
    for word in ("total", "subtotal", "grand total", "mean", "average")
    for case in (str.lower, str.upper, str.title, str.capitalize)
}

_MOST_MATCHED = 10_000
"""Past so many distinct cells only the commonest labels are looked for, which needs no pattern."""
_MOST_COMPARED = 200_000
"""So many numbers of labelled rows are compared at most, which bounds the memory."""
_CLOSING_ROWS = 12
"""A closing block of statistics is looked for in so many of the last rows."""
_GROUP_SIZES = (64, 10_000)
"""The end of a group is looked for within so many rows, nearby first since that is cheap."""
_DWARFS = 4
"""A row that only nearly adds up is in doubt if it is this many times the largest other one."""
_PROOF_WITH_LABEL = 3
"""This much evidence, a chance of 1 in 1,000, proves a row whose label suggests a summary."""
_DOUBT_WITHOUT_LABEL = 4
"""This much evidence, a chance of 1 in 10,000, puts closing rows without a label in doubt."""


def summary_labels(cells: Cells) -> dict[int, str]:
    """Return the cells of a column that look like the label of a summary, by rising row."""
    if len(cells.values) <= _MOST_MATCHED:
        codes = [
            code
            for code, cell in enumerate(cells.values)
            if isinstance(cell, str) and _HINT.fullmatch(cell)
        ]
    else:
        codes = list(map(cells.values.index, _COMMONEST_LABELS.intersection(cells.values)))
    return {row: str(cells.at(row)) for row in cells.rows_with(codes).tolist()}


def closing_statistics(columns: list[Floats], spelled: list[Cells]) -> ProvenAndDoubtful:
    """Return the rows of a last block that holds statistics of all the rows above it.

    `spelled` has the columns in which their labels may stand.
    """
    count = len(columns[0])
    tail = np.arange(max(2, count - _CLOSING_ROWS), count)
    labels = _closing_labels(spelled, tail)
    for start in sorted({*labels, *_rows_near_mean(columns, tail)}):
        block = np.arange(start, count)
        statistics = np.transpose([_statistics(values[:start]) for values in columns])[:, :, None]
        parts = np.full(statistics.shape, start)
        agrees, evidence, _ = Suspects(columns, block).compare(statistics, parts, sums=1)
        if not agrees[0] or any(row in labels for row in block[~agrees]):
            continue
        if start not in labels:
            if agrees.all() and start >= 4 and evidence.min() >= _DOUBT_WITHOUT_LABEL:
                return [], block.tolist()
        elif labels[start].lower() != "all":  # That may be a group; `labelled_totals` can tell.
            if evidence[agrees].sum() >= _PROOF_WITH_LABEL and evidence[agrees].mean() >= 2:
                return block[agrees].tolist(), block[~agrees].tolist()
            if _STATISTIC.fullmatch(labels[start]) and evidence[0] > 1:
                return [], block.tolist()
    return [], []


def _closing_labels(spelled: list[Cells], rows: Rows) -> dict[int, str]:
    """Return the first label of a summary or a statistic in each of these rows that has one."""
    labels: dict[int, str] = {}
    for cells in spelled:
        for row in rows.tolist():
            text = str(cells.at(row))
            is_label = _HINT.fullmatch(text) or _STATISTIC.fullmatch(text)
            # A word that other rows have too is a category, even if it is "Total".
            if is_label and (cells.codes == cells.codes[row]).sum() == 1:
                labels.setdefault(row, text)
    return labels


def _rows_near_mean(columns: list[Floats], rows: Rows) -> list[int]:
    """Return those of the last `rows` that hold the means of all the rows above them.

    Small whole numbers often do so by chance, so a row needs a fraction or a number over 100.
    """
    near = np.ones(len(rows), dtype=bool)
    telling = ~near
    for values in columns:
        last = values[rows]
        missing = np.isnan(values)
        sums_above = values.sum(where=~missing) - np.nancumsum(last[::-1])[::-1]
        means_above = sums_above / (rows - missing.sum())
        near &= ~(abs(means_above - last) > last_digits(last) + ROUNDOFF * abs(last))
        telling |= (last % 1 > 0) | (abs(last) > 100)
        if not near.any():  # One column nearly always rules them out.
            break
    return list(rows[near & telling].tolist())


def _statistics(values: Floats) -> list[float]:
    """Return the 13 statistics that a closing row may state of a column, with the sum first."""
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return [np.nan] * 13
    deviation = values.std(ddof=1)
    return [
        values.sum(),
        values.mean(),
        len(values),
        *np.percentile(values, [0, 25, 50, 75, 100]),
        deviation,
        deviation**2,
        deviation / np.sqrt(len(values)),
        values.std(),
        np.ptp(values),
    ]


def labelled_totals(columns: list[Floats], labels: dict[int, str]) -> ProvenAndDoubtful:
    """Return the labelled rows that hold the sums or the means of a group or of the table.

    `labels` has the label of each row to test, by rising row. It is "" for a row without one.
    """
    rows = np.array(list(labels))
    columns = columns[: max(2, _MOST_COMPARED // len(rows))]
    sums, sizes = _group_sums(columns, rows)
    suspects = Suspects(columns, rows)
    as_sums = suspects.compare(sums, sizes, sums=3)
    as_means = suspects.compare(sums / sizes, sizes, sums=0)
    are_means = as_means.holds & (as_means.evidence >= _PROOF_WITH_LABEL)
    adds_up = as_sums.holds | are_means
    evidence = np.where(as_sums.holds, as_sums.evidence, as_means.evidence * are_means)

    names, codes, counts = np.unique(list(labels.values()), return_inverse=True, return_counts=True)

    def label_mean(values: NDArray[np.float64 | np.bool_]) -> Floats:
        """Return, for each row, the mean of `values` over the rows that have the same label."""
        return (np.bincount(codes, values) / counts)[codes]

    claims = np.array([bool(CLAIM.fullmatch(name)) for name in names])[codes]
    unlabelled = (names == "")[codes]
    # A label whose rows seldom add up, or only as small numbers often do, is a category.
    usual_evidence = label_mean(evidence)
    agrees = adds_up & (label_mean(adds_up) > 0.5) & (claims | unlabelled | (usual_evidence >= 1.5))
    strong = usual_evidence >= _PROOF_WITH_LABEL
    supported = as_sums.plausible & (evidence[agrees].sum() > 1)
    proven = agrees & np.where(claims, strong | supported, strong & as_sums.plausible)

    is_last = rows == len(columns[0]) - 1
    stands_alone = (counts == 1)[codes] & (claims | (is_last & ~unlabelled))
    says_subtotal = np.char.startswith(np.char.lower(names), "sub")[codes]
    # A total that also counts rows which the file omits is too large to add up, whereas a brand
    # that is called "Total" is of the usual size.
    large_cells = (sizes[0] > 1) & (sums[0] > 0) & (suspects.values >= 0.9 * sums[0])
    always_large = claims & (label_mean(large_cells.mean(axis=0) > 0.5) == 1)
    doubtful = ~proven & (agrees | stands_alone | says_subtotal | always_large)
    return rows[proven].tolist(), rows[doubtful].tolist()


def _group_sums(columns: list[Floats], rows: Rows) -> tuple[Floats, Floats]:
    """Return the sums that these rows may state, and how many nonzero cells go into each.

    Both have the shape (3, columns, rows). The three are the group above each row, the group below
    it, and the whole table. The `rows` divide the groups and belong to none.
    """

    def add_up(parts: NDArray[np.float64 | np.bool_]) -> Floats:
        running = np.cumsum(parts)
        groups = np.diff(running[rows], prepend=0, append=running[-1])
        return np.array([groups[:-1], groups[1:], np.full(len(rows), running[-1])])

    sums, sizes = np.empty((2, 3, len(columns), len(rows)))
    for position, values in enumerate(columns):
        parts = np.where(np.isfinite(values), values, 0)
        parts[rows] = 0
        sums[:, position] = add_up(parts)
        sizes[:, position] = add_up(parts != 0)
    return sums, sizes


def unlabelled_total(columns: list[Floats]) -> ProvenAndDoubtful:
    """Return a row anywhere, such as "World", that holds the sums of all the others.

    Such a row holds half of a column's sum, and much more than any other row does.
    """
    for values in columns[:3]:
        sizes = values
        if np.isnan(values.sum()):  # A column without missing values is spared the copy.
            sizes = np.nan_to_num(values)
        row = int(sizes.argmax())
        half = sizes.sum() / 2
        if (
            abs(sizes[row] - half) < 0.01 * half
            and np.count_nonzero(sizes >= 0.48 * half) == 1
            and _is_beyond_chance(values, [row])
        ):
            return labelled_totals(columns, {row: ""})
    return [], []


def unlabelled_subtotals(columns: list[Floats]) -> list[int]:
    """Return the rows that each end a group with its sums, if such groups make up the table."""
    count = len(columns[0])
    # Decimals may have been rounded by two units in the last digit. Whole numbers must be exact.
    tolerances = [2 * (precision(values[:100]) % 1) for values in columns]
    ends = []
    start = 0
    while start < count - 1:
        end = _end_of_group(columns, tolerances, start)
        if end is None:
            return []
        ends.append(end)
        start = end + 1
        if 3 * len(ends) > start + 20:  # These are repeated rows, or small numbers that add up.
            return []
    if 1 < len(ends) <= count / 3 and any(_is_beyond_chance(values, ends) for values in columns):
        return ends
    return []


def _end_of_group(columns: list[Floats], tolerances: list[float], start: int) -> int | None:
    """Return the first row that holds the sums of the rows from `start` up to it, if any does."""
    for size in _GROUP_SIZES:
        window = slice(start, start + size + 1)
        is_sum = np.nan_to_num(columns[-1][window][1:]) != 0
        for values, tolerance in zip(columns, tolerances, strict=True):
            group = np.nan_to_num(values[window])
            stated = group[1:]
            is_sum &= abs(np.cumsum(group)[:-1] - stated) <= tolerance + ROUNDOFF * abs(stated)
        if is_sum.any():
            return start + 1 + int(is_sum.argmax())
    return None


def _is_beyond_chance(values: Floats, sums: list[int]) -> bool:
    """Return whether it means anything that the rows `sums` are the sums of other rows.

    Among a few small numbers, such as 0 and 1 or -1 and 1, a running sum soon meets the next one.
    True sums are larger than their parts, or else the parts are too varied to meet by chance.
    """
    parts = abs(np.nan_to_num(np.delete(values, sums)))
    parts = parts[parts > 0]
    if not len(parts):
        return False
    if not (values < 0).any() and np.nanmedian(values[sums]) > np.median(parts):
        return True
    return len(np.unique(parts)) > 3 and bool(parts.max() > 20 * precision(parts[:1000]))


def near_totals(columns: list[Floats]) -> list[int]:
    """Return the first or the last row if it dwarfs the others and is near their sum.

    A total misses the sum if the file omits some rows. The first row needs two such columns, since
    a table that is sorted by size often starts with a giant.
    """
    last = len(columns[0]) - 1
    rows = []
    if last > 1:
        if sum(_is_near_sum(values[0], values[1:]) for values in columns) > 1:
            rows.append(0)
        if any(_is_near_sum(values[-1], values[:-1]) for values in columns):
            rows.append(last)
    return rows


def _is_near_sum(value: float, others: Floats) -> bool:
    return bool(
        abs(value) > _DWARFS * abs(np.nan_to_num(others[0]))  # This spares most columns a pass.
        and abs(value) > _DWARFS * np.fmax.reduce(abs(others))
        and 0.75 < value / np.nansum(others) < 1.5
    )
