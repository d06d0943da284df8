// The optimizers on offer, and how a run is named and coloured.

import { number } from "./format.js";

/** `momentum` and `batches` say which settings a method takes. A `stochastic` one uses partial batches by default. */
export const METHODS = {
  batch: { name: "Batch descent" },
  sgd: { name: "SGD", stochastic: true },
  minibatch: { name: "Mini-batch", batches: true, stochastic: true },
  momentum: { name: "Momentum", batches: true, momentum: true },
  nesterov: { name: "Nesterov", batches: true, momentum: true },
  adagrad: { name: "AdaGrad", batches: true, adaptive: true },
  rmsprop: { name: "RMSProp", batches: true, adaptive: true },
  adadelta: { name: "AdaDelta", batches: true, adaptive: true },
  adam: { name: "Adam", batches: true, adaptive: true },
  adamax: { name: "AdaMax", batches: true, adaptive: true },
  nadam: { name: "NAdam", batches: true, adaptive: true },
  amsgrad: { name: "AMSGrad", batches: true, adaptive: true },
};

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
export function withoutForeignSettings({ momentum, batch_size, ...run }) {
  const method = METHODS[run.method];
  return { ...run, ...(method.momentum && { momentum }), ...(method.batches && { batch_size }) };
}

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
    optimizer.batch_size < rows && `batch ${optimizer.batch_size}`,
    optimizer.schedule.type !== "constant" && SCHEDULES[optimizer.schedule.type],
    optimizer.average && "averaged",
    optimizer.scaling !== "none" && optimizer.scaling,
  ]
    .filter(Boolean)
    .join(", ");
}
