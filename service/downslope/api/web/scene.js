// A reply made ready for drawing: its runs with their names and colours, and how much of each to
// keep in view.

import { COLOURS, runNames } from "./methods.js";

/**
 * Charts are framed on the states whose cost gap is at most this many times the largest at the
 * start.
 */
const FRAMED = 3;
/** A run is no longer drawn on linear axes once it stays this many times further out still. */
const LOST = 30;

export const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
export const smallest = (values) =>
  values.reduce((least, value) => Math.min(least, value), Infinity);
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The optimum's parameters, or null unless every one of them has a finite optimum. */
export const wholeOptimum = ({ parameters }) => (parameters?.includes(null) ? null : parameters);

export function buildScene(state, result, landscape) {
  const startGap = largest(result.runs.map((run) => run.history.cost_gap[0]));
  const ceiling = FRAMED * Math.max(startGap, result.closed_form.cost) || 1;
  const runTitles = runNames(
    result.runs.map((run) => run.optimizer),
    result.data.rows_used,
  );
  const runs = result.runs.map((run, position) => {
    const gaps = run.history.cost_gap;
    return {
      ...run,
      slot: state.runs[position].slot,
      colour: COLOURS[state.runs[position].slot],
      name: runTitles[position],
      unstable: run.warnings.some(({ code }) => code === "unstable_learning_rate"),
      drawnStates: Math.min(gaps.length, gaps.findLastIndex((gap) => gap <= LOST * ceiling) + 2),
      framed: run.history.parameters.filter((_, index) => gaps[index] <= ceiling),
    };
  });
  const names = result.parameter_names;
  const isWild = (run) => run.unstable || run.framed.length < run.history.step.length;
  return {
    state,
    result,
    runs,
    /**
     * The runs from the back of a chart to its front. One that swings wide goes behind, where it
     * hides no other.
     */
    layers: runs.toSorted((a, b) => isWild(b) - isWild(a)),
    ceiling,
    /** What to call the exact answer. Only least squares has a formula for it. */
    exactName:
      result.model.loss === "squared" && !result.model.l1 ? "the closed form" : "the optimum",
    landscape,
    pair: landscape?.indices ?? [...names.keys()].slice(0, 2),
    timeline: [...new Set(runs.flatMap((run) => run.history.step))].sort((a, b) => a - b),
  };
}

/** The index of a run's last kept state at or before a step. */
export const stateAt = (run, step) => run.history.step.findLastIndex((kept) => kept <= step);

/**
 * The run that a card's settings gave, unless the scene is from before its method or scaling was
 * changed.
 */
export const outcomeOf = (scene, { slot, method, scaling }) =>
  scene?.runs.find(
    (run) =>
      run.slot === slot &&
      run.optimizer.method === method &&
      [run.optimizer.scaling, "auto"].includes(scaling),
  );
