// Copying the request or a link, and downloading the result.

import { checkKey, endpoint, hasKey } from "../client/http.js";
import { compareRequest } from "../client/requests.js";
import { needsJob } from "../client/solve.js";
import { byId, html } from "../dom.js";
import { toFragment } from "../link.js";
import { curl, httpx } from "../snippets.js";
import { state } from "../state.js";

let scene = null;

/**
 * The text is shown as well, since a page served over plain HTTP has no clipboard. `note` may be a
 * promise.
 */
async function copy(text, note = "") {
  Object.assign(byId("copied"), { textContent: text, hidden: false });
  try {
    await navigator.clipboard.writeText(text);
    byId("copy-status").textContent = `Copied. ${await note}`;
  } catch {
    getSelection().selectAllChildren(byId("copied"));
    byId("copy-status").textContent = `Copy the selected text. ${await note}`;
  }
}

function copyRequest(write) {
  const body = compareRequest(state);
  const job = needsJob(body);
  const note = hasKey() ? "Set DOWNSLOPE_API_KEY to your key before you run it." : "";
  copy(write({ url: endpoint(job ? "jobs" : "compare"), body, keyed: hasKey(), job }), note);
}

async function whoCanOpen() {
  const keyed = hasKey() && (await checkKey().catch(() => false));
  const readers = keyed
    ? "Only someone with your API key can open"
    : "Anyone with this link can read and delete";
  return `${readers} the uploaded table.`;
}

const copyLink = () =>
  copy(new URL(toFragment(state), location.href).href, state.dataset.id ? whoCanOpen() : "");

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** A column's name gets a prefix, so that a spreadsheet cannot take it for a formula. */
function historyCsv({ result, runs }) {
  const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
  const columns = ["step", "epoch", "cost", "cost_gap", "validation_cost"].filter(
    (name) => runs[0].history[name],
  );
  const header = [
    "run",
    ...columns,
    ...result.parameter_names.map((name) => quoted(`parameter ${name}`)),
  ];
  const rows = runs.flatMap(({ name, history }) =>
    history.parameters.map((values, at) => [
      quoted(name),
      ...columns.map((it) => history[it][at]),
      ...values,
    ]),
  );
  return `\ufeff${[header, ...rows].map((cells) => `${cells.join(",")}\r\n`).join("")}`;
}

const actions = {
  "copy-curl": () => copyRequest(curl),
  "copy-httpx": () => copyRequest(httpx),
  "copy-link": copyLink,
  "download-json": () =>
    download("downslope-result.json", "application/json", JSON.stringify(scene.result)),
  "download-csv": () => download("downslope-history.csv", "text/csv", historyCsv(scene)),
};
for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);

/** `current` is the scene of the settings on show, or null if there is none. */
export function syncExport(current) {
  scene = current;
  byId("download-json").disabled = byId("download-csv").disabled = !current;
  if (current) return;
  byId("copied").hidden = true;
  byId("copy-status").textContent = "";
}
