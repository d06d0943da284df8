// The cost over two parameters, as contours or as a surface: what the two share.

import { wholeOptimum } from "../scene.js";
import { inPageWords } from "../wording.js";
import { Bowl } from "./bowl.js";
import { contourChart } from "./contour.js";
import { extentOf, frame, suits } from "./frame.js";
import { gridSource } from "./grid.js";
import { halos } from "./overlap.js";
import { plain } from "./plot.js";
import { surfaceChart } from "./surface.js";

const ZOOMS = { least: -4, most: 20 };

export function landscapeChart(containers, redraw) {
  const charts = {
    contour: contourChart(containers.contour),
    surface: surfaceChart(containers.surface),
  };
  const gridFor = gridSource(containers.contour.closest("figure"), redraw);
  let active = null;
  let framed = null;
  let zoom = 0;

  function reframe({ landscape, runs, pair }) {
    const points = runs.flatMap((run) => run.framed.map((values) => pair.map((j) => values[j])));
    const centre = landscape.optimum ?? points.at(-1);
    const extent = extentOf([centre, ...points]);
    if (framed?.landscape === landscape && suits(framed.shown, extent)) return;
    if (String(framed?.landscape.parameters) !== String(landscape.parameters)) zoom = 0;
    framed = { landscape, centre, ...frame(extent, centre, landscape) };
  }

  function draw(scene, view) {
    for (const [name, container] of Object.entries(containers)) {
      container.hidden = name !== view.landscape;
    }
    active = null;
    const chart = charts[view.landscape];
    if (!scene.landscape) {
      return chart.plot.explain("These data are too large for the landscape to be drawn.");
    }
    if (scene.pair.length < 2) {
      return chart.plot.explain("A landscape needs two parameters. Fit an intercept.");
    }
    reframe(scene);
    const { parameter_names: names, closed_form: exact } = scene.result;
    const { equal } = framed;
    const slice = wholeOptimum(exact) ? "A slice through the optimum" : "A slice";
    chart.plot.hint.textContent = [
      names.length > 2 && `${slice}, with the paths projected onto it.`,
      !equal && "The axes have unequal scales, which distorts it.",
      chart.caption(exact),
    ]
      .filter(Boolean)
      .join(" ");
    framed.shown = framed.fill(chart.room()); // The hint takes some of the room.
    const ranges = framed.centre.map((centre, at) =>
      framed.shown[at].map((end) => centre + (end - centre) / 2 ** zoom),
    );
    const bowl = scene.landscape.quadratic && new Bowl(scene.landscape);
    const { grid, problem } = bowl ? {} : gridFor(scene, ranges);
    if (problem) {
      return chart.plot.explain(`No landscape: ${inPageWords(problem.reason ?? problem.message)}`);
    }
    if (!bowl && !grid) return chart.plot.explain("…");
    active = chart;
    const paths = scene.layers.map((run) =>
      run.history.parameters
        .slice(0, run.drawnStates)
        .map((values) => scene.pair.map((j) => values[j])),
    );
    chart.draw({
      scene,
      /**
       * Either has the `least` cost, the `gap` above it at a point, and the `highestGap` in view.
       */
      terrain: bowl || grid,
      optimum: wholeOptimum(exact) && framed.centre,
      inputs: [framed, String(ranges), grid],
      ranges,
      equal,
      titles: scene.pair.map((j) => plain(names[j])),
      paths,
      halos: halos(paths, ranges, chart.room()),
    });
  }

  return {
    draw,
    showStep: (step) => active?.showStep(step),
    zoomBy: (doublings) => (zoom = Math.max(ZOOMS.least, Math.min(ZOOMS.most, zoom + doublings))),
    resetView: () => (framed = null),
  };
}
