// The buttons that choose an example, and its lesson.

import { byId, html } from "../dom.js";
import { PRESETS } from "../presets.js";
import { state } from "../state.js";

export function setUpExamples(choose) {
  const button = ([name, { title }]) =>
    html("button", { "data-preset": name, onclick: () => choose(name) }, title);
  byId("presets").append(...Object.entries(PRESETS).map(button));
}

export function syncExamples() {
  const strip = byId("presets");
  for (const button of strip.children) {
    const isChosen = button.dataset.preset === state.preset;
    if (isChosen && button.getAttribute("aria-pressed") !== "true") {
      // On a phone, few fit.
      strip.scrollLeft = button.offsetLeft - (strip.clientWidth - button.offsetWidth) / 2;
    }
    button.setAttribute("aria-pressed", isChosen);
  }
  byId("lesson").textContent = PRESETS[state.preset]?.lesson ?? "";
}
