"""Nearest neighbours by cosine, through an inverted file.

Training rows are grouped into cells by k-means, which never sees a label, and a query searches the
few cells nearest to it. A small collection is one cell, and its search is exact.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .scaling import Scaling
from .typicality.prototypes import group_moments
from .vectors import batches, unit

NEIGHBOURS = 20
EXACT_ROWS = 16_384  # up to this many training rows make one cell
MOST_SEARCHED = 16_384  # rows of one cell, so that a mass of copies cannot make the cost quadratic
CELL_ROWS = 1024  # the mean size of a cell in a larger collection
CELL_SAMPLE = 40  # rows for each cell that k-means learns from
PROBES = 4
SAME_IMAGE = 0.999  # a neighbour this similar has no say about an image, even if it is no copy
COPY_DISTANCE = 0.0005  # by features alone, this cosine distance always means a copy
LEAST_WIDTH = 16  # with fewer features, unrelated rows often point the same way

ReadVectors = Callable[[slice], np.ndarray]


@dataclass(frozen=True)
class Neighbours:
    """The nearest training rows of some queries, the nearest first.

    Attributes
    ----------
    rows : int array of shape (n, neighbour)
        It is -1 where there are too few training rows.
    similarity : array of shape (n, neighbour)
        The cosines, with 0 where there is no row.
    """

    rows: np.ndarray
    similarity: np.ndarray

    def __getitem__(self, queries: slice | np.ndarray) -> "Neighbours":
        return Neighbours(self.rows[queries], self.similarity[queries])

    @property
    def distinct(self) -> np.ndarray:
        """Which neighbours exist and are not copies of the query, (n, neighbour)."""
        return (self.rows >= 0) & (self.similarity < SAME_IMAGE)

    def columns(self) -> dict[str, np.ndarray]:
        """Lay the neighbours out by the names of the store's columns."""
        return {
            "neighbours": self.rows,
            "neighbour_similarity": self.similarity,
            "nearest": self.rows[:, 0],
            "nearest_similarity": self.similarity[:, 0],
        }


@dataclass(frozen=True)
class Index:
    """The training rows, grouped into cells.

    The rows' `index_vectors` are large, and so are kept apart, in the order of `order`.

    Attributes
    ----------
    centroids : array of shape (cell, feature)
    order : int array of shape (training rows,)
    edges : int array of shape (cell + 1,)
        Cell c holds the training rows `order[edges[c]:edges[c + 1]]`.
    scaling : Scaling
        The centroids and vectors are of scaled features, so `search` scales its queries too.
    """

    centroids: np.ndarray
    order: np.ndarray
    edges: np.ndarray
    scaling: Scaling = field(default_factory=Scaling)


def index_vectors(features: np.ndarray) -> np.ndarray:
    """Features as the index holds them. Half precision moves a cosine by about 1e-4."""
    return unit(features).astype(np.float16)


def cell_count(rows: int) -> int:
    """The number of cells for `rows` training rows."""
    return 1 if rows <= EXACT_ROWS else rows // CELL_ROWS


def fit_centroids(sample: np.ndarray, cells: int) -> np.ndarray:
    """Find the centres of the cells by spherical k-means.

    Parameters
    ----------
    sample : array of shape (n, feature)
        Scaled training rows in a shuffled order. The first `CELL_SAMPLE` for each cell are used.
    cells : int

    Returns
    -------
    array of shape (cell, feature)
    """
    sample = sample[: CELL_SAMPLE * cells]
    centroids = unit(sample[:cells])
    for _ in range(5):
        moments = group_moments(unit(sample), nearest_cells(sample, centroids)[:, 0])
        centroids[moments.groups] = unit(moments.sums)
    return centroids


def nearest_cells(features: np.ndarray, centroids: np.ndarray, count: int = 1) -> np.ndarray:
    """Each row's `count` nearest cells, the nearest first, (n, count)."""
    cells = np.empty((len(features), min(count, len(centroids))), np.int32)
    for batch in batches(len(features), len(centroids)):
        closeness = features[batch] @ centroids.T
        for rank in range(cells.shape[1]):
            cells[batch, rank] = best = closeness.argmax(axis=1)
            closeness[np.arange(len(best)), best] = -np.inf
    return cells


def build_index(centroids: np.ndarray, cells: np.ndarray) -> Index:
    """The index of training rows whose nearest cells are `cells`, (n,)."""
    order = np.argsort(cells, kind="stable")
    return Index(centroids, order, np.searchsorted(cells[order], np.arange(len(centroids) + 1)))


def search(
    features: np.ndarray,
    index: Index,
    read_vectors: ReadVectors,
    *,
    own_rows: np.ndarray | None = None,
    among: np.ndarray | None = None,
    count: int = NEIGHBOURS,
    probes: int = PROBES,
) -> Neighbours:
    """Find the nearest training rows of each query.

    Parameters
    ----------
    features : array of shape (n, feature)
        The queries, before scaling.
    index : Index
    read_vectors : callable
        Returns a slice of the index's vectors. Each cell that is needed is read once, in order.
    own_rows : int array of shape (n,), optional
        For queries that are training rows, their own numbers, which are left out.
    among : bool array of shape (training rows,), optional
        The training rows that may be found. By default, all may.
    count : int
        The number of neighbours.
    probes : int
        The number of cells that each query searches.

    Returns
    -------
    Neighbours
    """
    features = index.scaling(features)
    cells = nearest_cells(features, index.centroids, probes)
    # An index of the queries gives, for each cell, those that search it.
    asking = build_index(index.centroids, cells.ravel())
    rows = np.full((len(features), count + 1), -1, np.int32)
    similarity = np.full(rows.shape, -np.inf, np.float32)
    for cell in np.flatnonzero((np.diff(asking.edges) > 0) & (np.diff(index.edges) > 0)):
        members = np.arange(*index.edges[cell : cell + 2])
        if among is not None:
            members = members[among[index.order[members]]]
        if not len(members := members[:MOST_SEARCHED]):
            continue
        vectors = _read_entries(read_vectors, members)
        queries = asking.order[asking.edges[cell] : asking.edges[cell + 1]] // cells.shape[1]
        for batch in batches(len(queries), max(vectors.shape)):
            at = queries[batch]
            found, columns = _largest(unit(features[at]) @ vectors.T, count + 1)
            candidates = np.hstack([rows[at], index.order[members][columns]])
            similarity[at], kept = _largest(np.hstack([similarity[at], found]), count + 1)
            rows[at] = np.take_along_axis(candidates, kept, axis=1)
    if own_rows is not None:
        similarity[rows == own_rows[:, None]] = -np.inf
    ranks = np.lexsort((rows, -similarity))[:, :count]
    rows, similarity = (np.take_along_axis(array, ranks, axis=1) for array in (rows, similarity))
    real = np.isfinite(similarity)
    return Neighbours(np.where(real, rows, -1), np.where(real, similarity.clip(-1, 1), 0))


def _read_entries(read_vectors: ReadVectors, entries: np.ndarray) -> np.ndarray:
    """The vectors at some ascending entries of the index, read a bounded stretch at a time."""
    breaks = np.flatnonzero(np.diff((entries - entries[0]) // MOST_SEARCHED)) + 1
    stretches = np.split(entries, breaks)
    pieces = [read_vectors(slice(int(at[0]), int(at[-1]) + 1))[at - at[0]] for at in stretches]
    return np.vstack(pieces, dtype=np.float32)


def _largest(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` largest values and their columns, in no order."""
    count = min(count, values.shape[1])
    columns = np.argpartition(values, -count, axis=1)[:, -count:]
    return np.take_along_axis(values, columns, axis=1), columns
