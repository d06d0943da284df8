// Filled contours of the cost, with each run's path. A click sets the start.

import { svg } from "../dom.js";
import { stateAt } from "../scene.js";
import { setStart } from "../state.js";
import { axis, Plot, snapped } from "./plot.js";

const LEVELS = 12;
const MOST_DOTS = 120;
const STAR = "M0-9 2.4-3.3 8.6-2.8 3.9 1.3 5.3 7.3 0 4.1-5.3 7.3-3.9 1.3-8.6-2.8-2.4-3.3Z";

/** Pale greys from the optimum outwards, against which every run's colour stands out. */
const shade = (share) => `hsl(212, 24%, ${99 - 21 * share}%)`;

const outline = (points, more) => ({
  x: points.map(([x]) => x),
  y: points.map(([, y]) => y),
  mode: "lines",
  hoverinfo: "skip",
  ...more,
});

function figure({ bowl, ranges, titles, scene }) {
  const highest = bowl.highestGap(ranges);
  const traces = Array.from({ length: highest > 0 ? LEVELS : 0 }, (_, ring) => {
    const share = 1 - ring / LEVELS;
    const style = { fill: "toself", fillcolor: shade(share - 1 / LEVELS), line: { color: "#a5b1bf", width: 0.7 } };
    return outline(bowl.contour(highest * share ** 3.4, ranges), style);
  });
  const valley = !scene.result.closed_form.unique && bowl.valley(ranges);
  if (valley) traces.push(outline(valley, { line: { color: "black", width: 1.2, dash: "5px,4px" } }));
  const [xaxis, yaxis] = ranges.map((range, at) => axis(titles[at], range, { showgrid: false, ticks: "outside" }));
  return { traces, layout: { xaxis, yaxis, plot_bgcolor: shade(1), hovermode: false } };
}

export function contourChart(container) {
  const plot = new Plot(container);
  let view;

  container.addEventListener("click", (event) => {
    const point = view && plot.area().dataAt(plot.positionOf(event));
    if (!point) return;
    const { scene, ranges } = view;
    // The point clicked lies in the slice on show, so the other parameters start at the optimum.
    const start = [...scene.result.closed_form.parameters];
    scene.pair.forEach((j, at) => (start[j] = snapped(point[at], ranges[at])));
    setStart(start);
  });

  function draw(next) {
    view = next;
    const star = view.scene.result.closed_form.unique ? "the optimum" : "one optimum of many";
    plot.hint.textContent = `${view.note}★ is ${star}. Click to set the start.`;
    plot.draw(view.inputs, () => figure(view));
  }

  function showStep(step) {
    const area = plot.area();
    const runs = view.scene.layers.map((run, at) => ({ ...run, path: view.paths[at], index: stateAt(run, step) }));
    const trails = runs.map(({ path, index, colour }) => {
      const done = path.slice(0, index + 1);
      return [
        done.length < path.length && area.line(path.slice(index), colour, 1, { opacity: 0.3 }),
        area.line(done, colour, path.length > MOST_DOTS ? 1.5 : 2),
        path.length <= MOST_DOTS && area.dots(done, colour, 4.5),
      ];
    });
    const starts = runs.map(({ path }) => [area.dots([path[0]], "black", 10), area.dots([path[0]], "white", 6)]);
    const markers = runs.map(({ path, index, colour }) => index < path.length && area.marker(path[index], colour));
    const transform = `translate(${area.pixel(view.bowl.optimum)})`;
    const star = svg("path", { class: "optimum", d: STAR, transform, fill: "black", stroke: "white" });
    plot.layer.replaceChildren(area.holding(trails, starts, markers, star));
  }

  return { plot, draw, showStep };
}
