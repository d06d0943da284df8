// The tables that this tab has uploaded. Links may name any of them, so each stays until the user deletes it.

import { call } from "../client/http.js";
import { byId, html } from "../dom.js";
import { fromFragment, toFragment } from "../link.js";
import { FIRST_EXAMPLE, presetState } from "../presets.js";
import { replace, state } from "../state.js";
import { keep, kept } from "../storage.js";
import { clearErrors, showProblem } from "./errors.js";

/** For each id, the table's `title` and the `fragment` of the state that it was last used in. */
const tables = new Map(kept("tables"));
let listed;

export const shelve = (id, title) => tables.set(id, { title });

export async function deleteTable(id) {
  clearErrors("upload");
  try {
    await call("DELETE", `datasets/${id}`);
  } catch (problem) {
    if (problem.status !== 404) return showProblem("upload", problem, { home: "upload" });
  }
  tables.delete(id);
  if (state.dataset.id === id) replace(presetState(FIRST_EXAMPLE));
  else syncShelf();
}

function entry([id, { title }]) {
  const button = (text, onclick) => html("button", { "aria-label": `${text} ${title}`, onclick }, text);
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
  byId("shelf").querySelector("ul").replaceChildren(...others.map(entry));
}
