"""Which images the text model sees.

The map knows only what its sample shows. Each image of the sample is therefore the one that is
least like all those before it, which reaches a rare thing long before a random choice would.
"""

import numpy as np

from ..keys import sample_rows
from ..vectors import batches

#: The largest sample. Fitting the map takes memory in proportion to its square.
MOST_SAMPLED = 16_384

_POOL_BYTES = 256 << 20
_GROWTH = 1.5  # A sample that would outgrow its size by this factor is chosen afresh.
_SLACK = 0.02  # Without it, the least shift of the collection's centre would add images.
_BLOCK = 256


def default_size(images: int) -> int:
    """The size of the sample for a collection of so many images."""
    return 4096 if images <= 100_000 else 8192


def choose_pool(keys: np.ndarray, crowding: np.ndarray, size: int, width: int) -> np.ndarray:
    """Choose the images among which a sample is sought, if there are too many to hold.

    Parameters
    ----------
    keys : uint64 array of shape (n,)
    crowding : array of shape (n,)
        How near each image's neighbours are. A quarter of the pool has the least.
    size, width : int
        The size of the sample, and the number of features of an image.

    Returns
    -------
    int array
        Rows of distinct images, in an order that does not depend on that of the rows.
    """
    count = int(np.clip(_POOL_BYTES // (4 * width), 2 * size, 6 * size))
    distinct = sample_rows(keys, len(keys))
    first = np.zeros(len(distinct), bool)
    first[np.argsort(crowding[distinct], kind="stable")[: count // 4]] = True
    return distinct[np.sort(np.argsort(~first, kind="stable")[:count])]


def choose_sample(
    vectors: np.ndarray, size: int, kept: int = 0, reach: float = -1.0
) -> tuple[np.ndarray, float]:
    """Choose a sample that covers a pool, or add to one that no longer does.

    Parameters
    ----------
    vectors : array of shape (n, feature)
        The pool, at unit length.
    size : int
        The least size of the sample, if the pool has as many.
    kept : int
        So many of the first rows are an earlier sample.
    reach : float
        That of the earlier sample. Rows that now lie beyond it are added.

    Returns
    -------
    rows : int array
        The sample.
    reach : float
        The cosine within which every row of the pool has a row of the sample.
    """
    most = min(int(_GROWTH * size), MOST_SAMPLED)
    rows, closeness = list(range(kept)), np.full(len(vectors), -2, np.float32)
    _draw_near(closeness, vectors, rows)
    rows += _farthest(vectors, closeness, size - kept, np.inf)
    rows += _farthest(vectors, closeness, most + 1 - len(rows), reach - _SLACK)
    if len(rows) > most:
        return choose_sample(vectors, size)
    return np.array(rows, np.intp), min(max(reach, float(closeness.min())), 1)


def _farthest(vectors: np.ndarray, closeness: np.ndarray, count: int, limit: float) -> list[int]:
    """Take up to `count` rows in turn, each the farthest from the sample, if it is under `limit`.

    The farthest rows are worked through as a block, until a row outside it may be farther.
    """
    taken: list[int] = []
    while len(taken) < count and closeness.min() < limit:
        order = np.argsort(closeness, kind="stable")
        block, start = order[:_BLOCK], len(taken)
        bar = closeness[order[_BLOCK]] if len(order) > _BLOCK else np.inf
        cosines, local = vectors[block] @ vectors[block].T, closeness[block]
        np.fill_diagonal(cosines, np.inf)
        while len(taken) < count and local.min() < limit and local.min() <= bar:
            taken.append(int(block[best := local.argmin()]))
            local = np.maximum(local, cosines[best])
        _draw_near(closeness, vectors, taken[start:])
    return taken


def _draw_near(closeness: np.ndarray, vectors: np.ndarray, rows: list[int]) -> None:
    """Raise each row's cosine with the sample, in place, as `rows` join the sample."""
    if rows:
        joined = vectors[rows].T
        for batch in batches(len(vectors), len(rows)):
            np.maximum(closeness[batch], (vectors[batch] @ joined).max(1), out=closeness[batch])
        closeness[rows] = np.inf
