"""Widening a line that another would hide, so that it shows on both sides of that one."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from downslope.arrays import Array

HIDDEN_SHARE = 0.8
"""A line is hidden if this share of its length lies near a line in front of it."""
NEAR = 0.004
"""This share of an axis is about two pixels."""
SAMPLES = 30
HALO_POINTS = 2.5
MOST_LINES = 8
"""With more lines than this, the widest would be a blot."""


def widen_hidden(axes: Axes, lines: list[Line2D]) -> None:
    """Make each hidden line wider than those that hide it. The axes must have their limits."""
    if not 1 < len(lines) <= MOST_LINES:
        return
    in_front: list[tuple[Line2D, Array]] = []
    for line in sorted(lines, key=Line2D.get_zorder)[::-1]:
        points = _visible_points(axes, line)
        if len(points) < 2 or line.get_linestyle() == "None":
            continue
        samples = _evenly_along(points)
        widths = [
            other.get_linewidth() + HALO_POINTS
            for other, its_points in in_front
            if np.mean(_distances(samples, its_points) < NEAR) >= HIDDEN_SHARE
        ]
        line.set_linewidth(max([line.get_linewidth(), *widths]))
        in_front.append((line, points))


def _visible_points(axes: Axes, line: Line2D) -> Array:
    """Return the corners of a line that are in view, with the view scaled to the unit square."""
    low, high = axes.transScale.transform(np.transpose([axes.get_xlim(), axes.get_ylim()]))
    points = (axes.transScale.transform(line.get_path().vertices) - low) / (high - low)
    return np.asarray(points[(np.abs(points - 0.5) <= 0.5).all(axis=1)])


def _evenly_along(points: Array) -> Array:
    travelled = np.cumsum(np.hypot(*np.diff(points, axis=0, prepend=points[:1]).T))
    stops = np.linspace(0, travelled[-1], SAMPLES)
    return np.transpose([np.interp(stops, travelled, values) for values in points.T])


def _distances(samples: Array, points: Array) -> Array:
    """Return the distance from each sample to the line through some points."""
    segments = np.diff(points, axis=0)
    offsets = samples[:, None] - points[:-1]
    shares = np.nan_to_num(np.vecdot(offsets, segments) / np.vecdot(segments, segments)).clip(0, 1)
    return np.asarray(np.linalg.norm(offsets - shares[..., None] * segments, axis=2).min(axis=1))
