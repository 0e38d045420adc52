"""The workers' tasks that place the images of a split. They only read."""

from functools import partial

import numpy as np

from ..analysis.labelling import cluster_images, weigh_images
from ..methods.labelling.proposals import Clusters
from ..storage.store.commits import Commit, Split


def weigh_section(rows: np.ndarray, split: Split, commit: Commit) -> np.ndarray:
    """Return the evidence that each of some rows of a split is of a new class."""
    return weigh_images(commit, split.read("features", rows), split.read("predicted_index", rows))


def cluster_rows(rows: np.ndarray, split: Split, commit: Commit) -> Clusters:
    """Cluster some rows of a split that may be new."""
    predicted = split.read("predicted_index", rows)
    return cluster_images(commit, partial(split.read, "features"), rows, predicted)
