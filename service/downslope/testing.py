"""Checking a training loop from a test. torch is never imported: its objects are only read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import downslope
from downslope.errors import InvalidInputError

_METHODS = ("SGD", "Adagrad", "RMSprop", "Adadelta", "Adam", "AdamW", "Adamax", "NAdam", "RAdam")
_FIELDS = {"eps": "epsilon", "alpha": "rho", "rho": "rho", "momentum_decay": "momentum_decay"}
"""Downslope's name for each of torch's settings that is copied as it is."""
_UNSUPPORTED = ("maximize", "centered", "lr_decay", "initial_accumulator_value")


def assert_trajectory(
    x: Any,
    y: Any,
    trajectory: Any,
    optimizer: Any,
    *,
    url: str | None = None,
    api_key: str | None = None,
    **keywords: Any,
) -> None:
    """Fail unless `trajectory` is what `optimizer` gives on these data.

    `optimizer` is a dict of its fields, such as `from_torch` returns. The check runs in this
    process, or on the service at `url`. Further keywords are those of `downslope.check`.
    """
    __tracebackhide__ = True
    keywords.update(trajectory=trajectory, optimizer=optimizer)
    if url is None:
        result = downslope.check(x, y, **keywords)
    else:
        with downslope.Client(url, api_key=api_key) as client:
            result = client.check(x, y, **keywords)
    if not result.matches:
        raise AssertionError(str(result))


def parameters_of(linear: Any) -> NDArray[np.float64]:
    """Return a copy of a `torch.nn.Linear`'s parameters, intercept first."""
    weights = linear.weight.flatten().tolist()
    if linear.bias is None:
        return np.array(weights)
    return np.array(linear.bias.tolist() + weights)


def from_torch(optimizer: Any, **fields: Any) -> dict[str, Any]:
    """Return Downslope's fields for a `torch.optim` optimizer, with `fields` laid over them.

    Under a scheduler, the learning rate is the initial one.
    """
    kinds = [cls.__name__ for cls in type(optimizer).__mro__ if cls.__name__ in _METHODS]
    if not kinds:
        raise InvalidInputError(
            f"{type(optimizer).__name__} is not one of torch's {', '.join(_METHODS)}."
        )
    first, *others = (_of_group(kinds[0], group) for group in optimizer.param_groups)
    if any(other != first for other in others):
        raise InvalidInputError(
            "The optimizer's parameter groups differ. Give all parameters the same settings."
        )
    if "max_momentum" in optimizer.param_groups[0] and "momentum_by_step" not in fields:
        raise InvalidInputError(
            "The scheduler also changes the momentum in each step. Record it with the rate, from "
            'the parameter group\'s "momentum" or the first of its "betas", and give the list as '
            "momentum_by_step."
        )
    has_batches = fields.keys() & {"batches", "batch_size", "row_order"}
    if first["method"] == "minibatch" and not has_batches:
        first["method"] = "batch"  # Like every other method, it then takes all rows.
    return first | fields


def _of_group(kind: str, group: dict[str, Any]) -> dict[str, Any]:
    """Return Downslope's fields for one parameter group of the torch optimizer `kind`."""
    unsupported = list(_UNSUPPORTED)
    if kind == "RMSprop":
        unsupported.append("momentum")
    for name in filter(group.get, unsupported):
        raise InvalidInputError(
            f"Downslope has nothing like {name} in {kind}. Check the loop without it."
        )
    fields = {ours: group[theirs] for theirs, ours in _FIELDS.items() if theirs in group}
    fields["method"] = kind.lower()
    fields["learning_rate"] = float(group.get("initial_lr", group["lr"]))
    if "betas" in group:
        fields["beta1"], fields["beta2"] = map(float, group["betas"])
    if group["weight_decay"] or kind == "AdamW":
        fields["weight_decay"] = group["weight_decay"]
    if kind == "AdamW" or group.get("decoupled_weight_decay"):
        fields["decoupled_weight_decay"] = True
    if group.get("amsgrad"):
        fields["method"] = "amsgrad"
    if kind == "SGD" and not group["momentum"]:
        fields["method"] = "minibatch"
    elif kind == "SGD":
        fields.update(method="momentum", momentum=group["momentum"], momentum_convention="torch")
        if group["nesterov"]:
            fields["method"] = "nesterov"
        if group["dampening"]:
            fields["dampening"] = group["dampening"]
    return fields
