// Editing the points of the fit chart, by pointer or by keyboard. Each point has an invisible button over it.

import { html } from "../dom.js";
import { clearErrors, showAt } from "../panels/errors.js";
import { hasPoints, MAX_POINTS, state, update } from "../state.js";
import { snapped } from "./plot.js";

const FEWEST_POINTS = 2;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };
const ARROW_SHARE = 0.02;
const KEYS = "Arrows move it, Page Up and Page Down choose another, Enter adds one, Delete removes it.";

/** `redraw` is called when a drag ends, since the axes hold still until then. */
export function pointHandles(plot, redraw) {
  const layer = plot.container.appendChild(html("div", { class: "handles" }));
  let ranges = null;
  let dragged = null;
  let selected = 0;

  const isEditable = () => ranges !== null && hasPoints(state.dataset);
  const pointAt = (index) => [state.dataset.x[index], state.dataset.y[index]];

  /** Replaces `removed` points from an index on with those given, as Array's splice does. */
  function splice(index, removed, ...points) {
    const size = state.dataset.x.length - removed + points.length;
    clearErrors("points");
    if (size > MAX_POINTS) return showAt("points", "", `For more than ${MAX_POINTS} points, open a file.`);
    if (size < FEWEST_POINTS) return;
    const [x, y] = [state.dataset.x, state.dataset.y].map((values, at) =>
      values.toSpliced(index, removed, ...points.map((point) => snapped(point[at], ranges[at]))),
    );
    update({ dataset: { ...state.dataset, x, y } });
    place(ranges);
  }

  function focusOn(index) {
    selected = (index + layer.children.length) % layer.children.length;
    place(ranges);
    layer.children[selected].focus();
  }

  function onKey(event, index) {
    const point = pointAt(index);
    const shifted = (direction) =>
      point.map((value, at) => value + direction[at] * ARROW_SHARE * (ranges[at][1] - ranges[at][0]));
    if (event.key in ARROWS) splice(index, 1, shifted(ARROWS[event.key]));
    else if (event.key === "PageUp" || event.key === "PageDown") index += event.key === "PageUp" ? -1 : 1;
    else if (event.key === "Enter") splice(++index, 0, shifted([1, 1]));
    else if (event.key === "Delete" || event.key === "Backspace") splice(index, 1);
    else return;
    event.preventDefault();
    focusOn(index);
  }

  function handle(index) {
    const button = html("button", {
      "aria-description": KEYS,
      onkeydown: (event) => isEditable() && onKey(event, index),
      ondblclick: () => isEditable() && splice(index, 1),
      onpointerdown(event) {
        if (event.button !== 0 || !isEditable()) return;
        dragged = selected = index;
        button.setPointerCapture(event.pointerId);
      },
      onpointermove(event) {
        if (dragged === index && isEditable()) splice(index, 1, plot.area().dataAt(plot.positionOf(event), true));
      },
      onlostpointercapture() {
        dragged = null;
        redraw();
      },
    });
    return button;
  }

  /** `current` is the chart's two ranges, or null if its data cannot be edited. */
  function place(current) {
    ranges = current;
    plot.container.classList.toggle("editable", isEditable());
    const size = isEditable() ? state.dataset.x.length : 0;
    while (layer.children.length > size) layer.lastChild.remove();
    while (layer.children.length < size) layer.append(handle(layer.children.length));
    if (!size) return;
    const area = plot.area();
    [...layer.children].forEach((button, index) => {
      const [left, top] = area.pixel(pointAt(index));
      Object.assign(button.style, { left: `${area.left + left}px`, top: `${area.top + top}px` });
      button.tabIndex = index === Math.min(selected, size - 1) ? 0 : -1;
      button.title = `Point ${index + 1}: ${pointAt(index).join(", ")}. Double-click to remove it.`;
    });
  }

  plot.container.addEventListener("click", (event) => {
    if (!isEditable() || event.detail > 1 || layer.contains(event.target)) return;
    const point = plot.area().dataAt(plot.positionOf(event));
    if (point) splice(state.dataset.x.length, 0, point);
  });

  return { place, isDragging: () => dragged !== null };
}
