"""Chosen rows of a split, each with its class in a zero-shot model."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ....methods.zeroshot.hierarchy import Taxonomy
from ..commits import TRAIN, Commit, Split

_PART_ROWS, _BATCH_ROWS = 8_192, 2_048
_SAMPLE_ROWS, _SAMPLE_BYTES, _SAMPLE_SCORES = 2**15, 128 << 20, 2**25


@dataclass(frozen=True)
class Selection:
    """Some images of a split. Indexing it gives a smaller selection.

    Attributes
    ----------
    split : Split
        Where the images are stored.
    rows : ndarray of shape (image,)
        Their rows in the split.
    labels : ndarray of shape (image,)
        Their classes, as indices into a model's taxonomy.
    """

    split: Split
    rows: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | np.ndarray) -> "Selection":
        return Selection(self.split, self.rows[which], self.labels[which])

    def features(self) -> np.ndarray:
        """Read the images' features, of shape (image, feature)."""
        return self.split.read("features", self.rows)

    def parts(self) -> list["Selection"]:
        """Cut images that are sorted by class into tasks: whole classes, or part of a big one."""
        bounds = [0, *(np.flatnonzero(np.diff(self.labels)) + 1).tolist(), len(self)]
        limit, edges = min(_PART_ROWS, 8 * self.split.chunk_rows), [0]
        for first, stop in pairwise(bounds):
            if stop - edges[-1] > limit:
                edges += range(first, stop, limit)
        return [self[start:stop] for start, stop in pairwise(sorted({*edges, len(self)}))]

    def batches(self) -> list["Selection"]:
        """Cut the images into batches small enough to hold their probabilities for every class."""
        return [self[start : start + _BATCH_ROWS] for start in range(0, len(self), _BATCH_ROWS)]

    def sample(self, classes: int = 1) -> np.ndarray:
        """Choose a sample that fits in memory, with the same limit for each class.

        Parameters
        ----------
        classes : int, default=1
            The number of classes that the sample is to be scored for, which also bounds it.

        Returns
        -------
        ndarray of int
            Indices into this selection, in order of class and then of content. So the sample does
            not depend on the images' names or order.
        """
        budget = min(
            _SAMPLE_ROWS, _SAMPLE_BYTES // (4 * self.split.width), _SAMPLE_SCORES // classes
        )
        order, rank = self._ranked()
        return order[rank < max(budget // max(len(np.unique(self.labels)), 1), 2)]

    def holdout_mask(self) -> np.ndarray:
        """Mark every fifth image of each class to be tested on, but never a class's only one."""
        order, rank = self._ranked()
        return (rank % 5 == 1)[np.argsort(order)]

    def _ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """The images' order by class and content, and each one's rank in its class."""
        order = np.lexsort((self.split.keys()[self.rows], self.labels))
        labels = self.labels[order]
        return order, np.arange(len(order)) - np.searchsorted(labels, labels)


def select(split: Split, taxonomy: Taxonomy) -> tuple[Selection, list[str]]:
    """Select the images of a split that belong to a model's classes.

    Parameters
    ----------
    split : Split
        The split.
    taxonomy : Taxonomy
        The model's classes.

    Returns
    -------
    images : Selection
        The images whose label is one of the classes.
    unknown : list of str
        The split's other labels, sorted.
    """
    labels, unknown = [], set()
    for names, places in _labels(split):
        indices = taxonomy.indices(names)
        unknown.update(name for name, index in zip(names, indices, strict=True) if index < 0)
        labels.append(indices[places])
    labels = np.concatenate([np.zeros(0, int), *labels])
    rows = np.flatnonzero(labels >= 0)
    return Selection(split, rows, labels[rows]), sorted(unknown - {""})


def labelled_splits(commit: Commit) -> list[Split]:
    """The splits to test on, `test` first: all but `train` that have any label."""
    others = (split for split in commit.splits.values() if split.name != TRAIN)
    labelled = [split for split in others if any(any(names) for names, _ in _labels(split))]
    return sorted(labelled, key=lambda split: split.name != "test")


def without_labels(split: Split) -> Selection:
    """Select every image of a split without reading its labels, which are all given as 0."""
    return Selection(split, np.arange(split.rows), np.zeros(split.rows, int))


def _labels(split: Split) -> Iterator[tuple[list[str], np.ndarray]]:
    """Block after block, the distinct labels and each row's place among them."""
    for rows in split.blocks(16):
        places: dict[str, int] = {}
        labels = split.read("label", rows).tolist()
        order = np.array([places.setdefault(label, len(places)) for label in labels], int)
        yield list(places), order
