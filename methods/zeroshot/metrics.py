"""The measures of zero-shot recognition (Xian et al. 2018), taken in one pass over the images."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from .embedding import class_sums

#: The one-vs-rest measures compare with every nth image, so as to hold at most this many scores.
_MOST_SCORES = 2**24


@dataclass(frozen=True)
class Figures:
    """Means over the classes that have test images, from 0 to 1; NaN where there are none."""

    #: Top-1 of unseen classes when only they compete.
    unseen_top1: float
    #: Top-1 of seen and of unseen classes when all compete, and their harmonic mean.
    seen: float
    unseen: float
    h: float
    #: One class against the rest. It says yes where its probability is above its mean.
    balanced_accuracy: float
    auc: float


@dataclass(frozen=True)
class Measurement:
    figures: Figures
    chance: Figures
    #: (true class, predicted class) counts. A tie of n gives each 1/n.
    confusion: np.ndarray


def winners(probabilities: np.ndarray) -> np.ndarray:
    """For each image, which classes tie for the highest probability."""
    return probabilities == probabilities.max(axis=1, keepdims=True, initial=0)


def measure(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], images: int, classes: int, seen: int
) -> Measurement:
    """Measure `images` in blocks of (probabilities, true class indices)."""
    confusion, among_unseen = np.zeros((classes, classes)), np.zeros((classes, classes - seen))
    stride, start = -(-images * classes // _MOST_SCORES), 0
    truths, own, others = [], [], []
    for probabilities, truth in blocks:
        for counts, rivals in ((confusion, probabilities), (among_unseen, probabilities[:, seen:])):
            won = winners(rivals)
            counts += class_sums(
                won / np.maximum(won.sum(axis=1, keepdims=True), 1), truth, classes
            )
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
        2 * on_seen * on_unseen / (on_seen + on_unseen or 1),
        *(_mean(column) for column in np.transpose(pairs)),
    )
    levels = [1 / max(classes - seen, 1), *[1 / classes] * 3, 0.5, 0.5]
    chance = Figures(*np.where(np.isnan(astuple(figures)), np.nan, levels).tolist())
    return Measurement(figures, chance, confusion)


def mean_and_spread(trials: Sequence[Figures]) -> tuple[Figures, Figures]:
    """The mean and the standard deviation of each figure."""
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
