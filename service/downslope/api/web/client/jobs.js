// Running a comparison as a job.

import { call, patiently, Problem } from "./http.js";

/** The service answers a poll as soon as the job ends, or after this long. */
const WAIT = { Prefer: "wait=0.3" };
const DISCARD_TRIES = 120;

/**
 * Calls `onProgress(job)` until it ends, and `onWait(problem)` while the service is away, since a job outlasts that.
 * Whatever the ending, the job is deleted, which also stops it.
 */
export async function runJob(request, { signal, onProgress, onWait }) {
  // With this key, posting again finds the job whose first answer was lost.
  const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const post = () => call("POST", "jobs", { json: request, headers }); // Never aborted: only its id can stop a job.
  let job;
  async function remove() {
    job ??= await post();
    await call("DELETE", `jobs/${job.id}`, { keepalive: true });
  }
  const discard = () => patiently(remove, { tries: DISCARD_TRIES }).catch(() => {});
  const poll = () => call("GET", `jobs/${job.id}`, { headers: WAIT, signal });
  addEventListener("pagehide", discard);
  try {
    job = await patiently(post, { signal, onWait });
    while (job.status === "queued" || job.status === "running") {
      signal.throwIfAborted();
      onProgress(job);
      job = await patiently(poll, { signal, onWait });
    }
    if (job.status === "succeeded") return job.result;
    throw new Problem(job.error ?? { status: 409, detail: "The job was cancelled on the service." });
  } finally {
    removeEventListener("pagehide", discard);
    if (job || signal.aborted) discard();
  }
}
