"""The reply to a check as Python gets it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from downslope.errors import InvalidInputError
from downslope.interface.report import Report
from downslope.interface.results import Picture, _Shown
from downslope.schemas.checks import CheckPlotOptions, CheckResponse
from downslope.schemas.decoding import validate
from downslope.schemas.plots import MEDIA_TYPES

SHOWN_PARAMETERS = 10


class CheckResult(CheckResponse, _Shown):
    """What `POST /v1/check` answers."""

    __slots__ = ("_draw",)

    def drawn_by(self, draw: Callable[[CheckPlotOptions], bytes]) -> Self:
        object.__setattr__(self, "_draw", draw)
        return self

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Picture:
        """Draw the two paths, and save them if a `path` is given. `options` are `format`, `width` and `height`."""
        chosen = validate(
            options | ({"format": Path(path).suffix[1:].lower()} if path else {}), CheckPlotOptions
        )
        if (draw := getattr(self, "_draw", None)) is None:
            raise InvalidInputError(
                "A copy of a result has no data to draw. Plot the original, or check again."
            )
        picture = Picture(draw(chosen), MEDIA_TYPES[chosen.format])
        if path is not None:
            picture.save(path)
        return picture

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
