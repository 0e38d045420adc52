"""The logits that each training row would get from heads fitted to all the other rows.

Logits from out of fold are honest, but they change with the luck of which rows share a fold.
Leaving out only the row involves no luck, and spares a small class a fifth of its images. It needs
no refitting either: it moves one class's mean, and takes one outer product from the scatter matrix,
whose inverse then follows from the Sherman-Morrison formula. The shrinkage stays that of the whole
collection.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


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
    separations : array of shape (fold + 1, class)
        The squared whitened length of each class's offset, in each fold's head and then in the
        head that saw all folds.
    basis : array of shape (feature, direction), or None
        The projection of wide features.
    """

    counts: np.ndarray
    centre: np.ndarray
    offsets: np.ndarray
    whitener: np.ndarray
    scatter_weight: np.ndarray
    separations: np.ndarray
    basis: np.ndarray | None

    def evidence(
        self, features: np.ndarray, labels: np.ndarray, removed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Score rows, each as if it had never been seen.

        Parameters
        ----------
        features : array of shape (n, feature)
            After scaling.
        labels : int array of shape (n,)
        removed : bool array of shape (n,)
            Whether the heads were fitted to the row. Its class must then have another.

        Returns
        -------
        discriminant, directions : arrays of shape (n, class)
            The logits of the two heads.
        alignments : array of shape (n, class)
            The whitened cosine between the row and each class's mean, both from the centre.
        """
        points, counts = self._points(features), self.counts[labels, None]
        # The class's mean moves away from the row by this share of the distance between them.
        retreat = removed[:, None] / np.maximum(counts - 1, 1)
        discriminant, alignments = self._discriminant(points, labels, counts * retreat, retreat)
        return (
            _centred(discriminant),
            _centred(self._directions(points, labels, retreat)),
            alignments,
        )

    def alignments(self, features: np.ndarray, logits: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Turn the discriminant's logits into whitened cosines with the classes' means.

        Parameters
        ----------
        features : array of shape (n, feature)
            After scaling.
        logits : array of shape (n, class)
            What `Head.logits` gives for the features and `folds`.
        folds : int array of shape (n,)

        Returns
        -------
        array of shape (n, class)
        """
        points, squared = self._points(features) @ self.whitener, self.separations
        seen = np.maximum((squared > 0).sum(axis=1, keepdims=True), 1)
        offsets = (squared - squared.sum(axis=1, keepdims=True) / seen) / 2
        products = np.where(squared[folds] > 0, logits + offsets.astype(np.float32)[folds], 0)
        return _cosines(products, _dots(points, points), squared[folds])

    def _points(self, features: np.ndarray) -> np.ndarray:
        return (features if self.basis is None else features @ self.basis) - self.centre

    def _discriminant(
        self, points: np.ndarray, labels: np.ndarray, share: np.ndarray, retreat: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A logit is minus half the squared whitened distance to the class's mean."""
        points, means = points @ self.whitener, self.whitened_offsets
        residuals = points - means[labels]
        distance, along = _dots(residuals, residuals), _dots(residuals, points)
        # The covariance loses this multiple of the residual's outer product, so its inverse gains.
        loss = self.scatter_weight * share
        gain = loss / np.maximum(1 - loss * distance, 1e-6)

        # The means' products with the row and with its residual, and their squared lengths.
        products = points @ means.T
        overlaps = _products_of_own_class(means, labels)
        np.subtract(products, overlaps, out=overlaps)
        own, lengths = (np.arange(len(labels))[:, None], labels[:, None]), _dots(means, means)
        own_length = lengths[labels] + retreat * (retreat * distance - 2 * overlaps[own])
        products[own] -= retreat * along
        overlaps[own] -= retreat * distance
        # Any product of two vectors grows by the gain times both their products with the residual.
        squared = np.square(overlaps)
        squared *= gain
        own_length += squared[own]
        squared += lengths.T
        squared[own] = np.maximum(own_length, 0)
        overlaps *= gain * along
        products += overlaps
        logits = np.multiply(squared, -0.5, out=overlaps)
        logits += products
        return logits, _cosines(products, _dots(points, points) + gain * along**2, squared)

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


def _cosines(products: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Cosines from dot products and both squared lengths. It overwrites `products` and `second`."""
    second *= first
    second += 1e-20
    products /= np.sqrt(second, out=second)
    return products


def _products_of_own_class(means: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`means[labels] @ means.T`, which is cheap where the rows are of a few classes."""
    classes, places = np.unique(labels, return_inverse=True)
    return (means[classes] @ means.T)[places]


def _centred(logits: np.ndarray) -> np.ndarray:
    """Fitted heads are centred across the classes, and so are their logits."""
    logits -= logits.mean(axis=1, keepdims=True)
    return logits
