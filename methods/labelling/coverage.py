"""Choosing a few images that stand for many.

Without labels, the aim is that every image has a chosen one near it (facility location), so that no
kind of image is missed. Within a class, the aim is that the chosen images are distributed as the
class is (kernel herding), which trains a better classifier. Both are greedy, so that the first
images of a choice are a good choice too.
"""

import numpy as np

from ..vectors import unit

SHARPNESS = 2  # of the kernel exp(SHARPNESS * cosine)


def cover(features: np.ndarray, weights: np.ndarray, count: int, given: np.ndarray) -> np.ndarray:
    """Choose rows so that each row is as similar as can be to its nearest chosen one.

    Parameters
    ----------
    features : array of shape (n, feature)
    weights : array of shape (n,)
        How much it matters that each row is covered.
    count : int
        At most n.
    given : array of shape (m, feature)
        Images that count as chosen already. There may be none.

    Returns
    -------
    int array of shape (count,)
        In order of choice.
    """
    centre = unit(features).mean(axis=0)
    points, given = unit(unit(features) - centre), unit(unit(given) - centre)
    covered = ((points @ given.T).max(axis=1, initial=0) * weights)[:, None]
    worth = np.maximum(points @ points.T, 0)
    worth *= weights[:, None]
    gains, chosen = np.maximum(worth, covered).sum(axis=0, dtype=float), np.empty(count, np.intp)
    for step in range(count):
        chosen[step] = best = gains.argmax()
        # Only the rows that are now covered better change what the other choices would add.
        # The gains are kept only up to a constant.
        rows = np.flatnonzero(worth[:, best] > covered[:, 0])
        before, covered[rows] = covered[rows], worth[rows, best, None]
        gains -= worth[rows].clip(before, covered[rows]).sum(axis=0, dtype=float)
        gains[best] = -np.inf
    return chosen


def herd(features: np.ndarray, count: int) -> np.ndarray:
    """Choose rows whose distribution is closest to that of all rows.

    Parameters
    ----------
    features : array of shape (n, feature)
    count : int
        At most n.

    Returns
    -------
    int array of shape (count,)
        In order of choice.
    """
    points = unit(features)
    kernel = points @ points.T
    np.exp(np.multiply(kernel, SHARPNESS, out=kernel), out=kernel)
    density, gains = kernel.mean(axis=0), -kernel.diagonal().astype(float) / 2
    chosen = np.empty(count, np.intp)
    for step in range(count):
        gains += density
        chosen[step] = best = gains.argmax()
        gains -= kernel[best]
        gains[best] = -np.inf
    return chosen


def share_out(count: int, sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Divide a number among parts in proportion to their weights, as far as their sizes allow.

    Parameters
    ----------
    count : int
    sizes : int array of shape (part,)
    weights : array of shape (part,)
        Positive. Among equal claims to the last few, the larger part wins.

    Returns
    -------
    int array of shape (part,)
        Its sum is `count`, or that of `sizes` if it is less.
    """
    largest_first = np.argsort(-sizes, kind="stable")
    parts = np.repeat(largest_first, np.minimum(sizes, count)[largest_first])
    return np.bincount(parts[take_turns(parts, weights)[:count]], minlength=len(sizes))


def take_turns(parts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Order items so that, however few are taken, each part has its share of them.

    Parameters
    ----------
    parts : int array of shape (n,)
        Each item's part. The items of a part are adjacent, and keep their order.
    weights : array of shape (part,)

    Returns
    -------
    int array of shape (n,)
    """
    places = np.arange(len(parts))
    ranks = places - np.maximum.accumulate(places * (np.diff(parts, prepend=-1) != 0))
    return np.argsort((ranks + 0.5) / weights[parts], kind="stable")
