// The chosen pair of parameters against time, each with its exact value.

import { axis, plain, Plot, rangeOf } from "./plot.js";
import { timeAxis } from "./time.js";

const suffix = (row) => (row ? "2" : "");

/** Above its panel, where a long name has the room that it lacks beside the axis. */
const heading = (text, y) => ({
  text,
  x: 0.5,
  y,
  xref: "paper",
  yref: "paper",
  yanchor: "bottom",
  yshift: -4,
  showarrow: false,
});

export function parametersChart(container) {
  const plot = new Plot(container);
  let scene, time;

  function draw(next, view) {
    scene = next;
    time = timeAxis(scene, view.axis);
    const { parameter_names: names, closed_form: exact } = scene.result;
    const cut = scene.runs.some((run) => run.drawnStates < run.history.step.length);
    const dashed = `Dashed: ${scene.exactName}${exact.unique ? "" : ", one optimum of many"}.`;
    plot.hint.textContent =
      (exact.parameters ? dashed : "With no optimum, they grow without end.") +
      (cut ? " A run that leaves for good is cut short." : "");
    plot.draw([scene, view.axis], () => {
      const stacked = scene.pair.length > 1;
      const layout = { xaxis: { ...time.layout, anchor: stacked ? "y2" : "y" }, annotations: [] };
      const traces = scene.pair.flatMap((j, row) => {
        const framed = scene.runs.flatMap((run) => run.framed.map((values) => values[j]));
        const domain = stacked ? (row ? [0, 0.43] : [0.5, 0.93]) : [0, 0.93];
        const best = exact.parameters?.slice(j, j + 1).filter((value) => value !== null) ?? [];
        const range = rangeOf([...best, ...framed], 0.1);
        layout[`yaxis${suffix(row)}`] = axis("", range, { domain, nticks: 4 });
        layout.annotations.push(heading(plain(names[j]), domain[1]));
        const curves = scene.layers.map((run) => {
          const values = run.history.parameters.map((parameters) => parameters[j]);
          return time.curve(run, values, run.drawnStates, plain(names[j]));
        });
        return [...curves, ...best.map(time.level)].map((trace) => ({ ...trace, yaxis: `y${suffix(row)}` }));
      });
      return { traces, layout };
    });
  }

  function showStep(step) {
    const cursors = scene.pair.map((j, row) => {
      const valueOf = (run, index) => (index < run.drawnStates ? run.history.parameters[index][j] : undefined);
      return time.cursor(plot.area(`yaxis${suffix(row)}`), step, valueOf);
    });
    plot.layer.replaceChildren(...cursors);
  }

  return { draw, showStep };
}
