"""The stages from stored features to scores: index, neighbours, head, prototypes and scores.

The steps are those of `methods.typicality.model`. Whatever needs every row runs on the workers,
and only samples and sums come back to the flow.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...methods.neighbours import build_index, cell_count, fit_centroids
from ...methods.typicality.evidence import Classifiers
from ...methods.typicality.head import BASIS_SAMPLE, Head, Statistics
from ...methods.typicality.model import TrainingSet, choose_classifiers
from ...methods.typicality.prototypes import build_prototypes
from ...methods.typicality.scores import Reference, fit_scorer
from ...phrases import listed
from ...storage.store import models
from ...storage.store.commits import PART_BYTES, TRAIN, Commit, Part, parts
from ...storage.store.root import Store
from ...tasks import scoring as tasks
from ..runtime.fanout import fan_out
from ..runtime.progress import stage
from .audit import audit_collection
from .copies import group_copies
from .quality import judge_quality

PART_ROWS = 16_384


def score_collection(commit: Commit, head: tuple[np.ndarray, np.ndarray] | None) -> list[str]:
    """Fill in a commit's model and the scores of all its splits.

    Parameters
    ----------
    commit : Commit
        The commit being built, whose splits hold their features already.
    head : tuple of arrays of shapes (class, feature) and (class,), or None
        The weights and the bias of a pretrained head. With None, a head is fitted.

    Returns
    -------
    list of str
        Notes for the user.
    """
    # Every task is sent the commit, and needs none of its long lists.
    commit = replace(commit, packs=(), settings={}, summary={})
    for split in commit.splits.values():
        split.declare_results()
    train = _training_set(commit, head)
    sample = _index_training_images(commit, train)
    _find_neighbours(commit)
    judge_quality(commit)
    group_copies(commit)
    classifiers, own_head = _choose_head(commit, train, sample)
    typical = _build_prototypes(commit, train, classifiers, own_head)
    _score_images(commit)
    audit_collection(commit)
    return _notes(commit, typical)


def _training_set(commit: Commit, head: tuple[np.ndarray, np.ndarray] | None) -> TrainingSet:
    split, pretrained = commit.splits[TRAIN], None
    if head is not None and commit.classes:
        weights, bias = head
        pretrained = Head(weights.astype(np.float32), bias.astype(np.float32))
    labels, names = models.read_labels(commit, split), models.class_names(commit)
    read_features = partial(split.read, "features")
    return TrainingSet(read_features, labels, split.keys(), names, split.width, pretrained)


@stage("Head")
def _choose_head(
    commit: Commit, train: TrainingSet, sample: np.ndarray
) -> tuple[Classifiers, Head]:
    """The classifiers, and the head in the features' own units."""

    def sum_classes(basis: np.ndarray | None) -> Iterator[Statistics]:
        if basis is not None:
            commit.model.put("basis", basis, ["feature", "direction"])
        pieces = parts(commit.splits[TRAIN], PART_ROWS)
        return fan_out("Class statistics", tasks.sum_classes, pieces, commit, train.projected)

    return choose_classifiers(train, models.read_scaling(commit.model), sample, sum_classes)


@stage("Index")
def _index_training_images(commit: Commit, training: TrainingSet) -> np.ndarray:
    """Write the scaling and the index. Return the scaled sample that they were found from."""
    # A model's columns share their units, and its cosines are what tells copies of an image.
    precomputed = not Store.open(commit.store).identity.family.shares_units
    scaling, sample = training.draw_sample(columns=precomputed)
    models.write_scaling(commit.model, scaling)
    train = commit.splits[TRAIN]
    centroids = fit_centroids(sample, cell_count(train.rows))
    models.write_centroids(commit.model, centroids)
    cells = np.concatenate([*fan_out("Cells", tasks.assign_cells, parts(train, PART_ROWS), commit)])
    models.write_index(commit.model, build_index(centroids, cells), train.chunk_rows)
    # Each task streams all of `train`, so few large ones are best. Their vectors are float16.
    entries = parts(train, train.rows + train.chunk_rows, 3 * PART_BYTES)
    list(fan_out("Index", tasks.fill_index, entries, commit))
    return sample[:BASIS_SAMPLE].copy()


@stage("Neighbours")
def _find_neighbours(commit: Commit) -> None:
    # Each task streams much of the index, so the tasks grow with the index.
    rows = max(commit.splits[TRAIN].rows // 8, PART_ROWS // 4)
    list(fan_out("Neighbours", tasks.find_neighbours, _all_parts(commit, rows), commit))


@stage("Prototypes")
def _build_prototypes(
    commit: Commit, train: TrainingSet, classifiers: Classifiers, head: Head
) -> np.ndarray:
    """Assess the training rows and average the typical ones. Return their number in each class."""
    split = commit.splits[TRAIN]
    sample = train.scorer_sample(partial(models.read_neighbours, split))
    models.write_scorer(commit.model, fit_scorer(classifiers, sample), head)
    commit.model.put("copies", train.copies, ["image"], split.chunk_rows)

    moments = fan_out("Prototypes", tasks.assess_training_rows, parts(split, PART_ROWS), commit)
    prototypes, typical = build_prototypes(moments, head.weights, head.bias)
    models.write_prototypes(commit.model, prototypes, typical)
    reference = Reference.of(split.read("fit"), train.labels, train.classes)
    models.write_reference(commit.model, reference)
    return typical


@stage("Scores")
def _score_images(commit: Commit) -> None:
    list(fan_out("Scores", tasks.score_images, _all_parts(commit, PART_ROWS), commit))


def _all_parts(commit: Commit, rows: int) -> list[Part]:
    return [part for split in commit.splits.values() for part in parts(split, rows)]


def _notes(commit: Commit, typical: np.ndarray) -> list[str]:
    if not commit.classes:
        return ["The training images have no labels, so they are described as one class."]
    lacking = [name for name, count in zip(commit.classes, typical, strict=True) if not count]
    if not lacking:
        return []
    names = listed(lacking, 5, str)
    return [f"No image of {names} was predicted as its label, so the prototype uses all members."]
