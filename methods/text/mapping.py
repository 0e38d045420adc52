"""The map from a store's features to the text model's space, by kernel ridge regression."""

from dataclasses import dataclass

import numpy as np

from ..scaling import Scaling
from ..vectors import batches, unit

_RIDGE = 0.2
# An image borrows from this many sampled images, which averages out some of the model's noise.
_LENDERS = 3
_SAME_IMAGE = 0.999


@dataclass(frozen=True)
class TextMap:
    """Predicts the text model's embedding of any image from its features.

    Attributes
    ----------
    centre : array of shape (feature,)
        The mean direction of the sample's features.
    landmarks : array of shape (sampled, feature)
        The sample's `directions`.
    weights : array of shape (sampled, dimension)
        The regression's coefficients.
    mean : array of shape (dimension,)
        The mean embedding of the sample.
    fitted : array of shape (sampled, dimension)
        The regression's values for the sample, at unit length.
    scaling : Scaling
        Is applied to features first.
    """

    centre: np.ndarray
    landmarks: np.ndarray
    weights: np.ndarray
    mean: np.ndarray
    fitted: np.ndarray
    scaling: Scaling

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Map features of shape (n, feature) to unit embeddings of shape (n, dimension)."""
        return self.place(features)[0]

    def place(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the embedding of each row of features, and the number of its nearest landmark."""
        embeddings = np.empty((len(features), len(self.mean)), np.float32)
        nearest = np.empty(len(features), np.int32)
        for batch in batches(len(features), len(self.landmarks)):
            cosines = directions(self.scaling(features[batch]), self.centre) @ self.landmarks.T
            predicted = unit(_kernel(cosines) @ self.weights + self.mean)
            rows, best = np.arange(len(cosines)), cosines.argmax(axis=1)
            nearest[batch] = best
            own = cosines[rows, best] > _SAME_IMAGE
            cosines[rows[own], best[own]] = -1
            for _ in range(_LENDERS):
                best = cosines.argmax(axis=1)
                predicted += cosines[rows, best].clip(0)[:, None] / _LENDERS * self.fitted[best]
                cosines[rows, best] = -1
            embeddings[batch] = unit(predicted)
        return embeddings, nearest


def directions(features: np.ndarray, centre: np.ndarray | None = None) -> np.ndarray:
    """Unit rows without their common `centre`, which by default is their own mean."""
    rows = unit(features)
    return unit(rows - (rows.mean(axis=0) if centre is None else centre))


def fit_text_map(
    features: np.ndarray, embeddings: np.ndarray, scaling: Scaling | None = None
) -> TextMap:
    """Learn the map from a sample of images. No labels are used.

    Parameters
    ----------
    features : array of shape (sampled, feature)
        The store's features of the images.
    embeddings : array of shape (sampled, dimension)
        The text model's unit embeddings of the same images.
    scaling : Scaling, optional
        The store's scaling. By default the features are taken as they are.

    Returns
    -------
    TextMap
    """
    from scipy.linalg import solve  # A query needs only the other functions.

    scaling, embeddings = scaling or Scaling(), embeddings.astype(np.float32)
    centre, mean = unit(scaling(features)).mean(axis=0), embeddings.mean(axis=0)
    landmarks = directions(scaling(features), centre)
    gram = _kernel(landmarks @ landmarks.T)
    gram[np.diag_indices_from(gram)] += _RIDGE
    weights = solve(gram.T, embeddings - mean, assume_a="pos", overwrite_a=True)
    # The system that was solved gives the fitted values without another product.
    fitted = unit(embeddings - _RIDGE * weights)
    return TextMap(centre, landmarks, weights, mean, fitted, scaling)


def _kernel(cosines: np.ndarray) -> np.ndarray:
    """A wide Gaussian kernel on the sphere."""
    shifted = cosines - 1
    return np.exp(shifted, out=shifted)
