"""A two-dimensional map of a collection, on which similar images lie close together.

K-means finds a few hundred landmarks, t-SNE lays those out, and each image is then placed beside
its nearest landmark. So the cost for each image is one small matrix product.
"""

from dataclasses import dataclass

import numpy as np

from .neighbours import fit_centroids
from .vectors import unit

#: The rows from which the landmarks are found.
MAP_SAMPLE = 6000

_LANDMARKS, _PERPLEXITY, _STEPS, _NEAREST = 300, 8.0, 250, 4


@dataclass(frozen=True)
class Layout:
    """The landmarks of a map.

    Attributes
    ----------
    centre : array of shape (feature,)
        The mean of the unit features, from which all directions are taken.
    landmarks : array of shape (landmark, feature)
    places : array of shape (landmark, 2)
        Where they lie, in units of the usual distance between neighbouring ones.
    """

    centre: np.ndarray
    landmarks: np.ndarray
    places: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray) -> "Layout":
        """Find the landmarks from a `sample` of scaled features, in a shuffled order."""
        centre = unit(sample).mean(axis=0)
        count = min(max(len(sample) // 4, 1), _LANDMARKS)
        landmarks = fit_centroids(unit(sample) - centre, count)
        if count < 4:
            return cls(centre, landmarks, 3 * np.eye(count, 2, dtype=np.float32))
        places = _tsne(landmarks)
        gaps = np.sqrt(np.sort(_squared_distances(places), axis=1)[:, 2])
        # Tight clusters that lie far apart would otherwise shrink to dots.
        spacing = max(np.median(gaps), np.ptp(places) / 60, 1e-3)
        return cls(centre, landmarks, places / float(spacing))

    def place(self, features: np.ndarray) -> np.ndarray:
        """Return the place of each row of some scaled `features`, of shape (n, 2)."""
        units = unit(unit(features) - self.centre)
        cosines, rows = units @ self.landmarks.T, np.arange(len(units))
        nearest = cosines.argmax(axis=1)
        best, home = cosines[rows, nearest], self.places[nearest]
        pull = np.zeros_like(home)
        cosines[rows, nearest] = -np.inf
        # An image leans toward the next landmarks, but never so far as to land between clusters.
        for _ in range(_NEAREST - 1):
            other = cosines.argmax(axis=1)
            way = self.places[other] - home
            way /= np.maximum(np.linalg.norm(way, axis=1, keepdims=True), 1)
            pull += way * np.exp(8 * (cosines[rows, other] - best))[:, None] / 3
            cosines[rows, other] = -np.inf
        # What sets it apart from its landmark spreads it out, so that only copies coincide.
        axes = np.random.default_rng(0).standard_normal((units.shape[1], 2), np.float32)
        rest = units - best[:, None] * self.landmarks[nearest]
        return (home + pull + 0.6 * rest @ axes).astype(np.float32)


def to_unit_square(places: np.ndarray) -> np.ndarray:
    """Move and scale `places` to the middle of the square from 0 to 1, keeping their shape."""
    low, high = places.min(axis=0), places.max(axis=0)
    return (0.5 + (places - (low + high) / 2) / max(float((high - low).max()), 1e-6)).clip(0, 1)


def _tsne(points: np.ndarray) -> np.ndarray:
    """Exact t-SNE (van der Maaten and Hinton, 2008).

    For so few points it takes a tenth of the time that importing scikit-learn would add to a run.
    """
    affinity = _affinities(_squared_distances(points))
    centred = points - points.mean(axis=0)
    places = np.linalg.eigh(centred @ centred.T)[1][:, -2:].astype(np.float32) / 100
    velocity = np.zeros_like(places)
    for step in range(_STEPS):
        kernel = 1 / (1 + _squared_distances(places))
        np.fill_diagonal(kernel, 0)
        force = ((4 if step < _STEPS // 4 else 1) * affinity - kernel / kernel.sum()) * kernel
        gradient = force.sum(axis=1, keepdims=True) * places - force @ places
        velocity = 0.8 * velocity - len(points) / 4 * gradient
        places = places + velocity
    return places


def _affinities(distances: np.ndarray) -> np.ndarray:
    """Symmetric probabilities of being neighbours, with each point's width found by bisection."""
    entropy = np.log(min(_PERPLEXITY, len(distances) / 3))
    distances = distances + 1e3 * np.eye(len(distances), dtype=np.float32)
    distances -= distances.min(axis=1, keepdims=True)
    log_precision, shares = np.full((len(distances), 1), 3, np.float32), distances
    for step in 0.5 ** np.arange(-1, 12):
        shares = np.exp(-distances * np.exp(log_precision))
        shares /= shares.sum(axis=1, keepdims=True)
        too_wide = -(shares * np.log(shares + 1e-12)).sum(axis=1, keepdims=True) > entropy
        log_precision += np.where(too_wide, step, -step)
    return (shares + shares.T) / (2 * len(shares))


def _squared_distances(points: np.ndarray) -> np.ndarray:
    lengths = (points * points).sum(axis=1)
    return np.maximum(lengths[:, None] + lengths - 2 * points @ points.T, 0)
