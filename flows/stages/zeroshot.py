"""The stages that fit a zero-shot model, and that measure one."""

from collections.abc import Sequence

import numpy as np

from ...analysis.recognition import Fitted
from ...methods.zeroshot.calibration import Calibration, FoldScores
from ...methods.zeroshot.embedding import Embedding
from ...methods.zeroshot.hierarchy import Taxonomy
from ...methods.zeroshot.methods import METHODS
from ...methods.zeroshot.metrics import Measurement, measure
from ...methods.zeroshot.model import ZeroShotModel, calibrate_and_refine
from ...methods.zeroshot.settings import ZeroShotSettings
from ...storage.store.arrays import Group
from ...storage.store.commits import TRAIN, Commit
from ...storage.store.models import write_zeroshot_model
from ...storage.store.root import Store
from ...storage.store.selection import Selection, select, without_labels
from ...tasks import zeroshot as tasks
from ...tasks.zeroshot import FitContext, classify
from ..runtime.fanout import fan_out
from ..runtime.progress import stage


def fit_zeroshot(commit: Commit, settings: ZeroShotSettings, target: Group) -> list[str]:
    """Do as `fit_commit` does, within a run, and return the lines to show in the run's summary."""
    return Fitted.of(*fit_commit(commit, settings, target)).lines()


def fit_commit(
    commit: Commit, settings: ZeroShotSettings, target: Group
) -> tuple[ZeroShotModel, list[str]]:
    """Fit a model to the training images of a commit, and write it.

    Parameters
    ----------
    commit : Commit
        The collection.
    settings : ZeroShotSettings
        The hierarchy, the method and its options.
    target : Group
        Where to write the model.

    Returns
    -------
    model : ZeroShotModel
        The model.
    notes : list of str
        What the user should know about it.

    Raises
    ------
    TypicaError
        If the settings do not fit the collection.
    """
    taxonomy, notes = settings.check(commit.classes, list(commit.splits))
    labelled, _ = select(commit.splits[TRAIN], taxonomy)
    training = labelled[labelled.labels < taxonomy.seen]
    model, more = fit_model(commit, training, taxonomy, settings, target)
    write_zeroshot_model(target, model, notes + more)
    return model, notes + more


def fit_model(
    commit: Commit,
    training: Selection,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
    target: Group,
) -> tuple[ZeroShotModel, list[str]]:
    """Fit a model on the cluster, by the steps of `methods.zeroshot.model.fit`.

    Parameters
    ----------
    commit : Commit
        The collection, which also holds the unlabelled split if the settings name one.
    training : Selection
        The only labelled images to learn from, in order of class.
    taxonomy : Taxonomy
        The seen and unseen classes.
    settings : ZeroShotSettings
        The method and its options.
    target : Group
        Where a topic model's histograms go. The model itself is not written.

    Returns
    -------
    model : ZeroShotModel
        The model.
    notes : list of str
        What the user should know about its calibration.
    """
    store, parts = Store.open(commit.store), training.parts()
    with store.running() as scratch:
        context = FitContext(taxonomy, settings, scratch)
        embedding = learn_embedding(context, training)
        if recipe := settings.recipe(taxonomy.seen):
            from .topics import learn_topic_model  # Numba is slow to import.

            width = store.identity.sample_width
            topic_model, sums = learn_topic_model(context, recipe, parts, embedding, width, target)
        else:
            topic_model, sums = None, sum_classes(parts, embedding)
        model = ZeroShotModel(settings, taxonomy, embedding, topic_model, _means(training, sums))
        split = commit.splits[settings.unlabelled] if settings.unlabelled else None
        return calibrate_model(model, context, without_labels(split) if split else None)


@stage("Zero-shot sample")
def learn_embedding(context: FitContext, training: Selection) -> Embedding | None:
    """Store a sample of the training images for later stages, and learn the embedding from it."""
    features, labels = _sample(training)
    context.write_sample("features", features, labels)
    return METHODS[context.settings.method].fit_embedding(features, labels, context.taxonomy)


@stage("Zero-shot prototypes")
def sum_classes(parts: Sequence[Selection], embedding: Embedding | None) -> list[np.ndarray]:
    """For each part of the training images, add up the embedded images of each class."""
    return list(fan_out("Prototypes", tasks.sum_classes, parts, embedding))


@stage("Calibration")
def calibrate_model(
    model: ZeroShotModel, context: FitContext, unlabelled: Selection | None
) -> tuple[ZeroShotModel, list[str]]:
    """Run `calibrate_and_refine` with one task for each validation fold."""

    def score_folds(folds: range, refine_with: Calibration | None) -> list[FoldScores]:
        return list(fan_out("Calibration", tasks.validate, folds, context, refine_with))

    return calibrate_and_refine(model, score_folds, _sample(unlabelled)[0] if unlabelled else None)


@stage("Evaluation")
def measure_model(taxonomy: Taxonomy, group: Group, images: Selection) -> Measurement:
    """Measure a stored model, with the workers classifying the images.

    Parameters
    ----------
    taxonomy : Taxonomy
        The model's classes.
    group : Group
        Where the model is stored.
    images : Selection
        The test images, labelled by `taxonomy`.

    Returns
    -------
    Measurement
        The figures, their chance levels and the confusion matrix.
    """
    blocks = fan_out("Evaluation", classify, images.batches(), group)
    return measure(blocks, len(images), len(taxonomy.classes), taxonomy.seen)


def _sample(images: Selection) -> tuple[np.ndarray, np.ndarray]:
    """Read a bounded sample's features and labels, in an order that class and content decide."""
    sample = images[images.sample()]
    places = np.argsort(sample.rows)
    # Rows that are far apart each cost a whole chunk, so tasks are cut by chunks and not by rows.
    stretch = sample.rows[places] // (8 * images.split.chunk_rows)
    parts = np.split(places, np.flatnonzero(np.diff(stretch)) + 1)
    features = np.empty((len(sample), images.split.width), np.float32)
    found = fan_out("Sample", Selection.features, [sample[part] for part in parts])
    for part, values in zip(parts, found, strict=True):
        features[part] = values
    return features, sample.labels


def _means(training: Selection, sums: Sequence[np.ndarray]) -> np.ndarray:
    """Each class's mean, from the sums of every part of `training`."""
    sizes = np.bincount(training.labels)
    totals = np.zeros((len(sizes), sums[0].shape[1]))
    for part, part_sums in zip(training.parts(), sums, strict=True):
        totals[part.labels[0] : part.labels[-1] + 1] += part_sums
    return (totals / sizes[:, None]).astype(np.float32)
