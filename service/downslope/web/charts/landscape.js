// The cost over two parameters, as contours or as a surface: what the two share, and which part of it is in view.

import { largest, smallest } from "../scene.js";
import { Bowl } from "./bowl.js";
import { contourChart } from "./contour.js";
import { plain } from "./plot.js";
import { surfaceChart } from "./surface.js";

const ZOOMS = { least: -4, most: 20 };

/** The last view is kept while it still suits, so that the picture holds still under a slider or a click. */
function suits(view, needed) {
  const holds = view.every(([low, high], at) => low <= needed[at][0] && needed[at][1] <= high);
  return holds && view.some(([low, high], at) => high - low < 12 * (needed[at][1] - needed[at][0]));
}

export function landscapeChart(containers) {
  const charts = { contour: contourChart(containers.contour), surface: surfaceChart(containers.surface) };
  let active = null;
  let framed = null;
  let zoom = 0;

  function reframe(scene) {
    const bowl = new Bowl(scene.landscape);
    const points = scene.runs.flatMap((run) => run.framed.map((values) => scene.pair.map((j) => values[j])));
    const extent = bowl.optimum.map((centre, at) => {
      const values = [centre, ...points.map((point) => point[at])];
      return [smallest(values), largest(values)];
    });
    if (framed?.landscape === scene.landscape && suits(framed.ranges, extent)) return;
    if (String(framed?.landscape.parameters) !== String(scene.landscape.parameters)) zoom = 0;
    framed = { landscape: scene.landscape, bowl, ranges: bowl.frame(points) };
  }

  function draw(scene, view) {
    for (const [name, container] of Object.entries(containers)) container.hidden = name !== view.landscape;
    active = null;
    const chart = charts[view.landscape];
    if (!scene.landscape) return chart.plot.explain("These data are too large for the landscape to be drawn.");
    if (scene.pair.length < 2) return chart.plot.explain("A landscape needs two parameters. Fit an intercept.");
    reframe(scene);
    const { bowl } = framed;
    const names = scene.result.parameter_names;
    active = chart;
    chart.draw({
      scene,
      bowl,
      inputs: [framed, zoom],
      ranges: bowl.optimum.map((centre, at) => framed.ranges[at].map((end) => centre + (end - centre) / 2 ** zoom)),
      titles: scene.pair.map((j) => plain(names[j])),
      paths: scene.layers.map((run) =>
        run.history.parameters.slice(0, run.drawnStates).map((values) => scene.pair.map((j) => values[j])),
      ),
      note: names.length > 2 ? "A slice through the optimum, with the paths projected onto it. " : "",
    });
  }

  return {
    draw,
    showStep: (step) => active?.showStep(step),
    zoomBy: (doublings) => (zoom = Math.max(ZOOMS.least, Math.min(ZOOMS.most, zoom + doublings))),
    resetView: () => (framed = null),
  };
}
