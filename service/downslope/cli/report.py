"""A fit's reply as lines of plain text."""

import math
import textwrap
from collections.abc import Callable, Iterator

from rich.cells import cell_len

from downslope.schemas.replies import FitResponse
from downslope.schemas.tables import FileFormat
from downslope.wording import counted, printable, quoted

_WIDTH = 100


def describe_fit(reply: FitResponse, found: FileFormat, reword: Callable[[str], str]) -> Iterator[str]:
    """`reword` adapts the service's advice to the command line."""
    how = found.model_dump(exclude={"type", "notes"}, exclude_none=True)
    settings = [f"{name.replace('_', ' ')} {value or 'none'}" for name, value in how.items()]
    yield from _wrapped(f"Read: {', '.join([found.type, *settings])}.")
    warned = {warning.message for warning in reply.warnings}
    for note in found.notes:
        yield from () if note in warned else _wrapped(reword(note))
    data = reply.data
    dropped = f" ({data.rows_dropped:,} dropped)" if data.rows_dropped else ""
    yield f"Target: {quoted(data.target)}, in {counted(data.rows_used, 'row')}{dropped}."
    for column in data.columns_left_out:
        yield from _wrapped(f"Left out {quoted(column.name)}: {column.reason}.")
    for name, level in data.baseline_levels.items():
        yield from _wrapped(f"The levels of {quoted(name)} are measured from {quoted(level)}.")
    yield ""
    yield from _coefficients(reply)
    yield ""
    yield from _wrapped(_verdict(reply))
    for warning in reply.warnings:
        yield from _wrapped(f"Warning: {reword(warning.message)}")


def _coefficients(reply: FitResponse) -> Iterator[str]:
    exact = reply.closed_form
    rows = [("", "fitted", "exact", "difference", "std. error")]
    columns = (reply.parameters, exact.parameters, reply.comparison.parameter_error, exact.standard_errors)
    for name, fitted, best, difference, error in zip(reply.parameter_names, *columns, strict=True):
        rows.append((printable(name), _number(fitted, 7), _number(best, 7), _number(difference, 2), _number(error, 3)))
    rows.append(("", "", "", "", ""))
    rows.append(("cost", _number(reply.cost, 7), _number(exact.cost, 7), _number(reply.comparison.cost_gap, 2), ""))
    rows.append(("R²", _number(reply.metrics.r_squared, 7), _number(exact.r_squared, 7), "", ""))
    first, *widths = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    for name, *numbers in rows:
        cells = (number.rjust(width) for number, width in zip(numbers, widths, strict=True))
        yield "   ".join([name + " " * (first - cell_len(name)), *cells]).rstrip()


def _verdict(reply: FitResponse) -> str:
    optimizer = reply.optimizer
    if reply.stop_reason == "closed_form":
        return "Solved exactly, with no descent."
    outcome = "Diverged" if reply.stop_reason == "diverged" else "Converged" if reply.converged else "Not converged"
    return (
        f"{outcome} after {counted(reply.steps, 'step')} of {optimizer.method} (learning rate "
        f"{getattr(optimizer, 'learning_rate', math.nan):.4g}, scaling {reply.diagnostics.scaling}); "
        f"relative cost gap {reply.comparison.relative_cost_gap:.2g}."
    )


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.{digits}g}"


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(
        printable(text), _WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
