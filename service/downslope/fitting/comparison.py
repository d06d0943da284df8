"""Naming and ranking the runs of a comparison."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import BaseModel

from downslope.fitting.run_report import FinishedRun
from downslope.glm.optimum import CONVERGED_GAP
from downslope.schemas.optimizers import LABELLED_FIELDS, Optimizer
from downslope.schemas.replies import Placing, Run

WORDS = {"initial_parameters": "from", "max_steps": "steps", "learning_rate": "rate"}
"""What a label calls the settings that it does not call by their own names."""
LENGTH_FIELDS = ("max_steps", "epochs", "stop")


def unique_labels(configs: list[Optimizer]) -> list[str]:
    """Return a label for each run.

    A run without one of its own is named by its method, its main settings, and those in which the
    runs of its method differ. Its length is named only if nothing else tells two runs apart.
    """
    labels = [config.label or config.default_label for config in configs]
    if len(configs) == 1:
        return labels
    phrases = [dict(_phrases(config)) for config in configs]
    unnamed = [run for run, config in enumerate(configs) if not config.label]
    for naming_lengths in (False, True):
        alike = defaultdict(list)
        for run in unnamed:
            alike[labels[run] if naming_lengths else configs[run].method].append(run)
        for runs in alike.values():
            for name in dict.fromkeys(name for run in runs for name in phrases[run]):
                differs = len({phrases[run].get(name) for run in runs}) > 1
                if differs and name.startswith(LENGTH_FIELDS) == naming_lengths:
                    for run in [run for run in runs if name in phrases[run]]:
                        labels[run] += f", {phrases[run][name]}"

    counts = Counter(labels)
    for run in unnamed:
        if counts[labels[run]] > 1:
            labels[run] += f" ({run + 1})"
    return labels


def _phrases(settings: BaseModel, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the path of each setting that a default label leaves out, and the setting in words."""
    for name, value in settings:
        path = prefix + name
        word = WORDS.get(name, name)
        if isinstance(value, BaseModel):
            yield from _phrases(value, f"{path}.")
        elif isinstance(value, list | np.ndarray):
            yield path, f"{word} ({_abridged(value)})"
        elif value in (None, "auto") or name in LABELLED_FIELDS:
            continue
        elif path in ("schedule", "schedule.type"):
            yield "schedule", f"{value} schedule"
        elif isinstance(value, bool):
            yield path, word if value else f"no {word}"
        elif isinstance(value, float):
            yield path, f"{word} {value:.10g}"
        else:
            yield path, f"{word} {value}"


def _abridged(values: Any) -> str:
    if np.ndim(values[0]):
        return "…"
    shown = [f"{value:.10g}" for value in values[:3]]
    if len(values) > len(shown):
        shown.append("…")
    return ", ".join(shown)


def rank(runs: list[FinishedRun], reports: list[Run]) -> list[Placing]:
    """Return the runs that converged by the work they needed, and then the others by their gaps."""
    placings = []
    for index, (run, report) in enumerate(zip(runs, reports, strict=True)):
        steps = _steps_to_converge(run)
        epochs = passes = None
        if steps is not None:
            epochs = steps / run.steps_per_epoch
            passes = run.outcome.passes_to_converge or epochs
        placing = Placing(
            run=index,
            label=report.label,
            converged=report.converged,
            steps_to_converge=steps,
            epochs_to_converge=epochs,
            passes_to_converge=passes,
            relative_cost_gap=report.comparison.relative_cost_gap,
        )
        placings.append(placing)

    def order(placing: Placing) -> tuple[bool, bool, float, float]:
        diverged = reports[placing.run].stop_reason == "diverged"
        passes = placing.passes_to_converge or 0.0
        return not placing.converged, diverged, passes, placing.relative_cost_gap

    return sorted(placings, key=order)


def _steps_to_converge(run: FinishedRun) -> int | None:
    outcome = run.outcome
    if not outcome.converged:
        return None
    if outcome.first_converged is not None or run.plan is None:
        return outcome.first_converged
    return min(run.plan.predicted_steps(CONVERGED_GAP) or outcome.steps, outcome.steps)
