"""Off-topic images, which belong to no class of the collection.

An image's *closeness* says how near it comes to any class at all, whatever its label. It is held
against the closeness of the collection's own members, so that the score compares across classes
and suits any model. An image with a wrong label is as close to its true class as the other members
are, which tells it from an off-topic one.
"""

from typing import NamedTuple

import numpy as np

from ..odds import odds_score

#: The rank of the neighbour that measures closeness. Fewer images cannot vouch for each other.
RANK = 8
#: Added to cosines before their logarithm, below which they are all as good as unrelated.
COSINE_FLOOR = 0.1
#: How far an image must fall short of the members' median closeness, in units of `Members.spread`,
#: if the evidence is against its label, if there is no label to check, and if it is for the label.
REFUTED_LIMIT, UNCHECKED_LIMIT, CONFIRMED_LIMIT = 1.85, 2.3, 3.2
LEAST_SPREAD = 0.06
#: With this few members the spread counts double, because it is so uncertain.
FEW_MEMBERS = 10


class Members(NamedTuple):
    """The closeness that is usual among the collection's own images.

    Attributes
    ----------
    median : float
    spread : float
        About the gap between the median and the lowest tenth.
    """

    median: float
    spread: float

    @classmethod
    def of(cls, closeness: np.ndarray) -> "Members":
        """Sum up the closeness of some training images. With none, no image is ever off topic."""
        closeness = closeness[np.isfinite(closeness)]
        if not len(closeness):
            return cls(0, np.inf)
        median, low = np.quantile(closeness, [0.5, 0.1]).tolist()
        return cls(median, max(median - low, LEAST_SPREAD) * (1 + FEW_MEMBERS / len(closeness)))


def closeness(
    similarity: np.ndarray,
    trusted: np.ndarray,
    class_sizes: np.ndarray,
    alignment: np.ndarray | None,
) -> np.ndarray:
    """Measure how near images come to any class.

    Parameters
    ----------
    similarity : array of shape (n, neighbour)
        The cosines with the nearest training rows, the nearest first, and NaN where there is none.
    trusted : bool array of shape (n, neighbour)
        The neighbours that are no copies, and whose own label is not in doubt.
    class_sizes : int array of shape (n,)
        The number of images in each image's own class. A small one cannot supply `RANK` neighbours.
    alignment : array of shape (n,), or None
        With a fitted head, each image's highest whitened cosine with a class's mean.

    Returns
    -------
    array of shape (n,)
        It is NaN for an image that has no neighbour.
    """
    rank = np.clip(class_sizes // 2, 1, RANK)[:, None]
    # With too few trusted neighbours, the next one is at best as similar as the last in the list.
    farther = trusted & (trusted.cumsum(axis=1) >= rank)
    nearness = np.maximum(
        np.where(farther, similarity, -1).max(axis=1), np.fmin.reduce(similarity, axis=1)
    )
    total = 2 * _log_cosine(nearness)
    return total if alignment is None else total + _log_cosine(alignment)


def _log_cosine(cosines: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(cosines, 0) + COSINE_FLOOR)


def off_topic_score(
    closeness: np.ndarray, members: Members, class_sizes: np.ndarray, lead: np.ndarray
) -> np.ndarray:
    """Score how likely images are to belong to no class.

    Parameters
    ----------
    closeness : array of shape (n,)
    members : Members
    class_sizes : int array of shape (n,)
        As for `closeness`. Less can be said of what belongs to a class of under `RANK` images.
    lead : array of shape (n,)
        The log odds of each image's label against its best rival, or NaN if there are none. An
        unusual image that is still most like the class that it was filed under is seldom there by
        chance, so it must fall further short.

    Returns
    -------
    array of shape (n,)
        From 0 to 1. Above 0.5, the image is a finding.
    """
    shortfall = np.nan_to_num((members.median - closeness) / members.spread)
    shortfall *= np.sqrt(np.minimum(class_sizes / RANK, 1))
    support = (1 + np.tanh((lead - 1) / 2)) / 2
    limit = REFUTED_LIMIT + (CONFIRMED_LIMIT - REFUTED_LIMIT) * support
    return odds_score(2 * (shortfall - np.where(np.isnan(lead), UNCHECKED_LIMIT, limit)))
