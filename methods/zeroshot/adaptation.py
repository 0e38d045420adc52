"""Learns from a split's images, without their labels, which unseen classes it has and how many.

Expectation-maximisation (EM) gives each unseen class a prototype among the images. It would find
one even in a split that has no such class, in some corner of a seen class. So the training images
serve as a control: they take part as if they had no labels, and a class is *found* only if it draws
significantly more of the split than of them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..vectors import unit
from .embedding import Embedding, class_sums, fit_whitening
from .hierarchy import Taxonomy
from .protection import Reference, odds_of

#: A logit is the first times the cosine to a prototype, plus the second times a name's likeness.
_SHARPNESS, _NAME_SHARPNESS = 25.0, 50.0
#: Prototypes are too rough for the full weight that Bayes's rule gives to the classes' shares.
_SHARE_WEIGHT = 0.6
#: The steps of EM in the search for unseen classes, and afterwards for all classes.
_SEARCH_STEPS, _STEPS = 6, 12
#: The seen prototypes stay fixed for this many steps, or they would soak up the unseen images.
_FIXED_STEPS = 8
#: The chance that any class is found in a split that has none.
_FALSE_ALARMS = 0.04
#: The expected share of the classes found that are not there.
_FALSE_DISCOVERIES = 0.15
#: However significant, a class must take this much more of the split than the control accounts for.
_LEAST_EXCESS = 0.2
#: The classes that were not found may together take this share of the training images.
_STRAYS = 0.005
#: The correction for an image's leverage holds only while that is small.
_MOST_LEVERAGE = 0.3


class Images(NamedTuple):
    """Some images, with what a model makes of each on its own.

    Attributes
    ----------
    features : ndarray of shape (image, feature)
    logits : ndarray of shape (image, class)
    likeness : ndarray of shape (image, class) or None
        How well each class's name fits, if the model has names.
    """

    features: np.ndarray
    logits: np.ndarray
    likeness: np.ndarray | None


class Control(NamedTuple):
    """A sample of the seen classes' training images, which a split is held against.

    Attributes
    ----------
    features : ndarray of shape (image, feature)
    likeness : ndarray of shape (image, class) or None
        As for `Images`.
    reference : Reference
        Their labels, and their odds when each is classified on its own.
    """

    features: np.ndarray
    likeness: np.ndarray | None
    reference: Reference


@dataclass(frozen=True)
class Adaptation:
    """What was learnt from one split.

    Attributes
    ----------
    embedding : Embedding
        The space of the prototypes.
    prototypes : ndarray of shape (class, axis)
        Of unit length.
    found : ndarray of bool of shape (unseen class,)
        Whether the split has the class. One that it lacks keeps the odds of a single image.
    bias : ndarray of shape (class,)
        Is added to the logits. It follows from the class's share of the split. For a class that
        was not found, it leaves only the images that are unlike any training image.
    """

    embedding: Embedding
    prototypes: np.ndarray
    found: np.ndarray
    bias: np.ndarray

    def logits(self, images: Images) -> np.ndarray:
        """The (image, class) logits of `images`, in the light of the split."""
        seen = len(self.prototypes) - len(self.found)
        learnt = _logits(self.embedding(images.features) @ self.prototypes.T, images.likeness)
        learnt += self.bias
        if not seen:
            return learnt
        alone = odds_of(images.logits, seen) + self.bias[seen:]
        odds = np.where(self.found, odds_of(learnt, seen), alone)
        # The method has seen all the training images, and the prototypes only a sample.
        on_seen = (images.logits[:, :seen] + self.bias[:seen] + learnt[:, :seen]) / 2
        return np.hstack([on_seen, on_seen.max(axis=1, keepdims=True) + odds])

    def without_shares(self) -> "Adaptation":
        """The same prototypes, for images that need not be in the proportions of the split."""
        return replace(self, bias=np.zeros_like(self.bias))


def adapt(
    taxonomy: Taxonomy,
    first_tied: np.ndarray,
    images: Images,
    own: int,
    training: Control | None,
) -> tuple[Adaptation, Reference | None]:
    """Learn the classes' prototypes and shares from unlabelled images.

    Parameters
    ----------
    taxonomy : Taxonomy
        The classes, of which one or more are unseen.
    first_tied : ndarray of shape (class,)
        For each class, the first that nothing tells it from.
    images : Images
        A sample of the split, and then any other unlabelled images.
    own : int
        How many of them are the split's. The others shape only the prototypes.
    training : Control or None
        It is None if no class is seen.

    Returns
    -------
    adaptation : Adaptation
    reference : Reference or None
        That of `training`, with the odds that `adaptation.without_shares()` gives.
    """
    if not training:
        return _adapt_to_names(first_tied, images, own), None
    seen, reference = taxonomy.seen, training.reference
    odds = np.vstack([odds_of(images.logits, seen), reference.odds]).astype(np.float32)
    embedding = fit_whitening(training.features, reference.labels, taxonomy, images.features)
    points = embedding(images.features)
    known = _as_if_left_out(embedding.project(training.features), reference.labels)
    members = (reference.labels[:, None] == np.arange(len(first_tied))).astype(np.float32)
    sums = members.T @ known
    # The search must treat the split and the control alike, or the test would not be fair.
    both, likeness = np.vstack([points, known]), None
    if images.likeness is not None and training.likeness is not None:
        likeness = np.vstack([images.likeness[:, seen:], training.likeness[:, seen:]])
    sums[seen:] = _first_guesses(taxonomy, sums[:seen], both, likeness)

    def known_logits(sums: np.ndarray) -> np.ndarray:
        return _logits(_cosines(known, sums, members), training.likeness).take(first_tied, axis=1)

    rivals = [_logits(points @ unit(sums).T, images.likeness), known_logits(sums)]
    nearest = np.concatenate([logits[:, :seen].argmax(axis=1) for logits in rivals])
    # A training image stands for as many of the split as its seen class draws there.
    drawn = [np.bincount(some, minlength=seen) for some in (nearest[:own], nearest[len(points) :])]
    ratios = (drawn[0] / np.maximum(drawn[1], 1))[nearest].astype(np.float32)
    taken = _search(
        both,
        np.append(np.ones(len(points), np.float32), np.minimum(ratios[len(points) :], 1) ** 0.5),
        odds,
        np.concatenate([_log_sum(logits[:, :seen]) for logits in rivals]),
        likeness,
        sums[seen:],
        first_tied[seen:] - seen,
    )
    compared = np.r_[:own, len(points) : len(both)]
    found = _significant(taken[compared], own, nearest[compared], ratios[compared])

    taken = taken[: len(points)] * found
    shares = np.hstack([_softmax(rivals[0][:, :seen]) * (1 - taken.sum(axis=1))[:, None], taken])
    sums, bias = _refine(points, images.likeness, own, shares, sums, found, first_tied)
    strays = max(np.quantile(reference.odds.max(axis=1), 1 - _STRAYS, method="higher"), 0)
    bias[seen:] = np.where(found, bias[seen:], -np.maximum(reference.odds.max(axis=0), strays) - 1)
    odds = np.where(found, odds_of(known_logits(sums), seen), reference.odds)
    return Adaptation(embedding, unit(sums), found, bias), replace(reference, odds=odds)


def _adapt_to_names(first_tied: np.ndarray, images: Images, own: int) -> Adaptation:
    """With no seen class there is nothing to protect, and the names' guesses serve as labels."""
    labels = np.unique(images.logits.argmax(axis=1), return_inverse=True)[1]
    embedding = fit_whitening(images.features, labels)
    points, found = embedding(images.features), np.ones(len(first_tied), bool)
    shares = _softmax(images.logits.astype(np.float32))
    nothing = np.zeros((len(found), points.shape[1]), np.float32)
    sums, bias = _refine(points, images.likeness, own, shares, nothing, found, first_tied)
    return Adaptation(embedding, unit(sums), found, bias)


