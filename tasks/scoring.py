"""The units of work between stored features and scores. Each owns whole chunks of one split."""

import numpy as np

from ..methods.neighbours import NEIGHBOURS, index_vectors, nearest_cells, search
from ..methods.typicality.head import Statistics, class_statistics
from ..methods.typicality.prototypes import Moments, member_moments
from ..methods.typicality.scores import Images, assess, describe
from ..methods.typicality.signature import signature_length
from ..storage.store import models as stored
from ..storage.store.commits import TRAIN, Commit, Part, Split


def declare_columns(split: Split) -> None:
    """Declare every column that the tasks below fill."""
    for column in ["predicted", "suggested_label"]:
        split.add(column, str)
    for column in ["semantic_value", "distance", "typicality", "suspicion", "fit"]:
        split.add(column, np.float32)
    split.add("review", bool)
    split.add("predicted_index", np.int32)
    split.add("signature", np.float32, bin=signature_length(split.width))
    split.add("nearest", np.int64)
    split.add("nearest_similarity", np.float32)
    split.add("neighbours", np.int32, neighbour=NEIGHBOURS)
    split.add("neighbour_similarity", np.float32, neighbour=NEIGHBOURS)


def sum_classes(part: Part, commit: Commit, projected: bool) -> Statistics:
    basis = commit.model.read("basis") if projected else None
    labels = stored.read_labels(commit, part.split, part.rows)
    return class_statistics(_scaled(part, commit), labels, part.split.keys(part.rows), basis)


def assign_cells(part: Part, commit: Commit) -> np.ndarray:
    return nearest_cells(_scaled(part, commit), commit.model.read("index_centroids"))[:, 0]


def fill_index(entries: Part, commit: Commit) -> None:
    """Gather some entries of the index. Their rows lie all over `train`, so it is streamed."""
    train, rows = entries.split, commit.model.read("index_order", entries.rows)
    vectors = np.empty((len(rows), train.width), np.float16)
    scaling = stored.read_scaling(commit.model)
    for block in train.blocks():
        wanted = np.flatnonzero((block.start <= rows) & (rows < block.stop))
        if len(wanted):
            features = train.read("features", block)[rows[wanted] - block.start]
            vectors[wanted] = index_vectors(scaling(features))
    commit.model.write(stored.VECTORS, entries.rows.start, vectors)


def find_neighbours(part: Part, commit: Commit) -> None:
    own = np.arange(part.rows.start, part.rows.stop) if part.split.name == TRAIN else None
    found = search(part.read("features"), *stored.read_index(commit), own_rows=own)
    part.write(
        neighbours=found.rows,
        neighbour_similarity=found.similarity,
        nearest=found.rows[:, 0],
        nearest_similarity=found.similarity[:, 0],
    )


def score_labels(part: Part, commit: Commit) -> Moments | None:
    """Write the verdicts. For training rows, return what their prototypes need."""
    training = part.split.name == TRAIN
    features, labels = part.read("features"), stored.read_labels(commit, part.split, part.rows)
    keys = part.split.keys(part.rows) if training else None
    images = Images(features, labels, stored.read_neighbours(part.split, part.rows), keys)
    scorer = stored.read_scorer(commit, with_folds=training)
    verdicts = assess(scorer, images)
    names = stored.class_names(commit)
    part.write(
        predicted=names[verdicts.predicted],
        predicted_index=verdicts.predicted,
        suggested_label=names[verdicts.suggested],
        suspicion=verdicts.suspicion,
        review=verdicts.review,
        fit=verdicts.fit,
    )
    if not training:
        return None
    wild = scorer.classifiers.scaling.wild(features)
    return member_moments(features, labels, verdicts.predicted, wild)


def describe_images(part: Part, commit: Commit) -> None:
    description = describe(
        stored.read_prototypes(commit.model),
        stored.read_reference(commit.model),
        part.read("features"),
        stored.read_labels(commit, part.split, part.rows),
        part.read("predicted_index"),
        part.read("fit"),
    )
    part.write(**vars(description))


def _scaled(part: Part, commit: Commit) -> np.ndarray:
    return stored.read_scaling(commit.model)(part.read("features"))
