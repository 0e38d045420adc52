"""A zero-shot model, and the steps that fit one. The flow runs the same steps on a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..vectors import batches
from .adaptation import Adaptation, Control, Images, adapt
from .calibration import (
    Calibration,
    FoldScores,
    fit_calibration,
    fold_numbers,
    probabilities_of,
    top_scores,
    validation_fold,
)
from .embedding import Embedding, class_sums, embed
from .hierarchy import Taxonomy
from .methods import METHODS, ZeroShotMethod
from .names import Names
from .protection import Reference, accuracies, fit_margins
from .settings import ZeroShotSettings

if TYPE_CHECKING:  # It imports Numba, which the default method has no use for.
    from .topics import TopicModel


@dataclass(frozen=True)
class Training:
    """The sample of training images that calibrates a model, and that splits are held against.

    Attributes
    ----------
    features : ndarray of shape (image, feature)
        Images of every seen class.
    labels : ndarray of shape (image,)
        Their classes, as sorted indices into the taxonomy.
    reference : Reference or None
        What the model makes of them when it is fitted without them, once that is known.
    """

    features: np.ndarray
    labels: np.ndarray
    reference: Reference | None = None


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
    names : Names or None
        The classes' names, if the method reads them.
    margins : ndarray of shape (seen class,) or None
        The odds that an unseen class needs in order to take a single image from each seen class.
    costs : ndarray of shape (seen class, 2) or None
        Each seen class's accuracy on single images, without and with the unseen classes.
    adaptation : Adaptation or None
        What it has learnt from unlabelled images.
    refined : ndarray of shape (unseen class, axis or topic) or None
        The unseen classes' prototypes, where typica 0.1 learnt them from unlabelled images.
    """

    settings: ZeroShotSettings
    taxonomy: Taxonomy
    embedding: Embedding | None
    topic_model: "TopicModel | None"
    means: np.ndarray
    calibration: Calibration = field(default_factory=Calibration)
    names: Names | None = None
    margins: np.ndarray | None = None
    costs: np.ndarray | None = None
    adaptation: Adaptation | None = None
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

    @property
    def adapts(self) -> bool:
        """Whether it has anything to learn from a split."""
        return bool(self.method.reference_folds and self.taxonomy.unseen)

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
        images, seen = self.alone(features), self.taxonomy.seen
        logits = self.adaptation.logits(images) if self.adaptation else images.logits
        if self.margins is not None:
            logits[:, seen:] -= self.margins[logits[:, :seen].argmax(axis=1), None]
        return probabilities_of(logits.take(self.first_tied, axis=1))

    def alone(self, features: np.ndarray) -> Images:
        """What the method makes of each image on its own, before any margin or adaptation."""
        likeness = self.names(features) if self.names else None
        return Images(features, self.method.logits(self, features, likeness), likeness)

    def locate(self, features: np.ndarray) -> np.ndarray:
        """Turn `features` of shape (image, feature) into points in the space of `signatures`."""
        values = embed(features, self.embedding)
        if self.topic_model:
            values = self.topic_model.mixtures(values, self.method.fold_in_steps)
        return self.method.place(self, values)

    def for_split(self, adaptation: Adaptation | None) -> "ZeroShotModel":
        """The model for the images of one split, given what `learn_split` learnt from it."""
        return replace(self, adaptation=adaptation, margins=None) if adaptation else self


def fit(
    features: np.ndarray,
    labels: np.ndarray,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
    sample_width: int | None = None,
    unlabelled: np.ndarray | None = None,
    names: Names | None = None,
) -> tuple[ZeroShotModel, Training]:
    """Fit, calibrate and protect a model in one process, on images that fit in memory.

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
        Images to learn the unseen classes from.
    names : Names, optional
        The classes' names, for a method that reads them.

    Returns
    -------
    model : ZeroShotModel
        The finished model, for single images.
    training : Training
        What `learn_split` needs of the training images.
    """
    training = Training(features, labels)
    model = fit_uncalibrated(features, labels, taxonomy, settings, sample_width, names)
    folds = [score_fold(number, model, training) for number in calibration_folds(model)]
    model, _ = calibrated(model, folds)
    numbers = reference_folds(model, training)
    training = with_reference(training, [refer_fold(n, model, training, names) for n in numbers])
    return protected(model, training, unlabelled), training


def fit_uncalibrated(
    features: np.ndarray,
    labels: np.ndarray,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
    sample_width: int | None = None,
    names: Names | None = None,
) -> ZeroShotModel:
    """Learn the embedding, the topic model and the class means. See `fit` for the parameters."""
    if not taxonomy.seen:
        return ZeroShotModel(settings, taxonomy, None, None, features[:0], names=names)
    embedding = METHODS[settings.method].fit_embedding(features, labels, taxonomy)
    points, topic_model = embed(features, embedding), None
    if recipe := settings.recipe(taxonomy.seen):
        from .topics import fit_topic_model

        topic_model, points = fit_topic_model(points, labels, sample_width, taxonomy, recipe)
    means = class_sums(points, labels, taxonomy.seen) / np.bincount(labels)[:, None]
    names = names and names.grounded(features, labels, taxonomy.seen)
    parts = embedding, topic_model, means.astype(np.float32)
    return ZeroShotModel(settings, taxonomy, *parts, names=names)


