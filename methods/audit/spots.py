"""Whether two frames that agree almost everywhere still differ at one small spot.

That spot is the whole point of a camera trap's frame, a filled-in form or a road sign. It is too
small to be seen at the size at which pictures are aligned, so whole thumbnails are compared.
"""

from functools import cache

import numpy as np

_MARGIN = 3  # pixels along the edges, which a slight shift or turn spoils
_NOISE = 0.5  # grey levels, which a thumbnail's own compression adds
# How many times the usual difference a copy's worst spot may reach, at equal and at unequal
# brightness. Brightening clips single colours, which the grey levels cannot account for.
_MOST_EXCESS = 6, 12


def differ_at_a_spot(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether one spot differs far more than resampling and compression change the rest.

    Parameters
    ----------
    first, second : arrays of shape (height, width)
        Grey pictures that lie over each other to within about a pixel.

    Returns
    -------
    bool
        False also for pictures of unequal shapes, and for those too narrow to tell.
    """
    if first.shape != second.shape or min(first.shape) < 5 * _MARGIN:
        return False
    darker, brighter = sorted((first.astype(float), second.astype(float)), key=np.mean)
    unclipped = brighter < 245
    gain = (brighter[unclipped].sum() + 100) / (darker[unclipped].sum() + 100)
    if gain > 1.02:
        darker = np.minimum(darker * gain, 255)
    down, across = map(_smoothing, first.shape)
    darker, brighter = down @ np.stack([darker, brighter]) @ across.T

    # The slopes account for a shift by part of a pixel. The second fit leaves the spot out.
    slopes = np.reshape(np.gradient((darker + brighter) / 2), (2, -1))
    terms, wanted = np.vstack([darker.ravel(), np.ones(darker.size), slopes]), brighter.ravel()
    difference = np.zeros(darker.size)
    for _ in range(2):
        used = terms * (difference <= np.quantile(difference, 0.95))
        fit = np.linalg.solve(used @ terms.T + 1e-3 * np.eye(len(terms)), used @ wanted)
        difference = np.abs(wanted - fit @ terms)

    # On a plain ground only the edges show how much a copy differs.
    steepness = np.hypot(*slopes)
    at_edges = np.median(difference[steepness >= steepness.max() / 4])
    usual = max(np.quantile(difference, 0.9), 2 * at_edges) + _NOISE
    return bool(difference.max() > usual * np.interp(gain, [1.02, 1.1], _MOST_EXCESS))


@cache
def _smoothing(length: int) -> np.ndarray:
    """The matrix that smooths one axis over about a pixel, and drops its margins."""
    distances = np.arange(_MARGIN, length - _MARGIN)[:, None] - np.arange(length)
    weights = np.exp(-0.5 * distances.clip(-10, 10) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)
