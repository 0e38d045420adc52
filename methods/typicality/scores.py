"""Suspicion, typicality, confidence and the off-topic score, from the evidence about each image.

The kinds of evidence are weighed into one score for each class. The collection itself decides the
weights, so that strong and weak features are both served. Suspicion compares the label's score
with its best rival's. Raw typicality blends five signals, and typicality is its percentile among
the training images of the class.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..audit.outliers import Members, closeness, off_topic_score
from ..odds import odds_score
from ..scaling import SHORT, Scaling
from ..vectors import batches
from .confidence import ConfidenceCurve, fit_confidence
from .evidence import Classifiers, Evidence, Images, gather_evidence

REVIEW_ODDS = 5  # the least odds of a rival against the label that call for a review
NOISY_SHARE = 0.08  # with fewer doubted labels than this, those odds rise, and at most double
FEW_CLASSES = 10  # with this many, suspicion goes by half the odds of all rivals together
SIGNAL_WEIGHTS = {"margin": 1, "direction": 0.6, "density": 0.2, "logit": 2}  # "length" is fitted
SIGNAL_CAP = 3  # in standard deviations, so that no freak value makes an image typical
ROUNDING = 1e-4  # raw typicalities that are this close count as equal
LOW_LOGIT = -1.5  # in standard deviations; a logit counts only as far as it is below this


class Signals(NamedTuple):
    """The signals of typicality, each of shape (n,). Stores keep their weights in this order.

    Attributes
    ----------
    margin
        The log odds of the image's own class against all its rivals together.
    direction
        How much closer it is to the direction of its own class than to that of any other.
    density
        The mean similarity of its neighbours, which is low if it belongs to no class at all.
    logit
        The head's logit for its own class.
    length
        The logarithm of the length of its features.
    """

    margin: np.ndarray
    direction: np.ndarray
    density: np.ndarray
    logit: np.ndarray
    length: np.ndarray


class Blend(NamedTuple):
    """The mean, standard deviation and weight of each of the `Signals`, each of shape (signal,)."""

    means: np.ndarray
    spreads: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Scorer:
    """All that `assess` needs.

    Attributes
    ----------
    classifiers : Classifiers
    evidence_weights, typicality_weights : arrays of shape (kind,)
        How much each kind of evidence counts in a class's score, for suspicion and for typicality.
    blend : Blend
        How the signals make up raw typicality.
    members : Members or None
        The usual closeness. A model that was stored without it gives no off-topic scores.
    calibration : ConfidenceCurve or None
        How often predictions are right. A model that was stored without it gives no confidence.
    """

    classifiers: Classifiers
    evidence_weights: np.ndarray
    typicality_weights: np.ndarray
    blend: Blend
    members: Members | None
    calibration: ConfidenceCurve | None


class Assessment(NamedTuple):
    """What the evidence says of some images. Each field has the shape (n,).

    Attributes
    ----------
    predicted, suggested
        The head's class, and the class that the image should be labelled with.
    suspicion, review
        The exported columns. They are 0 and false where no label can be checked.
    raw_typicality
        Typicality before it is made a percentile.
    off_topic, outlier
        The score, and whether it is a finding. An outlier is never marked for `review`.
    confidence
        The chance that `predicted` is right, if the image is of any known class.
    runner_up
        The best of the other classes, or -1 if there is none.
    """

    predicted: np.ndarray
    suggested: np.ndarray
    suspicion: np.ndarray
    review: np.ndarray
    raw_typicality: np.ndarray
    off_topic: np.ndarray
    outlier: np.ndarray
    confidence: np.ndarray
    runner_up: np.ndarray

    def excusing(self, defective: np.ndarray) -> "Assessment":
        """Clear both marks of some rows, (n,), whose bad pixels are all that needs reporting."""
        return self._replace(review=self.review & ~defective, outlier=self.outlier & ~defective)


def own_class(labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the class to hold each image against: its label, or else the predicted class."""
    return np.where(labels >= 0, labels, predicted)


