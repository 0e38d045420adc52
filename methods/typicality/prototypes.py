"""Semantic prototypes (Definitions 1 to 6 and Algorithm 1 of Vidal Pino, Nascimento and Campos)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ..vectors import saturated
from .signature import signatures


@dataclass(frozen=True)
class Prototypes:
    """Definition 2 for every class. `bias` is (class,) and the others are (class, feature).

    The methods take `features` (n, feature) and the class to hold each row against, (n,).
    A result beyond the range of float32 is its largest number.
    """

    mean: np.ndarray
    std: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def semantic_value(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Definition 3: z = w.f + b."""
        weights, bias = self.weights[classes], self.bias[classes]
        return _finite(lambda f: (weights * f).sum(axis=1) + bias, features)

    def distance_terms(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """What each feature adds to the prototypical distance, (n, feature)."""
        return _finite(lambda f: self._terms(f, self.mean[classes], classes), features)

    def distance(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Definition 4: d = sum |w| |f - M|."""
        return self.object_distance(features, self.mean[classes], classes)

    def object_distance(
        self, features: np.ndarray, others: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Definition 5: sum |w| |f1 - f2|, the metric of Definition 6."""
        return _finite(lambda f: self._terms(f, others, classes).sum(axis=1), features)

    def signatures(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Property 3i: the objects' signatures, (n, length)."""
        mean, weights, bias = self.mean[classes], self.weights[classes], self.bias[classes]
        return _finite(lambda f: signatures(f, np.abs(f - mean), weights, bias), features)

    def abstract_signatures(self) -> np.ndarray:
        """Property 3ii: the signature of each class's mean, (class, length)."""
        return self.signatures(self.mean, np.arange(len(self.mean)))

    def category_signatures(self) -> np.ndarray:
        """Property 3iii: each class's signature, with its spread as residual, (class, length)."""
        weights, bias = self.weights, self.bias
        return _finite(lambda f: signatures(f, self.std.astype(f.dtype), weights, bias), self.mean)

    def _terms(self, features: np.ndarray, others: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return np.abs(self.weights[classes] * (features - others))


def _finite(formula: Callable[[np.ndarray], np.ndarray], features: np.ndarray) -> np.ndarray:
    """`formula(features)`, worked out again in float64 wherever it overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = formula(features)
    if (finite := np.isfinite(values)).all():
        return values
    return np.where(finite, values, saturated(formula(features.astype(np.float64))))


@dataclass(frozen=True)
class Moments:
    """Count, sum and sum of squares of some rows, for each group that occurs among them."""

    groups: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray


def group_moments(features: np.ndarray, groups: np.ndarray) -> Moments:
    """The moments of `features` (n, feature) by `groups` (n,), in float64."""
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
    """Group 3c is class c's typical members, 3c + 1 its others and 3c + 2 its `wild` ones.

    Label -1 is left out.
    """
    known = labels >= 0
    groups = 3 * labels + np.where(wild, 2, predicted != labels)
    return group_moments(features[known], groups[known])


def build_prototypes(
    parts: Iterable[Moments], weights: np.ndarray, bias: np.ndarray
) -> tuple[Prototypes, np.ndarray]:
    """Algorithm 1, from the `member_moments` of any partition of the training rows.

    Also returns each class's number of typical members. A class with none uses its other members,
    and wild ones only if it has nothing else.
    """
    classes, width = weights.shape
    counts = np.zeros(3 * classes, np.int64)
    sums, squares = np.zeros((2, 3 * classes, width))
    for part in parts:
        counts[part.groups] += part.counts
        sums[part.groups] += part.sums
        squares[part.groups] += part.squares
    typical = counts[::3]
    chosen = 3 * np.arange(classes) + (counts.reshape(classes, 3) > 0).argmax(axis=1)
    size = np.maximum(counts[chosen], 1)[:, None]
    mean = sums[chosen] / size
    std = np.sqrt(np.maximum(squares[chosen] / size - mean**2, 0))
    return Prototypes(mean.astype(np.float32), std.astype(np.float32), weights, bias), typical
