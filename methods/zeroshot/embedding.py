"""The space in which classes are compared by cosine: features, whitened within classes."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from ..scaling import Scaling, fit_scaling
from ..vectors import unit
from .hierarchy import Taxonomy

_MOST_AXES = 512
#: How far the scatter of classes within their groups counts as noise, beside that of images.
_SIBLING_NOISE = 0.3


@dataclass(frozen=True)
class Embedding:
    power: float
    centre: np.ndarray  # (feature,)
    axes: np.ndarray  # (feature, axis)
    scaling: Scaling = field(default_factory=Scaling)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return unit((_levelled(self.scaling(features), self.power) - self.centre) @ self.axes)


def fit_embedding(features: np.ndarray, labels: np.ndarray, taxonomy: Taxonomy) -> Embedding:
    """Whiten the shrunk scatter of `features` around the means of their seen classes."""
    scaling = fit_scaling(features, labels)
    # Histograms and rectified activations compare better by their square roots.
    power = 1.0 if _signed(features, scaling) else 0.5
    points = _levelled(scaling(features), power)
    centre = points.mean(axis=0)
    points -= centre
    width = points.shape[1]
    basis = _principal_axes(points) if width > _MOST_AXES else np.eye(width, dtype=np.float32)
    points = points @ basis
    means = class_sums(points, labels, taxonomy.seen) / np.bincount(labels)[:, None].astype("f4")
    points -= means[labels]
    members = taxonomy.membership[: taxonomy.seen].astype(np.float32)
    siblings = members @ members.T * ~np.eye(taxonomy.seen, dtype=bool)
    counts = siblings.sum(axis=1, keepdims=True)
    apart = (means - siblings @ means / np.maximum(counts, 1)) * (counts > 0)
    scatter = points.T @ points / len(points) + _SIBLING_NOISE * apart.T @ apart / len(apart)
    variances, directions = np.linalg.eigh(scatter)
    scales = np.sqrt(np.maximum(variances, 0) + variances.mean() + 1e-12)
    return Embedding(power, centre, basis @ (directions / scales), scaling)


def between_classes(embedding: Embedding, means: np.ndarray, most: int = 256) -> Embedding:
    """Keep only the directions in which the embedded class `means` differ."""
    directions = np.linalg.svd(unit(means), full_matrices=False)[2][:most]
    return replace(embedding, axes=embedding.axes @ directions.T)


def class_sums(values: np.ndarray | sparse.csr_array, labels: np.ndarray, count: int) -> np.ndarray:
    """The sum of the rows of each of `count` classes."""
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


def _levelled(features: np.ndarray, power: float) -> np.ndarray:
    features = np.asarray(features, np.float32)
    return unit(features if power == 1 else np.copysign(np.abs(features) ** power, features))


def _principal_axes(points: np.ndarray) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(points, min(_MOST_AXES, len(points)), n_iter=2, random_state=0)[2].T  # pyright: ignore[reportArgumentType]
