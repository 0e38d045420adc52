"""Evidence: how strongly each class claims an image, seen in up to four ways.

They are the head's logit, the labels of the nearest training images, and two cosines with the
class's mean. None of them has seen the label of the image that it is about, or of its copies.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..neighbours import Neighbours
from ..scaling import SHORT, Scaling
from .groups import Groups, other_groups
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
    groups : Groups
        How each training row counts.
    scaling : Scaling
        Both heads take features after this scaling.
    leave_one_out : LeaveOneOut or None
        Only fitted heads come with one. Without it there are no alignments, and all training
        rows are scored out of fold.
    """

    head: Head
    direction_head: Head | None
    groups: Groups
    scaling: Scaling = field(default_factory=Scaling)
    leave_one_out: LeaveOneOut | None = None

    @cached_property
    def doubted_share(self) -> float:
        """The share of the voting groups whose label is in doubt."""
        voting = (self.groups.counted >= 0) & (self.groups.votes >= 0)
        return float(np.mean(self.groups.trusted[voting] == 0)) if voting.any() else 0.0

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """The number of rows that count in each class, (class,)."""
        return np.bincount(self.groups.counted + 1, minlength=len(self.head.bias) + 1)[1:]


class Images(NamedTuple):
    """Rows to score.

    Attributes
    ----------
    features : array of shape (n, feature)
    labels : int array of shape (n,)
        Each row's class, or -1 if it has none.
    neighbours : Neighbours
        As `look_past_copies` leaves them.
    leaders : int array of shape (n,)
        The leader of each row's group, or -1 if no training row is in that group.
    removable : bool array of shape (n,)
        The field of `Groups` for training rows, and false for others.
    """

    features: np.ndarray
    labels: np.ndarray
    neighbours: Neighbours
    leaders: np.ndarray
    removable: np.ndarray

    @classmethod
    def new(
        cls, features: np.ndarray, labels: np.ndarray, neighbours: Neighbours, leaders: np.ndarray
    ) -> "Images":
        """Hold images that are not training rows."""
        return cls(features, labels, neighbours, leaders, np.zeros(len(labels), bool))

    @classmethod
    def training(
        cls,
        features: np.ndarray,
        labels: np.ndarray,
        neighbours: Neighbours,
        groups: Groups,
        rows: slice | np.ndarray,
    ) -> "Images":
        """Hold the training rows at `rows`."""
        return cls(features, labels, neighbours, groups.leaders[rows], groups.removable[rows] > 0)

    def take(self, rows: slice | np.ndarray) -> "Images":
        """Return some of the rows."""
        return Images(*(values[rows] for values in self))  # pyright: ignore[reportArgumentType]


@dataclass(frozen=True)
class Evidence:
    """The evidence about some images.

    Attributes
    ----------
    logits : array of shape (n, class)
    votes, all_votes : arrays of shape (n, class)
        Those of the trusted neighbours, and those of the doubted ones as well.
    directions, alignments : arrays of shape (n, class), or None
        The cosines with each class's mean, as the features are and after whitening.
    predicted : int array of shape (n,)
        The class with the highest logit.
    checkable : bool array of shape (n,)
        Whether the row has a label that the head knows, and so one that can be checked.
    distinct, trusted : bool arrays of shape (n, neighbour)
        The neighbours that count, which are one for each group and no copy of the image, and
        those of them whose label is not in doubt.
    """

    logits: np.ndarray
    votes: np.ndarray
    all_votes: np.ndarray
    directions: np.ndarray | None
    alignments: np.ndarray | None
    predicted: np.ndarray
    checkable: np.ndarray
    distinct: np.ndarray
    trusted: np.ndarray

    @property
    def kinds(self) -> list[np.ndarray]:
        """The two to four kinds of evidence for suspicion, in the order of their weights."""
        kinds = self.logits, self.votes, self.directions, self.alignments
        return [kind for kind in kinds if kind is not None]

    @property
    def typicality_kinds(self) -> list[np.ndarray]:
        """The kinds for typicality. Wrong labels gather among unclear images, so all votes tell."""
        return [kind for kind in (self.logits, self.all_votes, self.directions) if kind is not None]


def gather_evidence(classifiers: Classifiers, images: Images) -> Evidence:
    """Gather the evidence about images whose features are scaled."""
    groups, neighbours = classifiers.groups, images.neighbours
    logits, directions, alignments = _head_evidence(classifiers, images)
    rows, classes = np.arange(len(logits)), logits.shape[1]
    checkable = (images.labels >= 0) & (logits[rows, images.labels] > ABSENT / 2) & (classes > 1)
    predicted = logits.argmax(axis=1)
    if logits.min() < ABSENT / 2:
        # A class that lies wholly in the row's fold is unknown to its head, and ties for last.
        absent = logits < ABSENT / 2
        for kind in logits, directions, alignments:
            if kind is not None:
                kind[absent] = 0
                np.copyto(kind, kind.min(axis=1, keepdims=True), where=absent)
    if directions is not None:
        directions /= _lengths(images.features, classifiers.scaling)
    distinct = neighbours.distinct & other_groups(neighbours.rows, images.leaders, groups.leaders)
    trusted, voted = distinct & (groups.trusted[neighbours.rows] > 0), groups.votes[neighbours.rows]
    votes = all_votes = _votes(voted, trusted, neighbours.similarity, classes)
    if (voting := distinct & (voted >= 0)).sum() > trusted.sum():
        all_votes = _votes(voted, voting, neighbours.similarity, classes)
    kinds = logits, votes, all_votes, directions, alignments
    return Evidence(*kinds, predicted, checkable, distinct, trusted)


def _head_evidence(
    classifiers: Classifiers, images: Images
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Both heads' logits, and the alignments, from heads that have not seen the rows' groups."""
    head, direction_head = classifiers.head, classifiers.direction_head
    leave_one_out, features = classifiers.leave_one_out, images.features
    if direction_head is None:
        return head.logits(features), None, None
    folds = np.where(images.leaders >= 0, classifiers.groups.folds[images.leaders], -1)
    if leave_one_out is None:
        return head.logits(features, folds), direction_head.logits(features, folds), None

    def by_fold(rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        logits = head.logits(features[rows], folds[rows])
        alignments = leave_one_out.alignments(features[rows], logits, folds[rows])
        return logits, direction_head.logits(features[rows], folds[rows]), alignments

    if not images.removable.any():
        return by_fold(slice(None))
    found = leave_one_out.evidence(features, images.labels, images.removable)
    rest = np.flatnonzero(~images.removable & (folds >= 0))
    if len(rest):
        for kind, values in zip(found, by_fold(rest), strict=True):
            kind[rest] = values
    return found


def _lengths(features: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Lengths to divide by. A row that is as good as zero has no direction, and gets infinity."""
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return np.where(lengths > scaling.length / SHORT, lengths, np.inf)


def _votes(
    voted: np.ndarray, counted: np.ndarray, similarity: np.ndarray, classes: int
) -> np.ndarray:
    """The logarithm of each class's share of the `counted` neighbours' votes."""
    weights = np.where(counted, np.exp(similarity / VOTE_WIDTH), 0)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-20)
    shares = np.full((len(voted), classes), VOTE_FLOOR, np.float32)
    np.add.at(shares, (np.arange(len(voted))[:, None], voted), weights)
    return np.log(shares, out=shares)
