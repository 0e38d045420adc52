"""The stages from stored features to scores: index, neighbours, head, prototypes and scores.

The steps are those of `methods.typicality.model`. Whatever needs every row runs on the workers,
and only samples and sums come back to the flow.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...analysis.labelling import batch_rows
from ...methods.labelling.placement import Batch, place
from ...methods.labelling.proposals import Clusters
from ...methods.neighbours import build_index, cell_count, fit_centroids
from ...methods.typicality.evidence import Classifiers
from ...methods.typicality.groups import Groups
from ...methods.typicality.head import BASIS_SAMPLE, Head, Statistics
from ...methods.typicality.model import Passes, TrainingSet, learn_scorer
from ...methods.typicality.prototypes import build_prototypes
from ...methods.typicality.scores import Reference
from ...phrases import listed
from ...storage.store import models
from ...storage.store.commits import PART_BYTES, TRAIN, Commit, Part, Split, parts
from ...storage.store.root import Store
from ...storage.store.schema import TEXT
from ...tasks import labelling
from ...tasks import scoring as tasks
from ..runtime.fanout import fan_out
from ..runtime.progress import stage
from .audit import audit_collection, judge_quality
from .copies import group_copies, mark_keepers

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
    copies = group_copies(commit)
    own_head = _learn_scorer(commit, train, sample)
    typical = _build_prototypes(commit, train, own_head)
    _score_images(commit)
    mark_keepers(commit, copies)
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
    list(fan_out("Neighbours", tasks.find_neighbours, _search_parts(commit), commit))


def _search_parts(commit: Commit) -> list[Part]:
    # Each task streams much of the index, so the tasks grow with the index.
    return _all_parts(commit, max(commit.splits[TRAIN].rows // 8, PART_ROWS // 4))


@stage("Head")
def _learn_scorer(commit: Commit, train: TrainingSet, sample: np.ndarray) -> Head:
    """Write the scorer, and return its head in the features' own units."""
    split, model = commit.splits[TRAIN], commit.model
    groups = Groups.of(split.read("group_key"), train.keys, train.labels)
    models.write_groups(model, groups)
    if np.any(groups.leaders != np.arange(split.rows)):
        list(fan_out("Other groups", tasks.find_other_groups, _search_parts(commit), commit))
    pieces = parts(split, PART_ROWS)

    def sum_classes(basis: np.ndarray | None) -> Iterator[Statistics]:
        if basis is not None:
            model.put("basis", basis, ["feature", "direction"])
        return fan_out("Class statistics", tasks.sum_classes, pieces, commit, train.projected)

    def screen(classifiers: Classifiers, weights: np.ndarray) -> np.ndarray:
        models.write_heads(model, classifiers)
        return np.concatenate([*fan_out("Labels", tasks.screen_labels, pieces, commit, weights)])

    passes = Passes(sum_classes, screen, partial(models.read_neighbours, split))
    scorer, head = learn_scorer(train, groups, models.read_scaling(model), sample, passes)
    if train.classes == 1:  # There was nothing to screen.
        models.write_heads(model, scorer.classifiers)
    models.write_scorer(model, scorer, head)
    return head


@stage("Prototypes")
def _build_prototypes(commit: Commit, train: TrainingSet, head: Head) -> np.ndarray:
    """Assess the training rows and average the typical ones. Return their number in each class."""
    split = commit.splits[TRAIN]
    moments = fan_out("Prototypes", tasks.assess_training_rows, parts(split, PART_ROWS), commit)
    prototypes, typical = build_prototypes(moments, head.weights, head.bias)
    models.write_prototypes(commit.model, prototypes, typical)
    reference = Reference.of(split.read("fit"), train.labels, train.classes)
    models.write_reference(commit.model, reference)
    return typical


@stage("Scores")
def _score_images(commit: Commit) -> None:
    list(fan_out("Scores", tasks.score_images, _all_parts(commit, PART_ROWS), commit))
    for split in commit.splits.values():
        _place_images(commit, split)


def _place_images(commit: Commit, split: Split) -> None:
    """Find a split's new images. Until now, its confidence supposed that it has none."""
    columns = {
        "novelty": np.zeros(split.rows, np.float32),
        "proposed_class": np.full(split.rows, "", TEXT),
    }
    span = batch_rows(split)

    def weigh(sections: list[np.ndarray]) -> Iterator[np.ndarray]:
        sections = [span.start + rows for rows in sections]
        return fan_out("New images", labelling.weigh_section, sections, split, commit)

    def cluster(rows: np.ndarray) -> Clusters:
        (found,) = fan_out(
            "New classes", labelling.cluster_rows, [span.start + rows], split, commit
        )
        return found

    if commit.classes and span.start < span.stop:
        columns["confidence"] = split.read("confidence")
        assessed = (split.read(c, span) for c in ("group_key", "predicted_index", "confidence"))
        batch = Batch(split.keys(span), *assessed)
        for name, values in place(batch, split.width, weigh, cluster).items():
            columns[name][span] = values
    Part(split, slice(0, split.rows)).write(**columns)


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
