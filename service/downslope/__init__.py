"""Gradient descent on linear models, with its history and its distance from the exact answer.

`fit`, `compare`, `analyze` and `select` run in this process. `Client` does the same with a service.
"""

import gc
from importlib import import_module
from typing import TYPE_CHECKING

from downslope.errors import DownslopeError

__version__ = "0.3.0"
__all__ = [
    "AnalyzeResult",
    "Client",
    "CompareResult",
    "DownslopeError",
    "FitResult",
    "KeptModel",
    "SelectResult",
    "analyze",
    "check",
    "compare",
    "fit",
    "load",
    "select",
]

if TYPE_CHECKING:
    from downslope.interface.client import Client
    from downslope.interface.local import analyze, check, compare, fit, select
    from downslope.interface.models import KeptModel, load
    from downslope.interface.results import AnalyzeResult, CompareResult, FitResult, SelectResult
else:

    def __getattr__(name: str) -> object:
        """Import each name when it is first used, so that `downslope --help` loads little."""
        if name == "testing":
            return import_module("downslope.testing")
        if name not in __all__:
            raise AttributeError(f"module 'downslope' has no attribute {name!r}")
        homes = {"Client": "client", "KeptModel": "models", "load": "models"}
        home = homes.get(name, "results" if name.endswith("Result") else "local")
        collecting = gc.isenabled()
        # An import leaves little garbage, and looking for it takes a tenth of the time.
        gc.disable()
        try:
            module = import_module(f"downslope.interface.{home}")
            return globals().setdefault(name, getattr(module, name))
        finally:
            if collecting:
                gc.enable()

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
