"""The space in which classes are compared by cosine: features, whitened within classes."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from ..scaling import Scaling, fit_scaling
from ..vectors import unit
from .hierarchy import Taxonomy

_MOST_AXES = 512
_MOST_CLASS_AXES = 256
#: How far the scatter of classes within their groups counts as noise, beside that of images.
_SIBLING_NOISE = 0.3
#: Beside peers, the share of its own scatter that whitening may take from a training image.
_MEAN_LEVERAGE = 0.12


@dataclass(frozen=True)
class Embedding:
    """A map from features to points of unit length. Call it to apply it.

    Attributes
    ----------
    power : float
        The features are raised to this power: 0.5 if they are never negative, and otherwise 1.
    centre : ndarray of shape (feature,)
        The mean of the training images, after that power and at unit length.
    axes : ndarray of shape (feature, axis)
        The projection that follows the centring.
    scaling : Scaling
        Comes first, and tames features that are out of proportion.
    """

    power: float
    centre: np.ndarray
    axes: np.ndarray
    scaling: Scaling = field(default_factory=Scaling)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Map `features` of shape (image, feature) to points of shape (image, axis)."""
        return unit(self.project(features))

    def project(self, features: np.ndarray) -> np.ndarray:
        """Do the same, but keep the points' lengths."""
        return (_power_normalised(self.scaling(features), self.power) - self.centre) @ self.axes

    def between_classes(self, features: np.ndarray, labels: np.ndarray, count: int) -> "Embedding":
        """Keep only the directions in which the means of `count` classes differ."""
        means = unit(class_sums(self(features), labels, count))
        directions = np.linalg.svd(means, full_matrices=False)[2][:_MOST_CLASS_AXES]
        return replace(self, axes=self.axes @ directions.T)


def embed(features: np.ndarray, embedding: Embedding | None) -> np.ndarray:
    """Apply `embedding` to `features`, or leave them as they are if the method has none."""
    return embedding(features) if embedding else features


def fit_whitening(
    features: np.ndarray,
    labels: np.ndarray,
    taxonomy: Taxonomy | None = None,
    peers: np.ndarray | None = None,
) -> Embedding:
    """Learn the embedding in which images scatter equally in all directions around their class.

    The scatter is shrunk towards a sphere first, so that few images are enough.

    Parameters
    ----------
    features : ndarray of shape (image, feature)
        Training images of every seen class.
    labels : ndarray of shape (image,)
        Their classes, numbered from 0 without gaps.
    taxonomy : Taxonomy, optional
        Gives the groups. Differences between the classes of one group partly count as noise.
    peers : ndarray of shape (peer, feature), optional
        Unlabelled images that are to be compared with `features`. The embedding then keeps their
        directions too, and whitens only as far as it can without favouring `features`.

    Returns
    -------
    Embedding
        It has at most 512 axes.
    """
    scaling = fit_scaling(features, labels)
    # Histograms and rectified activations compare better by their square roots.
    power = 1.0 if _signed(features, scaling) else 0.5
    points = _power_normalised(scaling(features), power)
    classes = labels.max() + 1
    # Centred on itself, a single class would have no direction left.
    centre = points.mean(axis=0) * np.float32(classes > 1)
    points -= centre
    width = points.shape[1]
    basis = np.eye(width, dtype=np.float32) if width <= _MOST_AXES else None
    if basis is None:
        more = [] if peers is None else [_power_normalised(scaling(peers), power) - centre]
        basis = _principal_axes(np.vstack([points, *more]))
    points = points @ basis
    means = class_sums(points, labels, classes) / np.bincount(labels)[:, None].astype("f4")
    points -= means[labels]
    scatter = points.T @ points / len(points)
    if taxonomy:
        members = taxonomy.membership[:classes].astype(np.float32)
        siblings = members @ members.T * ~np.eye(classes, dtype=bool)
        counts = siblings.sum(axis=1, keepdims=True)
        apart = (means - siblings @ means / np.maximum(counts, 1)) * (counts > 0)
        scatter = scatter + _SIBLING_NOISE * apart.T @ apart / len(apart)
    variances, directions = np.linalg.eigh(scatter)
    floor, variances = variances.mean() + 1e-12, np.maximum(variances, 0)
    most = np.inf if peers is None else _MEAN_LEVERAGE * len(points)
    while np.sum(variances / (variances + floor)) > most:
        floor *= 1.5
    scales = np.sqrt(variances + floor)
    return Embedding(power, centre, basis @ (directions / scales), scaling)


def class_sums(values: np.ndarray | sparse.csr_array, labels: np.ndarray, count: int) -> np.ndarray:
    """Add up the rows of each class.

    Parameters
    ----------
    values : ndarray or CSR array of shape (row, column)
        The rows to add.
    labels : ndarray of shape (row,)
        The class of each row, from 0 to `count` - 1.
    count : int
        The number of classes.

    Returns
    -------
    ndarray of shape (count, column)
        The sums, which are zero for a class without rows.
    """
    rows = np.arange(len(labels))
    owners = sparse.csr_array((np.ones(len(rows), np.float32), (labels, rows)), (count, len(rows)))
    sums = owners @ values
    return sums.toarray() if isinstance(sums, sparse.csr_array) else np.asarray(sums)


def _signed(features: np.ndarray, scaling: Scaling) -> bool:
    """Whether there are negative values outside the rows and columns that are out of proportion."""
    negative = (features < 0)[~scaling.wild(features)].any(axis=0)
    if scaling.factor is not None:
        negative &= (scaling.factor == scaling.factor.max()) & (scaling.offset == 0)
    return bool(negative.any())


def _power_normalised(features: np.ndarray, power: float) -> np.ndarray:
    features = np.asarray(features, np.float32)
    return unit(features if power == 1 else np.copysign(np.abs(features) ** power, features))


def _principal_axes(points: np.ndarray) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(points, min(_MOST_AXES, len(points)), n_iter=2, random_state=0)[2].T  # pyright: ignore[reportArgumentType]
