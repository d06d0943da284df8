// The cost over two parameters where it is not quadratic: the service's grid of it, asked for anew
// for each view.

import { call, patiently, Problem, WHILE_BUSY } from "../client/http.js";
import { latestOnly } from "../client/latest.js";
import { landscapeRequest } from "../client/requests.js";
import { largest } from "../scene.js";

const [FEWEST_POINTS, MOST_POINTS] = [15, 81];
/** Each point of the grid costs a pass over the rows. */
const ROW_VISITS = 2e7;
/**
 * A cost that grows exponentially would leave all its contours in one corner. Take the rise that
 * LOW_SHARE of the grid stays below. A cost past ASTRONOMICAL times that ends at CUT_OFF times it.
 */
const LOW_SHARE = 0.3;
const ASTRONOMICAL = 1000;
const CUT_OFF = 40;

export class Grid {
  constructor({ axes, cost, parameters, optimal_cost }) {
    Object.assign(this, { axes, parameters });
    const sorted = cost.flat().sort((a, b) => a - b);
    this.least = Math.min(optimal_cost, sorted[0]);
    const lowRise = sorted[Math.floor(LOW_SHARE * sorted.length)] - sorted[0];
    const isAstronomical = lowRise > 0 && sorted.at(-1) - sorted[0] > ASTRONOMICAL * lowRise;
    const ceiling = isAstronomical ? sorted[0] + CUT_OFF * lowRise : Infinity;
    this.cost = cost.map((row) => row.map((value) => Math.min(value, ceiling)));
  }

  /** Between the four grid points around it. */
  gap(point) {
    const [[i, u], [j, v]] = this.axes.map((values, at) => {
      const place = ((values.length - 1) * (point[at] - values[0])) / (values.at(-1) - values[0]);
      const cell = Math.max(0, Math.min(values.length - 2, Math.floor(place)));
      return [cell, place - cell];
    });
    const along = (row) => row[i] * (1 - u) + row[i + 1] * u;
    return along(this.cost[j]) * (1 - v) + along(this.cost[j + 1]) * v - this.least;
  }

  highestGap() {
    return largest(this.cost.flat()) - this.least;
  }
}

/**
 * Gives a function from a view to its latest `{grid}` or `{problem}`, which calls `redraw` when a
 * newer one is in.
 */
export function gridSource(figure, redraw) {
  let json;
  let latest = {};
  const load = latestOnly(async (signal, isNewest) => {
    try {
      const reply = await patiently(() => call("POST", "landscape", { json, signal }), {
        signal,
        ...WHILE_BUSY,
      });
      latest = { grid: new Grid(reply) };
    } catch (problem) {
      if (signal.aborted) return;
      if (!(problem instanceof Problem)) throw problem;
      latest = { problem };
    }
    if (isNewest()) figure.removeAttribute("aria-busy");
    redraw();
  });

  return (scene, ranges) => {
    const affordable = Math.round(Math.sqrt(ROW_VISITS / scene.result.data.rows_used));
    const resolution = Math.max(FEWEST_POINTS, Math.min(MOST_POINTS, affordable));
    const request = {
      ...landscapeRequest(scene.state),
      parameters: scene.pair,
      ranges,
      resolution,
      sample: 0,
    };
    if (JSON.stringify(request) !== JSON.stringify(json)) {
      // An older grid stays on show while a point is dragged, but not for other data or other axes.
      const kind = (it) =>
        JSON.stringify([it?.model.loss, it?.parameters, it?.dataset.id, it?.dataset.feature_names]);
      if (kind(request) !== kind(json)) latest = {};
      json = request;
      figure.setAttribute("aria-busy", "true");
      load();
    }
    return latest;
  };
}
