"""From stored features to scores: head, neighbours, prototypes, then every image's description."""

from dataclasses import replace

import numpy as np

from ..methods import head as heads
from ..methods.description import Reference
from ..methods.head import Head, sample_rows
from ..methods.neighbours import CELL_SAMPLE, build_index, cell_count, fit_centroids
from ..methods.prototypes import build_prototypes
from ..methods.ranking import CALIBRATION_SAMPLE, calibrate
from ..storage import prototypes as stored
from ..storage.commits import TRAIN, Commit, Split
from ..tasks import scoring as tasks
from .fanout import fan_out, stage


def score_collection(commit: Commit, head: tuple[np.ndarray, np.ndarray] | None) -> list[str]:
    """Fill in the commit's model and every split's scores, and return notes for the user.

    `head` is a pretrained (weights, bias) with a row for each class, or None to fit one.
    """
    # Every task is sent the commit, and needs none of its long lists.
    commit = replace(commit, packs=(), settings={}, summary={})
    for split in commit.splits.values():
        tasks.declare_columns(split)
    chosen = _choose_head(commit, head)
    _index_training_images(commit)
    _find_neighbours(commit)
    typical = _build_prototypes(commit, chosen)
    _describe_images(commit)
    return _notes(commit, typical)


@stage("Head")
def _choose_head(commit: Commit, given: tuple[np.ndarray, np.ndarray] | None) -> Head:
    train = commit.splits[TRAIN]
    if given is not None and commit.classes:
        head = Head(*(np.asarray(array, np.float32) for array in given), folds=())
    elif len(commit.classes) < 2:
        head = heads.uniform_head(train.width)
    else:
        basis = None
        if train.width > heads.MAX_DIRECTIONS:
            basis = heads.principal_basis(_sample(train, heads.BASIS_SAMPLE))
            commit.model.put("basis", basis, ["feature", "direction"])
        shared = commit, basis is not None
        statistics = fan_out("Class statistics", tasks.sum_classes, tasks.parts(train), *shared)
        head = heads.fit_head(statistics, len(commit.classes), basis)
    stored.write_head(commit.model, head)
    return head


@stage("Index")
def _index_training_images(commit: Commit) -> None:
    train = commit.splits[TRAIN]
    count = cell_count(train.rows)
    centroids = fit_centroids(_sample(train, CELL_SAMPLE * count), count)
    stored.write_centroids(commit.model, centroids)
    cells = np.concatenate([*fan_out("Cells", tasks.assign_cells, tasks.parts(train), commit)])
    stored.write_index(commit.model, build_index(centroids, cells), train.chunk_rows)
    # Each task streams all of `train`, so few large ones are best. It holds half precision.
    entries = tasks.parts(train, train.rows + train.chunk_rows, 3 * tasks.PART_BYTES)
    list(fan_out("Index", tasks.fill_index, entries, commit))


@stage("Neighbours")
def _find_neighbours(commit: Commit) -> None:
    # Each task streams much of the index, so they grow with it.
    rows = max(commit.splits[TRAIN].rows // 8, tasks.PART_ROWS // 4)
    list(fan_out("Neighbours", tasks.find_neighbours, _all_parts(commit, rows), commit))


@stage("Prototypes")
def _build_prototypes(commit: Commit, head: Head) -> np.ndarray:
    """Judge every label, and average the typical members. Returns their number in each class."""
    train = commit.splits[TRAIN]
    labels, keys = stored.read_labels(commit, train), train.keys()
    labelled = np.flatnonzero(labels >= 0)
    rows = labelled[sample_rows(keys[labelled], CALIBRATION_SAMPLE)]
    sample = train.read("features", rows), labels[rows], keys[rows]
    judge = calibrate(head, labels, *sample, stored.read_neighbours(train, rows))
    stored.write_judge(commit.model, judge)

    parts = _all_parts(commit)
    moments = fan_out("Prototypes", tasks.judge_labels, parts, commit, bool(head.folds))
    prototypes, typical = build_prototypes(filter(None, moments), head.weights, head.bias)
    stored.write_prototypes(commit.model, prototypes, typical)
    stored.write_reference(commit.model, Reference.of(train.read("fit"), labels, len(typical)))
    return typical


@stage("Scores")
def _describe_images(commit: Commit) -> None:
    list(fan_out("Scores", tasks.describe_images, _all_parts(commit), commit))


def _all_parts(commit: Commit, rows: int = tasks.PART_ROWS) -> list[tasks.Part]:
    return [part for split in commit.splits.values() for part in tasks.parts(split, rows)]


def _sample(split: Split, size: int) -> np.ndarray:
    return split.read("features", sample_rows(split.keys(), size))


def _notes(commit: Commit, typical: np.ndarray) -> list[str]:
    if not commit.classes:
        return ["The training images have no labels, so they are described as one class."]
    lacking = [name for name, count in zip(commit.classes, typical, strict=True) if not count]
    if not lacking:
        return []
    names = ", ".join(lacking[:5]) + (f" and {len(lacking) - 5} more" if len(lacking) > 5 else "")
    return [f"No image of {names} was predicted as its label, so the prototype uses all members."]
