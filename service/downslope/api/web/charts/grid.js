// The cost over two parameters where it is not quadratic: the service's grid of it, asked for anew
// for each view.

import { call, patiently, Problem, WHILE_BUSY } from "../client/http.js";
import { latestOnly } from "../client/latest.js";
import { landscapeRequest } from "../client/requests.js";
import { largest, smallest } from "../scene.js";

const [FEWEST_POINTS, MOST_POINTS] = [15, 81];
/** Each point of the grid costs a pass over the rows. */
const ROW_VISITS = 2e7;

export class Grid {
  constructor({ axes, cost, parameters, optimal_cost }) {
    Object.assign(this, { axes, cost, parameters });
    this.least = Math.min(optimal_cost, smallest(cost.flat()));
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
