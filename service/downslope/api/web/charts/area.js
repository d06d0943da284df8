// One pair of axes, as Plotly has laid them out: where data fall on it, and SVG marks to put there.

import { svg } from "../dom.js";

/** Browsers misdraw lines to points much further off the chart than this, in pixels. */
const FAR = 1e5;

const near = (pixel) => pixel.map((value) => Math.max(-FAR, Math.min(FAR, value || 0)));

/**
 * Returns the ends of the part of a segment that is within `reach` of zero on each axis, or null.
 * Moving the ends alone would turn the segment.
 */
export function clipped(from, to, reach = [FAR, FAR]) {
  const isWithin = ([x, y]) => Math.abs(x) <= reach[0] && Math.abs(y) <= reach[1];
  if (isWithin(from) && isWithin(to)) return [from, to];
  let [enters, leaves] = [0, 1];
  for (const at of [0, 1]) {
    const crossings = [-reach[at], reach[at]].map(
      (edge) => (edge - from[at]) / (to[at] - from[at]),
    );
    enters = Math.max(enters, Math.min(...crossings));
    leaves = Math.min(leaves, Math.max(...crossings));
  }
  const along = (share) => near(from.map((value, at) => value + share * (to[at] - value)));
  return enters <= leaves ? [along(enters), along(leaves)] : null;
}

export class Area {
  constructor(xAxis, yAxis) {
    Object.assign(this, { xAxis, yAxis });
    Object.assign(this, {
      left: xAxis._offset,
      top: yAxis._offset,
      width: xAxis._length,
      height: yAxis._length,
    });
  }

  #exactPixel([x, y]) {
    return [this.xAxis.c2p(x, true), this.yAxis.c2p(y, true)];
  }

  pixel(point) {
    return near(this.#exactPixel(point));
  }

  /**
   * The data at a position in the chart's container, or null outside the axes unless `clamp` is
   * set.
   */
  dataAt([left, top], clamp = false) {
    const offsets = [left - this.left, top - this.top];
    const [x, y] = [this.width, this.height].map((length, at) =>
      Math.max(0, Math.min(length, offsets[at])),
    );
    return clamp || (x === offsets[0] && y === offsets[1])
      ? [this.xAxis.p2c(x), this.yAxis.p2c(y)]
      : null;
  }

  line(points, colour, width, more = {}) {
    const pixels = points.map((point) => this.#exactPixel(point));
    const segments = pixels.slice(1).map((pixel, index) => clipped(pixels[index], pixel));
    const isJoined = (index) =>
      segments[index - 1] && pixels[index].every((value) => Math.abs(value) <= FAR);
    const d = segments
      .map((ends, index) => ends && `${isJoined(index) ? "" : `M${ends[0]}`}L${ends[1]}`)
      .join("");
    return svg("path", { d, fill: "none", stroke: colour, "stroke-width": width, ...more });
  }

  dots(points, colour, size, more = {}) {
    const d = points.map((point) => `M${this.pixel(point)}h0`).join("");
    return svg("path", { d, stroke: colour, "stroke-width": size, ...more });
  }

  /** Where a run is now. */
  marker(point, colour, halo) {
    const [cx, cy] = this.pixel(point);
    return svg("circle", {
      cx,
      cy,
      r: 5.5 + halo,
      fill: colour,
      stroke: "white",
      "stroke-width": 1.5,
    });
  }

  /** Marks, clipped to the axes. */
  holding(...marks) {
    return svg(
      "svg",
      { x: this.left, y: this.top, width: this.width, height: this.height },
      marks.flat(2),
    );
  }
}
