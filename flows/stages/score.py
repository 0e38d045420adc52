"""From stored features to scores: head, neighbours, prototypes, then every image's description."""

from dataclasses import replace

import numpy as np

from ...methods.neighbours import CELL_SAMPLE, build_index, cell_count, fit_centroids
from ...methods.scaling import SCALING_SAMPLE, Scaling, fit_scaling
from ...methods.typicality import head as heads
from ...methods.typicality.head import Head, sample_rows
from ...methods.typicality.prototypes import build_prototypes
from ...methods.typicality.scores import (
    Classifiers,
    Images,
    Reference,
    fit_scorer,
    scorer_sample_size,
)
from ...phrases import listed
from ...storage.store import models as stored
from ...storage.store.commits import PART_BYTES, TRAIN, Commit, Part, parts
from ...storage.store.root import Store
from ...tasks import scoring as tasks
from ...vision.models.identity import PRECOMPUTED
from ..runtime.fanout import fan_out
from ..runtime.progress import stage

PART_ROWS = 16_384


def score_collection(commit: Commit, head: tuple[np.ndarray, np.ndarray] | None) -> list[str]:
    """Fill in the commit's model and every split's scores, and return notes for the user.

    `head` is a pretrained (weights, bias) with a row for each class, or None to fit one.
    """
    # Every task is sent the commit, and needs none of its long lists.
    commit = replace(commit, packs=(), settings={}, summary={})
    for split in commit.splits.values():
        tasks.declare_columns(split)
    classifiers, own_head, sample = _choose_heads(commit, head)
    _index_training_images(commit, sample)
    del sample
    _find_neighbours(commit)
    typical = _build_prototypes(commit, classifiers, own_head)
    _describe_images(commit)
    return _notes(commit, typical)


@stage("Head")
def _choose_heads(
    commit: Commit, given: tuple[np.ndarray, np.ndarray] | None
) -> tuple[Classifiers, Head, np.ndarray]:
    """The classifiers, the head in the features' own units, and a sample of scaled features."""
    train = commit.splits[TRAIN]
    labels = stored.read_labels(commit, train)
    fitted = given is None and len(commit.classes) > 1
    projected = fitted and train.width > heads.MAX_DIRECTIONS
    # Scattered rows each cost a whole chunk, so one sample serves the scaling, basis and index.
    size = max(SCALING_SAMPLE, heads.BASIS_SAMPLE * projected, CELL_SAMPLE * cell_count(train.rows))
    rows = sample_rows(train.keys(), size)
    sample = train.read("features", rows)
    scaling = _choose_scaling(commit, sample[:SCALING_SAMPLE], labels[rows[:SCALING_SAMPLE]])
    sample = scaling(sample)
    if not fitted:
        head = heads.uniform_head(train.width)
        if given is not None and commit.classes:
            head = Head(given[0].astype("f4"), given[1].astype("f4"))
        return Classifiers(head.scaled(scaling), None, labels, scaling), head, sample
    basis = None
    if projected:
        basis = heads.principal_basis(sample[: heads.BASIS_SAMPLE])
        commit.model.put("basis", basis, ["feature", "direction"])
    pieces = parts(train, PART_ROWS)
    statistics = fan_out("Class statistics", tasks.sum_classes, pieces, commit, projected)
    head, matcher = heads.fit_heads(statistics, len(commit.classes), basis)
    return Classifiers(head, matcher, labels, scaling), head.unscaled(scaling), sample


def _choose_scaling(commit: Commit, sample: np.ndarray, labels: np.ndarray) -> Scaling:
    # A model's columns share their units, and its cosines are what tells copies of an image.
    precomputed = Store.open(commit.store).identity.library == PRECOMPUTED
    scaling = fit_scaling(sample, labels, columns=precomputed)
    stored.write_scaling(commit.model, scaling)
    return scaling


@stage("Index")
def _index_training_images(commit: Commit, sample: np.ndarray) -> None:
    train = commit.splits[TRAIN]
    count = cell_count(train.rows)
    centroids = fit_centroids(sample[: CELL_SAMPLE * count], count)
    stored.write_centroids(commit.model, centroids)
    cells = np.concatenate([*fan_out("Cells", tasks.assign_cells, parts(train, PART_ROWS), commit)])
    stored.write_index(commit.model, build_index(centroids, cells), train.chunk_rows)
    # Each task streams all of `train`, so few large ones are best. It holds half precision.
    entries = parts(train, train.rows + train.chunk_rows, 3 * PART_BYTES)
    list(fan_out("Index", tasks.fill_index, entries, commit))


@stage("Neighbours")
def _find_neighbours(commit: Commit) -> None:
    # Each task streams much of the index, so they grow with it.
    rows = max(commit.splits[TRAIN].rows // 8, PART_ROWS // 4)
    list(fan_out("Neighbours", tasks.find_neighbours, _all_parts(commit, rows), commit))


@stage("Prototypes")
def _build_prototypes(commit: Commit, classifiers: Classifiers, head: Head) -> np.ndarray:
    """Judge every label, and average the typical members. Returns their number in each class."""
    train, labels = commit.splits[TRAIN], classifiers.labels
    keys, labelled = train.keys(), np.flatnonzero(labels >= 0)
    rows = labelled[sample_rows(keys[labelled], scorer_sample_size(len(head.bias)))]
    neighbours = stored.read_neighbours(train, rows)
    sample = Images(train.read("features", rows), labels[rows], neighbours, keys[rows])
    stored.write_scorer(commit.model, fit_scorer(classifiers, sample), head)

    moments = fan_out("Prototypes", tasks.score_labels, _all_parts(commit, PART_ROWS), commit)
    prototypes, typical = build_prototypes(filter(None, moments), head.weights, head.bias)
    stored.write_prototypes(commit.model, prototypes, typical)
    stored.write_reference(commit.model, Reference.of(train.read("fit"), labels, len(typical)))
    return typical


@stage("Scores")
def _describe_images(commit: Commit) -> None:
    list(fan_out("Scores", tasks.describe_images, _all_parts(commit, PART_ROWS), commit))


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
