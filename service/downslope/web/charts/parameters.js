// The chosen pair of parameters against time, each with its exact value.

import { axis, plain, Plot, rangeOf } from "./plot.js";
import { timeAxis } from "./time.js";

const TITLE_LENGTH = 13;

const suffix = (row) => (row ? "2" : "");

export function parametersChart(container) {
  const plot = new Plot(container);
  let scene, time;

  function draw(next, view) {
    scene = next;
    time = timeAxis(scene, view.axis);
    const { parameter_names: names, closed_form: exact } = scene.result;
    plot.hint.textContent = `Dashed: the closed form${exact.unique ? "" : ", which is one optimum of many"}.`;
    plot.draw([scene, view.axis], () => {
      const stacked = scene.pair.length > 1;
      const layout = { xaxis: { ...time.layout, anchor: stacked ? "y2" : "y" } };
      const traces = scene.pair.flatMap((j, row) => {
        const framed = scene.runs.flatMap((run) => run.framed.map((values) => values[j]));
        const domain = stacked ? (row ? [0, 0.46] : [0.54, 1]) : [0, 1];
        const range = rangeOf([exact.parameters[j], ...framed], 0.1);
        layout[`yaxis${suffix(row)}`] = axis(plain(names[j], TITLE_LENGTH), range, { domain });
        const curves = scene.runs.map((run) => {
          const values = run.history.parameters.map((parameters) => parameters[j]);
          return time.curve(run, values, run.drawnStates, plain(names[j]));
        });
        return [...curves, time.level(exact.parameters[j])].map((trace) => ({ ...trace, yaxis: `y${suffix(row)}` }));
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
