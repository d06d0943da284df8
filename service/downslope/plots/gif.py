"""Frames as a GIF with one palette. Only the pixels that change are looked up, and only they are stored."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

Pixels = NDArray[np.uint8]
"""(height, width, 4): opaque RGBA."""

FRAME_MILLISECONDS = 120
PAUSES = (600, 1800)
"""On the first frame and on the last."""
EXACT_COLOURS = 64
UNCHANGED = 255
"""The transparent index. It also marks a colour that has not been looked up yet."""
KEEP_FRAME = 1


class _Palette:
    """The commonest colours, which keeps flat areas true, and then again and again the one that is worst served.

    Median cut would give a small bright mark, such as the star, the colour of some large area.
    """

    def __init__(self, samples: list[Pixels]) -> None:
        pixels = np.concatenate([_packed(sample).ravel()[::3] for sample in samples])
        found, counts = np.unique(pixels, return_counts=True)
        colours = _unpacked(found[np.argsort(-counts, kind="stable")])
        channels, errors, chosen = (
            colours.T.astype(np.float32, order="C"),
            np.full(len(colours), np.inf),
            [],
        )
        for count in range(min(UNCHANGED, len(colours))):
            chosen.append(count if count < EXACT_COLOURS else int(errors.argmax()))
            errors = np.minimum(errors, ((channels - channels[:, chosen[-1:]]) ** 2).sum(axis=0))
        self.colours = colours[chosen]
        self._known = np.full(2**24, UNCHANGED, dtype=np.uint8)

    def indices(self, packed: NDArray[np.uint32]) -> NDArray[np.uint8]:
        new = np.unique(packed[self._known[packed] == UNCHANGED])
        palette = self.colours.astype(np.float32)
        self._known[new] = (np.vecdot(palette, palette) / 2 - _unpacked(new) @ palette.T).argmin(
            axis=1
        )
        return self._known[packed]


def encode_gif(frames: Iterable[Pixels], samples: list[Pixels]) -> bytes:
    """`samples` are frames that between them show the colours of all."""
    palette, previous = _Palette(samples), None
    patches: list[tuple[Image.Image, tuple[int, int]]] = []
    for frame in frames:
        packed = _packed(frame)
        changed = np.ones(packed.shape, dtype=bool) if previous is None else packed != previous
        changed[0, 0] |= not changed.any()
        (rows,), (columns,) = np.nonzero(changed.any(axis=1)), np.nonzero(changed.any(axis=0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        patch = np.full(changed[box].shape, UNCHANGED, dtype=np.uint8)
        patch[changed[box]] = palette.indices(packed[box][changed[box]])
        patches.append((Image.fromarray(patch), (int(columns[0]), int(rows[0]))))
        previous = packed

    first = patches[0][0]
    first.putpalette(palette.colours.tobytes().ljust(3 * 256, b"\0"))
    parts, _ = GifImagePlugin.getheader(first, info={"loop": 0})
    durations = [PAUSES[0], *[FRAME_MILLISECONDS] * (len(patches) - 2), PAUSES[1]]
    for position, ((image, corner), duration) in enumerate(zip(patches, durations, strict=False)):
        see_through = {"transparency": UNCHANGED} if position else {}
        parts += GifImagePlugin.getdata(
            image, corner, duration=duration, disposal=KEEP_FRAME, **see_through
        )
    return b"".join([*parts, b";"])


def _packed(frame: Pixels) -> NDArray[np.uint32]:
    return np.asarray(frame.view("<u4")[..., 0] & 0xFFFFFF)


def _unpacked(packed: NDArray[np.uint32]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(packed.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3])
