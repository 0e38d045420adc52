"""The units of work in growing the forest, counting words and running EM."""

from functools import lru_cache

import numpy as np

from ..methods import plsa, topics
from ..methods.embedding import Embedding
from ..methods.forest import Forest
from ..storage.arrays import Group
from ..storage.selection import Selection
from ..storage.zeroshot import read_histograms, write_histograms
from .resident import Resident
from .zeroshot import Fitting, sums_in_part


def grow_trees(numbers: range, fitting: Fitting, width: int) -> Forest:
    points, labels = fitting.read_sample("points")
    return topics.grow_trees(numbers, points, labels, width, fitting.taxonomy, fitting.settings)


def count_words(
    job: tuple[Selection, Group], embedding: Embedding | None, forest: Forest, width: int
) -> Group:
    """Write the histograms of one part of the training images, which become one shard."""
    part, shard = job
    points = embedding(part.features()) if embedding else part.features()
    write_histograms(shard, topics.count_words(forest, points, width), part.rows)
    return shard


def load_shard(shard: Group) -> Resident[plsa.Counts]:
    return Resident(plsa.fastest_form(read_histograms(shard)))


def em_step(
    shard: Resident[plsa.Counts],
    current: Resident[np.ndarray] | None,
    previous: Resident[np.ndarray] | None,
    checkpoint: Group,
    momentum: float,
) -> tuple[Resident[np.ndarray], tuple[np.ndarray, float]]:
    """A shard's next mixtures, which stay here, and its counts and likelihood, which travel."""
    counts, known = shard.value(), _topics(checkpoint)

    def mixtures(kept: Resident[np.ndarray] | None) -> np.ndarray:
        return kept.value() if kept else plsa.even_mixtures(plsa.size_of(counts)[0], known.shape[1])

    start = plsa.leap(mixtures(current), mixtures(previous), momentum, axis=1)
    reached, expected, likelihood = plsa.em_step(counts, start, known)
    return Resident(reached), (expected, likelihood)


def sum_mixtures(mixtures: Resident[np.ndarray], labels: np.ndarray) -> np.ndarray:
    return sums_in_part(mixtures.value(), labels)


@lru_cache(maxsize=1)
def _topics(checkpoint: Group) -> np.ndarray:
    return checkpoint.read("topics")
