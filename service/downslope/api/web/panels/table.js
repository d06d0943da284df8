// Choosing the target and the features of an uploaded table.

import { call } from "../client/http.js";
import { byId, html } from "../dom.js";
import { counted } from "../format.js";
import { reshape, state } from "../state.js";
import { inPageWords } from "../wording.js";
import { checkbox, field, mount, select } from "./controls.js";
import { clearErrors, showAt } from "./errors.js";
import { deleteTable } from "./shelf.js";

/** The reply to the upload. */
let table = null;
/**
 * The id whose description has been asked for, when a link names a table that this page did not
 * upload.
 */
let asked = null;
/**
 * The scene on show. Which columns have too many gaps depends on the target, so only a fit can say.
 */
let fitted = null;
let syncControls = () => {};

/** The fields that hold the answers about numbers such as -9999, and how each is introduced. */
const ANSWERS = { missing_codes: "Read as missing", real_values: "Read as real values" };

const isNumeric = (column) => column.type !== "text";

/** The last numeric column is the usual place for the target. The service chooses the features. */
export function defaultDataset({ id, columns }) {
  const usable = (column) =>
    column.type === "number" && !column.left_out_because && !column.problem;
  return {
    id,
    target: (columns.findLast(usable) ?? columns.findLast(isNumeric) ?? columns.at(-1)).name,
  };
}

/**
 * The columns that the user chose, in another reading of the same file: by name, or by place if the
 * names changed.
 */
export function carriedOver(next) {
  const fresh = defaultDataset(next);
  const [before, after] = [table ?? next, next].map(({ columns }) =>
    columns.map(({ name }) => name),
  );
  const find = (name) =>
    after.includes(name) ? name : before.length === after.length && after[before.indexOf(name)];
  const isChosen = !table || state.dataset.target !== defaultDataset(table).target;
  const target = (isChosen && find(state.dataset.target)) || fresh.target;
  const features = state.dataset.features?.map(find).filter((name) => name && name !== target);
  const dataset = { ...fresh, target, ...(features?.length && { features }) };
  const applies = (answer) =>
    !answer.includes(":") || after.includes(answer.replace(/:[^:]*$/, ""));
  for (const field of Object.keys(ANSWERS)) {
    if (state.dataset[field]) dataset[field] = state.dataset[field].filter(applies);
  }
  return dataset;
}

/** Why a column is no default feature, if it is not. */
function whyLeftOut({ name, left_out_because }) {
  const isCurrent = ["id", "target"].every(
    (key) => fitted?.state.dataset[key] === state.dataset[key],
  );
  if (!isCurrent || fitted.state.dataset.features) return left_out_because;
  return fitted.result.data.columns_left_out.find((column) => column.name === name)?.reason;
}

function chosenFeatures() {
  const { features, target } = state.dataset;
  const byDefault = (column) => column.name !== target && !whyLeftOut(column);
  return features ?? table.columns.filter(byDefault).map((column) => column.name);
}

function setTarget(target) {
  const { features: before, ...dataset } = state.dataset;
  const features = before?.filter((name) => name !== target);
  const { positive_class, ...model } = state.model; // It was a class of the old target.
  reshape({ dataset: { ...dataset, target, ...(features?.length && { features }) }, model });
}

function featureBox(column) {
  const { name, type } = column;
  function set(on) {
    const chosen = new Set(chosenFeatures());
    const features = table.columns
      .map((it) => it.name)
      .filter((it) => (it === name ? on : chosen.has(it)));
    clearErrors("features");
    if (features.length) return reshape({ dataset: { ...state.dataset, features } });
    showAt("features", "/dataset/features", "Keep at least one feature.");
    syncControls();
  }
  const box = checkbox({ get: () => chosenFeatures().includes(name), set });
  const note = html("span", { class: "hint" });
  const element = html("label", {}, box.element, name, " ", note);
  function sync() {
    element.hidden = name === state.dataset.target;
    note.textContent = inPageWords(whyLeftOut(column) ?? type);
    box.sync();
  }
  return { element, sync };
}

/** Lists the answers that were given about codes, with a button that takes them back. */
function answersNote() {
  function askAgain() {
    const { missing_codes, real_values, ...dataset } = state.dataset;
    reshape({ dataset });
  }
  const text = html("span");
  const element = html(
    "p",
    { class: "hint" },
    text,
    html("button", { onclick: askAgain }, "Ask again"),
  );
  function sync() {
    const given = Object.entries(ANSWERS).filter(([field]) => state.dataset[field]?.length);
    const sentences = given.map(
      ([field, words]) => `${words}: ${state.dataset[field].join("; ")}. `,
    );
    text.textContent = sentences.join("");
    element.hidden = !given.length;
  }
  return { element, sync };
}

export function rememberTable(description) {
  table = description;
  const choices = () => table.columns.map(({ name }) => [name, name]);
  const target = select({ choices, get: () => state.dataset.target, set: setTarget });
  const targetField = field("Column to predict", target, {
    pointer: "/dataset/target",
    width: "full",
  });
  const boxes = html("div");
  const syncBoxes = mount(boxes, table.columns.map(featureBox));
  const answers = answersNote();
  byId("table").replaceChildren(
    html(
      "p",
      { class: "hint" },
      html("strong", {}, table.name ?? "Table"),
      `: ${counted(table.rows, "row")}.`,
    ),
    ...table.format.notes.map((note) => html("p", { class: "hint" }, inPageWords(note))),
    targetField.element,
    html(
      "fieldset",
      { "data-pointer": "/dataset/features" },
      html("legend", {}, "Features"),
      boxes,
    ),
    answers.element,
    html("button", { onclick: () => deleteTable(table.id) }, "Delete from the service"),
  );
  syncControls = () => {
    targetField.sync();
    syncBoxes();
    answers.sync();
  };
}

async function describe(id) {
  asked = id;
  try {
    const description = await call("GET", `datasets/${id}`);
    if (state.dataset.id !== id) return;
    rememberTable(description);
    syncTable();
  } catch {
    // The fit meets the same problem, and shows it.
  } finally {
    asked = null;
  }
}

export function syncTable(scene = fitted) {
  fitted = scene;
  const { id } = state.dataset;
  const known = id !== undefined && id === table?.id;
  byId("table").hidden = !known;
  if (known) syncControls();
  else if (id !== undefined && id !== asked) describe(id);
}
