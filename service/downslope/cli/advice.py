"""Errors and warnings, with their places and their fixes as flags."""

import shlex
from typing import Any

from downslope.cli.fit_options import OPTIONS, flag
from downslope.errors import DownslopeError, Fix
from downslope.schemas.replies import FitResponse, Notice

_PARTS = OPTIONS | {"upload": OPTIONS["reading"]}


def error_in_flags(error: DownslopeError) -> str:
    fixes = (
        [(error.fix, "")]
        if error.fix
        else [(choice.fix, f" if {choice.meaning}") for choice in error.choices]
    )
    ways = [f"{words}{condition}" for fix, condition in fixes if (words := _fix_in_flags(fix))]
    text = f"{error.reason} Run it {', or '.join(ways)}." if ways else error.detail
    if error.faults:
        pointer = error.faults[0].pointer
        field = next(
            (
                step
                for step in pointer.split("/")
                for options in OPTIONS.values()
                if step in options
            ),
            None,
        )
        if field is not None:
            return f"{flag(field)}: {text.removeprefix(f'At {pointer}: ')}"
    return text


def warning_in_flags(reply: FitResponse, given: dict[str, Any], notice: Notice) -> str:
    """A warning's fix is laid over the reply's optimizer, so the advice is a whole set of optimizer options."""
    if notice.model_fix:
        return f"{notice.reason} Run it {_fix_in_flags({'model': notice.model_fix})}."
    if not (notice.reason and notice.fix):
        return notice.message
    fixed = dict(reply.optimizer) | notice.fix
    # There is no flag for a stop rule, but a run with no length stops by itself once it has converged.
    left_out = {"max_steps", "epochs"} | ({"seed"} if given["seed"] is None else set())
    options = [
        _option(name, fixed[name])
        for name in OPTIONS["optimizer"]
        if name not in left_out and fixed.get(name) is not None
    ]
    return f"{notice.reason} To converge, replace the optimizer's options with: {' '.join(options)}"


def _fix_in_flags(fix: Fix) -> str | None:
    """None if some of it has no flag."""
    if not fix.keys() <= _PARTS.keys():
        return None
    flagged = {name for part in fix for name in _PARTS[part]}
    changes = {
        name: value
        for change in fix.values()
        for name, value in change.items()
        if value is not None or name in flagged
    }
    if not changes.keys() <= flagged:
        return None
    added = [_option(name, value) for name, value in changes.items() if value not in (None, [])]
    removed = [flag(name) for name, value in changes.items() if value in (None, [])]
    return " and ".join(
        f"{word} {' '.join(flags)}"
        for word, flags in (("with", added), ("without", removed))
        if flags
    )


def _option(name: str, value: object) -> str:
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    # With "=", even a value that starts with a hyphen is a value.
    return " ".join(
        f"{flag(name)}={shlex.quote(str(item))}"
        for item in (value if isinstance(value, list) else [value])
    )
