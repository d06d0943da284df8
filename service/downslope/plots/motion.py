"""What moves in a picture."""

from collections.abc import Callable, Sequence

from matplotlib.artist import Artist

Motion = Callable[[int], Sequence[Artist]]
"""Puts a panel at a step, and returns the artists that differ between steps, lowest first."""
