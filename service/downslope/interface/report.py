"""A reply as a table between two paragraphs, for a terminal or a notebook."""

import math
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from html import escape
from operator import attrgetter

from downslope.schemas import replies
from downslope.schemas.inference import Cluster, Hac, Inference
from downslope.schemas.selection import SelectResponse
from downslope.wording import counted, for_console, printable, quoted

_WIDTH = 100
_FIRST_COMBINING_ACCENT = "\u0300"
"""Every character before this one takes one column of a terminal."""


@dataclass(frozen=True)
class Report:
    """A table, with the paragraphs that come before it and after it."""

    before: list[str]
    rows: list[list[str]]
    """The headings come first. A row starts with its name, and an empty row is a blank line."""
    after: list[str]

    def text(self) -> str:
        """Return the report for a terminal, in characters that standard output can encode."""
        rows = [list(map(for_console, row)) for row in self._cells()]
        name_width, *widths = (max(map(_width, column)) for column in zip(*rows, strict=True))
        lines = [*_wrapped(self.before), ""]
        for name, *cells in rows:
            padding = " " * (name_width - _width(name))
            lines.append("   ".join([name + padding, *map(str.rjust, cells, widths)]).rstrip())
        return "\n".join([*lines, "", *_wrapped(self.after)]).rstrip()

    def html(self) -> str:
        headings, *rows = self._cells()
        body = "".join(
            f"<tr>{_tags('th', row[:1])}{_tags('td', row[1:])}</tr>" for row in rows if any(row)
        )
        return (
            f"<div>{_tags('p', self.before)}<table><thead><tr>{_tags('th', headings)}</tr></thead>"
            f"<tbody>{body}</tbody></table>{_tags('p', self.after)}</div>"
        )

    def _cells(self) -> list[list[str]]:
        """Return the rows, safe to print and filled with empty cells to one length."""
        length = len(self.rows[0])
        return [[*map(printable, row)] + [""] * (length - len(row)) for row in self.rows]


def describe_fit(
    reply: replies.FitResponse, word: Callable[[replies.Notice], str] = attrgetter("message")
) -> Report:
    """Return the report of a fit. `word` lets the command line put a warning in its own terms."""
    exact = reply.closed_form
    metrics = reply.metrics
    optimum = exact.parameters
    if optimum is None:
        optimum = reply.parameters * math.nan
    columns = [
        ["", *reply.parameter_names],
        _column("fitted", reply.parameters, 7),
        _column("exact", optimum, 7),
        _column("difference", reply.comparison.parameter_error, 2),
        _column("std. error", exact.standard_errors, 3),
        *_test_columns(reply),
    ]
    gap = _number(reply.comparison.cost_gap, 2)
    rows = [
        *map(list, zip(*columns, strict=True)),
        [],
        ["cost", _number(reply.cost, 7), _number(exact.cost, 7), gap],
        ["R²", _number(metrics.r_squared, 7), _number(exact.r_squared, 7)],
    ]
    for name, value in (("log loss", metrics.log_loss), ("accuracy", metrics.accuracy)):
        if value is not None:
            rows.append([name, _number(value, 7)])
    warnings = [f"Warning: {word(notice)}" for notice in reply.warnings]
    return Report(_problem(reply), rows, [*_statistics(reply), _verdict(reply), *warnings])


def _test_columns(reply: replies.FitResponse) -> list[list[str]]:
    """Return the columns of the tests and the confidence intervals, if there are any."""
    exact = reply.closed_form
    if exact.t_values is None or exact.degrees_of_freedom is None:
        return []
    inference = reply.inference or Inference()
    is_t = inference.covariance == "quasi" or exact.clusters is not None
    if inference.covariance in ("auto", "classical"):
        is_t = not (reply.model and reply.model.family.fixed_dispersion)
    low, high = exact.confidence_intervals.T
    return [
        _column("t" if is_t else "z", exact.t_values, 3),
        _column("p", exact.p_values, 2),
        _column(f"{50 * (1 - inference.level):g}%", low, 4),
        _column(f"{50 * (1 + inference.level):g}%", high, 4),
    ]


def _statistics(reply: replies.FitResponse) -> list[str]:
    """Return the lines about the optimum as a whole, and about the rows that were held out."""
    exact = reply.closed_form
    lines = []
    if exact.degrees_of_freedom is not None:
        least_squares = ""
        if exact.residual_sd is not None:
            least_squares = (
                f"Adjusted R² {_number(exact.adjusted_r_squared, 4)}, "
                f"F {_number(exact.f_statistic, 4)} (p {_number(exact.f_p_value, 2)}), "
            )
        lines.append(
            f"{least_squares}AIC {_number(exact.aic, 6)}, BIC {_number(exact.bic, 6)}; "
            f"{counted(exact.degrees_of_freedom, 'degree')} of freedom."
        )
        lines += _kind_of_errors(reply)
    if exact.validation_rmse is not None:
        # The other three figures are the optimum's, so the run's counts only if it got there.
        fitted_rmse = reply.metrics.rmse if reply.converged else None
        lines.append(
            f"Held out: RMSE {_number(exact.validation_rmse, 4)}, "
            f"R² {_number(exact.validation_r_squared, 4)}. "
            f"Fitted: RMSE {_number(fitted_rmse, 4)}, R² {_number(exact.r_squared, 4)}."
        )
    return lines


def _kind_of_errors(reply: replies.FitResponse) -> list[str]:
    """Return a line that names the standard errors, unless they are plain least squares'."""
    exact = reply.closed_form
    kind = (reply.inference or Inference(covariance="classical")).covariance
    if isinstance(kind, Cluster):
        words = f"clustered by {quoted(kind.cluster)}"
        if exact.clusters:
            freedom = counted(exact.clusters - 1, "degree")
            words += f", in {exact.clusters:,} clusters, so tests have {freedom} of freedom"
    elif isinstance(kind, Hac):
        words = f"Newey-West, {kind.hac} lags"
    elif kind == "quasi":
        words = f"quasi, for a dispersion of {_number(exact.dispersion, 3)}"
    elif kind == "classical" and exact.residual_sd is not None:
        return []
    else:
        words = kind
    return [f"Standard errors: {words}."]


def _verdict(run: replies.Run) -> str:
    """Return the sentence that says how the run ended."""
    if run.stop_reason == "closed_form":
        if run.converged:
            return "Solved exactly, with no descent."
        return "Not every parameter has an optimum to solve for."
    rate = vars(run.optimizer)["learning_rate"]
    if isinstance(rate, list):
        pace = "listed learning rates"
    elif isinstance(rate, str):
        pace = f"{rate} line search"
    else:
        pace = f"learning rate {rate:.4g}"
    return (
        f"{_outcome(run)} after {counted(run.steps, 'step')} of {run.optimizer.method} "
        f"({pace}, scaling {run.diagnostics.scaling}); "
        f"relative cost gap {run.comparison.relative_cost_gap:.2g}."
    )


def _outcome(run: replies.Run) -> str:
    if run.stop_reason == "diverged":
        return "Diverged"
    if run.converged:
        return "Converged"
    return "Not converged"


def describe_comparison(reply: replies.CompareResponse) -> Report:
    """Return the report of a comparison, with the best run first."""
    rows = [["", "outcome", "steps", "passes to converge", "cost", "relative cost gap"]]
    for placing in reply.ranking:
        run = reply.runs[placing.run]
        rows.append(
            [
                run.label,
                _outcome(run).lower(),
                f"{run.steps:,}",
                _number(placing.passes_to_converge, 4),
                _number(run.cost, 7),
                _number(placing.relative_cost_gap, 2),
            ]
        )
    rows += [[], ["exact", "", "", "", _number(reply.closed_form.cost, 7)]]
    warnings = _warnings(reply.warnings)
    for run in reply.runs:
        warnings += _warnings(run.warnings, f"Warning for {run.label}")
    return Report(_problem(reply), rows, warnings)


