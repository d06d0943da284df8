// Runs a task for each change, one at a time, so that a late reply can never overwrite a newer one.
//
// While a slider is dragged, changes come faster than replies. Aborting on each would show nothing
// until it stops, so a running task gets a moment to finish, and then only the newest change is
// run.

const GRACE_MS = 250;

/**
 * `task(signal, isNewest)` must settle soon after its signal is aborted, and show nothing from then
 * on.
 */
export function latestOnly(task) {
  let running = null;
  let superseded = false;

  async function drain() {
    do {
      superseded = false;
      running = { controller: new AbortController(), began: performance.now() };
      await task(running.controller.signal, () => !superseded).catch(reportError);
    } while (superseded);
    running = null;
  }

  return () => {
    if (!running) return void drain();
    const { controller, began } = running;
    if (!superseded) setTimeout(() => controller.abort(), began + GRACE_MS - performance.now());
    superseded = true;
  };
}
