"""The topic model: a forest turns an image into words, and pLSA turns words into topics.

An image is a *document* d, a leaf of a tree is a *word* w, and z is a *topic*. An image's *mixture*
is p(z|d). What a tree classifies is a *sample*: a whole image, or one cell of it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from . import plsa
from .embedding import class_sums
from .forest import Forest, grow_tree, join, split_labels
from .hierarchy import Taxonomy
from .methods import Recipe

#: The most local samples that one tree learns from.
_TREE_SAMPLES = 2**16


@dataclass(frozen=True)
class TopicModel:
    """A fitted forest with its topics.

    Attributes
    ----------
    forest : Forest
        The trees, whose leaves are the words.
    sample_width : int
        The length of the samples that the trees take.
    topics : ndarray of shape (word, topic)
        p(w|z).
    """

    forest: Forest
    sample_width: int
    topics: np.ndarray

    def mixtures(self, points: np.ndarray, steps: int) -> np.ndarray:
        """p(z|d) of `points`, of shape (image, topic), after `steps` steps of EM."""
        return plsa.fold_in(self.forest.histograms(points, self.sample_width), self.topics, steps)


def fit_topic_model(
    points: np.ndarray,
    labels: np.ndarray,
    sample_width: int | None,
    taxonomy: Taxonomy,
    recipe: Recipe,
) -> tuple[TopicModel, np.ndarray]:
    """Fit a topic model in one process. The flow runs the same steps on a cluster.

    Parameters
    ----------
    points : ndarray of shape (image, axis)
        The training images, after the method's embedding.
    labels : ndarray of shape (image,)
        Their classes, as indices into `taxonomy`.
    sample_width : int or None
        The length of one cell's features, if the images have cells.
    taxonomy : Taxonomy
        Gives the groups, which are the trees' coarse labels.
    recipe : Recipe
        The sizes and choices.

    Returns
    -------
    model : TopicModel
        The forest and the topics.
    mixtures : ndarray of shape (image, topic)
        p(z|d) of the training images.
    """
    width = local_width(points, sample_width, recipe)
    forest = grow_trees(range(recipe.trees), points, labels, width, taxonomy, recipe)
    counts = forest.histograms(points, width)
    start = initial_topics(counts, labels, taxonomy, recipe)
    learnt, mixtures, _ = plsa.fit(counts, start, recipe.tolerance, recipe.iterations)
    return TopicModel(forest, width, smoothed(learnt, recipe)), mixtures


def local_width(points: np.ndarray, sample_width: int | None, recipe: Recipe) -> int:
    """The length of a tree's samples: a cell's if the recipe takes cells, or else an image's."""
    return sample_width if sample_width and recipe.local_samples else points.shape[1]


def grow_trees(
    numbers: Iterable[int],
    points: np.ndarray,
    labels: np.ndarray,
    sample_width: int,
    taxonomy: Taxonomy,
    recipe: Recipe,
) -> Forest:
    """Grow some of the forest's trees. Each depends only on its number, wherever it is grown.

    Parameters
    ----------
    numbers : iterable of int
        Which trees to grow.
    points, labels, taxonomy, recipe
        As for `fit_topic_model`.
    sample_width : int
        The length of a sample, as `local_width` gives it.

    Returns
    -------
    Forest
        The trees, in the order of `numbers`.
    """
    samples, trees = points.reshape(-1, sample_width), []
    for number in numbers:
        rng = np.random.default_rng([recipe.seed, number])
        chosen = np.sort(rng.choice(len(samples), min(len(samples), _TREE_SAMPLES), replace=False))
        fine = labels[chosen // (len(samples) // len(points))]
        targets = split_labels(recipe.codebook, number, taxonomy.draw_groups(rng)[fine], fine)
        trees.append(grow_tree(samples[chosen], targets, recipe.leaves, recipe.splitter, rng))
    return join(trees)


def initial_topics(
    counts: sparse.csr_array, labels: np.ndarray, taxonomy: Taxonomy, recipe: Recipe
) -> np.ndarray:
    """Choose the topics that EM starts from: random ones, or else the words of each class.

    With fewer topics than classes, the classes of one group share a topic. With more, a class has
    several, which a little noise makes different.

    Parameters
    ----------
    counts : CSR array of shape (image, word)
        The histograms of training images.
    labels, taxonomy, recipe
        As for `fit_topic_model`.

    Returns
    -------
    ndarray of shape (word, topic)
        p(w|z).
    """
    seen, topics = taxonomy.seen, recipe.topics
    noise = plsa.random_topics(plsa.size_of(counts)[1], topics, recipe.seed)
    if recipe.random_start:
        return noise
    by_group = np.argsort(taxonomy.membership[:seen].argmax(axis=1), kind="stable")
    steps = np.arange(max(seen, topics))
    words = plsa.normalised(class_sums(counts, labels, seen).T).T
    seeds = class_sums(
        words[by_group[steps * seen // len(steps)]], steps * topics // len(steps), topics
    )
    return plsa.normalised(np.ascontiguousarray(seeds.T) + 0.01 * noise)


def smoothed(topics: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Smooth p(w|z) as the recipe asks, so that one stray word cannot rule a topic out."""
    if not recipe.smoothing:
        return topics
    return plsa.normalised(topics + recipe.smoothing * topics.mean(axis=1, keepdims=True))
