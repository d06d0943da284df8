"""Checking a training loop."""

import numpy as np
import torch

import downslope
from benchmarks.harness import Row, timed
from benchmarks.python import plane
from downslope.testing import from_torch, parameters_of

STEPS, ROWS, BATCH_SIZE = 1000, 1024, 32
BUGS = {
    "a right loop": [],
    "no zero_grad": ["gradients_accumulate"],
    "an unknown bug in step 990": [],
}


def train(x, y, batches, bug, kept=None):
    """Only the run that is not timed keeps its parameters."""
    torch.manual_seed(0)
    model = torch.nn.Linear(x.shape[1], 1, dtype=torch.float32)
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    for step, batch in enumerate(batches, 1):
        if kept is not None:
            kept.append(parameters_of(model))
        if bug != "no zero_grad":
            optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x[batch])[:, 0], y[batch]).backward()
        if (bug, step) != ("an unknown bug in step 990", 990):
            optimizer.step()
    return optimizer, parameters_of(model)


def measure(bug):
    x, y = (torch.tensor(array, dtype=torch.float32) for array in plane(ROWS, 19))
    batches, kept = (
        torch.tensor(np.random.default_rng(0).integers(0, ROWS, (STEPS, BATCH_SIZE))),
        [],
    )
    optimizer, last = train(x, y, batches, bug, kept)
    config = from_torch(optimizer, batches=batches, gradient_scale=2)
    ours, result = timed(
        lambda: downslope.check(x, y, optimizer=config, trajectory=np.array([*kept, last]))
    )
    assert (result.matches, [each.code for each in result.explanations]) == (
        bug == "a right loop",
        BUGS[bug],
    )
    theirs, _ = timed(lambda: train(x, y, batches, bug))
    return Row(
        f"Check 1,000 steps of AdamW, 20 parameters: {bug}", ours, "torch, running them", theirs, 1
    )


def run(bench):
    yield from map(measure, BUGS)
