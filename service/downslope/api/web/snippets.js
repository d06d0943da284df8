// A request as a command or a program. Column names are the user's text, so every string is quoted
// for its language, and written in ASCII, which leaves no control character for a terminal to act
// on.

const KEY_VARIABLE = "DOWNSLOPE_API_KEY";
const WAIT_SECONDS = 30;

const hex = (code, length) => code.toString(16).padStart(length, "0");

/** One top-level field a line, and one optimizer a line. */
function layOut(body, literal) {
  const value = (field) =>
    Array.isArray(field)
      ? `[\n${field.map((item) => `    ${literal(item)}`).join(",\n")}\n  ]`
      : literal(field);
  const lines = Object.entries(body).map(([name, field]) => `  ${literal(name)}: ${value(field)}`);
  return `{\n${lines.join(",\n")}\n}`;
}

/**
 * Writes JSON values, given how a language spells a character outside ASCII, and true, false and
 * null.
 */
const literals = (escape, words) =>
  function literal(value) {
    if (typeof value === "string") return JSON.stringify(value).replace(/[^ -~]/gu, escape);
    if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
    if (value === null || typeof value !== "object") return words[value] ?? JSON.stringify(value);
    const fields = Object.entries(value).filter(([, field]) => field !== undefined);
    return `{${fields.map(([name, field]) => `${literal(name)}: ${literal(field)}`).join(", ")}}`;
  };

const json = literals(
  (character) => character.replace(/[^]/g, (unit) => `\\u${hex(unit.charCodeAt(0), 4)}`),
  {},
);
const python = literals((character) => `\\U${hex(character.codePointAt(0), 8)}`, {
  true: "True",
  false: "False",
  null: "None",
});

const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curl({ url, body, keyed, job }) {
  const key = keyed ? ` -H "Authorization: Bearer $${KEY_VARIABLE}"` : "";
  const post = `${shell(url)} \\\n  --json ${shell(layOut(body, json))}`;
  if (!job) return `curl${key} ${post}\n`;
  return [
    `(\nsend() { curl -sS --fail-with-body${key} "$@"; }`,
    `reply=$(send ${post}) || { printf '%s\\n' "$reply"; exit 1; }`,
    `job=${shell(url)}/$(printf %s "$reply" | ` +
      `grep -o '"id":"[0-9a-f]*"' | head -n 1 | cut -d '"' -f 4)`,
    `trap 'send -X DELETE "$job"' EXIT; trap exit INT`,
    `while printf %s "$reply" | grep -Eq '"status":"(queued|running)"'; do`,
    `  reply=$(send "$job" -H 'Prefer: wait=${WAIT_SECONDS}' --retry 8 --retry-connrefused)`,
    "done",
    `printf '%s\\n' "$reply"\n)\n`,
  ].join("\n");
}

export function httpx({ url, body, keyed, job }) {
  const headers = keyed
    ? `headers={"Authorization": f"Bearer {os.environ['${KEY_VARIABLE}']}"}, `
    : "";
  const direct = ["result = client.post(url, json=request).raise_for_status().json()"];
  const polled = [
    "job = client.post(url, json=request).raise_for_status().json()",
    `address = f"{url}/{job['id']}"`,
    "try:",
    '    while job["status"] in ("queued", "running"):',
    `        job = client.get(address, headers={"Prefer": "wait=${WAIT_SECONDS}"})` +
      ".raise_for_status().json()",
    "finally:",
    "    client.delete(address)",
    'if job["status"] != "succeeded":',
    '    raise SystemExit(job.get("error", job["status"]))',
    'result = job["result"]',
  ];
  return [
    `${keyed ? "import os\n\n" : ""}import httpx\n`,
    `url = ${python(url)}`,
    `request = ${layOut(body, python)}`,
    `client = httpx.Client(${headers}timeout=60)`,
    ...(job ? polled : direct),
    'for run in result["runs"]:',
    '    print(run["label"], run["cost"], run["parameters"])\n',
  ].join("\n");
}
