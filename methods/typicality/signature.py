"""The global semantic descriptor (Algorithms 2 and 3 of Vidal Pino, Nascimento and Campos)."""

from functools import cache
from math import ceil, isqrt

import numpy as np

from ..vectors import unit

BINS = 8


def layout(width: int) -> tuple[int, int, int]:
    """The p x q grid that holds `width` features, and the side r of its blocks.

    The grid is the squarest that whole blocks make. Its spare cells hold zeros.
    """
    side = 16 if width > 1024 else 8
    blocks = ceil(width / side**2)
    down = isqrt(blocks)
    return down * side, ceil(blocks / down) * side, side


def signature_length(width: int) -> int:
    """The length of the signature of `width` features."""
    p, q, side = layout(width)
    return 2 * BINS * p * q // side**2


@cache
def angle_bins(side: int) -> np.ndarray:
    """The bin of each cell of a block, (side, side). Bin l holds the angles in (45l, 45(l+1)]."""
    i, j = np.indices((side, side))
    x, y = 2 * j - (side - 1), (side - 1) - 2 * i
    quadrant = np.where(y > 0, np.where(x > 0, 0, 1), np.where(x < 0, 2, 3))
    # The authors share a diagonal between two bins: its inner half joins the horizontal one.
    horizontal = np.where(abs(x) == abs(y), (abs(x) - 1) / 2 < side / 4, abs(x) > abs(y))
    return 2 * quadrant + (horizontal == (quadrant % 2 == 1))


def reduce(vectors: np.ndarray) -> np.ndarray:
    """Algorithm 3: sum each block of the grid into eight signed bins. (n, m) -> (n, length / 2)."""
    n, width = vectors.shape
    p, q, side = layout(width)
    grid = np.pad(vectors, ((0, 0), (0, p * q - width)))
    blocks = grid.reshape(n, p // side, side, q // side, side).swapaxes(2, 3)
    # Summed in float64, so that a row's result does not depend on its place in the batch.
    sums = blocks.reshape(-1, side**2) @ np.eye(BINS)[angle_bins(side).ravel()]
    return sums.reshape(n, signature_length(width) // 2).astype(vectors.dtype)


def signatures(
    features: np.ndarray, residuals: np.ndarray, weights: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    """Algorithm 2, row by row: `bias` is (n,) and the others are (n, m)."""
    meaning = weights * features + bias[:, None] / features.shape[1]
    return np.hstack([reduce(meaning), reduce(np.abs(weights) * residuals)])


def normalise_halves(signatures: np.ndarray) -> np.ndarray:
    """Bring each half of `signatures` (n, length) to unit length, at which they cluster well."""
    return unit(signatures.reshape(-1, signatures.shape[1] // 2)).reshape(signatures.shape)
