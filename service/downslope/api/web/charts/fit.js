// The data with each run's fit: a curve over one feature, the boundary between two classes over
// two, their probability against the log-odds over more, or else predicted against actual.

import { count } from "../format.js";
import { stateAt, wholeOptimum } from "../scene.js";
import { pointHandles } from "./handles.js";
import { halos } from "./overlap.js";
import { axis, evenly, GREY, plain, Plot, rangeOf } from "./plot.js";

const EDITING = matchMedia("(pointer: coarse)").matches
  ? "Tap a point to drag it, or elsewhere to add one."
  : "Drag points, or click to add one.";
const CURVE_POINTS = 240;
/** More points than this are drawn smaller. */
const CROWD = 150;
/** How far outside the probabilities the classes are drawn, where no prediction covers them. */
const CLASS_OFFSET = 0.08;
const DASHED = { "stroke-dasharray": "5 6" };

/** From the linear predictor to the prediction, where they differ. */
const MEANS = {
  logistic: (p) => 1 / (1 + Math.exp(-p)),
  poisson: (p) => Math.exp(Math.min(p, 700)),
};

/** `row` has a value for each parameter but the intercept, which comes first if there is one. */
function linear(parameters, row) {
  const offset = parameters.length - row.length;
  return row.reduce(
    (sum, value, j) => sum + value * parameters[j + offset],
    offset ? parameters[0] : 0,
  );
}

/** The name of a prediction, which for two classes says whose probability it is. */
const predicted = ({ target, classes }, otherwise) =>
  classes ? `probability that ${plain(target)} = ${plain(classes[1])}` : otherwise;

function scatter(points, { across, up, titles, marker, hover }, heldOut) {
  const size = marker.sizes[points.y.length > CROWD ? 1 : 0];
  const fill = heldOut
    ? { color: "white", line: { color: "black", width: 1.3 } }
    : { color: marker.color(points) };
  return {
    x: across(points),
    y: up(points),
    mode: "markers",
    marker: { size, symbol: marker.symbol?.(points), opacity: marker.opacity, ...fill },
    hovertemplate: `${hover ?? `${titles[0]} %{x:.6~g}<br>${titles[1]} %{y:.6~g}`}<extra></extra>`,
  };
}

/** Each run's line, and the optimum's, given the points of the line for some parameters. */
function lines(area, ranges, fits, exact, pointsOf) {
  const curves = fits.map(({ parameters }) => pointsOf(parameters));
  const widths = halos(curves, ranges, [area.width, area.height]);
  return [
    curves.map((points, at) => area.line(points, fits[at].colour, 2.5 + widths[at])),
    exact && area.line(pointsOf(exact), "black", 1.4, DASHED),
  ];
}

/**
 * Each run's predictions as dots. Later runs get smaller ones, so that runs which agree all show.
 */
function clouds(area, fits, across, sample, predict) {
  const [largest, least] = sample.y.length > CROWD ? [6, 2.5] : [11, 4];
  return fits.map(({ parameters, colour }, order) => {
    const size = largest - ((largest - least) * order) / Math.max(1, fits.length - 1);
    const points = sample.x.map((row, index) => [across[index], predict(parameters, row)]);
    return area.dots(points, colour, size);
  });
}

/** A marker's property for each point, by its class. */
const byClass = (zero, one) => (points) => points.y.map((y) => (y ? one : zero));
const CLASS_MARKER = {
  sizes: [10, 6],
  color: byClass("#9aa6b2", "#1c2733"),
  symbol: byClass("circle", "triangle-up"),
};

function curveView(sample, predict, exactName) {
  const across = (points) => points.x.map(([x]) => x + sample.centres[0][0]);
  const terms = (x) =>
    sample.centres.map((centres) => centres.reduce((product, centre) => product * (x - centre), 1));
  return {
    titles: [plain(sample.feature_names[0]), predicted(sample, plain(sample.target))],
    across,
    up: (points) => points.y,
    marker: { sizes: [8, 5], color: () => GREY },
    ranges: (sets) => [
      rangeOf(sets.flatMap(across), 0.05),
      rangeOf(
        sets.flatMap((points) => points.y),
        0.15,
      ),
    ],
    hint: exactName && `Dashed: ${exactName}.`,
    editable: true,
    marks(area, ranges, fits, exact) {
      const xs = evenly(ranges[0], CURVE_POINTS);
      return lines(area, ranges, fits, exact, (parameters) =>
        xs.map((x) => [x, predict(parameters, terms(x))]),
      );
    },
  };
}

