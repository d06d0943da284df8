// The state in a URL's fragment. Anyone can write a link, so a state is rebuilt from it field by
// field, and nothing unknown is carried over. Whether a number is in range is left to the service,
// whose errors the page shows.

import { COST_VIEWS } from "./charts/cost.js";
import { TIME_AXES } from "./charts/time.js";
import { COLOURS, LOSSES, METHODS, SCALINGS, SCHEDULES, SEARCHES, SETTINGS } from "./methods.js";
import { PRESETS, presetState } from "./presets.js";
import { BLANK, MAX_POINTS } from "./state.js";

const MAX_PARAMETERS = 10000;

// A rule returns a clean copy of a value, or throws.
const where = (test) => (value) => {
  if (!test(value)) throw new TypeError("Not a playground state");
  return value;
};
const number = where(Number.isFinite);
const index = where((value) => Number.isInteger(value) && value >= 0);
const flag = where((value) => typeof value === "boolean");
const text = where((value) => typeof value === "string");
const oneOf = (...choices) => where((value) => choices.includes(value));
const keyOf = (table) => oneOf(...Object.keys(table));
const optional = (rule) => (value) => (value == null ? value : rule(value));
const orElse = (rule, fallback) => (value) => rule(value ?? fallback);
const list = (rule, least, most) => (value) =>
  where((items) => Array.isArray(items) && items.length >= least && items.length <= most)(
    value,
  ).map(rule);
const object = (rules) => (value) => {
  const entries = Object.entries(rules).map(([name, rule]) => [name, rule(value[name])]);
  return Object.fromEntries(entries.filter(([, field]) => field !== undefined));
};
const either = (first, second) => (value) => {
  try {
    return first(value);
  } catch {
    return second(value);
  }
};
const numbers = (...names) => Object.fromEntries(names.map((name) => [name, optional(number)]));

const names = optional(list(text, 1, MAX_PARAMETERS));
const codes = optional(list(text, 0, MAX_PARAMETERS));
const column = list(number, 1, MAX_POINTS);
const DATASETS = {
  x: object({ x: either(column, list(column, 1, MAX_POINTS)), y: column, feature_names: names }),
  synthetic: object({
    synthetic: object(numbers("rows", "features", "noise", "condition_number", "seed")),
  }),
  quadratic: object({ quadratic: object({ hessian: list(column, 1, MAX_POINTS) }) }),
  id: object({
    id: where((id) => /^\w{1,64}$/.test(text(id))),
    target: text,
    features: names,
    missing_codes: codes,
    real_values: codes,
  }),
};

const scheduleName = keyOf(SCHEDULES);
const run = object({
  slot: oneOf(...COLOURS.keys()),
  method: keyOf(METHODS),
  learning_rate: either(number, oneOf("auto", ...Object.keys(SEARCHES))),
  scaling: keyOf(SCALINGS),
  ...numbers(...SETTINGS, "max_steps", "seed"),
  schedule: optional(
    either(
      scheduleName,
      object({ type: scheduleName, ...numbers("every", "factor", "decay", "steps", "final") }),
    ),
  ),
  stop: optional(object(numbers("relative_cost_gap"))),
  initial_parameters: oneOf(null, undefined),
  average: optional(flag),
});
const distinctSlots = where((runs) => new Set(runs.map(({ slot }) => slot)).size === runs.length);

const cleanState = object({
  preset: optional(keyOf(PRESETS)),
  dataset: (dataset) => DATASETS[Object.keys(DATASETS).find((key) => key in dataset)](dataset),
  model: object({
    degree: number,
    l2: number,
    fit_intercept: flag,
    loss: orElse(keyOf(LOSSES), BLANK.model.loss),
    l1: orElse(number, BLANK.model.l1),
    huber_delta: optional(number),
    positive_class: optional(text),
  }),
  validation_fraction: number,
  steps: number,
  start: optional(list(number, 1, MAX_PARAMETERS)),
  runs: (runs) => distinctSlots(list(run, 1, COLOURS.length)(runs)),
  view: object({
    landscape: oneOf("contour", "surface"),
    cost: keyOf(COST_VIEWS),
    axis: keyOf(TIME_AXES),
    pair: optional(list(index, 2, 2)),
    only: optional(index),
  }),
});

export function toFragment(state) {
  const json = JSON.stringify(state);
  if (state.preset && json === JSON.stringify(presetState(state.preset))) {
    return `#preset=${state.preset}`;
  }
  const bytes = Array.from(new TextEncoder().encode(json), (byte) => String.fromCharCode(byte));
  const base64 = btoa(bytes.join(""));
  return `#state=${base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`;
}

/** Null if the fragment holds no valid state. */
export function fromFragment(fragment) {
  const fields = new URLSearchParams(fragment.slice(1));
  try {
    if (fields.has("preset")) return presetState(keyOf(PRESETS)(fields.get("preset")));
    const bytes = atob(fields.get("state").replaceAll("-", "+").replaceAll("_", "/"));
    return cleanState(
      JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)))),
    );
  } catch {
    return null;
  }
}
