"""The fork server imports this and makes one small fit, so that no child has to load anything."""

import gc

import downslope.api.jobs.child
import downslope.api.jobs.results  # noqa: F401
from downslope.fitting.context import Context
from downslope.fitting.fit import solve
from downslope.schemas.decoding import validate
from downslope.schemas.requests import FitOrCompareRequest
from downslope.settings import Settings

_records = [{"x": x, "y": x * x} for x in range(5)]
_request = validate({"dataset": {"records": _records, "target": "y"}}, FitOrCompareRequest).root
solve(_request, Context(Settings.model_construct()))
gc.freeze()  # A collection in a child would otherwise copy every page.
