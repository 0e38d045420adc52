"""Novelty: the chance that an image of a batch is of a class that the training images lack.

Two things give such an image away. It lies further from every class's mean than training images do.
And its neighbours come from the batch, where those of a known image are partly training images.
Both are averaged over the graph of nearest neighbours, which is built without regard to which
images are which. A known class that is merely common in the batch does not look new, because each
image is held against the mixture that surrounds the training images of its predicted class.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..neighbours import NEIGHBOURS, build_index, fit_centroids, nearest_cells, search
from ..odds import probability
from ..typicality.head import BASIS_SAMPLE, MAX_DIRECTIONS, principal_basis
from ..typicality.prototypes import group_moments
from ..vectors import batches, unit

LINKS = 10  # the neighbours of each image in the graph
STEPS, RESTART = 5, 0.2  # of the random walk over which the evidence is averaged
SHRINKAGE = 0.7  # of the covariance, toward a round one, before whitening
BURST = 0.3  # of the usual distance within a class; images that are closer count as one
EXACT_ROWS, CELL_ROWS = 8192, 512  # a larger graph is searched by cells of about this size
#: The log likelihood ratio of a new class is the first, plus the others times each kind of
#: evidence. They were fitted to collections from which classes had been held out.
OFFSET, PER_SHORTFALL, PER_SCARCITY = -2.5, 2.1, 15.5
#: The share of new images is estimated within these limits, so that it never overrules evidence.
LEAST_SHARE, MOST_SHARE = 0.05, 0.5


class Known(NamedTuple):
    """A sample of the training images, whose labels are not in doubt.

    Attributes
    ----------
    features : array of shape (n, feature)
        After scaling, with the rows sorted by class.
    labels : int array of shape (n,)
    """

    features: np.ndarray
    labels: np.ndarray


def novelty_evidence(features: np.ndarray, predicted: np.ndarray, known: Known) -> np.ndarray:
    """Weigh, for each image of a batch, a new class against the known ones.

    Parameters
    ----------
    features : array of shape (n, feature)
        After scaling. Of several near-copies, the first stands for all.
    predicted : int array of shape (n,)
    known : Known
        It should have images of every predicted class.

    Returns
    -------
    array of shape (n,)
        The logarithm of how much likelier the evidence is if the image is of a new class.
    """
    count = len(known.labels)
    _, classes = np.unique(np.r_[known.labels, predicted], return_inverse=True)
    pairs = np.flatnonzero(np.diff(known.labels) == 0)
    if not len(pairs):  # Nothing shows how much the images of a class may differ.
        return np.zeros(len(features), np.float32)
    # Centring a lone class would leave it no direction.
    points = _whitened(np.vstack([known.features, features]), centred=bool(classes.any()))
    usual = np.median(1 - np.einsum("ij,ij->i", points[pairs], points[pairs + 1]))
    links = _graph(points, 1 - BURST * float(usual))
    training = np.arange(len(points)) < count

    shortfall = _shortfall(_alignments(points, classes[:count]), count)
    sizes, totals = np.bincount(classes, training), np.bincount(classes)
    # Some classes are looser than others, which partly excuses their images.
    loose = np.maximum(np.bincount(classes, shortfall * training) / (sizes + 5), 0)
    shortfall -= loose[classes] / 2
    # Training images take no part in this average, so an image alone in its batch keeps its own.
    shortfall = _smooth(shortfall * ~training, links) + _smooth(training, links) * shortfall
    share = _mean_of_links(training, links)
    expected = (np.bincount(classes, share * training) + 2 * sizes / totals) / (sizes + 2)
    # After the square root, a shortage is as telling where training images are few as where many.
    scarcity = np.sqrt(_smooth(expected[classes], links)) - np.sqrt(_smooth(share, links))
    return (OFFSET + PER_SHORTFALL * shortfall + PER_SCARCITY * scarcity)[count:].astype(np.float32)


def novelty(evidence: np.ndarray, share: float) -> np.ndarray:
    """Turn `novelty_evidence`, (n,), into the chance of a new class, if a `share` is new."""
    return probability(evidence + np.log(share / (1 - share)))


def new_share(evidence: np.ndarray) -> float:
    """Estimate the share of a split that is new, by expectation-maximisation."""
    share = LEAST_SHARE
    for _ in range(20):
        # A few images cannot say much about it.
        expected = novelty(evidence, share).sum(dtype=float) / (len(evidence) + 5)
        share = min(max(expected, LEAST_SHARE), MOST_SHARE)
    return share


def _whitened(features: np.ndarray, centred: bool) -> np.ndarray:
    """Unit vectors in which the few directions that vary most do not drown the others."""
    points = unit(features)
    if points.shape[1] > MAX_DIRECTIONS:
        points = points @ principal_basis(points[:: len(points) // BASIS_SAMPLE + 1])
    points -= points.mean(axis=0) * centred
    variances, axes = np.linalg.eigh(points.T @ points)
    variances = (1 - SHRINKAGE) * variances + SHRINKAGE * variances.mean() + 1e-12
    return unit(points @ (axes / np.sqrt(variances)))


def _graph(points: np.ndarray, burst: float) -> np.ndarray:
    """Each point's `LINKS` neighbours, or -1, of which no two have a cosine above `burst`."""
    rows = np.arange(len(points))
    cells = 1 if len(points) <= EXACT_ROWS else len(points) // CELL_ROWS
    centroids = fit_centroids(points[np.random.default_rng(0).permutation(rows)], cells)
    index = build_index(centroids, nearest_cells(points, centroids)[:, 0])

    def read_vectors(entries: slice) -> np.ndarray:
        return points[index.order[entries]]

    found = search(points, index, read_vectors, own_rows=rows)
    links = found.rows
    earlier = (found.similarity > burst) & (links >= 0) & (links < rows[:, None])
    first = earlier.sum(axis=1) == 0
    usable = first[links] & (links >= 0)
    crowded = np.flatnonzero((usable.sum(axis=1) < LINKS) & (links[:, NEIGHBOURS - 1] >= 0))
    links = np.take_along_axis(np.where(usable, links, -1), np.argsort(~usable, 1, "stable"), 1)
    if len(crowded):
        again = search(points[crowded], index, read_vectors, own_rows=crowded, among=first)
        links[crowded] = again.rows
    return links[:, :LINKS]


