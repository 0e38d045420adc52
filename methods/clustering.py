"""How well K-means finds the classes in a descriptor: the prototype paper's Table 2."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .scaling import fit_scaling


@dataclass(frozen=True)
class Agreement:
    """Five measures of how far a clustering agrees with the labels. For each, 1 is perfect.

    Attributes
    ----------
    homogeneity : float
        How far each cluster holds only one class.
    completeness : float
        How far each class lies in only one cluster.
    v_measure : float
        The harmonic mean of those two.
    adjusted_rand : float
        The share of pairs of images on which the two agree, corrected so that chance is 0.
    adjusted_mutual_information : float
        The information that the clusters give about the labels, corrected so that chance is 0.
    """

    homogeneity: float
    completeness: float
    v_measure: float
    adjusted_rand: float
    adjusted_mutual_information: float


def agreement(labels: np.ndarray, clusters: np.ndarray) -> Agreement:
    """Measure how far `clusters` (n,) agree with `labels` (n,)."""
    scores = (
        *metrics.homogeneity_completeness_v_measure(labels, clusters),
        metrics.adjusted_rand_score(labels, clusters),
        metrics.adjusted_mutual_info_score(labels, clusters),
    )
    return Agreement(*map(float, scores))


def kmeans(descriptors: np.ndarray, clusters: int, random_state: int = 0) -> np.ndarray:
    """Cluster descriptors by K-means, keeping the tightest of ten starts. It sees no label.

    Parameters
    ----------
    descriptors : array of shape (n, size)
    clusters : int
    random_state : int

    Returns
    -------
    int array of shape (n,)
        The cluster of each row.
    """
    descriptors = fit_scaling(descriptors, columns=False)(descriptors)
    with warnings.catch_warnings():
        # A descriptor that cannot tell images apart is a result, which its score shows.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return KMeans(clusters, n_init=10, random_state=random_state).fit_predict(descriptors)  # pyright: ignore[reportArgumentType]
