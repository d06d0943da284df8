"""A progress bar for a terminal or a notebook, which appears only once the work proves long."""

import sys
import time
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 0.5


def _notebook_has_widgets() -> bool:
    """Return whether this is a notebook with ipywidgets, which rich needs to draw there."""
    return "ipykernel" in sys.modules and find_spec("ipywidgets") is not None


class ProgressBar:
    """A bar on standard error, which is removed when the `with` block ends."""

    def __init__(self) -> None:
        self._due = time.monotonic() + PATIENCE_SECONDS
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def show(self, stage: str, share: float) -> None:
        """Show that this share, from 0 to 1, of a stage such as "Reading" is done."""
        if self._bar is None:
            if time.monotonic() < self._due or not (sys.stderr.isatty() or _notebook_has_widgets()):
                return
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True)
            self._bar.add_task(stage, total=1)
            self._bar.start()
        task = self._bar.tasks[0]
        if task.description != stage:
            self._bar.reset(task.id, description=stage)
        self._bar.update(task.id, completed=share)
