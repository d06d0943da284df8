// Which part of the landscape is in view.

import { largest, smallest } from "../scene.js";
import { Bowl } from "./bowl.js";

/** Axes are drawn to the same scale, unless the paths would then be this many times longer than they are wide. */
const MOST_LOPSIDED = 10;

const spanOf = ([low, high]) => high - low;
const widened = ([low, high], span) =>
  [low, high].map((end, at) => end + (at - 0.5) * Math.max(0, span - (high - low)));

/** The two ranges that just hold some points. */
export const extentOf = (points) =>
  [0, 1].map((at) => [smallest, largest].map((end) => end(points.map((point) => point[at]))));

/** Ranges that hold an extent, with room around a centre, and neither axis starved. */
export function frame(extent, centre, landscape) {
  const ranges = extent.map(([low, high], at) => {
    const span = high - low;
    return [Math.min(low - 0.1 * span, centre[at] - 0.4 * span), Math.max(high + 0.1 * span, centre[at] + 0.4 * span)];
  });
  const { steepness, units } = new Bowl(landscape); // Rough for any other cost than a quadratic, which does here.
  const rise = largest(ranges.map((range, at) => spanOf(range) * steepness[at]));
  return ranges.map((range, at) => {
    const balanced = (0.4 * rise) / steepness[at];
    return widened(range, Number.isFinite(balanced) && balanced > 1e-9 * units[at] ? balanced : 2 * units[at]);
  });
}

export const fitsOneScale = (ranges) => largest(ranges.map(spanOf)) <= MOST_LOPSIDED * smallest(ranges.map(spanOf));

/** The ranges widened to the same scale, on axes of this size. */
export function toScale(ranges, size) {
  const perPixel = largest(ranges.map((range, at) => spanOf(range) / size[at]));
  return ranges.map((range, at) => widened(range, perPixel * size[at]));
}

/** The last view is kept while it still suits, so that the picture holds still under a slider or a click. */
export function suits(view, needed) {
  const holds = view.every(([low, high], at) => low <= needed[at][0] && needed[at][1] <= high);
  return holds && view.some((range, at) => spanOf(range) < 12 * spanOf(needed[at]));
}
