"""The logits that each training row would get from heads fitted to all the other rows.

Logits from out of fold are honest, but they change with the luck of which rows share a fold.
Leaving out only the row and its exact copies involves no luck. It needs no refitting either: it
moves one class's mean, and takes one outer product from the scatter matrix, whose inverse then
follows from the Sherman-Morrison formula. The shrinkage stays that of the whole collection.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


def count_copies(keys: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Count the labelled rows that must be left out for each training row.

    Parameters
    ----------
    keys : uint64 array of shape (n,)
    labels : int array of shape (n,)
        Each row's class, or -1 if it has none.

    Returns
    -------
    int32 array of shape (n,)
        The number of labelled rows with the row's content, which includes the row itself if it
        has a label. It is -1 where `LeaveOneOut` does not apply, because those rows have other
        labels than this one, or are all that its class has.
    """
    _, content = np.unique(keys, return_inverse=True)
    copies = np.bincount(content[labels >= 0], minlength=len(keys))[content]
    agreeing = np.where(labels >= 0, _occurrences(content * (labels.max() + 2) + labels), 0)
    applies = (copies == agreeing) & (copies < _occurrences(labels))
    return np.where(applies, copies, -1).astype(np.int32)


def _occurrences(values: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[inverse]


@dataclass(frozen=True)
class LeaveOneOut:
    """What the two heads were fitted from, in a form from which a row can be taken out again.

    Attributes
    ----------
    counts : array of shape (class,)
        The number of rows in each class.
    centre : array of shape (direction,)
        The mean of the classes' means.
    offsets : array of shape (class, direction)
        Each class's mean, less the centre.
    whitener : array of shape (direction, direction)
        Multiplying rows by it turns the discriminant's shrunk covariance into the identity.
    scatter_weight : array of shape ()
        The factor of the scatter matrix in that covariance.
    basis : array of shape (feature, direction), or None
        The projection of wide features.
    """

    counts: np.ndarray
    centre: np.ndarray
    offsets: np.ndarray
    whitener: np.ndarray
    scatter_weight: np.ndarray
    basis: np.ndarray | None

    def logits(
        self, features: np.ndarray, labels: np.ndarray, copies: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Score labelled training rows, each as if it and its copies had never been seen.

        Parameters
        ----------
        features : array of shape (n, feature)
            After scaling.
        labels : int array of shape (n,)
        copies : int array of shape (n,)
            From `count_copies`. All must be positive.

        Returns
        -------
        discriminant, directions : arrays of shape (n, class)
            The logits of the two heads.
        """
        points = (features if self.basis is None else features @ self.basis) - self.centre
        copies, counts = copies.astype(np.float32)[:, None], self.counts[labels, None]
        # The class's mean moves away from the row by this share of the distance between them.
        retreat = copies / (counts - copies)
        discriminant = self._discriminant(points, labels, copies, retreat)
        directions = self._directions(points, labels, retreat)
        return _centred(discriminant), _centred(directions)

    def _discriminant(
        self, points: np.ndarray, labels: np.ndarray, copies: np.ndarray, retreat: np.ndarray
    ) -> np.ndarray:
        """A logit is minus half the squared whitened distance to the class's mean."""
        points, means = points @ self.whitener, self.whitened_offsets
        residuals = points - means[labels]
        distance = _dots(residuals, residuals)
        # The covariance loses this multiple of the residual's outer product, so its inverse gains.
        loss = self.scatter_weight * copies * (1 + retreat)
        gain = 1 / np.maximum(1 - loss * distance, 1e-6)

        logits = points @ means.T
        # Each class's distance grows by the residual's overlap with the way to that class.
        growth = _products_of_own_class(means, labels)
        growth -= logits
        growth += _dots(residuals, points)
        np.square(growth, out=growth)
        growth *= loss * gain / 2
        own = np.arange(len(labels)), labels
        growth[own] = (distance * (gain * (1 + retreat) ** 2 - 1) / 2)[:, 0]
        logits -= growth
        logits -= _dots(means, means).T / 2
        return logits

    def _directions(
        self, points: np.ndarray, labels: np.ndarray, retreat: np.ndarray
    ) -> np.ndarray:
        """A logit is the row's component along the class's offset, both from the moved centre."""
        offsets, share = self.offsets, np.float32(1 / len(self.counts))
        step = retreat * (offsets[labels] - points)
        products = points @ offsets.T
        along_step = _products_of_own_class(offsets, labels)
        along_step -= products
        along_step *= retreat
        # The centre follows the class's mean by `share` of its step. That moves the row and every
        # other offset back by as much, and the class's own offset forward by the rest.
        products -= share * along_step
        row_along_step, step_squared = _dots(points - share * step, step), _dots(step, step)
        floor = 1e-6 * np.linalg.norm(self.centre) + 1e-30

        def component(
            moved: np.float32, products: np.ndarray, along: np.ndarray, squared: np.ndarray
        ) -> np.ndarray:
            lengths = 2 * moved * along
            lengths += squared
            lengths += moved**2 * step_squared
            np.sqrt(np.maximum(lengths, 0, out=lengths), out=lengths)
            lengths += floor
            return np.divide(products + moved * row_along_step, lengths, out=lengths)

        own, squared = (np.arange(len(labels))[:, None], labels[:, None]), _dots(offsets, offsets)
        logits = component(-share, products, along_step, squared.T)
        logits[own] = component(1 - share, products[own], along_step[own], squared[labels])
        return logits

    @cached_property
    def whitened_offsets(self) -> np.ndarray:
        """The `offsets` times the `whitener`."""
        return self.offsets @ self.whitener


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The dot product of each pair of rows, as a column."""
    return np.einsum("ij,ij->i", first, second)[:, None]


def _products_of_own_class(means: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`means[labels] @ means.T`, which is cheap where the rows are of a few classes."""
    classes, places = np.unique(labels, return_inverse=True)
    return (means[classes] @ means.T)[places]


def _centred(logits: np.ndarray) -> np.ndarray:
    """Fitted heads are centred across the classes, and so are their logits."""
    logits -= logits.mean(axis=1, keepdims=True)
    return logits
