"""The kinds of finding, and which of them an image gets when several tests object to it.

An image has at most one finding of its own, for the first cause in this order: a defect of its
pixels, a fault of its class, being off topic, and a wrong label. Having a copy is a fact about
several images, and is listed besides.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from .quality import DEFECTS

#: Every kind, in the order of the table, with what one of its rows stands for.
KINDS = {
    "incoherent_class": "A class whose images have little in common",
    "overlapping_classes": "Two classes that seem to show the same thing",
    "mixed_class": "An image of the smaller part of a class that seems to be two things",
    "leak": "An image outside train that has a copy in another split",
    "wrong_label": "An image for which another class is likelier than its label",
    "off_topic": "An image that belongs to no class of the collection",
    "blank": "An image that shows nothing",
    "dark": "An image that is far darker than the others",
    "overexposed": "An image that is far brighter than the others",
    "blurred": "An image that is far less sharp than the others",
    "tiny": "An image that is far smaller than the others",
    "duplicate": "A member of a group of copies",
}

COPY_KINDS = ("duplicate", "leak")
#: Stands for a kind where a copy's findings are dismissed along with those of another member.
PARTNER = "partner"

# The score of a group of copies: within one split, across splits, and with labels that conflict.
_WITHIN, _ACROSS, _CONFLICT = 0.5, 0.75, 1.0


class Topic(IntFlag):
    """What an image's findings are about. To dismiss one finding is to dismiss its whole topic.

    Otherwise an image that is not off topic after all would come back as a wrong label.
    """

    LABEL = 1
    PIXELS = 2
    COPY = 4
    PARTNER = 8


_TOPICS = {
    "": Topic.LABEL | Topic.PIXELS | Topic.COPY,
    PARTNER: Topic.PARTNER,
    **dict.fromkeys(DEFECTS, Topic.PIXELS),
    **dict.fromkeys(COPY_KINDS, Topic.COPY),
}


def topics_of(kind: str) -> Topic:
    """The topic of a kind of finding, or all the topics for the kind ""."""
    return _TOPICS.get(kind, Topic.LABEL)


def is_kept_class(kept: Collection[tuple[str, str, str]], kind: str, *names: str) -> bool:
    """Tell whether a finding about one class or two has been dismissed.

    Parameters
    ----------
    kept : collection of (str, str, str)
        The kind, the class and the other class of each dismissal. An empty kind or other class
        stands for any.
    kind : str
    *names : str
        The classes that the finding is about.
    """
    return any(
        about in ("", kind) and name in names and other in ("", *names)
        for about, name, other in kept
    )


@dataclass(frozen=True)
class ClassFindings:
    """What is wrong with whole classes, each with a score from 0 to 1.

    Attributes
    ----------
    incoherent : dict of int to float
        The classes whose images have little in common.
    overlapping : dict of (int, int) to float
        The pairs of classes that show the same thing.
    mixed : dict of int to (int array, float)
        The classes that are two things, with the positions of the smaller part's images.
    """

    incoherent: Mapping[int, float] = field(default_factory=dict)
    overlapping: Mapping[tuple[int, int], float] = field(default_factory=dict)
    mixed: Mapping[int, tuple[np.ndarray, float]] = field(default_factory=dict)

    def without(
        self, kept: Collection[tuple[str, str, str]], names: Sequence[str]
    ) -> "ClassFindings":
        """Leave out what is dismissed. `kept` is as for `is_kept_class`, among classes `names`."""

        def stands(kind: str, *classes: int) -> bool:
            return not is_kept_class(kept, kind, *(names[number] for number in classes))

        return ClassFindings(
            {c: s for c, s in self.incoherent.items() if stands("incoherent_class", c)},
            {p: s for p, s in self.overlapping.items() if stands("overlapping_classes", *p)},
            {c: part for c, part in self.mixed.items() if stands("mixed_class", c)},
        )


class Verdicts(NamedTuple):
    """What the tests of single images found. Each field has a value for every position.

    Attributes
    ----------
    split : int array
        The image's split, where `train` is 0.
    label, suggested : int arrays
        Its label and the likelier class, as numbers that are -1 for none. Labels that `train`
        lacks have numbers beyond its classes.
    review, suspicion, outlier, off_topic, defect, defect_score, group_key, keep : arrays
        The store's columns of those names.
    """

    split: np.ndarray
    label: np.ndarray
    suggested: np.ndarray
    review: np.ndarray
    suspicion: np.ndarray
    outlier: np.ndarray
    off_topic: np.ndarray
    defect: np.ndarray
    defect_score: np.ndarray
    group_key: np.ndarray
    keep: np.ndarray


class Found(NamedTuple):
    """The findings of one kind, the worst first. Each field has the shape (finding,).

    Attributes
    ----------
    position : int array
        The image, or -1 for a finding about classes.
    label, suggested : int arrays
        Numbered as in `Verdicts`.
    score : array
    """

    position: np.ndarray
    label: np.ndarray
    suggested: np.ndarray
    score: np.ndarray


def list_findings(
    images: Verdicts, classes: ClassFindings, dismissed: np.ndarray | None = None
) -> dict[str, Found]:
    """Give each bad image one finding for its cause, and list the copies and the bad classes.

    Parameters
    ----------
    images : Verdicts
    classes : ClassFindings
    dismissed : uint8 array, optional
        For each image, the topics on which it gets no finding, as bits of `Topic`.

    Returns
    -------
    dict of str to Found
        An entry for each of `KINDS`, in that order.
    """
    none, part_score = np.full(len(images.label), -1), np.zeros(len(images.label))
    for members, score in classes.mixed.values():
        part_score[members] = score
    junk = list(classes.incoherent)
    dismissed = np.zeros(len(none), np.uint8) if dismissed is None else dismissed
    doubted, faulted = (dismissed & topic.value == 0 for topic in (Topic.LABEL, Topic.PIXELS))
    sound = doubted & (images.defect < 0)
    unexplained = sound & (part_score == 0) & ~np.isin(images.label, junk)
    # An image that a junk class claims more than any real one does is as good as off topic.
    as_junk = np.isin(images.suggested, junk)
    off_topic = unexplained & (images.outlier | (images.review & as_junk))
    off_topic_score = np.where(images.outlier, images.off_topic, np.maximum(images.off_topic, 0.5))
    likelier = np.where(as_junk | _between(images, list(classes.overlapping)), -1, images.suggested)
    wrong_label = unexplained & ~off_topic & images.review & (likelier >= 0)
    shows, group_label, group_score = _copies(images, junk)
    copies = open_copies(images.group_key, images.split, images.keep, none > 0, dismissed)

    def rows(chosen: np.ndarray, score: np.ndarray, better: np.ndarray, *ties: np.ndarray) -> Found:
        at = np.flatnonzero(chosen)
        keys = (~images.keep, images.group_key, *ties, -score)
        at = at[np.lexsort([key[at] for key in keys])]
        return Found(at, images.label[at], better[at], score[at].clip(0, 1))

    found = {
        "incoherent_class": _about_classes({(c, -1): s for c, s in classes.incoherent.items()}),
        "overlapping_classes": _about_classes(classes.overlapping),
        "mixed_class": rows(sound & (part_score > 0), part_score, likelier, images.label),
        "wrong_label": rows(wrong_label, images.suspicion, likelier),
        "off_topic": rows(off_topic, off_topic_score, none),
        "leak": rows(shows & copies["leak"], group_score, group_label),
        "duplicate": rows(shows & copies["duplicate"], group_score, group_label),
    }
    for number, kind in enumerate(DEFECTS):
        found[kind] = rows(faulted & (images.defect == number), images.defect_score, none)
    return {kind: found[kind] for kind in KINDS}


def _about_classes(scores: Mapping[tuple[int, int], float]) -> Found:
    pairs = sorted(scores, key=lambda pair: (-scores[pair], pair))
    label, suggested = np.array(pairs, int).reshape(-1, 2).T
    return Found(np.full(len(pairs), -1), label, suggested, np.array([scores[p] for p in pairs]))


def _between(images: Verdicts, pairs: list[tuple[int, int]]) -> np.ndarray:
    """Whether each image's label and its likelier class are one of `pairs`, in either order."""
    ends = np.sort([images.label, images.suggested], axis=0).astype(np.int64)
    return np.isin((ends[0] << 32) + ends[1], [(low << 32) + high for low, high in pairs])


