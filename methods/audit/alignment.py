"""Laying one picture over another: a coarse search, and then Gauss-Newton steps.

A picture is a square grey array, whatever its image's shape. A *warp* is an affine map, as an array
of shape (2, 3), from the (x, y) of one picture to those of another, each running from -1 to 1.
Every function works on a batch of pairs, since one pair is too little work for a call into NumPy.
"""

from functools import cache

import numpy as np

#: The side of a picture, in pixels.
SIDE = 48

_MIDDLE = 0.7  # the share of each side that the search looks for in the other picture
_SCALES = (0.76, 1.0)
_STRIDE = 0.125  # between the windows that are tried, where a picture is 2 wide
_WAVES = 5  # cosines along each side, by which a window is described
_LEVELS = ((16, 4), (24, 3))  # the side at which steps are taken, and their number
_SKETCH_WAVES = 6
#: The length of a `sketch`.
SKETCH_WIDTH = _SKETCH_WAVES**2


def sketch(pictures: np.ndarray) -> np.ndarray:
    """Describe the coarse pattern of each picture's middle, whether it is mirrored or not.

    Parameters
    ----------
    pictures : array of shape (n, SIDE, SIDE)

    Returns
    -------
    float16 array of shape (n, SKETCH_WIDTH)
        Of unit length, or zero for a flat picture. It ignores brightness and contrast.
    """
    patterns = _pattern(pictures.astype(np.float32), _SKETCH_WAVES)
    odd = patterns[:, :, 1::2]
    odd *= np.where((odd**3).sum(axis=(1, 2), keepdims=True) < 0, -1, 1)
    return patterns.reshape(len(pictures), SKETCH_WIDTH).astype(np.float16)


