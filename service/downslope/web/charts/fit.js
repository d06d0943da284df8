// The data with each run's fit: a curve over one feature, or predicted against actual for several.

import { count } from "../format.js";
import { stateAt } from "../scene.js";
import { hasPoints } from "../state.js";
import { pointHandles } from "./handles.js";
import { axis, evenly, GREY, plain, Plot, rangeOf } from "./plot.js";

const CURVE_POINTS = 240;
/** More points than this are drawn smaller. */
const CROWD = 150;
const DASHED = { "stroke-dasharray": "5 6" };

/** `row` has a value for each parameter but the intercept, which comes first if there is one. */
function predict(parameters, row) {
  const offset = parameters.length - row.length;
  return row.reduce((sum, value, j) => sum + value * parameters[j + offset], offset ? parameters[0] : 0);
}

function scatter(points, { across, up, titles, marker }, heldOut) {
  const size = marker.sizes[points.y.length > CROWD ? 1 : 0];
  return {
    x: across(points),
    y: up(points),
    mode: "markers",
    marker: heldOut ? { size, color: "white", line: { color: "black", width: 1.3 } } : { size, color: marker.color },
    hovertemplate: `${titles[0]} %{x:.6~g}<br>${titles[1]} %{y:.6~g}<extra></extra>`,
  };
}

function curveView(sample) {
  const across = (points) => points.x.map(([x]) => x + sample.centres[0][0]);
  const terms = (x) => sample.centres.map((centres) => centres.reduce((product, centre) => product * (x - centre), 1));
  return {
    titles: [plain(sample.feature_names[0]), plain(sample.target)],
    across,
    up: (points) => points.y,
    marker: { sizes: [8, 5], color: GREY },
    ranges: (sets) => [rangeOf(sets.flatMap(across), 0.05), rangeOf(sets.flatMap((points) => points.y), 0.15)],
    hint: "Dashed: the closed form.",
    marks(area, ranges, fits, exact) {
      const xs = evenly(ranges[0], CURVE_POINTS);
      const curve = (parameters) => xs.map((x) => [x, predict(parameters, terms(x))]);
      const lines = fits.map(({ parameters, colour }) => area.line(curve(parameters), colour, 3, { opacity: 0.9 }));
      return [lines, area.line(curve(exact), "black", 1.4, DASHED)];
    },
  };
}

function predictionView(sample) {
  return {
    titles: [`actual ${plain(sample.target)}`, "predicted"],
    across: (points) => points.y,
    up: (points) => points.prediction,
    marker: { sizes: [15, 8], color: "#c3cbd4" },
    ranges(sets) {
      const range = rangeOf(sets.flatMap((points) => [...points.y, ...points.prediction]));
      return [range, range];
    },
    hint: "Grey: the closed form. Dashed: a perfect prediction.",
    marks(area, [range], fits) {
      // Later runs get smaller dots, so that runs which agree do not hide each other.
      const [largest, least] = sample.y.length > CROWD ? [6, 2.5] : [11, 4];
      const clouds = fits.map(({ parameters, colour }, order) => {
        const size = largest - ((largest - least) * order) / Math.max(1, fits.length - 1);
        const points = sample.x.map((row, index) => [sample.y[index], predict(parameters, row)]);
        return area.dots(points, colour, size);
      });
      return [clouds, area.line(range.map((end) => [end, end]), "black", 1.2, DASHED)];
    },
  };
}

export function fitChart(container, redraw) {
  const plot = new Plot(container);
  const handles = pointHandles(plot, redraw);
  let scene, view, ranges;

  function draw(next) {
    scene = next;
    view = null;
    const sample = scene.landscape?.sample;
    const editable = Boolean(sample) && hasPoints(scene.state.dataset);
    if (!sample) {
      handles.place(null);
      return plot.explain("These data are too large to be drawn.");
    }
    view = sample.feature_names.length === 1 ? curveView(sample) : predictionView(sample);
    const sets = [sample, sample.held_out].filter(Boolean);
    const frozen = handles.isDragging();
    if (!frozen) ranges = view.ranges(sets);

    const rows = scene.result.data.rows_used;
    plot.hint.textContent = [
      view.hint,
      sample.held_out && "Hollow: held out.",
      sample.y.length < rows && `Showing ${count(sample.y.length)} of ${count(rows)} rows.`,
      editable && "Drag points, or click to add one.",
    ]
      .filter(Boolean)
      .join(" ");
    plot.draw([sample, frozen], () => ({
      traces: sets.map((points) => scatter(points, view, points !== sample)),
      layout: { xaxis: axis(view.titles[0], [...ranges[0]]), yaxis: axis(view.titles[1], [...ranges[1]]) },
    }));
    handles.place(editable ? ranges : null);
  }

  function showStep(step) {
    if (!view) return;
    const area = plot.area();
    const fits = scene.layers.map((run) => ({ ...run, parameters: run.history.parameters[stateAt(run, step)] }));
    plot.layer.replaceChildren(area.holding(view.marks(area, ranges, fits, scene.result.closed_form.parameters)));
  }

  return { draw, showStep };
}
