// From the page's state to the API's request bodies.

import { METHODS, withoutForeignSettings } from "../methods.js";

const HISTORY = { max_points: 500, include: ["cost_gap"] };
const SAMPLE_ROWS = 500;
const LONG_RUN_STEPS = 100000;

const withoutNulls = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));

const subject = ({ dataset, model, validation_fraction }) => ({
  dataset,
  model,
  ...(validation_fraction !== 0 && { validation_fraction }),
});

export function compareRequest(state) {
  const optimizers = state.runs.map(({ slot, ...run }) => {
    const { method, ...settings } = withoutForeignSettings(run);
    return withoutNulls({ method, max_steps: state.steps, initial_parameters: state.start, ...settings });
  });
  return { ...subject(state), optimizers, history: HISTORY };
}

/** The cost is quadratic, so three points along each axis fix it everywhere. */
export const landscapeRequest = (state) =>
  withoutNulls({ ...subject(state), parameters: state.view.pair, resolution: 3, sample: SAMPLE_ROWS });

/**
 * Whether to run it as a job. Full-batch descent and momentum at a constant rate take no longer for more steps, and a
 * run with no set length mostly converges at once.
 */
export function isLong(request) {
  const stepByStep = request.optimizers.filter(({ method, batch_size, schedule, average }) => {
    const decays = (schedule?.type ?? schedule ?? "constant") !== "constant";
    return !METHODS[method].linear || METHODS[method].stochastic || batch_size || decays || average;
  });
  return stepByStep.reduce((steps, { max_steps }) => steps + (max_steps ?? 0), 0) >= LONG_RUN_STEPS;
}
