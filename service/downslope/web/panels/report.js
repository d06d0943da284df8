// How each run ended beside the closed form, in words and in a table, with the service's warnings and their fixes.

import { byId, html, swatch } from "../dom.js";
import { inWords } from "../fixes.js";
import { count, counted, number } from "../format.js";
import { batchSetting, withoutForeignSettings } from "../methods.js";
import { largest } from "../scene.js";
import { replaceRun } from "../state.js";

const MAX_ROWS = 100;

/** A fix is laid over the reply's `optimizer`, where every automatic choice has been filled in. */
function applyFix({ slot, optimizer }, fix, rows) {
  const { method, learning_rate, scaling, momentum, batch_size, schedule } = optimizer;
  const fixed = { method, learning_rate, scaling, momentum, batch_size, schedule, ...fix };
  fixed.batch_size = batchSetting(method, fixed.batch_size, rows);
  replaceRun(slot, (run) => withoutForeignSettings({ ...run, ...fixed }));
}

/** `run` is the one that a warning is about, if any. */
function warning({ message, reason, fix }, run, rows) {
  const isChange = ([name, value]) => JSON.stringify(value) !== JSON.stringify(run.optimizer[name] ?? null);
  const advice = run && fix && inWords(Object.fromEntries(Object.entries(fix).filter(isChange)));
  if (!advice) return html("p", { class: "warning" }, html("span", {}, message));
  const button = html("button", { onclick: () => applyFix(run, fix, rows) }, "Apply fix");
  return html("p", { class: "warning" }, html("span", {}, `${reason} ${advice}.`), button);
}

function describeClosedForm({ closed_form: exact }) {
  const explains = exact.r_squared == null ? "" : `, with R² = ${number(exact.r_squared, 4)}`;
  return ` reaches the least possible cost, ${number(exact.cost)}${explains}.`;
}

function describeColumns({ baseline_levels: baselines = {}, columns_left_out: leftOut }) {
  const sentences = [
    ...Object.entries(baselines).map(([name, level]) => `The levels of “${name}” are measured from “${level}”.`),
    ...leftOut.map(({ name, reason }) => `Left out “${name}”: ${reason}.`),
  ];
  return sentences.length > 0 && html("p", { class: "hint" }, sentences.join(" "));
}

function describeRun(run, placing, exact) {
  const after = `after ${counted(run.steps, "step")}`;
  if (run.unstable) return ` diverges: ${after} its cost is ${number(run.cost, 3)}.`;
  if (run.converged) {
    const needed = placing.steps_to_converge;
    return ` matches the closed form${needed == null ? "" : ` after ${counted(needed, "step")}`}.`;
  }
  const { cost_gap, parameter_error_in_standard_errors: errors } = run.comparison;
  const share = cost_gap / exact.cost;
  const excess = share < 10 ? `${number(100 * share, 2)}%` : number(cost_gap, 3);
  const sentence = ` is ${excess} above the least cost ${after}.`;
  if (errors.includes(null)) return sentence;
  const worst = largest(errors.map(Math.abs));
  const meaning = worst < 0.1 ? ", which the noise in the data dwarfs" : "";
  return `${sentence} Its parameters are off by at most ${number(worst, 2)} standard errors${meaning}.`;
}

function verdicts({ result, runs }) {
  const verdict = (colour, name, text, warnings) =>
    html("li", {}, swatch(colour), html("strong", {}, name), text, warnings);
  const aboutData = [describeColumns(result.data), ...result.warnings.map((notice) => warning(notice))];
  return [
    verdict("black", "The closed form", describeClosedForm(result), aboutData),
    ...runs.map((run, index) => {
      const text = describeRun(run, result.ranking.find((placing) => placing.run === index), result.closed_form);
      const warnings = run.warnings.map((notice) => warning(notice, run, result.data.rows_used));
      return verdict(run.colour, run.name, text, warnings);
    }),
  ];
}

function table({ result, runs }) {
  const { closed_form: exact, parameter_names: names } = result;
  const row = (name, cells) =>
    html("tr", {}, html("th", { scope: "row", title: name }, name), cells.map((cell) => html("td", {}, cell)));
  const numbers = (name, best, error, read) =>
    row(name, [number(best, 6), error, ...runs.map((run) => number(read(run), 6))]);
  const heading = (text, colour) => html("th", { scope: "col", style: colour && `--colour: ${colour}` }, text);
  const headings = [heading("Closed form", "black"), heading("Standard error")];
  headings.push(...runs.map((run) => heading(run.name.split(",", 2).join(), run.colour)));

  const parameters = names.slice(0, MAX_ROWS).map((name, j) => {
    return numbers(name, exact.parameters[j], number(exact.standard_errors[j], 3), (run) => run.parameters[j]);
  });
  const others = names.length > MAX_ROWS && row(`${count(names.length - MAX_ROWS)} more in the download`, []);
  const heldOut =
    exact.validation_cost != null &&
    numbers("Held-out cost", exact.validation_cost, "", (run) => run.history.validation_cost.at(-1));
  const measures = [
    numbers("Cost", exact.cost, "", (run) => run.cost),
    heldOut,
    numbers("R²", exact.r_squared, "", (run) => run.metrics.r_squared),
    row("Steps", ["", "", ...runs.map((run) => count(run.steps))]),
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
  if (hadFocus) byId("report").focus({ preventScroll: true });
}
