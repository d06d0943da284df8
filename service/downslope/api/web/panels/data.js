// Generated data, the model, and a line on the data in use.

import { byId } from "../dom.js";
import { count, counted, number, parseNumbers } from "../format.js";
import { LOSSES } from "../methods.js";
import { reshape, state, update, useData } from "../state.js";
import { checkbox, field, mount, numberInput, select, typed } from "./controls.js";

const GENERATED = { rows: 200, features: 2, noise: 1, seed: 0 };

function generatorField(label, name, { apply = update, width, ...options } = {}) {
  const get = () => state.dataset.synthetic[name];
  const set = (value) =>
    apply({ dataset: { synthetic: { ...state.dataset.synthetic, [name]: value } } });
  return field(label, numberInput({ get, set, ...options }), {
    pointer: `/dataset/synthetic/${name}`,
    width,
  });
}

const modelSetting = (name, apply) => ({
  get: () => state.model[name],
  set: (value) => apply({ model: { ...state.model, [name]: value } }),
});

const syncGenerator = mount(byId("generator"), [
  generatorField("Rows", "rows", { step: 1 }),
  generatorField("Features", "features", { apply: reshape, step: 1 }),
  generatorField("Noise", "noise"),
  generatorField("Condition number", "condition_number", { placeholder: "any", width: "wide" }),
  generatorField("Data seed", "seed", { step: 1 }),
]);

function parseMatrix(text) {
  const rows = text.split(";").map(parseNumbers);
  return rows.every((row) => row.length && row.every(Number.isFinite)) ? rows : undefined;
}

/** The start keeps up with the bowl's size, since the default one is its optimum. */
function setHessian(rows) {
  const start = rows.map((_, at) => state.start?.[at] ?? 1);
  reshape({ dataset: { quadratic: { hessian: rows } }, start });
}

const hessian = typed({
  type: "text",
  get: () => state.dataset.quadratic.hessian,
  set: setHessian,
  parse: parseMatrix,
  print: (rows) => rows.map((row) => row.join(", ")).join("; "),
  complaint: "Give numbers, with commas between them and a semicolon between rows.",
});
const syncBowl = mount(byId("bowl"), [
  field("Hessian", hessian, { pointer: "/dataset/quadratic", width: "full" }),
]);

const heldOut = {
  get: () => state.validation_fraction,
  set: (value) => update({ validation_fraction: value }),
};
/** The classes of the last fit. The empty choice leaves the positive one to the service. */
let classes = [];
const classInput = select({
  choices: () => [["", "auto"], ...classes.toSorted().map((name) => [name, name])],
  get: () => state.model.positive_class,
  set: (name) => reshape({ model: { ...state.model, positive_class: name || null } }),
});
const positiveClass = field("Positive class", classInput, {
  pointer: "/model/positive_class",
  width: "half",
});
const deltaInput = numberInput({ ...modelSetting("huber_delta", update), placeholder: "auto" });
const delta = field("Huber δ", deltaInput, { pointer: "/model/huber_delta", width: "half" });
const loss = select({ choices: LOSSES, ...modelSetting("loss", reshape) });
const syncModel = mount(byId("model"), [
  field("Loss", loss, { pointer: "/model/loss" }),
  field("Ridge (l2)", numberInput(modelSetting("l2", update)), { pointer: "/model/l2" }),
  field("Lasso (l1)", numberInput(modelSetting("l1", update)), { pointer: "/model/l1" }),
  delta,
  positiveClass,
  field("Degree", numberInput({ ...modelSetting("degree", reshape), step: 1 }), {
    pointer: "/model/degree",
    width: "half",
  }),
  field("Share held out", numberInput({ ...heldOut, max: 1 }), {
    pointer: "/validation_fraction",
    width: "half",
  }),
  field("Fit an intercept", checkbox(modelSetting("fit_intercept", reshape)), { width: "half" }),
]);

byId("generate").addEventListener("click", () => {
  const { synthetic } = state.dataset;
  if (synthetic) {
    update({ dataset: { synthetic: { ...synthetic, seed: (synthetic.seed ?? 0) + 1 } } });
  }
  // Whitening would hide a condition number.
  else useData({ synthetic: GENERATED }, GENERATED.rows, "standardize");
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
  const isOfTheseData = ["dataset", "model", "validation_fraction"].every(
    (name) => JSON.stringify(scene?.state[name]) === JSON.stringify(state[name]),
  );
  byId("data-summary").textContent = isOfTheseData ? summarize(scene.result) : "Not fitted.";
  delta.element.hidden = state.model.loss !== "huber";
  positiveClass.element.hidden = state.model.loss !== "logistic";
  classes = scene?.result.data.classes ?? [];
  deltaInput.element.placeholder = "auto";
  if (isOfTheseData)
    deltaInput.element.placeholder += `: ${number(scene.result.model.huber_delta, 3)}`;
  byId("generator").hidden = !state.dataset.synthetic;
  if (state.dataset.synthetic) syncGenerator();
  byId("bowl").hidden = !state.dataset.quadratic;
  byId("data-summary").hidden = byId("model").hidden = Boolean(state.dataset.quadratic);
  if (state.dataset.quadratic) syncBowl();
  syncModel();
}
