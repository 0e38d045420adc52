"""Linear heads, fitted from sums that add up over any partition of the training rows.

A head gives each class a logit, `w.f + b`. Two are fitted. The discriminant is shrinkage linear
discriminant analysis (LDA). The direction head looks only at the direction of each class's mean:
it classifies a little worse, but few images or wrong labels disturb it less.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ..keys import FOLDS
from ..scaling import Scaling, moderating_factor
from ..vectors import saturated
from .leave_one_out import LeaveOneOut
from .prototypes import Moments, group_moments

MAX_DIRECTIONS = 1024  # wider features are projected, which bounds the scatter matrices
BASIS_SAMPLE = 4096  # the rows from which that projection is found
FULL_CLASSES = 10  # the shrinkage goes by the number of rows in at most this many classes
ABSENT = -1e30  # the bias of a class that a head has seen no image of


@dataclass(frozen=True)
class Head:
    """A linear classifier.

    Attributes
    ----------
    weights : array of shape (class, feature)
    bias : array of shape (class,)
    folds : tuple of Head
        A fitted head would vouch for the labels that it was fitted to, so `folds[k]` is a head
        that never saw fold k. A pretrained head has none.
    """

    weights: np.ndarray
    bias: np.ndarray
    folds: tuple["Head", ...] = ()

    def logits(self, features: np.ndarray, folds: np.ndarray | None = None) -> np.ndarray:
        """Return the logits, (n, class). A row whose fold is not -1 is scored out of that fold."""
        if folds is None or not self.folds or folds.max() < 0:
            return features @ self.weights.T + self.bias
        logits, heads = np.empty((len(features), len(self.bias)), np.float32), (*self.folds, self)
        for fold in np.unique(folds):
            rows = folds == fold
            logits[rows] = heads[fold].logits(features[rows])
        return logits

    def scaled(self, scaling: Scaling) -> "Head":
        """Return a head that ranks the classes of scaled features as this one does raw ones'."""
        if scaling.factor is None:
            return self
        weights, bias = self.weights / scaling.factor, self.bias + self.weights @ scaling.offset
        overall = moderating_factor(max(np.abs(weights).max(), np.abs(bias).max()))
        return Head(saturated(weights * overall), saturated(bias * overall))

    def unscaled(self, scaling: Scaling) -> "Head":
        """Return the head that gives raw features the logits that this one gives scaled ones."""
        if scaling.factor is None:
            return self
        weights = saturated(self.weights * scaling.factor)
        return Head(weights, saturated(self.bias - weights @ scaling.offset))


def principal_basis(sample: np.ndarray) -> np.ndarray:
    """Return at most `MAX_DIRECTIONS` orthonormal columns that span most of a sample's variance."""
    centred = sample - sample.mean(axis=0)
    if len(centred) <= MAX_DIRECTIONS:
        return np.linalg.qr(centred.T).Q
    # It is slow to import, and neither queries nor workers come here.
    from sklearn.utils.extmath import randomized_svd

    _, _, directions = randomized_svd(
        centred,
        MAX_DIRECTIONS,
        n_oversamples=0,
        n_iter=1,  # pyright: ignore[reportArgumentType]
        power_iteration_normalizer="LU",
        random_state=0,
    )
    return directions.T


@dataclass(frozen=True)
class Statistics:
    """All that the heads need to know of some training rows.

    Attributes
    ----------
    moments : Moments
        Grouped by `class * FOLDS + fold`.
    gram : array of shape (fold, direction, direction)
        The sum of the outer products of the rows in each fold.
    """

    moments: Moments
    gram: np.ndarray


def class_statistics(
    features: np.ndarray, labels: np.ndarray, folds: np.ndarray, basis: np.ndarray | None
) -> Statistics:
    """Sum up one part of the training rows for `fit_heads`.

    Parameters
    ----------
    features : array of shape (n, feature)
        After scaling.
    labels : int array of shape (n,)
        Rows with the label -1 are left out.
    folds : int array of shape (n,)
    basis : array of shape (feature, direction), or None
        The `principal_basis` onto which wide features are projected.

    Returns
    -------
    Statistics
    """
    known = labels >= 0
    points = features[known] if basis is None else features[known] @ basis
    folds = folds[known]
    gram = np.empty((FOLDS, points.shape[1], points.shape[1]))
    for fold in range(FOLDS):
        members = points[folds == fold].astype(np.float64)
        gram[fold] = members.T @ members
    return Statistics(group_moments(points, labels[known] * FOLDS + folds), gram)


