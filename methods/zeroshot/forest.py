"""The HiC (hierarchical class) forest: entropy trees whose leaves are words (Eq. 1, 2 and 5).

All the leaves together are the *codebook*. The trees learn from two levels of labels: an image's
group is its *coarse* label, and its class is its *fine* label.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import sparse

from ..scaling import moderating_factor, usual
from ..vectors import saturated


@dataclass(frozen=True)
class Forest:
    """Trees as plain arrays, which a store can hold without pickling.

    Attributes
    ----------
    roots : ndarray of shape (tree,)
        The first node of each tree.
    feature : ndarray of shape (node,)
        The feature that a node tests, or -1 for a leaf.
    threshold : ndarray of shape (node,)
        A sample goes to the second child if its feature is above this.
    children : ndarray of shape (node, 2)
        A node's children. A leaf has its word in both places.
    """

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray

    @property
    def words(self) -> int:
        """The number of leaves in all trees."""
        return int(np.count_nonzero(self.feature < 0))

    def histograms(self, points: np.ndarray, sample_width: int) -> sparse.csr_array:
        """Count the words of images.

        Parameters
        ----------
        points : ndarray of shape (image, axis)
            Each row holds the samples of one image, one after another.
        sample_width : int
            The length of a sample.

        Returns
        -------
        CSR array of shape (image, word)
            How many of an image's samples reach each leaf.
        """
        images, each = len(points), points.shape[1] // sample_width
        flat = np.ascontiguousarray(points, np.float32).reshape(images * each, sample_width)
        words = _descend(flat, self.roots, self.feature, self.threshold, self.children).ravel()
        starts = np.arange(images + 1, dtype=np.int32) * (each * len(self.roots))
        counts = sparse.csr_array(
            (np.ones(len(words), np.float32), words, starts), shape=(images, self.words)
        )
        counts.sum_duplicates()
        return counts


def split_labels(codebook: str, tree: int, coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """Choose the labels whose summed information gain a tree maximises.

    Parameters
    ----------
    codebook : {"coarse", "fine", "jcofi", "cofi"}
        One level of labels, or each level in every other tree ("jcofi"), or both ("cofi").
    tree : int
        The tree's number.
    coarse, fine : ndarray of shape (sample,)
        The samples' groups and classes.

    Returns
    -------
    ndarray of shape (sample, 1) or (sample, 2)
        One column for each level that the tree uses.
    """
    columns = {
        "coarse": [coarse],
        "fine": [fine],
        "jcofi": [fine if tree % 2 else coarse],
        "cofi": [coarse, fine],
    }
    return np.column_stack(columns[codebook])


def grow_tree(
    samples: np.ndarray, labels: np.ndarray, leaves: int, splitter: str, rng: np.random.Generator
) -> Forest:
    """Grow one tree on a bootstrap sample. Each node tries a random few of the features.

    Parameters
    ----------
    samples : ndarray of shape (sample, feature)
        What the tree learns from.
    labels : ndarray of shape (sample, level)
        As `split_labels` gives them.
    leaves : int
        The most leaves.
    splitter : {"best", "random"}
        How to choose thresholds.
    rng : Generator
        The source of all random choices.

    Returns
    -------
    Forest
        A forest of one tree.
    """
    from sklearn.tree import DecisionTreeClassifier

    draws = np.bincount(rng.integers(len(samples), size=len(samples)), minlength=len(samples))
    # With two label columns scikit-learn averages their entropies, which ranks splits as Eq. 5.
    learner = DecisionTreeClassifier(
        criterion="entropy",
        splitter=splitter,
        max_features="sqrt",
        max_leaf_nodes=leaves,
        random_state=int(rng.integers(2**31)),
    )
    # scikit-learn takes values within 1e-7 of each other as equal.
    peaks = np.maximum(samples.max(axis=1), -samples.min(axis=1))
    factor = max(moderating_factor(usual(peaks)), 1)
    if factor > 1:
        samples = saturated(samples.astype(np.float64) * factor)
    with np.errstate(over="ignore", invalid="ignore"):  # It also sums them, to look for NaN.
        tree = learner.fit(samples, labels, sample_weight=draws).tree_
    leaf = tree.children_left < 0
    children = np.column_stack([tree.children_left, tree.children_right]).astype(np.int32)
    children[leaf] = np.arange(leaf.sum())[:, None]
    feature = np.where(leaf, -1, tree.feature).astype(np.int32)
    return Forest(np.zeros(1, np.int32), feature, tree.threshold / factor, children)


def join(forests: Sequence[Forest]) -> Forest:
    """Make one forest of several. Its words are those of `forests`, in order."""
    roots, children, nodes, words = [], [], 0, 0
    for forest in forests:
        roots.append(forest.roots + nodes)
        children.append(forest.children + np.where(forest.feature < 0, words, nodes)[:, None])
        nodes, words = nodes + len(forest.feature), words + forest.words
    return Forest(
        np.concatenate(roots, dtype=np.int32),
        np.concatenate([forest.feature for forest in forests]),
        np.concatenate([forest.threshold for forest in forests]),
        np.concatenate(children, dtype=np.int32),
    )


# Bounds are checked because the arrays may come from someone else's store.
@njit(cache=True, nogil=True, boundscheck=True)
def _descend(
    samples: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    children: np.ndarray,
) -> np.ndarray:
    """The word that each sample reaches in each tree."""
    words = np.empty((len(samples), len(roots)), np.int32)
    for sample in range(len(samples)):
        for tree in range(len(roots)):
            node = roots[tree]
            while feature[node] >= 0:
                node = children[node, int(samples[sample, feature[node]] > threshold[node])]
            words[sample, tree] = children[node, 0]
    return words
