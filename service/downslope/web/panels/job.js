// The banner of a long run: its progress and a way to cancel it, or an offer to start it.

import { byId } from "../dom.js";
import { count, number } from "../format.js";

function show(text, label, action) {
  byId("job").hidden = false;
  byId("job-text").textContent = text;
  Object.assign(byId("job-button"), { textContent: label, onclick: action });
}

export function showProgress({ status, progress }, runs, cancel) {
  const bar = byId("job-progress");
  bar.hidden = false;
  if (!progress) {
    bar.removeAttribute("value");
    return show(status === "queued" ? "This long run is waiting for a worker." : "Starting.", "Cancel", cancel);
  }
  const { run, step, max_steps, relative_cost_gap } = progress;
  bar.value = (run + step / max_steps) / runs;
  const where = `Optimizer ${run + 1} of ${runs}: step ${count(step)} of ${count(max_steps)}`;
  show(`${where}, relative gap ${number(relative_cost_gap, 2)}`, "Cancel", cancel);
}

export function offerRun(reason, start) {
  byId("job-progress").hidden = true;
  show(reason, "Run it", start);
}

export const hideJob = () => (byId("job").hidden = true);
