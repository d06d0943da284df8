// The examples. Their data are drawn from fixed seeds, so that a lesson looks the same every time.

import { sum } from "./scene.js";
import { BLANK } from "./state.js";

const tidy = (value) => Number(value.toFixed(2));

function randoms(seed) {
  const uniform = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  return { uniform, normal: () => sum(Array.from({ length: 12 }, uniform)) - 6 };
}

/** Points spread evenly over [low, high], on a curve plus roughly normal noise. */
function points({ rows, low, high, curve, noise, seed }) {
  const { uniform, normal } = randoms(seed);
  const x = Array.from({ length: rows }, (_, row) =>
    tidy(low + ((high - low) * (row + uniform())) / rows),
  );
  return { x, y: x.map((value) => tidy(curve(value) + noise * normal())), feature_names: ["x"] };
}

/** Rows of two features. `row(normal, index)` gives `[first, second, y]`. */
function pairs(rows, seed, row) {
  const { normal } = randoms(seed);
  const table = Array.from({ length: rows }, (_, index) => row(normal, index).map(tidy));
  return {
    x: table.map((cells) => cells.slice(0, 2)),
    y: table.map((cells) => cells[2]),
    feature_names: ["a", "b"],
  };
}

const calm = points({
  rows: 16,
  low: -2,
  high: 2,
  curve: (x) => 2 + 1.5 * x,
  noise: 0.4,
  seed: 5150,
});
const line = points({
  rows: 30,
  low: -1.5,
  high: 3,
  curve: (x) => 4 + 2.5 * x,
  noise: 1.2,
  seed: 20111,
});

export const FIRST_EXAMPLE = "line";

