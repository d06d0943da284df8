// Sending a chosen or dropped file to the service, and sending it again when the user corrects how it is read.

import { call, patiently, Problem, WHILE_BUSY } from "../client/http.js";
import { byId } from "../dom.js";
import { spaced } from "../format.js";
import { reshape, state, useData } from "../state.js";
import { field, mount, numberInput, select, textInput, typed } from "./controls.js";
import { buttons, clearErrors, showAt, showProblem } from "./errors.js";
import { shelve } from "./shelf.js";
import { carriedOver, defaultDataset, rememberTable } from "./table.js";

const CHOICES = {
  separator: ["comma", "semicolon", "tab", "pipe", "whitespace", "aligned"],
  decimal: ["point", "comma"],
  date_order: ["dmy", "mdy", "ymd"],
};

/** A reading is a `file` and its `options`. These are the ones behind the tables uploaded, by id. */
const readings = new Map();
/** The reading that has yet to give a table. It also has its `controller`, and the data in use `before`. */
let pending = null;
/** What to do with the file that the user is choosing. */
let onChosen;

const current = () => pending ?? readings.get(state.dataset.id);

export function syncUpload() {
  // Choosing other data abandons the file, so that a slow upload cannot replace a later choice.
  const { id } = state.dataset;
  if (pending && (id ? id !== pending.before.id : state.dataset !== pending.before)) abandon();
  byId("reading").hidden = !current();
  if (current()) syncOptions();
}

function abandon() {
  pending?.controller.abort();
  pending = null;
  clearErrors("upload");
  byId("upload-status").textContent = "";
}

/** With `again`, the table in use is another reading of the same data, and its settings stay. */
async function upload({ file, options, again }) {
  abandon();
  pending = { file, options, again, controller: new AbortController(), before: state.dataset };
  syncUpload();
  const { signal } = pending.controller;
  const given = Object.entries(options)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams([["name", file.name], ...given]);
  const send = () => call("POST", `datasets?${query}`, { body: file, signal });
  byId("upload-status").textContent = `Reading ${file.name}…`;
  if (await hasChanged(file)) return signal.aborted || askForFile(file, again);
  try {
    const table = await patiently(send, { signal, ...WHILE_BUSY });
    pending = null;
    readings.set(table.id, { file, options, again: true });
    shelve(table.id, [file.name, ...given.map(([name, value]) => `${spaced(name)} ${value}`)].join(", "));
    const dataset = again ? carriedOver(table) : defaultDataset(table);
    rememberTable(table);
    if (again) reshape({ dataset });
    else useData(dataset, table.rows, "whiten"); // Any choice of columns is then the same round bowl.
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Problem)) throw error;
    if (error.status === 0) complain(error.message, { meaning: "Try again", act: resumeUpload });
    else showProblem("upload", error, { home: "upload", follower: reader });
    byId("reading").open = error.status === 422;
  }
  byId("upload-status").textContent = "";
  byId("source").scrollIntoView({ block: "nearest" });
}

const complain = (message, choice) => showAt("upload", "upload", message, buttons(choice));

/** A file that has changed since it was chosen cannot be read in Chromium, and Firefox would send its old length. */
async function hasChanged(file) {
  let size = 0;
  const counter = new WritableStream({ write: (chunk) => void (size += chunk.length) });
  return file.stream().pipeTo(counter).then(() => size !== file.size, () => true);
}

/** The options do not carry over, since the lines that they name may have moved. */
function askForFile({ name }, again) {
  byId("upload-status").textContent = "";
  const act = () => choose((file) => upload({ file, options: {}, again }));
  complain(`${name} has been changed or moved since it was chosen.`, { meaning: "Choose it again", act });
}

function choose(action) {
  onChosen = action;
  byId("file").click();
}

const open = (file) => file && upload({ file, options: {}, again: false });

/** Sends a file that did not get through, as when the service wanted a key. */
export const resumeUpload = () => pending && upload(pending);

/** A page that was reloaded, or opened from a link, does not have the file, and asks for it. */
export function readAgain(changes) {
  if (current()) upload({ ...current(), options: { ...current().options, ...changes } });
  else choose((file) => upload({ file, options: changes, again: true }));
}

export const hasFile = () => Boolean(current());

const reader = (fix) => fix.upload && (() => readAgain(fix.upload));

const bound = (name) => ({ get: () => current().options[name], set: (value) => readAgain({ [name]: value }) });

function option(label, name, control) {
  const choices = () => [["", "detect"], ...CHOICES[name].map((choice) => [choice, choice])];
  return field(label, control({ ...bound(name), ...(control === select ? { choices } : { placeholder: "detect" }) }));
}

/** Names and values can hold commas, so semicolons divide a list. */
function listOption(label, name, placeholder, divider = ";") {
  const parse = (text) => text.split(divider).map((item) => item.trim()).filter(Boolean);
  const print = (items) => items.join("; ");
  return field(label, typed({ type: "text", ...bound(name), parse, print, placeholder }), { width: "half" });
}

const syncOptions = mount(byId("reading").querySelector(".fields"), [
  option("Separator", "separator", select),
  option("Decimal mark", "decimal", select),
  option("Date order", "date_order", select),
  option("Header row", "header_row", numberInput),
  option("Sheet", "sheet", textInput),
  option("Encoding", "encoding", textInput),
  listOption("Skip rows", "skip_rows", "as in 7; 12-14", /[;,]/),
  listOption("Keep rows", "keep_rows", "as in 7; 12-14", /[;,]/),
  listOption("Text columns", "text_columns", "name; name"),
  listOption("Marks of a gap", "na_values", "as in -999; ?"),
  listOption("Read as", "read_as", "as in code:number"),
]);

byId("choose-file").addEventListener("click", () => choose(open));
byId("file").addEventListener("change", ({ target }) => {
  if (target.files[0]) (onChosen ?? open)(target.files[0]);
  target.value = "";
  onChosen = null;
});

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") open(event.dataTransfer.files[0]);
  });
}
