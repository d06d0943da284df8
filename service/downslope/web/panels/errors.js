// Errors, each beside the control that caused it. An element's `data-pointer` is the JSON pointer of the field that it
// sets, with * for any index, or a plain word for a cause outside the request.

import { html } from "../dom.js";
import { inWords } from "../fixes.js";
import { capitalized } from "../format.js";

function placeOf(pointer) {
  const path = pointer.split("/");
  const partsOf = (place) => place.dataset.pointer.split("/");
  const places = [...document.querySelectorAll("[data-pointer]:not([hidden], [hidden] *)")]
    .filter((place) => partsOf(place).every((part, depth) => part === path[depth] || (part === "*" && path[depth])))
    .sort((a, b) => partsOf(b).length - partsOf(a).length);
  return places[0] ?? document.querySelector('[data-pointer=""]');
}

const inputsOf = (place) => (place.matches(".field, .slider") ? place.querySelectorAll("input:not([type=range])") : []);

/** `source` names what found the error, so that it can clear its own. */
export function showError(source, place, ...message) {
  const error = html("p", { class: "error", role: "alert", "data-source": source }, ...message);
  if ([...place.children].some((shown) => shown.isEqualNode(error))) return;
  place.append(error);
  place.closest("details")?.setAttribute("open", "");
  for (const input of inputsOf(place)) input.setAttribute("aria-invalid", "true");
}

export function clearErrors(source, within = document) {
  for (const error of within.querySelectorAll(`.error[data-source="${source}"]`)) {
    for (const input of inputsOf(error.parentElement)) input.removeAttribute("aria-invalid");
    error.remove();
  }
}

export const showAt = (source, pointer, ...message) => showError(source, placeOf(pointer), ...message);

/**
 * `home` is where a problem goes that points at no field. `follower(fix)` gives the function that applies a fix and
 * tries again, if the page can. Buttons then take the place of the service's advice, which is written for programs.
 */
export function showProblem(source, problem, { home = "", follower = () => null } = {}) {
  if (problem.status === 401) {
    document.dispatchEvent(new Event("keyneeded"));
    return;
  }
  const choices = problem.choices ?? (problem.fix ? [{ meaning: inWords(problem.fix), fix: problem.fix }] : []);
  if (choices.length && choices.every(({ fix }) => follower(fix))) {
    const buttons = choices.map(({ meaning, fix }) => html("button", { onclick: follower(fix) }, capitalized(meaning)));
    const row = html("span", { class: "choices" }, buttons);
    showAt(source, problem.errors[0]?.pointer || home, problem.reason, row);
    row.scrollIntoView({ block: "nearest" });
    return;
  }
  const errors = problem.errors.length ? problem.errors : [{ pointer: "", detail: problem.message }];
  for (const { pointer, detail } of errors) showAt(source, pointer || home, detail);
}
