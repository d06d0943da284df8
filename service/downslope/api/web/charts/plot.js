// A chart in two layers. Plotly draws what stays put while the steps play, and is the slow one; an
// SVG layer on top draws what moves.

import { svg } from "../dom.js";
import { shortened } from "../format.js";
import { largest, smallest } from "../scene.js";
import { Area } from "./area.js";

const INK = "#1c2733";
export const GREY = "#66727f";

const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false, doubleClick: false };
const MARGIN = { l: 56, r: 8, t: 6, b: 40 };
const NAME_LENGTH = 36;

/** Plotly reads tags, entities and %{…} in its strings. This keeps a user's text as text. */
export const plain = (text) =>
  shortened(text, NAME_LENGTH).replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);

/** `title` must have been through `plain`. The range of a log axis is in powers of ten. */
export const axis = (title, range, more = {}) => ({
  title: { text: title, standoff: 6, font: { size: 14 } },
  type: "linear",
  range,
  fixedrange: true,
  automargin: true,
  zeroline: false,
  gridcolor: "#e9edf1",
  linecolor: "#b9c3ce",
  exponentformat: "power",
  minexponent: 5,
  ...more,
});

/**
 * What makes an axis logarithmic, with at most so many ticks. Left to itself, Plotly labels 0.09 as
 * "9".
 */
export const logTicks = (decades, most) => ({
  type: "log",
  minexponent: 3,
  ...(decades > 2 ? { dtick: Math.ceil(decades / most) } : { tickformat: ".6~g", nticks: most }),
  ...(decades > 1 && decades <= 2 && { dtick: "D2" }),
});

/** A range that holds the values, with a margin, and is never empty. */
export function rangeOf(values, margin = 0.07) {
  const [low, high] = [smallest(values), largest(values)];
  const size = Math.max(Math.abs(low), Math.abs(high));
  const pad = high - low > 1e-12 * size ? margin * (high - low) : 0.1 * size || 1;
  return [low - pad, high + pad];
}

export const evenly = ([low, high], count) =>
  Array.from({ length: count }, (_, index) => low + ((high - low) * index) / (count - 1));

export class Plot {
  #drawn = null;

  constructor(container) {
    this.container = container;
    this.canvas = container.appendChild(document.createElement("div"));
    this.layer = container.appendChild(svg("svg", { "aria-hidden": "true" }));
    this.hint = container.closest("figure").querySelector(".hint");
  }

  /**
   * Calls `build` for `{traces, layout}` and draws them, unless `inputs` and the size are those of
   * last time.
   */
  draw(inputs, build) {
    this.container.classList.remove("empty");
    const { clientWidth: width, clientHeight: height } = this.container;
    const key = [...inputs, width, height];
    if (
      key.length === this.#drawn?.length &&
      key.every((input, index) => input === this.#drawn[index])
    )
      return;
    this.#drawn = key;
    const { traces, layout } = build();
    const shared = {
      width,
      height,
      margin: { ...MARGIN },
      font: { family: getComputedStyle(this.container).fontFamily, size: 13, color: INK },
      separators: ".",
      showlegend: false,
      dragmode: false,
      hovermode: "closest",
    };
    Plotly.react(this.canvas, traces, { ...shared, ...layout }, CONFIG);
  }

  /** About how many pixels the axes get. */
  room() {
    const { clientWidth: width, clientHeight: height } = this.container;
    return [width - MARGIN.l - MARGIN.r, height - MARGIN.t - MARGIN.b - 12].map((length) =>
      Math.max(1, length),
    );
  }

  /** In place of a picture that cannot be drawn. */
  explain(reason) {
    this.container.classList.add("empty");
    this.hint.textContent = reason;
  }

  area(yAxis = "yaxis") {
    const layout = this.canvas._fullLayout;
    return new Area(layout.xaxis, layout[yAxis]);
  }

  /**
   * Gives the data clicked, once a press. Plotly makes a click of its own, and the browser's may
   * arrive as well.
   */
  onClick(listener) {
    let pressed = false;
    this.container.addEventListener("pointerdown", () => (pressed = true), { capture: true });
    this.container.addEventListener("click", (event) => {
      const point = pressed && this.#drawn && this.area().dataAt(this.positionOf(event));
      if (!point) return;
      pressed = false;
      listener(point, event);
    });
  }

  positionOf(event) {
    const { left, top } = this.container.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }
}

/** A value with no more digits than a pointer can choose on a range. */
export function snapped(value, [low, high]) {
  const decimals = 3 - Math.ceil(Math.log10(high - low));
  return decimals > 100 ? value : Number(value.toFixed(Math.max(0, decimals)));
}