def open_copies(
    groups: np.ndarray,
    splits: np.ndarray,
    keep: np.ndarray,
    dropped: np.ndarray,
    dismissed: np.ndarray,
) -> dict[str, np.ndarray]:
    """Find the images whose copies still call for a decision.

    A group is open while it has two members left, of which one is undecided. Its keepers are listed
    for as long.

    Parameters
    ----------
    groups, splits : int arrays of shape (image,)
        Each image's group, and its split, where `train` is 0.
    keep, dropped : bool arrays of shape (image,)
        Whether it is a keeper of its group, and whether it has been dropped.
    dismissed : uint8 array of shape (image,)
        Bits of `Topic`.

    Returns
    -------
    dict of str to bool array of shape (image,)
        For each of `COPY_KINDS`, the images that have such a finding.
    """
    names, group = np.unique(groups, return_inverse=True)
    undecided = ~dropped & (dismissed & (Topic.COPY | Topic.PARTNER).value == 0)
    left, waiting = (np.bincount(group[m], minlength=len(names)) for m in (~dropped, undecided))
    listed = ((left > 1) & (waiting > 0))[group] & (undecided | keep & ~dropped)
    across = _varies(group, splits, ~dropped)[group]
    return {"duplicate": listed, "leak": listed & across & (splits > 0)}


