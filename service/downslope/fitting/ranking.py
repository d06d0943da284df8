"""Naming and ordering the runs of a comparison."""

from collections import Counter

from downslope.fitting.report import Finished
from downslope.schemas.optimizers import Optimizer
from downslope.schemas.replies import Placing, Run
from downslope.solvers.summary import CONVERGED_GAP

_SHOWN = {"learning_rate": "rate", "momentum": "momentum", "batch_size": "batch"}


def unique_labels(configs: list[Optimizer]) -> list[str]:
    """A run without a label is named by its method and its main settings."""
    labels = [config.label or _describe(config) for config in configs]
    counts = Counter(labels)
    return [
        label if config.label or counts[label] == 1 else f"{label} ({number})"
        for number, (config, label) in enumerate(zip(configs, labels, strict=True), 1)
    ]


def _describe(config: Optimizer) -> str:
    rate = vars(config).get("learning_rate")
    method = f"{config.method}, {rate} search" if rate in ("exact", "backtracking") else config.method
    values = {word: vars(config).get(name) for name, word in _SHOWN.items()}
    return ", ".join(
        [method, *(f"{word} {value:g}" for word, value in values.items() if isinstance(value, int | float))]
    )


def rank(finished: list[Finished], runs: list[Run]) -> list[Placing]:
    placings = []
    for index, (run, reply) in enumerate(zip(finished, runs, strict=True)):
        steps = _steps_to_converge(run)
        placings.append(
            Placing(
                run=index,
                label=reply.label,
                converged=reply.converged,
                steps_to_converge=steps,
                epochs_to_converge=None if steps is None else steps / run.steps_per_epoch,
                passes_to_converge=None
                if steps is None
                else run.outcome.passes_to_converge or steps / run.steps_per_epoch,
                relative_cost_gap=reply.comparison.relative_cost_gap,
            )
        )
    return sorted(
        placings,
        key=lambda placing: (
            not placing.converged,
            runs[placing.run].stop_reason == "diverged",
            placing.passes_to_converge or 0.0,
            placing.relative_cost_gap,
        ),
    )


def _steps_to_converge(run: Finished) -> int | None:
    outcome = run.outcome
    if not outcome.converged:
        return None
    if outcome.first_converged is not None or run.plan is None:
        return outcome.first_converged
    return min(run.plan.predicted_steps(CONVERGED_GAP) or outcome.steps, outcome.steps)
