"""A zero-shot model, and the steps that fit one. The flow runs the same steps on a cluster."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from ..vectors import unit
from .calibration import FOLDS, Calibration, Evidence, evidence, fit_calibration, rehearsal
from .embedding import Embedding, between_classes, class_sums, fit_embedding
from .hierarchy import Taxonomy, first_equal
from .settings import ZeroShotSettings

if TYPE_CHECKING:  # It imports Numba, which the default method has no use for.
    from .topics import TopicModel


#: The share of an unseen class's score that comes from the one relative nearest to the image.
_NEAREST_RELATIVE = 0.45

#: When unlabelled images refine a prototype, the inferred one counts as this many images.
_PRIOR_IMAGES = 2.0

_REFINING_STEPS = 15


@dataclass(frozen=True)
class ZeroShotModel:
    settings: ZeroShotSettings
    taxonomy: Taxonomy
    embedding: Embedding | None
    topic_model: "TopicModel | None"
    #: (seen class, axis or topic): the mean embedded image, or Eq. 8.
    means: np.ndarray
    calibration: Calibration = field(default_factory=Calibration)
    #: (unseen class, axis or topic): prototypes learnt from unlabelled images.
    refined: np.ndarray | None = None

    @cached_property
    def signatures(self) -> np.ndarray:
        """For every class, its topic set (`paper`) or its prototype, of unit length."""
        if self.settings.method == "paper":
            return all_sets(seen_sets(self.means), self.taxonomy, self.settings.seed)
        seen = self._directions(self.means)
        unseen = unit(self.taxonomy.kinship @ seen) if self.refined is None else self.refined
        return np.vstack([seen, unseen])

    @cached_property
    def twins(self) -> np.ndarray:
        """For every class, the first that always scores the same."""
        paper = self.settings.method == "paper"
        return first_equal(self.signatures) if paper else self.taxonomy.twins

    @property
    def ties(self) -> list[list[str]]:
        """The sets of classes that this model cannot tell apart."""
        tied = np.flatnonzero(np.bincount(self.twins) > 1)
        return [[self.taxonomy.classes[i] for i in np.flatnonzero(self.twins == t)] for t in tied]

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """p(class | image), of shape (image, class). Tied classes get exactly the same."""
        points = self.locate(features)
        if self.settings.method == "paper":
            return set_probabilities(points, self.signatures)[:, self.twins]
        return self.calibration.probabilities(self.scores(points), self.taxonomy.seen)

    def locate(self, features: np.ndarray) -> np.ndarray:
        """Images in the space of `signatures`."""
        points = self.embedding(features) if self.embedding else features
        if self.topic_model:
            points = self.topic_model.mixtures(points, self.settings.method)
        return points if self.settings.method == "paper" else self._directions(points)

    def scores(self, points: np.ndarray) -> np.ndarray:
        """Uncalibrated (image, class) scores of located images."""
        scores = points @ self.signatures.T
        if self.refined is None:
            for index, relatives in enumerate(self.taxonomy.relatives, self.taxonomy.seen):
                nearest = scores[:, relatives].max(axis=1)
                scores[:, index] += _NEAREST_RELATIVE * (nearest - scores[:, index])
        return scores[:, self.twins]

    def refine(self, features: np.ndarray) -> "ZeroShotModel":
        """Move the unseen prototypes to the unlabelled images that they explain, by EM."""
        seen, twins = self.taxonomy.seen, self.twins[self.taxonomy.seen :] - self.taxonomy.seen
        if not len(twins):
            return self
        points, prior = self.locate(features), self.signatures[seen:]
        scores, sharpness = self.scores(points), 0.7 * self.calibration.sharpness
        shares = self.calibration.probabilities(scores, seen)[:, seen:].astype(np.float32)
        rivals = np.asarray(logsumexp(sharpness * scores[:, :seen], axis=1, keepdims=True))
        prototypes = prior
        for _ in range(_REFINING_STEPS):
            prototypes = unit(shares.T @ points + _PRIOR_IMAGES * prior)[twins]
            logits = sharpness * points @ prototypes.T
            shares = np.exp(logits - np.logaddexp(rivals, logsumexp(logits, 1, keepdims=True)))
        # Seen and unseen prototypes now both come from images, and compete on equal terms.
        equal = Calibration(self.calibration.sharpness, 1.0, 0.0)
        return replace(self, refined=prototypes, calibration=equal)

    def _directions(self, points: np.ndarray) -> np.ndarray:
        if self.topic_model:  # Hellinger's geometry, centred on the average class.
            points = np.sqrt(points) - np.sqrt(self.means).mean(axis=0)
        return unit(points)


def embedding_for(
    features: np.ndarray, labels: np.ndarray, taxonomy: Taxonomy, settings: ZeroShotSettings
) -> Embedding | None:
    """The space that a method works in. The paper's takes the features as they are."""
    if settings.method == "paper":
        return None
    embedding = fit_embedding(features, labels, taxonomy)
    if settings.method == "prototypes":
        return embedding
    # Trees cut along axes, so give them the axes along which classes differ.
    return between_classes(embedding, class_sums(embedding(features), labels, taxonomy.seen))


