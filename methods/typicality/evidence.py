"""Evidence: how strongly each class claims an image, seen in up to three ways.

The three are the head's logit, the labels of the nearest training images, and the closeness to
the direction of the class's mean. None of them has seen the label of the image that it is about.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from ..neighbours import Neighbours
from ..scaling import SHORT, Scaling
from .head import ABSENT, Head
from .leave_one_out import LeaveOneOut

VOTE_WIDTH = 0.1  # a neighbour that is this much less similar has 1/e of the vote
VOTE_FLOOR = 0.03  # added to each class's share of the votes, so that its logarithm is finite


@dataclass(frozen=True)
class Classifiers:
    """What the evidence comes from.

    Attributes
    ----------
    head : Head
    direction_head : Head or None
        Only a fitted head comes with one.
    labels : int array of shape (training rows,)
        The class for which each training row votes as a neighbour, or -1.
    scaling : Scaling
        Both heads take features after this scaling.
    leave_one_out : LeaveOneOut or None
        Only fitted heads come with one, and only training rows need it.
    """

    head: Head
    direction_head: Head | None
    labels: np.ndarray
    scaling: Scaling = field(default_factory=Scaling)
    leave_one_out: LeaveOneOut | None = None


@dataclass(frozen=True)
class Images:
    """Rows to score.

    Attributes
    ----------
    features : array of shape (n, feature)
    labels : int array of shape (n,)
        Each row's class, or -1 if it has none.
    neighbours : Neighbours
    keys, copies : arrays of shape (n,), or None
        Only training rows have these: their keys, and their entries of `count_copies`.
    """

    features: np.ndarray
    labels: np.ndarray
    neighbours: Neighbours
    keys: np.ndarray | None = None
    copies: np.ndarray | None = None

    def __getitem__(self, rows: slice | np.ndarray) -> "Images":
        training = (None if array is None else array[rows] for array in (self.keys, self.copies))
        return Images(self.features[rows], self.labels[rows], self.neighbours[rows], *training)


@dataclass(frozen=True)
class Evidence:
    """The evidence about some images.

    Attributes
    ----------
    logits, votes : arrays of shape (n, class)
    directions : array of shape (n, class), or None
        It is None if there is no direction head.
    predicted : int array of shape (n,)
        The class with the highest logit.
    checkable : bool array of shape (n,)
        Whether the row has a label that the head knows, and so one that can be checked.
    """

    logits: np.ndarray
    votes: np.ndarray
    directions: np.ndarray | None
    predicted: np.ndarray
    checkable: np.ndarray

    @property
    def kinds(self) -> list[np.ndarray]:
        """The two or three kinds of evidence, in the order of their weights."""
        return [kind for kind in (self.logits, self.votes, self.directions) if kind is not None]


def gather_evidence(classifiers: Classifiers, images: Images) -> Evidence:
    """Gather the evidence about images whose features are scaled, out of fold for training rows."""
    logits = classifiers.head.logits(images.features, images.keys)
    rows, classes = np.arange(len(logits)), logits.shape[1]
    checkable = (images.labels >= 0) & (logits[rows, images.labels] > ABSENT / 2) & (classes > 1)
    votes = _votes(images.neighbours, classifiers.labels, classes)
    directions = None
    if classifiers.direction_head:
        along = classifiers.direction_head.logits(images.features, images.keys)
        directions = _absent_last(along) / _lengths(images.features, classifiers.scaling)
    return Evidence(_absent_last(logits), votes, directions, logits.argmax(axis=1), checkable)


def steady_evidence(classifiers: Classifiers, images: Images, evidence: Evidence) -> Evidence:
    """Replace the evidence about training rows with some that does not depend on their folds.

    Parameters
    ----------
    classifiers : Classifiers
    images : Images
        With scaled features.
    evidence : Evidence
        What `gather_evidence` found for them. It is kept for rows whose `copies` is -1.

    Returns
    -------
    Evidence
        It is `evidence` itself for new images and for pretrained heads, which have no folds.
    """
    leave_one_out, direction_head = classifiers.leave_one_out, classifiers.direction_head
    if images.copies is None or leave_one_out is None:
        return evidence
    assert direction_head is not None and evidence.directions is not None
    features, seen, unseen = images.features, images.copies > 0, images.copies == 0
    logits, along = leave_one_out.logits(features[seen], images.labels[seen], images.copies[seen])
    lengths = _lengths(features, classifiers.scaling)
    along /= lengths[seen]
    if seen.all():  # as is usual, and then nothing need be copied
        return replace(evidence, logits=logits, directions=along, checkable=seen)
    steady_logits, directions = evidence.logits.copy(), evidence.directions.copy()
    steady_logits[seen], directions[seen] = logits, along
    steady_logits[unseen] = classifiers.head.logits(features[unseen])
    directions[unseen] = direction_head.logits(features[unseen]) / lengths[unseen]
    checkable = evidence.checkable | seen
    return replace(evidence, logits=steady_logits, directions=directions, checkable=checkable)


def _lengths(features: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Lengths to divide by. A row that is as good as zero has no direction, and gets infinity."""
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return np.where(lengths > scaling.length / SHORT, lengths, np.inf)


def _absent_last(logits: np.ndarray) -> np.ndarray:
    """A class that the row's fold holds entirely is unknown to its head, and ties for last."""
    if logits.min() > ABSENT / 2:
        return logits
    return np.maximum(logits, np.where(logits > ABSENT / 2, logits, 0).min(axis=1, keepdims=True))


def _votes(neighbours: Neighbours, labels: np.ndarray, classes: int) -> np.ndarray:
    """The logarithm of each class's share of the neighbours' votes. Copies have no vote."""
    voted = labels[neighbours.rows]
    counted = neighbours.distinct & (voted >= 0)
    weights = np.where(counted, np.exp(neighbours.similarity / VOTE_WIDTH), 0)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-20)
    shares = np.full((len(voted), classes), VOTE_FLOOR, np.float32)
    np.add.at(shares, (np.arange(len(voted))[:, None], voted), weights)
    return np.log(shares)
