// A request as a command or a program. Column names are the user's text, so every string is quoted for its language,
// and written in ASCII, which leaves no control character for a terminal to act on.

const KEY_VARIABLE = "DOWNSLOPE_API_KEY";
const WAIT_SECONDS = 30;

const hex = (code, length) => code.toString(16).padStart(length, "0");

/** One top-level field a line, and one optimizer a line. */
function layOut(body, literal) {
  const value = (field) =>
    Array.isArray(field) ? `[\n${field.map((item) => `    ${literal(item)}`).join(",\n")}\n  ]` : literal(field);
  const lines = Object.entries(body).map(([name, field]) => `  ${literal(name)}: ${value(field)}`);
  return `{\n${lines.join(",\n")}\n}`;
}

/** Writes JSON values, given how a language spells a character outside ASCII, and true, false and null. */
const literals = (escape, words) =>
  function literal(value) {
    if (typeof value === "string") return JSON.stringify(value).replace(/[^ -~]/gu, escape);
    if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
    if (value === null || typeof value !== "object") return words[value] ?? JSON.stringify(value);
    const fields = Object.entries(value).filter(([, field]) => field !== undefined);
    return `{${fields.map(([name, field]) => `${literal(name)}: ${literal(field)}`).join(", ")}}`;
  };

const json = literals((character) => character.replace(/[^]/g, (unit) => `\\u${hex(unit.charCodeAt(0), 4)}`), {});
const python = literals((character) => `\\U${hex(character.codePointAt(0), 8)}`, {
  true: "True",
  false: "False",
  null: "None",
});

const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curl({ url, body, keyed, job }) {
  const words = [
    `curl ${shell(url)}`,
    keyed && `-H "Authorization: Bearer $${KEY_VARIABLE}"`,
    job && `-H 'Prefer: wait=${WAIT_SECONDS}'`,
    `--json ${shell(layOut(body, json))}`,
  ];
  return `${words.filter(Boolean).join(" \\\n  ")}\n`;
}

export function httpx({ url, body, keyed, job }) {
  const headers = keyed ? `headers={"Authorization": f"Bearer {os.environ['${KEY_VARIABLE}']}"}, ` : "";
  const imports = [keyed && "import os\n", job && "import time\n"].filter(Boolean).join("");
  const direct = ["result = client.post(url, json=request).raise_for_status().json()"];
  const polled = [
    "job = client.post(url, json=request).raise_for_status().json()",
    'while job["status"] in ("queued", "running"):',
    "    time.sleep(0.5)",
    `    job = client.get(f"{url}/{job['id']}").raise_for_status().json()`,
    'result = job["result"]',
  ];
  return [
    `${imports}${imports && "\n"}import httpx\n`,
    `url = ${python(url)}`,
    `request = ${layOut(body, python)}`,
    `client = httpx.Client(${headers}timeout=60)`,
    ...(job ? polled : direct),
    'for run in result["runs"]:',
    '    print(run["label"], run["cost"], run["parameters"])\n',
  ].join("\n");
}
