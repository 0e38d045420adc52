"""The images that best cover a split, chosen without holding its features.

The candidates are divided into *cells* that are small enough to compare every pair in: the classes
of a labelled split, or else clusters. Each cell gets its share of the count.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import TypicaError
from ..methods.audit.findings import Topic
from ..methods.labelling.coverage import cover, herd, share_out, take_turns
from ..methods.neighbours import CELL_SAMPLE, fit_centroids, nearest_cells
from ..methods.vectors import batches
from ..storage.decisions.collection import DecidedCollection
from ..storage.store.commits import PART_BYTES, TRAIN, Split
from ..storage.store.models import read_scaling

MOST_ROWS = 4096  # in one cell
CLUSTER_ROWS = 1024  # the mean size of a cluster, where one cell is not enough
POOL = 20  # beyond one cell, a sample of this many candidates is enough for each choice
NEW_WEIGHT = 4  # covering an image of a new class is worth this much more than a known one

Read = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Chosen:
    """What `select_images` chose.

    Attributes
    ----------
    positions : int array of shape (n,)
        In order of choice.
    by_class : bool
        Whether the count was shared among classes.
    candidates : int
        The number of images that could have been chosen.
    skipped : dict of str to int
        The number of the split's other images, by reason.
    """

    positions: np.ndarray
    by_class: bool
    candidates: int
    skipped: dict[str, int]


class _Cell(NamedTuple):
    rows: np.ndarray
    quota: int


def select_images(
    collection: DecidedCollection, name: str, count: int, advance: Callable[[int], None]
) -> Chosen:
    """Choose the images that best cover a split.

    Parameters
    ----------
    collection : DecidedCollection
    name : str
        The split. If at least half of it is labelled, each class gets an equal share as far as its
        size allows. Otherwise the choice is among the unlabelled images.
    count : int
        The most images to choose.
    advance : callable
        Is told each time that some more images have been chosen.

    Returns
    -------
    Chosen
        It depends on the images' content, and not on their names or order.

    Raises
    ------
    TypicaError
        If there is no such split, or all its images have to be skipped.
    """
    commit = collection.commit
    split, start = commit.split(name), commit.starts[name]
    positions = start + np.arange(split.rows)
    labels, names = collection.outcome.labels[positions], np.array(list(collection.outcome.numbers))
    labelled = (names != "")[labels]
    by_class = bool(labelled.mean() >= 0.5)
    usable, skipped = np.ones(split.rows, bool), {}
    for reason, unfit in _unfit(collection, split, labelled, by_class).items():
        if found := np.count_nonzero(usable & unfit):
            usable, skipped[reason] = usable & ~unfit, int(found)
    if not usable.any():
        reasons = ", ".join(f"{reason} {found:,}" for reason, found in skipped.items())
        raise TypicaError(f"No image of {name} can be chosen ({reasons}): name another split.")
    shuffled, scaling = np.argsort(split.keys(), kind="stable"), read_scaling(commit.model)
    rows = shuffled[usable[shuffled]]

    def read(rows: np.ndarray) -> np.ndarray:
        return scaling(split.read("features", rows))

    if by_class:
        strata = _parted(rows, np.argsort(np.argsort(names))[labels[rows]])
        shares = np.ones(len(strata))

        def choose(cell: _Cell, features: np.ndarray) -> np.ndarray:
            return herd(features, cell.quota)
    else:
        weights = 1 + NEW_WEIGHT * np.nan_to_num(split.read("novelty"))
        strata = _clusters(rows[: max(MOST_ROWS, POOL * count)], read)
        shares = np.array([weights[stratum].sum() for stratum in strata])
        done = labelled & ~collection.outcome.dropped[positions]
        given = read(shuffled[done[shuffled]][:MOST_ROWS])

        def choose(cell: _Cell, features: np.ndarray) -> np.ndarray:
            return cover(features, weights[cell.rows], cell.quota, given)

    quotas = share_out(count, np.array([len(stratum) for stratum in strata]), shares)
    cells = [cell for pair in zip(strata, quotas.tolist(), strict=True) for cell in _cells(*pair)]
    picks = []
    for cell, features in _with_features(cells, read, PART_BYTES // (4 * split.width)):
        picks.append(cell.rows[choose(cell, features)])
        advance(cell.quota)
    order = take_turns(np.repeat(np.arange(len(quotas)), quotas), shares)
    return Chosen(start + np.concatenate(picks)[order], by_class, len(rows), skipped)


def _unfit(
    collection: DecidedCollection, split: Split, labelled: np.ndarray, by_class: bool
) -> dict[str, np.ndarray]:
    """The rows that are not to be chosen, by reason. Findings that were dismissed do not count."""
    span = slice(start := collection.commit.starts[split.name], start + split.rows)

    def is_open(topic: Topic) -> np.ndarray:
        return collection.outcome.dismissed[span] & topic.value == 0

    unfit = {
        "dropped": collection.outcome.dropped[span],
        "copies": ~_keepers(collection)[span] & is_open(Topic.COPY | Topic.PARTNER),
        "defective": (split.read("defect") >= 0) & is_open(Topic.PIXELS),
    }
    if not by_class:
        return unfit | {"labelled": labelled}
    doubted = split.read("review") | split.read("outlier")
    return unfit | {"doubted labels": labelled & doubted & is_open(Topic.LABEL)}


def _keepers(collection: DecidedCollection) -> np.ndarray:
    """Whether each position is the one to keep of its copies, now that some may be dropped."""
    commit = collection.commit
    alive = ~collection.outcome.dropped[: commit.images]
    if "keep" in commit.splits[TRAIN].absent:  # Such a commit knows only of identical files.
        groups, keep = commit.keys(), np.zeros_like(alive)
    elif not collection.pending:
        return commit.read("keep")
    else:
        groups, keep = commit.read("group_key"), commit.read("keep") & alive
    orphans = np.flatnonzero(alive & ~keep)
    orphans = orphans[~np.isin(groups[orphans], groups[keep])]
    keep[orphans[np.unique(groups[orphans], return_index=True)[1]]] = True
    return keep


def _parted(rows: np.ndarray, parts: np.ndarray) -> list[np.ndarray]:
    """The rows of each part that has any, in their order."""
    order = np.argsort(parts, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(parts[order])) + 1)


def _clusters(rows: np.ndarray, read: Read) -> list[np.ndarray]:
    """Divide rows, which are in a shuffled order, by k-means if they are too many for one cell."""
    if len(rows) <= MOST_ROWS:
        return [rows]
    count, ordered = len(rows) // CLUSTER_ROWS, np.sort(rows)
    centroids = fit_centroids(read(rows[: CELL_SAMPLE * count]), count)
    pieces = batches(len(rows), centroids.shape[1] // 4 + 1)
    cells = np.concatenate([nearest_cells(read(ordered[p]), centroids)[:, 0] for p in pieces])
    return _parted(rows, cells[ordered.searchsorted(rows)])


def _cells(rows: np.ndarray, quota: int) -> list[_Cell]:
    """Cut a class or a cluster, whose rows are in a shuffled order, into cells."""
    rows = rows[: max(MOST_ROWS, POOL * quota)]
    pieces = np.array_split(rows, -(-len(rows) // MOST_ROWS))
    quotas = share_out(quota, np.array([len(piece) for piece in pieces]), np.ones(len(pieces)))
    return [_Cell(*cell) for cell in zip(pieces, quotas.tolist(), strict=True) if cell[1]]


def _with_features(cells: list[_Cell], read: Read, most: int) -> Iterator[tuple[_Cell, np.ndarray]]:
    """Yield each cell with its features, of which about `most` rows are read at a time."""
    sizes = np.array([len(cell.rows) for cell in cells])
    for numbers in _parted(np.arange(len(cells)), sizes.cumsum() // most):
        features = read(np.concatenate([cells[number].rows for number in numbers]))
        pieces = np.split(features, sizes[numbers].cumsum()[:-1])
        yield from zip((cells[number] for number in numbers), pieces, strict=True)
