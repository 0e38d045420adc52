"""Weighs unseen classes against seen ones, which would otherwise nearly always win.

There are no images of the unseen classes to learn the weights from. So this is cross-validation
over classes: each fold holds out some seen classes, which stand in for the unseen ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logsumexp, softmax

from .hierarchy import Taxonomy

#: A fold tests one in this many images of each class that stays seen.
FOLDS = 5
#: Of each image's scores, only this many seen and unseen ones are kept for calibration.
_RIVALS = 8


@dataclass(frozen=True)
class Calibration:
    """Turns a method's scores into probabilities.

    Attributes
    ----------
    sharpness : float
        The inverse temperature of the softmax: a logit is this times a score.
    slope, offset : float
        An unseen class's score is first replaced by `slope * score + offset`.
    """

    sharpness: float = 20.0
    slope: float = 0.75
    offset: float = 0.15

    def logits(self, scores: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        """The logits of `scores`, of which `unseen` marks those of unseen classes."""
        return self.sharpness * np.where(unseen, self.slope * scores + self.offset, scores)


def probabilities_of(logits: np.ndarray) -> np.ndarray:
    """p(class | image) from (image, class) `logits`."""
    logits = logits.astype(np.float64)
    # The floor keeps the order among unseen classes when a seen one is all but certain.
    return softmax(np.maximum(logits - logits.max(axis=1, keepdims=True), -700), axis=1)


@dataclass(frozen=True)
class ValidationFold:
    """A zero-shot problem that is made of seen classes alone, so that its answers are known.

    Attributes
    ----------
    taxonomy : Taxonomy
        Its unseen classes are the seen classes that are held out.
    labels : ndarray of shape (image,)
        The images' classes, as indices into this `taxonomy`.
    tested : ndarray of bool of shape (image,)
        The images to test on and not to learn from: all those of the held-out classes, and one
        in `FOLDS` of the others.
    """

    taxonomy: Taxonomy
    labels: np.ndarray
    tested: np.ndarray


@dataclass(frozen=True)
class FoldScores:
    """How the model that was fitted in a fold scored the fold's tested images.

    Attributes
    ----------
    scores : ndarray of shape (image, 1 + 2 * _RIVALS)
        The score of the true class, then the best other seen scores, then the best other unseen.
    unseen : ndarray of bool of shape (image,)
        Whether the true class was held out.
    weights : ndarray of shape (image,)
        One over the size of the true class, so that all classes count equally.
    """

    scores: np.ndarray
    unseen: np.ndarray
    weights: np.ndarray


def fold_numbers(labels: np.ndarray, folds: int) -> np.ndarray:
    """Deal the images of each class out to `folds` folds in turn. `labels` must be sorted."""
    return (np.arange(len(labels)) - np.searchsorted(labels, labels)) % folds


def validation_fold(
    taxonomy: Taxonomy, labels: np.ndarray, number: int, seed: int
) -> ValidationFold:
    """Hold out one relative of each unseen class, and another relative in every fold.

    At least two classes, half of all, and one in every group stay seen.

    Parameters
    ----------
    taxonomy : Taxonomy
        The classes of the real problem.
    labels : ndarray of shape (image,)
        The training images' classes, sorted.
    number : int
        Which fold to make, from 0 to `FOLDS` - 1.
    seed : int
        Decides the order in which relatives are held out. Give every fold the same.

    Returns
    -------
    ValidationFold
        The classes and images to learn from and to test on.
    """
    rng = np.random.default_rng(seed)
    members = taxonomy.membership[: taxonomy.seen]
    left, held = members.sum(axis=0), {}
    for unseen in np.unique(taxonomy.first_tied[taxonomy.seen :]):
        relatives = rng.permutation(taxonomy.relatives[unseen - taxonomy.seen])
        for candidate in np.roll(relatives, -number):
            spare = len(held) < min(taxonomy.seen - 2, taxonomy.seen / 2)
            if spare and candidate not in held and (left[members[candidate]] > 1).all():
                held[candidate] = unseen
                left -= members[candidate]
                break
    kept = [index for index in range(taxonomy.seen) if index not in held]
    like = taxonomy.like.copy()
    for stand_in, unseen in held.items():
        # A class that is like a few others scores far higher than one that has only its group, so
        # its stand-in must be like as many.
        closeness = 2 * like[unseen, kept] + (members[kept] @ members[stand_in])
        closest = np.argsort(-closeness, kind="stable")[: like[unseen, : taxonomy.seen].sum()]
        like[stand_in] = np.isin(np.arange(len(like)), np.array(kept)[closest])
    in_fold = (fold_numbers(labels, FOLDS) == number) & (np.bincount(labels)[labels] > 1)
    renumbered = np.argsort([*kept, *held])[labels]
    tested = in_fold | (renumbered >= len(kept))
    return ValidationFold(replace(taxonomy, like=like).rearranged(kept, held), renumbered, tested)


def top_scores(fold: ValidationFold, scores: np.ndarray) -> FoldScores:
    """Reduce the (tested image, class) `scores` of a fold to the few that calibration needs."""
    truth, seen = fold.labels[fold.tested], fold.taxonomy.seen
    rivals = np.where(np.arange(scores.shape[1]) == truth[:, None], -np.inf, scores)
    columns = [scores[np.arange(len(truth)), truth, None]]
    for side in (rivals[:, :seen], rivals[:, seen:]):
        padded = np.pad(side, [(0, 0), (0, _RIVALS)], constant_values=-np.inf)
        columns.append(-np.sort(-padded, axis=1)[:, :_RIVALS])
    return FoldScores(np.hstack(columns), truth >= seen, 1 / np.bincount(truth)[truth])


def fit_calibration(folds: Sequence[FoldScores], taxonomy: Taxonomy) -> Calibration | None:
    """Fit the probabilities by likelihood, then move the offset to where H is highest.

    H is the harmonic mean of the accuracies on seen and on unseen classes.

    Parameters
    ----------
    folds : sequence of FoldScores
        The results of the validation folds.
    taxonomy : Taxonomy
        The classes of the real problem.

    Returns
    -------
    Calibration or None
        None if the folds lack images of seen or of held-out classes.
    """
    from scipy.optimize import minimize

    scores = np.concatenate([fold.scores for fold in folds]).astype(np.float64)
    unseen = np.concatenate([fold.unseen for fold in folds])
    weights = np.concatenate([fold.weights for fold in folds])
    if unseen.all() or not unseen.any():
        return None
    weights = weights / np.where(unseen, weights[unseen].sum(), weights[~unseen].sum())
    is_unseen = np.tile(np.arange(scores.shape[1]) > _RIVALS, (len(scores), 1))
    is_unseen[:, 0] = unseen
    default = Calibration()

    def moved(change: np.ndarray) -> Calibration:
        factors = np.exp(change[:2] * [1, 0.5])
        sharpness, slope = (factors * [default.sharpness, default.slope]).tolist()
        return Calibration(sharpness, slope, default.offset + 0.3 * float(change[2]))

    def loss(change: np.ndarray) -> float:
        logits = moved(change).logits(scores, is_unseen)
        log_loss = weights @ (logsumexp(logits, axis=1) - logits[:, 0]) / 2
        # The penalty keeps a tiny or separable collection near the default values.
        return log_loss + change @ change / 2 / len(scores)

    # With a slope near 1 or above, an unseen class would take its relatives' most typical images.
    bounds = [(-4, 4), (-4, 0.25), (-4, 4)]
    fitted = moved(minimize(loss, np.zeros(3), method="L-BFGS-B", bounds=bounds).x)
    logits = fitted.logits(scores, is_unseen)
    best_seen = np.where(is_unseen, -np.inf, logits).max(axis=1)
    best_unseen = np.where(is_unseen, logits, -np.inf).max(axis=1)
    margin = best_seen - best_unseen
    wins_its_side = logits[:, 0] >= np.where(unseen, best_unseen, best_seen)
    # Tied unseen classes share their credit, and so have less to gain from a higher offset.
    share = len(set(taxonomy.first_tied[taxonomy.seen :])) / len(taxonomy.unseen)

    def harmonic_mean(shift: float) -> float:
        side_wins = expit(3 * np.where(unseen, shift - margin, margin - shift))
        credit = weights * wins_its_side * side_wins
        on_seen, on_unseen = credit[~unseen].sum(), share * credit[unseen].sum()
        return on_seen * on_unseen / (on_seen + on_unseen + 1e-12)

    low, high = np.quantile(margin[np.isfinite(margin)], [0.01, 0.99])
    shift = max([0.0, *np.linspace(low, high, 200)], key=harmonic_mean)
    return replace(fitted, offset=fitted.offset + float(shift) / fitted.sharpness)
