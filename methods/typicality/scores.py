"""Typicality and suspicion, from several kinds of evidence for each class.

The evidence is the head's logit, the closeness to the class's mean, and the labels of the nearest
training images. None of it has seen the label under judgement. The collection itself decides how
much each kind counts, so that strong and weak features are both served.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from ..neighbours import Neighbours
from ..scaling import SHORT, Scaling
from ..vectors import batches
from .head import ABSENT, Head
from .prototypes import Prototypes

VOTE_WIDTH = 0.1  # a neighbour that is this much less similar has 1/e of the vote

VOTE_FLOOR = 0.03

SAME_IMAGE = 0.999  # a neighbour this similar is a copy, and has no vote

SIGN_SHARES = 1, 0.6, 0.2, 2  # of the first four `_signs` in a fit

REVIEW_ODDS = 5


@dataclass(frozen=True)
class Classifiers:
    """The head, the `matcher` that comes with a fitted one, and every training row's class.

    Both heads take features after `scaling`.
    """

    head: Head
    matcher: Head | None
    labels: np.ndarray
    scaling: Scaling = field(default_factory=Scaling)


@dataclass(frozen=True)
class Scorer:
    """`coefficients` weigh the kinds of evidence.

    `blend` holds the mean, spread and share of each sign of typicality, (3, sign).
    """

    classifiers: Classifiers
    coefficients: np.ndarray
    blend: np.ndarray


@dataclass(frozen=True)
class Images:
    """Rows to score. Label -1 is no label, and only training rows have `keys`."""

    features: np.ndarray
    labels: np.ndarray
    neighbours: Neighbours
    keys: np.ndarray | None = None

    def __getitem__(self, rows: slice | np.ndarray) -> "Images":
        keys = None if self.keys is None else self.keys[rows]
        return Images(self.features[rows], self.labels[rows], self.neighbours[rows], keys)


@dataclass(frozen=True)
class LabelScores:
    """One entry for each image. `fit` is typicality before it is made a percentile."""

    predicted: np.ndarray
    suggested: np.ndarray
    suspicion: np.ndarray
    review: np.ndarray
    fit: np.ndarray


def scorer_sample_size(classes: int) -> int:
    """How many labelled training rows `fit_scorer` should see."""
    return min(8192, max(2_000_000 // classes, 256))


def fit_scorer(classifiers: Classifiers, sample: Images) -> Scorer:
    """Weigh the evidence so that it best predicts the sample's labels, some of which are wrong."""
    sample = replace(sample, features=classifiers.scaling(sample.features))
    evidence, _, known = _evidence(classifiers, sample)
    stacked = np.stack(evidence, dtype=np.float64)
    stacked -= stacked.mean(axis=2, keepdims=True)
    scales = np.array([_spread(kind) for kind in stacked])
    standard = stacked[:, known] / scales[:, None, None]
    coefficients = _fit_noisy_softmax(standard, sample.labels[known]) / scales
    scores = np.tensordot(coefficients, stacked, 1)
    signs = _signs(scores, evidence, sample.labels, sample, classifiers.scaling)
    centres, spreads = signs.mean(axis=1), np.array([_spread(sign) for sign in signs])
    margin, _, _, _, length = (signs - centres[:, None]) / spreads[:, None]
    # Some networks answer a clear image with a longer vector. It counts as far as that shows here.
    shares = [*SIGN_SHARES, max(np.mean(margin * length), 0)]
    blend = np.array([centres, spreads, shares], np.float32)
    return Scorer(classifiers, coefficients.astype(np.float32), blend)


def assess(scorer: Scorer, images: Images) -> LabelScores:
    """Judge every row. Suspicion is 0 where there is no label, or nothing to check it against."""
    width = 4 * max(scorer.classifiers.head.weights.shape)
    parts = [_assess(scorer, images[batch]) for batch in batches(len(images.labels), width)]
    return LabelScores(*map(np.concatenate, zip(*parts, strict=True)))


