"""Frames as a GIF with one palette. Only the pixels that change are looked up and stored."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

Pixels = NDArray[np.uint8]
"""An opaque RGBA image, (height, width, 4)."""
Colours = NDArray[np.uint32]
"""Colours, each with its three channels in one number."""

FRAME_MILLISECONDS = 120
FIRST_MILLISECONDS = 600
LAST_MILLISECONDS = 1800
EXACT_COLOURS = 64
UNCHANGED = 255
"""The transparent index. It also marks a colour that has not been looked up yet."""
KEEP_FRAME = 1
"""The GIF's disposal method that draws each frame over the one before."""


class _Palette:
    """The commonest colours, and then again and again the one that is served worst so far.

    The first keep flat areas true. Median cut would give a small bright mark, such as the star, the
    colour of some large area.
    """

    def __init__(self, samples: list[Pixels]) -> None:
        pixels = np.concatenate([_colours(sample).ravel()[::3] for sample in samples])
        distinct, counts = np.unique(pixels, return_counts=True)
        candidates = _channels(distinct[np.argsort(-counts, kind="stable")])
        channels = candidates.T.astype(np.float32, order="C")
        errors = np.full(len(candidates), np.inf)
        chosen = []
        for index in range(min(UNCHANGED, len(candidates))):
            if index >= EXACT_COLOURS:
                index = int(errors.argmax())
            chosen.append(index)
            errors = np.minimum(errors, ((channels - channels[:, [index]]) ** 2).sum(axis=0))
        self.channels = candidates[chosen]
        self._index_of = np.full(2**24, UNCHANGED, dtype=np.uint8)

    def indices(self, colours: Colours) -> NDArray[np.uint8]:
        """Return the index of the palette's nearest entry to each colour."""
        new = np.unique(colours[self._index_of[colours] == UNCHANGED])
        palette = self.channels.astype(np.float32)
        # This is half the squared distance, less a term that is the same for every entry.
        distances = np.vecdot(palette, palette) / 2 - _channels(new) @ palette.T
        self._index_of[new] = distances.argmin(axis=1)
        return self._index_of[colours]


def encode_gif(frames: Iterable[Pixels], samples: list[Pixels]) -> bytes:
    """Return a GIF that loops. `samples` are frames that between them show the colours of all."""
    palette = _Palette(samples)
    previous: Colours | int = -1
    patches: list[tuple[Image.Image, tuple[int, int]]] = []
    for frame in map(_colours, frames):
        changed = frame != previous
        changed[0, 0] |= not changed.any()  # A patch cannot be empty.
        rows = np.flatnonzero(changed.any(axis=1))
        columns = np.flatnonzero(changed.any(axis=0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        patch = np.full(changed[box].shape, UNCHANGED, dtype=np.uint8)
        patch[changed[box]] = palette.indices(frame[box][changed[box]])
        patches.append((Image.fromarray(patch), (int(columns[0]), int(rows[0]))))
        previous = frame

    (first, corner), *later = patches
    first.putpalette(palette.channels.tobytes().ljust(3 * 256, b"\0"))
    parts, _ = GifImagePlugin.getheader(first, info={"loop": 0})
    parts += GifImagePlugin.getdata(first, corner, duration=FIRST_MILLISECONDS, disposal=KEEP_FRAME)
    durations = [FRAME_MILLISECONDS] * (len(later) - 1) + [LAST_MILLISECONDS]
    for (image, corner), duration in zip(later, durations, strict=False):
        parts += GifImagePlugin.getdata(
            image, corner, duration=duration, disposal=KEEP_FRAME, transparency=UNCHANGED
        )
    return b"".join([*parts, b";"])


def _colours(frame: Pixels) -> Colours:
    return np.asarray(frame.view("<u4")[..., 0] & 0xFFFFFF)


def _channels(colours: Colours) -> NDArray[np.uint8]:
    """Return the red, green and blue of each colour, (colours, 3)."""
    return np.ascontiguousarray(colours.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3])
