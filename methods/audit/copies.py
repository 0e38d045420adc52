"""Groups of copies in a collection: their candidates, the rule for features alone, and who stays.

A *position* numbers a row among those of all the splits, and an *image* is one distinct content.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from .. import neighbours as nearest
from ..neighbours import Neighbours
from ..scaling import Scaling
from ..vectors import batches, unit
from .grouping import Candidates, Confirm, find_groups, spanning_links

#: Returns the scaled features of the rows at some positions.
ReadFeatures = Callable[[np.ndarray], np.ndarray]
#: Calls `function(item, read_features)` for each of some items, perhaps on other machines.
Run = Callable[[Callable[[Any, ReadFeatures], Any], Sequence[Any]], Iterable[Any]]
#: Takes some images, (n,), and the cosine distances in their lists of neighbours, (n, neighbour).
#: Marks the neighbours to compare while an image has no known copy, and those once it has one.
Gate = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_TASK_FEATURES = 1 << 25  # the numbers that one task holds
_TASK_ROWS = 1 << 16
_FARTHEST = 0.05  # the cosine distance beyond which features alone never show a copy
_SPREAD_PAIRS = 9  # the pairs of a class's rows that tell how far apart they usually are


@dataclass(frozen=True)
class Collection:
    """The rows of all splits, whose features may be too many to hold.

    Attributes
    ----------
    keys : uint64 array of shape (n,)
        The key of the content at each position.
    train : slice
        The positions of the training rows.
    width : int
        The number of features.
    read_neighbours : callable
        Yields the nearest training rows of all positions, in blocks.
    run : callable
        Does the work that needs features, as `Run` describes.
    """

    keys: np.ndarray
    train: slice
    width: int
    read_neighbours: Callable[[], Iterable[Neighbours]]
    run: Run

    @cached_property
    def images(self) -> np.ndarray:
        """The image at each position. Images are numbered in the order of their keys."""
        return np.unique(self.keys, return_inverse=True)[1].astype(np.int32)

    @cached_property
    def positions(self) -> np.ndarray:
        """The first position of each image."""
        return np.unique(self.images, return_index=True)[1]

    @property
    def task_rows(self) -> int:
        """The most rows whose features one task holds."""
        return min(_TASK_FEATURES // self.width, _TASK_ROWS)

    def cosines(self, pairs: np.ndarray) -> np.ndarray:
        """The cosine between the features of each of some pairs of positions, (pair, 2)."""
        return map_pairs(partial(self.run, _cosines), pairs, self.task_rows // 2)

    def connect(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fewest of some pairs that connect as much, and their cosines.

        Pairs of a training row and another are preferred, and then the closest.
        """
        training = np.zeros(len(self.keys), bool)
        training[self.train] = True
        cosines = self.cosines(pairs)
        order = np.lexsort((-cosines, np.equal(*training[pairs].T)))
        chosen = order[spanning_links(pairs[order])]
        return pairs[chosen], cosines[chosen]

    def search(self, images: np.ndarray, gate: Gate) -> list[Candidates]:
        """Find the neighbours that some images, in ascending order, have among each other."""
        if len(images) < 2:
            return []
        size = min(self.task_rows, nearest.EXACT_ROWS)
        pieces = [
            cell[start : start + size]
            for cell in self._cells(self.positions[images])
            for start in range(0, len(cell), size)
        ]
        tasks: dict[int, list[np.ndarray]] = {}
        for piece, end in zip(pieces, np.cumsum([len(piece) for piece in pieces]), strict=True):
            tasks.setdefault(end // self.task_rows, []).append(piece)
        found = chain.from_iterable(self.run(_search_cells, list(tasks.values())))
        return [
            _candidates(self.images[piece], lists, self.images[piece], gate)
            for piece, lists in zip(pieces, found, strict=True)
        ]

    def group(
        self, gate: Gate, confirm: Confirm, more: Sequence[Candidates] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """Group the copies among the neighbours, within and across all splits.

        Parameters
        ----------
        gate : callable
            Marks the neighbours that are worth confirming, as `Gate` describes.
        confirm : callable
            Takes pairs of positions, (pair, 2), and tells which are copies.
        more : sequence of Candidates
            Lists that were found by other means than the features.

        Returns
        -------
        group_keys : uint64 array of shape (n,)
            The smallest key in each row's group.
        pairs : int array of shape (pair, 2)
            The confirmed pairs of positions within the groups, each of two different images.
        """
        lists, start, trained = [*more], 0, self.images[self.train]
        for block in self.read_neighbours():
            at = np.arange(start, start := start + len(block.rows))
            first = self.positions[self.images[at]] == at
            lists.append(_candidates(self.images[at[first]], block[first], trained, gate))
        untrained = np.bincount(trained, minlength=len(self.positions)) == 0
        lists += self.search(np.flatnonzero(untrained), gate)
        groups, links = find_groups(
            np.bincount(self.images),
            lists,
            lambda pairs: confirm(self.positions[pairs]),
            partial(self.search, gate=gate),
        )
        return self.keys[self.positions[groups]][self.images], self.positions[links]

    def _cells(self, positions: np.ndarray) -> list[np.ndarray]:
        """Cells of similar rows. Each row is in two, so that few copies are kept apart."""
        count = nearest.cell_count(len(positions))
        if count == 1:
            return [positions]
        sample = positions[: nearest.CELL_SAMPLE * count]
        (centroids,) = self.run(partial(_fit_centroids, count=count), [sample])
        order = np.argsort(positions)
        parts = np.array_split(positions[order], len(order) // self.task_rows + 1)
        cells = np.empty((len(order), 2), np.int32)
        cells[order] = np.concatenate([*self.run(partial(_two_cells, centroids=centroids), parts)])
        index = nearest.build_index(centroids, cells.ravel())
        return np.split(positions[index.order // 2], index.edges[1:-1])


def pixel_gate(small: np.ndarray) -> Gate:
    """Make the `Gate` for a comparison of pixels, which costs too much to spend on every neighbour.

    It takes the neighbours that are very near, or clearly nearer than the last in the list. The
    images that are `small`, (image,), get more, since a little damage moves their features far.
    """

    def gate(images: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratios, first = _ratios(distances), np.arange(distances.shape[1]) == 0
        likely = (distances <= 0.1) | (ratios <= 0.7)
        damaged = small[images, None] & (distances[:, :1] > 0.2) & (ratios <= 0.9)
        return (likely & first) | (ratios <= 0.55) | damaged, likely | damaged

    return gate


def sketch_gate(images: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `Gate` for neighbours by their `alignment.sketch`."""
    likely = (distances <= 0.3) & (_ratios(distances) <= np.where(distances > 0.15, 0.7, 0.5))
    return likely, likely


def group_without_pixels(
    collection: Collection, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Group exact copies, and rows whose features are far nearer than such rows usually are.

    The limit for a row follows its farthest neighbour, and how far apart the rows of its class
    usually are. Neither shrinks when every row has a few copies.

    Parameters
    ----------
    collection : Collection
    labels : int array of shape (n,)
        Each row's class, or -1 if it has none.

    Returns
    -------
    group_keys, pairs
        As `Collection.group` returns them.
    """
    if collection.width < nearest.LEAST_WIDTH:
        return collection.keys, np.empty((0, 2), np.intp)
    limits: list[np.ndarray] = []

    def confirm(pairs: np.ndarray) -> np.ndarray:
        if not limits:  # Many collections have no candidate, and so need none.
            limits.append(_distance_limits(collection, labels))
        return 1 - collection.cosines(pairs) <= limits[0][collection.images[pairs]].min(axis=1)

    def gate(images: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        near, first = distances <= _FARTHEST, np.arange(distances.shape[1]) == 0
        return near & (first | (_ratios(distances) <= 0.2)), near

    return collection.group(gate, confirm)


def group_by_features(
    features: np.ndarray,
    keys: np.ndarray,
    labels: np.ndarray,
    neighbours: Neighbours,
    scaling: Scaling,
) -> np.ndarray:
    """Group the copies among training rows in memory, as a run on the same features does.

    Parameters
    ----------
    features : array of shape (n, feature)
        Before scaling.
    keys : uint64 array of shape (n,)
    labels : int array of shape (n,)
        Each row's class, or -1 if it has none.
    neighbours : Neighbours
        Those that the rows have among each other.
    scaling : Scaling

    Returns
    -------
    uint64 array of shape (n,)
        The smallest key in each row's group.
    """
    run = run_here(lambda positions: scaling(features[positions]))
    collection = Collection(keys, slice(None), features.shape[1], lambda: [neighbours], run)
    return group_without_pixels(collection, labels)[0]


def run_here(read_features: ReadFeatures) -> Run:
    """Make a `Run` that does its work in this process."""
    return lambda function, items: (function(item, read_features) for item in items)


def map_pairs(
    run: Callable[[list[np.ndarray]], Iterable[np.ndarray]], pairs: np.ndarray, size: int
) -> np.ndarray:
    """Measure pairs of positions in parts, each of rows that are stored near each other.

    Parameters
    ----------
    run : callable
        Takes a list of arrays of pairs, and yields a number for each pair of each array.
    pairs : int array of shape (pair, 2)
    size : int
        The most pairs in a part.

    Returns
    -------
    float32 array of shape (pair,)
    """
    order, values = np.argsort(pairs.min(axis=1), kind="stable"), np.empty(len(pairs), np.float32)
    if len(pairs):
        parts = np.array_split(pairs[order], -(-len(pairs) // size))
        values[order] = np.concatenate([*run(parts)])
    return values


def choose_keepers(
    groups: np.ndarray,
    splits: np.ndarray,
    training: np.ndarray,
    merits: Sequence[np.ndarray],
    labelled: np.ndarray | None = None,
) -> np.ndarray:
    """Mark the rows that stay when copies are removed.

    A group within one split keeps its best row. A group that spans splits keeps all its rows
    outside `train`, so that every evaluation split stays whole. If none of those has a label, it
    also keeps its best labelled row, or else the label would be lost.

    Parameters
    ----------
    groups, splits : arrays of shape (n,)
        Each row's group and split.
    training : bool array of shape (n,)
        Whether each row is in `train`.
    merits : sequence of arrays of shape (n,)
        Higher is better, and each decides only where those before it are equal. Where all are
        equal, the first row stays.
    labelled : bool array of shape (n,), optional
        Whether each row has a label. By default all have.

    Returns
    -------
    bool array of shape (n,)
    """
    labelled = np.ones_like(training) if labelled is None else labelled
    order = np.lexsort((-np.arange(len(groups)), *merits[::-1], labelled, groups))[::-1]
    _, first, group = np.unique(groups[order], return_index=True, return_inverse=True)
    best = np.empty_like(order)
    best[order] = order[first][group]
    leaks = np.isin(best, best[splits != splits[best]])
    is_best, tested = best == np.arange(len(best)), np.isin(best, best[labelled & ~training])
    return np.where(leaks, ~training | (is_best & labelled & ~tested), is_best)


def _candidates(
    owners: np.ndarray, lists: Neighbours, images: np.ndarray, gate: Gate
) -> Candidates:
    """Lists of rows as lists of the `images` that those rows hold."""
    real = lists.rows >= 0
    marks = gate(owners, np.where(real, 1 - lists.similarity, np.nan))
    close = np.stack(marks, axis=1).sum(axis=2, dtype=np.int8)
    return Candidates(owners, np.where(real, images[lists.rows], np.int32(-1)), close)


def _ratios(distances: np.ndarray) -> np.ndarray:
    """Each distance over the last in its list. A list that is not full counts as reaching far."""
    return distances / np.maximum(np.nan_to_num(distances[:, -1:], nan=1), 1e-6)


def _distance_limits(collection: Collection, labels: np.ndarray) -> np.ndarray:
    """For each image, the cosine distance within which another is its copy."""
    last, first = [], []
    for block in collection.read_neighbours():
        last.append(np.where(block.rows[:, -1] < 0, 1, 1 - block.similarity[:, -1]))
        first.append(block.rows[:, 0].copy())
    reach = np.concatenate(last)
    classes = np.where(labels < 0, labels[collection.train][np.concatenate(first)], labels) + 1
    spread = _class_spreads(collection, classes)[classes]
    # A burst that fills the list hides what lies beyond it, so only the class is left to go by.
    own = np.where(reach <= 0.03 * spread, 0.03 * spread, np.minimum(reach / 10, 0.12 * spread))
    limits = np.full(len(collection.positions), _FARTHEST, np.float32)
    np.minimum.at(limits, collection.images, own.astype(np.float32))
    return np.maximum(limits, nearest.COPY_DISTANCE)


def _class_spreads(collection: Collection, classes: np.ndarray) -> np.ndarray:
    """The median cosine distance between two images of each class, or 0 if it has only one."""
    codes = np.unique(classes.astype(np.int64) << 32 | collection.images)
    owners, positions = codes >> 32, collection.positions[codes & 0xFFFFFFFF]
    rank = np.arange(len(codes)) - np.searchsorted(owners, owners)
    later = np.flatnonzero((rank > 0) & (rank <= _SPREAD_PAIRS))
    distances = 1 - collection.cosines(np.c_[positions[later - 1], positions[later]])
    distances = distances[np.lexsort((distances, owners[later]))]
    found, starts, counts = np.unique(owners[later], return_index=True, return_counts=True)
    spreads = np.zeros(classes.max() + 1, np.float32)
    spreads[found] = distances[starts + counts // 2]
    return spreads


def _cosines(pairs: np.ndarray, read_features: ReadFeatures) -> np.ndarray:
    positions, places = np.unique(pairs, return_inverse=True)
    vectors, cosines = unit(read_features(positions)), np.empty(len(pairs), np.float32)
    for batch in batches(len(pairs), vectors.shape[1]):
        cosines[batch] = np.einsum("ij,ij->i", *vectors[places[batch].T])
    return cosines.clip(-1, 1)


def _fit_centroids(sample: np.ndarray, read_features: ReadFeatures, count: int) -> np.ndarray:
    return nearest.fit_centroids(read_features(sample), count)


def _two_cells(part: np.ndarray, read_features: ReadFeatures, centroids: np.ndarray) -> np.ndarray:
    return nearest.nearest_cells(read_features(part), centroids, 2)


def _search_cells(cells: list[np.ndarray], read_features: ReadFeatures) -> list[Neighbours]:
    """The neighbours that the rows of each cell have in it, as places in the cell."""
    edges = np.cumsum([len(cell) for cell in cells])[:-1]
    found = []
    for features in np.split(read_features(np.concatenate(cells)), edges):
        index = nearest.build_index(features[:1], np.zeros(len(features), np.intp))
        vectors, own = unit(features), np.arange(len(features))
        found.append(nearest.search(features, index, vectors.__getitem__, own_rows=own))
    return found
