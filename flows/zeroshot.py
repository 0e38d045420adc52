"""The flow that fits a zero-shot model to a store's training images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from prefect import flow
from prefect.artifacts import create_markdown_artifact

from ..methods import zeroshot
from ..methods.calibration import Calibration, Evidence
from ..methods.embedding import Embedding
from ..methods.hierarchy import Taxonomy
from ..methods.zeroshot import ZeroShotModel
from ..methods.zeroshot_settings import Codebook, Method, Option, ZeroShotSettings
from ..report.recognition import Fitted
from ..storage.arrays import Group
from ..storage.commits import TRAIN, Commit
from ..storage.selection import Selection, select, without_labels
from ..storage.store import Store, until_committed
from ..storage.zeroshot import write_model
from ..tasks import zeroshot as tasks
from ..tasks.zeroshot import Fitting
from .artifacts import literal
from .cluster import connect
from .fanout import fan_out
from .progress import watched
from .stages import stage
from .zeroshot_options import fit_settings


@flow(name="zeroshot-fit", flow_run_name="zeroshot fit {store}", persist_result=False)
def fit(
    store: str,
    hierarchy: str | None = None,
    method: Method | None = None,
    codebook: Codebook | None = None,
    unseen: list[str] | None = None,
    unlabelled: str | None = None,
    trees: int | None = None,
    leaves: int | None = None,
    topics: int | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    scheduler: str | None = None,
    clear: list[Option] | None = None,
) -> Fitted:
    """Fit a model that also recognises classes without training images, and commit it.

    Each setting that is left empty stays as the store has it.

    Args:
        store: A store that a run has finished, as a path or URL.
        hierarchy: A table of classes and groups, or WordNet's edges.
        method: prototypes is the most accurate, topics the best topic model, paper as published.
        codebook: The labels that the forest's trees split on. The default is cofi.
        unseen: Classes to treat as unseen, even if they have training images.
        unlabelled: A split whose images, but never labels, refine the unseen classes.
        trees: Trees in the forest. The defaults of this and the next three follow the method.
        leaves: Leaves of each tree.
        topics: Topics of pLSA.
        iterations: The most iterations of EM.
        seed: Seeds the forest, pLSA and the classes that calibration holds out.
        scheduler: The address of a Dask scheduler. Empty starts a local cluster.
        clear: Settings that the store remembers, to set back to their defaults.
    """
    parameters = dict(locals())

    def attempt() -> Fitted:
        opened, commit, settings = fit_settings(parameters)
        assert settings.zeroshot
        with opened.building_on(commit), opened.running() as run:
            target = run.child("zeroshot")
            fitted = Fitted.of(*_fit_commit(commit, settings.zeroshot, target))
            draft = replace(commit, zeroshot=target, settings=settings.to_record())
            opened.commit(draft, after=commit)
        return fitted

    with connect(scheduler, Store.open(store).url):
        fitted = until_committed(attempt)
    if watched():
        story = "\n".join(f"- {literal(line)}" for line in fitted.lines())
        create_markdown_artifact(story, "zero-shot-model", "The zero-shot model")
    return fitted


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
        return calibrate(model, fitting, split and without_labels(split))


@stage("Zero-shot sample")
def learn_embedding(fitting: Fitting, training: Selection) -> Embedding | None:
    features, labels = _sample(training)
    fitting.write_sample("features", features, labels)
    return zeroshot.embedding_for(features, labels, fitting.taxonomy, fitting.settings)


@stage("Zero-shot prototypes")
def sum_classes(parts: Sequence[Selection], embedding: Embedding) -> list[np.ndarray]:
    return list(fan_out("Prototypes", tasks.sum_classes, parts, embedding))


@stage("Calibration")
def calibrate(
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
    write_model(target, model, notes + more)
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
