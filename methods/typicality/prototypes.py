"""Semantic prototypes (Definitions 1 to 6 and Algorithm 1 of Vidal Pino, Nascimento and Campos)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ..vectors import saturated
from .signature import signatures

# The kinds of member of a class, in the order in which a prototype prefers them.
_KINDS = _TYPICAL, _MISCLASSIFIED, _WILD = range(3)


@dataclass(frozen=True)
class Prototypes:
    """The semantic prototype of every class (Definition 2 of the paper).

    A prototype is a class's row of the linear head, with the mean and the standard deviation of
    its typical members, which are the training images that were predicted as their label. All four
    arrays are in the units of the features.

    The methods take classes by their index, which is their place among the class names. A result
    beyond the range of float32 is given as its largest number, and never as infinity.

    Attributes
    ----------
    mean : ndarray of shape (n_classes, n_features)
        The mean `M` of each class's typical members, or of all its members if none is typical.
    std : ndarray of shape (n_classes, n_features)
        The standard deviation of the same members.
    weights : ndarray of shape (n_classes, n_features)
        The head's weights `w`, which say how much each feature matters to each class.
    bias : ndarray of shape (n_classes,)
        The head's bias `b`.

    Examples
    --------
    >>> import numpy as np
    >>> from typica.methods.descriptor import PrototypeDescriptor
    >>> X = np.array([[0.0, 1.0], [2.0, 1.0], [0.0, 5.0], [2.0, 7.0]])
    >>> model = PrototypeDescriptor(weights=[[1, -1], [1, 1]], bias=[6, 0])
    >>> prototypes = model.fit(X, ["cat", "cat", "dog", "dog"]).prototypes_
    >>> prototypes.mean.tolist()
    [[1.0, 1.0], [1.0, 6.0]]
    >>> prototypes.distance(X, np.array([0, 0, 1, 1])).tolist()
    [1.0, 1.0, 2.0, 2.0]
    """

    mean: np.ndarray
    std: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def semantic_value(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Compute the semantic value `w.f + b`, which is the class's logit (Definition 3).

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
        classes : int ndarray of shape (n_samples,)
            The index of the class to hold each row against.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        weights, bias = self.weights[classes], self.bias[classes]
        return _finite(lambda f: (weights * f).sum(axis=1) + bias, features)

    def distance_terms(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Compute what each feature adds to the distance, `|w| |f - M|`.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
        classes : int ndarray of shape (n_samples,)
            The index of the class to hold each row against.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Each row sums to the `distance`.
        """
        return _finite(lambda f: self._terms(f, self.mean[classes], classes), features)

    def distance(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Compute the distance from the prototype, `sum(|w| |f - M|)` (Definition 4).

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
        classes : int ndarray of shape (n_samples,)
            The index of the class to hold each row against.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.object_distance(features, self.mean[classes], classes)

    def object_distance(
        self, features: np.ndarray, others: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Compute the distance between images, `sum(|w| |f1 - f2|)` (Definitions 5 and 6).

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
        others : ndarray of shape (n_samples, n_features)
            The features to compare with, row by row.
        classes : int ndarray of shape (n_samples,)
            The index of the class to hold each row against.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return _finite(lambda f: self._terms(f, others, classes).sum(axis=1), features)

    def signatures(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Compute the signatures of images, the paper's descriptor (Property 3i).

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
        classes : int ndarray of shape (n_samples,)
            The index of the class to hold each row against.

        Returns
        -------
        ndarray of shape (n_samples, signature_length)
            The first half of a row sums to its `semantic_value`, and the second to its `distance`.
        """
        mean, weights, bias = self.mean[classes], self.weights[classes], self.bias[classes]
        return _finite(lambda f: signatures(f, np.abs(f - mean), weights, bias), features)

    def abstract_signatures(self) -> np.ndarray:
        """Compute the signature of each class's mean, its ideal member (Property 3ii).

        Returns
        -------
        ndarray of shape (n_classes, signature_length)
            The second half of each row is zero, as the mean is at no distance from itself.
        """
        return self.signatures(self.mean, np.arange(len(self.mean)))

    def category_signatures(self) -> np.ndarray:
        """Compute the signature of each class as a whole (Property 3iii).

        Returns
        -------
        ndarray of shape (n_classes, signature_length)
            The first half is that of `abstract_signatures`. The second sums up `|w| std`, and so
            shows how much the class varies.
        """
        weights, bias = self.weights, self.bias
        return _finite(lambda f: signatures(f, self.std.astype(f.dtype), weights, bias), self.mean)

    def _terms(self, features: np.ndarray, others: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return np.abs(self.weights[classes] * (features - others))


def _finite(formula: Callable[[np.ndarray], np.ndarray], features: np.ndarray) -> np.ndarray:
    """`formula(features)`, worked out again in float64 wherever it overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = formula(features)
    finite = np.isfinite(values)
    if finite.all():
        return values
    return np.where(finite, values, saturated(formula(features.astype(np.float64))))


@dataclass(frozen=True)
class Moments:
    """Sums over some rows, for each group that occurs among them.

    Attributes
    ----------
    groups, counts : int arrays of shape (group,)
        The groups in ascending order, and the number of rows in each.
    sums, squares : float64 arrays of shape (group, feature)
        The sum of each group's rows, and of their squares.
    """

    groups: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray


def group_moments(features: np.ndarray, groups: np.ndarray) -> Moments:
    """Sum up `features` (n, feature) by `groups` (n,)."""
    present, counts = np.unique(groups, return_counts=True)
    order = np.argsort(groups, kind="stable")
    sums, squares = np.zeros((2, len(present), features.shape[1]))
    for position, (stop, count) in enumerate(zip(counts.cumsum(), counts, strict=True)):
        members = features[order[stop - count : stop]].astype(np.float64)
        sums[position] = members.sum(axis=0)
        squares[position] = np.einsum("ij,ij->j", members, members)
    return Moments(present, counts, sums, squares)


def member_moments(
    features: np.ndarray, labels: np.ndarray, predicted: np.ndarray, wild: np.ndarray | bool = False
) -> Moments:
    """Sum up one part of the training rows for `build_prototypes`.

    Parameters
    ----------
    features : array of shape (n, feature)
    labels, predicted : int arrays of shape (n,)
        Rows with the label -1 are left out.
    wild : bool array of shape (n,), optional
        The rows that are so long that they would ruin a mean, as `Scaling.wild` finds them.

    Returns
    -------
    Moments
        With three groups for each class: its typical, misclassified and wild members.
    """
    known = labels >= 0
    kinds = np.where(wild, _WILD, np.where(predicted == labels, _TYPICAL, _MISCLASSIFIED))
    groups = labels * len(_KINDS) + kinds
    return group_moments(features[known], groups[known])


def build_prototypes(
    parts: Iterable[Moments], weights: np.ndarray, bias: np.ndarray
) -> tuple[Prototypes, np.ndarray]:
    """Average the typical members of each class (Algorithm 1).

    A class with no typical member uses its other members, and wild ones only if it has no others.

    Parameters
    ----------
    parts : iterable of Moments
        The `member_moments` of each part of the training rows.
    weights, bias : arrays of shapes (class, feature) and (class,)
        The head, in the features' own units.

    Returns
    -------
    prototypes : Prototypes
    typical : int array of shape (class,)
        The number of typical members of each class.
    """
    classes, width = weights.shape
    counts = np.zeros(classes * len(_KINDS), np.int64)
    sums, squares = np.zeros((2, len(counts), width))
    for part in parts:
        counts[part.groups] += part.counts
        sums[part.groups] += part.sums
        squares[part.groups] += part.squares
    by_kind = counts.reshape(classes, len(_KINDS))
    typical, first_kind = by_kind[:, _TYPICAL], (by_kind > 0).argmax(axis=1)
    chosen = np.arange(classes) * len(_KINDS) + first_kind
    size = np.maximum(counts[chosen], 1)[:, None]
    mean = sums[chosen] / size
    std = np.sqrt(np.maximum(squares[chosen] / size - mean**2, 0))
    return Prototypes(mean.astype(np.float32), std.astype(np.float32), weights, bias), typical
