// One optimizer's settings.

import { html } from "../dom.js";
import { capitalized, counted, rounded, spaced } from "../format.js";
import {
  batchSetting,
  COLOURS,
  isOffered,
  METHODS,
  SCALINGS,
  SCHEDULES,
  SEARCHES,
  takes,
  withMethod,
} from "../methods.js";
import { outcomeOf } from "../scene.js";
import { replaceRun, runIn, state } from "../state.js";
import { checkbox, field, mount, numberInput, select } from "./controls.js";
import { batchSlider, momentumSlider, rateSlider } from "./sliders.js";

const ON_SLIDERS = ["momentum", "batch_size"];
const NOT_NOISE =
  "A bowl has no data to sample. These steps take turns among the rows of its Hessian’s square " +
  "root, so their staircase is not the noise of SGD.";
const METHOD_NAMES = Object.fromEntries(
  Object.entries(METHODS).map(([method, { name }]) => [method, name]),
);

function statusOf(outcome) {
  if (!outcome) return "";
  return outcome.unstable ? "diverges" : outcome.converged ? "converged" : "not converged";
}

export function runCard(slot, remove) {
  let scene;
  const run = () => runIn(slot);
  const outcome = () => outcomeOf(scene, run());
  const change = (changes) => replaceRun(slot, (old) => ({ ...old, ...changes }));
  /** The user's value, or else the one that the service chose. */
  const inUse = (name) =>
    (run()[name] === "auto" ? null : run()[name]) ?? outcome()?.optimizer[name];
  const bound = (name) => ({ get: () => inUse(name), set: (value) => change({ [name]: value }) });

  // With a numeric rate the service's default momentum is another, so the one on show is kept.
  const setRate = (learning_rate) => change({ learning_rate, momentum: inUse("momentum") });
  const rate = () => (inUse("learning_rate") in SEARCHES ? null : inUse("learning_rate"));
  function setChoice(choice) {
    if (choice === "fixed") {
      setRate(rounded(rate() ?? (METHODS[run().method].searching ? 1 : 0.01), 3));
    } else
      change({
        learning_rate: choice,
        momentum: null,
        ...(choice in SEARCHES && { schedule: null }),
      });
  }
  const setMethod = (method) => replaceRun(slot, (old) => withMethod(old, method, rows()));

  const method = select({
    choices: METHOD_NAMES,
    get: () => run().method,
    set: setMethod,
    "aria-label": "Method",
  });
  const status = html("span", { class: "status" });
  const removal = html(
    "button",
    { "aria-label": "Remove optimizer", title: "Remove", onclick: remove },
    "✕",
  );
  const momentum = momentumSlider(bound("momentum"));
  const rows = () => scene?.result.data.rows_used ?? 1;
  const batch = batchSlider({
    get: () =>
      run().batch_size ?? (METHODS[run().method].stochastic ? inUse("batch_size") : rows()),
    set: (size) => change({ batch_size: batchSetting(run().method, size, rows()) }),
    rows,
  });
  const more = html("div", { class: "fields" });
  const settings = html("div", { class: "fields" });
  const summary = html("summary");
  const ownText = html("span");
  const rejoin = () =>
    replaceRun(slot, ({ max_steps, stop, initial_parameters, ...shared }) => shared);
  const own = html(
    "p",
    { class: "own hint" },
    ownText,
    html("button", { onclick: rejoin }, "Run with the others"),
  );
  const notNoise = html("p", { class: "caveat" }, NOT_NOISE);

  const element = html("div", {
    class: "run card",
    role: "group",
    style: `--colour: ${COLOURS[slot]}`,
  });
  element.append(html("div", { class: "run-head" }, method.element, status, removal));
  const syncSliders = mount(element, [
    rateSlider({
      get: rate,
      set: setRate,
      choice: {
        choices: () =>
          ["fixed", "auto", ...METHODS[run().method].searches].map((word) => [word, word]),
        get: () => (typeof run().learning_rate === "number" ? "fixed" : run().learning_rate),
        set: setChoice,
      },
      diagnostics: () => outcome()?.diagnostics,
    }),
    momentum,
    batch,
  ]);
  element.append(html("details", {}, summary, more, settings), own, notNoise);

  const schedule = () => inUse("schedule")?.type ?? inUse("schedule") ?? "constant";
  const syncMore = mount(more, [
    field("Scaling", select({ choices: SCALINGS, ...bound("scaling") }), { width: "half" }),
    field("Schedule", select({ choices: SCHEDULES, ...bound("schedule"), get: schedule }), {
      width: "half",
    }),
    field("Seed", numberInput({ ...bound("seed"), get: () => run().seed ?? 0, step: 1 }), {
      width: "half",
    }),
    field("Average the iterates", checkbox(bound("average")), { width: "half" }),
  ]);
  ["scaling", "schedule", "seed", "average"].forEach(
    (name, index) => (more.children[index].dataset.field = name),
  );

  function settingField([name, schema]) {
    const { type, minimum, exclusiveMinimum, maximum, exclusiveMaximum } =
      schema.anyOf?.[0] ?? schema;
    const range = { min: minimum ?? exclusiveMinimum, max: maximum ?? exclusiveMaximum };
    if (type === "integer") range.step = 1;
    const hints = { placeholder: String(schema.default ?? "auto"), title: schema.description };
    const input = numberInput({ ...bound(name), get: () => run()[name], ...range, ...hints });
    const control = field(capitalized(spaced(name)), input, { width: "half" });
    control.element.dataset.field = name;
    return control;
  }
  let settingsOf, syncSettings;

  function sync(position, latest) {
    scene = latest;
    if (settingsOf !== (settingsOf = run().method)) {
      const own = Object.entries(METHODS[settingsOf].settings).filter(
        ([name]) => !ON_SLIDERS.includes(name),
      );
      settings.replaceChildren();
      syncSettings = mount(settings, own.map(settingField));
    }
    element.setAttribute("aria-label", `Optimizer ${position + 1}`);
    element.dataset.pointer = `/optimizers/${position}`;
    for (const place of element.querySelectorAll("[data-field]")) {
      place.dataset.pointer = `/optimizers/${position}/${place.dataset.field}`;
    }
    momentum.element.hidden = !takes(run().method, "momentum");
    const isBowl = Boolean(state.dataset.quadratic);
    const samplesRows = outcome()?.epochs < outcome()?.steps;
    notNoise.hidden = !(isBowl && samplesRows);
    batch.element.hidden = !takes(run().method, "batch_size") || (isBowl && !run().batch_size);
    removal.disabled = state.runs.length === 1;
    status.textContent = statusOf(outcome());
    status.classList.toggle("bad", Boolean(outcome()?.unstable));
    summary.textContent = `Scaling: ${run().scaling} · ${SCHEDULES[schedule()]}`;
    ownText.textContent = describeOwn(run());
    own.hidden = !ownText.textContent;
    method.sync();
    for (const option of method.element.options) option.disabled = !isOffered(option.value, state);
    more.querySelector("[data-field=schedule] select").disabled = run().learning_rate in SEARCHES;
    syncSliders();
    syncMore();
    syncSettings();
  }
  return { element, sync };
}

/** An applied fix can give a run a length and a start of its own. */
function describeOwn({ max_steps, stop, initial_parameters }) {
  const limit = max_steps ? `, for at most ${counted(max_steps, "step")}` : "";
  return [
    (max_steps === null || stop) && `Runs until it converges${limit}.`,
    initial_parameters === null && "Starts from the default.",
  ]
    .filter(Boolean)
    .join(" ");
}