export const PRESETS = {
  line: {
    title: "Noisy line",
    lesson:
      "Three ways down one bowl. Press Play, move a learning rate, drag a point, or click to " +
      "move the start.",
    dataset: line,
    steps: 80,
    start: [-3, -3],
    runs: [
      { method: "batch", learning_rate: 0.08 },
      { method: "momentum", learning_rate: 0.06, momentum: 0.8 },
      { method: "minibatch", learning_rate: 0.15, batch_size: 2 },
    ],
  },
  ravine: {
    title: "Ravine",
    lesson:
      "x lies far from zero, so the bowl is a narrow ravine. Plain descent bounces between its " +
      "walls and crawls; momentum, at a lower rate, soon stops bouncing and gathers speed along " +
      "the floor. Try scaling “standardize”.",
    dataset: points({
      rows: 30,
      low: 1,
      high: 5,
      curve: (x) => 5 + 1.5 * x,
      noise: 0.7,
      seed: 4242,
    }),
    steps: 220,
    start: [-4, 2],
    runs: [
      { method: "batch", learning_rate: 0.175 },
      { method: "momentum", learning_rate: 0.085, momentum: 0.72 },
    ],
  },
  bowl: {
    title: "Bowl",
    lesson:
      "A bowl given by its Hessian, with the curvatures 1 and 20. The steep one limits the rate " +
      "to 2/20, so the gentle one takes many steps; conjugate gradient takes two. Try the " +
      "Hessian 10, 0; 0, 10.",
    dataset: {
      quadratic: {
        hessian: [
          [1, 0],
          [0, 20],
        ],
      },
    },
    model: { ...BLANK.model, fit_intercept: false },
    steps: 60,
    start: [-9, 2],
    runs: [
      { method: "batch", learning_rate: 0.09 },
      { method: "conjugate_gradient", learning_rate: "exact" },
    ],
  },
  noise: {
    title: "SGD noise",
    lesson:
      "One row at a time, SGD never settles: at a constant rate it wanders about the optimum. " +
      "Larger batches or a decaying rate lower that noise floor. Zoom in on the landscape to see " +
      "it.",
    dataset: points({ rows: 60, low: -2, high: 2.4, curve: (x) => 3 + 2 * x, noise: 2, seed: 977 }),
    steps: 400,
    start: [-1, -1],
    runs: [
      { method: "sgd", learning_rate: 0.08 },
      { method: "minibatch", learning_rate: 0.08, batch_size: 12 },
      { method: "sgd", learning_rate: 0.08, schedule: { type: "inverse_time", decay: 0.04 } },
    ],
  },
  unstable: {
    title: "Rate too high",
    lesson:
      "Just under the stability limit, each overshoot is smaller than the last. Just over it, " +
      "each is larger.",
    dataset: line,
    steps: 44,
    start: [-3, 3],
    runs: [
      { method: "batch", learning_rate: 0.7 },
      { method: "batch", learning_rate: 0.79 },
    ],
  },
  overfitting: {
    title: "Overfitting",
    lesson:
      "A polynomial of degree 9. The whitened run reaches the optimum, and does worse on the " +
      "rows held out than the run that stops short of it. Try a ridge of 0.001, or a lower " +
      "degree.",
    dataset: points({
      rows: 17,
      low: -1,
      high: 1,
      curve: (x) => Math.sin(3 * x),
      noise: 0.25,
      seed: 107676,
    }),
    model: { ...BLANK.model, degree: 9 },
    validation_fraction: 0.3,
    steps: 400,
    view: { ...BLANK.view, cost: "logCost" },
    runs: [
      { method: "batch", learning_rate: 0.1, scaling: "standardize" },
      { method: "batch", learning_rate: 0.03, scaling: "whiten" },
    ],
  },
  features: {
    title: "Many features",
    lesson:
      "Eight correlated features. The fit is shown as predicted against actual, and the " +
      "landscape is a slice through the optimum along the two parameters that you choose.",
    dataset: { synthetic: { rows: 80, features: 8, noise: 0.5, condition_number: 100, seed: 3 } },
    steps: 200,
    runs: [
      { method: "batch", learning_rate: 1 },
      { method: "nesterov", learning_rate: 1, momentum: 0.8 },
      { method: "adam", learning_rate: 0.2 },
    ],
  },
  collinear: {
    title: "Collinear",
    lesson:
      "The same distance twice, in two units. A whole line of parameters fits equally well, and " +
      "where a run ends depends on the method and the start.",
    dataset: {
      x: line.x.map((x) => [x + 1.5, (x + 1.5) * 1.609344]),
      y: line.y,
      feature_names: ["miles", "km"],
    },
    steps: 200,
    start: [0, -2, -1],
    runs: [
      { method: "batch", learning_rate: 0.03 },
      { method: "adam", learning_rate: 0.3 },
    ],
  },
  classes: {
    title: "Two classes",
    lesson:
      "Logistic regression has no formula, but Newton's method arrives in a few steps. Drag " +
      "points until a line parts the classes: the optimum is then gone, and the parameters grow " +
      "without end.",
    dataset: pairs(24, 1234, (normal, row) => {
      const y = row % 2;
      return [normal() + 2.3 * y - 1, normal() + 1.6 * y - 0.6, y];
    }),
    model: { ...BLANK.model, loss: "logistic" },
    steps: 60,
    start: [0, -1, 2],
    runs: [
      { method: "batch", learning_rate: 0.6 },
      { method: "newton", learning_rate: "backtracking" },
    ],
  },
  outlier: {
    title: "Outlier",
    lesson:
      "Past δ, Huber's loss grows only linearly, so the outlier pulls no harder however far you " +
      "drag it, and descent from afar keeps an even pace. Set the loss to squared to see it tilt " +
      "the line.",
    dataset: { ...calm, y: calm.y.with(14, -9) },
    model: { ...BLANK.model, loss: "huber", huber_delta: 0.5 },
    steps: 80,
    start: [-3, -2],
    runs: [
      { method: "batch", learning_rate: 0.5 },
      { method: "lbfgs", learning_rate: "backtracking" },
    ],
  },
  lasso: {
    title: "Lasso",
    lesson:
      "The l1 penalty creases the bowl along the axes, so its contours have corners. The optimum " +
      "lies in a crease: b is exactly 0, and so it is in each run. Lower l1 to 0.1 to set b " +
      "free.",
    dataset: pairs(40, 2718, (normal) => {
      const [a, b] = [normal(), normal()];
      return [a, b + 0.4 * a, 3.6 * a + 0.7 * b + 0.4 * normal()];
    }),
    model: { ...BLANK.model, fit_intercept: false, l1: 2 },
    steps: 70,
    start: [-1.5, 2],
    runs: [
      { method: "batch", learning_rate: 0.12 },
      { method: "fista", learning_rate: 0.12 },
      { method: "coordinate_descent", learning_rate: "auto" },
    ],
  },
};

export function presetState(name) {
  const { title, lesson, runs, ...settings } = PRESETS[name];
  return {
    ...BLANK,
    ...settings,
    preset: name,
    runs: runs.map((run, slot) => ({ slot, scaling: "none", ...run })),
  };
}
