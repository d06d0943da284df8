// The cost against time: its gap to the optimum, or the cost itself beside that on the rows held
// out.

import { largest, smallest } from "../scene.js";
import { axis, logTicks, Plot, rangeOf } from "./plot.js";
import { timeAxis } from "./time.js";

export const COST_VIEWS = { gap: "gap, log", cost: "cost", logCost: "cost, log" };

/**
 * Further down than this many decades a run is at the optimum for any purpose, and would only
 * flatten the others.
 */
const DECADES = 12;

export function costChart(container) {
  const plot = new Plot(container);
  let scene, time, heights, statesOf, halos;

  function draw(next, view) {
    scene = next;
    time = timeAxis(scene, view.axis);
    const exact = scene.result.closed_form;
    const [isGap, log] = [view.cost === "gap", view.cost !== "cost"];
    const heldOut = !isGap && Boolean(scene.runs[0].history.validation_cost);
    const floor = log ? Math.max(scene.ceiling * 10 ** -DECADES, 1e-300) : 0;
    // A zero has no place on a log axis, so it is drawn far below the chart.
    const height = (value) => Math.max(value, floor / 1000);
    heights = new Map(
      scene.runs.map((run) => [run, run.history[isGap ? "cost_gap" : "cost"].map(height)]),
    );
    statesOf = (run) => (log ? Infinity : run.drawnStates);

    function range() {
      const top = (isGap ? 0 : exact.cost) + scene.ceiling * (log ? 30 : 1);
      const values = scene.runs.flatMap((run) => {
        const own = heights
          .get(run)
          .map((value) => (run.unstable || !log ? Math.min(value, top) : value));
        return [
          ...own,
          ...(heldOut ? run.history.validation_cost.map((value) => Math.min(value, top)) : []),
        ];
      });
      const ends = [smallest(values), largest(values), ...(isGap ? [] : [exact.cost])];
      return log
        ? rangeOf(
            ends.map((end) => Math.log10(Math.max(end, floor))),
            0.05,
          )
        : rangeOf([0, ...ends], 0.04);
    }

    const label = isGap ? "cost − least cost" : "cost";
    const sinks = scene.runs.some((run) => heights.get(run).at(-1) < floor);
    plot.hint.textContent = isGap
      ? `The height above the least cost.${sinks ? " Off the bottom is as good as zero." : ""}`
      : "Dashed: the least possible cost.";
    if (heldOut) plot.hint.append(" Dotted: the cost on the rows held out.");
    if (time.caveat) plot.hint.append(` ${time.caveat}`);
    plot.draw([scene, view.cost, view.axis], () => {
      const [low, high] = range();
      const onAxis = (run) =>
        heights
          .get(run)
          .slice(0, statesOf(run))
          .map(log ? Math.log10 : Number);
      halos = time.halos(onAxis, [low, high], plot.room());
      const traces = scene.layers.flatMap((run, at) => [
        time.curve(run, heights.get(run), statesOf(run), label, { halo: halos[at] }),
        heldOut &&
          time.curve(run, run.history.validation_cost, statesOf(run), "held-out cost", {
            dash: "2px,3px",
          }),
      ]);
      const ticks = log && logTicks(high - low, 6);
      return {
        traces: [...traces, !isGap && time.level(exact.cost)].filter(Boolean),
        layout: { xaxis: time.layout, yaxis: axis(label, [low, high], ticks || {}) },
      };
    });
  }

  function showStep(step) {
    const valueOf = (run, index) => (index < statesOf(run) ? heights.get(run)[index] : undefined);
    plot.layer.replaceChildren(time.cursor(plot.area(), step, valueOf, halos));
  }

  return { draw, showStep };
}
