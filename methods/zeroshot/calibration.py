"""Weighs unseen classes against seen ones, by rehearsing with seen classes held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logsumexp, softmax

from .hierarchy import Taxonomy

FOLDS = 5
#: Of each image's scores, only this many seen and unseen ones are kept for calibration.
_RIVALS = 8


@dataclass(frozen=True)
class Calibration:
    """Logits are `sharpness` times a seen score, or times `slope` x an unseen one + `offset`."""

    sharpness: float = 20.0
    slope: float = 0.75
    offset: float = 0.15

    def logits(self, scores: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        scores = scores.astype(np.float64)
        return self.sharpness * np.where(unseen, self.slope * scores + self.offset, scores)

    def probabilities(self, scores: np.ndarray, seen: int) -> np.ndarray:
        # The floor keeps the order among unseen classes when a seen one is all but certain.
        logits = self.logits(scores, np.arange(scores.shape[1]) >= seen)
        return softmax(np.maximum(logits - logits.max(axis=1, keepdims=True), -700), axis=1)


@dataclass(frozen=True)
class Rehearsal:
    """A zero-shot problem made of seen classes alone. Labels are indices into `taxonomy`."""

    taxonomy: Taxonomy
    labels: np.ndarray
    tested: np.ndarray  # bool: the images of held-out classes, and a fold of the others


@dataclass(frozen=True)
class Evidence:
    """How a rehearsal's model scored its tested images."""

    scores: np.ndarray  # (image, 1 + 2 * _RIVALS): the true class, seen rivals, unseen rivals
    unseen: np.ndarray  # (image,) whether the true class was held out
    weights: np.ndarray  # (image,) one over the size of its class


def rehearsal(taxonomy: Taxonomy, labels: np.ndarray, fold: int, seed: int) -> Rehearsal:
    """Hold out one relative of each unseen class, another in every fold. `labels` are sorted."""
    rng = np.random.default_rng(seed)
    members = taxonomy.membership[: taxonomy.seen]
    left, held = members.sum(axis=0), {}
    for twin in np.unique(taxonomy.twins[taxonomy.seen :]):
        for candidate in np.roll(rng.permutation(taxonomy.relatives[twin - taxonomy.seen]), -fold):
            spare = len(held) < min(taxonomy.seen - 2, taxonomy.seen / 2)
            if spare and candidate not in held and (left[members[candidate]] > 1).all():
                held[candidate] = twin
                left -= members[candidate]
                break
    kept = [index for index in range(taxonomy.seen) if index not in held]
    like = taxonomy.like.copy()
    for stand_in, twin in held.items():
        # A class that is like a few others scores far higher than one that has only its group, so
        # its stand-in must be like as many.
        closeness = 2 * like[twin, kept] + (members[kept] @ members[stand_in])
        closest = np.argsort(-closeness, kind="stable")[: like[twin, : taxonomy.seen].sum()]
        like[stand_in] = np.isin(np.arange(len(like)), np.array(kept)[closest])
    place = np.arange(len(labels)) - np.searchsorted(labels, labels)
    in_fold = (place % FOLDS == fold) & (np.bincount(labels)[labels] > 1)
    renumbered = np.argsort([*kept, *held])[labels]
    tested = in_fold | (renumbered >= len(kept))
    return Rehearsal(replace(taxonomy, like=like).rearranged(kept, held), renumbered, tested)


def evidence(played: Rehearsal, scores: np.ndarray) -> Evidence:
    """Reduce the (tested image, class) `scores` of a rehearsal to what calibration needs."""
    truth, seen = played.labels[played.tested], played.taxonomy.seen
    rivals = np.where(np.arange(scores.shape[1]) == truth[:, None], -np.inf, scores)
    columns = [scores[np.arange(len(truth)), truth, None]]
    for side in (rivals[:, :seen], rivals[:, seen:]):
        padded = np.pad(side, [(0, 0), (0, _RIVALS)], constant_values=-np.inf)
        columns.append(-np.sort(-padded, axis=1)[:, :_RIVALS])
    return Evidence(np.hstack(columns), truth >= seen, 1 / np.bincount(truth)[truth])


def fit_calibration(rehearsals: Sequence[Evidence], taxonomy: Taxonomy) -> Calibration | None:
    """Fit the probabilities by likelihood, then move the offset to where H is highest.

    Returns None if the rehearsals lack images of seen or of held-out classes.
    """
    from scipy.optimize import minimize

    scores, unseen, weights = (
        np.concatenate([vars(each)[name] for each in rehearsals])
        for name in ("scores", "unseen", "weights")
    )
    if unseen.all() or not unseen.any():
        return None
    weights = weights / np.where(unseen, weights[unseen].sum(), weights[~unseen].sum())
    sides = np.tile(np.arange(scores.shape[1]) > _RIVALS, (len(scores), 1))
    sides[:, 0] = unseen
    usual = Calibration()

    def moved(change: np.ndarray) -> Calibration:
        factors = np.exp(change[:2] * [1, 0.5])
        sharpness, slope = (factors * [usual.sharpness, usual.slope]).tolist()
        return Calibration(sharpness, slope, usual.offset + 0.3 * float(change[2]))

    def loss(change: np.ndarray) -> float:
        logits = moved(change).logits(scores, sides)
        surprise = weights @ (logsumexp(logits, axis=1) - logits[:, 0]) / 2
        # The penalty keeps a tiny or separable collection near the usual values.
        return surprise + change @ change / 2 / len(scores)

    fitted = moved(minimize(loss, np.zeros(3), method="L-BFGS-B", bounds=[(-4, 4)] * 3).x)
    logits = fitted.logits(scores, sides)
    lead = np.where(sides, -np.inf, logits).max(1) - np.where(sides, logits, -np.inf).max(1)
    first = logits[:, 0] >= np.where(sides == sides[:, :1], logits, -np.inf).max(axis=1)
    # Tied unseen classes share their credit, and so have less to gain from a higher offset.
    share = len(set(taxonomy.twins[taxonomy.seen :])) / len(taxonomy.unseen)

    def harmonic_mean(shift: float) -> float:
        credit = weights * first * expit(3 * np.where(unseen, shift - lead, lead - shift))
        on_seen, on_unseen = credit[~unseen].sum(), share * credit[unseen].sum()
        return on_seen * on_unseen / (on_seen + on_unseen + 1e-12)

    low, high = np.quantile(lead[np.isfinite(lead)], [0.01, 0.99])
    shift = max([0.0, *np.linspace(low, high, 200)], key=harmonic_mean)
    return replace(fitted, offset=fitted.offset + float(shift) / fitted.sharpness)
