// Errors, each beside the control that caused it. An element's `data-pointer` is the JSON pointer
// of the field that it sets, with * for any index, or a plain word for a cause outside the request.

import { byId, html } from "../dom.js";
import { inWords } from "../fixes.js";
import { capitalized } from "../format.js";
import { inPageWords } from "../wording.js";

function placeOf(pointer) {
  const path = pointer.split("/");
  const partsOf = (place) => place.dataset.pointer.split("/");
  const places = [...document.querySelectorAll("[data-pointer]:not([hidden], [hidden] *)")]
    .filter((place) =>
      partsOf(place).every((part, depth) => part === path[depth] || (part === "*" && path[depth])),
    )
    .sort((a, b) => partsOf(b).length - partsOf(a).length);
  return places[0] ?? document.querySelector('[data-pointer=""]');
}

const inputsOf = (place) =>
  place.matches(".field, .slider") ? place.querySelectorAll("input:not([type=range])") : [];

/** Each error on show, with the slot that keeps its place. */
const slots = new Map();

/** The slider or field that the user last pressed or focused. */
let inUse = null;

/** While one run is being changed, a warning about another would be taken for its own. */
function isAboutAnotherRun(error, slot) {
  const own = slot.closest(".run");
  const changed = inUse?.isConnected && inUse.closest(".run");
  return error.dataset.source === "warning" && own && changed && own !== changed;
}

/** Lifts the tray above the control in use, if it would cover that control. */
function uncoverControl() {
  const tray = byId("tray");
  tray.style.translate = "";
  if (!inUse) return;
  const cover = tray.getBoundingClientRect();
  const control = inUse.getBoundingClientRect();
  if (control.right > cover.left && control.bottom > cover.top && control.top < cover.bottom) {
    tray.style.translate = `0 ${control.top - cover.bottom}px`;
  }
}

/** An error whose place is off the screen or covered waits in the tray, which never is. */
function keepInSight() {
  for (const [error, slot] of slots) {
    if (!slot.isConnected) remove(error);
    if (
      !slot.isConnected ||
      error.contains(document.activeElement) ||
      byId("tray").contains(slot)
    ) {
      continue;
    }
    const { left, right, top, bottom, height } = slot.getBoundingClientRect();
    const isSeen = [top + 2, bottom - 2].every((y) =>
      slot.contains(document.elementFromPoint((left + right) / 2, y)),
    );
    const staysInPlace = Boolean(isSeen || isAboutAnotherRun(error, slot));
    if (staysInPlace === slot.contains(error)) continue;
    slot.style.minHeight = staysInPlace ? "" : `${height}px`;
    (staysInPlace ? slot : byId("notices")).append(error);
  }
  uncoverControl();
}

function noteUse({ target }) {
  if (byId("tray").contains(target)) return;
  inUse = target.closest?.(".slider, .field");
  if (inUse) keepInSight();
}

for (const type of ["scroll", "resize"]) {
  addEventListener(type, keepInSight, { capture: true, passive: true });
}
for (const type of ["pointerdown", "focusin"]) addEventListener(type, noteUse);

/** `source` names what found the error, so that it can clear its own. */
export function showError(source, place, ...message) {
  const error = html("p", { class: "error", role: "alert", "data-source": source }, ...message);
  if (
    [...slots].some(([shown, slot]) => slot.parentElement === place && shown.isEqualNode(error))
  ) {
    return;
  }
  slots.set(error, place.appendChild(html("div", { class: "slot" }, error)));
  place.closest("details")?.setAttribute("open", "");
  for (const input of inputsOf(place)) input.setAttribute("aria-invalid", "true");
  requestAnimationFrame(keepInSight);
}

function remove(error) {
  const slot = slots.get(error);
  for (const input of inputsOf(slot.parentElement)) input.removeAttribute("aria-invalid");
  slots.delete(error);
  slot.remove();
  error.remove();
}

export function clearErrors(source, within = document) {
  for (const [error, slot] of slots) {
    if (error.dataset.source === source && within.contains(slot)) remove(error);
  }
}

/** A row of buttons, from `{meaning, act}`. */
export function buttons(...choices) {
  const button = ({ meaning, act }) => html("button", { onclick: act }, capitalized(meaning));
  return html("span", { class: "choices" }, choices.map(button));
}

export const showAt = (source, pointer, ...message) =>
  showError(source, placeOf(pointer), ...message);

/**
 * `home` is where a problem goes that points at no field. `follower(fix)` gives the function that
 * applies a fix and tries again, if the page can. Buttons then take the place of the service's
 * advice, which is written for programs.
 */
export function showProblem(source, problem, { home = "", follower = () => null } = {}) {
  if (problem.status === 401) {
    document.dispatchEvent(new Event("keyneeded"));
    return;
  }
  const given =
    problem.choices ?? (problem.fix ? [{ meaning: inWords(problem.fix), fix: problem.fix }] : []);
  const choices = given.map(({ meaning, fix, act }) => ({ meaning, act: act ?? follower(fix) }));
  if (choices.length && choices.every(({ act }) => act)) {
    return showAt(
      source,
      problem.errors[0]?.pointer || home,
      inPageWords(problem.reason),
      buttons(...choices),
    );
  }
  const errors = problem.errors.length
    ? problem.errors
    : [{ pointer: "", detail: problem.message }];
  for (const { pointer, detail } of errors) showAt(source, pointer || home, inPageWords(detail));
}
