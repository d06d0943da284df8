// The address bar, which holds the state as a link. Each gesture is an entry of the browser's
// history, so Back undoes it. Browsers keep only 50 entries, so Undo has its own copy of the links.

import { byId } from "./dom.js";
import { toFragment } from "./link.js";
import { state } from "./state.js";
import { keep, kept } from "./storage.js";

/**
 * Changes closer together than this are one gesture, as are all those of one drag. Browsers also
 * limit how often a page may rewrite its address.
 */
const GESTURE_MS = 400;

/** The fragments before the newest entry of the history, oldest first. */
let trail = kept("trail") ?? [];
let inGesture = false;
let dragging = false;
let timer;

/** How many gestures led to this entry of the history. */
const depth = () => history.state?.depth ?? 0;

const writeAddress = () => history.replaceState(history.state, "", toFragment(state));

function endGesture() {
  clearTimeout(timer);
  if (inGesture) writeAddress();
  inGesture = false;
}

export function recordChange() {
  if (!inGesture) {
    if (location.hash === toFragment(state)) return;
    trail = [...trail.slice(0, depth()), location.hash];
    keep("trail", trail);
    history.pushState({ depth: trail.length }, "", toFragment(state));
    inGesture = true;
  }
  clearTimeout(timer);
  timer = setTimeout(() => (dragging ? writeAddress() : endGesture()), GESTURE_MS);
  byId("undo").disabled = false;
}

function onPress({ target }) {
  endGesture();
  dragging = target.matches("[type=range], .handles button");
}

function onRelease() {
  if (dragging) endGesture();
  dragging = false;
}

/** Calls `open(fragment)` now, and whenever the user goes to another. */
export function followAddress(open) {
  function arrive() {
    inGesture = false;
    open(location.hash);
    writeAddress();
    byId("undo").disabled = depth() === 0;
  }

  function undo() {
    endGesture();
    const entriesAhead = trail.length - depth();
    if (history.length > entriesAhead + 1) return history.back();
    history.replaceState({ depth: depth() - 1 }, "", trail[depth() - 1]);
    arrive();
  }

  addEventListener("popstate", arrive);
  addEventListener("pointerdown", onPress, { capture: true });
  addEventListener("pointerup", onRelease);
  addEventListener("pointercancel", onRelease);
  byId("undo").addEventListener("click", undo);
  arrive();
}
