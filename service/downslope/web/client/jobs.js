// Running a comparison as a job.

import { call, Problem } from "./http.js";

/** The service answers a poll as soon as the job ends, or after this long. */
const WAIT = { Prefer: "wait=0.3" };

/** Calls `onProgress(job)` until it ends. Whatever the ending, the job is deleted, which also stops it. */
export async function runJob(request, signal, onProgress) {
  let job = await call("POST", "jobs", { json: request }); // Not aborted: without its id, the job could not be stopped.
  const path = `jobs/${job.id}`;
  const discard = () => call("DELETE", path, { keepalive: true }).catch(() => {});
  addEventListener("pagehide", discard);
  try {
    while (job.status === "queued" || job.status === "running") {
      signal.throwIfAborted();
      onProgress(job);
      job = await call("GET", path, { headers: WAIT, signal });
    }
    if (job.status === "succeeded") return job.result;
    throw new Problem(job.error ?? { status: 409, detail: "The job was cancelled on the service." });
  } finally {
    removeEventListener("pagehide", discard);
    discard();
  }
}
