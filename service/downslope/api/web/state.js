// Everything that the user has chosen, as one JSON value that is replaced on each change.
//
// `dataset`, `model` and `validation_fraction` are the API's. Each of `runs` is an API optimizer
// plus a colour `slot`. `steps` and `start` apply to every run that has no `max_steps` or
// `initial_parameters` of its own.

import { firstSettings } from "./methods.js";

export const BLANK = {
  preset: null,
  model: { degree: 1, l2: 0, fit_intercept: true, loss: "squared", l1: 0 },
  validation_fraction: 0,
  steps: 100,
  start: null,
  view: { landscape: "contour", cost: "gap", axis: "auto", pair: null, only: null },
};

export const MAX_POINTS = 200;

export let state;

const listeners = [];

export const onChange = (listener) => listeners.push(listener);

export function replace(next) {
  state = next;
  for (const listener of listeners) listener();
}

export const update = (changes) => replace({ ...state, ...changes });

export const updateView = (changes) => update({ view: { ...state.view, ...changes } });

export const runIn = (slot) => state.runs.find((run) => run.slot === slot);

export const replaceRun = (slot, change) =>
  update({ runs: state.runs.map((run) => (run.slot === slot ? change(run) : run)) });

export const setSteps = (steps) =>
  update({ steps, runs: state.runs.map(({ max_steps, stop, ...run }) => run) });

export const setStart = (start) =>
  update({ start, runs: state.runs.map(({ initial_parameters, ...run }) => run) });

/**
 * For changes that give the model other parameters, which the start and the pair on show no longer
 * fit.
 */
export const reshape = (changes) =>
  update({ start: null, view: { ...state.view, pair: null }, ...changes });

/**
 * Settings that suited the old data would be arbitrary on the new, so only the methods are kept,
 * each once.
 */
export function useData(dataset, rows, scaling) {
  const methods = [...new Set(state.runs.map(({ method }) => method))];
  const runs = methods.map((method, slot) => ({
    slot,
    method,
    scaling,
    ...firstSettings(method, rows),
  }));
  replace({ ...BLANK, dataset, runs });
}
