"""The stages that fit a zero-shot model, and that measure one."""

from collections.abc import Sequence

import numpy as np

from ...analysis.recognition import Fitted
from ...methods.zeroshot import model as zeroshot
from ...methods.zeroshot.calibration import Calibration, Evidence
from ...methods.zeroshot.embedding import Embedding
from ...methods.zeroshot.hierarchy import Taxonomy
from ...methods.zeroshot.metrics import Measurement, measure
from ...methods.zeroshot.model import ZeroShotModel
from ...methods.zeroshot.settings import ZeroShotSettings
from ...storage.store.arrays import Group
from ...storage.store.commits import TRAIN, Commit
from ...storage.store.models import write_zeroshot_model
from ...storage.store.root import Store
from ...storage.store.selection import Selection, select, without_labels
from ...tasks import zeroshot as tasks
from ...tasks.zeroshot import Fitting, classify
from ..runtime.fanout import fan_out
from ..runtime.progress import stage


def fit_zeroshot(commit: Commit, settings: ZeroShotSettings, target: Group) -> list[str]:
    """Within another flow, fit a model to `commit` and write it to `target`. Returns notes."""
    return Fitted.of(*_fit_commit(commit, settings, target)).lines()


def fit_model(
    commit: Commit,
    training: Selection,
    taxonomy: Taxonomy,
    settings: ZeroShotSettings,
    target: Group,
) -> tuple[ZeroShotModel, list[str]]:
    """The stages of `methods.zeroshot.fit`, from the `training` images and no others."""
    store, parts = Store.open(commit.store), training.parts()
    with store.running() as scratch:
        fitting = Fitting(taxonomy, settings, scratch)
        embedding = learn_embedding(fitting, training)
        if embedding and settings.method == "prototypes":
            topic_model, sums = None, sum_classes(parts, embedding)
        else:
            from .topics import fit_topic_model  # Numba is slow to import

            width = store.identity.sample_width
            topic_model, sums = fit_topic_model(fitting, parts, embedding, width, target.make())
        model = ZeroShotModel(settings, taxonomy, embedding, topic_model, _means(training, sums))
        split = commit.splits[settings.unlabelled] if settings.unlabelled else None
        return calibrate_model(model, fitting, split and without_labels(split))


@stage("Zero-shot sample")
def learn_embedding(fitting: Fitting, training: Selection) -> Embedding | None:
    features, labels = _sample(training)
    fitting.write_sample("features", features, labels)
    return zeroshot.embedding_for(features, labels, fitting.taxonomy, fitting.settings)


@stage("Zero-shot prototypes")
def sum_classes(parts: Sequence[Selection], embedding: Embedding) -> list[np.ndarray]:
    return list(fan_out("Prototypes", tasks.sum_classes, parts, embedding))


@stage("Calibration")
def calibrate_model(
    model: ZeroShotModel, fitting: Fitting, unlabelled: Selection | None
) -> tuple[ZeroShotModel, list[str]]:
    def rehearsals(folds: range, refining: Calibration | None) -> list[Evidence]:
        return list(fan_out("Calibration", tasks.rehearse, folds, fitting, refining))

    return zeroshot.calibrated(model, rehearsals, _sample(unlabelled)[0] if unlabelled else None)


def _fit_commit(
    commit: Commit, settings: ZeroShotSettings, target: Group
) -> tuple[ZeroShotModel, list[str]]:
    taxonomy, notes = settings.check(commit.classes, list(commit.splits))
    labelled, _ = select(commit.splits[TRAIN], taxonomy)
    training = labelled[labelled.labels < taxonomy.seen]
    model, more = fit_model(commit, training, taxonomy, settings, target)
    write_zeroshot_model(target, model, notes + more)
    return model, notes + more


def _sample(images: Selection) -> tuple[np.ndarray, np.ndarray]:
    """A bounded sample's features and labels, in an order that only class and content decide."""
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


@stage("Evaluation")
def measure_model(taxonomy: Taxonomy, group: Group, images: Selection) -> Measurement:
    blocks = fan_out("Evaluation", classify, images.batches(), group)
    return measure(blocks, len(images), len(taxonomy.classes), taxonomy.seen)
