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
        if self.expected_update is None or self.actual_update is None:
            sizes = [
                ("", "greatest error", "tolerance"),
                ("one step", f"{self.max_error:.2g}", f"{self.tolerance:.2g}"),
            ]
            return Report([self.message], [*sizes], [])
        errors = self.actual_update - self.expected_update
        rows: list[tuple[str, ...]] = [
            (f"step {self.first_mismatch:,}", "expected", "actual", "difference")
        ]
        for place in sorted((-abs(errors)).argsort()[:SHOWN_PARAMETERS]):
            updates = f"{self.expected_update[place]:.7g}", f"{self.actual_update[place]:.7g}"
            rows.append((self.parameter_names[place], *updates, f"{errors[place]:.2g}"))
        causes = []
        for each in self.explanations:
            claim = ":" if each.code == "stopped_early" else " reproduces every step."
            causes.append(f"{each.code}{claim} {each.message}")
        return Report([self.message], rows, causes)