def fit_scorer(classifiers: Classifiers, sample: Images) -> Scorer:
    """Weigh the evidence so that it best predicts a sample's labels, some of which are wrong.

    Parameters
    ----------
    classifiers : Classifiers
    sample : Images
        Labelled training rows, as `TrainingSet.scorer_sample` chooses them.

    Returns
    -------
    Scorer
    """
    sample, evidence = _gather(classifiers, sample)
    (weights, noise), (typicality_weights, _) = (
        _weigh_evidence(kinds, evidence.checkable, sample.labels)
        for kinds in (evidence.kinds, evidence.typicality_kinds)
    )
    signals = _signals(typicality_weights, evidence, sample.labels, sample, classifiers.scaling)
    trusted = classifiers.groups.trusted[sample.leaders] > 0
    members = Members.of(_closeness(classifiers, sample, evidence, sample.labels)[trusted])
    _, margins = _against_rivals(_combine(weights, evidence.kinds), evidence.predicted)
    held_out = (each[evidence.checkable] for each in (margins, evidence.predicted, sample.labels))
    calibration = fit_confidence(*held_out, class_sizes=classifiers.class_sizes, noise=noise)
    blend = _fit_blend(signals)
    return Scorer(classifiers, weights, typicality_weights, blend, members, calibration)


def fit_screening(classifiers: Classifiers, sample: Images) -> np.ndarray:
    """Return only the weights of the evidence, (kind,), which is all that `screen` needs."""
    _, evidence = _gather(classifiers, sample)
    return _weigh_evidence(evidence.kinds, evidence.checkable, sample.labels)[0]


def screen(classifiers: Classifiers, weights: np.ndarray, images: Images) -> np.ndarray:
    """Take a first look at training rows, for the labels that should not vouch for others.

    Parameters
    ----------
    classifiers : Classifiers
    weights : array of shape (kind,)
        From `fit_screening`.
    images : Images

    Returns
    -------
    bool array of shape (n,)
        Whether each row's label is doubted.
    """

    def doubted(images: Images) -> np.ndarray:
        _, evidence = _gather(classifiers, images)
        scores = _combine(weights, evidence.kinds)
        lead = scores[np.arange(len(scores)), images.labels] - scores.max(axis=1)
        return evidence.checkable & _refuted(lead, scores.shape[1])

    return np.concatenate([doubted(batch) for batch in _batches(classifiers, images)])


def assess(scorer: Scorer, images: Images) -> Assessment:
    """Predict each image's class, check its label, and measure how typical or foreign it is.

    Parameters
    ----------
    scorer : Scorer
    images : Images
        Any number of rows, which are worked through in batches.

    Returns
    -------
    Assessment
    """
    parts = [_assess(scorer, batch) for batch in _batches(scorer.classifiers, images)]
    return Assessment(*map(np.concatenate, zip(*parts, strict=True)))


def _batches(classifiers: Classifiers, images: Images) -> list[Images]:
    width = 4 * max(classifiers.head.weights.shape)
    return [images.take(batch) for batch in batches(len(images.labels), width)]


def _gather(classifiers: Classifiers, images: Images) -> tuple[Images, Evidence]:
    """The images with scaled features, and the evidence about them."""
    images = images._replace(features=classifiers.scaling(images.features))
    return images, gather_evidence(classifiers, images)


def _combine(weights: np.ndarray, kinds: list[np.ndarray]) -> np.ndarray:
    """Each class's score, (n, class)."""
    scores = weights[0] * kinds[0]
    for weight, kind in zip(weights[1:], kinds[1:], strict=True):
        scores += weight * kind
    return scores


def _refuted(lead: np.ndarray, classes: int, doubted_share: float = 1) -> np.ndarray:
    # The more rivals there are, the more often one wins by luck. And the fewer labels are wrong,
    # the likelier it is that an image which loses narrowly is only a hard one.
    rarity = NOISY_SHARE / np.clip(doubted_share, NOISY_SHARE / 2, NOISY_SHARE)
    return lead < -np.log(max(REVIEW_ODDS * rarity, classes / 2))


def _assess(scorer: Scorer, images: Images) -> Assessment:
    classifiers = scorer.classifiers
    images, evidence = _gather(classifiers, images)
    scores, checkable = _combine(scorer.evidence_weights, evidence.kinds), evidence.checkable
    own = own_class(images.labels, evidence.predicted)
    lead, margin = _against_rivals(scores, own)
    # Among many classes, weak features spread an image's true one over several rivals.
    together = -margin - np.log1p(FEW_CLASSES / scores.shape[1])
    against = np.where(lead < 0, np.maximum(-lead, together), -lead)
    off_topic = np.full(len(own), np.nan, np.float32)
    if scorer.members:
        near = _closeness(classifiers, images, evidence, own)
        # An image whose label nothing else bears out is all that is known of its class.
        near[~checkable & (images.labels >= 0) & (scores.shape[1] > 1)] = np.nan
        sizes, support = classifiers.class_sizes[own], np.where(checkable, lead, np.nan)
        off_topic = off_topic_score(near, scorer.members, sizes, support)
    outlier = off_topic > 0.5
    signals = _signals(scorer.typicality_weights, evidence, own, images, classifiers.scaling)
    confidence, runner_up = _confidence(scorer.calibration, scores, evidence.predicted)
    return Assessment(
        predicted=evidence.predicted,
        suggested=np.where(checkable & (lead < 0), scores.argmax(axis=1), own),
        suspicion=np.where(checkable, odds_score(against), 0),
        review=checkable & _refuted(lead, scores.shape[1], classifiers.doubted_share) & ~outlier,
        raw_typicality=_blend(signals, scorer.blend),
        off_topic=off_topic,
        outlier=outlier,
        confidence=confidence,
        runner_up=runner_up,
    )


