// The cost as a bowl in three dimensions, with each run's path on it and the path's shadow on the
// floor.

import { stateAt } from "../scene.js";
import { evenly, Plot } from "./plot.js";

const RESOLUTION = 41;
/**
 * The pieces that a step is cut into, so that it lies on the surface instead of cutting across the
 * bowl.
 */
const PIECES = 6;
/** About how large the square under the bowl is drawn. */
const FLOOR_PIXELS = [250, 250];
const SHADES = [
  [0, "#f4f7fa"],
  [0.2, "#c9d4e0"],
  [1, "#6f8499"],
];
const CAMERA = { eye: { x: 1.1, y: -1.45, z: 0.95 }, center: { x: 0, y: 0, z: -0.24 } };

const axis = (text, range) => ({
  title: { text, font: { size: 13 } },
  range,
  tickfont: { size: 11 },
  tickangle: 0,
  nticks: 6,
  zeroline: false,
  showspikes: false,
});

function hasWebGl() {
  const context = document.createElement("canvas").getContext("webgl");
  context?.getExtension("WEBGL_lose_context")?.loseContext();
  return Boolean(context);
}

function subdivided(path) {
  const between = (from, to) =>
    evenly([0, 1], PIECES + 1).map((t) => from.map((it, at) => it + t * (to[at] - it)));
  return path.flatMap((point, index) =>
    index ? between(path[index - 1], point).slice(1) : [point],
  );
}

export function surfaceChart(container) {
  const plot = new Plot(container);
  let view, surface, layout, floor, lift, available;

  function draw(next) {
    view = next;
    available ??= hasWebGl();
    if (!available) {
      return plot.explain("The surface needs WebGL, which this browser does not offer.");
    }
    const { terrain, ranges, titles } = view;
    const [x, y] = ranges.map((range) => evenly(range, RESOLUTION));
    const height = terrain.highestGap(ranges) || 1;
    floor = terrain.least - 0.3 * height;
    lift = 0.008 * height;
    surface = {
      type: "surface",
      x,
      y,
      z: y.map((v) => x.map((u) => terrain.least + terrain.gap([u, v]))),
      colorscale: SHADES,
      showscale: false,
      opacity: 0.8,
      lighting: { ambient: 0.85, diffuse: 0.3, specular: 0 },
      contours: {
        x: { highlight: false },
        y: { highlight: false },
        z: {
          show: true,
          color: "#7d8b9a",
          start: terrain.least,
          end: terrain.least + height,
          size: height / 14,
        },
      },
      hovertemplate:
        `${titles[0]} %{x:.4~g}<br>${titles[1]} %{y:.4~g}<br>` + "cost %{z:.4~g}<extra></extra>",
    };
    // The floor is lowered to show the shadows, and has no ticks, since no cost is that low.
    const tickvals = [terrain.least, terrain.least + height];
    layout = {
      margin: { l: 0, r: 0, t: 0, b: 0 },
      uirevision: "kept",
      scene: {
        xaxis: axis(titles[0], ranges[0]),
        yaxis: axis(titles[1], ranges[1]),
        zaxis: {
          ...axis("cost", [floor - lift, terrain.least + height]),
          tickvals,
          tickformat: ".4~g",
        },
        aspectratio: { x: 1.15, y: 1.15, z: 0.75 },
        camera: layout?.scene.camera ?? CAMERA,
        dragmode: "turntable",
      },
    };
  }

  /** Points outside the view leave a gap. */
  function trace(points, heightOf, style) {
    const inView = (point) =>
      point.every((value, at) => view.ranges[at][0] <= value && value <= view.ranges[at][1]);
    const column = (read) => points.map((point) => (inView(point) ? read(point) : null));
    const [x, y, z] = [([u]) => u, ([, v]) => v, heightOf].map(column);
    return { type: "scatter3d", x, y, z, hoverinfo: "skip", ...style };
  }

  function showStep(step) {
    if (!available) return;
    const { terrain, scene, paths } = view;
    const onSurface = (point) => terrain.least + terrain.gap(point) + lift;
    const marker = (color, size, symbol) => ({ mode: "markers", marker: { color, size, symbol } });
    plot.draw([view, step], () => {
      const runs = scene.layers.flatMap((run, at) => {
        const index = stateAt(run, step);
        const path = subdivided(paths[at].slice(0, index + 1));
        return [
          trace(path, () => floor, { mode: "lines", line: { color: run.colour, width: 2 } }),
          trace(path, onSurface, {
            mode: "lines",
            line: { color: run.colour, width: 6 + 2 * view.halos[at] },
          }),
          trace(paths[at].slice(index, index + 1), onSurface, marker(run.colour, 5, "circle")),
        ];
      });
      const optimum = trace(
        view.optimum ? [view.optimum] : [],
        onSurface,
        marker("black", 4, "diamond"),
      );
      return { traces: [surface, ...runs, optimum], layout };
    });
  }

  return {
    plot,
    draw,
    showStep,
    caption: () => "Drag to turn the bowl.",
    room: () => FLOOR_PIXELS,
  };
}
