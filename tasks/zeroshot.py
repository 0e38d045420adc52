"""What workers do to fit and to test a zero-shot model. `topics` has the topic model's tasks."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..methods.zeroshot.calibration import FoldScores
from ..methods.zeroshot.embedding import Embedding, class_sums, embed
from ..methods.zeroshot.hierarchy import Taxonomy
from ..methods.zeroshot.model import Training, ZeroShotModel, learn_split, refer_fold, score_fold
from ..methods.zeroshot.names import Names
from ..methods.zeroshot.protection import Reference
from ..methods.zeroshot.settings import ZeroShotSettings
from ..storage.store.arrays import Group
from ..storage.store.zeroshot.model import (
    read_for_split,
    read_zeroshot_model,
    split_group,
    write_adaptation,
)
from ..storage.store.zeroshot.selection import Selection
from ..storage.text import read_text_map

_REFERENCE = {"recognised": ["image"], "odds": ["image", "unseen_class"], "likeness": ["image"]}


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
    text : Group or None
        Holds the map to the text model's space, if the method reads names.
    """

    taxonomy: Taxonomy
    settings: ZeroShotSettings
    scratch: Group
    text: Group | None = None

    def write_sample(self, name: str, points: np.ndarray, labels: np.ndarray) -> None:
        """Leave a sample of images in `scratch` under `name`, for tasks to read."""
        group = self.scratch.child(name).make()
        group.put("points", points, ["image", "feature"])
        group.put("labels", labels, ["image"])

    def read_sample(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Read the points and the labels that `write_sample` left under `name`."""
        return self.scratch.child(name).read("points"), self.scratch.child(name).read("labels")

    def names(self) -> Names | None:
        """Read the classes' names, whose vectors are in `scratch`, if the method reads them."""
        return self.text and Names.of(read_text_map(self.text), self.scratch.read("names"))

    def write_reference(self, reference: Reference) -> None:
        """Leave what the reference folds made of the sample "features" beside it."""
        group = self.scratch.child("features")
        for name, dims in _REFERENCE.items():
            group.put(name, getattr(reference, name), dims)

    def read_training(self) -> Training:
        """Read the sample "features", with its reference if any class is seen."""
        (features, labels), read = self.read_sample("features"), self.scratch.child("features").read
        reference = Reference(labels, *map(read, _REFERENCE)) if len(labels) else None
        return Training(features, labels, reference)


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


def validate(fold: int, context: FitContext, outline: ZeroShotModel) -> FoldScores:
    """Run `score_fold` on the sample "features". The model need have no arrays."""
    return score_fold(fold, outline, Training(*context.read_sample("features")))


def refer(fold: int, context: FitContext, outline: ZeroShotModel) -> Reference:
    """Run `refer_fold` on the sample "features". The model need have only its calibration."""
    return refer_fold(fold, outline, Training(*context.read_sample("features")), context.names())


def adapt(split: str, context: FitContext, group: Group, others: str | None) -> None:
    """Let a stored model learn from a split, and store that beside it.

    Parameters
    ----------
    split : str
        The split's name. Its sample is stored as `sample_name(split)`.
    context : FitContext
    group : Group
        Where the model is stored.
    others : str or None
        The split whose unlabelled images the model has learnt from, whose sample is stored too.
    """
    own, _ = context.read_sample(sample_name(split))
    more = context.read_sample(sample_name(others))[0] if others and others != split else None
    adaptation = learn_split(read_zeroshot_model(group)[0], context.read_training(), own, more)
    assert adaptation
    write_adaptation(split_group(group, split), adaptation)


def sample_name(split: str) -> str:
    """The name of a split's sample in a `FitContext`."""
    return f"split-{split}"


def classify(part: Selection, group: Group, whole: bool) -> tuple[np.ndarray, np.ndarray]:
    """Classify some stored images with a stored model.

    Parameters
    ----------
    part : Selection
        The images.
    group : Group
        Where the model is stored.
    whole : bool
        Whether to use what the model has learnt from their split, or else take each on its own.

    Returns
    -------
    probabilities : ndarray of shape (image, class)
        p(class | image).
    labels : ndarray of shape (image,)
        The true classes.
    """
    model = _model(group, part.split.name if whole else None)
    return model.probabilities(part.features()), part.labels


def predict(part: Selection, group: Group) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest class of each of some images of a split, and its probability."""
    probabilities, _ = classify(part, group, whole=True)
    return probabilities.argmax(axis=1), probabilities.max(axis=1)


@lru_cache(maxsize=1)
def _model(group: Group, split: str | None) -> ZeroShotModel:
    return read_for_split(group, split)[0] if split else read_zeroshot_model(group)[0]
