// A quadratic cost over two parameters. The service's 3×3 grid about the optimum gives it exactly,
// and its contours are ellipses. Drawing those keeps a ravine sharp however thin it is, where a
// grid would break it into beads.

import { largest } from "../scene.js";
import { evenly } from "./plot.js";

export class Bowl {
  constructor({ axes, cost, optimum, optimal_cost }) {
    this.optimum = optimum;
    this.least = optimal_cost;
    /** Lengths are measured in the grid's spacing, in which the gap is a·u² + 2b·uv + c·v². */
    this.units = axes.map((values) => (values[2] - values[0]) / 2);
    this.a = Math.max(0, (cost[1][0] + cost[1][2]) / 2 - cost[1][1]);
    this.c = Math.max(0, (cost[0][1] + cost[2][1]) / 2 - cost[1][1]);
    this.b = (cost[0][0] + cost[2][2] - cost[0][2] - cost[2][0]) / 8;
  }

  gap(point) {
    const [u, v] = point.map((value, at) => (value - this.optimum[at]) / this.units[at]);
    return Math.max(0, this.a * u * u + 2 * this.b * u * v + this.c * v * v);
  }

  /** How fast the cost rises along each parameter. */
  get steepness() {
    return [this.a, this.c].map((curvature, at) => Math.sqrt(curvature) / this.units[at]);
  }

  /**
   * The principal axes in a view scaled to a unit square: the curvature along each, and the way
   * back.
   */
  #principal(ranges) {
    const spans = ranges.map(([low, high]) => high - low);
    const [p, q] = spans.map((span, at) => span / this.units[at]);
    const [a, b, c] = [this.a * p * p, this.b * p * q, this.c * q * q];
    const [mean, spread] = [(a + c) / 2, Math.hypot((a - c) / 2, b)];
    const [cos, sin] = [Math.cos, Math.sin].map((turn) => turn(Math.atan2(2 * b, a - c) / 2));
    const pointAt = (across, along) => [
      this.optimum[0] + spans[0] * (across * cos - along * sin),
      this.optimum[1] + spans[1] * (across * sin + along * cos),
    ];
    return { steep: mean + spread, gentle: Math.max(0, mean - spread), pointAt };
  }

  /** The contour at a gap, as a polygon that is cut off well outside the view. */
  contour(gap, ranges) {
    const { steep, gentle, pointAt } = this.#principal(ranges);
    const reach = Math.min(Math.sqrt(gap / gentle), 2);
    return evenly([0, 2 * Math.PI], 97).map((angle) => {
      const along = reach * Math.cos(angle);
      const across = Math.sqrt(Math.max(0, gap - gentle * along * along) / steep);
      return pointAt(Math.sin(angle) < 0 ? -across : across, along);
    });
  }

  /** The line of optima, if the cost is flat along one. */
  valley(ranges) {
    const { steep, gentle, pointAt } = this.#principal(ranges);
    return gentle < 1e-10 * steep ? [pointAt(0, -2), pointAt(0, 2)] : null;
  }

  highestGap([xs, ys]) {
    return largest(xs.flatMap((x) => ys.map((y) => this.gap([x, y]))));
  }
}
