// Sending a chosen or dropped file to the service, and sending it again when the user corrects how
// it is read.

import { call, patiently, Problem, WHILE_BUSY } from "../client/http.js";
import { byId } from "../dom.js";
import { spaced } from "../format.js";
import { reshape, state, useData } from "../state.js";
import { field, mount, numberInput, select, textInput, typed } from "./controls.js";
import { buttons, clearErrors, showAt, showProblem } from "./errors.js";
import { findTable, shelve } from "./shelf.js";
import { carriedOver, defaultDataset, rememberTable } from "./table.js";

const CHOICES = {
  separator: ["comma", "semicolon", "tab", "pipe", "whitespace", "aligned"],
  decimal: ["point", "comma"],
  date_order: ["dmy", "mdy", "ymd"],
};

/**
 * A reading is a `file` and its `options`. These are the ones behind the tables uploaded, by id.
 */
const readings = new Map();
/**
 * The reading that has yet to give a table. It also has its `controller`, and the data in use
 * `before`.
 */
let pending = null;
/** What to do with the file that the user is choosing. */
let onChosen;

/** The reading behind the table in use, which the buttons of a fit's error correct. */
const inUse = () => readings.get(state.dataset.id);
/** The reading that "How to read the file" and the buttons of a refusal correct. */
const current = () => pending ?? inUse();

export function syncUpload() {
  // Choosing other data abandons the file, so that a slow upload cannot replace a later choice.
  const { id } = state.dataset;
  if (pending && (id ? id !== pending.before.id : state.dataset !== pending.before)) abandon();
  byId("reading").hidden = !current();
  byId("reading-name").textContent = current()?.file.name ?? "";
  if (current()) syncOptions();
}

function abandon() {
  pending?.controller.abort();
  pending = null;
  clearErrors("upload");
  byId("upload-status").textContent = "";
}

function giveUp() {
  abandon();
  syncUpload();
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
  query.sort();
  const send = () => call("POST", `datasets?${query}`, { body: file, signal });
  byId("upload-status").textContent = `Reading ${file.name}…`;
  const checksum = await checksumOf(file);
  if (checksum === null) return signal.aborted || askForFile(file, again);
  const signature = `${file.size} ${checksum} ${query}`;
  const findOrSend = async () => (await findTable(signature, signal)) ?? send();
  try {
    const table = await patiently(findOrSend, { signal, ...WHILE_BUSY });
    pending = null;
    readings.set(table.id, { file, options, again: true });
    shelve(
      table.id,
      [file.name, ...given.map(([name, value]) => `${spaced(name)} ${value}`)].join(", "),
      signature,
    );
    const dataset = again ? carriedOver(table) : defaultDataset(table);
    rememberTable(table);
    if (again) reshape({ dataset });
    // Any choice of columns is then the same round bowl.
    else useData(dataset, table.rows, "whiten");
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Problem)) throw error;
    if (error.status === 0) complain(error.message, { meaning: "Try again", act: resumeUpload });
    else showProblem("upload", error, { home: "upload", follower: reader });
    byId("reading").open = error.status === 422;
    if (state.dataset.id) {
      complain(`${file.name} was not read.`, { meaning: "Keep the open table", act: giveUp });
    }
  }
  byId("upload-status").textContent = "";
  byId("source").scrollIntoView({ block: "nearest" });
}

const complain = (message, choice) => showAt("upload", "upload", message, buttons(choice));

/**
 * Returns the FNV-1a hash of a file, or null if it has changed since it was chosen. Chromium cannot
 * read such a file, and Firefox would send its old length. The browser's own hashes need HTTPS.
 */
async function checksumOf(file) {
  let size = 0;
  let hash = 0x811c9dc5;
  function write(bytes) {
    size += bytes.length;
    for (let at = 0; at < bytes.length; at++) hash = Math.imul(hash ^ bytes[at], 0x01000193);
  }
  try {
    await file.stream().pipeTo(new WritableStream({ write }));
  } catch {
    return null;
  }
  return size === file.size ? hash : null;
}

/** The options do not carry over, since the lines that they name may have moved. */
function askForFile({ name }, again) {
  byId("upload-status").textContent = "";
  const act = () => choose((file) => upload({ file, options: {}, again }));
  complain(`${name} has been changed or moved since it was chosen.`, {
    meaning: "Choose it again",
    act,
  });
}

function choose(action) {
  onChosen = action;
  byId("file").click();
}

const open = (file) => file && upload({ file, options: {}, again: false });

/** Sends a file that did not get through, as when the service wanted a key. */
export const resumeUpload = () => pending && upload(pending);

const amend = (reading, changes) =>
  upload({ ...reading, options: { ...reading.options, ...changes } });

/**
 * Reads the table in use anew. After a reload, or from a link, the page has to ask for its file.
 */
export function readAgain(changes) {
  if (inUse()) amend(inUse(), changes);
  else choose((file) => upload({ file, options: changes, again: true }));
}

/** Asks for the file of a table that the service does not have, and keeps the settings. */
export const chooseFile = () => choose((file) => upload({ file, options: {}, again: true }));

export const hasFile = () => Boolean(inUse());

const reader = (fix) => fix.upload && (() => amend(current(), fix.upload));

const bound = (name) => ({
  get: () => current().options[name],
  set: (value) => amend(current(), { [name]: value }),
});

function option(label, name, control) {
  const choices = () => [["", "detect"], ...CHOICES[name].map((choice) => [choice, choice])];
  return field(
    label,
    control({ ...bound(name), ...(control === select ? { choices } : { placeholder: "detect" }) }),
  );
}

/** Names and values can hold commas, so semicolons divide a list. */
function listOption(label, name, placeholder, divider = ";") {
  const parse = (text) =>
    text
      .split(divider)
      .map((item) => item.trim())
      .filter(Boolean);
  const print = (items) => items.join("; ");
  return field(label, typed({ type: "text", ...bound(name), parse, print, placeholder }), {
    width: "half",
  });
}

const syncOptions = mount(byId("reading").querySelector(".fields"), [
  option("Separator", "separator", select),
  option("Decimal mark", "decimal", select),
  option("Date order", "date_order", select),
  option("Header row", "header_row", (options) => numberInput({ ...options, step: 1 })),
  option("Sheet", "sheet", textInput),
  option("Encoding", "encoding", textInput),
  listOption("Skip rows", "skip_rows", "as in 7; 12-14", /[;,]/),
  listOption("Keep rows", "keep_rows", "as in 7; 12-14", /[;,]/),
  listOption("Text columns", "text_columns", "name; name"),
  listOption("Missing marks", "na_values", "as in -999; ?"),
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
