// The sliders of a run: learning rate, momentum and batch size. Each has a box beside it for an
// exact value.

import { html } from "../dom.js";
import { number, rounded } from "../format.js";
import { numberInput, select } from "./controls.js";

const NOTCHES_PER_DECADE = 100;
const BATCH_SIZES = [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48];

/**
 * `scale()` gives the slider's whole-numbered `min` and `max`, and the maps between a notch and its
 * value.
 */
function slider({ label, name, get, set, scale, beside, below, ...limits }) {
  const box = numberInput({
    get,
    set,
    print: (value) => rounded(value, 5),
    "aria-label": label,
    ...limits,
  });
  const range = html("input", { type: "range", "aria-label": `${label} slider` });
  let current;
  let held = false;
  range.addEventListener("input", () => set(current.valueAt(range.valueAsNumber)));
  range.addEventListener("pointerdown", () => (held = true));
  for (const type of ["pointerup", "pointercancel", "blur"]) {
    range.addEventListener(type, () => (held = false));
  }

  const head = html("div", { class: "slider-head" }, html("span", {}, label), beside, box.element);
  function sync() {
    if (!held) current = scale(); // The track must not shift under the pointer.
    Object.assign(range, { min: current.min, max: current.max });
    if (current.valueAt(range.valueAsNumber) !== get()) range.value = current.notchOf(get());
    range.setAttribute("aria-valuetext", number(get()));
    box.sync();
    return current;
  }
  return {
    element: html("div", { class: "slider", "data-field": name }, head, range, below),
    sync,
  };
}

const LIMITS = { exact: "stable", safe_bound: "safe", near_optimum: "locally stable" };

/**
 * `get()` is null while a line search sets the rate. `diagnostics()` is the run's, once it has a
 * reply.
 */
export function rateSlider({ get, set, choice, diagnostics }) {
  const auto = select({ ...choice, "aria-label": "Choice of the rate" });
  const caption = html("span");
  const marker = html("div", { class: "limit" }, caption);

  function scale() {
    const rate = get() > 0 ? get() : null;
    const anchor =
      diagnostics()?.max_stable_learning_rate ?? diagnostics()?.best_learning_rate * 10;
    const top = Math.ceil(Math.log10(2 * (anchor || rate || 1)));
    const decades = [
      top - 4,
      top,
      ...(rate ? [Math.floor(Math.log10(rate)), Math.ceil(Math.log10(rate))] : []),
    ];
    return {
      min: NOTCHES_PER_DECADE * Math.min(...decades),
      max: NOTCHES_PER_DECADE * Math.max(...decades),
      valueAt: (notch) => rounded(10 ** (notch / NOTCHES_PER_DECADE), 3),
      notchOf: (value) => NOTCHES_PER_DECADE * Math.log10(value),
    };
  }

  const beside = auto.element;
  const base = slider({
    label: "Learning rate α",
    name: "learning_rate",
    get,
    set,
    scale,
    beside,
    below: marker,
  });
  function sync() {
    const { min, max, notchOf } = base.sync();
    auto.sync();
    const { max_stable_learning_rate: limit, limit_kind: kind, scaling } = diagnostics() ?? {};
    for (const input of base.element.querySelectorAll("input")) {
      input.classList.toggle("unset", get() == null);
    }
    marker.hidden = !limit || get() == null;
    if (marker.hidden) return;
    const share = Math.min(1, Math.max(0, (notchOf(limit) - min) / (max - min)));
    marker.style.setProperty("--at", `${100 * share}%`);
    marker.classList.toggle("low", share < 0.5);
    const units = { none: "unscaled", standardize: "standardized", whiten: "whitened" }[scaling];
    const unit = 10 ** (Math.floor(Math.log10(limit)) - 2);
    const roundedDown = number(Math.floor(limit / unit + 1e-9) * unit, 3);
    caption.textContent = `${LIMITS[kind]} below ${roundedDown}, ${units}`;
  }
  return { element: base.element, sync };
}

export function momentumSlider({ get, set }) {
  const scale = () => ({
    min: 0,
    max: 99,
    valueAt: (notch) => notch / 100,
    notchOf: (value) => 100 * value,
  });
  return slider({ label: "Momentum γ", name: "momentum", get, set, scale, max: 1 });
}

export function batchSlider({ get, set, rows }) {
  function scale() {
    const doublings = Array.from({ length: 30 }, (_, power) => 64 * 2 ** power);
    const sizes = [...[...BATCH_SIZES, ...doublings].filter((size) => size < rows()), rows()];
    return {
      min: 0,
      max: sizes.length - 1,
      valueAt: (notch) => sizes[notch],
      notchOf: (value) => sizes.findLastIndex((size) => size <= value),
    };
  }
  return slider({ label: "Batch size", name: "batch_size", get, set, scale, step: 1 });
}
