"""A second, closer look at two copies, before one of them is dropped unseen.

Groups of copies are found on thumbnails, and may hold pages that differ in a word, frames whose
subject has moved, or one product in two colours. Here the images are laid over each other at their
own size and in colour. A true copy that fails only waits for a person, so the limits are strict.
"""

import numpy as np
from PIL import Image

from .alignment import SIDE, refine, search
from .spots import differ_at_a_spot

#: The long side, in pixels, beyond which images need not be decoded for `is_same_picture`.
LONG_SIDE = 640

_LEVELS = (64, 64, 128, 192)  # the long sides at which the alignment is improved, a step at each
_LEAST_SHOWN = 0.5  # of the image that is to go
_MOST_UNLIKE = 0.25  # of the fine pattern's strength
_MOST_TINT = 12  # grey levels, between the colours of one patch
_PATCH = 8  # pixels, since JPEG keeps no finer colours


def is_same_picture(copy: np.ndarray, keeper: np.ndarray) -> bool:
    """Tell whether nothing would be lost with `copy`, where the two images overlap.

    Either may have been resized, recompressed, mirrored, cropped, turned a little or brightened.

    Parameters
    ----------
    copy, keeper : uint8 arrays of shape (height, width, 3)
        Two members of one group of copies.

    Returns
    -------
    bool
    """
    if np.array_equal(copy, keeper):
        return True
    target, source = Image.fromarray(copy), Image.fromarray(keeper)
    warp = _align(source.convert("L"), target.convert("L"))
    if warp is None:
        return False
    first, second, inside = _overlay(source, target, warp, LONG_SIDE)
    if inside.mean() < _LEAST_SHOWN:
        return False
    outside = ~inside
    first[outside] = second[outside]
    darker, brighter = sorted((first, second), key=np.sum)
    counted = (brighter < 240).astype(np.float32)
    counted[outside] = 0
    gain = (np.vdot(brighter, counted) + 100) / (np.vdot(darker, counted) + 100)
    darker = np.minimum(darker * gain, 255)
    darker[outside] = brighter[outside]
    greys = [pixels @ np.array([0.299, 0.587, 0.114], np.float32) for pixels in (darker, brighter)]
    return not (
        _unlikeness(*greys) > _MOST_UNLIKE
        or _tint(darker - brighter) > _MOST_TINT
        or differ_at_a_spot(*greys)
    )


def _align(source: Image.Image, target: Image.Image) -> np.ndarray | None:
    """The warp from `target` to `source`, of shape (3, 3), or None if they do not fit at all."""
    small = [np.asarray(image.resize((SIDE, SIDE)), np.float32) for image in (source, target)]
    sources, targets = np.stack(small), np.stack(small[::-1])
    correlations, warps = search(sources, targets)
    best = correlations.argmax()
    warp = np.vstack([refine(sources, targets, warps)[best], [0, 0, 1]])
    warp = np.linalg.pinv(warp) if best else warp
    # The search can go astray on lines of text.
    if np.square(small[0] - small[1]).mean() < 0.02 * small[0].var():
        warp = np.eye(3)
    for side in _LEVELS:
        if not 0.2 < abs(np.linalg.det(warp)) < 5:
            return None
        first, second, inside = _overlay(source, target, warp, side)
        if min(first.shape) < 2 or not inside.any():
            return None
        warp = warp @ _step(first, second, inside)
    return warp


def _step(first: np.ndarray, second: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """One Gauss-Newton step, as `alignment.refine` takes them, for pictures of any shape."""
    (down, across), (height, width) = np.nonzero(inside), inside.shape
    grid = np.stack([(2 * across + 1) / width - 1, (2 * down + 1) / height - 1, np.ones(len(down))])
    dy, dx = (slope[inside] for slope in np.gradient(second, 2 / height, 2 / width))
    terms = np.vstack([dx * grid, dy * grid, second[inside], grid[2]])
    fit = np.linalg.lstsq(terms @ terms.T, terms @ first[inside])[0]
    return np.eye(3) - np.vstack([fit[:6].reshape(2, 3) / max(fit[6], 0.1), np.zeros(3)])


def _overlay(
    source: Image.Image, target: Image.Image, warp: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both images in the frame of `target`, at the resolution of the coarser, and their overlap."""
    reach = np.hypot(*warp[:2, :2])  # How much of the source each side of the target spans.
    size = np.minimum(target.size, reach * source.size)
    size = np.maximum(size * min(most / size.max(), 1), 1).round().astype(int)
    own = np.maximum(np.minimum(size / reach, source.size), 1).round().astype(int)
    target = target.resize(tuple(size), Image.Resampling.BICUBIC)
    source = source.resize(tuple(own), Image.Resampling.BICUBIC)
    affine = (np.linalg.inv(_to_warp_units(own)) @ warp @ _to_warp_units(size))[:2].ravel().tolist()
    laid = source.transform(target.size, Image.Transform.AFFINE, affine, Image.Resampling.BICUBIC)

    # Along the edges of either image lie borders, and what resampling has spoilt.
    y, x = (np.linspace(-1, 1, 2 * n + 1, dtype=np.float32)[1::2] for n in size[::-1])
    limit, inside = 0.98 - 3 / size, np.ones(size[::-1], bool)
    for axis in (0, 1):
        for row in np.array([warp[axis], np.eye(3)[axis]], np.float32):
            inside &= np.abs(row[0] * x + (row[1] * y + row[2])[:, None]) < limit[axis]
    return np.array(laid, np.float32), np.array(target, np.float32), inside


def _to_warp_units(size: np.ndarray) -> np.ndarray:
    return np.array([[2 / size[0], 0, -1], [0, 2 / size[1], -1], [0, 0, 1]])


def _unlikeness(first: np.ndarray, second: np.ndarray) -> float:
    """How far the fine patterns differ, as a share of their strength. Parallax shows here."""
    coarse = [_patches(grey, max(max(grey.shape) // 100, 2)) for grey in (first, second)]
    slopes = [np.diff(grey, axis=axis) for axis in (0, 1) for grey in coarse]
    difference = sum(((a - b) ** 2).sum() for a, b in (slopes[:2], slopes[2:]))
    return float(np.sqrt(2 * difference / (sum((slope**2).sum() for slope in slopes) + 1)))


def _tint(difference: np.ndarray) -> float:
    """The largest difference in colour, apart from brightness, of any patch."""
    patches = _patches(difference, _PATCH)
    return float(np.abs(patches - patches.mean(axis=2, keepdims=True)).max(initial=0))


def _patches(pixels: np.ndarray, side: int) -> np.ndarray:
    """The mean of each square of some pixels."""
    rows, columns = pixels.shape[0] // side, pixels.shape[1] // side
    whole = pixels[: rows * side, : columns * side]
    strips = whole.reshape(rows, side, *whole.shape[1:]).mean(axis=1)
    return strips.reshape(rows, columns, side, *whole.shape[2:]).mean(axis=2)
