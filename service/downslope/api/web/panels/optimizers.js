// The list of optimizers, and the length and the start that they share.

import { byId } from "../dom.js";
import { parseNumbers } from "../format.js";
import { COLOURS, isOffered, withMethod } from "../methods.js";
import { setStart, setSteps, state, update } from "../state.js";
import { field, mount, numberInput, typed } from "./controls.js";
import { runCard } from "./run-card.js";

const SUGGESTED = [
  "batch",
  "momentum",
  "adam",
  "sgd",
  "nesterov",
  "minibatch",
  "newton",
  "fista",
  "coordinate_descent",
];

const cards = new Map();
let rows;

function add() {
  const slot = [...COLOURS.keys()].find((free) => !cards.has(free));
  const usable = SUGGESTED.filter((name) => isOffered(name, state));
  const method = usable.find((name) => state.runs.every((run) => run.method !== name)) ?? usable[0];
  const run = withMethod(
    { slot, method, learning_rate: "auto", scaling: state.runs[0].scaling },
    method,
    rows,
  );
  update({ runs: [...state.runs, run] });
  cards.get(slot).element.querySelector("select").focus();
}

function remove(slot, click) {
  if (click.detail > 1) return; // The next card's button has moved under the pointer.
  const view = { ...state.view };
  if (view.only === slot) view.only = null; // Or the next run in this slot would be singled out.
  update({ runs: state.runs.filter((run) => run.slot !== slot), view });
  byId("add-run").focus();
}

function parseStart(text) {
  if (text === "") return null;
  const values = text.split(";").flatMap(parseNumbers);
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
  field("Steps", numberInput({ get: () => state.steps, set: setSteps, step: 1 }), {
    pointer: "/optimizers/*/max_steps",
  }),
  field("Start", start, { pointer: "/optimizers/*/initial_parameters", width: "wide" }),
]);

export function syncOptimizers(scene) {
  rows = scene?.result.data.rows_used;
  for (const [slot, card] of cards) {
    if (state.runs.some((run) => run.slot === slot)) continue;
    cards.delete(slot);
    card.element.remove();
  }
  const list = byId("runs");
  state.runs.forEach(({ slot }, position) => {
    if (!cards.has(slot))
      cards.set(
        slot,
        runCard(slot, (click) => remove(slot, click)),
      );
    const card = cards.get(slot);
    if (list.children[position] !== card.element) {
      list.insertBefore(card.element, list.children[position] ?? null);
    }
    card.sync(position, scene);
  });
  byId("add-run").disabled = state.runs.length === COLOURS.length;
  syncShared();
}
