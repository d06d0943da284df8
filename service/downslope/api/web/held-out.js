// Adding and removing points without changing which of the others are held out.
//
// The service holds out rows by their places, and which places depends on how many rows there are.
// So the page asks which they are, by fitting rows that are their own numbers, and puts the points
// that were held out there.

import { call } from "./client/http.js";

async function placesHeldOut(rows, validation_fraction) {
  if (!validation_fraction) return [];
  const numbers = [...Array(rows).keys()];
  const json = {
    dataset: { x: numbers, y: numbers },
    validation_fraction,
    resolution: 2,
    sample: rows,
  };
  return (await call("POST", "landscape", { json })).sample.held_out.y;
}

/**
 * `edit` makes the new list of `{x, y}` from the old. Gives that list in its new order, and the
 * share to hold out.
 */
export async function keepingHeldOut(points, fraction, edit) {
  const before = await placesHeldOut(points.length, fraction);
  const edited = edit(points.map((point, index) => ({ ...point, held: before.includes(index) })));
  const [held, used] = [true, false].map((side) =>
    edited.filter((point) => Boolean(point.held) === side),
  );
  if (!used.length) return { points: edited, fraction: 0 };
  if (Math.abs(fraction * edited.length - held.length) >= 0.5) {
    fraction = Number((held.length / edited.length).toFixed(3));
  }
  const places = await placesHeldOut(edited.length, fraction);
  return {
    points: edited.map((_, index) => (places.includes(index) ? held : used).shift()),
    fraction,
  };
}
