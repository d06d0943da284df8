// The buttons that settle a problem or a warning: the service's own fixes, and the page's where
// only it has the means.

import { inWords, laidOver } from "./fixes.js";
import { capitalized } from "./format.js";
import { batchSetting, METHODS, withoutForeignSettings } from "./methods.js";
import { chooseFile, hasFile, readAgain } from "./panels/upload.js";
import { sum } from "./scene.js";
import { BLANK, replaceRun, reshape, state, update } from "./state.js";
import { inPageWords } from "./wording.js";

/**
 * What applies a problem's fix and tries again. Null if that needs a setting that the page does not
 * have.
 */
export function follower({ upload: options, ...body }) {
  if (
    !Object.keys(body).every((name) => ["dataset", "model", "validation_fraction"].includes(name))
  )
    return null;
  return () => {
    const { dataset, model, validation_fraction = 0 } = laidOver(state, body);
    if (Object.keys(body).length) {
      reshape({ dataset, model: { ...BLANK.model, ...model }, validation_fraction });
    }
    if (options) readAgain(options);
  };
}

function suitedToL1(run) {
  const scaling = run.scaling === "whiten" ? "standardize" : run.scaling;
  if (!METHODS[run.method].l1) {
    return { slot: run.slot, method: "newton", learning_rate: "auto", scaling };
  }
  if (run.learning_rate === "exact") return { ...run, learning_rate: "backtracking", scaling };
  return scaling === run.scaling ? run : { ...run, learning_rate: "auto", scaling };
}

/** Points that were made for another loss, as this one takes them. */
const TARGETS = {
  logistic: ["Split y into two classes at its mean", (y, mean) => Number(y > mean)],
  poisson: ["Round y to counts", (y) => Math.max(0, Math.round(y))],
};

/**
 * The problem with the page's own remedy for it, if there is one: `act` takes the place of a
 * choice's `fix`.
 */
export function withRemedies(problem) {
  const offer = (reason, meaning, act) =>
    Object.assign(problem, { reason, choices: [{ meaning, act }] });
  const { dataset, model, runs } = state;
  if (problem.code === "not_found" && dataset.id) {
    const reason = "This table has been deleted from the service, or belongs to another API key.";
    return offer(reason, "Choose its file", chooseFile);
  }
  if (
    problem.code === "conflicting_fields" &&
    model.l1 &&
    runs.some((run) => suitedToL1(run) !== run)
  ) {
    const reason = "Some methods, whitening and an exact line search cannot take an l1 penalty.";
    return offer(reason, "Change the optimizers to ones that can", () =>
      update({ runs: state.runs.map(suitedToL1) }),
    );
  }
  if (problem.errors[0]?.pointer.startsWith("/dataset/y") && model.loss in TARGETS) {
    const [meaning, convert] = TARGETS[model.loss];
    const mean = sum(dataset.y) / dataset.y.length;
    const y = dataset.y.map((value) => convert(value, mean));
    const act = () =>
      reshape({
        preset: null,
        dataset: { ...dataset, y },
        model: { ...model, positive_class: null },
      });
    if (String(y) !== String(dataset.y)) {
      return offer(`These points do not suit the ${model.loss} loss.`, meaning, act);
    }
  }
  const needsFile = problem.choices?.some(({ fix }) => fix.upload) && !hasFile();
  if (needsFile) problem.reason += " Your answer will ask for the file, to read it again.";
  return problem;
}

/** A fix is laid over the reply's `optimizer`, where every automatic choice has been filled in. */
function applyFix({ slot, optimizer }, fix, rows) {
  const { method, learning_rate, scaling, momentum, batch_size, schedule } = optimizer;
  const fixed = { method, learning_rate, scaling, momentum, batch_size, schedule, ...fix };
  fixed.batch_size = batchSetting(fixed.method, fixed.batch_size, rows);
  replaceRun(slot, (run) => withoutForeignSettings({ ...run, ...fixed }));
}

/**
 * A warning's `text` in the page's words, and the `act` that applies its fix, if any. `run` is the
 * one it is about.
 */
export function advice({ message, reason, fix, model_fix }, run, rows) {
  const cause = capitalized(inPageWords(reason ?? message));
  if (model_fix) {
    return {
      text: `${cause} ${inWords(model_fix)}.`,
      act: () => update({ model: laidOver(state.model, model_fix) }),
    };
  }
  const isChange = ([name, value]) =>
    JSON.stringify(value) !== JSON.stringify(run.optimizer[name] ?? null);
  const words = run && fix && inWords(Object.fromEntries(Object.entries(fix).filter(isChange)));
  return words
    ? { text: `${cause} ${words}.`, act: () => applyFix(run, fix, rows) }
    : { text: cause };
}
