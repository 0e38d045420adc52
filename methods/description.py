"""An image's description: the paper's quantities, and its typicality as a percentile."""

from dataclasses import dataclass

import numpy as np

from .prototypes import Prototypes
from .vectors import batches


@dataclass(frozen=True)
class Reference:
    """The training images' fits. Class c's are `fits[edges[c]:edges[c + 1]]`, ascending."""

    fits: np.ndarray
    edges: np.ndarray

    @classmethod
    def of(cls, fits: np.ndarray, labels: np.ndarray, classes: int) -> "Reference":
        """From the fit and label of every training row. Label -1 is left out."""
        order = np.lexsort((fits, labels))[np.count_nonzero(labels < 0) :]
        return cls(fits[order], np.searchsorted(labels[order], np.arange(classes + 1)))

    def percentiles(self, fits: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """The share of each row's class that fits no better than it does.

        Shares are interpolated, and fall toward 0 below the worst member, so that new images
        keep their order even against a class of a few.
        """
        shares = np.empty(len(fits), np.float32)
        for index in np.unique(classes):
            members = self.fits[self.edges[index] : self.edges[index + 1]]
            levels, counts = np.unique(members, return_counts=True)
            rows = classes == index
            within = np.interp(fits[rows], levels, counts.cumsum() / len(members))
            shares[rows] = within / (1 + np.maximum(levels[0] - fits[rows], 0))
        return shares


@dataclass(frozen=True)
class Description:
    """One row an image. `signature` is against the predicted class, the rest against its own."""

    semantic_value: np.ndarray
    distance: np.ndarray
    typicality: np.ndarray
    signature: np.ndarray


def own_class(labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The class that an image is held against: its label, or the predicted one if it has none."""
    return np.where(labels >= 0, labels, predicted)


def describe(
    prototypes: Prototypes,
    reference: Reference,
    features: np.ndarray,
    labels: np.ndarray,
    predicted: np.ndarray,
    fits: np.ndarray,
) -> Description:
    """Describe rows whose `predicted` classes and `fits` are known. Label -1 is no label."""
    own = own_class(labels, predicted)
    parts = [
        (
            prototypes.semantic_value(features[batch], own[batch]),
            prototypes.distance(features[batch], own[batch]),
            prototypes.signatures(features[batch], predicted[batch]),
        )
        for batch in batches(len(features), 8 * features.shape[1])
    ]
    value, distance, signature = map(np.concatenate, zip(*parts, strict=True))
    return Description(value, distance, reference.percentiles(fits, own), signature)