def _varies(group: np.ndarray, values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each group, whether the values of its `counted` members differ."""
    some = np.full(group.max(initial=-1) + 1, -1)
    some[group[counted]] = values[counted]
    return np.bincount(group[counted & (values != some[group])], minlength=len(some)) > 0


def _copies(images: Verdicts, junk: list[int]) -> tuple[np.ndarray, ...]:
    """For each image's group of copies: whether it shows anything, a label, and a score.

    The label is -1 unless those of the group conflict. It is then the least suspicious of them.
    """
    _, group, sizes = np.unique(images.group_key, return_inverse=True, return_counts=True)
    labelled = images.label >= 0
    across = _varies(group, images.split, np.ones_like(labelled))
    conflict = _varies(group, images.label, labelled)
    # Blank images are copies of each other only because they are blank.
    shows = np.bincount(group[images.defect != DEFECTS.index("blank")], minlength=len(sizes)) > 0

    at, label = np.flatnonzero(conflict[group] & labelled), np.full(len(sizes), -1)
    suspicion = np.where(np.isin(images.label[at], junk), 0, images.suspicion[at])
    label[group[at]] = likeliest_labels(group[at], images.label[at], suspicion)
    score = np.select([conflict, across], [_CONFLICT, _ACROSS], _WITHIN)
    return shows[group], label[group], score[group]


def likeliest_labels(groups: np.ndarray, labels: np.ndarray, suspicion: np.ndarray) -> np.ndarray:
    """For each member of some groups of copies, the least suspicious label in its group.

    Parameters
    ----------
    groups, labels : int arrays of shape (n,)
    suspicion : array of shape (n,)
        It is 0 for a label that could not be checked, and such a label comes last.

    Returns
    -------
    int array of shape (n,)
    """
    order = np.lexsort((labels, suspicion, suspicion == 0, labels < 0))
    names, first = np.unique(groups[order], return_index=True)
    return labels[order[first]][np.searchsorted(names, groups)]


def count_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Count the pairs of numbers that occur, as sorted rows of first, second and count.

    Parameters
    ----------
    first, second : int arrays of shape (n,)
        Numbers from 0 that fit in 31 bits.

    Returns
    -------
    int array of shape (pair, 3)
    """
    pairs, counts = np.unique((first.astype(np.int64) << 32) + second, return_counts=True)
    return np.stack([pairs >> 32, pairs & 0xFFFFFFFF, counts], axis=1)
