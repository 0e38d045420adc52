"""The forest and pLSA together: from features to p(z|d), by `paper` or by `topics`."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from . import plsa
from .embedding import class_sums
from .forest import Forest, grow_tree, join, split_labels
from .hierarchy import Taxonomy
from .settings import ZeroShotSettings

#: The most local samples that one tree learns from.
_TREE_SAMPLES = 2**16
#: Stopping early leaves an image some weight on its second-best topics, which unseen classes need.
_FOLD_IN_STEPS = {"topics": 10, "paper": 40}


@dataclass(frozen=True)
class TopicModel:
    forest: Forest
    sample_width: int
    topics: np.ndarray  # (word, topic)

    def mixtures(self, points: np.ndarray, method: str) -> np.ndarray:
        counts = count_words(self.forest, points, self.sample_width)
        return plsa.fold_in(counts, self.topics, _FOLD_IN_STEPS[method])


def local_width(points: np.ndarray, sample_width: int | None, settings: ZeroShotSettings) -> int:
    """The length of a tree's samples. Only `paper` takes an image cell by cell."""
    return (sample_width if settings.method == "paper" else None) or points.shape[1]


def count_words(forest: Forest, points: np.ndarray, sample_width: int) -> sparse.csr_array:
    """Histograms of images whose rows of `points` are local samples, one after another."""
    return forest.histograms(points.reshape(len(points), -1, sample_width))


def grow_trees(
    numbers: Iterable[int],
    points: np.ndarray,
    labels: np.ndarray,
    sample_width: int,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
) -> Forest:
    """Some of the forest's trees. Each depends only on its number, wherever it is grown."""
    recipe, samples, trees = settings.recipe(taxonomy.seen), points.reshape(-1, sample_width), []
    # Random thresholds make more varied words, and cost far less with many classes.
    splitter = "best" if settings.method == "paper" else "random"
    for number in numbers:
        rng = np.random.default_rng([settings.seed, number])
        chosen = np.sort(rng.choice(len(samples), min(len(samples), _TREE_SAMPLES), replace=False))
        fine = labels[chosen // (len(samples) // len(points))]
        targets = split_labels(recipe.codebook, number, taxonomy.draw_groups(rng)[fine], fine)
        trees.append(grow_tree(samples[chosen], targets, recipe.leaves, rng, splitter=splitter))
    return join(trees)


def first_topics(
    counts: sparse.csr_array, labels: np.ndarray, taxonomy: Taxonomy, settings: ZeroShotSettings
) -> np.ndarray:
    """Where EM starts: at random for `paper`, and else from the words of each class."""
    seen, topics = taxonomy.seen, settings.recipe(taxonomy.seen).topics
    noise = plsa.random_topics(plsa.size_of(counts)[1], topics, settings.seed)
    if settings.method == "paper":
        return noise
    # With fewer topics than classes, classes of one group share; with more, the noise parts them.
    by_group = np.argsort(taxonomy.membership[:seen].argmax(axis=1), kind="stable")
    steps = np.arange(max(seen, topics))
    words = plsa.normalised(class_sums(counts, labels, seen).T).T
    seeds = class_sums(
        words[by_group[steps * seen // len(steps)]], steps * topics // len(steps), topics
    )
    return plsa.normalised(np.ascontiguousarray(seeds.T) + 0.01 * noise)


def last_topics(topics: np.ndarray, settings: ZeroShotSettings) -> np.ndarray:
    """For `topics`, smooth what EM learnt, so that one stray word cannot rule a topic out."""
    if settings.method == "paper":
        return topics
    return plsa.normalised(topics + 0.05 * topics.mean(axis=1, keepdims=True))
