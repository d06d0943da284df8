// The optimizers on offer, and how a run is named and coloured.

import { number } from "./format.js";

/** Each has a `name` and the JSON schemas of its own `settings`. A `stochastic` one uses partial batches by default. */
export const METHODS = await (await fetch("methods.json")).json();

/** The names of the settings that only some methods take. */
export const SETTINGS = [...new Set(Object.values(METHODS).flatMap(({ settings }) => Object.keys(settings)))];

export const takes = (method, setting) => setting in METHODS[method].settings;

export const SCALINGS = { none: "none", standardize: "standardize", whiten: "whiten" };

export const SCHEDULES = {
  constant: "constant rate",
  step: "step decay",
  exponential: "exponential",
  inverse_time: "inverse time",
  cosine: "cosine",
};

/** Okabe and Ito's colour-blind safe palette. A run keeps its slot, and so its colour, when others are removed. */
export const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];

/** A run without the settings that its method does not take, which the service would refuse. */
export const withoutForeignSettings = (run) =>
  Object.fromEntries(Object.entries(run).filter(([name]) => !SETTINGS.includes(name) || takes(run.method, name)));

/** "All rows" is kept as the method's default where it is that, so that it still holds when a point is added. */
export const batchSetting = (method, size, rows) => (size >= rows && !METHODS[method].stochastic ? null : size);

/** For a round bowl, where these arrive within 100 steps. The best rate arrives in one, and leaves nothing to watch. */
const GENTLE = {
  batch: { learning_rate: 0.15 },
  momentum: { learning_rate: 0.1, momentum: 0.7 },
  nesterov: { learning_rate: 0.05, momentum: 0.75 },
};
/** With fewer, the service's own batch size would be a large part of the rows, or all of them. */
const FEW_ROWS = 256;

export const firstSettings = (method, rows) => ({
  ...(GENTLE[method] ?? { learning_rate: "auto" }),
  ...(method === "minibatch" && rows < FEW_ROWS && { batch_size: Math.ceil(rows / 4) }),
});

/** From a reply's `optimizer`. A rate means nothing without its scaling, so any scaling is named with it. */
export function describe(optimizer, rows) {
  return [
    METHODS[optimizer.method].name,
    `α ${number(optimizer.learning_rate, 3)}`,
    optimizer.momentum != null && `γ ${number(optimizer.momentum, 3)}`,
    ...Object.entries(METHODS[optimizer.method].settings)
      .filter(([name, schema]) => schema.default != null && optimizer[name] !== schema.default)
      .map(([name]) => `${name} ${number(optimizer[name], 6)}`),
    optimizer.batch_size < rows && `batch ${optimizer.batch_size}`,
    optimizer.schedule.type !== "constant" && SCHEDULES[optimizer.schedule.type],
    optimizer.average && "averaged",
    optimizer.scaling !== "none" && optimizer.scaling,
  ]
    .filter(Boolean)
    .join(", ");
}