function boundaryView(sample, predict, exactName) {
  const [across, up] = [0, 1].map((at) => (points) => points.x.map((row) => row[at]));
  return {
    titles: sample.feature_names.map(plain),
    across,
    up,
    marker: CLASS_MARKER,
    ranges: (sets) => [across, up].map((read) => rangeOf(sets.flatMap(read), 0.1)),
    hint:
      `Lines: even odds of ▲ (${sample.target} = ${sample.classes[1]}) ` +
      `and ● (${sample.classes[0]}).` +
      (exactName ? ` Dashed: ${exactName}.` : ""),
    editable: true,
    marks: (area, ranges, fits, exact) =>
      lines(area, ranges, fits, exact, (parameters) => {
        // The line is solved for the feature that moves the prediction more across the chart, so it
        // may be upright.
        const slopes = parameters.slice(-2);
        const rises = ranges.map(([low, high], at) => Math.abs(slopes[at]) * (high - low));
        const solved = rises[0] > rises[1] ? 0 : 1;
        const ends = rises[solved]
          ? ranges[1 - solved].map((end) => [end, end].with(solved, 0))
          : [];
        return ends.map((end) => end.with(solved, -linear(parameters, end) / slopes[solved]));
      }),
  };
}

/**
 * Against the actual class, all predictions would fall on two lines. `best` spreads the rows out.
 */
function oddsView(sample, predict, exactName, best) {
  const across = (points) => points.x.map((row) => linear(best, row));
  const name = exactName || "the best fit found";
  return {
    titles: [`log-odds at ${name}`, predicted(sample)],
    across,
    up: (points) => points.y.map((y) => (y ? 1 + CLASS_OFFSET : -CLASS_OFFSET)),
    marker: { ...CLASS_MARKER, opacity: 0.5 },
    ranges: (sets) => [
      rangeOf(sets.flatMap(across), 0.05),
      [-2 * CLASS_OFFSET, 1 + 2 * CLASS_OFFSET],
    ],
    hint: `▲: ${sample.target} = ${sample.classes[1]}. ●: ${sample.classes[0]}. Dashed: ${name}.`,
    hover: `log-odds %{x:.6~g}`,
    marks(area, [range], fits) {
      const curve = evenly(range, CURVE_POINTS).map((odds) => [odds, MEANS.logistic(odds)]);
      return [
        clouds(area, fits, across(sample), sample, predict),
        area.line(curve, "black", 1.2, DASHED),
      ];
    },
  };
}

function predictionView(sample, predict, exactName) {
  const up = (points) => (exactName ? points.prediction : []);
  return {
    titles: [`actual ${plain(sample.target)}`, "predicted"],
    across: (points) => points.y,
    up,
    marker: { sizes: [15, 8], color: () => "#c3cbd4" },
    ranges(sets) {
      const range = rangeOf(sets.flatMap((points) => [...points.y, ...up(points)]));
      return [range, range];
    },
    hint: `${exactName ? `Grey: ${exactName}. ` : ""}Dashed: a perfect prediction.`,
    marks(area, [range], fits) {
      return [
        clouds(area, fits, sample.y, sample, predict),
        area.line(
          range.map((end) => [end, end]),
          "black",
          1.2,
          DASHED,
        ),
      ];
    },
  };
}

function chooseView({ feature_names: names, powers, classes }) {
  if (names.length === 1) return curveView;
  if (!classes) return predictionView;
  return names.length === 2 && powers.length === 2 ? boundaryView : oddsView;
}

export function fitChart(container, redraw) {
  const plot = new Plot(container);
  const handles = pointHandles(plot, redraw);
  let scene, view, ranges;

  function draw(next) {
    scene = next;
    view = null;
    const sample = scene.landscape?.sample;
    const isBowl = Boolean(scene.state.dataset.quadratic); // Which has no data to fit.
    container.closest("figure").hidden = isBowl;
    if (!sample || isBowl) {
      handles.place(null);
      return plot.explain("These data are too large to be drawn.");
    }
    const { model, closed_form: exact } = scene.result;
    const predict = (parameters, row) => (MEANS[model.loss] ?? Number)(linear(parameters, row));
    view = chooseView(sample)(
      sample,
      predict,
      wholeOptimum(exact) && scene.exactName,
      scene.landscape.through,
    );
    // A point that is moved or added gets a y of 0 or 1, which would be a third class beside any
    // others.
    const isAsGiven = !sample.classes || sample.classes.join() === "0,1";
    const editable = view.editable && isAsGiven && "x" in scene.state.dataset;
    const sets = [sample, sample.held_out].filter(Boolean);
    const frozen = handles.isDragging();
    if (!frozen) ranges = view.ranges(sets);

    const rows = scene.result.data.rows_used;
    plot.hint.textContent = [
      view.hint,
      sample.held_out && "Hollow: held out.",
      sample.y.length < rows && `Showing ${count(sample.y.length)} of ${count(rows)} rows.`,
      editable && EDITING,
    ]
      .filter(Boolean)
      .join(" ");
    plot.draw([sample, frozen], () => ({
      traces: sets.map((points) => scatter(points, view, points !== sample)),
      layout: {
        xaxis: axis(view.titles[0], [...ranges[0]]),
        yaxis: axis(view.titles[1], [...ranges[1]]),
      },
    }));
    handles.place(editable ? ranges : null);
  }

  function showStep(step) {
    if (!view) return;
    const area = plot.area();
    const fits = scene.layers.map((run) => ({
      ...run,
      parameters: run.history.parameters[stateAt(run, step)],
    }));
    plot.layer.replaceChildren(
      area.holding(view.marks(area, ranges, fits, wholeOptimum(scene.result.closed_form))),
    );
  }

  return { draw, showStep };
}
