"""Copies and near-copies, within a split and across splits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..storage.export import Columns
from ..storage.store.commits import TRAIN, Commit


@dataclass(frozen=True)
class Duplicates:
    """Pairs of images, each side a position as in `Commit.splits` laid end to end.

    Those across splits come first, then those whose labels differ, each the closest first.
    """

    pairs: np.ndarray
    similarity: np.ndarray
    identical: np.ndarray
    across_splits: np.ndarray
    labels_differ: np.ndarray


def find_duplicates(commit: Commit) -> Duplicates:
    splits = list(commit.splits.values())
    split_of = np.repeat(np.arange(len(splits)), [split.rows for split in splits])
    content = np.concatenate([split.keys() for split in splits])
    labels, predicted, nearest, similarity = (
        np.concatenate([split.read(column) for split in splits])
        for column in ("class_index", "predicted_index", "nearest", "nearest_similarity")
    )

    # Equal bytes pair with their first occurrence, in whatever split.
    _, first, inverse = np.unique(content, return_index=True, return_inverse=True)
    original = first[inverse]
    copies = np.flatnonzero(original != np.arange(len(content)))

    train_start = np.searchsorted(split_of, list(commit.splits).index(TRAIN))
    twins = original[np.maximum(nearest, 0) + train_start]
    distinct = np.flatnonzero((nearest >= 0) & (twins != original))
    near = distinct[_unusually_close(1 - similarity[distinct], predicted[distinct])]

    pairs = np.stack([np.r_[original[copies], twins[near]], np.r_[copies, original[near]]], axis=1)
    pairs, kept = np.unique(np.sort(pairs, axis=1), axis=0, return_index=True)
    identical = kept < len(copies)
    closeness = np.r_[np.ones(len(copies), np.float32), similarity[near]][kept]
    across = split_of[pairs[:, 0]] != split_of[pairs[:, 1]]
    differ = (labels[pairs[:, 0]] != labels[pairs[:, 1]]) & (labels[pairs] >= 0).all(axis=1)
    order = np.lexsort((-closeness, ~differ, ~across))
    return Duplicates(*(column[order] for column in (pairs, closeness, identical, across, differ)))


def as_rows(commit: Commit, duplicates: Duplicates, step: int = 1 << 16) -> Iterator[Columns]:
    """The pairs as blocks of a table."""
    splits = commit.splits.values()
    columns = {"split": np.repeat(np.array(list(commit.splits), "T"), [s.rows for s in splits])}
    columns |= {name: np.concatenate([s.read(name) for s in splits]) for name in ("path", "label")}
    for start in range(0, max(len(duplicates.pairs), 1), step):
        block = slice(start, start + step)
        yield {
            prefix + name: values[duplicates.pairs[block, side]]
            for side, prefix in enumerate(("", "other_"))
            for name, values in columns.items()
        } | {"similarity": duplicates.similarity[block], "identical": duplicates.identical[block]}


def _unusually_close(gaps: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Whether each image is so near its nearest, in cosine distance, that they are one picture.

    The limit follows the class: under LeNet all ones are closer than DINOv2 puts true copies.
    It takes the upper quartile, which stays ordinary even if most of a class are copies.
    """
    order, limits = np.argsort(classes, kind="stable"), np.zeros_like(gaps)
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        if len(members):
            limits[members] = 0.12 * np.quantile(gaps[members], 0.75)
    return gaps <= np.clip(limits, 0.0005, 0.05)
