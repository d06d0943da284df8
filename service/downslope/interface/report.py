"""A reply as a table between two paragraphs, for a terminal or a notebook."""

import math
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from html import escape
from itertools import zip_longest

from downslope.schemas.datasets import Model
from downslope.schemas.inference import Cluster, Hac, Inference
from downslope.schemas.replies import (
    AnalyzeResponse,
    CompareResponse,
    DataReport,
    FitResponse,
    Notice,
    Run,
)
from downslope.schemas.selection import SelectResponse
from downslope.wording import counted, printable, quoted

_WIDTH = 100


@dataclass(frozen=True)
class Report:
    before: list[str]
    rows: list[tuple[str, ...]]
    """The headings first. A row starts with its name, and an empty one is a gap."""
    after: list[str]

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in self.rows]
        first, *widths = (
            max(map(_width, column)) for column in zip(*filter(None, rows), strict=True)
        )
        table = [
            "   ".join(
                [row[0] + " " * (first - _width(row[0])), *map(str.rjust, row[1:], widths)]
            ).rstrip()
            if row
            else ""
            for row in rows
        ]
        return "\n".join([*_wrapped(self.before), "", *table, "", *_wrapped(self.after)]).rstrip()

    def html(self) -> str:
        def tags(name: str, texts: Iterable[str]) -> str:
            # A notebook would typeset what stands between two dollar signs, but not across elements.
            safe = (escape(printable(text)).replace("$", "<span>$</span>") for text in texts)
            return "".join(f"<{name}>{text}</{name}>" for text in safe)

        body = "".join(
            f"<tr>{tags('th', row[:1])}{tags('td', row[1:])}</tr>" for row in self.rows[1:] if row
        )
        table = f"<table><thead><tr>{tags('th', self.rows[0])}</tr></thead><tbody>{body}</tbody></table>"
        return f"<div>{tags('p', self.before)}{table}{tags('p', self.after)}</div>"


def describe_fit(
    reply: FitResponse, word: Callable[[Notice], str] = lambda notice: notice.message
) -> Report:
    """`word` lets the command line give advice in its own terms."""
    exact = reply.closed_form
    rows: list[tuple[str, ...]] = [("", "fitted", "exact", "difference", "std. error")]
    best_parameters = (
        reply.comparison.parameter_error if exact.parameters is None else exact.parameters
    )  # All NaN.
    columns = (
        reply.parameters,
        best_parameters,
        reply.comparison.parameter_error,
        exact.standard_errors,
    )
    for name, fitted, best, difference, error in zip(reply.parameter_names, *columns, strict=True):
        rows.append(
            (name, _number(fitted, 7), _number(best, 7), _number(difference, 2), _number(error, 3))
        )
    rows.append(())
    rows.append(
        (
            "cost",
            _number(reply.cost, 7),
            _number(exact.cost, 7),
            _number(reply.comparison.cost_gap, 2),
            "",
        )
    )
    rows.append(("R²", _number(reply.metrics.r_squared, 7), _number(exact.r_squared, 7), "", ""))
    for name, value in (("log loss", reply.metrics.log_loss), ("accuracy", reply.metrics.accuracy)):
        rows += [] if value is None else [(name, _number(value, 7), "", "", "")]
    return Report(
        _data(reply.data) + _model(reply.model),
        _with_tests(rows, reply),
        [*_figures(reply), _verdict(reply), *(f"Warning: {word(each)}" for each in reply.warnings)],
    )


def _with_tests(rows: list[tuple[str, ...]], reply: FitResponse) -> list[tuple[str, ...]]:
    exact, inference = reply.closed_form, reply.inference or Inference()
    if exact.t_values is None or exact.degrees_of_freedom is None:
        return rows
    kind = inference.covariance
    is_t = kind == "quasi" or exact.clusters is not None
    if kind in ("auto", "classical"):
        is_t = exact.residual_sd is not None
    tests = [
        (
            "t" if is_t else "z",
            "p",
            f"{50 * (1 - inference.level):g}%",
            f"{50 * (1 + inference.level):g}%",
        )
    ]
    for t, p, (low, high) in zip(
        exact.t_values, exact.p_values, exact.confidence_intervals, strict=True
    ):
        tests.append((_number(t, 3), _number(p, 2), _number(low, 4), _number(high, 4)))
    return [row and row + more for row, more in zip_longest(rows, tests, fillvalue=("",) * 4)]


def _figures(reply: FitResponse) -> list[str]:
    exact = reply.closed_form
    lines = []
    if exact.degrees_of_freedom is not None:
        test = f"F {_number(exact.f_statistic, 4)} (p {_number(exact.f_p_value, 2)})"
        figures = (
            []
            if exact.residual_sd is None
            else [f"Adjusted R² {_number(exact.adjusted_r_squared, 4)}", test]
        )
        figures += [f"AIC {_number(exact.aic, 6)}", f"BIC {_number(exact.bic, 6)}"]
        lines.append(
            f"{', '.join(figures)}; {counted(exact.degrees_of_freedom, 'degree')} of freedom."
        )
        lines += _kind_of_errors(reply)
    if exact.validation_rmse is not None:
        fitted = (
            reply.metrics.rmse if reply.converged else None
        )  # The other three are the optimum's.
        lines.append(
            f"Held out: RMSE {_number(exact.validation_rmse, 4)}, R² {_number(exact.validation_r_squared, 4)}. "
            f"Fitted: RMSE {_number(fitted, 4)}, R² {_number(exact.r_squared, 4)}."
        )
    return lines


