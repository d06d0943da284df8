"""Checking a training loop from a test. torch is never imported: its objects are only read."""

from typing import Any

import numpy as np

import downslope
from downslope.errors import InvalidInputError
from downslope.solvers.arrays import Array

_METHODS = ("SGD", "Adagrad", "RMSprop", "Adadelta", "Adam", "AdamW", "Adamax", "NAdam", "RAdam")
_FIELDS = {"eps": "epsilon", "alpha": "rho", "rho": "rho", "momentum_decay": "momentum_decay"}
_WITHOUT_EQUAL = ("maximize", "centered", "lr_decay", "initial_accumulator_value")


def assert_trajectory(
    x: Any,
    y: Any,
    trajectory: Any,
    optimizer: Any,
    *,
    url: str | None = None,
    api_key: str | None = None,
    **fields: Any,
) -> None:
    """Fail unless `trajectory` is what `optimizer` gives on these data: here, or on the service at `url`.

    `optimizer` is a config, such as `from_torch` gives. Further keywords are those of `downslope.check`.
    """
    __tracebackhide__ = True
    if url is None:
        result = downslope.check(x, y, trajectory=trajectory, optimizer=optimizer, **fields)
    else:
        with downslope.Client(url, api_key=api_key) as client:
            result = client.check(x, y, trajectory=trajectory, optimizer=optimizer, **fields)
    if not result.matches:
        raise AssertionError(str(result))


def parameters_of(linear: Any) -> Array:
    """A copy of a `torch.nn.Linear`'s parameters, intercept first."""
    return np.array(
        ([] if linear.bias is None else linear.bias.tolist()) + linear.weight.flatten().tolist()
    )


def from_torch(optimizer: Any, **fields: Any) -> dict[str, Any]:
    """The config of a `torch.optim` optimizer, with `fields` laid over it. Under a scheduler it has the first rate."""
    kind = next((cls.__name__ for cls in type(optimizer).__mro__ if cls.__name__ in _METHODS), None)
    if kind is None:
        raise InvalidInputError(
            f"{type(optimizer).__name__} is not one of torch's {', '.join(_METHODS)}."
        )
    first, *others = (_of_group(kind, group) for group in optimizer.param_groups)
    if any(other != first for other in others):
        raise InvalidInputError(
            "The optimizer's parameter groups differ. Give all parameters the same settings."
        )
    if "max_momentum" in optimizer.param_groups[0] and "momentum_by_step" not in fields:
        raise InvalidInputError(
            "The scheduler also changes the momentum in each step. Record it with the rate, from the parameter group's "
            '"momentum" or the first of its "betas", and give the list as momentum_by_step.'
        )
    if first["method"] == "minibatch" and not fields.keys() & {
        "batches",
        "batch_size",
        "row_order",
    }:
        first["method"] = "batch"  # Like every other method, it then takes all rows.
    return first | fields


def _of_group(kind: str, group: dict[str, Any]) -> dict[str, Any]:
    for name in (*_WITHOUT_EQUAL, *(("momentum",) if kind == "RMSprop" else ())):
        if group.get(name):
            raise InvalidInputError(
                f"Downslope has nothing like {name} in {kind}. Check the loop without it."
            )
    config: dict[str, Any] = {
        "method": kind.lower(),
        "learning_rate": float(group.get("initial_lr", group["lr"])),
    }
    config |= {ours: group[theirs] for theirs, ours in _FIELDS.items() if theirs in group}
    if "betas" in group:
        config["beta1"], config["beta2"] = map(float, group["betas"])
    if group["weight_decay"] or kind == "AdamW":
        config["weight_decay"] = group["weight_decay"]
    if kind == "AdamW" or group.get("decoupled_weight_decay"):
        config["decoupled_weight_decay"] = True
    if group.get("amsgrad"):
        config["method"] = "amsgrad"
    if kind == "SGD" and not group["momentum"]:
        config["method"] = "minibatch"
    elif kind == "SGD":
        config["method"] = "nesterov" if group["nesterov"] else "momentum"
        config |= {"momentum": group["momentum"], "momentum_convention": "torch"}
        if group["dampening"]:
            config["dampening"] = group["dampening"]
    return config
