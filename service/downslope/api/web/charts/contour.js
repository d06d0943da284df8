// Filled contours of the cost, with each run's path. A click sets the start.

import { svg } from "../dom.js";
import { stateAt, wholeOptimum } from "../scene.js";
import { setStart } from "../state.js";
import { Grid } from "./grid.js";
import { axis, GREY, Plot, snapped } from "./plot.js";

const LEVELS = 12;
const SPACING = 3.4;
const LINE = { color: "#a5b1bf", width: 0.7 };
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

function ellipses({ terrain: bowl, ranges, scene }) {
  const highest = bowl.highestGap(ranges);
  const traces = Array.from({ length: highest > 0 ? LEVELS : 0 }, (_, ring) => {
    const share = 1 - ring / LEVELS;
    const style = { fill: "toself", fillcolor: shade(share - 1 / LEVELS), line: LINE };
    return outline(bowl.contour(highest * share ** SPACING, ranges), style);
  });
  const valley = !scene.result.closed_form.unique && bowl.valley(ranges);
  if (valley) {
    traces.push(outline(valley, { line: { color: "black", width: 1.2, dash: "5px,4px" } }));
  }
  return traces;
}

/**
 * Each `z` is a root of the gap, so that evenly spaced levels of it crowd towards the optimum as
 * the ellipses do.
 */
function levelSets({ terrain: grid }) {
  const highest = grid.highestGap() || 1;
  const z = grid.cost.map((row) => row.map((cost) => Math.sqrt((cost - grid.least) / highest)));
  const contours = { start: 1 / LEVELS, end: 1, size: 1 / LEVELS };
  const style = {
    colorscale: [0, 1].map((share) => [share, shade(share)]),
    showscale: false,
    hoverinfo: "skip",
  };
  return [
    {
      type: "contour",
      x: grid.axes[0],
      y: grid.axes[1],
      z,
      contours,
      line: { ...LINE, smoothing: 0 },
      ...style,
    },
  ];
}

function figure(view) {
  // Lasso's corners lie on the axes.
  const zero = {
    zeroline: view.scene.result.model.l1 > 0,
    zerolinecolor: GREY,
    zerolinelayer: "above traces",
  };
  const style = { showgrid: false, ticks: "outside", constrain: "domain", ...zero };
  const [xaxis, yaxis] = view.ranges.map((range, at) => axis(view.titles[at], [...range], style));
  if (view.equal) yaxis.scaleanchor = "x";
  const traces = view.terrain instanceof Grid ? levelSets(view) : ellipses(view);
  return { traces, layout: { xaxis, yaxis, plot_bgcolor: shade(1), hovermode: false } };
}

function caption(exact) {
  const star = exact.unique ? "★ is the optimum" : "★ is one optimum of many";
  return `${wholeOptimum(exact) ? star : "No optimum"}. Click to set the start.`;
}

export function contourChart(container) {
  const plot = new Plot(container);
  let view;

  plot.onClick((point) => {
    const { scene, ranges } = view;
    // The point clicked lies in the slice on show, so the other parameters start where it passes
    // through.
    const start = [...scene.landscape.through];
    scene.pair.forEach((j, at) => (start[j] = snapped(point[at], ranges[at])));
    setStart(start);
  });

  function draw(next) {
    view = next;
    plot.draw(view.inputs, () => figure(view));
  }

  function showStep(step) {
    const area = plot.area();
    const runs = view.scene.layers.map((run, at) => ({
      ...run,
      path: view.paths[at],
      halo: view.halos[at],
      index: stateAt(run, step),
    }));
    const trails = runs.map(({ path, index, colour, halo }) => {
      const done = path.slice(0, index + 1);
      return [
        done.length < path.length && area.line(path.slice(index), colour, 1, { opacity: 0.3 }),
        area.line(done, colour, (path.length > MOST_DOTS ? 1.5 : 2) + halo),
        path.length <= MOST_DOTS && area.dots(done, colour, 4.5 + halo),
      ];
    });
    const starts = runs.map(({ path }) => [
      area.dots([path[0]], "black", 10),
      area.dots([path[0]], "white", 6),
    ]);
    const markers = runs.map(
      (run) =>
        run.index < run.path.length && area.marker(run.path[run.index], run.colour, run.halo),
    );
    const transform = view.optimum && `translate(${area.pixel(view.optimum)})`;
    const star =
      transform &&
      svg("path", { class: "optimum", d: STAR, transform, fill: "black", stroke: "white" });
    plot.layer.replaceChildren(area.holding(trails, starts, markers, star));
  }

  return { plot, draw, showStep, caption, room: () => plot.room() };
}
