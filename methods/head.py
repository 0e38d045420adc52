"""The linear head: shrinkage LDA, fitted from sums that add up over any partition of the rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .prototypes import Moments, group_moments

FOLDS = 5
MAX_DIRECTIONS = 1024  # wider features are projected, which bounds the scatter matrices
BASIS_SAMPLE = 4096
ABSENT = -1e30  # the bias of a class that a head has seen no image of


@dataclass(frozen=True)
class Head:
    """`weights` (class, feature) and `bias` (class,).

    A fitted head would vouch for its own labels, so `folds[k]` is one that never saw fold k.
    """

    weights: np.ndarray
    bias: np.ndarray
    folds: tuple["Head", ...] = ()

    def logits(self, features: np.ndarray, keys: np.ndarray | None = None) -> np.ndarray:
        """(n, class). Training rows come with their `keys`, and are judged out of fold."""
        if keys is None or not self.folds:
            return features @ self.weights.T + self.bias
        logits = np.empty((len(features), len(self.bias)), np.float32)
        for fold, head in enumerate(self.folds):
            rows = fold_of(keys) == fold
            logits[rows] = head.logits(features[rows])
        return logits


@dataclass(frozen=True)
class Statistics:
    """Some rows' moments by class * FOLDS + fold, and their Gram matrix in each fold."""

    moments: Moments
    gram: np.ndarray


def fold_of(keys: np.ndarray) -> np.ndarray:
    """Folds follow content, so that a copy of an image cannot vouch for it."""
    return (keys % np.uint64(FOLDS)).astype(np.intp)


def sample_rows(keys: np.ndarray, size: int) -> np.ndarray:
    """Up to `size` distinct images in shuffled order, whichever order the rows are in."""
    return np.unique(keys, return_index=True)[1][:size]


def principal_basis(sample: np.ndarray) -> np.ndarray:
    """At most `MAX_DIRECTIONS` orthonormal columns that span most of the sample's variance."""
    centred = sample - sample.mean(axis=0)
    if len(centred) <= MAX_DIRECTIONS:
        return np.linalg.qr(centred.T).Q
    # One step of subspace iteration, started from the first rows.
    return np.linalg.qr(centred.T @ np.linalg.qr(centred @ centred[:MAX_DIRECTIONS].T).Q).Q


def class_statistics(
    features: np.ndarray, labels: np.ndarray, keys: np.ndarray, basis: np.ndarray | None
) -> Statistics:
    """All that the head needs to know of these rows. Label -1 is left out."""
    known = labels >= 0
    points = features[known] if basis is None else features[known] @ basis
    folds = fold_of(keys[known])
    gram = np.empty((FOLDS, points.shape[1], points.shape[1]))
    for fold in range(FOLDS):
        members = points[folds == fold].astype(np.float64)
        gram[fold] = members.T @ members
    return Statistics(group_moments(points, labels[known] * FOLDS + folds), gram)


def uniform_head(width: int) -> Head:
    """The head of a lone class, in which no feature matters more than another."""
    return Head(np.full((1, width), 1 / width, np.float32), np.zeros(1, np.float32))


def fit_head(parts: Iterable[Statistics], classes: int, basis: np.ndarray | None) -> Head:
    """The full head and one for each fold, from the statistics of all training rows."""
    counts, sums, gram = _total(parts, classes)

    def fit(kept: np.ndarray, folds: tuple[Head, ...] = ()) -> Head:
        totals = counts[:, kept].sum(axis=1), sums[:, kept].sum(axis=1), gram[kept].sum(axis=0)
        weights, bias = (array.astype(np.float32) for array in _discriminant(*totals))
        return Head(weights if basis is None else weights @ basis.T, bias, folds)

    every = np.arange(FOLDS)
    return fit(every, tuple(fit(every != held_out) for held_out in every))


def _total(parts: Iterable[Statistics], classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    counts, sums, gram = np.zeros(classes * FOLDS), None, np.zeros(())
    for part in parts:
        if sums is None:
            sums = np.zeros((classes * FOLDS, part.gram.shape[1]))
        counts[part.moments.groups] += part.moments.counts
        sums[part.moments.groups] += part.moments.sums
        gram = gram + part.gram
    assert sums is not None
    return counts.reshape(classes, FOLDS), sums.reshape(classes, FOLDS, -1), gram


def _discriminant(
    counts: np.ndarray, sums: np.ndarray, gram: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """LDA with equal priors. Rows are centred across classes, since an offset would change d."""
    seen, width = counts > 0, len(gram)
    if seen.sum() < 2:
        return np.zeros_like(sums), np.where(seen, 0, ABSENT)
    means = sums / np.maximum(counts, 1)[:, None]
    centre = means[seen].mean(axis=0)
    offsets = np.where(seen[:, None], means - centre, 0)
    freedom = counts.sum() - seen.sum()
    covariance = (gram - sums.T @ means) / max(freedom, 1)
    # Classes of one image, or constant features, leave no spread within a class to divide by.
    floor = 1e-3 * np.mean(offsets[seen] ** 2) + 1e-10 * np.mean(centre**2) + 1e-30
    variance = max(np.trace(covariance) / width, floor)
    shrinkage = width / (width + freedom)
    covariance = (1 - shrinkage) * covariance + max(shrinkage, 0.01) * variance * np.eye(width)
    weights = np.linalg.solve(covariance, offsets.T).T
    bias = -(weights * (centre + offsets / 2)).sum(axis=1)
    return weights, np.where(seen, bias - bias[seen].mean(), ABSENT)
