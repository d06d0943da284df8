"""Replies as JSON bytes."""

import numpy as np
import orjson
from pydantic import BaseModel


def encode(reply: BaseModel) -> bytes:
    return orjson.dumps(reply, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        given = value.model_fields_set
        return {name: field for name, field in value.__dict__.items() if name in given}
    if isinstance(value, np.ndarray) and not value.flags.c_contiguous:
        return np.ascontiguousarray(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
