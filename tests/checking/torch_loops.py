"""Seeded training loops in torch, right or with a bug planted: python -m
tests.checking.torch_loops [COUNT]"""

import sys
import warnings
from collections import Counter

import numpy as np
import torch
from torch.nn import functional
from torch.optim import lr_scheduler

import downslope
from downslope.testing import from_torch, parameters_of

LOSSES = {
    "squared": functional.mse_loss,
    "logistic": functional.binary_cross_entropy_with_logits,
    "poisson": functional.poisson_nll_loss,
    "huber": functional.huber_loss,
}
LINEAR = {
    "plain": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    "dampened": ("SGD", {"momentum": 0.8, "dampening": 0.3}),
    "nesterov": ("SGD", {"momentum": 0.7, "nesterov": True}),
}
OPTIMIZERS = LINEAR | {
    **{
        name: (name, {})
        for name in ("Adagrad", "RMSprop", "Adadelta", "Adam", "AdamW", "Adamax", "NAdam", "RAdam")
    },
    "amsgrad": ("AdamW", {"amsgrad": True, "betas": (0.8, 0.99)}),
    "nadamw": ("NAdam", {"decoupled_weight_decay": True}),
}
SCHEDULERS = {
    "none": lambda optimizer, steps: lr_scheduler.LambdaLR(optimizer, lambda _: 1),
    "step": lambda optimizer, steps: lr_scheduler.StepLR(optimizer, 7, 0.7),
    "cosine": lambda optimizer, steps: lr_scheduler.CosineAnnealingLR(optimizer, steps),
    "restarts": lambda optimizer, steps: lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 9),
    "warm-up": lambda optimizer, steps: lr_scheduler.LambdaLR(optimizer, lambda k: min(1, k / 6)),
    "one cycle": lambda optimizer, steps: lr_scheduler.OneCycleLR(
        optimizer,
        optimizer.defaults["lr"],
        steps + 2,
        cycle_momentum=has_momentum(optimizer.defaults),
    ),
}
CHANGING = ["step", "cosine", "restarts"]
CATALOGUED = {  # With the choices under which each changes the run.
    "gradient_scale": {"optimizer": [*LINEAR], "clip": [None]},
    "wrong_sign": {},
    "gradients_accumulate": {},
    "sequential_update": {"optimizer": ["plain"], "clip": [None], "decay": [0]},
    "broadcast_residual": {"size": [4, 16]},
    "short_batch_divisor": {"sampler": ["shuffled"], "size": [4, 16], "clip": [None]},
    "schedule_off_by_one": {"scheduler": CHANGING},
    "momentum_convention": {"optimizer": ["momentum", "nesterov"], "scheduler": CHANGING},
    "no_bias_correction": {
        "optimizer": ["Adam", "AdamW", "Adamax", "amsgrad"],
        "scheduler": ["none", *CHANGING],
    },
    "epsilon_inside_root": {"optimizer": ["RMSprop"], "dtype": [torch.float64]},
    "state_reset_each_epoch": {
        "optimizer": [*OPTIMIZERS][1:],
        "sampler": ["shuffled", "drop last"],
        "size": [4, 16],
    },
    "coupled_decay": {"optimizer": ["AdamW", "amsgrad", "nadamw"], "decay": [0.1]},
    "frozen_parameters": {},
}
UNCATALOGUED = {
    "a skipped step": {},
    "other rows": {"sampler": ["shuffled"], "size": [4, 16]},
    "noisy gradients": {},
    "clipping by value": {},
    "another momentum": {"optimizer": ["momentum", "nesterov"], "scheduler": ["none", *CHANGING]},
}


def has_momentum(group):
    return bool(group.get("momentum") or group.get("betas"))


def draw_batches(random, sampler, rows, size):
    if sampler == "all rows":
        return [np.arange(rows)] * 40
    if sampler == "with replacement":
        return [random.integers(0, rows, random.integers(1, 2 * size + 1)) for _ in range(60)]
    epochs = [random.permutation(rows) for _ in range(1 + size)]
    if sampler == "endless":
        return np.split(np.concatenate(epochs), np.arange(size, rows * len(epochs), size))
    end = rows - rows % size if sampler == "drop last" else rows
    return [order[start : start + size] for order in epochs for start in range(0, end, size)]


