// Widening a line that another would hide, so that it shows on both sides of the one in front.

import { largest, sum } from "../scene.js";
import { clipped } from "./area.js";

const HALO_PIXELS = 2.5;
/** A line is hidden when this share of its length lies within so many pixels of another. */
const HIDDEN_SHARE = 0.8;
const NEAR_PIXELS = 2;
const SAMPLES = 30;

const lengthOf = ([from, to]) => Math.hypot(to[0] - from[0], to[1] - from[1]);

/** Returns the parts of a line that are in view, in pixels from the middle of the chart. */
function visibleSegments(points, ranges, size) {
  const toPixel = (point) =>
    ranges.map(([low, high], at) => ((point[at] - low) / (high - low) - 0.5) * size[at]);
  const pixels = points.map(toPixel);
  const reach = size.map((length) => length / 2);
  return pixels
    .slice(1)
    .map((pixel, index) => clipped(pixels[index], pixel, reach))
    .filter(Boolean);
}

/** Returns points that are evenly spaced along some segments. */
function samplesAlong(segments) {
  const spacing = sum(segments.map(lengthOf)) / SAMPLES;
  const samples = [];
  let ahead = spacing / 2;
  for (const [from, to] of segments) {
    const length = lengthOf([from, to]);
    for (; ahead < length; ahead += spacing) {
      samples.push(from.map((value, at) => value + ((to[at] - value) * ahead) / length));
    }
    ahead -= length;
  }
  return samples;
}

function isNear(point, [from, to]) {
  const dx = to[0] - from[0];
  const dy = to[1] - from[1];
  const x = point[0] - from[0];
  const y = point[1] - from[1];
  const share = Math.max(0, Math.min(1, (x * dx + y * dy) / (dx * dx + dy * dy) || 0));
  return (x - share * dx) ** 2 + (y - share * dy) ** 2 <= NEAR_PIXELS ** 2;
}

/**
 * Returns the pixels to add to the width of each line. The lines are lists of points, from the back
 * of the chart to its front, and the chart shows `ranges` on axes of `size` pixels.
 */
export function halos(lines, ranges, size) {
  const segments = lines.map((points) => visibleSegments(points, ranges, size));
  const widths = lines.map(() => 0);
  for (let back = lines.length - 2; back >= 0; back--) {
    const samples = samplesAlong(segments[back]);
    const needed = segments.map((front, at) => {
      if (at <= back) return 0;
      const covered = samples.filter((point) => front.some((segment) => isNear(point, segment)));
      return covered.length >= HIDDEN_SHARE * SAMPLES ? widths[at] + HALO_PIXELS : 0;
    });
    widths[back] = largest(needed);
  }
  return widths;
}
