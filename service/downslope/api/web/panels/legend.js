// The legend, which gives each run's cost at the step on show. Pressing a run singles it out.

import { byId, html, swatch } from "../dom.js";
import { number } from "../format.js";
import { stateAt } from "../scene.js";
import { state, updateView } from "../state.js";

const entries = () => [...byId("legend").querySelectorAll("button")];

export function syncLegend() {
  for (const button of entries()) {
    button.setAttribute("aria-pressed", button.value === String(state.view.only));
  }
}

export function loadLegend({ runs }) {
  const entry = ({ slot, colour, name }) => {
    const onclick = () => updateView({ only: state.view.only === slot ? null : slot });
    const button = html("button", {
      value: slot,
      title: "Show only this run, or all again",
      onclick,
    });
    button.append(swatch(colour), name, html("span", { class: "hint" }));
    return html("li", {}, button);
  };
  byId("legend").replaceChildren(...runs.map(entry));
}

export function showCosts({ runs }, step) {
  entries().forEach((button, at) => {
    button.lastChild.textContent = `cost ${number(runs[at].history.cost[stateAt(runs[at], step)])}`;
  });
}
