"""Proposed classes: groups of new images that are about as alike as the images of a known class."""

from collections.abc import Iterable

import numpy as np

from ..typicality.prototypes import group_moments
from ..vectors import unit
from .novelty import Known

LINKED_ROWS = 6000  # the most images that are clustered; any others join those clusters
#: A group's mean cosine must reach this far from that between known classes to that within them.
COHESION = 0.65
#: Only images with more novelty than this are clustered.
CANDIDATE = 0.15
#: A cluster is proposed if its members' novelty exceeds `DOUBT` by `SUPPORT` in all. So a few
#: images must be plainly new, while many that are alike may each be in doubt.
DOUBT, SUPPORT = 0.3, 1.5


def cluster(sample: np.ndarray, others: Iterable[np.ndarray], known: Known) -> np.ndarray:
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
    int array of shape (n + every m,)
        The number of each image's cluster, or -1.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    least, points = _least_cosine(known), unit(sample)
    distances = squareform(np.maximum(1 - points @ points.T, 0), checks=False)
    found = [fcluster(linkage(distances, "average"), 1 - least, "distance") - 1]
    moments = group_moments(points, found[0])
    means = (moments.sums / moments.counts[:, None]).astype(np.float32)
    for features in others:
        cosines = unit(features) @ means.T
        found.append(np.where(cosines.max(axis=1) >= least, cosines.argmax(axis=1), -1))
    return np.concatenate(found)


def supported(clusters: np.ndarray, novelty: np.ndarray, copy_keys: np.ndarray) -> np.ndarray:
    """Tell which images are in a cluster that deserves to be proposed as a class.

    Parameters
    ----------
    clusters : int array of shape (n,)
        From `cluster`.
    novelty : array of shape (n,)
    copy_keys : array of shape (n,)
        A number that each image shares with its copies, which count once.

    Returns
    -------
    bool array of shape (n,)
    """
    _, first = np.unique(copy_keys, return_index=True)
    support = np.bincount(clusters[first] + 1, novelty[first] - DOUBT, clusters.max() + 2)
    return (clusters >= 0) & (support[clusters + 1] > SUPPORT)


def _least_cosine(known: Known) -> float:
    points, labels = unit(known.features), known.labels

    def usual(step: int, same: bool) -> float:
        pairs = (labels == np.roll(labels, step)) == same
        cosines = np.einsum("ij,ij->i", points, np.roll(points, step, axis=0))[pairs]
        return float(np.median(cosines)) if len(cosines) else 0.0

    between = usual(len(labels) // 2, False)
    return between + COHESION * (usual(1, True) - between)
