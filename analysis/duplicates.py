"""Copies and near-copies, within a split and across splits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..storage.export import Columns
from ..storage.store.commits import TRAIN, Commit

_BLOCK = 1 << 16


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
    """Find a commit's exact copies, and the images that are near-copies of a training image.

    Parameters
    ----------
    commit : Commit
        A commit, whose stored digests and nearest neighbours are read.

    Returns
    -------
    Duplicates
        Each pair once.
    """
    content = commit.keys()
    labels, predicted = commit.read("class_index"), commit.read("predicted_index")
    nearest, similarity = commit.read("nearest"), commit.read("nearest_similarity")

    # Equal bytes pair with their first occurrence, in whatever split.
    _, first, inverse = np.unique(content, return_index=True, return_inverse=True)
    original = first[inverse]
    copies = np.flatnonzero(original != np.arange(len(content)))

    twins = original[np.maximum(nearest, 0) + commit.starts[TRAIN]]
    distinct = np.flatnonzero((nearest >= 0) & (twins != original))
    near = distinct[_unusually_close(1 - similarity[distinct], predicted[distinct])]

    pairs = np.stack([np.r_[original[copies], twins[near]], np.r_[copies, original[near]]], axis=1)
    pairs, kept = np.unique(np.sort(pairs, axis=1), axis=0, return_index=True)
    identical = kept < len(copies)
    closeness = np.r_[np.ones(len(copies), np.float32), similarity[near]][kept]
    across = commit.split_indices(pairs[:, 0]) != commit.split_indices(pairs[:, 1])
    differ = (labels[pairs[:, 0]] != labels[pairs[:, 1]]) & (labels[pairs] >= 0).all(axis=1)
    order = np.lexsort((-closeness, ~differ, ~across))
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


def _unusually_close(gaps: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Whether each image is so near its nearest, in cosine distance, that they are one picture.

    The limit follows the class, because LeNet puts any two images of the digit 1 closer together
    than DINOv2 puts true copies. It derives from the upper quartile of the class's distances, which
    stays ordinary even if most of the class are copies.
    """
    order, limits = np.argsort(classes, kind="stable"), np.zeros_like(gaps)
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        if len(members):
            limits[members] = 0.12 * np.quantile(gaps[members], 0.75)
    return gaps <= np.clip(limits, 0.0005, 0.05)