def _assess(scorer: Scorer, images: Images) -> tuple[np.ndarray, ...]:
    scaling = scorer.classifiers.scaling
    images = replace(images, features=scaling(images.features))
    evidence, predicted, known = _evidence(scorer.classifiers, images)
    scores = np.einsum("k,knc->nc", scorer.coefficients, evidence)
    own = own_class(images.labels, predicted)
    lead, _ = _against_rivals(scores, own)
    suspicion = np.where(known, _sigmoid(-lead), 0)
    # The more rivals there are, the more often one wins by luck.
    review = known & (lead < -np.log(max(REVIEW_ODDS, scores.shape[1] / 2)))
    fit = _fit(_signs(scores, evidence, own, images, scaling), scorer.blend)
    suggested = np.where(known & (lead < 0), scores.argmax(axis=1), own)
    return predicted, suggested, suspicion, review, fit


def _evidence(
    classifiers: Classifiers, images: Images
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Each kind of evidence as (n, class), the predicted classes, and which labels it can check."""
    logits = classifiers.head.logits(images.features, images.keys)
    rows, classes = np.arange(len(logits)), logits.shape[1]
    known = (images.labels >= 0) & (logits[rows, images.labels] > ABSENT / 2) & (classes > 1)
    evidence = [_absent_last(logits), _votes(images.neighbours, classifiers.labels, classes)]
    if classifiers.matcher:
        lengths = np.linalg.norm(images.features, axis=1, keepdims=True)
        matches = _absent_last(classifiers.matcher.logits(images.features, images.keys))
        directed = lengths > classifiers.scaling.length / SHORT
        evidence.append(matches / np.where(directed, lengths, np.inf))
    return evidence, logits.argmax(axis=1), known


def _absent_last(logits: np.ndarray) -> np.ndarray:
    """A class that the row's fold holds entirely is unknown to its head, and ties for last."""
    if logits.min() > ABSENT / 2:
        return logits
    return np.maximum(logits, np.where(logits > ABSENT / 2, logits, 0).min(axis=1, keepdims=True))


def _votes(neighbours: Neighbours, labels: np.ndarray, classes: int) -> np.ndarray:
    """The logarithm of each class's share of the neighbours' votes."""
    voted = labels[neighbours.rows]
    counted = (neighbours.rows >= 0) & (voted >= 0) & (neighbours.similarity < SAME_IMAGE)
    weights = np.exp(neighbours.similarity / VOTE_WIDTH) * counted
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-20)
    shares = np.full((len(voted), classes), VOTE_FLOOR, np.float32)
    np.add.at(shares, (np.arange(len(voted))[:, None], voted), weights)
    return np.log(shares)


def _signs(
    scores: np.ndarray,
    evidence: list[np.ndarray],
    own: np.ndarray,
    images: Images,
    scaling: Scaling,
) -> np.ndarray:
    """The signs of typicality, (sign, n): margin, lead in direction, density, logit, length."""
    _, margin = _against_rivals(scores, own)
    lead = _against_rivals(evidence[2], own)[0] if len(evidence) > 2 else np.zeros_like(margin)
    shortest = max(scaling.length / SHORT, 1e-30)
    length = np.log(np.maximum(np.linalg.norm(images.features, axis=1), shortest))
    logit = evidence[0][np.arange(len(own)), own] * (scores.shape[1] > 1)
    return np.array([margin, lead, _density(images.neighbours), logit, length])


def _fit(signs: np.ndarray, blend: np.ndarray) -> np.ndarray:
    centres, spreads, shares = blend
    # Capped, so that no freak value of one sign makes an image typical.
    standard = np.minimum((signs.T - centres) / spreads, 3)
    # An outlier may beat its rivals by luck, yet have a low logit. Only a low one counts.
    standard[:, 3] = np.minimum(standard[:, 3] + 1.5, 0)
    return (standard * shares).sum(axis=1)


def _density(neighbours: Neighbours) -> np.ndarray:
    """How near the neighbours are. It is low for an image that belongs to no class at all."""
    counted = (neighbours.rows >= 0) & (neighbours.similarity < SAME_IMAGE)
    total = (neighbours.similarity * counted).sum(axis=1)
    count = counted.sum(axis=1, dtype=np.float32)
    # With nothing but copies around it, an image is as crowded as can be.
    return np.where(count > 0, total / np.maximum(count, 1), 1)


def _against_rivals(scores: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log odds of each row's own class against its best rival, and against all together."""
    rows = np.arange(len(scores))
    if scores.shape[1] == 1:
        return np.zeros_like(scores[:, 0]), np.zeros_like(scores[:, 0])
    rivals = scores.copy()
    rivals[rows, own] = -np.inf
    best = rivals.max(axis=1)
    rivals -= best[:, None]
    lead = scores[rows, own] - best
    return lead, lead - np.log(np.exp(rivals, out=rivals).sum(axis=1))


def _fit_noisy_softmax(evidence: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Coefficients for `evidence` (kind, n, class), if some share of the labels is random.

    Without that share, plainly wrong labels would flatten the softmax. A weak prior keeps the
    coefficients finite where classes are separable or the rows few.
    """
    from scipy.optimize import minimize

    kinds, count, classes = evidence.shape
    rows, prior = np.arange(count), np.r_[np.ones(kinds), -3]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scores = np.tensordot(parameters[:-1], evidence, 1)
        chances = np.exp(scores - scores.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        noise = _sigmoid(parameters[-1])
        honest = (1 - noise) * chances[rows, labels]
        likelihood = honest + noise / classes
        trust = honest / likelihood
        excess = evidence[:, rows, labels] - np.einsum("knc,nc->kn", evidence, chances)
        slope = np.r_[excess @ trust, (1 - trust - noise).sum()]
        away = parameters - prior
        return away @ away / 2 - np.log(likelihood).sum(), away - slope

    bounds = [(0, None)] * kinds + [(-10, 2)]
    return minimize(loss, prior, jac=True, bounds=bounds, tol=1e-12).x[:-1]


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))


def _spread(values: np.ndarray) -> float:
    """The standard deviation, or 1 where there is none but rounding. Evidence has no units."""
    spread = float(values.std())
    return spread if spread > 1e-5 else 1


@dataclass(frozen=True)
class Reference:
    """The training images' fits. Class c's are `fits[edges[c]:edges[c + 1]]`, ascending."""

    fits: np.ndarray
    edges: np.ndarray

    @classmethod
    def of(cls, fits: np.ndarray, labels: np.ndarray, classes: int) -> "Reference":
        """From the fit and label of every training row. Label -1 is left out."""
        order = np.lexsort((fits, labels))[np.count_nonzero(labels < 0) :]
        return cls(fits[order], np.searchsorted(labels[order], np.arange(classes + 1)))

    def percentiles(self, fits: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """The share of each row's class that fits no better than it does.

        Shares are interpolated, and fall toward 0 below the worst member, so that new images
        keep their order even against a class of a few.
        """
        shares = np.empty(len(fits), np.float32)
        for index in np.unique(classes):
            members = self.fits[self.edges[index] : self.edges[index + 1]]
            levels, counts = np.unique(members, return_counts=True)
            rows = classes == index
            within = np.interp(fits[rows], levels, counts.cumsum() / len(members))
            shares[rows] = within / (1 + np.maximum(levels[0] - fits[rows], 0))
        return shares


@dataclass(frozen=True)
class Description:
    """One row an image. `signature` is against the predicted class, the rest against its own."""

    semantic_value: np.ndarray
    distance: np.ndarray
    typicality: np.ndarray
    signature: np.ndarray


def own_class(labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The class that an image is held against: its label, or the predicted one if it has none."""
    return np.where(labels >= 0, labels, predicted)


def describe(
    prototypes: Prototypes,
    reference: Reference,
    features: np.ndarray,
    labels: np.ndarray,
    predicted: np.ndarray,
    fits: np.ndarray,
) -> Description:
    """Describe rows whose `predicted` classes and `fits` are known. Label -1 is no label."""
    own = own_class(labels, predicted)
    parts = [
        (
            prototypes.semantic_value(features[batch], own[batch]),
            prototypes.distance(features[batch], own[batch]),
            prototypes.signatures(features[batch], predicted[batch]),
        )
        for batch in batches(len(features), 8 * features.shape[1])
    ]
    value, distance, signature = map(np.concatenate, zip(*parts, strict=True))
    return Description(value, distance, reference.percentiles(fits, own), signature)
