"""Naming and ordering the runs of a comparison."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel

from downslope.fitting.report import Finished
from downslope.schemas.optimizers import Optimizer
from downslope.schemas.replies import Placing, Run
from downslope.solvers.summary import CONVERGED_GAP

_SHOWN = {"learning_rate": "rate", "momentum": "momentum", "batch_size": "batch"}
_WORDS = _SHOWN | {"initial_parameters": "from", "max_steps": "steps"}
_LENGTHS = ("max_steps", "epochs", "stop")


def unique_labels(configs: list[Optimizer]) -> list[str]:
    """A run without a label is named by its method, its main settings, and those that its method's runs differ in."""
    labels = [config.label or _describe(config) for config in configs]
    if len(configs) == 1:
        return labels
    settings = [dict(_phrases(config)) for config in configs]
    for lengths in (False, True):  # A length is named only where nothing else tells two runs apart.
        groups = defaultdict(list)
        for run, config in enumerate(configs):
            if not config.label:
                groups[labels[run] if lengths else config.method].append(run)
        for runs in groups.values():
            for name in dict.fromkeys(name for run in runs for name in settings[run]):
                phrases = [settings[run].get(name) for run in runs]
                if name.startswith(_LENGTHS) == lengths and len(set(phrases)) > 1:
                    for run, phrase in zip(runs, phrases, strict=True):
                        labels[run] += f", {phrase}" if phrase else ""
    counts = Counter(labels)
    return [
        label if config.label or counts[label] == 1 else f"{label} ({number})"
        for number, (config, label) in enumerate(zip(configs, labels, strict=True), 1)
    ]


def _describe(config: Optimizer) -> str:
    rate = vars(config).get("learning_rate")
    method = (
        f"{config.method}, {rate} search" if rate in ("exact", "backtracking") else config.method
    )
    values = {word: vars(config).get(name) for name, word in _SHOWN.items()}
    return ", ".join(
        [
            method,
            *(
                f"{word} {value:.10g}"
                for word, value in values.items()
                if isinstance(value, int | float)
            ),
        ]
    )


def _phrases(settings: BaseModel, prefix: str = "") -> Iterator[tuple[str, str]]:
    """The settings that `_describe` leaves out, each by its path and in words."""
    for name, value in settings:
        path, word = prefix + name, _WORDS.get(name, name)
        if isinstance(value, BaseModel):
            yield from _phrases(value, f"{path}.")
        elif isinstance(value, list | np.ndarray):
            flat = np.ndim(value[0]) == 0
            shown = [f"{item:.10g}" if flat else "…" for item in value[: 3 if flat else 1]]
            yield path, f"{word} ({', '.join(shown + ['…'] * (flat and len(value) > 3))})"
        elif value in (None, "auto") or name in _SHOWN:
            continue
        elif path in ("schedule", "schedule.type"):
            yield "schedule", f"{value} schedule"
        elif isinstance(value, bool):
            yield path, word if value else f"no {word}"
        else:
            yield path, f"{word} {value:.10g}" if isinstance(value, float) else f"{word} {value}"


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