def fit_uncalibrated(
    features: np.ndarray,
    labels: np.ndarray,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
    sample_width: int | None = None,
) -> ZeroShotModel:
    """Algorithm 1, or its counterpart for another method, on images that fit in memory."""
    embedding, topic_model = embedding_for(features, labels, taxonomy, settings), None
    points = embedding(features) if embedding else features
    if settings.method != "prototypes":
        from . import plsa, topics

        recipe = settings.recipe(taxonomy.seen)
        width = topics.local_width(points, sample_width, settings)
        forest = topics.grow_trees(range(recipe.trees), points, labels, width, taxonomy, settings)
        counts = topics.count_words(forest, points, width)
        start = topics.first_topics(counts, labels, taxonomy, settings)
        learnt, points, _ = plsa.fit(counts, start, recipe.tolerance, recipe.iterations)
        topic_model = topics.TopicModel(forest, width, topics.last_topics(learnt, settings))
    means = class_sums(points, labels, taxonomy.seen) / np.bincount(labels)[:, None]
    return ZeroShotModel(settings, taxonomy, embedding, topic_model, means.astype(np.float32))


def rehearse(
    fold: int,
    features: np.ndarray,
    labels: np.ndarray,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
    refining: Calibration | None,
) -> Evidence:
    """Refit everything without some seen classes and a fold of the rest, and score those."""
    played = rehearsal(taxonomy, labels, fold, settings.seed)
    known, tested = ~played.tested, features[played.tested]
    if not len(tested):
        return evidence(played, np.empty((0, taxonomy.seen), np.float32))
    model = fit_uncalibrated(features[known], played.labels[known], played.taxonomy, settings)
    if refining:
        model = replace(model, calibration=refining).refine(tested)
    return evidence(played, model.scores(model.locate(tested)))


def calibrated(
    model: ZeroShotModel,
    rehearsals: Callable[[range, Calibration | None], Iterable[Evidence]],
    unlabelled: np.ndarray | None,
) -> tuple[ZeroShotModel, list[str]]:
    """Calibrate `model` by `rehearsals(folds, refining)`, refine it, and calibrate it again."""
    taxonomy, notes = model.taxonomy, []
    if model.settings.method == "paper" or not taxonomy.unseen:
        return model, notes
    folds = range(3 if model.topic_model else FOLDS)  # A forest and pLSA for each cost more.
    first = fit_calibration(list(rehearsals(folds, None)), taxonomy)
    if not first:
        notes.append("Too few seen classes or images to calibrate on: confidences are rough.")
    model = replace(model, calibration=first or model.calibration)
    if unlabelled is not None:
        model = model.refine(unlabelled)
        second = first and fit_calibration(list(rehearsals(folds, first)), taxonomy)
        model = replace(model, calibration=second or model.calibration)
    return model, notes


def fit(
    features: np.ndarray,
    labels: np.ndarray,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
    sample_width: int | None = None,
    unlabelled: np.ndarray | None = None,
) -> ZeroShotModel:
    """The whole fit in one process. `labels` are sorted indices of `taxonomy`'s seen classes."""

    def rehearsals(folds: range, refining: Calibration | None) -> Iterable[Evidence]:
        return (rehearse(fold, features, labels, taxonomy, settings, refining) for fold in folds)

    model = fit_uncalibrated(features, labels, taxonomy, settings, sample_width)
    return calibrated(model, rehearsals, unlabelled)[0]


def seen_sets(class_topics: np.ndarray) -> np.ndarray:
    """Eq. 7, repaired: the topics above 1/K in each row of Eq. 8, or else the top one.

    As printed, the equation maximises a sum of probabilities, and so picks every topic.
    """
    sets = class_topics > 1 / class_topics.shape[1]
    sets[np.arange(len(sets)), class_topics.argmax(axis=1)] = True
    return sets


def all_sets(sets: np.ndarray, taxonomy: Taxonomy, seed: int) -> np.ndarray:
    """Add to the seen `sets` each unseen class's: the union over a random pair of its relatives.

    Classes that the hierarchy cannot tell apart draw the same pair, since any difference between
    them would be luck.
    """
    rng = np.random.default_rng(seed)
    unions = [sets[rng.permutation(kin)[:2]].any(axis=0) for kin in taxonomy.relatives]  # Eq. 6
    return np.vstack([sets, *unions])[taxonomy.twins]


def set_probabilities(mixtures: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Eq. 9: each class's share of the summed p(z|d) over the classes' sets."""
    mass = mixtures.astype(np.float64) @ sets.T
    return mass / mass.sum(axis=1, keepdims=True)
