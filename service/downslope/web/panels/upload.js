// Sending a chosen or dropped file to the service, and sending it again when the user corrects how it is read.

import { call, Problem } from "../client/http.js";
import { byId } from "../dom.js";
import { laidOver } from "../fixes.js";
import { BLANK, reshape, state, useData } from "../state.js";
import { field, mount, numberInput, select, textInput } from "./controls.js";
import { clearErrors, showProblem } from "./errors.js";
import { defaultDataset, rememberTable } from "./table.js";

const CHOICES = {
  separator: ["comma", "semicolon", "tab", "pipe", "whitespace", "aligned"],
  decimal: ["point", "comma"],
  date_order: ["dmy", "mdy", "ymd"],
};

/**
 * The last `file`, its reading `options`, its upload's `controller`, its stored `id`, the `dataset` that the page made
 * of it, and the data in use `before`.
 */
let current = null;

async function upload() {
  const mine = current;
  const { signal } = (mine.controller = new AbortController());
  const given = Object.entries({ name: mine.file.name, ...mine.options })
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => (value ?? "") !== "");
  syncOptions();
  clearErrors("upload");
  byId("upload-status").textContent = `Reading ${mine.file.name}…`;
  try {
    const table = await call("POST", `datasets?${new URLSearchParams(given)}`, { body: mine.file, signal });
    if (mine.id) call("DELETE", `datasets/${mine.id}`).catch(() => {}); // The misread copy is of no use to anyone.
    const { target, features = [] } = state.dataset;
    const isThere = (name) => table.columns.some((column) => column.name === name);
    const keepColumns = mine.id && state.dataset !== mine.dataset && [target, ...features].every(isThere);
    Object.assign(mine, { id: table.id, dataset: defaultDataset(table) });
    rememberTable(table);
    if (keepColumns) reshape({ dataset: { ...state.dataset, id: table.id } });
    else useData(mine.dataset, table.rows, "whiten"); // Any choice of columns is then the same round bowl.
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Problem)) throw error;
    showProblem("upload", error, { home: "upload", follower });
    byId("reading").open = error.status === 422;
  }
  byId("upload-status").textContent = "";
  byId("reading").hidden = false;
  byId("source").scrollIntoView({ block: "nearest" });
}

function forget() {
  current?.controller.abort();
  current = null;
  clearErrors("upload");
  byId("upload-status").textContent = "";
  byId("reading").hidden = true;
}

function open(file) {
  if (!file) return;
  forget();
  current = { file, options: {}, before: state.dataset };
  upload();
}

function readAgain(changes) {
  Object.assign(current.options, changes);
  current.controller.abort();
  upload();
}

/** What applies a problem's fix and tries again. Null if that needs a file or a setting that the page does not have. */
export function follower({ upload: options, ...body }) {
  const isSetting = (name) => ["dataset", "model", "validation_fraction"].includes(name);
  if ((options && !current) || !Object.keys(body).every(isSetting)) return null;
  return () => {
    const { dataset, model, validation_fraction = 0 } = laidOver(state, body);
    if (Object.keys(body).length) reshape({ dataset, model: { ...BLANK.model, ...model }, validation_fraction });
    if (options) readAgain(options);
  };
}

function option(label, name, control) {
  const set = (value) => readAgain({ [name]: value });
  const choices = () => [["", "detect"], ...CHOICES[name].map((choice) => [choice, choice])];
  const extra = control === select ? { choices } : { placeholder: "detect" };
  return field(label, control({ get: () => current.options[name], set, ...extra }));
}

const syncOptions = mount(byId("reading").querySelector(".fields"), [
  option("Separator", "separator", select),
  option("Decimal mark", "decimal", select),
  option("Date order", "date_order", select),
  option("Header row", "header_row", numberInput),
  option("Sheet", "sheet", textInput),
  option("Encoding", "encoding", textInput),
]);

byId("choose-file").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({ target }) => {
  open(target.files[0]);
  target.value = "";
});

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") open(event.dataTransfer.files[0]);
  });
}

/** Choosing other data abandons the file, so that a slow upload cannot replace a later choice. */
export function syncUpload() {
  if (current && (current.id ? state.dataset.id !== current.id : state.dataset !== current.before)) forget();
}
