"""The stages that fit a zero-shot model, and that measure one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...analysis.recognition import Fitted, caveats
from ...methods.vectors import unit
from ...methods.zeroshot import model as steps
from ...methods.zeroshot.embedding import Embedding
from ...methods.zeroshot.hierarchy import Taxonomy
from ...methods.zeroshot.methods import METHODS
from ...methods.zeroshot.metrics import Measurement, measure
from ...methods.zeroshot.model import Training, ZeroShotModel
from ...methods.zeroshot.settings import ZeroShotSettings
from ...storage.store.arrays import Group
from ...storage.store.commits import TRAIN, Commit
from ...storage.store.root import Store
from ...storage.store.zeroshot.model import write_zeroshot_model
from ...storage.store.zeroshot.predictions import StoredPredictions, write_predictions
from ...storage.store.zeroshot.selection import Selection, select, without_labels
from ...tasks import zeroshot as tasks
from ...tasks.zeroshot import FitContext, sample_name
from ...wordnet import readable
from ..runtime.fanout import fan_out
from ..runtime.progress import stage
from .prepare import as_decided


def with_text(commit: Commit, settings: ZeroShotSettings, run: Group, notes: list[str]) -> Commit:
    """Give a commit the map to the text model's space, if the method needs one and it has none."""
    if not settings.reads_names:
        return commit
    from .text import prepare_text  # The other methods need not import it.

    return prepare_text(commit, run, None, notes)


def fit_zeroshot(commit: Commit, settings: ZeroShotSettings, target: Group) -> list[str]:
    """Do as `fit_commit` does, within a run, and return the lines to show in the run's summary."""
    return fit_commit(commit, settings, target).lines()


def fit_commit(
    commit: Commit, settings: ZeroShotSettings, target: Group, notes: Sequence[str] = ()
) -> Fitted:
    """Fit a model to the training images of a commit, predict its splits, and write both.

    Parameters
    ----------
    commit : Commit
        The collection, as `with_text` gives it.
    settings : ZeroShotSettings
        The classes, the method and its options.
    target : Group
        Where to write the model.
    notes : sequence of str, optional
        What earlier stages have to tell the user.

    Returns
    -------
    Fitted

    Raises
    ------
    TypicaError
        If the settings do not fit the collection.
    """
    settings = as_decided(settings, commit.store, commit.classes)
    taxonomy, found = settings.check(commit.classes, list(commit.splits))
    labelled = {name: select(split, taxonomy)[0] for name, split in commit.splits.items()}
    training = labelled[TRAIN][labelled[TRAIN].labels < taxonomy.seen]
    splits = list(map(without_labels, commit.splits.values()))
    model = fit_model(commit, training, taxonomy, settings, target, splits, found)
    predictions = predict_splits(commit, labelled, training, target)
    by_split = np.split(predictions.predicted, list(commit.starts.values())[1:])
    fitted = Fitted.of(model, found, dict(zip(commit.splits, by_split, strict=True)))
    about = {"caveats": caveats(Store.open(commit.store).identity, settings)}
    write_predictions(target, predictions, about)
    return replace(fitted, notes=[*notes, *fitted.notes])


def fit_model(
    commit: Commit,
    images: Selection,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
    target: Group,
    splits: Sequence[Selection],
    notes: list[str],
) -> ZeroShotModel:
    """Fit a model on the cluster, by the steps of `methods.zeroshot.model.fit`, and write it.

    Parameters
    ----------
    commit : Commit
        The collection, which also holds the unlabelled split if the settings name one.
    images : Selection
        The only labelled images to learn from, in order of class.
    taxonomy : Taxonomy
        The seen and unseen classes.
    settings : ZeroShotSettings
        The method and its options.
    target : Group
        Where to write the model.
    splits : sequence of Selection
        The images of each split that is to be predicted as a whole. Their labels are not read.
    notes : list of str
        What the user should know about the model. The fit adds to it, and stores it.

    Returns
    -------
    ZeroShotModel
        The model for single images.
    """
    store = Store.open(commit.store)
    with store.running() as scratch:
        context = FitContext(
            taxonomy, settings, scratch, commit.text if settings.reads_names else None
        )
        if settings.reads_names:
            embed_names(context)
        training = Training(*_sample(images, taxonomy))
        context.write_sample("features", training.features, training.labels)
        model = _uncalibrated(context, images, training, store.identity.sample_width, target)
        model, training = calibrate_model(model, context, training, notes)

        # Where no class is seen, the training images are what there is to learn from.
        others = settings.unlabelled or (None if taxonomy.seen else TRAIN)
        wanted = {some.split.name: some for some in splits} if model.adapts else {}
        needed = {others: without_labels(commit.splits[others])} if others else {}
        for name, some in (needed | wanted).items():
            unlabelled = replace(some, labels=np.zeros(len(some), int))
            context.write_sample(sample_name(name), *_sample(unlabelled, taxonomy))
        extra = context.read_sample(sample_name(others))[0] if others else None
        model = steps.protected(model, training, extra)
        write_zeroshot_model(target, model, notes)
        if wanted:
            learn_splits(list(wanted), context, target, others)
    return model


