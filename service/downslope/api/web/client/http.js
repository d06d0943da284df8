// Calls to the service's public API.

import { keep, kept } from "../storage.js";

let key = kept("key") ?? "";

export const hasKey = () => key !== "";

/**
 * Returns whether the key is in use at once. One that replaces another takes effect by a reload,
 * which drops all that the old key fetched. The old key stays until then, to delete its job.
 */
export function setKey(value) {
  keep("key", value);
  const survivesReload = (kept("key") ?? "") === value; // Storage may be blocked.
  if (hasKey() && value !== key && survivesReload) location.reload();
  else key = value;
  return key === value;
}

/** The service's RFC 9457 problem, or one of the same shape for a call that never got an answer. */
export class Problem extends Error {
  constructor({ status, code, detail, reason, fix, choices, errors = [] }, retryAfter = 0) {
    super(detail);
    Object.assign(this, { status, code, reason, fix, choices, errors, retryAfter });
  }
}

/** Relative to the page, so that the service also works under a proxy's path prefix. */
export const endpoint = (path) => new URL(`v1/${path}`, document.baseURI).href;

export async function call(method, path, { json, body, headers = {}, ...options } = {}) {
  if (json !== undefined) {
    body = JSON.stringify(json);
    headers = { ...headers, "Content-Type": "application/json" };
  }
  if (hasKey()) headers = { Authorization: `Bearer ${key}`, ...headers };
  try {
    const response = await fetch(endpoint(path), { method, body, headers, ...options });
    if (response.ok) return response.status === 204 ? null : await response.json();
    const fromService = response.headers.get("Content-Type") === "application/problem+json";
    const { status } = response;
    const problem = fromService
      ? await response.json()
      : { status, detail: `The server answered ${status}.` };
    throw new Problem(problem, Number(response.headers.get("Retry-After")));
  } catch (error) {
    if (error instanceof Problem || options.signal?.aborted) throw error;
    throw new Problem({
      status: 0,
      detail: "The service did not answer. Check that it is running.",
    });
  }
}

/**
 * Whether the service has API keys: without any, it refuses to list tables. A wrong key throws a
 * 401.
 */
export async function checkKey(candidate = key) {
  try {
    return Boolean(
      await call("GET", "datasets?limit=1", { headers: { Authorization: `Bearer ${candidate}` } }),
    );
  } catch (problem) {
    if (problem.status === 403) return false;
    throw problem;
  }
}

/** No answer, a busy service, or a proxy whose service is away. */
const OUTAGES = [0, 502, 503, 504];

/** The patience for a call that has no job to come back to. */
export const WHILE_BUSY = { statuses: [503], tries: 5 };

/** Repeats `send` through an outage, every second or as `Retry-After` says. */
export async function patiently(send, { signal, onWait, statuses = OUTAGES, tries = Infinity }) {
  for (let tried = 1; ; tried++) {
    try {
      return await send();
    } catch (problem) {
      if (!statuses.includes(problem.status) || tried >= tries || signal?.aborted) throw problem;
      onWait?.(problem);
      await new Promise((resolve) => {
        setTimeout(resolve, 1000 * (problem.retryAfter || 1));
        signal?.addEventListener("abort", resolve);
      });
      signal?.throwIfAborted();
    }
  }
}
