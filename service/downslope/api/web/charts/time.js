// The horizontal axis that the cost and the parameters share, and curves along it.

import { largest, stateAt } from "../scene.js";
import { halos } from "./overlap.js";
import { axis, GREY, logTicks } from "./plot.js";

const MOST_LINEAR_STEPS = 2000;

export const TIME_AXES = {
  auto: "by step",
  step: "by step, linear",
  logStep: "by step, log",
  epoch: "by epoch",
  passes: "by passes",
};

export function timeAxis(scene, choice) {
  const column = ["epoch", "passes"].includes(choice) ? choice : "step";
  /** Only the methods that take more than one pass in an epoch list their passes. */
  const timesOf = ({ history }) => history[column] ?? history.epoch;
  const end = largest(scene.runs.map((run) => timesOf(run).at(-1))) || 1;
  const log = choice === "logStep" || (choice === "auto" && end > MOST_LINEAR_STEPS);
  const extent = log ? Math.log10(Math.max(2, end)) : end;
  const first = log ? 1 : 0; // A log axis has no place for step 0.
  const ticks = log && logTicks(extent, 8);
  const range = [-0.015 * extent, 1.02 * extent];
  // One run's step can span many of another's, and it has not moved until that step has ended.
  const shape = column === "step" ? "linear" : "hv";
  const hidesWork = column === "epoch" && scene.runs.some((run) => run.passes > run.epochs + 1);

  return {
    layout: axis(column, [...range], ticks || {}),

    /** A sentence for the chart's hint, where this axis flatters a run. */
    caveat: hidesWork && "Some epochs take several passes: see “by passes”.",

    /** Returns each layer's halo. `heightsOf(run)` is in the units of the range `heights`. */
    halos(heightsOf, heights, size) {
      const lines = scene.layers.map((run) => {
        const places = timesOf(run).map((time) => (log ? Math.log10(time) : time));
        return heightsOf(run)
          .map((height, index) => [places[index], height])
          .slice(first);
      });
      return halos(lines, [range, heights], size);
    },

    /** A trace of a run's first `states` values. `label` must be safe for Plotly. */
    curve: (run, values, states, label, { halo = 0, ...line }) => ({
      x: timesOf(run).slice(first, states),
      y: values.slice(first, states),
      mode: "lines",
      line: { color: run.colour, width: (run.unstable ? 1.5 : 2) + halo, shape, ...line },
      hovertemplate: `${run.name}<br>${column} %{x}<br>${label} %{y:.5~g}<extra></extra>`,
    }),

    /** A level, such as the optimum's. */
    level: (value) => ({
      x: log ? [0.5, 2 * end] : [-end, 2 * end],
      y: [value, value],
      mode: "lines",
      line: { color: "black", width: 1.2, dash: "5px,4px" },
      hoverinfo: "skip",
    }),

    /**
     * The marks for a step. `valueOf(run, index)` gives a run's height, or undefined where it is
     * not drawn.
     */
    cursor(area, step, valueOf, halos) {
      const markers = scene.layers.map((run, at) => {
        const index = stateAt(run, step);
        const value = valueOf(run, index);
        return (
          value !== undefined && area.marker([timesOf(run)[index], value], run.colour, halos[at])
        );
      });
      const upright = [0, area.height].map((top) => [step, area.yAxis.p2c(top)]);
      return area.holding(column === "step" && area.line(upright, GREY, 1), markers);
    },
  };
}