def search(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the window of each first picture that is most like the middle of the second.

    Parameters
    ----------
    first, second : float32 arrays of shape (n, SIDE, SIDE)

    Returns
    -------
    correlation : array of shape (n,)
        Between the coarse patterns of the window and the middle.
    warps : array of shape (n, 2, 3)
        From the second picture to the first. They scale, shift and may mirror.
    """
    scales, centres, waves = _windows()
    count, windows, weights = len(first), len(scales), _weights(_WAVES)
    wanted = weights * _pattern(second, _WAVES)
    # Mirroring changes the sign of every other cosine.
    signs = np.float32(-1) ** np.arange(_WAVES, dtype=np.float32)
    wanted = np.stack([wanted, wanted * signs], axis=1).reshape(count, 2, -1)

    rows = (waves.reshape(-1, SIDE) @ first).reshape(count, _WAVES, 1, windows, SIDE)
    found = (rows @ waves.transpose(0, 2, 1)).reshape(count, _WAVES**2, windows**2)
    products = wanted @ found
    products /= np.sqrt(weights.reshape(1, -1) ** 2 @ np.square(found, out=found)) + 1e-2
    products = products.reshape(count, -1)
    mirrored, down, across = np.unravel_index(products.argmax(axis=1), (2, windows, windows))
    warps = np.zeros((count, 2, 3), np.float32)
    warps[:, 0, 0], warps[:, 0, 2] = scales[across] * (1 - 2 * mirrored), centres[across]
    warps[:, 1, 1], warps[:, 1, 2] = scales[down], centres[down]
    return products.max(axis=1), warps


def refine(first: np.ndarray, second: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Improve warps from the second pictures to the first, allowing for brightness and contrast.

    Parameters
    ----------
    first, second : float32 arrays of shape (n, SIDE, SIDE)
    warps : array of shape (n, 2, 3)

    Returns
    -------
    array of shape (n, 2, 3)
    """
    count = len(first)
    for side, steps in _LEVELS:
        smooth, shrink = gaussian(SIDE, 1.2 / side), gaussian(side, 1.2 / side)
        source, target = smooth @ first @ smooth.T, shrink @ second @ shrink.T
        grid = _grid(side)
        terms = np.ones((count, 9, side * side), np.float32)
        for axis, slope in enumerate(np.gradient(target, 2 / side, axis=(2, 1))):
            terms[:, 3 * axis : 3 * axis + 3] = slope.reshape(count, 1, -1) * grid
        terms[:, 6] = target.reshape(count, -1) - target.mean(axis=(1, 2))[:, None]
        for _ in range(steps):
            values, inside = sample(source, warps, side, margin=2 / side)
            terms[:, 8] = values.reshape(count, -1)
            # The sampled values are fitted as gain * (target + slopes . step) + bias.
            sums = (terms[:, :8] * inside.reshape(count, 1, -1)) @ terms.transpose(0, 2, 1)
            normal = sums[:, :, :8].astype(np.float64)
            normal += np.eye(8) * (1e-3 * normal + 1e-3)
            fit = np.linalg.solve(normal, sums[:, :, 8:])[:, :, 0]
            step = (fit[:, :6] / np.maximum(fit[:, 6:7], 0.1)).clip(-0.15, 0.15).reshape(-1, 2, 3)
            # The inverse compositional update, with the step inverted to first order.
            warps = warps - warps[:, :, :2] @ step.astype(np.float32)
    return warps


def sample(
    pictures: np.ndarray, warps: np.ndarray, side: int, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """Read pictures at the warped places of a square grid, by bilinear interpolation.

    Parameters
    ----------
    pictures : float32 array of shape (n, size, size)
    warps : array of shape (n, 2, 3)
    side : int
        The number of places along each side of the grid.
    margin : float
        How far from the edges of both the grid and the picture a place must be to count as inside.

    Returns
    -------
    values : array of shape (n, side, side)
    inside : bool array of shape (n, side, side)
    """
    grid, (count, size, _) = _grid(side), pictures.shape
    places = (warps.transpose(1, 0, 2).reshape(-1, 3) @ grid).reshape(2, count, -1)
    inside = (np.abs(places) < 1 - margin).all(axis=0) & (np.abs(grid[:2]) < 1 - margin).all(axis=0)
    places *= size / 2
    places += (size - 1) / 2
    corners = np.floor(places.clip(0, size - 1.001, out=places))
    right, down = places - corners
    at = (corners[1] * size + corners[0]).astype(np.intp) + size**2 * np.arange(count)[:, None]
    flat = pictures.ravel()
    upper, lower = flat.take(at), flat[size:].take(at)
    upper += right * (flat[1:].take(at) - upper)
    lower += right * (flat[size + 1 :].take(at) - lower)
    upper += down * (lower - upper)
    return upper.reshape(count, side, side), inside.reshape(count, side, side)


@cache
def gaussian(side: int, sigma: float) -> np.ndarray:
    """The matrix (side, SIDE) that smooths one axis of a picture, and samples it at `side` places.

    `sigma` is in the units of a warp.
    """
    weights = np.exp(-0.5 * ((_centres(side)[:, None] - _centres(SIDE)) / sigma) ** 2)
    weights[weights < 1e-6] = 0  # Subnormal numbers would slow every product down.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _centres(side: int) -> np.ndarray:
    return (2 * np.arange(side) + 1) / side - 1


@cache
def _grid(side: int) -> np.ndarray:
    """The x, y and 1 of each pixel, (3, side * side)."""
    x, y = np.meshgrid(_centres(side), _centres(side))
    return np.stack([x, y, np.ones_like(x)]).reshape(3, -1).astype(np.float32)


def _pattern(pictures: np.ndarray, waves: int) -> np.ndarray:
    """The weighted cosine transform of each picture's middle, at unit length, (n, waves, waves)."""
    middle = _cosines(1, 0, waves)
    patterns = _weights(waves) * (middle @ pictures @ middle.T)
    return patterns / (np.linalg.norm(patterns, axis=(1, 2), keepdims=True) + 1e-2)


def _weights(waves: int) -> np.ndarray:
    """Photographs have most of their energy at the lowest frequencies, which say the least."""
    return np.minimum(np.hypot(*np.ogrid[:waves, :waves]), 3).astype(np.float32)


@cache
def _cosines(scale: float, centre: float, waves: int) -> np.ndarray:
    """The cosines of a window along one axis, integrated over each pixel, (waves, SIDE)."""
    edges = ((np.linspace(-1, 1, SIDE + 1) - centre) / (scale * _MIDDLE)).clip(-1, 1) / 2 + 0.5
    numbers = np.arange(waves)[:, None]
    integrals = np.diff(edges * np.sinc(numbers * edges))
    return (integrals * np.where(numbers, np.sqrt(2), 1)).astype(np.float32)


@cache
def _windows() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along one axis: the windows' scales, centres and cosines, (wave, window, SIDE)."""
    reaches = [int((1 - scale * _MIDDLE) / _STRIDE) for scale in _SCALES]
    windows = [
        (scale, _STRIDE * place)
        for scale, reach in zip(_SCALES, reaches, strict=True)
        for place in range(-reach, reach + 1)
    ]
    scales, centres = np.array(windows, np.float32).T
    return scales, centres, np.stack([_cosines(*window, _WAVES) for window in windows], axis=1)
