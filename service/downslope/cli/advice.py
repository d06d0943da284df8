"""Errors and warnings in the command line's terms: their places and their fixes become flags."""

import shlex
from typing import Any

from downslope.cli.flags import KEYWORDS, flag
from downslope.errors import DownslopeError, Fix
from downslope.interface.keywords import OptimizerKeywords
from downslope.schemas.replies import FitResponse, Notice


def error_in_flags(error: DownslopeError) -> str:
    """Return an error's message, led by the flag at fault and with the flags that settle it."""
    fixes = [(choice.fix, f" if {choice.meaning}") for choice in error.choices]
    if error.fix:
        fixes = [(error.fix, "")]
    ways = [_fix_in_flags(fix) + condition for fix, condition in fixes if _fix_in_flags(fix)]
    text = error.detail
    if ways:
        text = f"{error.reason} Run it {', or '.join(ways)}."
    if error.faults:
        pointer = error.faults[0].pointer
        for step in pointer.split("/"):
            if step in KEYWORDS:
                return f"{flag(step)}: {text.removeprefix(f'At {pointer}: ')}"
    return text


def warning_in_flags(reply: FitResponse, given: dict[str, Any], notice: Notice) -> str:
    """Return a warning's message, with its fix as flags. `given` holds the command's keywords."""
    if notice.model_fix:
        return f"{notice.reason} Run it {_fix_in_flags({'model': notice.model_fix})}."
    if not (notice.reason and notice.fix):
        return notice.message
    # The fix is laid over the reply's optimizer, so the advice is a whole set of its flags.
    # There is no flag for a stop rule, but a run with no length stops once it has converged.
    fixed = dict(reply.optimizer) | notice.fix | {"max_steps": None, "epochs": None}
    if "seed" not in given:
        fixed["seed"] = None
    flags = [
        _with_value(name, fixed[name])
        for name in OptimizerKeywords.__annotations__
        if fixed.get(name) is not None
    ]
    return f"{notice.reason} To converge, replace the optimizer's options with: {' '.join(flags)}"


def _fix_in_flags(fix: Fix) -> str:
    """Return words such as "with --a=1 and without --b", or none if a change has no flag."""
    flags: dict[str, list[str]] = {"with": [], "without": []}
    for changes in fix.values():
        if not isinstance(changes, dict):
            return ""
        for name, value in changes.items():
            if name not in KEYWORDS:
                if value is not None:
                    return ""
            elif value in (None, []):
                flags["without"].append(flag(name))
            else:
                flags["with"].append(_with_value(name, value))
    return " and ".join(" ".join([word, *listed]) for word, listed in flags.items() if listed)


def _with_value(name: str, value: object) -> str:
    """Return the flags that give a keyword this value, ready for a shell."""
    if value is True:
        return flag(name)
    if value is False:
        return flag(f"no_{name}")
    if isinstance(value, dict):
        value = [f"{kind}:{detail}" for kind, detail in value.items()]
    if not isinstance(value, list):
        value = [value]
    # After "=", even a value that starts with a hyphen is taken as a value.
    return " ".join(f"{flag(name)}={shlex.quote(str(item))}" for item in value)
