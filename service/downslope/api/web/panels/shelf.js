// The tables that this tab has uploaded. Links may name any of them, so each stays until the user
// deletes it.

import { call } from "../client/http.js";
import { byId, html } from "../dom.js";
import { fromFragment, toFragment } from "../link.js";
import { FIRST_EXAMPLE, presetState } from "../presets.js";
import { replace, state } from "../state.js";
import { keep, kept } from "../storage.js";
import { buttons, clearErrors, showAt, showProblem } from "./errors.js";

/**
 * For each id, the table's `title`, the `signature` of its upload, and the `fragment` of the state
 * that it was last used in.
 */
const tables = new Map(kept("tables"));
let listed;

export const shelve = (id, title, signature) => tables.set(id, { title, signature });

/** Returns the description of a table that the same upload gave before, if the service has it. */
export async function findTable(signature, signal) {
  for (const [id, table] of tables) {
    if (table.signature !== signature) continue;
    try {
      return await call("GET", `datasets/${id}`, { signal });
    } catch (problem) {
      if (![404, 409].includes(problem.status)) throw problem; // It is gone, or damaged.
    }
  }
  return null;
}

function forget(id) {
  clearErrors("deletion");
  tables.delete(id);
  if (state.dataset.id === id) replace(presetState(FIRST_EXAMPLE));
  else syncShelf();
}

export async function deleteTable(id) {
  clearErrors("deletion");
  try {
    await call("DELETE", `datasets/${id}`);
    forget(id);
  } catch (problem) {
    if (problem.status !== 404) return showProblem("deletion", problem, { home: "upload" });
    const reason = "Nothing was deleted. The table belongs to another API key, or is already gone.";
    showAt("deletion", "upload", reason, buttons({ meaning: "Forget it", act: () => forget(id) }));
  }
}

function entry([id, { title }]) {
  const button = (text, onclick) =>
    html("button", { "aria-label": `${text} ${title}`, onclick }, text);
  return html(
    "li",
    {},
    html("span", { class: "hint" }, title),
    button("Open", () => replace(fromFragment(tables.get(id).fragment))),
    button("Delete", (event) => event.detail < 2 && deleteTable(id)),
  );
}

export function syncShelf() {
  if (tables.has(state.dataset.id)) tables.get(state.dataset.id).fragment = toFragment(state);
  keep("tables", [...tables]);
  const others = [...tables].filter(([id]) => id !== state.dataset.id);
  if (listed === (listed = JSON.stringify(others))) return;
  byId("shelf").hidden = !others.length;
  byId("shelf")
    .querySelector("ul")
    .replaceChildren(...others.map(entry));
}
