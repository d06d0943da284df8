// Editing the points of the fit chart, by pointer or by keyboard. Each point has an invisible
// button over it. With one feature a point is at (x, y). With two it is at its features, and y is
// its class.

import { html } from "../dom.js";
import { keepingHeldOut } from "../held-out.js";
import { clearErrors, showAt, showProblem } from "../panels/errors.js";
import { smallest } from "../scene.js";
import { MAX_POINTS, state, update } from "../state.js";
import { snapped } from "./plot.js";

const FEWEST_POINTS = 2;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };
const ARROW_SHARE = 0.02;
/** A pointer that has moved less than this is clicking, and not yet dragging. */
const DRAG_PIXELS = 4;
const KEYS =
  "Arrows move it, Page Up and Page Down choose another, Enter adds one, Delete removes it.";
/** The nearest y that a loss can take. */
const TARGETS = { logistic: (y) => Number(y > 0.5), poisson: (y) => Math.max(0, Math.round(y)) };

const points = () => state.dataset.x.map((x, index) => ({ x, y: state.dataset.y[index] }));
const placeOf = ({ x, y }) => (Array.isArray(x) ? x : [x, y]);

function setPoints(list, more) {
  update({
    dataset: { ...state.dataset, x: list.map(({ x }) => x), y: list.map(({ y }) => y) },
    ...more,
  });
}

/** `redraw` is called when a drag ends, since the axes hold still until then. */
export function pointHandles(plot, redraw) {
  const layer = plot.container.appendChild(html("div", { class: "handles" }));
  let ranges = null;
  let dragged = null;
  /** Where the pointer went down, until it has moved far enough to drag. */
  let pressedAt = null;
  let selected = 0;

  const isEditable = () => ranges !== null && "x" in state.dataset;

  /** A point like the one at an index, but at this place. */
  function moved(index, place) {
    const { x, y } = points()[index];
    const [across, up] = place.map((value, at) => snapped(value, ranges[at]));
    return Array.isArray(x)
      ? { x: [across, up], y }
      : { x: across, y: TARGETS[state.model.loss]?.(up) ?? up };
  }

  function move(index, to) {
    setPoints(points().with(index, moved(index, to)));
    place(ranges);
  }

  /** Adds or removes a point, as Array's splice does. */
  async function splice(index, removed, ...added) {
    const { dataset, validation_fraction: share } = state;
    const size = dataset.x.length - removed + added.length;
    const edit = (list) => list.toSpliced(index, removed, ...added);
    clearErrors("points");
    layer.querySelector(".tapped")?.classList.remove("tapped"); // Its button may get another point.
    if (size > MAX_POINTS) {
      return showAt("points", "", `For more than ${MAX_POINTS} points, open a file.`);
    }
    if (size < FEWEST_POINTS) return;
    try {
      const after = share
        ? await keepingHeldOut(points(), share, edit)
        : { points: edit(points()), fraction: 0 };
      if (state.dataset === dataset) {
        setPoints(after.points, { validation_fraction: after.fraction });
      }
    } catch (problem) {
      showProblem("points", problem);
    }
    place(ranges);
  }

  /** The buttons of close points overlap, so the one under the pointer need not be the nearest. */
  function nearest(event) {
    const [area, [left, top]] = [plot.area(), plot.positionOf(event)];
    const distances = points()
      .map((point) => area.pixel(placeOf(point)))
      .map(([x, y]) => Math.hypot(area.left + x - left, area.top + y - top));
    return distances.indexOf(smallest(distances));
  }

  async function onKey(event, index) {
    const shifted = (direction) =>
      placeOf(points()[index]).map((value, at) => {
        const isWhole =
          at === 1 && state.model.loss in TARGETS && !Array.isArray(state.dataset.x[0]);
        return (
          value + direction[at] * (isWhole ? 1 : ARROW_SHARE * (ranges[at][1] - ranges[at][0]))
        );
      });
    let edit;
    if (event.key in ARROWS) move(index, shifted(ARROWS[event.key]));
    else if (event.key === "PageUp" || event.key === "PageDown") {
      index += event.key === "PageUp" ? -1 : 1;
    } else if (event.key === "Enter") edit = splice(index + 1, 0, moved(index, shifted([1, 0])));
    else if (event.key === "Delete" || event.key === "Backspace") edit = splice(index, 1);
    else return;
    event.preventDefault();
    await edit;
    selected = (index + (event.key === "Enter") + layer.children.length) % layer.children.length;
    place(ranges);
    layer.children[selected]?.focus();
  }

  const handle = (index) =>
    html("button", {
      "aria-description": KEYS,
      onkeydown: (event) => isEditable() && onKey(event, index),
    });

  /** `current` is the chart's two ranges, or null if its data cannot be edited. */
  function place(current) {
    ranges = current;
    plot.container.classList.toggle("editable", isEditable());
    const places = isEditable() ? points().map(placeOf) : [];
    while (layer.children.length > places.length) layer.lastChild.remove();
    while (layer.children.length < places.length) layer.append(handle(layer.children.length));
    if (!places.length) return;
    const area = plot.area();
    [...layer.children].forEach((button, index) => {
      const [left, top] = area.pixel(places[index]);
      Object.assign(button.style, { left: `${area.left + left}px`, top: `${area.top + top}px` });
      button.tabIndex = index === Math.min(selected, places.length - 1) ? 0 : -1;
      button.title = `Point ${index + 1}: ${places[index].join(", ")}. Double-click to remove it.`;
    });
  }

  layer.addEventListener("dblclick", (event) => isEditable() && splice(nearest(event), 1));
  // A finger drags only the point that it has tapped. From any other, a swipe scrolls the page.
  layer.addEventListener("pointerup", (event) => {
    if (event.pointerType !== "touch" || !isEditable()) return;
    layer.children[dragged ?? nearest(event)].classList.add("tapped");
  });
  addEventListener("pointerdown", ({ target }) => {
    const tapped = layer.querySelector(".tapped");
    if (tapped !== target) tapped?.classList.remove("tapped");
  });
  layer.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !isEditable()) return;
    if (event.pointerType !== "touch") selected = nearest(event);
    else if (event.target.matches(".tapped")) selected = [...layer.children].indexOf(event.target);
    else return;
    dragged = selected;
    pressedAt = plot.positionOf(event);
    event.target.setPointerCapture(event.pointerId);
  });
  layer.addEventListener("pointermove", (event) => {
    if (dragged === null || !isEditable()) return;
    const [left, top] = plot.positionOf(event);
    if (pressedAt && Math.hypot(left - pressedAt[0], top - pressedAt[1]) < DRAG_PIXELS) return;
    pressedAt = null;
    move(dragged, plot.area().dataAt([left, top], true));
  });
  layer.addEventListener("lostpointercapture", () => {
    dragged = null;
    redraw();
  });
  plot.onClick((place, event) => {
    if (!isEditable() || event.detail > 1 || layer.contains(event.target)) return;
    splice(state.dataset.x.length, 0, moved(nearest(event), place));
  });

  return { place, isDragging: () => dragged !== null };
}
