// Running a comparison as a job.
//
// Each job has a ticket: its `request`, its idempotency `key` and, once the service has answered,
// its `id`. The tab keeps the ticket until the job is known to be deleted, so that a job which
// outlived the page can be picked up or deleted after a reload.

import { keep, kept } from "../storage.js";
import { call, patiently, Problem } from "./http.js";
import { canonical } from "./requests.js";

/** The service answers a poll as soon as the job ends, or after this long. */
const WAIT = { Prefer: "wait=0.3" };
const DISCARD_TRIES = 120;

/** Thrown in place of starting a job that the user has not asked for. */
export class NeedsConsent extends Error {}

const tickets = new Set(kept("jobs"));
const saveTickets = () => keep("jobs", [...tickets]);

/** The tickets from before the page was loaded. */
const leftovers = [...tickets];

/** Posting again finds the job whose first answer was lost. Aborting would lose the job's id. */
async function post(ticket) {
  const headers = { "Idempotency-Key": ticket.key };
  const job = await call("POST", "jobs", { json: ticket.request, headers });
  ticket.id = job.id;
  saveTickets();
  return job;
}

/** Deletes a job, which also stops it. */
async function discard(ticket) {
  async function remove() {
    if (!ticket.id) await post(ticket);
    await call("DELETE", `jobs/${ticket.id}`, { keepalive: true });
  }
  try {
    await patiently(remove, { tries: DISCARD_TRIES });
  } catch (problem) {
    if (![404, 422].includes(problem.status)) return; // The job may still be there.
  }
  tickets.delete(ticket);
  saveTickets();
}

/** Returns the ticket of a job that was left running for this request, and discards any others. */
export function claimLeftover(request) {
  const all = leftovers.splice(0);
  const claimed = all.find((ticket) => canonical(ticket.request) === canonical(request));
  all.filter((ticket) => ticket !== claimed).forEach(discard);
  return claimed;
}

export function newTicket(request) {
  const ticket = { request, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  tickets.add(ticket);
  saveTickets();
  return ticket;
}

/**
 * Returns the job's result. It calls `onProgress(job)` until then, and `onWait(problem)` while the
 * service is away, since a job outlasts that. Whatever the ending, the job is deleted.
 */
export async function runJob(ticket, { signal, onProgress, onWait }) {
  const poll = () => call("GET", `jobs/${ticket.id}`, { headers: WAIT, signal });
  const advance = () => patiently(ticket.id ? poll : () => post(ticket), { signal, onWait });
  const onLeaving = () => discard(ticket);
  addEventListener("pagehide", onLeaving);
  try {
    let job = await advance();
    while (job.status === "queued" || job.status === "running") {
      signal.throwIfAborted();
      onProgress(job);
      job = await advance();
    }
    if (job.status === "succeeded") return job.result;
    if (job.error) throw new Problem(job.error);
  } catch (problem) {
    if (problem.status !== 404 || !ticket.id) throw problem;
  } finally {
    removeEventListener("pagehide", onLeaving);
    if (ticket.id || signal.aborted) discard(ticket);
    else tickets.delete(ticket); // The service refused it.
    saveTickets();
  }
  throw new NeedsConsent("The job was stopped before its end.");
}
