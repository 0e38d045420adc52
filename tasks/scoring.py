"""The workers' tasks between stored features and scores.

Each takes a `Part`, which is some whole chunks of one split, and the commit being built. It reads
what it needs from the store, and it is safe to run twice.
"""

from functools import partial

import numpy as np

from ..methods.neighbours import Neighbours, index_vectors, nearest_cells, search
from ..methods.typicality.evidence import Images
from ..methods.typicality.groups import leaders_by_key, look_past_copies
from ..methods.typicality.head import Statistics, class_statistics
from ..methods.typicality.model import assessment_columns, describe
from ..methods.typicality.prototypes import Moments, member_moments
from ..methods.typicality.scores import assess, screen
from ..storage.store import models
from ..storage.store.commits import TRAIN, Commit, Part


def sum_classes(part: Part, commit: Commit, projected: bool) -> Statistics:
    """Return the class statistics of some training rows, in the stored basis if `projected`."""
    basis = commit.model.read("basis") if projected else None
    groups = models.read_groups(commit.model, part.rows)
    return class_statistics(_scaled(part, commit), groups.counted, groups.folds, basis)


def assign_cells(part: Part, commit: Commit) -> np.ndarray:
    """Return the cell of the index to which each of some training rows belongs, (n,)."""
    return nearest_cells(_scaled(part, commit), commit.model.read("index_centroids"))[:, 0]


def fill_index(entries: Part, commit: Commit) -> None:
    """Write some entries of the index. Their rows lie all over `train`, so it is streamed."""
    train, rows = entries.split, commit.model.read("index_order", entries.rows)
    vectors = np.empty((len(rows), train.width), np.float16)
    scaling = models.read_scaling(commit.model)
    for block in train.blocks():
        wanted = np.flatnonzero((block.start <= rows) & (rows < block.stop))
        if len(wanted):
            features = train.read("features", block)[rows[wanted] - block.start]
            vectors[wanted] = index_vectors(scaling(features))
    commit.model.write(models.VECTORS, entries.rows.start, vectors)


def find_neighbours(part: Part, commit: Commit) -> None:
    """Write the nearest training rows of each row. A training row is not its own neighbour."""
    own = np.arange(part.rows.start, part.rows.stop) if part.split.name == TRAIN else None
    found = search(part.read("features"), *models.read_index(commit), own_rows=own)
    part.write(**found.columns())


def find_other_groups(part: Part, commit: Commit) -> None:
    """Write new neighbours for the rows whose lists are crowded with copies."""
    leaders = models.read_groups(commit.model).leaders
    neighbours = models.read_neighbours(part.split, part.rows)
    found = look_past_copies(
        neighbours,
        _own_leaders(part, commit, leaders),
        leaders,
        lambda rows: part.split.read("features", part.rows.start + rows),
        partial(models.read_index, commit),
    )
    if found is not neighbours:
        # The rows come last, so that a task that dies in between finds the same ones crowded.
        part.write(neighbour_similarity=found.similarity, neighbours=found.rows)


def screen_labels(part: Part, commit: Commit, weights: np.ndarray) -> np.ndarray:
    """Return whether the label of each of some training rows is doubted at first sight, (n,)."""
    classifiers = models.read_classifiers(commit, len(weights))
    images = Images.training(*_rows(part, commit), classifiers.groups, part.rows)
    return screen(classifiers, weights, images)


def assess_training_rows(part: Part, commit: Commit) -> Moments:
    """Write the assessment of some training rows, and return what their prototypes need."""
    scorer = models.read_scorer(commit)
    images = Images.training(*_rows(part, commit), scorer.classifiers.groups, part.rows)
    found = assess(scorer, images).excusing(part.read("defect") >= 0)
    part.write(**assessment_columns(found, models.class_names(commit)))
    wild = scorer.classifiers.scaling.wild(images.features)
    return member_moments(images.features, images.labels, found.predicted, wild)


def score_images(part: Part, commit: Commit) -> None:
    """Write the scores that a part still lacks. Training rows have been assessed already."""
    if part.split.name == TRAIN:
        stored = models.read_prototypes(commit.model), models.read_reference(commit.model)
        features, labels = part.read("features"), models.read_labels(commit, part.split, part.rows)
        columns = describe(
            *stored, features, labels, part.read("predicted_index"), part.read("fit")
        )
    else:
        model = models.read_model(commit)
        own = _own_leaders(part, commit, model.scorer.classifiers.groups.leaders)
        columns = model.score(Images.new(*_rows(part, commit), own), part.read("defect") >= 0)
    part.write(**columns)


def _own_leaders(part: Part, commit: Commit, leaders: np.ndarray) -> np.ndarray:
    if part.split.name == TRAIN:
        return leaders[part.rows]
    return leaders_by_key(part.read("group_key"), commit.splits[TRAIN].read("group_key"), leaders)


def _rows(part: Part, commit: Commit) -> tuple[np.ndarray, np.ndarray, Neighbours]:
    labels = models.read_labels(commit, part.split, part.rows)
    return part.read("features"), labels, models.read_neighbours(part.split, part.rows)


def _scaled(part: Part, commit: Commit) -> np.ndarray:
    return models.read_scaling(commit.model)(part.read("features"))
