"""The reply to a check as Python gets it."""

from typing import Any

from downslope.interface.files import FilePath
from downslope.interface.report import Report
from downslope.interface.results import Picture, Result, picture_spec
from downslope.schemas.checks import CheckPlotOptions, CheckResponse
from downslope.schemas.decoding import validate

SHOWN_PARAMETERS = 10


class CheckResult(CheckResponse, Result):
    """What `POST /v1/check` answers."""

    def plot(self, path: FilePath | None = None, **options: Any) -> Picture:
        """Draw the two paths, and save the picture if a path is given.

        The options are `format`, `width` and `height`.
        """
        spec = picture_spec("cost", path, options)  # That page also has two panels.
        validate(options | {"format": spec.format}, CheckPlotOptions)
        return self._picture(spec, path)

    def _report(self) -> Report:
        expected = self.expected_update
        actual = self.actual_update
        if expected is None or actual is None:
            rows = [
                ["", "greatest error", "tolerance"],
                ["one step", f"{self.max_error:.2g}", f"{self.tolerance:.2g}"],
            ]
            return Report([self.message], rows, [])
        errors = actual - expected
        rows = [[f"step {self.first_mismatch:,}", "expected", "actual", "difference"]]
        worst = (-abs(errors)).argsort()[:SHOWN_PARAMETERS]
        for index in sorted(worst):
            numbers = [f"{expected[index]:.7g}", f"{actual[index]:.7g}", f"{errors[index]:.2g}"]
            rows.append([self.parameter_names[index], *numbers])
        causes = []
        for cause in self.explanations:
            if cause.code == "stopped_early":
                causes.append(f"{cause.code}: {cause.message}")
            else:
                causes.append(f"{cause.code} reproduces every step. {cause.message}")
        return Report([self.message], rows, causes)