def describe_analysis(reply: replies.AnalyzeResponse) -> Report:
    """Return the report of an analysis, with each method at its recommended settings."""
    rows = [["", "scaling", "learning rate", "stable below", "momentum", "predicted steps"]]
    for method, optimizer in reply.recommended.items():
        best = reply.scalings[dict(optimizer)["scaling"]].methods[method]
        rows.append(
            [
                method,
                best.scaling,
                _number(best.best_learning_rate, 4),
                _number(best.max_stable_learning_rate, 4),
                _number(best.best_momentum, 4),
                "-" if best.predicted_steps is None else f"{best.predicted_steps:,}",
            ]
        )
    conditions = ", ".join(
        f"{_number(analysis.condition_number, 3)} with scaling {scaling}"
        for scaling, analysis in reply.scalings.items()
    )
    facts = (
        f"Rank {reply.rank:,} of {len(reply.parameter_names):,}. Condition number: {conditions}."
    )
    return Report([*_data(reply.data), facts], rows, _warnings(reply.warnings))


def describe_selection(reply: SelectResponse) -> Report:
    """Return the report of a cross-validation, with the candidates in their given order."""
    rows = [["", "parameters", "RMSE", "std. error", ""]]
    reasons = []
    for index, score in enumerate(reply.candidates):
        errors = [_number(score.cv_rmse, 5), _number(score.cv_standard_error, 2)]
        rows.append([score.label, f"{score.parameters:,}", *errors])
        if index == reply.best:
            rows[-1].append("best")
        if score.reason:
            reasons.append(f"{score.label}: {score.reason}")
    target = (
        f"Target: {quoted(reply.target)}, in {counted(reply.rows_used, 'row')} "
        f"and {counted(reply.folds, 'fold')}."
    )
    return Report([target, *_classes(reply.classes)], rows, reasons + _warnings(reply.warnings))


def _problem(reply: replies.OptimumReport) -> list[str]:
    """Return the lines about the data, and about the loss unless it is the squared one."""
    lines = _data(reply.data)
    model = reply.model
    if model and model.huber_delta:
        lines.append(f"Loss: {model.loss}, with δ {model.huber_delta:g}.")
    elif model and not model.family.quadratic:
        lines.append(f"Loss: {model.loss}.")
    return lines


def _data(data: replies.DataReport) -> list[str]:
    """Return the lines that say which rows and columns were used."""
    rows = counted(data.rows_used, "row")
    unused = {"dropped": data.rows_dropped, "held out": data.rows_held_out}
    if any(unused.values()):
        rows += f" ({', '.join(f'{count:,} {why}' for why, count in unused.items() if count)})"
    lines = [f"Target: {quoted(data.target)}, in {rows}.", *_classes(data.classes)]
    for column in data.columns_left_out:
        lines.append(f"Left out {quoted(column.name)}: {column.reason}.")
    for name, level in data.baseline_levels.items():
        lines.append(f"The levels of {quoted(name)} are measured from {quoted(level)}.")
    return lines


def _classes(classes: list[str] | None) -> list[str]:
    if not classes:
        return []
    return [f"The fit is the probability of {quoted(classes[1])}, against {quoted(classes[0])}."]


def _warnings(notices: list[replies.Notice], heading: str = "Warning") -> list[str]:
    return [f"{heading}: {notice.message}" for notice in notices]


def _column(heading: str, values: Iterable[float], digits: int) -> list[str]:
    return [heading, *(_number(value, digits) for value in values)]


def _number(value: float | None, digits: int) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:.{digits}g}"


def _width(text: str) -> int:
    """Return the number of columns that the text takes in a terminal."""
    if max(text, default="") < _FIRST_COMBINING_ACCENT:
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrapped(paragraphs: list[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(
        _WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    return [line for text in paragraphs for line in wrapper.wrap(for_console(printable(text)))]


def _tags(name: str, texts: Iterable[str]) -> str:
    """Return each text in an HTML element of this name."""
    # A notebook typesets what stands between two dollar signs, but not across elements.
    safe = (escape(printable(text)).replace("$", "<span>$</span>") for text in texts)
    return "".join(f"<{name}>{text}</{name}>" for text in safe)
