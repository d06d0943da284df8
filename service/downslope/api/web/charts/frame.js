// Which part of the landscape is in view.

import { largest, smallest } from "../scene.js";
import { Bowl } from "./bowl.js";

/**
 * Axes are drawn to the same scale, unless the paths and the contours would then both be this many
 * times longer than they are wide, in the same direction.
 */
const MOST_LOPSIDED = 10;
/** On unequal scales, a contour still looks this many times longer along its long axis. */
const LEAST_ELONGATION = 2;

const spanOf = ([low, high]) => high - low;
const widened = ([low, high], span) =>
  [low, high].map((end, at) => end + (at - 0.5) * Math.max(0, span - (high - low)));

/** The two ranges that just hold some points. */
export const extentOf = (points) =>
  [0, 1].map((at) => [smallest, largest].map((end) => end(points.map((point) => point[at]))));

/**
 * Frames an extent, with room around a centre. Returns whether the scales can be `equal`, and
 * `fill(size)`, which gives the two ranges for axes of that many pixels.
 */
export function frame(extent, centre, landscape) {
  const { steepness, units } = new Bowl(landscape); // Rough unless the cost is quadratic.
  let ranges = extent.map(([low, high], at) => {
    const span = high - low;
    return [
      Math.min(low - 0.1 * span, centre[at] - 0.4 * span),
      Math.max(high + 0.1 * span, centre[at] + 0.4 * span),
    ];
  });
  const isStill = ranges.every((range, at) => spanOf(range) <= 1e-9 * units[at]);
  if (isStill) ranges = ranges.map((range, at) => widened(range, 2 * units[at]));

  const spans = ranges.map(spanOf);
  const thin = spans.indexOf(smallest(spans));
  const long = 1 - thin;
  const elongation = steepness[thin] / steepness[long];
  const equal = !(Math.min(spans[long] / spans[thin], elongation) > MOST_LOPSIDED);

  function fill(size) {
    if (equal) {
      const perPixel = largest(spans.map((span, at) => span / size[at]));
      return ranges.map((range, at) => widened(range, perPixel * size[at]));
    }
    const perPixel = ((spans[long] / size[long]) * LEAST_ELONGATION) / elongation;
    return ranges.with(thin, widened(ranges[thin], perPixel * size[thin] || 2 * units[thin]));
  }
  return { equal, fill };
}

/**
 * The last view is kept while it still suits, so that the picture holds still under a slider or a
 * click.
 */
export function suits(view, needed) {
  const holds = view.every(([low, high], at) => low <= needed[at][0] && needed[at][1] <= high);
  return holds && view.some((range, at) => spanOf(range) < 12 * spanOf(needed[at]));
}
