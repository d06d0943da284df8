// A reply made ready for drawing: its runs with their names and colours, and how much of each to keep in view.

import { COLOURS, describe } from "./methods.js";

/** Charts are framed on the states whose cost gap is at most this many times the largest at the start. */
const FRAMED = 3;
/** A run is no longer drawn on linear axes once it is this many times further out still. */
const LOST = 30;

export const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
export const smallest = (values) => values.reduce((least, value) => Math.min(least, value), Infinity);

export function buildScene(state, result, landscape) {
  const startGap = largest(result.runs.map((run) => run.history.cost_gap[0]));
  const ceiling = FRAMED * Math.max(startGap, result.closed_form.cost) || Number.MIN_VALUE;
  const runs = result.runs.map((run, position) => {
    const gaps = run.history.cost_gap;
    const runaway = run.stop_reason === "diverged" || gaps.at(-1) > ceiling;
    const lostAt = runaway ? gaps.findIndex((gap) => gap > LOST * ceiling) : -1;
    return {
      ...run,
      slot: state.runs[position].slot,
      colour: COLOURS[state.runs[position].slot],
      name: describe(run.optimizer, result.data.rows_used),
      runaway,
      drawnStates: lostAt < 0 ? gaps.length : lostAt + 1,
      framed: run.history.parameters.filter((_, index) => gaps[index] <= ceiling),
    };
  });
  const names = result.parameter_names;
  return {
    state,
    result,
    runs,
    ceiling,
    startGap,
    landscape,
    pair: landscape?.indices ?? [...names.keys()].slice(0, 2),
    timeline: [...new Set(runs.flatMap((run) => run.history.step))].sort((a, b) => a - b),
  };
}

/** The index of a run's last kept state at or before a step. */
export const stateAt = (run, step) => run.history.step.findLastIndex((kept) => kept <= step);

/** The run that a card's settings gave, unless the scene is from before its method or scaling was changed. */
export const outcomeOf = (scene, { slot, method, scaling }) =>
  scene?.runs.find((run) => run.slot === slot && run.optimizer.method === method && run.optimizer.scaling === scaling);
