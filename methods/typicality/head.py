"""The linear head: shrinkage LDA, fitted from sums that add up over any partition of the rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ..scaling import Scaling, moderating_factor
from ..vectors import saturated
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

    def scaled(self, scaling: Scaling) -> "Head":
        """A head that ranks the classes of scaled features as this one does those of raw ones."""
        if scaling.factor is None:
            return self
        weights, bias = self.weights / scaling.factor, self.bias + self.weights @ scaling.offset
        overall = moderating_factor(max(np.abs(weights).max(), np.abs(bias).max()))
        return Head(saturated(weights * overall), saturated(bias * overall))

    def unscaled(self, scaling: Scaling) -> "Head":
        """The head that gives raw features the logits that this one gives scaled ones."""
        if scaling.factor is None:
            return self
        weights = saturated(self.weights * scaling.factor)
        return Head(weights, saturated(self.bias - weights @ scaling.offset))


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


def fit_heads(
    parts: Iterable[Statistics], classes: int, basis: np.ndarray | None
) -> tuple[Head, Head]:
    """The head, and a matcher that scores each class by the direction of its mean alone.

    The matcher classifies a little worse, but few images or wrong labels disturb it less.
    """
    counts, sums, gram = _total(parts, classes)

    def fit(rule: _Rule, kept: np.ndarray, folds: tuple[Head, ...] = ()) -> Head:
        totals = counts[:, kept].sum(axis=1), sums[:, kept].sum(axis=1), gram[kept].sum(axis=0)
        weights, bias = (array.astype(np.float32) for array in _centred(rule, *totals))
        return Head(weights if basis is None else weights @ basis.T, bias, folds)

    def with_folds(rule: _Rule) -> Head:
        every = np.arange(FOLDS)
        return fit(rule, every, tuple(fit(rule, every != held_out) for held_out in every))

    return with_folds(_discriminant), with_folds(_directions)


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


@dataclass(frozen=True)
class _Classes:
    """The classes that have rows: means as `offsets` from `centre`, and their pooled scatter."""

    centre: np.ndarray
    offsets: np.ndarray
    scatter: np.ndarray
    freedom: float


_Rule = Callable[[_Classes], tuple[np.ndarray, np.ndarray]]


def _centred(
    rule: _Rule, counts: np.ndarray, sums: np.ndarray, gram: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Apply a rule, and centre its rows across classes, since a shared offset would change d."""
    seen = counts > 0
    weights, bias = np.zeros_like(sums), np.where(seen, 0, ABSENT)
    if seen.sum() > 1:
        means = sums[seen] / counts[seen, None]
        centre, scatter = means.mean(axis=0), gram - sums[seen].T @ means
        found = rule(_Classes(centre, means - centre, scatter, counts.sum() - seen.sum()))
        weights[seen], bias[seen] = (array - array.mean(axis=0) for array in found)
    return weights, bias


def _discriminant(classes: _Classes) -> tuple[np.ndarray, np.ndarray]:
    """LDA with equal priors, shrunk toward a sphere the more, the fewer rows there are."""
    width, covariance = len(classes.centre), classes.scatter / max(classes.freedom, 1)
    # Classes of one image, or constant features, leave no spread within a class to divide by.
    floor = 1e-3 * np.mean(classes.offsets**2) + 1e-10 * np.mean(classes.centre**2) + 1e-60
    variance = max(np.trace(covariance) / width, floor)
    shrinkage = max(width / (width + classes.freedom), 0.01)
    covariance = (1 - shrinkage) * covariance + shrinkage * variance * np.eye(width)
    weights = np.linalg.solve(covariance, classes.offsets.T).T
    return weights, -(weights * (classes.centre + classes.offsets / 2)).sum(axis=1)


def _directions(classes: _Classes) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.linalg.norm(classes.offsets, axis=1, keepdims=True)
    weights = classes.offsets / (lengths + 1e-6 * np.linalg.norm(classes.centre) + 1e-30)
    return weights, -weights @ classes.centre
