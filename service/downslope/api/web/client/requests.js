// From the page's state to the API's request bodies.

import { METHODS, SEARCHES, withoutForeignSettings } from "../methods.js";
import { sum } from "../scene.js";

const HISTORY = { max_points: 500, include: ["cost_gap"] };
const SAMPLE_ROWS = 500;
const LONG_RUN_STEPS = 100000;

const withoutNulls = (fields) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));

/** Returns JSON with its keys sorted, so that equal requests give equal text. */
export const canonical = (request) =>
  JSON.stringify(request, (_, value) => {
    if (value?.constructor !== Object) return value;
    return Object.fromEntries(
      Object.keys(value)
        .sort()
        .map((name) => [name, value[name]]),
    );
  });

/** The state keeps the settings of the other losses, which the service would refuse. */
const modelOf = ({ huber_delta, positive_class, ...model }) => ({
  ...model,
  ...(model.loss === "huber" && { huber_delta }),
  ...(model.loss === "logistic" && { positive_class }),
});

const subject = ({ dataset, model, validation_fraction }) => ({
  dataset,
  model: withoutNulls(modelOf(model)),
  ...(validation_fraction !== 0 && { validation_fraction }),
});

export function compareRequest(state) {
  const optimizers = state.runs.map(({ slot, ...run }) => {
    const { method, ...settings } = withoutForeignSettings(run);
    return withoutNulls({
      method,
      max_steps: state.steps,
      initial_parameters: state.start,
      ...settings,
    });
  });
  return { ...subject(state), optimizers, history: HISTORY };
}

/**
 * Three points along each axis fix a quadratic cost everywhere, and give the scale of any other.
 */
export const landscapeRequest = (state) =>
  withoutNulls({
    ...subject(state),
    parameters: state.view.pair,
    resolution: 3,
    sample: SAMPLE_ROWS,
  });

export const isQuadratic = ({ loss, l1 }) => loss === "squared" && !l1;

/**
 * For each optimizer, the steps that take time. On a quadratic cost, full-batch descent and
 * momentum at a constant rate take no longer for more of them. A run with no set length mostly
 * converges at once.
 */
export const stepsToTake = ({ model, optimizers }) =>
  optimizers.map(({ method, learning_rate, batch_size, schedule, average, max_steps }) => {
    const steady =
      (schedule?.type ?? schedule ?? "constant") === "constant" && !(learning_rate in SEARCHES);
    const { linear, stochastic } = METHODS[method];
    return isQuadratic(model) && linear && steady && !(stochastic || batch_size || average)
      ? 0
      : (max_steps ?? 0);
  });

/** Whether to run it as a job. */
export const isLong = (request) => sum(stepsToTake(request)) >= LONG_RUN_STEPS;
