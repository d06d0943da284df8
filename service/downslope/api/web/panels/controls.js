// Form controls. Each takes `get` and `set` for its value, and returns its `element` and a `sync`
// that shows `get()`.

import { html } from "../dom.js";
import { rounded, withHyphens } from "../format.js";
import { clearErrors, showError } from "./errors.js";

/** An input whose text `parse` turns into a value, or into undefined if it cannot. */
export function typed({ get, set, parse, print = String, complaint, ...attributes }) {
  const element = html("input", attributes);
  let editing = false;
  const place = () => element.closest(".field, .slider");
  element.addEventListener("input", () => (editing = true));
  element.addEventListener("change", () => {
    const value = element.validity.badInput ? undefined : parse(element.value.trim());
    clearErrors("typing", place());
    editing = false;
    if (value === undefined) showError("typing", place(), complaint);
    else set(value);
  });
  element.addEventListener("blur", () => (editing = false));
  function sync() {
    if (editing) return;
    element.value = get() == null ? "" : print(get());
    if (place()) clearErrors("typing", place());
  }
  return { element, sync };
}

const ARROWS = { ArrowUp: 1, ArrowDown: -1 };

/** Steps a box by its second significant digit. The browser would add 1 to a rate of 0.05. */
function stepByArrow(event) {
  const box = event.target;
  const direction = ARROWS[event.key];
  if (!direction || box.step !== "any") return;
  event.preventDefault();
  const value = box.valueAsNumber;
  const nudged = value * (1 + direction * 1e-9); // So that 0.1 steps down to 0.099.
  const unit = value ? 10 ** (Math.floor(Math.log10(Math.abs(nudged))) - 1) : 0.01;
  const next = rounded(value + direction * unit, 12);
  if (!(next > 0 && next < Number(box.max || Infinity))) return;
  box.value = next;
  box.dispatchEvent(new Event("change"));
}

/** A number box drops the minus sign that the page prints, so a hyphen is typed in its place. */
function acceptMinus(event) {
  if (!event.data?.includes("−")) return;
  event.preventDefault();
  document.execCommand("insertText", false, withHyphens(event.data));
}

/** With a placeholder, it may be left empty for null. A box for whole numbers has `step: 1`. */
export function numberInput(options) {
  const parse = (text) => (text !== "" ? Number(text) : options.placeholder ? null : undefined);
  const listeners = { onkeydown: stepByArrow, onbeforeinput: acceptMinus };
  const complaint = "Give a number.";
  return typed({ type: "number", step: "any", parse, complaint, ...listeners, ...options });
}

export const textInput = (options) =>
  typed({ type: "text", parse: (text) => text || null, ...options });

/**
 * `choices` is an object from each value to its text, or a function that gives the current [value,
 * text] pairs.
 */
export function select({ choices, get, set, ...attributes }) {
  const element = html("select", { ...attributes, onchange: () => set(element.value) });
  let listed;
  function sync() {
    const entries = typeof choices === "function" ? choices() : Object.entries(choices);
    if (listed !== (listed = JSON.stringify(entries))) {
      element.replaceChildren(...entries.map(([value, text]) => html("option", { value }, text)));
    }
    element.value = get() ?? "";
  }
  return { element, sync };
}

export function checkbox({ get, set, ...attributes }) {
  const element = html("input", {
    type: "checkbox",
    ...attributes,
    onchange: () => set(element.checked),
  });
  return { element, sync: () => (element.checked = Boolean(get())) };
}

/**
 * A control with its label. `width` is a third of the row unless it is "half", "wide" or "full".
 */
export function field(label, control, { pointer, width = "" } = {}) {
  control.element.setAttribute("aria-label", label);
  const element = html("div", { class: `field ${width}`, "data-pointer": pointer });
  element.append(html("label", {}, label, control.element));
  return { element, sync: control.sync };
}

/** Puts controls into a container, and returns one `sync` for them all. */
export function mount(container, controls) {
  container.append(...controls.map((control) => control.element));
  return () => controls.forEach((control) => control.sync());
}
