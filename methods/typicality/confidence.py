"""Confidence: the chance that the predicted class is right, if the image is of a known class.

It is a logistic function of the predicted class's margin over its rivals (Platt scaling), fitted to
training images that were scored without their own label.
"""

from typing import NamedTuple

import numpy as np

from ..odds import probability

#: Margins are damped beyond about this size, since very long odds are seldom as sure as they seem.
LONG_ODDS = 6


class ConfidenceCurve(NamedTuple):
    """The log odds that a prediction is right are `offset + slope * margin`, once it is damped.

    The chance is then multiplied by `ceiling`, which is below 1 if little could be checked.
    """

    offset: float
    slope: float
    ceiling: float = 1.0

    def __call__(self, margins: np.ndarray) -> np.ndarray:
        """Return the chance that each prediction is right, given its log odds against the rest."""
        return self.ceiling * probability(self.offset + self.slope * _damped(margins))


def fit_confidence(
    margins: np.ndarray,
    predicted: np.ndarray,
    labels: np.ndarray,
    class_sizes: np.ndarray,
    noise: float,
) -> ConfidenceCurve:
    """Learn how often predictions are right, from labels of which some share is random.

    If wrong labels counted as wrong predictions, nothing could be labelled at 97% from a collection
    with 5% of them.

    Parameters
    ----------
    margins : array of shape (n,)
        The log odds of each held-out training image's predicted class. There may be none.
    predicted, labels : int arrays of shape (n,)
    class_sizes : int array of shape (class,)
        The number of training images in each class.
    noise : float
        The share of the labels that are random.

    Returns
    -------
    ConfidenceCurve
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    classes, agrees = len(class_sizes), predicted == labels
    # Small classes are mistaken most often, and the next batch may have as much of them as of any.
    weights = 1 / np.maximum(class_sizes[labels], np.median(class_sizes) / 4)
    weights *= len(weights) / (weights.sum() or 1)
    margins, signs = _damped(margins.astype(np.float64)), np.where(agrees, 1, -1)
    by_chance = noise * np.where(agrees, 1 / classes, 1 - 1 / classes) + 1e-12

    def loss(line: np.ndarray) -> float:
        honest = (1 - noise) * expit(signs * (line[0] + line[1] * margins))
        # With few rows or no mistakes, a weak prior leaves the margins as they are.
        return (line[0] ** 2 + (line[1] - 1) ** 2) / 2 - weights @ np.log(honest + by_chance)

    offset, slope = minimize(loss, [0, 1], bounds=[(None, None), (0, None)]).x.tolist()
    # An image that is alone in its class cannot be held out. If nearly all are, nothing has tested
    # the curve, and many classes have probably not been seen at all.
    alone, others = int(np.sum(class_sizes == 1)), int(class_sizes[class_sizes > 1].sum())
    return ConfidenceCurve(offset, slope, 1 - alone / max(alone + others**2, 1) / 2)


def _damped(margins: np.ndarray) -> np.ndarray:
    return LONG_ODDS * np.arcsinh(margins / LONG_ODDS)
