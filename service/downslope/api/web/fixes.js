// The changes that the service proposes as data: laying one over a request, and saying what it
// does.

import { capitalized, number, spaced } from "./format.js";

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** Key by key, where null removes a key. */
export function laidOver(old, fix) {
  if (!isObject(fix)) return fix;
  const changed = Object.entries(fix).map(([name, value]) => [name, laidOver(old?.[name], value)]);
  const all = Object.entries({ ...old, ...Object.fromEntries(changed) });
  return Object.fromEntries(all.filter(([name]) => fix[name] !== null));
}

export const leaves = (fix) =>
  Object.entries(fix).flatMap((entry) => (isObject(entry[1]) ? leaves(entry[1]) : [entry]));

const WORDS = {
  max_steps: "steps",
  stop: "stop rule",
  relative_cost_gap: "stopping gap",
  initial_parameters: "start",
};
const called = (name) => WORDS[name] ?? spaced(name);
const shown = (value) =>
  [value]
    .flat()
    .map((it) => (typeof it === "number" ? number(it, 7) : it))
    .join(", ");

export const settingInWords = ([name, value]) => `${called(name)} ${shown(value ?? "default")}`;

export function inWords(fix) {
  const changes = leaves(fix);
  const set = changes
    .filter(([, value]) => value !== null)
    .map(([name, to]) => `${called(name)} to ${shown(to)}`);
  const reset = changes.filter(([, value]) => value === null).map(([name]) => called(name));
  const parts = [
    set.length && `set ${set.join(", ")}`,
    reset.length && `reset ${reset.join(", ")}`,
  ];
  return capitalized(parts.filter(Boolean).join(", and "));
}