def _as_if_left_out(projected: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Whitening draws its own training images toward their class. Undo that by their leverage."""
    means = class_sums(projected, labels, labels.max() + 1) / np.bincount(labels)[:, None]
    residuals = projected - means.astype(np.float32)[labels]
    leverages = np.minimum((residuals**2).sum(axis=1, keepdims=True) / len(labels), _MOST_LEVERAGE)
    return unit(projected + residuals * leverages / (1 - leverages))


def _first_guesses(
    taxonomy: Taxonomy, seen_sums: np.ndarray, points: np.ndarray, likeness: np.ndarray | None
) -> np.ndarray:
    """Each unseen class's direction, from its relatives and the images that its name fits best."""
    guesses = unit(taxonomy.relative_weights @ unit(seen_sums))
    if likeness is not None:
        guesses += unit(_softmax(2 * _NAME_SHARPNESS * likeness.T) @ points)
    return unit(guesses)


def _search(
    points: np.ndarray,
    weights: np.ndarray,
    odds: np.ndarray,
    rivals: np.ndarray,
    likeness: np.ndarray | None,
    guesses: np.ndarray,
    first_tied: np.ndarray,
) -> np.ndarray:
    """p(unseen class | image) by EM from the `odds`, against the seen classes' logit `rivals`."""
    taken = _softmax(np.pad(odds, [(0, 0), (1, 0)]))[:, 1:]
    for _ in range(_SEARCH_STEPS):
        parts = taken * weights[:, None]
        logits = _logits(_cosines(points, guesses + parts.T @ points, parts), likeness)
        taken = _softmax(np.column_stack([rivals, logits.take(first_tied, axis=1)]))[:, 1:]
    return taken


def _significant(
    taken: np.ndarray, own: int, nearest: np.ndarray, ratios: np.ndarray
) -> np.ndarray:
    """Which unseen classes took more of the first `own` images than of the control that follows.

    Images are compared with those that have the same `nearest` seen class, as in Mantel and
    Haenszel's test. The classes are judged together by Benjamini and Hochberg's rule, with Storey's
    estimate of how many are absent. So a class needs less evidence where most others are present.
    """
    sizes = np.maximum(np.bincount(nearest), 1)[:, None]
    deviations = taken - (class_sums(taken, nearest, len(sizes)) / sizes)[nearest]
    excess = deviations[:own].sum(axis=0) - ratios[own:] @ deviations[own:]
    scores, count = excess / np.sqrt(ratios @ deviations**2 + 0.25), len(excess)
    chances = ndtr(-scores)
    # The evidence for any class at all may lie in one of them, or be spread over many.
    if min(chances.min() * count, ndtr(-scores.sum() / np.sqrt(count))) > _FALSE_ALARMS / 2:
        return np.zeros(count, bool)
    absent = min(count, (1 + np.sum(chances > 0.3)) / 0.7)
    ranked = np.sort(chances)
    passed = ranked[ranked <= _FALSE_DISCOVERIES * np.arange(1, count + 1) / absent]
    large = excess > _LEAST_EXCESS * ratios[own:] @ taken[own:]
    return (chances <= passed.max(initial=-1)) & large


def _refine(
    points: np.ndarray,
    likeness: np.ndarray | None,
    own: int,
    shares: np.ndarray,
    start: np.ndarray,
    found: np.ndarray,
    first_tied: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Run EM over all classes from the (image, class) `shares`. Return their sums and biases."""
    classes, seen = len(start), len(start) - len(found)
    absent = np.append(np.zeros(seen), np.where(found, 0, -np.inf)).astype(np.float32)
    sums, bias = start.copy(), np.zeros(classes, np.float32)
    evidence = _logits(points @ unit(start).T, likeness)
    for step in range(_STEPS):
        bias = _SHARE_WEIGHT * np.log(shares[:own].sum(axis=0) + 1 + 0.2 * own / classes)
        moving = slice(seen if step < _FIXED_STEPS else 0, None)
        sums[moving] = start[moving] + shares[:, moving].T @ points
        cosines = _cosines(points, sums[moving], shares[:, moving])
        evidence[:, moving] = _logits(cosines, None if likeness is None else likeness[:, moving])
        shares = _softmax(np.take(evidence + (bias + absent), first_tied, axis=1))
    return sums, bias


def _cosines(points: np.ndarray, sums: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Each point's cosine to each of `sums`, less its own part in that sum."""
    products = points @ sums.T
    lengths = (sums**2).sum(axis=1) - parts * (2 * products - parts)
    return np.clip((products - parts) / np.sqrt(np.maximum(lengths, 1e-4)), -1, 1)


def _logits(cosines: np.ndarray, likeness: np.ndarray | None) -> np.ndarray:
    return _SHARPNESS * cosines + (0 if likeness is None else _NAME_SHARPNESS * likeness)


def _softmax(logits: np.ndarray) -> np.ndarray:
    # The floor keeps out subnormal numbers, which make matrix products many times slower.
    values = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    return values / values.sum(axis=1, keepdims=True)


def _log_sum(logits: np.ndarray) -> np.ndarray:
    return logits.max(axis=1) - np.log(_softmax(logits).max(axis=1))