def _uncalibrated(
    context: FitContext, images: Selection, sample: Training, width: int | None, target: Group
) -> ZeroShotModel:
    """Do as `fit_uncalibrated` does, with the class means taken over all `images`."""
    settings, taxonomy, names = context.settings, context.taxonomy, context.names()
    if not taxonomy.seen:
        return steps.fit_uncalibrated(
            sample.features, sample.labels, taxonomy, settings, None, names
        )
    embedding = METHODS[settings.method].fit_embedding(sample.features, sample.labels, taxonomy)
    parts, topic_model = images.parts(), None
    if recipe := settings.recipe(taxonomy.seen):
        from .topics import learn_topic_model  # Numba is slow to import.

        topic_model, sums = learn_topic_model(context, recipe, parts, embedding, width, target)
    else:
        sums = sum_classes(parts, embedding)
    names = names and names.grounded(sample.features, sample.labels, taxonomy.seen)
    means = _means(images, sums)
    return ZeroShotModel(settings, taxonomy, embedding, topic_model, means, names=names)


@stage("Class names")
def embed_names(context: FitContext) -> None:
    """Store a vector for each class. A description counts both on its own and after the name."""
    from ...vision.text.descriptions import embed_descriptions  # It imports OpenVINO.

    classes, texts = context.taxonomy.classes, context.settings.descriptions
    given = dict(zip(context.taxonomy.indices(texts).tolist(), texts.values(), strict=True))
    given.pop(-1, None)
    names = [readable(name) for name in classes]
    vectors = embed_descriptions(
        [f"{n}, {given[i]}" if i in given else n for i, n in enumerate(names)]
    )
    if given:
        vectors[list(given)] += embed_descriptions(list(given.values()))
    context.scratch.make().put("names", unit(vectors), ["class", "text_axis"])


@stage("Zero-shot prototypes")
def sum_classes(parts: Sequence[Selection], embedding: Embedding | None) -> list[np.ndarray]:
    """For each part of the training images, add up the embedded images of each class."""
    return list(fan_out("Prototypes", tasks.sum_classes, parts, embedding))


@stage("Calibration")
def calibrate_model(
    model: ZeroShotModel, context: FitContext, training: Training, notes: list[str]
) -> tuple[ZeroShotModel, Training]:
    """Calibrate a model and find its reference, with one task for each fold. Adds to `notes`."""
    outline = ZeroShotModel(model.settings, model.taxonomy, None, None, model.means[:0])
    folds = fan_out("Calibration", tasks.validate, steps.calibration_folds(model), context, outline)
    model, warnings = steps.calibrated(model, list(folds))
    notes += warnings
    numbers = steps.reference_folds(model, training)
    outline = replace(outline, calibration=model.calibration)
    if model.adapts:
        references = list(fan_out("Seen classes", tasks.refer, numbers, context, outline))
    else:
        references = [steps.refer_fold(number, model, training, None) for number in numbers]
    training = steps.with_reference(training, references)
    if training.reference:
        context.write_reference(training.reference)
    return model, training


@stage("Unseen shares")
def learn_splits(names: list[str], context: FitContext, group: Group, others: str | None) -> None:
    """Let the model in `group` learn from each named split, with one task for each."""
    group.child("splits").make()
    list(fan_out("Unseen shares", tasks.adapt, names, context, group, others))


@stage("Zero-shot predictions")
def predict_splits(
    commit: Commit, labelled: dict[str, Selection], training: Selection, group: Group
) -> StoredPredictions:
    """Classify all but the `training` images by the model in `group`, beside their own labels."""
    predicted, label = np.full((2, commit.images), -1, np.int16)
    confidence, batches = np.zeros(commit.images, np.float16), []
    for name, start in commit.starts.items():
        label[start + labelled[name].rows] = labelled[name].labels
        images = without_labels(commit.splits[name])
        batches += images[~np.isin(images.rows, training.rows if name == TRAIN else [])].batches()
    found = fan_out("Predictions", tasks.predict, batches, group)
    for batch, (best, probability) in zip(batches, found, strict=True):
        positions = commit.starts[batch.split.name] + batch.rows
        predicted[positions], confidence[positions] = best, probability
    return StoredPredictions(predicted, confidence, label)


@stage("Evaluation")
def measure_model(taxonomy: Taxonomy, group: Group, images: Selection, whole: bool) -> Measurement:
    """Measure a stored model, with the workers classifying the images.

    Parameters
    ----------
    taxonomy : Taxonomy
        The model's classes.
    group : Group
        Where the model is stored.
    images : Selection
        The test images, labelled by `taxonomy`.
    whole : bool
        Whether to use what the model has learnt from their split, or else take each on its own.

    Returns
    -------
    Measurement
        The figures, their chance levels and the confusion matrix.
    """
    blocks = fan_out("Evaluation", tasks.classify, images.batches(), group, whole)
    return measure(blocks, len(images), len(taxonomy.classes), taxonomy.seen)


@stage("Zero-shot sample")
def _sample(images: Selection, taxonomy: Taxonomy) -> tuple[np.ndarray, np.ndarray]:
    """Read a bounded sample's features and labels, in an order that class and content decide."""
    sample = images[images.sample(len(taxonomy.classes))]
    places = np.argsort(sample.rows)
    # Rows that are far apart each cost a whole chunk, so tasks are cut by chunks and not by rows.
    stretch = sample.rows[places] // (8 * images.split.chunk_rows)
    parts = np.split(places, np.flatnonzero(np.diff(stretch)) + 1) if len(sample) else []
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
