// The list of optimizers, and the length and the start that they share.

import { byId } from "../dom.js";
import { COLOURS, withoutForeignSettings } from "../methods.js";
import { setStart, setSteps, state, update } from "../state.js";
import { field, mount, numberInput, typed } from "./controls.js";
import { runCard } from "./run-card.js";

const SUGGESTED = ["batch", "momentum", "adam", "sgd", "nesterov", "minibatch"];

const cards = new Map();

function add() {
  const slot = [...COLOURS.keys()].find((free) => !cards.has(free));
  const method = SUGGESTED.find((name) => state.runs.every((run) => run.method !== name));
  const run = withoutForeignSettings({ slot, method, learning_rate: "auto", scaling: state.runs[0].scaling });
  update({ runs: [...state.runs, run] });
  cards.get(slot).element.querySelector("select").focus();
}

function remove(slot) {
  update({ runs: state.runs.filter((run) => run.slot !== slot) });
  byId("add-run").focus();
}

function parseStart(text) {
  if (text === "") return null;
  const values = text.split(/[\s,;]+/).filter(Boolean).map(Number);
  return values.length && values.every(Number.isFinite) ? values : undefined;
}

byId("add-run").addEventListener("click", add);

const start = typed({
  type: "text",
  placeholder: "default",
  get: () => state.start,
  set: setStart,
  parse: parseStart,
  print: (values) => values.join(", "),
  complaint: "Give one number for each parameter, intercept first, with commas between them.",
});
const syncShared = mount(byId("shared"), [
  field("Steps", numberInput({ get: () => state.steps, set: setSteps }), { pointer: "/optimizers/*/max_steps" }),
  field("Start", start, { pointer: "/optimizers/*/initial_parameters", width: "wide" }),
]);

export function syncOptimizers(scene) {
  for (const [slot, card] of cards) {
    if (state.runs.some((run) => run.slot === slot)) continue;
    cards.delete(slot);
    card.element.remove();
  }
  const list = byId("runs");
  state.runs.forEach(({ slot }, position) => {
    if (!cards.has(slot)) cards.set(slot, runCard(slot, () => remove(slot)));
    const card = cards.get(slot);
    if (list.children[position] !== card.element) list.insertBefore(card.element, list.children[position] ?? null);
    card.sync(position, scene);
  });
  byId("add-run").disabled = state.runs.length === COLOURS.length;
  syncShared();
}
