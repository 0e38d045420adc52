"""The workers' tasks that judge whole classes, list all the findings, and draw the map.

Each takes the commit being built, whose splits have their scores. It is safe to run twice.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..analysis.duplicates import read_features
from ..methods.audit.classes import (
    CLASS_SAMPLE,
    Backdrop,
    Profile,
    SmallerPart,
    profile_class,
    smaller_part,
)
from ..methods.audit.findings import (
    COPY_KINDS,
    ClassFindings,
    Found,
    Verdicts,
    count_pairs,
    list_findings,
)
from ..methods.keys import sample_rows
from ..methods.layout import Layout
from ..methods.vectors import unit
from ..storage.decisions.applied import Applied
from ..storage.store.commits import TRAIN, Commit, Part
from ..storage.store.findings import BLOCK_ROWS, IMAGE_KINDS, write_findings
from ..storage.store.models import read_scaling
from ..storage.store.schema import TEXT


def profile_classes(classes: range, commit: Commit) -> list[Profile]:
    """Return the profile of each of some classes."""
    samples = _samples(classes, commit, "predicted_index", "outlier")
    return [profile_class(*sample) for sample in samples]


def find_mixed_classes(
    classes: range, commit: Commit, backdrop: Backdrop, skipped: frozenset[int]
) -> dict[int, tuple[np.ndarray, float]]:
    """Find the classes that are two things, as `ClassFindings.mixed` holds them."""
    found = {}
    for label, units, doubted in _samples(classes, commit, "review"):
        if label not in skipped and (part := smaller_part(units, doubted, backdrop)):
            found[label] = np.concatenate([*_members(part, label, commit)]), part.score
    return found


def _samples(classes: range, commit: Commit, *columns: str) -> Iterator[tuple[Any, ...]]:
    """Each class, with the unit features and some other columns of its sample.

    A sample has one image of each group of copies, and none with a defect.
    """
    train = commit.splits[TRAIN]
    bounds = np.array(train.bounds[classes.start : classes.stop + 1])
    span, edges = slice(*bounds[[0, -1]].tolist()), bounds - bounds[0]
    keys, groups, defects = (
        train.keys(span),
        *(train.read(c, span) for c in ("group_key", "defect")),
    )
    samples = []
    for rows in map(np.arange, edges[:-1], edges[1:]):
        rows = rows[defects[rows] < 0]
        rows = rows[np.argsort(keys[rows], kind="stable")]
        samples.append(rows[sample_rows(groups[rows], CLASS_SAMPLE)])
    rows, cuts = np.concatenate(samples), np.cumsum([len(rows) for rows in samples[:-1]], dtype=int)
    features = np.split(train.read("features", span.start + rows), cuts)
    values = [np.split(train.read(column, span)[rows], cuts) for column in columns]
    scaling = read_scaling(commit.model)
    return zip(classes, (unit(scaling(each)) for each in features), *values, strict=True)


def _members(part: SmallerPart, label: int, commit: Commit) -> Iterator[np.ndarray]:
    """The positions of the part's images in every split, some at a time."""
    scaling = read_scaling(commit.model)
    for name, start in commit.starts.items():
        split = commit.splits[name]
        first, stop = split.bounds[label : label + 2]
        for row in range(first, stop, split.chunk_rows):
            features = split.read("features", slice(row, min(row + split.chunk_rows, stop)))
            yield start + row + np.flatnonzero(part.holds(unit(scaling(features))))


def store_findings(classes: ClassFindings, commit: Commit) -> None:
    """Store the table of findings, the counts of confused classes, and each class's figures."""
    images, names = _verdicts(commit)
    applied = Applied.of(commit)
    classes = classes.without(applied.kept_classes(), commit.classes)
    found = list_findings(images, classes, applied.dismissed(commit))
    copies = found["duplicate"]
    conflicts = len(np.unique(images.group_key[copies.position[copies.suggested >= 0]]))
    counts = {kind: len(rows.position) for kind, rows in found.items()}
    blocks = _table_blocks(commit, found, images, names)
    write_findings(commit, counts, conflicts, blocks, *_class_tables(commit, found, images))


