"""Proposed classes: groups of new images that are about as alike as the images of a known class."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..odds import probability
from ..typicality.prototypes import group_moments
from ..vectors import unit
from .novelty import Known

LINKED_ROWS = 6000  # the most images that are clustered; any others join those clusters
#: A cluster's mean cosine must reach this far from that between known classes to that within them.
COHESION = 0.7
#: Only images with more novelty than this are clustered.
CANDIDATE = 0.15
#: The fewest different images in a proposed class.
LEAST_IMAGES = 3
#: The log odds that a cluster is of a new class are the first, plus the others times its mean
#: novelty, the logarithm of its size, its likeness to a known class, and the logarithm of the
#: split's share of new images. They were fitted to collections from which classes were held out.
OFFSET, PER_NOVELTY, PER_SIZE, PER_LIKENESS, PER_SHARE = 1.9, 3.9, 1.1, -6.4, 0.8


class Clusters(NamedTuple):
    """Clusters of some images.

    Attributes
    ----------
    numbers : int array of shape (n,)
        Each image's cluster, or -1.
    likeness : array of shape (cluster,)
        The highest cosine between a cluster's mean and that of a known class.
    """

    numbers: np.ndarray
    likeness: np.ndarray


def cluster(sample: np.ndarray, others: Iterable[np.ndarray], known: Known) -> Clusters:
    """Cluster images by average linkage, and stop at the breadth of a known class.

    Parameters
    ----------
    sample : array of shape (n, feature)
        The scaled features of at least two images, and at most `LINKED_ROWS`.
    others : iterable of arrays of shape (m, feature)
        Further images, each of which joins the cluster that it would be linked to, if any.
    known : Known

    Returns
    -------
    Clusters
        Those of the sample, and then of the others.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    points, members = unit(sample), unit(known.features)
    least = _least_cosine(members, known.labels)
    distances = squareform(np.maximum(1 - points @ points.T, 0), checks=False)
    found = [fcluster(linkage(distances, "average"), 1 - least, "distance") - 1]
    means, _ = _means(points, found[0])
    for features in others:
        cosines = unit(features) @ means.T
        found.append(np.where(cosines.max(axis=1) >= least, cosines.argmax(axis=1), -1))

    # The centre of a few classes is nearly one of them, so it counts for less.
    centre = members.mean(axis=0) * (1 - 1 / len(np.unique(known.labels))) ** 3
    new, new_lengths = _means(unit(points - centre), found[0])
    old, old_lengths = _means(unit(members - centre), known.labels)
    likeness = (new @ (old / old_lengths[:, None]).T).max(axis=1) / new_lengths
    return Clusters(np.concatenate(found), likeness.clip(0, 1))


def cluster_novelty(
    clusters: Clusters, novelty: np.ndarray, copy_keys: np.ndarray, share: float
) -> np.ndarray:
    """Judge clusters as a whole. A few images must be plainly new, but many may each be in doubt.

    Parameters
    ----------
    clusters : Clusters
    novelty : array of shape (n,)
    copy_keys : array of shape (n,)
        A number that each image shares with its copies, which count once.
    share : float
        The share of the split that seems new.

    Returns
    -------
    array of shape (n,)
        The chance that each image's cluster is of a new class. It is NaN without a cluster of at
        least `LEAST_IMAGES`.
    """
    _, first = np.unique(copy_keys, return_index=True)
    first, count = first[clusters.numbers[first] >= 0], len(clusters.likeness)
    sizes = np.bincount(clusters.numbers[first], minlength=count).clip(1)
    log_odds = (
        OFFSET
        + PER_NOVELTY * np.bincount(clusters.numbers[first], novelty[first], count) / sizes
        # Beyond some size, more images only confirm that the cluster exists.
        + PER_SIZE * np.log(np.minimum(sizes, 50))
        + PER_LIKENESS * clusters.likeness
        + PER_SHARE * np.log(np.clip(share, 0.005, 0.05))
    )
    chances = np.where(sizes >= LEAST_IMAGES, probability(log_odds), np.nan)
    return np.append(chances, np.nan)[clusters.numbers]


def _means(points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean of unit vectors, and the length that it would have with no end of them."""
    moments = group_moments(points, groups)
    sizes = moments.counts
    products, pairs = np.einsum("ij,ij->i", moments.sums, moments.sums) - sizes, sizes * (sizes - 1)
    squared = (products + 6 * products.sum() / max(pairs.sum(), 1)) / (pairs + 6)
    return (moments.sums / sizes[:, None]).astype(np.float32), np.sqrt(np.maximum(squared, 0.02))


def _least_cosine(points: np.ndarray, labels: np.ndarray) -> float:
    def usual(step: int, same: bool) -> float:
        pairs = (labels == np.roll(labels, step)) == same
        cosines = np.einsum("ij,ij->i", points, np.roll(points, step, axis=0))[pairs]
        return float(np.median(cosines)) if len(cosines) else 0.0

    between = usual(len(labels) // 2, False)
    return between + COHESION * (usual(1, True) - between)
