"""The stage that groups the copies of each image, within and across all splits."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ...analysis.duplicates import collection_of, write_pairs
from ...methods.audit.copies import (
    Collection,
    choose_keepers,
    group_without_pixels,
    map_pairs,
    stands_out,
)
from ...methods.audit.quality import DEFECTS
from ...storage.store.commits import TRAIN, Commit, Part
from ...storage.store.root import Store
from ...storage.store.schema import TEXT
from ...tasks import copies as tasks
from ..runtime.fanout import fan_out
from ..runtime.progress import stage

# A task may have to read from every pack, so the tasks grow with the work, as memory allows.
_FEWEST_PAIRS, _MOST_PAIRS, _TASKS = 500, 50_000, 8
_CROP = 0.87  # An image that shows less than this share of a copy's area was cropped.


@stage("Copies")
def group_copies(commit: Commit) -> None:
    """Write the columns `group_key`, `copy_group` and `keep`, and the pairs of near-copies.

    Parameters
    ----------
    commit : Commit
        The commit being built, whose splits have their neighbours and their defects already.
    """

    def run(function: Callable[..., Any], items: Sequence[Any]) -> Iterable[Any]:
        return fan_out("Copies", tasks.with_features, items, function, commit)

    store, collection = Store.open(commit.store), collection_of(commit, run)
    if store.identity.family.reads_images:
        groups, pairs, cropped = _group_with_pixels(collection, commit, store)
    else:
        groups, pairs = group_without_pixels(collection, commit.read("class_index"))
        cropped = np.zeros(commit.images, bool)
    write_pairs(commit, pairs, collection.cosines(pairs))

    keys, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    names, keep = np.zeros(len(keys), TEXT), np.ones(commit.images, bool)
    names[sizes > 1] = [f"{key:016x}" for key in keys[sizes > 1].tolist()]
    if len(members := np.flatnonzero(sizes[group] > 1)):
        splits = commit.split_indices(members)
        training = splits == list(commit.splits).index(TRAIN)
        merits = [*_merits(commit, members, cropped[members]), collection.keys[members]]
        keep[members] = choose_keepers(groups[members], splits, training, merits)
    for name, start in commit.starts.items():
        split = commit.splits[name]
        rows = slice(start, start + split.rows)
        whole = Part(split, slice(0, split.rows))
        whole.write(group_key=groups[rows], copy_group=names[group[rows]], keep=keep[rows])


def _group_with_pixels(
    collection: Collection, commit: Commit, store: Store
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What `Collection.group` returns, and whether each row is a crop of one of its copies."""
    blank = commit.read("defect") == DEFECTS.index("blank")
    cropped = np.zeros(len(collection.positions), bool)

    def run(parts: list[np.ndarray]) -> Iterable[np.ndarray]:
        return fan_out("Copies", tasks.match_thumbnails, parts, commit, store)

    def confirm(pairs: np.ndarray) -> np.ndarray:
        areas, worth = np.zeros(len(pairs)), ~blank[pairs].any(axis=1)
        size = min(max(len(pairs) // _TASKS + 1, _FEWEST_PAIRS), _MOST_PAIRS)
        areas[worth] = map_pairs(run, pairs[worth], size)
        first, second = collection.images[pairs].T
        cropped[first[areas > 1 / _CROP]] = cropped[second[(areas > 0) & (areas < _CROP)]] = True
        return areas > 0

    return *collection.group(stands_out, confirm), cropped[collection.images]


def _merits(commit: Commit, members: np.ndarray, cropped: np.ndarray) -> list[np.ndarray]:
    """What makes a member of a group the better one to keep, the weightiest first."""
    labels, defect, width, height, size = (
        commit.read(column)[members]
        for column in ("class_index", "defect", "width", "height", "file_size")
    )
    # A crop has often been enlarged again, so its pixels count for half.
    pixels = np.maximum(width, 1.0) * np.maximum(height, 1.0) / (1 + cropped)
    return [labels >= 0, defect < 0, pixels, size]