def _kind_of_errors(reply: FitResponse) -> list[str]:
    """Return a line that names the standard errors, except for plain least squares."""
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


def describe_selection(reply: SelectResponse) -> Report:
    rows: list[tuple[str, ...]] = [("", "parameters", "RMSE", "std. error", "")]
    for at, each in enumerate(reply.candidates):
        numbers = _number(each.cv_rmse, 5), _number(each.cv_standard_error, 2)
        rows.append(
            (each.label, f"{each.parameters:,}", *numbers, "best" if at == reply.best else "")
        )
    return Report(
        [
            f"Target: {quoted(reply.target)}, in {counted(reply.rows_used, 'row')} "
            f"and {counted(reply.folds, 'fold')}.",
            *_classes(reply.classes),
        ],
        rows,
        [f"{each.label}: {each.reason}" for each in reply.candidates if each.reason]
        + [f"Warning: {notice.message}" for notice in reply.warnings],
    )


def describe_comparison(reply: CompareResponse) -> Report:
    rows: list[tuple[str, ...]] = [
        ("", "outcome", "steps", "passes to converge", "cost", "relative cost gap")
    ]
    for placing in reply.ranking:
        run = reply.runs[placing.run]
        numbers = (
            _number(placing.passes_to_converge, 4),
            _number(run.cost, 7),
            _number(placing.relative_cost_gap, 2),
        )
        rows.append((run.label, _outcome(run).lower(), f"{run.steps:,}", *numbers))
    rows += [(), ("exact", "", "", "", _number(reply.closed_form.cost, 7), "")]
    about_runs = [
        f"Warning for {run.label}: {notice.message}"
        for run in reply.runs
        for notice in run.warnings
    ]
    return Report(
        _data(reply.data) + _model(reply.model),
        rows,
        [f"Warning: {notice.message}" for notice in reply.warnings] + about_runs,
    )


def describe_analysis(reply: AnalyzeResponse) -> Report:
    rows: list[tuple[str, ...]] = [
        ("", "scaling", "learning rate", "stable below", "momentum", "predicted steps")
    ]
    for method, config in reply.recommended.items():
        found = reply.scalings[dict(config)["scaling"]].methods[method]
        numbers = (found.best_learning_rate, found.max_stable_learning_rate, found.best_momentum)
        steps = "-" if found.predicted_steps is None else f"{found.predicted_steps:,}"
        rows.append((method, found.scaling, *(_number(number, 4) for number in numbers), steps))
    conditions = [
        f"{_number(each.condition_number, 3)} with scaling {name}"
        for name, each in reply.scalings.items()
    ]
    facts = f"Rank {reply.rank:,} of {len(reply.parameter_names):,}. Condition number: {', '.join(conditions)}."
    return Report(
        [*_data(reply.data), facts],
        rows,
        [f"Warning: {notice.message}" for notice in reply.warnings],
    )


def _data(data: DataReport) -> list[str]:
    others = [
        f"{count:,} {why}"
        for count, why in ((data.rows_dropped, "dropped"), (data.rows_held_out, "held out"))
        if count
    ]
    aside = f" ({', '.join(others)})" if others else ""
    return [
        f"Target: {quoted(data.target)}, in {counted(data.rows_used, 'row')}{aside}.",
        *_classes(data.classes),
        *(f"Left out {quoted(column.name)}: {column.reason}." for column in data.columns_left_out),
        *(
            f"The levels of {quoted(name)} are measured from {quoted(level)}."
            for name, level in data.baseline_levels.items()
        ),
    ]


def _classes(classes: list[str] | None) -> list[str]:
    if not classes:
        return []
    return [f"The fit is the probability of {quoted(classes[1])}, against {quoted(classes[0])}."]


def _model(model: Model | None) -> list[str]:
    if model is None or model.loss == "squared":
        return []
    return [
        f"Loss: {model.loss}" + (f", with δ {model.huber_delta:g}." if model.huber_delta else ".")
    ]


def _outcome(run: Run) -> str:
    return (
        "Diverged"
        if run.stop_reason == "diverged"
        else "Converged"
        if run.converged
        else "Not converged"
    )


def _verdict(run: Run) -> str:
    if run.stop_reason == "closed_form":
        return (
            "Solved exactly, with no descent."
            if run.converged
            else "Not every parameter has an optimum to solve for."
        )
    rate = vars(run.optimizer)["learning_rate"]
    if isinstance(rate, list):
        pace = "listed learning rates"
    else:
        pace = f"{rate} line search" if isinstance(rate, str) else f"learning rate {rate:.4g}"
    return (
        f"{_outcome(run)} after {counted(run.steps, 'step')} of {run.optimizer.method} ({pace}, scaling "
        f"{run.diagnostics.scaling}); relative cost gap {run.comparison.relative_cost_gap:.2g}."
    )


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.{digits}g}"


def _width(text: str) -> int:
    if (
        max(text, default="") < "\u0300"
    ):  # Before the first accent that combines, and the first wide character.
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrapped(paragraphs: list[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(
        _WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    return [line for text in paragraphs for line in wrapper.wrap(printable(text))]
