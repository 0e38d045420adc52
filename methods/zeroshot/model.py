"""A zero-shot model, and the steps that fit one. The flow runs the same steps on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from ..vectors import unit
from .calibration import Calibration, FoldScores, fit_calibration, top_scores, validation_fold
from .embedding import Embedding, class_sums, embed
from .hierarchy import Taxonomy
from .methods import METHODS, ZeroShotMethod
from .settings import ZeroShotSettings

if TYPE_CHECKING:  # It imports Numba, which the default method has no use for.
    from .topics import TopicModel

#: When unlabelled images refine a prototype, the inferred one counts as this many images.
_PRIOR_IMAGES = 2.0

_REFINING_STEPS = 15


@dataclass(frozen=True)
class ZeroShotModel:
    """A fitted classifier of seen and unseen classes.

    Attributes
    ----------
    settings : ZeroShotSettings
        The options that it was fitted with.
    taxonomy : Taxonomy
        Its classes, the seen ones first.
    embedding : Embedding or None
        The first step from features to points, if the method has one.
    topic_model : TopicModel or None
        The second step, if the method has one.
    means : ndarray of shape (seen class, axis or topic)
        Each seen class's mean image after those steps. With topics, this is Eq. 8.
    calibration : Calibration
        Turns scores into probabilities, if the method is calibrated.
    refined : ndarray of shape (unseen class, axis or topic) or None
        The unseen classes' prototypes, if they were learnt from unlabelled images.
    """

    settings: ZeroShotSettings
    taxonomy: Taxonomy
    embedding: Embedding | None
    topic_model: "TopicModel | None"
    means: np.ndarray
    calibration: Calibration = field(default_factory=Calibration)
    refined: np.ndarray | None = None

    @property
    def method(self) -> ZeroShotMethod:
        """The method that the settings name."""
        return METHODS[self.settings.method]

    @cached_property
    def signatures(self) -> np.ndarray:
        """For every class, the row that images are compared with: a prototype or a topic set."""
        return self.method.signatures(self)

    @cached_property
    def first_tied(self) -> np.ndarray:
        """For every class, the first class that always scores the same, which is often itself."""
        return self.method.first_tied(self)

    @property
    def ties(self) -> list[list[str]]:
        """The sets of classes that this model cannot tell apart."""
        names, firsts = np.array(self.taxonomy.classes, object), self.first_tied
        return [list(names[firsts == first]) for first in np.flatnonzero(np.bincount(firsts) > 1)]

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """Classify images among all classes.

        Parameters
        ----------
        features : ndarray of shape (image, feature)
            The images' features.

        Returns
        -------
        ndarray of shape (image, class)
            p(class | image), in the order of `taxonomy.classes`. Tied classes get exactly the same.
        """
        scores = self.method.scores(self, self.locate(features))
        if not self.method.calibration_folds:
            return scores
        return self.calibration.probabilities(scores, self.taxonomy.seen)

    def locate(self, features: np.ndarray) -> np.ndarray:
        """Turn `features` of shape (image, feature) into points in the space of `signatures`."""
        values = embed(features, self.embedding)
        if self.topic_model:
            values = self.topic_model.mixtures(values, self.method.fold_in_steps)
        return self.method.place(self, values)

    def refine(self, features: np.ndarray) -> "ZeroShotModel":
        """Move the unseen prototypes towards the unlabelled images that they explain, by EM.

        Parameters
        ----------
        features : ndarray of shape (image, feature)
            The unlabelled images, which may be of any class.

        Returns
        -------
        ZeroShotModel
            A copy with `refined` set.
        """
        if not self.taxonomy.unseen:
            return self
        seen = self.taxonomy.seen
        first_tied = self.first_tied[seen:] - seen
        points, prior = self.locate(features), self.signatures[seen:]
        scores, sharpness = self.method.scores(self, points), 0.7 * self.calibration.sharpness
        shares = self.calibration.probabilities(scores, seen)[:, seen:].astype(np.float32)
        rivals = np.asarray(logsumexp(sharpness * scores[:, :seen], axis=1, keepdims=True))
        prototypes = prior
        for _ in range(_REFINING_STEPS):
            prototypes = unit(shares.T @ points + _PRIOR_IMAGES * prior)[first_tied]
            logits = sharpness * points @ prototypes.T
            shares = np.exp(logits - np.logaddexp(rivals, logsumexp(logits, 1, keepdims=True)))
        # Seen and unseen prototypes now both come from images, and compete on equal terms.
        equal = Calibration(self.calibration.sharpness, 1.0, 0.0)
        return replace(self, refined=prototypes, calibration=equal)


def fit(
    features: np.ndarray,
    labels: np.ndarray,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
    sample_width: int | None = None,
    unlabelled: np.ndarray | None = None,
) -> ZeroShotModel:
    """Fit, calibrate and refine a model in one process, on images that fit in memory.

    Parameters
    ----------
    features : ndarray of shape (image, feature)
        Training images of every seen class.
    labels : ndarray of shape (image,)
        Their classes, as sorted indices into `taxonomy`.
    taxonomy : Taxonomy
        The seen and unseen classes, as `settings.check` gives them.
    settings : ZeroShotSettings
        The method and its options.
    sample_width : int, optional
        The length of one cell's features, if an image's features are those of several cells.
    unlabelled : ndarray of shape (image, feature), optional
        Images that refine the unseen classes.

    Returns
    -------
    ZeroShotModel
        The finished model.
    """

    def score_folds(folds: range, refine_with: Calibration | None) -> list[FoldScores]:
        return [score_fold(n, features, labels, taxonomy, settings, refine_with) for n in folds]

    model = fit_uncalibrated(features, labels, taxonomy, settings, sample_width)
    return calibrate_and_refine(model, score_folds, unlabelled)[0]


def fit_uncalibrated(
    features: np.ndarray,
    labels: np.ndarray,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
    sample_width: int | None = None,
) -> ZeroShotModel:
    """Learn the embedding, the topic model and the class means. See `fit` for the parameters."""
    embedding = METHODS[settings.method].fit_embedding(features, labels, taxonomy)
    points, topic_model = embed(features, embedding), None
    if recipe := settings.recipe(taxonomy.seen):
        from .topics import fit_topic_model

        topic_model, points = fit_topic_model(points, labels, sample_width, taxonomy, recipe)
    means = class_sums(points, labels, taxonomy.seen) / np.bincount(labels)[:, None]
    return ZeroShotModel(settings, taxonomy, embedding, topic_model, means.astype(np.float32))


def score_fold(
    number: int,
    features: np.ndarray,
    labels: np.ndarray,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
    refine_with: Calibration | None,
) -> FoldScores:
    """Refit a model within one validation fold, and score the images that the fold tests.

    Parameters
    ----------
    number : int
        Which fold.
    features, labels, taxonomy, settings
        As for `fit`.
    refine_with : Calibration or None
        If given, the model starts from this calibration and is refined on the tested images.

    Returns
    -------
    FoldScores
        What calibration needs of the scores.
    """
    fold = validation_fold(taxonomy, labels, number, settings.seed)
    known, tested = ~fold.tested, features[fold.tested]
    if not len(tested):
        return top_scores(fold, np.empty((0, taxonomy.seen), np.float32))
    model = fit_uncalibrated(features[known], fold.labels[known], fold.taxonomy, settings)
    if refine_with:
        model = replace(model, calibration=refine_with).refine(tested)
    return top_scores(fold, model.method.scores(model, model.locate(tested)))


def calibrate_and_refine(
    model: ZeroShotModel,
    score_folds: Callable[[range, Calibration | None], list[FoldScores]],
    unlabelled: np.ndarray | None,
) -> tuple[ZeroShotModel, list[str]]:
    """Calibrate a model. With unlabelled images, then refine it and calibrate it again.

    Parameters
    ----------
    model : ZeroShotModel
        An uncalibrated model.
    score_folds : callable
        Takes the folds' numbers and `refine_with`, and runs `score_fold` for each number, either
        in this process or on a cluster.
    unlabelled : ndarray of shape (image, feature) or None
        Images that refine the unseen classes.

    Returns
    -------
    model : ZeroShotModel
        The finished model.
    notes : list of str
        A warning, if there was too little to calibrate on.
    """
    taxonomy, folds, notes = model.taxonomy, range(model.method.calibration_folds), []
    if not folds or not taxonomy.unseen:
        return model, notes
    first = fit_calibration(score_folds(folds, None), taxonomy)
    if not first:
        notes.append("Too few seen classes or images to calibrate on: confidences are rough.")
    model = replace(model, calibration=first or model.calibration)
    if unlabelled is not None:
        model = model.refine(unlabelled)
        second = fit_calibration(score_folds(folds, first), taxonomy) if first else None
        model = replace(model, calibration=second or model.calibration)
    return model, notes