def draw_loop(seed, bug=None, **fixed):
    """The arguments of a check. `fixed` narrows the choices."""
    random, allowed = np.random.default_rng(seed), (CATALOGUED | UNCATALOGUED).get(bug, {}) | fixed

    def pick(name, choices):
        choices = list(allowed.get(name, choices))
        return choices[random.integers(len(choices))]

    loss, dtype = pick("loss", LOSSES), pick("dtype", [torch.float32, torch.float64])
    rows, features, size = (
        pick("rows", [37, 50, 75]),
        pick("features", [1, 3, 8]),
        pick("size", [1, 4, 16]),
    )
    x = random.normal(size=(rows, features)) * random.uniform(0.2, 1, features) + random.uniform(
        -0.5, 0.5, features
    )
    p = x @ random.normal(size=features) / features**0.5
    y = {
        "logistic": random.random(rows) < 1 / (1 + np.exp(-p)),
        "poisson": random.poisson(np.exp(p / 2)),
    }.get(loss, pick("offset", [0, 30]) + p + random.normal(size=rows) * pick("noise", [0, 0.5]))
    x, y = torch.tensor(x, dtype=dtype), torch.tensor(y, dtype=dtype)
    sampler = pick("sampler", ["all rows", "with replacement", "endless", "drop last", "shuffled"])
    batches, clip = draw_batches(random, sampler, rows, size), pick("clip", [None, 0.5])
    reduction = pick("reduction", ["mean", "sum"])
    summed = max(map(len, batches)) if reduction == "sum" else 1

    torch.manual_seed(seed)
    model, (name, settings) = (
        torch.nn.Linear(features, 1, dtype=dtype),
        OPTIMIZERS[pick("optimizer", OPTIMIZERS)],
    )
    rate = pick("rate", [0.002, 0.02]) / (summed * 4 if name in ("SGD", "RAdam") else 1)
    optimizer = getattr(torch.optim, name)(
        model.parameters(), rate, weight_decay=pick("decay", [0, 0.1]), **settings
    )
    schedule, (group,) = pick("scheduler", SCHEDULERS), optimizer.param_groups
    scheduler = SCHEDULERS[schedule](optimizer, len(batches))
    cycled = {"momentum_by_step": []} if schedule == "one cycle" and has_momentum(group) else {}
    config = from_torch(
        optimizer, batches=batches, clip_norm=clip, learning_rate=[], reduction=reduction, **cycled
    )
    config["gradient_scale"] = 2 if loss == "squared" else 1
    if bug == "momentum_convention":
        config["momentum_convention"] = "classical"
    if bug == "coupled_decay":
        group["decoupled_weight_decay"] = False
    if bug == "another momentum":
        group["momentum"] -= 0.1
    group["maximize"] = bug == "wrong_sign"

    def backward(batch):
        predicted, target = model(x[batch]), y[batch]
        if bug == "broadcast_residual":
            cost = LOSSES[loss](*torch.broadcast_tensors(predicted, target)) * (
                len(batch) if reduction == "sum" else 1
            )
        else:
            cost = LOSSES[loss](predicted[:, 0], target, reduction=reduction)
        if bug != "gradients_accumulate":
            optimizer.zero_grad()
        (
            cost
            * {
                "gradient_scale": 0.5 + seed % 3 * 1.25,
                "short_batch_divisor": len(batch) / size,
            }.get(bug, 1)
        ).backward()

    trajectory, epoch = (
        [parameters_of(model)],
        rows // size if sampler == "drop last" else -(-rows // size),
    )
    for step, batch in enumerate(batches):
        config["learning_rate"].append(group["lr"])
        config.get("momentum_by_step", []).append(
            group.get("momentum") or group.get("betas", [0])[0]
        )
        if bug == "schedule_off_by_one":
            scheduler.step()
        if bug == "state_reset_each_epoch" and step % epoch == 0:
            for state in optimizer.state.values():
                state.update(
                    {key: 0 * value for key, value in state.items()}
                ) if name == "Adagrad" else state.clear()
        backward((batch + 1) % rows if bug == "other rows" else batch)
        if clip:
            torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
        if bug == "sequential_update":
            model.bias.grad = None
            optimizer.step()
            backward(batch)
            model.weight.grad = None
        if bug == "frozen_parameters":
            model.bias.grad = None
        if bug == "noisy gradients":
            model.weight.grad += 0.1 * torch.randn_like(model.weight)
        if bug == "clipping by value":
            torch.nn.utils.clip_grad_value_(model.parameters(), 0.02)
        if bug == "no_bias_correction":
            age(optimizer)
        if bug == "epsilon_inside_root":
            step_with_epsilon_inside(optimizer)
        elif bug != "a skipped step" or step != 11:
            optimizer.step()
        if bug != "schedule_off_by_one":
            scheduler.step()
        trajectory.append(parameters_of(model))
    model = {"loss": loss} | ({"huber_delta": 1.0} if loss == "huber" else {})
    return {"x": x, "y": y, "model": model, "optimizer": config, "trajectory": np.array(trajectory)}


def age(optimizer):
    """After so many steps, torch's correction is none."""
    for parameter in optimizer.param_groups[0]["params"]:
        names = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "exp_inf")
        fresh = {"step": torch.tensor(1e6)} | {name: torch.zeros_like(parameter) for name in names}
        optimizer.state[parameter] = optimizer.state[parameter] or fresh


@torch.no_grad()
def step_with_epsilon_inside(optimizer):
    (group,) = optimizer.param_groups
    for parameter in group["params"]:
        gradient, state = (
            parameter.grad + group["weight_decay"] * parameter,
            optimizer.state[parameter],
        )
        state["square"] = 0.99 * state.get("square", 0) + 0.01 * gradient**2
        parameter -= group["lr"] * gradient / (state["square"] + 1e-8).sqrt()


def verdict(seed, bug=None, **fixed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch notices some of the bugs.
        loop = draw_loop(seed, bug, **fixed)
    if not np.abs(loop["trajectory"]).max() < 1e30:
        return "overflowed in torch"
    result = downslope.check(**loop)
    if (
        bug and result.matches
    ):  # Far from its optimum, Huber's gradient is the same whatever the parameters are.
        right = draw_loop(seed, **(CATALOGUED | UNCATALOGUED)[bug] | fixed)["trajectory"]
        return (
            "no effect"
            if np.allclose(loop["trajectory"], right, 0, 10 * result.tolerance)
            else "missed"
        )
    return (
        "matches"
        if result.matches
        else " and ".join(each.code for each in result.explanations) or "no name"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for bug in (None, *CATALOGUED, *UNCATALOGUED):
        verdicts = [verdict(seed, bug) for seed in range(count // 20 if bug else count)]
        counts = (
            f"{n} {word} (first: seed {verdicts.index(word)})"
            for word, n in Counter(verdicts).most_common()
        )
        print(f"{bug or 'right'}: {', '.join(counts)}", flush=True)
