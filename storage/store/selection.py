"""Chosen rows of a split, each with its class in a zero-shot model."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...methods.zeroshot.hierarchy import Taxonomy
from .commits import TRAIN, Commit, Split

_PART_ROWS, _BATCH_ROWS = 8_192, 2_048
_SAMPLE_ROWS, _SAMPLE_BYTES = 2**15, 128 << 20


@dataclass(frozen=True)
class Selection:
    split: Split
    rows: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | np.ndarray) -> "Selection":
        return Selection(self.split, self.rows[which], self.labels[which])

    def features(self) -> np.ndarray:
        return self.split.read("features", self.rows)

    def parts(self) -> list["Selection"]:
        """One task's rows at a time: whole classes, or part of a large one."""
        bounds = [0, *(np.flatnonzero(np.diff(self.labels)) + 1).tolist(), len(self)]
        limit, edges = min(_PART_ROWS, 8 * self.split.chunk_rows), [0]
        for first, stop in pairwise(bounds):
            if stop - edges[-1] > limit:
                edges += range(first, stop, limit)
        return [self[start:stop] for start, stop in pairwise(sorted({*edges, len(self)}))]

    def batches(self) -> list["Selection"]:
        """Few enough rows at a time to hold their probabilities for every class."""
        return [self[start : start + _BATCH_ROWS] for start in range(0, len(self), _BATCH_ROWS)]

    def sample(self) -> np.ndarray:
        """Places of a bounded number of each class's images, in order of class and then content."""
        budget = min(_SAMPLE_ROWS, _SAMPLE_BYTES // (4 * self.split.width))
        order, rank = self._ranked()
        return order[rank < max(budget // len(np.unique(self.labels)), 2)]

    def fifth(self) -> np.ndarray:
        """Marks every fifth image of each class, and never its only one."""
        order, rank = self._ranked()
        return (rank % 5 == 1)[np.argsort(order)]

    def _ranked(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.lexsort((self.split.keys()[self.rows], self.labels))
        labels = self.labels[order]
        return order, np.arange(len(order)) - np.searchsorted(labels, labels)


def select(split: Split, taxonomy: Taxonomy) -> tuple[Selection, list[str]]:
    """The rows whose label is one of `taxonomy`'s classes, and the labels that are not."""
    labels, strangers = [], set()
    for names, places in _labels(split):
        indices = taxonomy.indices(names)
        strangers.update(name for name, index in zip(names, indices, strict=True) if index < 0)
        labels.append(indices[places])
    labels = np.concatenate([np.zeros(0, int), *labels])
    rows = np.flatnonzero(labels >= 0)
    return Selection(split, rows, labels[rows]), sorted(strangers - {""})


def labelled_splits(commit: Commit) -> list[Split]:
    """The splits to test on, `test` first: all but `train` that have any label."""
    others = (split for split in commit.splits.values() if split.name != TRAIN)
    labelled = [split for split in others if any(any(names) for names, _ in _labels(split))]
    return sorted(labelled, key=lambda split: split.name != "test")


def without_labels(split: Split) -> Selection:
    return Selection(split, np.arange(split.rows), np.zeros(split.rows, int))


def _labels(split: Split) -> Iterator[tuple[list[str], np.ndarray]]:
    """Block after block, the distinct labels and each row's place among them."""
    for rows in split.blocks(16):
        places: dict[str, int] = {}
        labels = split.read("label", rows).tolist()
        order = np.array([places.setdefault(label, len(places)) for label in labels], int)
        yield list(places), order
