// The four charts, kept at one step, and the tools in their captions.

import { byId, html } from "../dom.js";
import { shortened } from "../format.js";
import { mount, select } from "../panels/controls.js";
import { state, updateView } from "../state.js";
import { COST_VIEWS, costChart } from "./cost.js";
import { fitChart } from "./fit.js";
import { landscapeChart } from "./landscape.js";
import { parametersChart } from "./parameters.js";
import { TIME_AXES } from "./time.js";

const partOf = (figure, part) => byId(figure).querySelector(part);

let scene = null;
let step = 0;

const landscape = landscapeChart({ contour: byId("contour"), surface: byId("surface") }, redraw);
const charts = [
  fitChart(partOf("fit", ".plot"), redraw),
  landscape,
  costChart(partOf("cost", ".plot")),
  parametersChart(partOf("parameters", ".plot")),
];

const viewSelect = (label, name, choices) =>
  select({
    choices,
    get: () => state.view[name],
    set: (value) => updateView({ [name]: value }),
    "aria-label": label,
  });

function toolButton(label, text, action) {
  function onclick() {
    action();
    redraw();
  }
  return html("button", { "aria-label": label, title: label, onclick }, text);
}

/** Gives one chart the width of the page, or takes it back. */
function toggleEnlarged(chosen) {
  for (const figure of byId("charts").children) {
    const enlarged = figure.classList.toggle(
      "enlarged",
      figure === chosen && !figure.matches(".enlarged"),
    );
    figure.querySelector("figcaption > button").setAttribute("aria-pressed", enlarged);
  }
}

for (const figure of byId("charts").children) {
  const button = toolButton(`Enlarge ${figure.id}`, "⤢", () => toggleEnlarged(figure));
  button.setAttribute("aria-pressed", false);
  figure.querySelector("figcaption").append(button);
}

partOf("landscape", ".tools").append(
  toolButton("Zoom out", "−", () => landscape.zoomBy(-1)),
  toolButton("Zoom in", "+", () => landscape.zoomBy(1)),
);

/** Choosing the parameter that the other axis has swaps the two. */
function pairSelect(label, at) {
  const chosen = () => state.view.pair ?? scene?.pair; // The scene lags behind during a job.
  function set(value) {
    const pair = chosen().with(at, Number(value));
    updateView({ pair: pair[0] === pair[1] ? chosen().toReversed() : pair });
  }
  const choices = () =>
    scene?.result.parameter_names.map((name, index) => [index, shortened(name, 40)]) ?? [];
  return select({ choices, get: () => chosen()?.[at], set, "aria-label": label, title: label });
}

const tools = [
  mount(partOf("landscape", ".tools"), [
    viewSelect("Landscape view", "landscape", { contour: "contours", surface: "3-D surface" }),
  ]),
  mount(partOf("cost", ".tools"), [
    viewSelect("Cost view", "cost", COST_VIEWS),
    viewSelect("Time", "axis", TIME_AXES),
  ]),
  mount(partOf("parameters", ".tools"), [
    pairSelect("First parameter", 0),
    pairSelect("Second parameter", 1),
  ]),
];

export function syncTools() {
  partOf("parameters", ".tools").hidden = !(scene?.result.parameter_names.length > 2);
  for (const sync of tools) sync();
}

export function showStep(next) {
  step = next;
  for (const chart of charts) chart.showStep(step);
}

/** Call `showStep` after it. */
export function drawCharts(next) {
  scene = next;
  syncTools();
  const only = scene.layers.filter((run) => run.slot === state.view.only);
  for (const chart of charts) {
    chart.draw(only.length ? { ...scene, layers: only } : scene, state.view);
  }
}

export function redraw() {
  if (!scene) return;
  drawCharts(scene);
  showStep(step);
}

export const resetView = landscape.resetView;

new ResizeObserver(() => requestAnimationFrame(redraw)).observe(byId("charts"));
