// Everything that the charts need for a state: its comparison, direct or as a job, and its landscape.

import { call } from "./http.js";
import { runJob } from "./jobs.js";
import { compareRequest, isLong, landscapeRequest } from "./requests.js";

/** Thrown in place of starting a job that the user has not asked for. */
export class NeedsConsent extends Error {}

const pointsToJobs = (problem) => problem.status === 422 && problem.message.includes("/v1/jobs");

/** Remembers the last reply, since most changes leave one of the two requests as it was. */
function remembering(send) {
  let last = {};
  return async (request, ...rest) => {
    const key = JSON.stringify(request);
    if (key !== last.key) last = { reply: await send(request, ...rest), key };
    return last.reply;
  };
}

/** The last request that turned out to be too much for a direct call. */
let tooMuch = null;

export const needsJob = (request) => isLong(request) || JSON.stringify(request) === tooMuch;

const compare = remembering(async (request, { signal, mayStartJob, onProgress }) => {
  if (!needsJob(request)) {
    try {
      const result = await call("POST", "compare", { json: request, signal });
      if (result.runs.every((run) => run.stop_reason !== "time_limit")) return result;
    } catch (problem) {
      if (!pointsToJobs(problem)) throw problem;
    }
    tooMuch = JSON.stringify(request);
  }
  if (!mayStartJob) throw new NeedsConsent();
  return runJob(request, signal, onProgress);
});

/** Null for data that only a job can fit. */
const survey = remembering(async (request, { signal }) => {
  try {
    return await call("POST", "landscape", { json: request, signal });
  } catch (problem) {
    if (pointsToJobs(problem)) return null;
    throw problem;
  }
});

/** Both calls have ended when this does, and the comparison's error is the one reported if both have one. */
export async function solve(state, options) {
  const calls = [compare(compareRequest(state), options), survey(landscapeRequest(state), options)];
  await Promise.allSettled(calls);
  return { result: await calls[0], landscape: await calls[1] };
}
