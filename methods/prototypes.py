"""Semantic prototypes (Definitions 1 to 6 and Algorithm 1 of Vidal Pino, Nascimento and Campos)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .signature import signatures


@dataclass(frozen=True)
class Prototypes:
    """Definition 2 for every class. `bias` is (class,) and the others are (class, feature).

    The methods take `features` (n, feature) and the class to hold each row against, (n,).
    """

    mean: np.ndarray
    std: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def semantic_value(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Definition 3: z = w.f + b."""
        return (self.weights[classes] * features).sum(axis=1) + self.bias[classes]

    def distance_terms(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """What each feature adds to the prototypical distance, (n, feature)."""
        return np.abs(self.weights[classes] * (features - self.mean[classes]))

    def distance(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Definition 4: d = sum |w| |f - M|."""
        return self.distance_terms(features, classes).sum(axis=1)

    def object_distance(
        self, features: np.ndarray, others: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Definition 5: sum |w| |f1 - f2|, the metric of Definition 6."""
        return np.abs(self.weights[classes] * (features - others)).sum(axis=1)

    def signatures(self, features: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Property 3i: the objects' signatures, (n, length)."""
        residuals = np.abs(features - self.mean[classes])
        return signatures(features, residuals, self.weights[classes], self.bias[classes])

    def abstract_signatures(self) -> np.ndarray:
        """Property 3ii: the signature of each class's mean, (class, length)."""
        return signatures(self.mean, np.zeros_like(self.mean), self.weights, self.bias)

    def category_signatures(self) -> np.ndarray:
        """Property 3iii: each class's signature, with its spread as residual, (class, length)."""
        return signatures(self.mean, self.std, self.weights, self.bias)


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


def member_moments(features: np.ndarray, labels: np.ndarray, predicted: np.ndarray) -> Moments:
    """Group 2c + 1 is class c's typical members and 2c its others. Label -1 is left out."""
    known = labels >= 0
    return group_moments(features[known], (2 * labels + (predicted == labels))[known])


def build_prototypes(
    parts: Iterable[Moments], weights: np.ndarray, bias: np.ndarray
) -> tuple[Prototypes, np.ndarray]:
    """Algorithm 1, from the `member_moments` of any partition of the training rows.

    Also returns each class's number of typical members. A class with none uses all its members.
    """
    classes, width = weights.shape
    counts = np.zeros(2 * classes, np.int64)
    sums, squares = np.zeros((2, 2 * classes, width))
    for part in parts:
        counts[part.groups] += part.counts
        sums[part.groups] += part.sums
        squares[part.groups] += part.squares
    typical = counts[1::2]
    chosen = 2 * np.arange(classes) + (typical > 0)
    size = np.maximum(counts[chosen], 1)[:, None]
    mean = sums[chosen] / size
    std = np.sqrt(np.maximum(squares[chosen] / size - mean**2, 0))
    return Prototypes(mean.astype(np.float32), std.astype(np.float32), weights, bias), typical
