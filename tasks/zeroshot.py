"""What workers do to fit and to test a zero-shot model. `topics` has the topic model's tasks."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..methods.zeroshot.calibration import Calibration, FoldScores
from ..methods.zeroshot.embedding import Embedding, class_sums, embed
from ..methods.zeroshot.hierarchy import Taxonomy
from ..methods.zeroshot.model import ZeroShotModel, score_fold
from ..methods.zeroshot.settings import ZeroShotSettings
from ..storage.store.arrays import Group
from ..storage.store.models import read_zeroshot_model
from ..storage.store.selection import Selection


@dataclass(frozen=True)
class FitContext:
    """What the tasks of one fit share.

    Attributes
    ----------
    taxonomy : Taxonomy
        The classes of the model.
    settings : ZeroShotSettings
        The method and its options.
    scratch : Group
        Holds arrays that tasks pass to each other, and that no commit will need.
    """

    taxonomy: Taxonomy
    settings: ZeroShotSettings
    scratch: Group

    def write_sample(self, name: str, points: np.ndarray, labels: np.ndarray) -> None:
        """Leave a sample of the training images in `scratch` under `name`, for tasks to read."""
        group = self.scratch.child(name).make()
        group.put("points", points, ["image", "feature"])
        group.put("labels", labels, ["image"])

    def read_sample(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Read the points and the labels that `write_sample` left under `name`."""
        return self.scratch.child(name).read("points"), self.scratch.child(name).read("labels")


def sum_classes(part: Selection, embedding: Embedding | None) -> np.ndarray:
    """Add up the embedded images of each class in one part of the training images.

    Parameters
    ----------
    part : Selection
        Images in order of class.
    embedding : Embedding or None
        The method's embedding, if it has one.

    Returns
    -------
    ndarray of shape (class, axis)
        The sums, from the part's first class to its last.
    """
    return sums_in_part(embed(part.features(), embedding), part.labels)


def sums_in_part(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Add up the rows of each class, from the first of the sorted `labels` to the last."""
    return class_sums(values, labels - labels[0], labels[-1] - labels[0] + 1)


def validate(fold: int, context: FitContext, refine_with: Calibration | None) -> FoldScores:
    """Run `score_fold` for one validation fold, on the sample that is stored as "features"."""
    features, labels = context.read_sample("features")
    return score_fold(fold, features, labels, context.taxonomy, context.settings, refine_with)


def classify(part: Selection, group: Group) -> tuple[np.ndarray, np.ndarray]:
    """Classify some stored images with a stored model.

    Parameters
    ----------
    part : Selection
        The images.
    group : Group
        Where the model is stored.

    Returns
    -------
    probabilities : ndarray of shape (image, class)
        p(class | image).
    labels : ndarray of shape (image,)
        The true classes.
    """
    return _model(group).probabilities(part.features()), part.labels


@lru_cache(maxsize=1)
def _model(group: Group) -> ZeroShotModel:
    return read_zeroshot_model(group)[0]
