// Generated data, the model, and a line on the data in use.

import { byId } from "../dom.js";
import { count, counted } from "../format.js";
import { reshape, state, update, useData } from "../state.js";
import { checkbox, field, mount, numberInput } from "./controls.js";

const GENERATED = { rows: 200, features: 2, noise: 1, seed: 0 };

function generatorField(label, name, { apply = update, width, ...options } = {}) {
  const get = () => state.dataset.synthetic[name];
  const set = (value) => apply({ dataset: { synthetic: { ...state.dataset.synthetic, [name]: value } } });
  return field(label, numberInput({ get, set, ...options }), { pointer: `/dataset/synthetic/${name}`, width });
}

const modelSetting = (name, apply) => ({
  get: () => state.model[name],
  set: (value) => apply({ model: { ...state.model, [name]: value } }),
});

const syncGenerator = mount(byId("generator"), [
  generatorField("Rows", "rows"),
  generatorField("Features", "features", { apply: reshape }),
  generatorField("Noise", "noise"),
  generatorField("Condition number", "condition_number", { placeholder: "any", width: "wide" }),
  generatorField("Data seed", "seed"),
]);

const heldOut = { get: () => state.validation_fraction, set: (value) => update({ validation_fraction: value }) };
const syncModel = mount(byId("model"), [
  field("Degree", numberInput(modelSetting("degree", reshape)), { pointer: "/model/degree" }),
  field("Ridge (l2)", numberInput(modelSetting("l2", update)), { pointer: "/model/l2" }),
  field("Share held out", numberInput(heldOut), { pointer: "/validation_fraction" }),
  field("Fit an intercept", checkbox(modelSetting("fit_intercept", reshape)), { width: "full" }),
]);

byId("generate").addEventListener("click", () => {
  const { synthetic } = state.dataset;
  if (synthetic) update({ dataset: { synthetic: { ...synthetic, seed: (synthetic.seed ?? 0) + 1 } } });
  else useData({ synthetic: GENERATED }, GENERATED.rows, "standardize"); // Whitening would hide a condition number.
});

function summarize({ data, parameter_names }) {
  const parts = [
    `${counted(data.rows_used, "row")} fitted`,
    data.rows_held_out > 0 && `${count(data.rows_held_out)} held out`,
    data.rows_dropped > 0 && `${count(data.rows_dropped)} dropped`,
    counted(parameter_names.length, "parameter"),
  ];
  return `${parts.filter(Boolean).join(", ")}.`;
}

export function syncData(scene) {
  byId("data-summary").textContent = scene ? summarize(scene.result) : "";
  byId("generator").hidden = !state.dataset.synthetic;
  if (state.dataset.synthetic) syncGenerator();
  syncModel();
}
