// Sending a chosen or dropped file to the service, and sending it again when the user corrects how it is read.

import { call, Problem } from "../client/http.js";
import { byId } from "../dom.js";
import { state, useData } from "../state.js";
import { field, mount, numberInput, select, textInput } from "./controls.js";
import { clearErrors, showProblem } from "./errors.js";
import { defaultDataset, rememberTable } from "./table.js";

const CHOICES = {
  separator: ["comma", "semicolon", "tab", "pipe", "whitespace", "aligned"],
  decimal: ["point", "comma"],
  date_order: ["dmy", "mdy", "ymd"],
};

/** The last `file`, its reading `options`, its upload's `controller`, its stored `id`, and the data in use `before`. */
let current = null;

async function upload() {
  const mine = current;
  const { signal } = (mine.controller = new AbortController());
  const given = Object.entries({ name: mine.file.name, ...mine.options }).filter(([, value]) => (value ?? "") !== "");
  clearErrors("upload");
  byId("upload-status").textContent = `Reading ${mine.file.name}…`;
  try {
    const table = await call("POST", `datasets?${new URLSearchParams(given)}`, { body: mine.file, signal });
    if (mine.id) call("DELETE", `datasets/${mine.id}`).catch(() => {}); // The misread copy is of no use to anyone.
    mine.id = table.id;
    rememberTable(table);
    useData(defaultDataset(table), table.rows, "whiten"); // Any choice of columns is then the same round bowl.
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Problem)) throw error;
    showProblem("upload", error, "upload");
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
  syncOptions();
  upload();
}

function option(label, name, control) {
  const set = (value) => {
    current.options[name] = value;
    current.controller.abort();
    upload();
  };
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
