// Calls to the service's public API.

const KEY_ITEM = "downslope-api-key";

let key = "";
try {
  key = sessionStorage.getItem(KEY_ITEM) ?? "";
} catch {
  // Storage is blocked, so a key lasts until the page is reloaded.
}

export const hasKey = () => key !== "";

export function setKey(value) {
  key = value;
  try {
    sessionStorage.setItem(KEY_ITEM, value);
  } catch {
    // As above.
  }
}

/** The service's RFC 9457 problem, or one of the same shape for a call that never got an answer. */
export class Problem extends Error {
  constructor({ status, detail, reason, fix, choices, errors = [] }) {
    super(detail);
    Object.assign(this, { status, reason, fix, choices, errors });
  }
}

/** Relative to the page, so that the service also works under a proxy's path prefix. */
export const endpoint = (path) => new URL(`v1/${path}`, document.baseURI).href;

export async function call(method, path, { json, body, headers = {}, ...options } = {}) {
  if (json !== undefined) {
    body = JSON.stringify(json);
    headers = { ...headers, "Content-Type": "application/json" };
  }
  if (hasKey()) headers = { ...headers, Authorization: `Bearer ${key}` };
  try {
    const response = await fetch(endpoint(path), { method, body, headers, ...options });
    if (response.ok) return response.status === 204 ? null : await response.json();
    const fromService = response.headers.get("Content-Type") === "application/problem+json";
    const { status } = response;
    throw new Problem(fromService ? await response.json() : { status, detail: `The server answered ${status}.` });
  } catch (error) {
    if (error instanceof Problem || options.signal?.aborted) throw error;
    throw new Problem({ status: 0, detail: "The service did not answer. Check that it is running." });
  }
}