def _mean_of_links(values: np.ndarray, links: np.ndarray) -> np.ndarray:
    return (values[links] * (links >= 0)).sum(axis=1) / np.maximum((links >= 0).sum(axis=1), 1)


def _smooth(values: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Average values over short random walks from each point."""
    smoothed = values
    for _ in range(STEPS):
        smoothed = RESTART * values + (1 - RESTART) * _mean_of_links(smoothed, links)
    return smoothed


def _alignments(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each point's highest cosine with a class's mean. The first points have `labels`.

    A training image is left out of its own class's mean. A mean's length is taken from the products
    of different members, since the noise in a small class's mean would lower all its cosines.
    """
    moments = group_moments(points[: len(labels)], labels)
    sums, sizes = moments.sums.astype(np.float32), moments.counts.astype(np.float32)
    squares = np.einsum("ij,ij->i", sums, sums)
    usual = (squares - sizes).sum() / (sizes * (sizes - 1)).sum()

    def cosines(products: np.ndarray, squares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        squared = (squares - sizes + 30 * usual) / (sizes * (sizes - 1) + 30)
        return products / (np.maximum(sizes, 1) * np.sqrt(np.maximum(squared, 0.01)))

    best, places = np.empty(len(points), np.float32), moments.groups.searchsorted(labels)
    for batch in batches(len(points), len(sums)):
        products, own = points[batch] @ sums.T, places[batch]
        found, at = cosines(products, squares, sizes), (np.arange(len(own)), own)
        found[at] = cosines(products[at] - 1, squares[own] + 1 - 2 * products[at], sizes[own] - 1)
        best[batch] = found.max(axis=1)
    return best


def _shortfall(alignments: np.ndarray, count: int) -> np.ndarray:
    """How low alignments are, on a scale on which the first `count` are standard normal."""
    levels = np.linspace(-1.5, 1.5, 7)
    knots = np.quantile(alignments[:count], [NormalDist().cdf(level) for level in levels])
    beyond = np.minimum(alignments - knots[0], 0) / max(knots[2] - knots[0], 0.01)
    # A handful of training images say little of where a class ends.
    trust = count / (count + 5)
    return -trust * np.maximum(np.interp(alignments, knots, levels) + 0.7 * beyond, -4)
