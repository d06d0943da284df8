// The buttons that choose an example, and its lesson.

import { byId, html } from "../dom.js";
import { PRESETS } from "../presets.js";
import { state } from "../state.js";

export function setUpExamples(choose) {
  const button = ([name, { title }]) => html("button", { "data-preset": name, onclick: () => choose(name) }, title);
  byId("presets").append(...Object.entries(PRESETS).map(button));
}

export function syncExamples() {
  for (const button of byId("presets").children) {
    button.setAttribute("aria-pressed", button.dataset.preset === state.preset);
  }
  byId("lesson").textContent = PRESETS[state.preset]?.lesson ?? "";
}