def calibration_folds(model: ZeroShotModel) -> range:
    """The numbers of the folds to run `score_fold` for."""
    return range(model.method.calibration_folds if model.taxonomy.unseen else 0)


def score_fold(number: int, model: ZeroShotModel, training: Training) -> FoldScores:
    """Refit a model without some seen classes, and score the images that this fold tests."""
    fold = validation_fold(model.taxonomy, training.labels, number, model.settings.seed)
    known, tested = training.features[~fold.tested], training.features[fold.tested]
    if not len(tested):
        return top_scores(fold, np.empty((0, model.taxonomy.seen), np.float32))
    refit = fit_uncalibrated(known, fold.labels[~fold.tested], fold.taxonomy, model.settings)
    return top_scores(fold, refit.method.scores(refit, refit.locate(tested)))


def calibrated(
    model: ZeroShotModel, folds: Sequence[FoldScores]
) -> tuple[ZeroShotModel, list[str]]:
    """Calibrate a model on its `folds`. The list warns if there was too little to go by."""
    if not folds:
        return model, []
    if calibration := fit_calibration(folds, model.taxonomy):
        return replace(model, calibration=calibration), []
    return model, ["Too few seen classes or images to calibrate on: confidences are rough."]


def reference_folds(model: ZeroShotModel, training: Training) -> range:
    """The numbers of the folds to run `refer_fold` for. None of them is empty."""
    if not (model.taxonomy.seen and model.taxonomy.unseen):
        return range(0)
    return range(min(max(model.method.reference_folds, 1), np.bincount(training.labels).max()))


def refer_fold(
    number: int, model: ZeroShotModel, training: Training, names: Names | None
) -> Reference:
    """Refit a calibrated model without one fold of the training images, and classify those.

    Parameters
    ----------
    number : int
        Which fold.
    model : ZeroShotModel
        If its method has no reference folds, it classifies all the images itself.
    training : Training
    names : Names or None
        The classes' names before they were grounded, if the method reads them.

    Returns
    -------
    Reference
        For the images of the fold.
    """
    features, labels = training.features, training.labels
    if folds := model.method.reference_folds:
        tested = fold_numbers(labels, folds) == number
        known = ~tested | (np.bincount(labels)[labels] == 1)
        problem = features[known], labels[known], model.taxonomy, model.settings
        model = replace(fit_uncalibrated(*problem, names=names), calibration=model.calibration)
        features, labels = features[tested], labels[tested]
    parts = []
    for rows in batches(len(labels), len(model.taxonomy.classes)):
        _, logits, likeness = model.alone(features[rows])
        parts.append(Reference.of(logits, likeness, labels[rows], model.taxonomy.seen))
    return Reference.joined(parts, slice(None))


def with_reference(training: Training, folds: Sequence[Reference]) -> Training:
    """Add the results of all of `refer_fold`'s folds, if there are any."""
    if not folds:
        return training
    by_fold = np.argsort(fold_numbers(training.labels, len(folds)), kind="stable")
    return replace(training, reference=Reference.joined(folds, np.argsort(by_fold)))


def protected(
    model: ZeroShotModel, training: Training, unlabelled: np.ndarray | None
) -> ZeroShotModel:
    """Finish a model: learn from any `unlabelled` images, and set the seen classes' margins."""
    reference, seen = training.reference, model.taxonomy.seen
    if unlabelled is not None and model.adapts:
        adaptation, reference = _adapt(model, training, unlabelled, len(unlabelled))
        model = replace(model, adaptation=adaptation.without_shares() if seen else adaptation)
    if not reference:
        return model
    if not model.adapts:
        return replace(model, costs=accuracies(reference, np.zeros(seen)))
    margins = fit_margins(reference, seen)
    return replace(model, margins=margins, costs=accuracies(reference, margins))


def learn_split(
    model: ZeroShotModel, training: Training, split: np.ndarray, others: np.ndarray | None = None
) -> Adaptation | None:
    """Estimate which unseen classes a split has, and what they look like there.

    Parameters
    ----------
    model : ZeroShotModel
    training : Training
        As `fit` returned it with the model.
    split : ndarray of shape (image, feature)
        The split's images, or a sample of them.
    others : ndarray of shape (image, feature), optional
        Further unlabelled images, which help with the prototypes but not with the shares.

    Returns
    -------
    Adaptation or None
        What `ZeroShotModel.for_split` takes. It is None if the model has nothing to learn.
    """
    if not model.adapts:
        return None
    images = split if others is None else np.vstack([split, others])
    return _adapt(model, training, images, len(split))[0]


def _adapt(
    model: ZeroShotModel, training: Training, features: np.ndarray, own: int
) -> tuple[Adaptation, Reference | None]:
    control = None
    if training.reference:
        likeness = model.names(training.features) if model.names else None
        if (
            likeness is not None
        ):  # A name that was grounded in these very images fits them too well.
            likeness[np.arange(len(likeness)), training.labels] = training.reference.likeness
        control = Control(training.features, likeness, training.reference)
    return adapt(model.taxonomy, model.first_tied, model.alone(features), own, control)
