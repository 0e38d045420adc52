"""The stages that judge pixels and whole classes, list all the findings, and draw the map."""

from itertools import chain, pairwise

import numpy as np

from ...methods.audit.classes import (
    CLASS_SAMPLE,
    incoherent_classes,
    overlapping_classes,
    survey,
)
from ...methods.audit.findings import ClassFindings, Topic
from ...methods.audit.quality import find_defects
from ...methods.keys import sample_rows
from ...methods.layout import MAP_SAMPLE, to_unit_square
from ...storage.decisions.applied import Applied
from ...storage.store.commits import PART_BYTES, TRAIN, Commit, Split, parts
from ...storage.store.layout import write_map
from ...tasks import audit as tasks
from ..runtime.fanout import fan_out
from ..runtime.progress import stage

#: About the most sampled rows that one task works on.
TASK_ROWS = 8192


def judge_quality(commit: Commit) -> None:
    """Write the columns `defect` and `defect_score` of every split of a draft.

    The distinct images of `train` set the standard, so another split changes no finding. This is a
    few sums over five numbers an image, which is too little to hand to the workers.
    """
    reference = np.unique(commit.splits[TRAIN].keys(), return_index=True)[1]
    measures, width, height = map(commit.read, ("quality", "width", "height"))
    defect, score = find_defects(measures, width, height, reference)
    commit.write(defect=defect, defect_score=score)


@stage("Findings")
def audit_collection(commit: Commit) -> None:
    """Store the findings and the map of a draft whose splits have all their columns."""
    classes = _judge_classes(commit) if commit.classes else ClassFindings()
    list(fan_out("Findings", tasks.store_findings, [classes], commit))
    if commit.batches:
        _clear_flags(commit)
    _draw_map(commit)


def _draw_map(commit: Commit) -> None:
    (layout,) = fan_out("Map", tasks.fit_layout, [sample_rows(commit.keys(), MAP_SAMPLE)], commit)
    pieces = [part for split in commit.splits.values() for part in parts(split, 2 * TASK_ROWS)]
    places = np.vstack([*fan_out("Map", tasks.place_images, pieces, commit, layout)])
    write_map(commit, to_unit_square(places))


def _clear_flags(commit: Commit) -> None:
    """Make the columns agree with the findings about what the owner has dismissed."""
    dismissed = Applied.of(commit).dismissed(commit)
    doubted = dismissed & Topic.LABEL.value == 0
    commit.write(
        review=commit.read("review") & doubted,
        outlier=commit.read("outlier") & doubted,
        keep=commit.read("keep") | (dismissed & (Topic.COPY | Topic.PARTNER).value > 0),
    )


def _judge_classes(commit: Commit) -> ClassFindings:
    ranges = _class_ranges(commit.splits[TRAIN])
    profiles = [*chain.from_iterable(fan_out("Classes", tasks.profile_classes, ranges, commit))]
    backdrop = survey(profiles)
    incoherent = incoherent_classes(profiles, backdrop)
    overlapping = overlapping_classes(profiles, backdrop).items()
    overlapping = {pair: score for pair, score in overlapping if incoherent.keys().isdisjoint(pair)}
    shared = commit, backdrop, frozenset(incoherent)
    smaller = fan_out("Mixed classes", tasks.find_mixed_classes, ranges, *shared)
    mixed = {label: part for found in smaller for label, part in found.items()}
    return ClassFindings(incoherent, overlapping, mixed)


def _class_ranges(train: Split) -> list[range]:
    """Divide the classes among tasks, by the sizes of their samples."""
    sampled = np.minimum(np.diff(train.bounds), CLASS_SAMPLE)
    task = (sampled.cumsum() - sampled) // max(min(TASK_ROWS, PART_BYTES // (8 * train.width)), 1)
    edges = [0, *(np.flatnonzero(np.diff(task)) + 1).tolist(), len(sampled)]
    return [range(start, stop) for start, stop in pairwise(edges)]
