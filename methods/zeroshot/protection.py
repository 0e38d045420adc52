"""Limits what the seen classes lose to the unseen ones when images are classified one by one.

An image's *odds* for an unseen class are that class's logit less the best seen class's. The odds of
training images that a model was not fitted to show how often it would give a seen class away.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

#: The share of its recognised images that a class may lose, if there are very many to judge by.
_MOST_LOST = 0.2
#: The normal quantile of that share, and the standard errors that are added for few images.
_QUANTILE, _ERRORS = 0.84, 2.5
#: A class's spread of odds is drawn toward that of all classes, which counts as this many images.
_POOLED_IMAGES = 6


@dataclass(frozen=True)
class Reference:
    """What a model makes of training images that it was not fitted to.

    Attributes
    ----------
    labels : ndarray of shape (image,)
        Their classes, which are all seen.
    recognised : ndarray of bool of shape (image,)
        Whether an image's own class is the best of the seen ones.
    odds : ndarray of shape (image, unseen class)
        Each unseen class's logit less the best seen class's.
    likeness : ndarray of shape (image,)
        How well the name of an image's own class fits it, or 0 if the model has no names.
    """

    labels: np.ndarray
    recognised: np.ndarray
    odds: np.ndarray
    likeness: np.ndarray

    @classmethod
    def of(
        cls, logits: np.ndarray, likeness: np.ndarray | None, labels: np.ndarray, seen: int
    ) -> "Reference":
        """Reduce the (image, class) `logits` and `likeness` of images of the classes `labels`."""
        recognised = logits[:, :seen].argmax(axis=1) == labels
        own = (
            np.zeros(len(labels)) if likeness is None else likeness[np.arange(len(labels)), labels]
        )
        return cls(labels, recognised, odds_of(logits, seen).astype("f4"), own.astype("f4"))

    @classmethod
    def joined(cls, parts: Sequence["Reference"], order: np.ndarray | slice) -> "Reference":
        """Lay some parts end to end, and put their images in some `order`."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(column)[order] for column in columns))


def odds_of(logits: np.ndarray, seen: int) -> np.ndarray:
    """Each unseen class's logit less the best of the `seen` ones, as (image, unseen class)."""
    return logits[:, seen:] - logits[:, :seen].max(axis=1, keepdims=True)


def fit_margins(reference: Reference, seen: int) -> np.ndarray:
    """Find the odds that an unseen class needs in order to take an image from each seen class.

    A margin is a one-sided tolerance bound on the odds of the class's recognised images. It lets a
    large class lose a fifth of them, and a small one fewer, lest chance make that a third.

    Parameters
    ----------
    reference : Reference
        Training images of every seen class, with the odds of one unseen class or more.
    seen : int
        The number of seen classes.

    Returns
    -------
    ndarray of shape (seen class,)
        It is 0 for a class that loses little anyway.
    """
    best, labels = reference.odds.max(axis=1), reference.labels
    ever_recognised = np.bincount(labels, reference.recognised, seen) > 0
    counted = reference.recognised | ~ever_recognised[labels]
    classes = [best[counted & (labels == label)] for label in range(seen)]
    sizes = np.array([len(odds) for odds in classes])
    squares = np.array([odds.var() for odds in classes]) * sizes
    pooled = squares.sum() / max((sizes - 1).sum(), 1)
    spreads = np.sqrt((squares + _POOLED_IMAGES * pooled) / (sizes - 1 + _POOLED_IMAGES))
    widths = _QUANTILE + _ERRORS * np.sqrt((1 + _QUANTILE**2 / 2) / sizes)
    normal = np.array([odds.mean() for odds in classes]) + widths * spreads
    # A class of two parts is far from normal, and one part could otherwise be lost whole.
    observed = [np.quantile(odds, 1 - _MOST_LOST, method="higher") for odds in classes]
    return (np.maximum(np.maximum(normal, observed) + 1e-3, 0)).astype(np.float32)


def accuracies(reference: Reference, margins: np.ndarray) -> np.ndarray:
    """Each seen class's accuracy without and with the unseen classes, of shape (seen class, 2)."""
    labels, seen = reference.labels, len(margins)
    kept = reference.recognised & (reference.odds.max(axis=1) <= margins[labels])
    counts = [np.bincount(labels, right, seen) for right in (reference.recognised, kept)]
    return (np.transpose(counts) / np.bincount(labels, minlength=seen)[:, None]).astype(np.float32)
