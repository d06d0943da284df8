// How each run ended beside the optimum, in words and in a table, with the service's warnings and
// their fixes.

import { byId, html, swatch } from "../dom.js";
import { capitalized, count, counted, number } from "../format.js";
import { advice } from "../remedies.js";
import { largest, wholeOptimum } from "../scene.js";
import { inPageWords } from "../wording.js";
import { buttons, clearErrors, showAt } from "./errors.js";

const MAX_ROWS = 100;
const CONVERGED_GAP = 1e-6;

function warning(notice, run, rows) {
  const { text, act } = advice(notice, run, rows);
  return html(
    "p",
    { class: "warning" },
    html("span", {}, text),
    act && html("button", { onclick: act }, "Apply fix"),
  );
}

/**
 * A divergence and a missing optimum spoil the pictures, so they are also told beside their cause.
 */
function raiseAlarms({ result, runs }) {
  function raise(warnings, code, pointer, run) {
    const notice = warnings.find((it) => it.code === code);
    if (!notice) return;
    const { text, act } = advice(notice, run, result.data.rows_used);
    const about = run && html("strong", {}, swatch(run.colour), `${run.name}: `);
    showAt("warning", pointer, about, text, act && buttons({ meaning: "Apply fix", act }));
  }
  clearErrors("warning");
  raise(result.warnings, "separable", "/model");
  runs.forEach((run, at) =>
    raise(run.warnings, "unstable_learning_rate", `/optimizers/${at}`, run),
  );
}

function describeOptimum({ closed_form: exact, model }) {
  const limit = `The cost only approaches ${number(exact.cost)}.`;
  if (!exact.parameters) return ` does not exist. ${limit}`;
  if (!wholeOptimum(exact)) return ` exists for only some of the parameters. ${limit}`;
  const fit = `${model.loss === "squared" ? "" : "pseudo-"}R²`;
  const explains = exact.r_squared == null ? "" : `, with ${fit} = ${number(exact.r_squared, 4)}`;
  return ` reaches the least possible cost, ${number(exact.cost)}${explains}.`;
}

function describeColumns({
  target,
  classes,
  baseline_levels: baselines = {},
  columns_left_out: leftOut,
}) {
  const sentences = [
    ...(classes
      ? [`The fit is the probability that “${target}” is “${classes[1]}”, against “${classes[0]}”.`]
      : []),
    ...Object.entries(baselines).map(
      ([name, level]) => `The levels of “${name}” are measured from “${level}”.`,
    ),
    ...leftOut.map(({ name, reason }) => `Left out “${name}”: ${inPageWords(reason)}.`),
  ];
  return sentences.length > 0 && html("p", { class: "hint" }, sentences.join(" "));
}

/**
 * The step from which a run stays converged. The service gives the first that is, which may be a
 * passing dip.
 */
function settlingStep({ history, comparison }, first) {
  const tolerance = (CONVERGED_GAP * comparison.cost_gap) / comparison.relative_cost_gap;
  const lastAway = history.cost_gap.findLastIndex((gap) => gap > tolerance);
  return history.step[lastAway] >= first ? history.step[lastAway + 1] : first;
}

function describeRun(run, placing, { result: { closed_form: exact }, exactName }) {
  const after = `after ${counted(run.steps, "step")}`;
  if (run.unstable) return ` diverges: ${after} its cost is ${number(run.cost, 3)}.`;
  if (!wholeOptimum(exact)) {
    return ` has the cost ${number(run.cost, 3)} ${after}, and nowhere to arrive.`;
  }
  if (run.converged) {
    const step = settlingStep(run, placing.steps_to_converge ?? run.steps) ?? run.steps;
    const when =
      step < run.steps ? `from step ${count(step)} on` : `at its last step, ${count(step)}`;
    return ` matches ${exactName} ${when}.`;
  }
  const { cost_gap, parameter_error_in_standard_errors: errors } = run.comparison;
  const share = cost_gap / exact.cost;
  const excess = share < 10 ? `${number(100 * share, 2)}%` : number(cost_gap, 3);
  const sentence = ` is ${excess} above the least cost ${after}.`;
  if (errors.includes(null)) return sentence;
  const worst = largest(errors.map(Math.abs));
  const meaning = worst < 0.1 ? ", which the noise in the data dwarfs" : "";
  const distance = `${number(worst, 2)} standard errors${meaning}`;
  return `${sentence} Its parameters are off by at most ${distance}.`;
}

function verdicts(scene) {
  const { result, runs, exactName } = scene;
  const verdict = (colour, name, text, warnings) =>
    html("li", {}, swatch(colour), html("strong", {}, name), text, warnings);
  const aboutData = [
    describeColumns(result.data),
    ...result.warnings.map((notice) => warning(notice)),
  ];
  return [
    verdict("black", capitalized(exactName), describeOptimum(result), aboutData),
    ...runs.map((run, index) => {
      const text = describeRun(
        run,
        result.ranking.find((placing) => placing.run === index),
        scene,
      );
      const warnings = run.warnings.map((notice) => warning(notice, run, result.data.rows_used));
      return verdict(run.colour, run.name, text, warnings);
    }),
  ];
}

function table({ result, runs, exactName }) {
  const { closed_form: exact, parameter_names: names } = result;
  const row = (name, cells) =>
    html(
      "tr",
      {},
      html("th", { scope: "row", title: name }, name),
      cells.map((cell) => html("td", {}, cell)),
    );
  const numbers = (name, best, error, read) =>
    row(name, [number(best, 6), error, ...runs.map((run) => number(read(run), 6))]);
  const heading = (text, colour) =>
    html("th", { scope: "col", style: colour && `--colour: ${colour}` }, text);
  const headings = [
    heading(capitalized(exactName.replace("the ", "")), "black"),
    heading("Standard error"),
  ];
  headings.push(...runs.map((run) => heading(run.name, run.colour)));

  const parameters = names.slice(0, MAX_ROWS).map((name, j) => {
    return numbers(
      name,
      exact.parameters?.[j],
      number(exact.standard_errors[j], 3),
      (run) => run.parameters[j],
    );
  });
  const others =
    names.length > MAX_ROWS && row(`${count(names.length - MAX_ROWS)} more in the download`, []);
  const heldOut =
    runs[0].history.validation_cost &&
    numbers("Held-out cost", exact.validation_cost, "", (run) =>
      run.history.validation_cost.at(-1),
    );
  const measures = [
    numbers("Cost", exact.cost, "", (run) => run.cost),
    heldOut,
    numbers(
      result.model.loss === "squared" ? "R²" : "Pseudo-R²",
      exact.r_squared,
      "",
      (run) => run.metrics.r_squared,
    ),
    runs[0].metrics.accuracy != null &&
      numbers("Accuracy", null, "", (run) => run.metrics.accuracy),
    row("Steps", ["", "", ...runs.map((run) => count(run.steps))]),
    numbers("Passes over the data", null, "", (run) => run.passes),
  ];
  return [
    html("thead", {}, html("tr", {}, heading(""), headings)),
    html("tbody", {}, parameters, others),
    html("tbody", {}, measures),
  ];
}

export function showReport(scene) {
  const hadFocus = byId("verdicts").contains(document.activeElement);
  byId("verdicts").replaceChildren(...verdicts(scene));
  byId("values").replaceChildren(...table(scene));
  raiseAlarms(scene);
  if (hadFocus) byId("report").focus({ preventScroll: true });
}
