"""The workers' tasks between stored features and scores.

Each takes a `Part`, which is some whole chunks of one split, and the commit being built. It reads
what it needs from the store, and it is safe to run twice.
"""

from dataclasses import replace

import numpy as np

from ..methods.neighbours import index_vectors, nearest_cells, search
from ..methods.typicality.evidence import Images
from ..methods.typicality.head import Statistics, class_statistics
from ..methods.typicality.model import assessment_columns
from ..methods.typicality.prototypes import Moments, member_moments
from ..methods.typicality.scores import assess
from ..storage.store import models
from ..storage.store.commits import TRAIN, Commit, Part


def sum_classes(part: Part, commit: Commit, projected: bool) -> Statistics:
    """Return the class statistics of some training rows, in the stored basis if `projected`."""
    basis = commit.model.read("basis") if projected else None
    labels = models.read_labels(commit, part.split, part.rows)
    return class_statistics(_scaled(part, commit), labels, part.split.keys(part.rows), basis)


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


def assess_training_rows(part: Part, commit: Commit) -> Moments:
    """Write the assessment of some training rows, and return what their prototypes need."""
    keys, copies = part.split.keys(part.rows), commit.model.read("copies", part.rows)
    images = replace(_images(part, commit), keys=keys, copies=copies)
    scorer = models.read_scorer(commit, training=True)
    found = assess(scorer, images)
    part.write(**assessment_columns(found, models.class_names(commit)))
    wild = scorer.classifiers.scaling.wild(images.features)
    return member_moments(images.features, images.labels, found.predicted, wild)


def score_images(part: Part, commit: Commit) -> None:
    """Write the scores that a part still lacks. Training rows have been assessed already."""
    model = models.read_model(commit)
    if part.split.name == TRAIN:
        features, labels = part.read("features"), models.read_labels(commit, part.split, part.rows)
        columns = model.describe(features, labels, part.read("predicted_index"), part.read("fit"))
    else:
        columns = model.score(_images(part, commit))
    rows = len(columns["typicality"])
    part.write(**columns, off_topic=np.zeros(rows), outlier=np.zeros(rows, bool))


def _images(part: Part, commit: Commit) -> Images:
    labels = models.read_labels(commit, part.split, part.rows)
    return Images(part.read("features"), labels, models.read_neighbours(part.split, part.rows))


def _scaled(part: Part, commit: Commit) -> np.ndarray:
    return models.read_scaling(commit.model)(part.read("features"))
