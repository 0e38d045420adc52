"""The stage that groups the copies of each image, within and across all splits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...analysis.duplicates import collection_of, write_pairs
from ...methods.audit.alignment import SKETCH_WIDTH
from ...methods.audit.copies import (
    Collection,
    choose_keepers,
    group_without_pixels,
    map_pairs,
    pixel_gate,
    sketch_gate,
)
from ...methods.audit.findings import likeliest_labels
from ...methods.audit.grouping import Candidates
from ...methods.audit.matching import DIFFERENT, FIRST_ALTERED, SECOND_ALTERED
from ...methods.audit.quality import DEFECTS
from ...storage.store.commits import TRAIN, Commit
from ...storage.store.root import Store
from ...storage.store.schema import TEXT
from ...tasks import copies as tasks
from ..runtime.fanout import fan_out
from ..runtime.progress import stage

# A task may have to read from every pack, so the tasks grow with the work, as memory allows.
_LEAST_WORK, _MOST_WORK, _TASKS = 500, 50_000, 8
_SMALL = 64  # the long side of an image whose features alone give too few candidates


class Members(NamedTuple):
    """The rows that have a copy. Each field has the shape (member,).

    Attributes
    ----------
    positions : int array
    groups, keys : uint64 arrays
        The keys of each one's group, and of its own content.
    altered : bool array
        Whether it is a crop or a rotation of another member.
    """

    positions: np.ndarray
    groups: np.ndarray
    keys: np.ndarray
    altered: np.ndarray


@stage("Copies")
def group_copies(commit: Commit) -> Members:
    """Write the columns `group_key` and `copy_group`, and the pairs of near-copies.

    Parameters
    ----------
    commit : Commit
        The commit being built, whose splits have their neighbours and their defects already.

    Returns
    -------
    Members
        What `mark_keepers` needs.
    """

    def run(function: Callable[..., Any], items: Sequence[Any]) -> Iterable[Any]:
        return fan_out("Copies", tasks.with_features, items, function, commit)

    store, collection = Store.open(commit.store), collection_of(commit, run)
    if store.identity.family.reads_images:
        groups, pairs, altered = _group_with_pixels(collection, commit, store)
    else:
        groups, pairs = group_without_pixels(collection, commit.read("class_index"))
        altered = np.zeros(commit.images, bool)
    write_pairs(commit, *collection.connect(pairs))

    keys, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    names = np.zeros(len(keys), TEXT)
    names[sizes > 1] = [f"{key:016x}" for key in keys[sizes > 1].tolist()]
    commit.write(group_key=groups, copy_group=names[group])
    members = np.flatnonzero(sizes[group] > 1)
    return Members(members, groups[members], collection.keys[members], altered[members])


def mark_keepers(commit: Commit, members: Members) -> None:
    """Write the column `keep`.

    Parameters
    ----------
    commit : Commit
        The commit being built, whose splits have their scores, since those settle disputed labels.
    members : Members
        What `group_copies` returned.
    """
    keep = np.ones(commit.images, bool)
    if len(members.positions):
        splits = commit.split_indices(members.positions)
        training = splits == list(commit.splits).index(TRAIN)
        merits = _merits(commit, members)
        labelled = np.concatenate(
            [split.read("label", rows) != "" for split, _, rows in commit.locate(members.positions)]
        )
        keep[members.positions] = choose_keepers(members.groups, splits, training, merits, labelled)
    commit.write(keep=keep)


def _group_with_pixels(
    collection: Collection, commit: Commit, store: Store
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What `Collection.group` returns, and whether each row is a crop or a rotation of a copy."""
    blank = commit.read("defect") == DEFECTS.index("blank")
    sides = np.maximum(commit.read("width"), commit.read("height"))
    small = ((sides > 0) & (sides <= _SMALL) & ~blank)[collection.positions]
    altered = np.zeros(len(small), bool)

    def run(parts: list[np.ndarray]) -> Iterable[np.ndarray]:
        return fan_out("Copies", tasks.match_thumbnails, parts, commit, store)

    def confirm(pairs: np.ndarray) -> np.ndarray:
        verdicts, worth = np.full(len(pairs), DIFFERENT), ~blank[pairs].any(axis=1)
        verdicts[worth] = map_pairs(run, pairs[worth], _task_size(len(pairs)))
        worse = np.stack([verdicts == FIRST_ALTERED, verdicts == SECOND_ALTERED], axis=1)
        altered[collection.images[pairs[worse]]] = True
        return verdicts != DIFFERENT

    more = _neighbours_by_sketch(collection, np.flatnonzero(small), commit, store)
    return *collection.group(pixel_gate(small), confirm, more), altered[collection.images]


def _neighbours_by_sketch(
    collection: Collection, images: np.ndarray, commit: Commit, store: Store
) -> list[Candidates]:
    """The neighbours that some images have among each other by their coarse patterns."""
    if len(images) < 2:
        return []
    positions = np.sort(collection.positions[images])
    parts = np.array_split(positions, -(-len(positions) // _task_size(len(positions))))
    sketches = np.zeros((commit.images, SKETCH_WIDTH), np.float16)
    sketches[positions] = np.vstack([*fan_out("Copies", tasks.sketch_images, parts, commit, store)])
    commit.model.put(tasks.SKETCHES, sketches, ["position", "wave"])

    def run(function: Callable[..., Any], items: Sequence[Any]) -> Iterable[Any]:
        return fan_out("Copies", tasks.with_sketches, items, function, commit)

    return replace(collection, width=SKETCH_WIDTH, run=run).search(images, sketch_gate)


def _task_size(work: int) -> int:
    return min(max(work // _TASKS + 1, _LEAST_WORK), _MOST_WORK)


def _merits(commit: Commit, members: Members) -> list[np.ndarray]:
    """What makes a member of a group the better one to keep, the weightiest first."""
    labels, suspicion, defect, width, height, size = (
        commit.read(column)[members.positions]
        for column in ("class_index", "suspicion", "defect", "width", "height", "file_size")
    )
    likeliest = labels == likeliest_labels(members.groups, labels, suspicion)
    # An altered copy has often been enlarged again, so its pixels count for half.
    pixels = np.maximum(width, 1.0) * np.maximum(height, 1.0) / (1 + members.altered)
    return [labels >= 0, defect < 0, likeliest, pixels, size, members.keys]
