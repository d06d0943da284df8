// Everything that the charts need for a state: its comparison, direct or as a job, and its
// landscape.

import { sum, wholeOptimum } from "../scene.js";
import { call, patiently, WHILE_BUSY } from "./http.js";
import { claimLeftover, NeedsConsent, newTicket, runJob } from "./jobs.js";
import { canonical, compareRequest, isLong, landscapeRequest } from "./requests.js";

const pointsToJobs = (problem) => problem.fix?.endpoint === "/v1/jobs";

const post = (path, json, { signal, onWait }) =>
  patiently(() => call("POST", path, { json, signal }), { signal, onWait, ...WHILE_BUSY });

/** Remembers the last reply, since most changes leave one of the two requests as it was. */
function remembering(send) {
  let last = {};
  return async (request, ...rest) => {
    const key = canonical(request);
    if (key !== last.key) last = { reply: await send(request, ...rest), key };
    return last.reply;
  };
}

/** The last request that turned out to be too much for a direct call. */
let tooMuch = null;

export const needsJob = (request) => isLong(request) || canonical(request) === tooMuch;

const compare = remembering(async (request, options) => {
  const leftover = claimLeftover(request);
  if (!leftover && !needsJob(request)) {
    try {
      const result = await post("compare", request, options);
      if (result.runs.every((run) => run.stop_reason !== "time_limit")) return result;
    } catch (problem) {
      if (!pointsToJobs(problem)) throw problem;
    }
  }
  tooMuch = canonical(request);
  if (!leftover && !options.mayStartJob) throw new NeedsConsent();
  return runJob(leftover ?? newTicket(request), options);
});

/** Null for data that only a job can fit. */
async function landscapeOf(request, options) {
  try {
    return await post("landscape", request, options);
  } catch (problem) {
    if (pointsToJobs(problem)) return null;
    throw problem;
  }
}

const survey = remembering(landscapeOf);
const resurvey = remembering(landscapeOf);

/**
 * The two parameters that move the predictions most, with those of categories last. A table's first
 * two columns are often its least telling.
 */
function strongestPair({ parameter_names: names, sample }, optimum) {
  const first = names.length - sample.powers.length;
  const strengths = sample.powers.map((_, column) => {
    const values = sample.x.map((row) => row[column] * optimum[first + column]);
    const mean = sum(values) / values.length;
    return Math.hypot(...values.map((value) => value - mean));
  });
  const isLevel = strengths.map((_, column) =>
    sample.x.every((row) => row[column] === 0 || row[column] === 1),
  );
  const strongest = [...strengths.keys()].sort(
    (a, b) => isLevel[a] - isLevel[b] || strengths[b] - strengths[a],
  );
  return strongest
    .slice(0, 2)
    .sort((a, b) => a - b)
    .map((column) => first + column);
}

/**
 * Every call has ended when this does, and the comparison's error is the one reported if several
 * have one.
 */
export async function solve(state, options) {
  const comparison = compare(compareRequest(state), options);
  await Promise.allSettled([comparison, survey(landscapeRequest(state), options)]);
  const result = await comparison;
  // A job outlasts an outage, and the landscape does not. If that failed, it is asked for again.
  const landscape = await survey(landscapeRequest(state), options);
  if (!(state.dataset.id && !state.view.pair && landscape?.sample?.powers.length > 2)) {
    return { result, landscape };
  }
  const parameters = strongestPair(
    landscape,
    wholeOptimum(result.closed_form) ?? result.runs[0].parameters,
  );
  return { result, landscape: await resurvey({ ...landscapeRequest(state), parameters }, options) };
}
