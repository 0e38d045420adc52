"""Copies and near-copies, within a split and across splits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..methods.audit.copies import Collection, Run, group_without_pixels, run_here
from ..methods.neighbours import Neighbours
from ..storage.export import Columns
from ..storage.store import models
from ..storage.store.commits import TRAIN, Commit

_BLOCK = 1 << 16
_PAIRS, _SIMILARITY = "copy_pairs", "copy_similarity"


@dataclass(frozen=True)
class Duplicates:
    """Pairs of images that are copies or near-copies of each other.

    Those across splits come first, then those whose labels differ, each the closest first.

    Attributes
    ----------
    pairs : ndarray of shape (n_pairs, 2)
        The two images' positions in the commit, the lower first.
    similarity : ndarray of shape (n_pairs,)
        The cosine between their features.
    identical : ndarray of shape (n_pairs,)
        Whether their files have the same bytes.
    across_splits : ndarray of shape (n_pairs,)
        Whether they lie in different splits.
    labels_differ : ndarray of shape (n_pairs,)
        Whether they are labelled as two different classes of `train`.
    """

    pairs: np.ndarray
    similarity: np.ndarray
    identical: np.ndarray
    across_splits: np.ndarray
    labels_differ: np.ndarray


def find_duplicates(commit: Commit) -> Duplicates:
    """List the pairs that connect each group of copies, one fewer than the group has members.

    An exact copy is paired with the first image that has its bytes, and a near-copy with the
    closest image that it was confirmed to be a copy of. Pairs across splits are preferred.

    Parameters
    ----------
    commit : Commit
        A commit. If it is older than the stored groups, its near-copies are found now, by their
        features alone.

    Returns
    -------
    Duplicates
        Each pair once.
    """
    labels = commit.read("class_index")
    collection = collection_of(commit, run_here(partial(read_features, commit)))
    if "copy_group" in commit.splits[TRAIN].absent:
        near, similarity = collection.connect(group_without_pixels(collection, labels)[1])
    elif commit.model.has(_PAIRS):
        near, similarity = commit.model.read(_PAIRS), commit.model.read(_SIMILARITY)
    else:
        near, similarity = np.empty((0, 2), np.intp), np.empty(0, np.float32)

    original = collection.positions[collection.images]
    copies = np.flatnonzero(original != np.arange(len(original)))
    pairs = np.r_[np.c_[original[copies], copies], np.sort(near, axis=1)]
    identical = np.arange(len(pairs)) < len(copies)
    closeness = np.r_[np.ones(len(copies), np.float32), similarity]
    across = commit.split_indices(pairs[:, 0]) != commit.split_indices(pairs[:, 1])
    differ = (labels[pairs[:, 0]] != labels[pairs[:, 1]]) & (labels[pairs] >= 0).all(axis=1)
    order = np.lexsort((*pairs.T[::-1], -closeness, ~differ, ~across))
    return Duplicates(*(column[order] for column in (pairs, closeness, identical, across, differ)))


def as_rows(commit: Commit, duplicates: Duplicates) -> Iterator[Columns]:
    """Lay the pairs out as a table.

    Parameters
    ----------
    commit : Commit
        The commit in which they were found.
    duplicates : Duplicates
        The pairs.

    Yields
    ------
    dict of str to ndarray
        Blocks of rows, at least one, with each image's `split`, `path` and `label` (the second
        image's with `other_` in front), their `similarity`, and whether they are `identical`.
    """
    splits = np.array(list(commit.splits), "T")
    paths, labels = commit.read("path"), commit.read("label")
    for start in range(0, max(len(duplicates.pairs), 1), _BLOCK):
        block, table = slice(start, start + _BLOCK), {}
        for prefix, positions in zip(("", "other_"), duplicates.pairs[block].T, strict=True):
            table[f"{prefix}split"] = splits[commit.split_indices(positions)]
            table[f"{prefix}path"], table[f"{prefix}label"] = paths[positions], labels[positions]
        table.update(similarity=duplicates.similarity[block], identical=duplicates.identical[block])
        yield table


def collection_of(commit: Commit, run: Run) -> Collection:
    """Return a commit's rows as the search for copies takes them, with `run` to do its work."""

    def read_neighbours() -> Iterator[Neighbours]:
        for split in commit.splits.values():
            for rows in split.blocks(max(_BLOCK // split.chunk_rows, 1)):
                yield models.read_neighbours(split, rows)

    train, start = commit.splits[TRAIN], commit.starts[TRAIN]
    positions = slice(start, start + train.rows)
    return Collection(commit.keys(), positions, train.width, read_neighbours, run)


def read_features(commit: Commit, positions: np.ndarray) -> np.ndarray:
    """Read the scaled features at some positions of a commit, in the order given."""
    features = np.empty((len(positions), commit.splits[TRAIN].width), np.float32)
    splits = commit.split_indices(positions)
    for index, (name, start) in enumerate(commit.starts.items()):
        if len(places := np.flatnonzero(splits == index)):
            features[places] = commit.splits[name].read("features", positions[places] - start)
    return models.read_scaling(commit.model)(features)


def write_pairs(commit: Commit, pairs: np.ndarray, similarity: np.ndarray) -> None:
    """Store a draft's near-copies, as pairs of positions and their cosines, if it has any."""
    if len(pairs):
        commit.model.put(_PAIRS, pairs, ["pair", "pair_member"])
        commit.model.put(_SIMILARITY, similarity, ["pair"])