def fit_heads(
    parts: Iterable[Statistics], classes: int, basis: np.ndarray | None
) -> tuple[Head, Head, LeaveOneOut]:
    """Fit both heads, each with its folds.

    Parameters
    ----------
    parts : iterable of Statistics
        The `class_statistics` of each part of the training rows. One is held at a time.
    classes : int
        At least two, each of which has a row.
    basis : array of shape (feature, direction), or None
        The one that `class_statistics` was given.

    Returns
    -------
    discriminant, direction_head : Head
    leave_one_out : LeaveOneOut
    """
    counts, sums, gram = _add_up(parts, classes)
    every = np.arange(FOLDS)

    def fit(rule: _Rule, kept: np.ndarray, folds: tuple[Head, ...] = ()) -> Head:
        sizes, totals = counts[:, kept].sum(axis=1), sums[:, kept].sum(axis=1)
        seen = sizes > 0
        weights, bias = np.zeros_like(totals, np.float32), np.where(seen, 0, np.float32(ABSENT))
        if seen.sum() > 1:
            found = rule(_Classes(sizes[seen], totals[seen], gram[kept].sum(axis=0)))
            # Centred across the classes, as a shared offset would change distances.
            weights[seen], bias[seen] = (array - array.mean(axis=0) for array in found)
        return Head(weights if basis is None else weights @ basis.T, bias, folds)

    def with_folds(rule: _Rule) -> Head:
        return fit(rule, every, tuple(fit(rule, every != held_out) for held_out in every))

    def separations(head: Head, kept: np.ndarray) -> np.ndarray:
        sizes, totals = counts[:, kept].sum(axis=1), sums[:, kept].sum(axis=1)
        means = totals / np.maximum(sizes, 1)[:, None]
        offsets = means - means.sum(axis=0) / max(np.count_nonzero(sizes), 1)
        weights = head.weights if basis is None else head.weights @ basis
        return np.maximum((weights * offsets).sum(axis=1), 0)

    head = with_folds(_discriminant)
    # No fold has the last number, so it goes with the head that saw them all.
    squared = [separations(h, every != fold) for fold, h in enumerate((*head.folds, head))]
    whole = _Classes(counts.sum(axis=1), sums.sum(axis=1), gram.sum(axis=0))
    return head, with_folds(_directions), _leave_one_out(whole, np.array(squared), basis)


def _add_up(parts: Iterable[Statistics], classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The counts (class, fold), the sums (class, fold, direction) and the Gram matrices."""
    counts, sums, gram = np.zeros(classes * FOLDS), None, np.zeros(())
    for part in parts:
        if sums is None:
            sums = np.zeros((classes * FOLDS, part.gram.shape[1]))
        counts[part.moments.groups] += part.moments.counts
        sums[part.moments.groups] += part.moments.sums
        gram = gram + part.gram
    assert sums is not None
    return counts.reshape(classes, FOLDS), sums.reshape(classes, FOLDS, -1), gram


class _Classes:
    """The classes that have rows: means as `offsets` from `centre`, and their pooled scatter."""

    def __init__(self, counts: np.ndarray, sums: np.ndarray, gram: np.ndarray) -> None:
        means = sums / counts[:, None]
        self.counts = counts
        self.centre = means.mean(axis=0)
        self.offsets = means - self.centre
        self.scatter = gram - sums.T @ means
        self.degrees_of_freedom = counts.sum() - len(counts)

    def shrunk_covariance(self) -> tuple[np.ndarray, float]:
        """The covariance, the rounder the fewer the rows are, and the scatter's factor in it."""
        width, freedom = len(self.centre), self.degrees_of_freedom
        covariance = self.scatter / max(freedom, 1)
        # Classes of one image, or constant features, leave no spread within a class to divide by.
        floor = 1e-3 * np.mean(self.offsets**2) + 1e-10 * np.mean(self.centre**2) + 1e-60
        variance = max(np.trace(covariance) / width, floor)
        # Whitening also magnifies the errors of the means, so the rows per class count as well.
        rows = freedom * min(FULL_CLASSES / len(self.counts), 1)
        shrinkage = max(width / (width + rows), 0.01)
        covariance = (1 - shrinkage) * covariance + shrinkage * variance * np.eye(width)
        return covariance, (1 - shrinkage) / max(freedom, 1)


#: A way to get the weights and the bias of a head.
_Rule = Callable[[_Classes], tuple[np.ndarray, np.ndarray]]


def _discriminant(classes: _Classes) -> tuple[np.ndarray, np.ndarray]:
    """LDA with equal priors."""
    covariance, _ = classes.shrunk_covariance()
    weights = np.linalg.solve(covariance, classes.offsets.T).T
    return weights, -(weights * (classes.centre + classes.offsets / 2)).sum(axis=1)


def _directions(classes: _Classes) -> tuple[np.ndarray, np.ndarray]:
    """Each class's weights are the unit vector from the centre to its mean."""
    lengths = np.linalg.norm(classes.offsets, axis=1, keepdims=True)
    weights = classes.offsets / (lengths + 1e-6 * np.linalg.norm(classes.centre) + 1e-30)
    return weights, -weights @ classes.centre


def _leave_one_out(
    classes: _Classes, separations: np.ndarray, basis: np.ndarray | None
) -> LeaveOneOut:
    covariance, scatter_weight = classes.shrunk_covariance()
    whitener = np.linalg.inv(np.linalg.cholesky(covariance)).T
    arrays = classes.counts, classes.centre, classes.offsets, whitener, scatter_weight, separations
    return LeaveOneOut(*(np.asarray(array, np.float32) for array in arrays), basis=basis)
