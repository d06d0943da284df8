// The banner of a long run or a wait: its progress and a way to cancel it, or an offer to start it.

import { stepsToTake } from "../client/requests.js";
import { byId } from "../dom.js";
import { count } from "../format.js";
import { sum } from "../scene.js";

const bar = byId("job-progress");

function show(text, label, action) {
  byId("job").hidden = false;
  byId("job-text").textContent = text;
  Object.assign(byId("job-button"), { textContent: label, onclick: action });
}

/**
 * The listeners for one request. Its runs take turns, and a job reports only the latest, so their
 * steps are tallied.
 */
export function jobWatcher(request, cancel) {
  const lengths = stepsToTake(request);
  const taken = lengths.map(() => 0);
  let share = 0;
  function say(text) {
    bar.hidden = false;
    if (share) bar.value = share;
    else bar.removeAttribute("value");
    show(text, "Cancel", cancel);
  }
  return {
    onProgress({ status, progress }) {
      if (!progress) {
        return say(status === "queued" ? "This long run is waiting for a worker." : "Starting.");
      }
      lengths[progress.run] = progress.max_steps;
      taken[progress.run] = Math.max(taken[progress.run], progress.step);
      share = Math.max(share, sum(taken) / sum(lengths));
      say(`${count(sum(taken))} of ${count(sum(lengths))} steps`);
    },
    onWait: ({ status }) =>
      say(`The service ${status === 503 ? "is busy" : "does not answer"}. Trying again…`),
  };
}

export function offerRun(reason, start) {
  bar.hidden = true;
  show(reason, "Run it", start);
}

export const hideJob = () => (byId("job").hidden = true);