def _verdicts(commit: Commit) -> tuple[Verdicts, np.ndarray]:
    """The verdicts on all images, and the names of the labels that they number, and then ""."""
    columns = {name: commit.read(name) for name in Verdicts._fields[3:]}
    label, suggested = commit.read("class_index"), np.full(commit.images, -1, np.int32)
    numbers = {"": -1} | {name: number for number, name in enumerate(commit.classes)}
    for column, values, wanted in (
        ("label", label, label < 0),
        ("suggested_label", suggested, columns["review"] | (columns["suspicion"] > 0.5)),
    ):
        for split, positions, rows in commit.locate(np.flatnonzero(wanted)):
            names, places = np.unique(split.read(column, rows), return_inverse=True)
            known = [numbers.setdefault(name, len(numbers) - 1) for name in names.tolist()]
            values[positions] = np.array(known, int)[places]
    split = commit.split_indices(np.arange(commit.images))
    return Verdicts(split, label, suggested, **columns), np.array([*numbers, ""], TEXT)[1:]


def _table_blocks(
    commit: Commit, found: dict[str, Found], images: Verdicts, names: np.ndarray
) -> Iterator[dict[str, np.ndarray]]:
    table = Found(*map(np.concatenate, zip(*found.values(), strict=True)))
    if not len(table.position):
        return
    numbers = np.repeat(np.arange(len(found)), [len(rows.position) for rows in found.values()])
    kinds, splits = np.array(list(found), TEXT), np.array(list(commit.splits), TEXT)
    paths, copy_groups = commit.read("path"), commit.read("copy_group")
    for start in range(0, len(numbers), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        kind, at, label = kinds[numbers[block]], table.position[block], names[table.label[block]]
        group = np.where(np.isin(kind, COPY_KINDS), copy_groups[at], "")
        yield {
            "kind": kind,
            "split": np.where(at >= 0, splits[images.split[at]], TRAIN),
            "path": np.where(at >= 0, paths[at], ""),
            "label": label,
            "score": table.score[block],
            "suggested_label": names[table.suggested[block]],
            "group": np.where(kind == "mixed_class", label + " (smaller part)", group),
            "keep": (at < 0) | images.keep[at],
            "position": at,
        }


def _class_tables(
    commit: Commit, found: dict[str, Found], images: Verdicts
) -> tuple[np.ndarray, np.ndarray]:
    """The counts of confused classes, and each class's figures, as `write_findings` takes them."""
    classes, predicted = max(len(commit.classes), 1), commit.read("predicted_index")
    known = (images.label >= 0) & (images.label < len(commit.classes))
    cell = images.split * classes + images.label
    mistaken = known & (predicted != images.label)
    cells, rivals, counts = count_pairs(cell[mistaken], predicted[mistaken]).T
    confusions = np.stack([*np.divmod(cells, classes), rivals, counts], axis=1)

    cells = np.unique(cell[known])
    chosen = [np.flatnonzero(known), np.flatnonzero(~mistaken)]
    chosen += [found[kind].position for kind in IMAGE_KINDS]
    places = (np.searchsorted(cells, cell[at[known[at]]]) for at in chosen)
    figures = [np.bincount(place, minlength=len(cells)) for place in places]
    return confusions, np.stack([*np.divmod(cells, classes), *figures], axis=1)


def fit_layout(positions: np.ndarray, commit: Commit) -> Layout:
    """Find the landmarks of the map from the images at some positions, which are shuffled."""
    return Layout.fit(read_features(commit, positions))


def place_images(part: Part, commit: Commit, layout: Layout) -> np.ndarray:
    """Return the place on the map of each of a part's rows, of shape (n, 2)."""
    return layout.place(read_scaling(commit.model)(part.read("features")))
