"""What workers do to fit a topic model: grow trees, count words, and take steps of EM.

A *shard* holds the histograms of one part of the training images. During EM, a shard and its p(z|d)
stay on one worker, and only counts of words by topic travel.
"""

import os
import pickle
import tempfile
import weakref
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numpy as np

from ..methods.zeroshot import plsa, topics
from ..methods.zeroshot.embedding import Embedding, embed
from ..methods.zeroshot.forest import Forest
from ..methods.zeroshot.methods import Recipe
from ..storage.store.arrays import Group
from ..storage.store.zeroshot.model import read_histograms, write_histograms
from ..storage.store.zeroshot.selection import Selection
from .zeroshot import FitContext, sums_in_part

Value = TypeVar("Value")


class OnDisk(Generic[Value]):
    """A task's result that stays on its worker without taking up the worker's memory.

    The value lies in a nameless temporary file, which goes with this object or its process. A
    million documents' weights on a thousand topics take 4 GB, and EM holds three such sets. The
    operating system keeps as much of them in memory as it can spare.

    Parameters
    ----------
    value : object
        What to keep.
    """

    def __init__(self, value: Value) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        self._file.flush()
        self._bytes = self._file.tell()

    def value(self) -> Value:
        """Read the value back."""
        return pickle.loads(os.pread(self._file.fileno(), self._bytes, 0))

    def __reduce__(self) -> tuple[Any, ...]:
        return OnDisk, (self.value(),)

    def __sizeof__(self) -> int:
        """Tells the scheduler what moving it would cost, so that tasks come to it instead."""
        return self._bytes


def grow_trees(numbers: range, context: FitContext, recipe: Recipe, width: int) -> Forest:
    """Grow the trees with these `numbers`, on the sample that is stored as "points"."""
    points, labels = context.read_sample("points")
    return topics.grow_trees(numbers, points, labels, width, context.taxonomy, recipe)


def write_shard(
    job: tuple[Selection, Group], embedding: Embedding | None, forest: Forest, width: int
) -> Group:
    """Count the words of one part of the training images, and store them as a shard.

    Parameters
    ----------
    job : (Selection, Group)
        The images, and where to write their histograms.
    embedding : Embedding or None
        The method's embedding, if it has one.
    forest : Forest
        The trees.
    width : int
        The length of the trees' samples.

    Returns
    -------
    Group
        The shard.
    """
    part, shard = job
    points = embed(part.features(), embedding)
    write_histograms(shard, forest.histograms(points, width), part.rows)
    return shard


def load_shard(shard: Group) -> OnDisk[plsa.Counts]:
    """Read a shard from the store, and keep it on this worker in the form that suits EM."""
    return OnDisk(plsa.fastest_form(read_histograms(shard)))


def em_step(
    shard: OnDisk[plsa.Counts],
    current: OnDisk[np.ndarray] | None,
    previous: OnDisk[np.ndarray] | None,
    checkpoint: Group,
    momentum: float,
) -> tuple[OnDisk[np.ndarray], tuple[np.ndarray, float]]:
    """Take one step of EM on one shard.

    Parameters
    ----------
    shard : OnDisk
        The shard's counts.
    current, previous : OnDisk or None
        Its p(z|d) after the last step and before it. None stands for the even start.
    checkpoint : Group
        Holds the p(w|z) of this step.
    momentum : float
        How far to extrapolate p(z|d) before the step.

    Returns
    -------
    mixtures : OnDisk
        The next p(z|d), which stays on this worker.
    (expected, likelihood) : (ndarray of shape (word, topic), float)
        The expected counts and the log-likelihood, which go to the flow.
    """
    counts, known = shard.value(), _topics(checkpoint)

    def mixtures(kept: OnDisk[np.ndarray] | None) -> np.ndarray:
        return kept.value() if kept else plsa.even_mixtures(plsa.size_of(counts)[0], known.shape[1])

    start = plsa.extrapolate(mixtures(current), mixtures(previous), momentum, axis=1)
    reached, expected, likelihood = plsa.em_step(counts, start, known)
    return OnDisk(reached), (expected, likelihood)


def sum_mixtures(mixtures: OnDisk[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Add up a shard's p(z|d) for each class, from the first of its sorted `labels` to the last."""
    return sums_in_part(mixtures.value(), labels)


@lru_cache(maxsize=1)
def _topics(checkpoint: Group) -> np.ndarray:
    return checkpoint.read("topics")
