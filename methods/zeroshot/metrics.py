"""The measures of zero-shot recognition (Xian et al. 2018), taken in one pass over the images."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from .embedding import class_sums

#: The one-vs-rest measures compare with every nth image, so as to hold at most this many scores.
_MOST_SCORES = 2**24


@dataclass(frozen=True)
class Figures:
    """The measures of a zero-shot model.

    Each is a mean over the classes that have test images, from 0 to 1, or NaN if there are none.
    A tie of n classes that holds the true one scores 1/n.

    Attributes
    ----------
    unseen_top1 : float
        The accuracy on unseen classes when only they compete.
    seen : float
        The accuracy on seen classes when all classes compete.
    unseen : float
        The accuracy on unseen classes when all classes compete.
    h : float
        The harmonic mean of `seen` and `unseen`.
    balanced_accuracy : float
        The balanced accuracy of one class against the rest. It says yes to an image whose
        probability for the class is above the mean of all images.
    auc : float
        The area under the ROC curve of one class against the rest.
    """

    unseen_top1: float
    seen: float
    unseen: float
    h: float
    balanced_accuracy: float
    auc: float


@dataclass(frozen=True)
class Measurement:
    """What testing one model on one set of images found.

    Attributes
    ----------
    figures : Figures
        What the model scored.
    chance : Figures
        What guessing would score.
    confusion : ndarray of shape (true class, predicted class)
        Counts of images. A tie of n classes gives each 1/n.
    """

    figures: Figures
    chance: Figures
    confusion: np.ndarray


def winners(probabilities: np.ndarray) -> np.ndarray:
    """Mark, in each row of (image, class) `probabilities`, the classes that tie for the top."""
    return probabilities == probabilities.max(axis=1, keepdims=True, initial=0)


def measure(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], images: int, classes: int, seen: int
) -> Measurement:
    """Measure a model's predictions, one block of images at a time.

    Parameters
    ----------
    blocks : iterable of (ndarray of shape (image, class), ndarray of shape (image,))
        The probabilities and the true classes of each block.
    images : int
        The number of images in all blocks.
    classes : int
        The number of classes.
    seen : int
        The number of seen classes, which come first.

    Returns
    -------
    Measurement
        The figures, their chance levels and the confusion matrix.
    """
    confusion, among_unseen = np.zeros((classes, classes)), np.zeros((classes, classes - seen))
    stride, start = math.ceil(images * classes / _MOST_SCORES), 0
    truths, own, others = [], [], []
    for probabilities, truth in blocks:
        for counts, rivals in ((confusion, probabilities), (among_unseen, probabilities[:, seen:])):
            won = winners(rivals)
            credit = won / np.maximum(won.sum(axis=1, keepdims=True), 1)
            counts += class_sums(credit, truth, classes)
        truths.append(truth)
        own.append(probabilities[np.arange(len(truth)), truth])
        others.append(probabilities[-start % stride :: stride].copy())
        start += len(truth)
    truth, own, others = np.concatenate(truths), np.concatenate(own), np.concatenate(others)

    sizes = np.bincount(truth, minlength=classes)
    sizes = np.where(sizes, sizes, np.nan)
    right = confusion.diagonal() / sizes
    on_seen, on_unseen = _mean(right[:seen]), _mean(right[seen:])
    pairs = [
        _against_rest(own[truth == c], others[truth[::stride] != c, c], others[:, c].mean())
        for c in np.unique(truth)
    ]
    figures = Figures(
        _mean(among_unseen[seen:].diagonal() / sizes[seen:]),
        on_seen,
        on_unseen,
        harmonic_mean(on_seen, on_unseen),
        *(_mean(column) for column in np.transpose(pairs)),
    )
    levels = [1 / max(classes - seen, 1), 1 / classes, 1 / classes, 1 / classes, 0.5, 0.5]
    chance = Figures(*np.where(np.isnan(astuple(figures)), np.nan, levels).tolist())
    return Measurement(figures, chance, confusion)


def harmonic_mean(seen: float, unseen: float) -> float:
    """H, from the accuracies on seen and on unseen classes."""
    return 2 * seen * unseen / (seen + unseen or 1)


def mean_and_spread(trials: Sequence[Figures]) -> tuple[Figures, Figures]:
    """The mean and the standard deviation of each figure. One trial's deviation is NaN."""
    table = np.array([astuple(figures) for figures in trials])
    spread = table.std(axis=0, ddof=1) if len(table) > 1 else np.full(table.shape[1], np.nan)
    return Figures(*table.mean(axis=0).tolist()), Figures(*spread.tolist())


def _against_rest(members: np.ndarray, rest: np.ndarray, threshold: float) -> tuple[float, float]:
    """One class's balanced accuracy and AUC."""
    if not len(rest):
        return np.nan, np.nan
    rest = np.sort(rest)
    beaten = np.searchsorted(rest, members, "left") + np.searchsorted(rest, members, "right")
    balanced = (np.mean(members > threshold) + np.mean(rest <= threshold)) / 2
    return float(balanced), float(beaten.mean() / 2 / len(rest))


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan
