// The optimizers on offer, and how a run is named and coloured.

import { leaves, settingInWords } from "./fixes.js";
import { number } from "./format.js";

/**
 * Each has a `name`, the JSON schemas of its own `settings`, and the line `searches` that it
 * offers. A `stochastic` one uses partial batches by default, a `searching` one finds the length of
 * its own steps, and `l1` says if it takes that.
 */
export const METHODS = await (await fetch("methods.json")).json();

/** The names of the settings that only some methods take. */
export const SETTINGS = [
  ...new Set(Object.values(METHODS).flatMap(({ settings }) => Object.keys(settings))),
];

export const takes = (method, setting) => setting in METHODS[method].settings;

/** Whether a method can be chosen. Some take no l1 penalty, and a bowl has no rows to sample. */
export function isOffered(method, { model, dataset }) {
  if (model.l1 > 0 && !METHODS[method].l1) return false;
  return !(dataset.quadratic && METHODS[method].stochastic);
}

export const SCALINGS = {
  none: "none",
  standardize: "standardize",
  whiten: "whiten",
  auto: "auto",
};

export const SEARCHES = { exact: "exact search", backtracking: "backtracking" };

export const LOSSES = {
  squared: "squared",
  logistic: "logistic",
  poisson: "Poisson",
  huber: "Huber",
};

export const SCHEDULES = {
  constant: "constant rate",
  step: "step decay",
  exponential: "exponential",
  inverse_time: "inverse time",
  cosine: "cosine",
};

/**
 * Okabe and Ito's colour-blind safe palette. A run keeps its slot, and so its colour, when others
 * are removed.
 */
export const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];

/** A run without the settings that its method does not take, which the service would refuse. */
export const withoutForeignSettings = (run) =>
  Object.fromEntries(
    Object.entries(run).filter(([name]) => !SETTINGS.includes(name) || takes(run.method, name)),
  );

/**
 * "All rows" is kept as the method's default where it is that, so that it still holds when a point
 * is added.
 */
export const batchSetting = (method, size, rows) =>
  size >= rows && !METHODS[method].stochastic ? null : size;

/**
 * For a round bowl, where these arrive within 100 steps. The best rate arrives in one, and leaves
 * nothing to watch.
 */
const GENTLE = {
  batch: { learning_rate: 0.15 },
  momentum: { learning_rate: 0.1, momentum: 0.7 },
  nesterov: { learning_rate: 0.05, momentum: 0.75 },
};
/** With fewer, the service's own batch size would be a large part of the rows, or all of them. */
const FEW_ROWS = 256;

const firstBatch = (method, rows) =>
  method === "minibatch" && rows < FEW_ROWS && { batch_size: Math.ceil(rows / 4) };

export const firstSettings = (method, rows) => ({
  ...(GENTLE[method] ?? { learning_rate: "auto" }),
  ...firstBatch(method, rows),
});

/** A run with another method, and those of its settings that mean the same there. */
export function withMethod(run, method, rows) {
  const { learning_rate: rate, batch_size: size } = run;
  const { searching, searches } = METHODS[method];
  const suits =
    rate in SEARCHES ? searches.includes(rate) : searching === METHODS[run.method].searching;
  const batch = !(size && size < rows) && firstBatch(method, rows);
  return withoutForeignSettings({
    ...run,
    method,
    ...(!suits && { learning_rate: "auto" }),
    ...batch,
  });
}

/**
 * From a reply's `optimizer`. A rate means nothing without its scaling, so any scaling is named
 * with it.
 */
function describe(optimizer, rows) {
  const { name, settings, stochastic } = METHODS[optimizer.method];
  const schedule = optimizer.schedule?.type ?? "constant";
  return [
    name,
    SEARCHES[optimizer.learning_rate] ?? `α ${number(optimizer.learning_rate, 3)}`,
    optimizer.momentum != null && `γ ${number(optimizer.momentum, 3)}`,
    ...Object.entries(settings)
      .filter(
        ([setting, schema]) => schema.default != null && optimizer[setting] !== schema.default,
      )
      .map(([setting]) => `${setting} ${number(optimizer[setting], 6)}`),
    optimizer.batch_size &&
      (stochastic || optimizer.batch_size < rows) &&
      `batch ${optimizer.batch_size}`,
    schedule !== "constant" && SCHEDULES[schedule],
    optimizer.average && "averaged",
    optimizer.scaling !== "none" && optimizer.scaling,
  ]
    .filter(Boolean)
    .join(", ");
}

/**
 * Runs that would share a name are also given every setting in which they differ, or else their
 * number.
 */
export function runNames(optimizers, rows) {
  const names = optimizers.map((optimizer) => describe(optimizer, rows));
  const settings = optimizers.map((optimizer) =>
    Object.fromEntries(leaves({ ...optimizer, label: null })),
  );
  const fuller = names.map((name, at) => {
    const twins = settings.filter((_, other) => names[other] === name);
    const differs = ([setting, value]) =>
      twins.some((twin) => String(twin[setting]) !== String(value));
    return [name, ...Object.entries(settings[at]).filter(differs).map(settingInWords)].join(", ");
  });
  return fuller.map((name, at) =>
    fuller.indexOf(name) === fuller.lastIndexOf(name) ? name : `${name} (${at + 1})`,
  );
}
