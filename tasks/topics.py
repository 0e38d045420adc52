"""A task's result that stays on its worker without taking up the worker's memory."""

import os
import pickle
import tempfile
import weakref
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numpy as np

from ..methods.zeroshot import plsa, topics
from ..methods.zeroshot.embedding import Embedding
from ..methods.zeroshot.forest import Forest
from ..storage.store.arrays import Group
from ..storage.store.models import read_histograms, write_histograms
from ..storage.store.selection import Selection
from .zeroshot import Fitting, sums_in_part

Value = TypeVar("Value")


class Spilled(Generic[Value]):
    """Keeps a value in a nameless temporary file, which goes with this object or its process.

    A million documents' weights on a thousand topics take 4 GB, and EM holds three such sets.
    The operating system keeps as much of them in memory as it can spare.
    """

    def __init__(self, value: Value) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        self._file.flush()
        self._bytes = self._file.tell()

    def value(self) -> Value:
        return pickle.loads(os.pread(self._file.fileno(), self._bytes, 0))

    def __reduce__(self) -> tuple[Any, ...]:
        return Spilled, (self.value(),)

    def __sizeof__(self) -> int:
        """Tells the scheduler what moving it would cost, so that tasks come to it instead."""
        return self._bytes


def grow_trees(numbers: range, fitting: Fitting, width: int) -> Forest:
    points, labels = fitting.read_sample("points")
    return topics.grow_trees(numbers, points, labels, width, fitting.taxonomy, fitting.settings)


def write_shard(
    job: tuple[Selection, Group], embedding: Embedding | None, forest: Forest, width: int
) -> Group:
    """Write the histograms of one part of the training images, which become one shard."""
    part, shard = job
    points = embedding(part.features()) if embedding else part.features()
    write_histograms(shard, topics.count_words(forest, points, width), part.rows)
    return shard


def load_shard(shard: Group) -> Spilled[plsa.Counts]:
    return Spilled(plsa.fastest_form(read_histograms(shard)))


def em_step(
    shard: Spilled[plsa.Counts],
    current: Spilled[np.ndarray] | None,
    previous: Spilled[np.ndarray] | None,
    checkpoint: Group,
    momentum: float,
) -> tuple[Spilled[np.ndarray], tuple[np.ndarray, float]]:
    """A shard's next mixtures, which stay here, and its counts and likelihood, which travel."""
    counts, known = shard.value(), _topics(checkpoint)

    def mixtures(kept: Spilled[np.ndarray] | None) -> np.ndarray:
        return kept.value() if kept else plsa.even_mixtures(plsa.size_of(counts)[0], known.shape[1])

    start = plsa.leap(mixtures(current), mixtures(previous), momentum, axis=1)
    reached, expected, likelihood = plsa.em_step(counts, start, known)
    return Spilled(reached), (expected, likelihood)


def sum_mixtures(mixtures: Spilled[np.ndarray], labels: np.ndarray) -> np.ndarray:
    return sums_in_part(mixtures.value(), labels)


@lru_cache(maxsize=1)
def _topics(checkpoint: Group) -> np.ndarray:
    return checkpoint.read("topics")
