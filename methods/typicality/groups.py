"""Groups of copies, each of which counts as one image.

The frames of a burst share their label, right or wrong, so they would vouch for each other. A
group therefore has one fold, one row in the heads' statistics for each of its labels, and one vote
among the neighbours of other images. It has no vote on its own members, in whatever split.

A group is known by its *leader*, which is one of its training rows. An image without copies is a
group by itself. Everything here follows from the training rows alone, so that a copy in another
split changes no fold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..keys import fold_of
from ..neighbours import COPY_DISTANCE, LEAST_WIDTH, Index, Neighbours, ReadVectors, search

#: A row that lists fewer other groups than this, because copies fill its list, is searched again.
ENOUGH_GROUPS = 15


class Groups(NamedTuple):
    """How each training row counts. Each field is an int array of shape (training rows,).

    Attributes
    ----------
    leaders
        The leader of the row's group.
    counted
        The class that the row adds to in the heads' statistics, or -1 if it adds to none.
    votes
        The class that its group votes for. It is -1 if the group has no label or several.
    trusted
        1 if its group has a vote that is not in doubt, and otherwise 0.
    folds
        The fold of its group, or -1 if no member has a label.
    removable
        1 if leaving the row out of the heads leaves out its whole group, and otherwise 0.
    """

    leaders: np.ndarray
    counted: np.ndarray
    votes: np.ndarray
    trusted: np.ndarray
    folds: np.ndarray
    removable: np.ndarray

    @classmethod
    def of(cls, group_keys: np.ndarray, keys: np.ndarray, labels: np.ndarray) -> "Groups":
        """Choose the rows that stand for each group.

        Parameters
        ----------
        group_keys : array of shape (n,)
            A number that each row shares with exactly the other members of its group.
        keys : uint64 array of shape (n,)
            The keys of the rows' content. The lowest decides among equal candidates.
        labels : int array of shape (n,)
            Each row's class, or -1 if it has none.

        Returns
        -------
        Groups
        """
        order = np.lexsort((keys, labels < 0, group_keys))
        leaders = _first_alike(group_keys, order)
        order = order[np.argsort(labels[order], kind="stable")]
        delegates = _first_alike(leaders * (labels.max() + 2) + labels, order)
        chosen = (delegates == np.arange(len(keys))) & (labels >= 0)
        seen = _count(leaders, chosen)
        votes = np.where(seen == 1, labels[leaders], -1)
        folds = np.where(seen > 0, fold_of(keys[leaders]), -1)
        removable = chosen[delegates] & (keys[delegates] == keys) & (seen == 1)
        removable &= _count(labels + 1, chosen) > 1
        fields = leaders, np.where(chosen, labels, -1), votes, votes >= 0, folds, removable
        return cls(*np.array(fields, np.int32))

    @classmethod
    def single(cls, labels: np.ndarray) -> "Groups":
        """Take each training row as a group by itself, with no fold."""
        rows = len(labels)
        return cls(
            np.arange(rows), labels, labels, labels >= 0, np.full(rows, -1), np.zeros(rows, int)
        )

    def doubting(self, doubted: np.ndarray) -> "Groups":
        """Stop trusting each group whose leader is `doubted`, a bool array (training rows,).

        A class that would lose half of its groups keeps them all, since the fault then lies with
        the class and not with single labels.
        """
        classes, voting = self.votes + 1, self.leaders == np.arange(len(doubted))
        few = 2 * _count(classes, voting & doubted) < _count(classes, voting)
        return self._replace(trusted=self.trusted * ~(doubted[self.leaders] & few))

    def leaders_by_likeness(self, neighbours: Neighbours, width: int) -> np.ndarray:
        """Return the leader for each new image that a training row is all but equal to, else -1."""
        same = (1 - neighbours.similarity[:, 0] <= COPY_DISTANCE) & (width >= LEAST_WIDTH)
        return np.where(same, self.leaders[neighbours.rows[:, 0]], -1)


def leaders_by_key(
    group_keys: np.ndarray, training_keys: np.ndarray, leaders: np.ndarray
) -> np.ndarray:
    """Find the leaders of images outside the training set.

    Parameters
    ----------
    group_keys : array of shape (n,)
        The images' group keys.
    training_keys, leaders : arrays of shape (training rows,)
        The group key and the leader of each training row.

    Returns
    -------
    int array of shape (n,)
        It is -1 for an image with no copy among the training rows.
    """
    wanted, places = np.unique(group_keys, return_inverse=True)
    at = np.searchsorted(wanted, training_keys).clip(max=len(wanted) - 1)
    shared, found = wanted[at] == training_keys, np.full(len(wanted), -1)
    found[at[shared]] = leaders[shared]
    return found[places]


def other_groups(rows: np.ndarray, own: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """Mark the nearest member of each group among some images' neighbours, but for their own.

    Parameters
    ----------
    rows : int array of shape (n, neighbour)
        The `rows` of the images' `Neighbours`.
    own : int array of shape (n,)
        The leader of each image's group, or -1.
    leaders : int array of shape (training rows,)

    Returns
    -------
    bool array of shape (n, neighbour)
    """
    groups = np.where(rows >= 0, leaders[rows], -1)
    order = np.argsort(groups, axis=1, kind="stable")
    first = np.empty(groups.shape, bool)
    changes = np.diff(np.take_along_axis(groups, order, axis=1), axis=1, prepend=-1) > 0
    np.put_along_axis(first, order, changes, axis=1)
    return first & (groups != own[:, None])


def look_past_copies(
    neighbours: Neighbours,
    own: np.ndarray,
    leaders: np.ndarray,
    read_features: Callable[[np.ndarray], np.ndarray],
    read_index: Callable[[], tuple[Index, ReadVectors]],
) -> Neighbours:
    """Search again, among the leaders of other groups, for images whose neighbours are copies.

    Parameters
    ----------
    neighbours : Neighbours
        Those of some images, among all the training rows.
    own : int array of shape (n,)
        The leader of each image's group, or -1.
    leaders : int array of shape (training rows,)
    read_features : callable
        Returns the features of the images at some indices.
    read_index : callable
        Returns the index and its vectors, as `search` takes them.

    Returns
    -------
    Neighbours
        It is `neighbours` itself if no image had to be searched for again.
    """
    listed = other_groups(neighbours.rows, own, leaders).sum(axis=1)
    # A list that is not full holds every training row already.
    crowded = np.flatnonzero((listed < ENOUGH_GROUPS) & (neighbours.rows[:, -1] >= 0))
    if not len(crowded):
        return neighbours
    among = leaders == np.arange(len(leaders))
    found = search(read_features(crowded), *read_index(), own_rows=own[crowded], among=among)
    rows, similarity = neighbours.rows.copy(), neighbours.similarity.copy()
    rows[crowded], similarity[crowded] = found.rows, found.similarity
    return Neighbours(rows, similarity)


def _first_alike(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each row, the first in `order` that has its value. Equal values must be adjacent."""
    ordered = values[order]
    starts = np.r_[True, ordered[1:] != ordered[:-1]]
    first = np.empty(len(values), np.intp)
    first[order] = order[starts][starts.cumsum() - 1]
    return first


def _count(sets: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each row, how many `chosen` rows are in its set."""
    return np.bincount(sets[chosen], minlength=sets.max() + 1)[sets]
