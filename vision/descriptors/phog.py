"""The pyramid histogram of oriented gradients (Bosch, Zisserman and Munoz 2007)."""

import math

import numpy as np
from numba import njit
from PIL import Image

# Larger images are shrunk first: at one pixel's scale their edges are sensor noise, not shape.
MAX_SIDE = 512
# Canny's hysteresis thresholds, on the Sobel magnitude of intensities from 0 to 1.
_WEAK, _STRONG = 0.1, 0.2
_RADIUS = 4
_GAUSSIAN = np.exp(-0.5 * np.arange(-_RADIUS, _RADIUS + 1) ** 2).astype(np.float32)
_GAUSSIAN /= _GAUSSIAN.sum()


def phog(image: Image.Image, levels: int = 3, bins: int = 20, angle: int = 180) -> np.ndarray:
    """Compute orientation histograms of the Canny edges in a pyramid of cells.

    Parameters
    ----------
    image : PIL.Image.Image
        An image of any size.
    levels : int, default=3
        The pyramid has levels of 1, 4, ... 4**levels cells.
    bins : int, default=20
        The number of orientations in each histogram.
    angle : {180, 360}, default=180
        The degrees that the bins cover. With 180, opposite gradients share a bin.

    Returns
    -------
    ndarray of shape (n_cells * bins,)
        The float32 histograms, level after level, with each level's cells row by row. They sum to
        1, or are all zero for an image without edges.
    """
    grey = image.convert("L")
    grey.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.BILINEAR)
    down, across, magnitude = _gradients(_smooth(np.pad(np.asarray(grey), _RADIUS, mode="edge")))
    edges = _follow_strong(_ridges(down, across, magnitude), magnitude)
    pyramid = [_vote(edges, down, across, magnitude, 2**levels, bins, math.radians(angle))]
    for level in reversed(range(levels)):
        pyramid.append(pyramid[-1].reshape(2**level, 2, 2**level, 2, bins).sum(axis=(1, 3)))
    flat = np.concatenate([cells.ravel() for cells in reversed(pyramid)])
    return (flat / (flat.sum() or 1.0)).astype(np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _smooth(padded: np.ndarray) -> np.ndarray:
    """A Gaussian blur with sigma 1, scaled to 0..1; drops the padding."""
    height, width = padded.shape[0] - 2 * _RADIUS, padded.shape[1] - 2 * _RADIUS
    smooth = np.empty((height, width), np.float32)
    line = np.empty(padded.shape[1], np.float32)
    for y in range(height):
        line[:] = 0
        for k in range(2 * _RADIUS + 1):
            weight, source = _GAUSSIAN[k] / np.float32(255), padded[y + k]
            for x in range(len(line)):
                line[x] += weight * np.float32(source[x])
        for x in range(width):
            total = np.float32(0)
            for k in range(2 * _RADIUS + 1):
                total += _GAUSSIAN[k] * line[x + k]
            smooth[y, x] = total
    return smooth


@njit(cache=True, nogil=True, fastmath=True)
def _gradients(smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sobel's vertical and horizontal derivatives, and their magnitude."""
    height, width = smooth.shape
    down, across, magnitude = np.empty_like(smooth), np.empty_like(smooth), np.empty_like(smooth)
    change, total = np.empty(width + 2, np.float32), np.empty(width + 2, np.float32)
    for y in range(height):
        above, here, below = smooth[max(y - 1, 0)], smooth[y], smooth[min(y + 1, height - 1)]
        for x in range(width):
            change[x + 1] = below[x] - above[x]
            total[x + 1] = above[x] + here[x] + here[x] + below[x]
        change[0], change[-1], total[0], total[-1] = change[1], change[-2], total[1], total[-2]
        for x in range(width):
            down[y, x] = change[x] + change[x + 1] + change[x + 1] + change[x + 2]
            across[y, x] = total[x + 2] - total[x]
        for x in range(width):
            magnitude[y, x] = np.sqrt(down[y, x] * down[y, x] + across[y, x] * across[y, x])
    return down, across, magnitude


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _ridges(down: np.ndarray, across: np.ndarray, magnitude: np.ndarray) -> np.ndarray:
    """Pixels above the weak threshold that are a maximum along their gradient, off the border."""
    height, width = magnitude.shape
    ridge = np.zeros((height, width), np.bool_)
    for y in range(1, height - 1):
        above, here, below = magnitude[y - 1], magnitude[y], magnitude[y + 1]
        # Every neighbour is loaded and nothing branches, so that the loop is vectorised.
        for x in range(width - 2):
            dy, dx = down[y, x + 1], across[y, x + 1]
            north, south, west, east = above[x + 1], below[x + 1], here[x], here[x + 2]
            nw, ne, sw, se = above[x], above[x + 2], below[x], below[x + 2]
            steep, falling = abs(dy) > abs(dx), dy * dx >= 0
            long, short = max(abs(dy), abs(dx)), min(abs(dy), abs(dx))
            ahead = (south if steep else (east if falling else west)) * (long - short)
            behind = (north if steep else (west if falling else east)) * (long - short)
            ahead += (se if falling else sw) * short
            behind += (nw if falling else ne) * short
            peak = here[x + 1] * long >= max(ahead, behind)
            ridge[y, x + 1] = peak & (here[x + 1] >= np.float32(_WEAK))
    return ridge


@njit(cache=True, nogil=True)
def _follow_strong(ridge: np.ndarray, magnitude: np.ndarray) -> np.ndarray:
    """Flat indices of the ridge pixels connected to a strong one. Consumes `ridge`."""
    width = ridge.shape[1]
    waiting, strength = ridge.ravel(), magnitude.ravel()
    edges, count = np.empty(waiting.size + 1, np.int64), 0
    for pixel in range(waiting.size):
        edges[count] = pixel
        count += waiting[pixel] & (strength[pixel] >= _STRONG)
    for index in range(count):
        waiting[edges[index]] = False
    visited = 0
    while visited < count:
        for row in (edges[visited] - width, edges[visited], edges[visited] + width):
            for pixel in range(row - 1, row + 2):
                if waiting[pixel]:
                    waiting[pixel] = False
                    edges[count] = pixel
                    count += 1
        visited += 1
    return edges[:count]


@njit(cache=True, nogil=True)
def _vote(
    edges: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    magnitude: np.ndarray,
    side: int,
    bins: int,
    span: float,
) -> np.ndarray:
    """The finest level's histograms, of shape (side, side, bins)."""
    height, width = magnitude.shape
    cells = np.zeros((side, side, bins))
    for pixel in edges:
        y, x = divmod(pixel, width)
        turn = math.atan2(down[y, x], across[y, x]) / span
        chosen = math.floor(turn * bins) % bins
        cells[y * side // height, x * side // width, chosen] += magnitude[y, x]
    return cells
