// The address bar, which holds the state as a link. Each change is an entry of the history, so Back undoes it.

import { byId } from "./dom.js";
import { toFragment } from "./link.js";
import { state } from "./state.js";

/** Changes closer together than this are one gesture. Browsers also limit how often a page may rewrite its address. */
const GESTURE_MS = 400;

let timer = null;

/** How many of the page's own entries lie behind this one. */
const depth = () => history.state?.depth ?? 0;

function endGesture() {
  if (timer === null) return;
  clearTimeout(timer);
  timer = null;
  history.replaceState(history.state, "", toFragment(state));
}

export function recordChange() {
  if (timer === null) {
    if (location.hash === toFragment(state)) return;
    history.pushState({ depth: depth() + 1 }, "", toFragment(state));
  }
  clearTimeout(timer);
  timer = setTimeout(endGesture, GESTURE_MS);
  byId("undo").disabled = false;
}

/** Calls `open(fragment)` now, and whenever the user goes to another. */
export function followAddress(open) {
  function arrive() {
    clearTimeout(timer);
    timer = null;
    open(location.hash);
    history.replaceState(history.state, "", toFragment(state));
    byId("undo").disabled = depth() === 0;
  }
  addEventListener("popstate", arrive);
  addEventListener("pointerdown", endGesture, { capture: true });
  byId("undo").addEventListener("click", () => history.back());
  arrive();
}