def _confidence(
    calibration: ConfidenceCurve | None, scores: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chance that each prediction is right, and its best rival."""
    count, classes = scores.shape
    if not calibration or classes == 1:
        sure = calibration.ceiling if calibration else np.nan
        return np.full(count, sure, np.float32), np.full(count, -1)
    lead, rivals = _against_best(scores, predicted)
    runner_up = rivals.argmax(axis=1)
    return calibration(_against_all(lead, rivals)), runner_up


def _closeness(
    classifiers: Classifiers, images: Images, evidence: Evidence, own: np.ndarray
) -> np.ndarray:
    similarity = np.where(evidence.distinct, images.neighbours.similarity, np.nan)
    alignment = None if evidence.alignments is None else evidence.alignments.max(axis=1)
    return closeness(similarity, evidence.trusted, classifiers.class_sizes[own], alignment)


def _against_best(scores: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lead of each row's own class over its best rival, and the scores of the rivals alone."""
    rows, rivals = np.arange(len(scores)), scores.copy()
    rivals[rows, own] = -np.inf
    return scores[rows, own] - rivals.max(axis=1), rivals


def _against_rivals(scores: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log odds of each row's own class against its best rival, and against all together."""
    if scores.shape[1] == 1:
        return np.zeros_like(scores[:, 0]), np.zeros_like(scores[:, 0])
    lead, rivals = _against_best(scores, own)
    return lead, _against_all(lead, rivals)


def _against_all(lead: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """The log odds against all rivals together, from `_against_best`. It overwrites `rivals`."""
    rivals -= rivals.max(axis=1, keepdims=True)
    return lead - np.log(np.exp(rivals, out=rivals).sum(axis=1))


def _weigh_evidence(
    evidence: list[np.ndarray], checkable: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, float]:
    """The weight of each kind of evidence, and the share of the labels that seem random."""
    kinds = np.stack(evidence, dtype=np.float64)
    kinds -= kinds.mean(axis=2, keepdims=True)
    spreads = np.array([_spread(kind) for kind in kinds])
    standard = kinds[:, checkable] / spreads[:, None, None]
    weights, noise = _fit_noisy_softmax(standard, labels[checkable])
    return (weights / spreads).astype(np.float32), noise


def _fit_noisy_softmax(evidence: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights for `evidence` (kind, n, class), and the share of the labels that are random.

    Without that share, plainly wrong labels would flatten the softmax. A weak prior keeps the
    weights finite where the classes are separable or the rows are few.
    """
    from scipy.optimize import minimize
    from scipy.special import expit, softmax

    kinds, count, classes = evidence.shape
    rows, prior = np.arange(count), np.r_[np.ones(kinds), -3]

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, noise = parameters[:-1], expit(parameters[-1])
        chances = softmax(np.tensordot(weights, evidence, 1), axis=1)
        honest = (1 - noise) * chances[rows, labels]
        likelihood = honest + noise / classes
        trust = honest / likelihood
        excess = evidence[:, rows, labels] - np.einsum("knc,nc->kn", evidence, chances)
        slope = np.r_[excess @ trust, (1 - trust - noise).sum()]
        away = parameters - prior
        return away @ away / 2 - np.log(likelihood).sum(), away - slope

    bounds = [(0, None)] * kinds + [(-10, 2)]
    best = minimize(loss_and_gradient, prior, jac=True, bounds=bounds, tol=1e-12).x
    return best[:-1], float(expit(best[-1]))


def _signals(
    weights: np.ndarray, evidence: Evidence, own: np.ndarray, images: Images, scaling: Scaling
) -> Signals:
    _, margin = _against_rivals(_combine(weights, evidence.typicality_kinds), own)
    direction = logit = np.zeros_like(margin)
    if evidence.directions is not None:
        direction, _ = _against_best(evidence.directions, own)
    if evidence.logits.shape[1] > 1:
        logit = evidence.logits[np.arange(len(own)), own]
    shortest = max(scaling.length / SHORT, 1e-30)
    length = np.log(np.maximum(np.linalg.norm(images.features, axis=1), shortest))
    density = _density(images.neighbours.similarity, evidence.distinct)
    return Signals(margin, direction, density, logit, length)


def _density(similarity: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    total = np.where(distinct, similarity, 0).sum(axis=1)
    count = distinct.sum(axis=1, dtype=np.float32)
    # With nothing but copies around it, an image is as crowded as can be.
    return np.where(count > 0, total / np.maximum(count, 1), 1)


def _fit_blend(signals: Signals) -> Blend:
    values = np.array(signals)
    means, spreads = values.mean(axis=1), np.array([_spread(signal) for signal in values])
    standard = _standardise(signals, means, spreads)
    # Some networks answer a clear image with a longer vector. It counts as far as that shows here.
    by_name = SIGNAL_WEIGHTS | {"length": max(np.mean(standard.margin * standard.length), 0)}
    weights = [by_name[name] for name in Signals._fields]
    return Blend(*np.array([means, spreads, weights], np.float32))


def _blend(signals: Signals, blend: Blend) -> np.ndarray:
    standard = _standardise(signals, blend.means, blend.spreads)
    # An outlier may beat its rivals by luck, yet have a low logit. Only a low one counts.
    standard = standard._replace(logit=np.minimum(standard.logit - LOW_LOGIT, 0))
    return (np.minimum(standard, SIGNAL_CAP) * blend.weights[:, None]).sum(axis=0)


def _standardise(signals: Signals, means: np.ndarray, spreads: np.ndarray) -> Signals:
    return Signals(*(np.array(signals) - means[:, None]) / spreads[:, None])


def _spread(values: np.ndarray) -> float:
    """The standard deviation, or 1 where there is none but rounding. Evidence has no units."""
    spread = float(values.std())
    return spread if spread > 1e-5 else 1


@dataclass(frozen=True)
class Reference:
    """The raw typicality of the training images, against which percentiles are taken.

    Attributes
    ----------
    values : array of shape (labelled training rows,)
    edges : int array of shape (class + 1,)
        Class c has `values[edges[c]:edges[c + 1]]`, in ascending order.
    """

    values: np.ndarray
    edges: np.ndarray

    @classmethod
    def of(cls, raw_typicality: np.ndarray, labels: np.ndarray, classes: int) -> "Reference":
        """Sort the values of all training rows by class. Rows with the label -1 are left out."""
        order = np.lexsort((raw_typicality, labels))[np.count_nonzero(labels < 0) :]
        return cls(raw_typicality[order], np.searchsorted(labels[order], np.arange(classes + 1)))

    def percentiles(self, raw_typicality: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return, for each row, the share of its class that is no more typical than it is.

        Shares are interpolated, and fall toward 0 below the least typical member, so that new
        images keep their order even against a class of a few.
        """
        shares = np.empty(len(classes), np.float32)
        for index in np.unique(classes):
            members = self.values[self.edges[index] : self.edges[index + 1]]
            levels, counts = np.unique(members, return_counts=True)
            rows = classes == index
            values = raw_typicality[rows]
            # Copies of an image differ by rounding, and must get the same share.
            reached = np.searchsorted(levels, values + ROUNDING, side="right") - 1
            values = np.where(reached >= 0, np.maximum(values, levels[reached]), values)
            within = np.interp(values, levels, counts.cumsum() / len(members))
            shares[rows] = within / (1 + np.maximum(levels[0] - values, 0))
        return shares
