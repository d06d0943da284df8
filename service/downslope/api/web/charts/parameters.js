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

function caption({ pair, exactName, result: { closed_form: exact, parameter_names: names } }) {
  if (!exact.parameters) return "With no optimum, they grow without end.";
  const endless = pair.filter((j) => exact.parameters[j] === null).map((j) => `“${names[j]}”`);
  if (endless.length) return `There is no finite optimum for ${endless.join(" or ")}.`;
  if (exact.parameters.includes(null)) return "Dashed: the limit that each approaches.";
  return `Dashed: ${exactName}${exact.unique ? "" : ", one optimum of many"}.`;
}

export function parametersChart(container) {
  const plot = new Plot(container);
  let scene, time;
  /** For each panel, the halo of each layer. */
  const halos = [];

  function draw(next, view) {
    scene = next;
    time = timeAxis(scene, view.axis);
    const { parameter_names: names, closed_form: exact } = scene.result;
    const cut = scene.runs.some((run) => run.drawnStates < run.history.step.length);
    plot.hint.textContent =
      caption(scene) + (cut ? " A run that leaves for good is cut short." : "");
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
        const valuesOf = (run) =>
          run.history.parameters.slice(0, run.drawnStates).map((values) => values[j]);
        const [width, height] = plot.room();
        halos[row] = time.halos(valuesOf, range, [width, height * (domain[1] - domain[0])]);
        const curves = scene.layers.map((run, at) =>
          time.curve(run, valuesOf(run), run.drawnStates, plain(names[j]), {
            halo: halos[row][at],
          }),
        );
        return [...curves, ...best.map(time.level)].map((trace) => ({
          ...trace,
          yaxis: `y${suffix(row)}`,
        }));
      });
      return { traces, layout };
    });
  }

  function showStep(step) {
    const cursors = scene.pair.map((j, row) => {
      const valueOf = (run, index) =>
        index < run.drawnStates ? run.history.parameters[index][j] : undefined;
      return time.cursor(plot.area(`yaxis${suffix(row)}`), step, valueOf, halos[row]);
    });
    plot.layer.replaceChildren(...cursors);
  }

  return { draw, showStep };
}
