// The loop of the page: a change of state is sent to the service, and its reply becomes the scene
// that is drawn. The body's `data-status` says where that stands: busy, ready, error, or waiting
// for the user to start a job.

import { followAddress, recordChange } from "./address.js";
import { drawCharts, redraw, resetView, showStep, syncTools } from "./charts/board.js";
import { Problem } from "./client/http.js";
import { NeedsConsent } from "./client/jobs.js";
import { latestOnly } from "./client/latest.js";
import { canonical, compareRequest } from "./client/requests.js";
import { solve } from "./client/solve.js";
import { html } from "./dom.js";
import { fromFragment } from "./link.js";
import { syncData } from "./panels/data.js";
import { clearErrors, showAt, showProblem } from "./panels/errors.js";
import { setUpExamples, syncExamples } from "./panels/examples.js";
import { syncExport } from "./panels/export.js";
import { hideJob, jobWatcher, offerRun } from "./panels/job.js";
import { setUpKey } from "./panels/key.js";
import { syncLegend } from "./panels/legend.js";
import { syncOptimizers } from "./panels/optimizers.js";
import { createPlayer } from "./panels/player.js";
import { showReport } from "./panels/report.js";
import { syncShelf } from "./panels/shelf.js";
import { syncTable } from "./panels/table.js";
import { resumeUpload, syncUpload } from "./panels/upload.js";
import { FIRST_EXAMPLE, presetState } from "./presets.js";
import { follower, withRemedies } from "./remedies.js";
import { buildScene } from "./scene.js";
import { onChange, replace, state } from "./state.js";

const LINKED_JOB = "This link asks for a long run, as a job.";

const player = createPlayer(showStep);
let scene = null;
/** The comparison and the pair of parameters that were last asked for, as text. */
let requested = null;
let requestedPair = null;
/** The state that the address held, which stays the page's until the user changes something. */
let opening = null;
/**
 * Why the run on hand may not start as a job: a link alone must not be able to put a service to
 * long work.
 */
let held = null;

const setStatus = (status) => (document.body.dataset.status = status);
const hasNewPair = () => String(state.view.pair) !== requestedPair;

function syncPanels() {
  syncExamples();
  syncOptimizers(scene);
  syncData(scene);
  syncTable(scene);
  syncUpload();
  syncShelf();
  syncLegend();
  syncTools();
}

function present(next) {
  scene = next;
  drawCharts(scene);
  player.load(scene);
  syncPanels();
  showReport(scene);
}

function explain(error) {
  clearErrors("warning");
  if (error instanceof NeedsConsent) {
    held = error.message || held;
    offerRun(held, () => run());
    return setStatus("waiting");
  }
  setStatus("error");
  if (!(error instanceof Problem)) throw error;
  showProblem("run", withRemedies(error), { follower });
  const passing = error.status === 0 || error.status >= 500;
  if (passing) showAt("run", "", html("button", { onclick: () => run(held) }, "Try again"));
}

const refresh = latestOnly(async (signal, isNewest) => {
  const asked = state;
  requestedPair = String(asked.view.pair);
  const watcher = jobWatcher(compareRequest(asked), () => run("The job was cancelled."));
  try {
    const { result, landscape } = await solve(asked, {
      signal,
      mayStartJob: !held,
      ...watcher,
    }).finally(hideJob);
    if (signal.aborted) return;
    clearErrors("run");
    present(buildScene(asked, result, landscape));
    if (!isNewest()) return;
    if (hasNewPair()) return run(held);
    syncExport(scene);
    setStatus("ready");
  } catch (error) {
    if (!isNewest()) return;
    clearErrors("run");
    explain(error);
  }
});

function run(reasonToHold = null) {
  held = reasonToHold;
  setStatus("busy");
  syncExport(null);
  refresh();
}

onChange(() => {
  clearErrors("link");
  clearErrors("deletion");
  syncPanels();
  const comparison = canonical([compareRequest(state), state.runs]);
  // A new pair waits for the run in progress, since starting again would throw away its job.
  const isBusy = document.body.dataset.status === "busy";
  if (comparison !== requested) run(state === opening ? LINKED_JOB : null);
  else if (hasNewPair() && !isBusy) run(held);
  else redraw();
  requested = comparison;
  if (state !== opening) recordChange();
});

function open(next) {
  player.toEnd();
  resetView();
  replace(next);
}

/** Names the example or the data of a state, whatever has been changed in them. */
const sourceOf = ({ preset, dataset }) => preset ?? dataset.id ?? Object.keys(dataset)[0];

function openAddress(fragment) {
  const linked = fromFragment(fragment);
  opening = linked ?? presetState(FIRST_EXAMPLE);
  if (state && sourceOf(state) === sourceOf(opening))
    replace(opening); // The zoom and step stay.
  else open(opening);
  if (!linked && fragment) {
    showAt("link", "", "This link is damaged or incomplete, so here is the first example.");
  }
}

setUpExamples((name) => open(presetState(name)));
setUpKey(() => {
  resumeUpload();
  syncPanels();
  run(held);
});
followAddress(openAddress);
