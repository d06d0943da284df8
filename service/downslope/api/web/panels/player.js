// Playing and scrubbing through the steps.

import { byId } from "../dom.js";
import { count } from "../format.js";
import { loadLegend, showCosts } from "./legend.js";

const SLOWEST_STATE_MS = 400;
const WHOLE_RUN_MS = 9000;

/** `show(step)` draws the charts at a step. */
export function createPlayer(show) {
  const [button, scrubber] = [byId("play"), byId("scrubber")];
  let scene = null;
  /** Infinity at the end, so that the end stays on show when the runs change length. */
  let step = Infinity;
  let animation = null;

  const last = () => scene.timeline.length - 1;
  const position = () => scene.timeline.findLastIndex((kept) => kept <= step);

  function draw() {
    const shown = scene.timeline[position()];
    Object.assign(scrubber, { max: last(), value: position() });
    byId("position").textContent = `step ${count(shown)} of ${count(scene.timeline.at(-1))}`;
    scrubber.setAttribute("aria-valuetext", byId("position").textContent);
    showCosts(scene, shown);
    show(shown);
  }

  function moveTo(index) {
    step = index >= last() ? Infinity : scene.timeline[index];
    draw();
  }

  function pause() {
    cancelAnimationFrame(animation);
    animation = null;
    button.textContent = "Play";
  }

  /** The index grows as the square of time, since the first few steps are the longest. */
  function play() {
    if (position() === last()) moveTo(0);
    let share = Math.sqrt(position() / last()) || 0;
    let before = performance.now();
    function advance() {
      const now = performance.now();
      share += (now - before) / Math.min(WHOLE_RUN_MS, SLOWEST_STATE_MS * last() || 1);
      before = now;
      const index = Math.floor(share ** 2 * last());
      if (index > position()) moveTo(index);
      if (share >= 1) pause();
      else animation = requestAnimationFrame(advance);
    }
    button.textContent = "Pause";
    animation = requestAnimationFrame(advance);
  }

  button.addEventListener("click", () => scene && (animation === null ? play() : pause()));
  scrubber.addEventListener("input", () => {
    pause();
    if (scene) moveTo(scrubber.valueAsNumber);
  });

  return {
    load(next) {
      scene = next;
      loadLegend(scene);
      draw();
    },
    toEnd() {
      pause();
      step = Infinity;
      if (scene) draw();
    },
  };
}
